"""What the objectives that train a translator on pairs share."""

import torch

from cemat.schemas.shards import ShardFolder
from cemat.trainer.data.copying import Copying, CopyingConfig
from cemat.trainer.data.reader import Reader
from cemat.trainer.objectives.task import Objective


class Translating(Objective):
    """An objective on sentence pairs, which also teaches copying if the shards have links."""

    reads, pre_trains, section = "pairs", False, "copying"

    def __init__(
        self, shards: ShardFolder, config: CopyingConfig | None, device: torch.device
    ) -> None:
        super().__init__(shards, config, device)
        if config and config.share and shards.has_links:
            self.reader = Reader(self.reads, copying=Copying(config, shards.vocabulary))
