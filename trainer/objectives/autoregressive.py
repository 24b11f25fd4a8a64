"""Autoregressive translation: from `[tgt] y`, a causal decoder predicts `y </s>`."""

from typing import ClassVar

import torch

from cemat.schemas.lexicon import Lexicon
from cemat.schemas.shards import Shards
from cemat.trainer.data.batch import Batch
from cemat.trainer.data.examples import Examples
from cemat.trainer.noise.config import NoiseConfig
from cemat.trainer.noise.sampling import Rng
from cemat.trainer.objectives.task import Decoding, Labels, Shapes, Task


class Autoregressive:
    decoding: ClassVar[Decoding | None] = "autoregressive"
    reads_monolingual: ClassVar[bool] = False
    has_encoder_head: ClassVar[bool] = False

    def __init__(self, shards: Shards, noise: NoiseConfig, device: torch.device) -> None:
        self.lexicon: Lexicon | None = None

    def shapes(self, examples: Examples) -> Shapes:
        labels = len(examples.target.values) + len(examples)
        return Shapes(int(examples.source.lengths.max()) + 2, 0, labels, *examples.side_tokens)

    def __call__(self, batch: Batch, shapes: Shapes, rng: Rng) -> Task:
        labels = Labels(batch.target[:, 1:], shapes.decoder_labels)
        return Task(source=batch.source, target=batch.target[:, :-1], causal=True, decoder=labels)
