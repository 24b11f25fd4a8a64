"""What an objective is: a way to turn a clean batch into inputs and labels."""

from dataclasses import dataclass, field, replace
from typing import ClassVar, Literal, Protocol

import torch
from torch import Tensor

from cemat.schemas.lexicon import Lexicon
from cemat.schemas.shards import Shards
from cemat.schemas.vocabulary import PAD
from cemat.trainer.data.batch import Batch
from cemat.trainer.data.examples import Examples
from cemat.trainer.noise.config import NoiseConfig
from cemat.trainer.noise.sampling import Rng

Decoding = Literal["autoregressive"]


@dataclass(frozen=True, slots=True)
class Shapes:
    """The sizes that the host fixes before the noise is drawn. `*_tokens`: in a whole side."""

    source_width: int
    encoder_labels: int
    decoder_labels: int
    source_tokens: int
    target_tokens: int


@dataclass(frozen=True, slots=True)
class Labels:
    """ids: int [batch, length], PAD where nothing is predicted. At most `capacity` are not PAD."""

    ids: Tensor
    capacity: int
    weight: float = 1.0


@dataclass(frozen=True, kw_only=True, slots=True)
class Task:
    """source, target: the inputs of the encoder and the decoder, padded on the right.
    positions: those of the decoder's inputs, if they are not 0, 1, 2, ...
    rates: figures for the log, each a (numerator, denominator) to be summed over batches.
    """

    source: Tensor
    target: Tensor
    causal: bool
    decoder: Labels
    encoder: Labels | None = None
    positions: Tensor | None = None
    rates: dict[str, tuple[Tensor, Tensor]] = field(default_factory=dict)

    def part(self, number: int, parts: int) -> "Task":
        """Every `parts`-th row. With too few rows for that, one row with nothing to predict."""
        if parts == 1:
            return self
        has_rows = number < len(self.source)
        rows = slice(number, None, parts) if has_rows else slice(1)

        def cut(labels: Labels) -> Labels:
            ids = labels.ids[rows] if has_rows else torch.full_like(labels.ids[rows], PAD)
            return Labels(ids, min(labels.capacity, ids.numel()), labels.weight)

        return replace(
            self,
            source=self.source[rows],
            target=self.target[rows],
            decoder=cut(self.decoder),
            encoder=self.encoder and cut(self.encoder),
            positions=None
            if self.positions is None
            else self.positions.expand_as(self.target)[rows],
            rates={} if number else self.rates,
        )


class Objective(Protocol):
    """decoding: how a model trained with it translates; None if it does not.
    lexicon: set if its examples need their links.
    """

    decoding: ClassVar[Decoding | None]
    reads_monolingual: ClassVar[bool]
    has_encoder_head: ClassVar[bool]
    lexicon: Lexicon | None

    def __init__(self, shards: Shards, noise: NoiseConfig, device: torch.device) -> None: ...

    def shapes(self, examples: Examples) -> Shapes: ...

    def __call__(self, batch: Batch, shapes: Shapes, rng: Rng) -> Task: ...


def make_task(objective: Objective, examples: Examples, rng: torch.Generator) -> Task:
    """Move clean examples to the device of `rng`, and draw their noise there."""
    return objective(Batch.of(examples, rng.device).to(rng.device), objective.shapes(examples), rng)
