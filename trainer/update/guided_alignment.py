"""Guided alignment (Chen et al., 2016): a loss that draws cross-attention to the linked words."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from cemat.trainer.network.packing import PaddedLayout
from cemat.trainer.update.micro_batch import MicroBatch


def guided_alignment_loss(
    crossings: Sequence[tuple[Tensor, Tensor]], batch: MicroBatch, heads: int
) -> tuple[Tensor, Tensor]:
    """Return the summed −log attention to each aligned source token, and the number of those.

    It is a mean over the first half of the heads in every layer. The others stay free.

    crossings: each decoder layer's packed cross-attention queries, and its keys and values.
    """
    assert batch.aligned is not None
    guided, size = max(1, heads // 2), crossings[0][0].shape[1] // heads

    def padded(parts: Sequence[Tensor], layout: PaddedLayout) -> Tensor:
        joined = torch.cat([part[:, : guided * size] for part in parts], 1)
        return torch.unflatten(layout.unpack(joined), 2, (-1, size)).transpose(1, 2)

    queries, keys = zip(*crossings, strict=True)
    scores = (
        padded(queries, PaddedLayout.of(batch.target))
        @ padded(keys, PaddedLayout.of(batch.source)).mT
    )
    visible = batch.source.padded(batch.source.is_token, False)[:, None, None]
    scores = (scores.float() * size**-0.5).masked_fill(~visible, -1e4)
    columns = batch.target.padded(batch.aligned, 0)[:, None].expand(scores.shape[:3])
    total = F.cross_entropy(
        scores.flatten(0, 2), columns.flatten(), ignore_index=0, reduction="sum"
    )
    return total / scores.shape[1], (batch.aligned > 0).sum()
