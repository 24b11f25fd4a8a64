"""Autoregressive translation: from `[tgt] y`, a causal decoder predicts `y </s>`."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from cemat.common.settings import NonNegative, Proportion, Settings
from cemat.schemas.shards import ShardFolder
from cemat.schemas.vocabulary import EOS, PAD
from cemat.trainer.data.batch import PaddedBatch, Shapes
from cemat.trainer.data.copying import CopyingConfig
from cemat.trainer.data.examples import Examples, LinkField
from cemat.trainer.noise.sampling import Rng
from cemat.trainer.objectives.task import Task, Translating, teacher_forcing


@dataclass(frozen=True, kw_only=True, slots=True)
class AutoregressiveConfig(Settings):
    """The aids of the objective `at`. By default it has none.

    guided_alignment: the weight of the loss on cross-attention. It falls to 0 over the run.
    substitution: the chance that a linked content word is replaced with another, on both sides.
    crossover: the chance that a pair ends with the end of another.
    recombine_until: the fraction of the run after which those two stop.
    """

    guided_alignment: NonNegative = 0
    substitution: Proportion = 0
    crossover: Proportion = 0
    recombine_until: Proportion = 1


def aligned_columns(batch: PaddedBatch) -> Tensor:
    """Return for each target token the column of the source token that it translates, or 0.

    The subwords of two linked words are matched in proportion, and so are the two `</s>`.
    """
    start, end, first, last = batch.links[: LinkField.TARGET_END + 1, :, None]
    columns = torch.arange(batch.target.shape[1], device=start.device)[:, None]
    middle = start + (2 * (columns - first) + 1) * (end - start) // (2 * (last - first)).clamp(
        min=1
    )
    aligned = (middle * ((first <= columns) & (columns < last))).amax(2)
    source_end = (batch.source != PAD).sum(1, keepdim=True) - 1
    return source_end.where((batch.target == EOS) & aligned.any(1, keepdim=True), aligned)


class Autoregressive(Translating):
    """The objective `at`: translation with a causal decoder and teacher forcing."""

    decoding, further_sections = "autoregressive", ("at",)

    def __init__(
        self,
        shards: ShardFolder,
        config: CopyingConfig | None,
        device: torch.device,
        at: AutoregressiveConfig | None = None,
    ) -> None:
        super().__init__(shards, config, device)
        at = at or AutoregressiveConfig()
        self.guidance = at.guided_alignment * shards.has_links
        self.reader = replace(
            self.reader,
            all_links=shards.has_links
            and any((at.guided_alignment, at.substitution, at.crossover)),
            substitution=at.substitution,
            crossover=at.crossover,
            recombine_until=at.recombine_until,
        )

    def shapes(self, examples: Examples) -> Shapes:
        return Shapes.of(examples)

    def __call__(self, batch: PaddedBatch, shapes: Shapes, rng: Rng) -> Task:
        task = teacher_forcing(batch.source, batch.target)
        if self.guidance and (not self.model or self.model.training):
            return replace(task, aligned=aligned_columns(batch)[:, 1:])
        return task
