"""What the objectives that train a translator on pairs share."""

import torch
from torch import Tensor

from cemat.schemas.shards import ShardFolder
from cemat.trainer.data.batch import PaddedBatch
from cemat.trainer.data.examples import Examples
from cemat.trainer.data.reader import Reader
from cemat.trainer.data.shapes import Shapes
from cemat.trainer.noise.copying import CopyingConfig, StandIns
from cemat.trainer.noise.sampling import Rng
from cemat.trainer.objectives.task import Objective


class Translating(Objective):
    """An objective on sentence pairs, which also teaches copying if the shards have links."""

    reads, pre_trains, section = "pairs", False, "copying"

    def __init__(
        self, shards: ShardFolder, config: CopyingConfig | None, device: torch.device
    ) -> None:
        super().__init__(shards, config, device)
        share = config.share if config and shards.has_links else 0
        self._stand_ins = StandIns.of(shards.vocabulary, share, device)
        self.reader = Reader(self.reads, content_links=bool(self._stand_ins))

    def with_room(self, shapes: Shapes, examples: Examples) -> Shapes:
        """Return the shapes that `sides` needs, given those of the clean examples."""
        return self._stand_ins.widened(shapes, len(examples)) if self._stand_ins else shapes

    def sides(self, batch: PaddedBatch, rng: Rng) -> tuple[Tensor, Tensor]:
        """Return the source and the target to train on."""
        return self._stand_ins(batch, rng) if self._stand_ins else (batch.source, batch.target)
