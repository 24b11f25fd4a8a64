"""A batch's tokens in one row, without its padding, for all that works token by token.

Only attention needs sentences side by side. So no product is spent on padding or on the room left
for noise, and compiled code sees one number of tokens whatever the batch's rows and width.
"""

from dataclasses import dataclass
from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor

from cemat.schemas.vocabulary import PAD

# In sixteenths of a full batch. Nearly every batch is nearly full.
_FIXED_SIZES = (4, 8, 12, 14, 15, 16, 17, 18, 20)
# Less padding than this costs less than moving the tokens does.
_WORTH_PACKING = 0.06


def fixed_size(tokens: int, full: int) -> int:
    """The least of a few sizes that holds so many tokens; past those, a multiple of `full`."""
    sizes = (-(-full * sixteenths // 128) * 8 for sixteenths in _FIXED_SIZES)
    return next((size for size in sizes if size >= tokens), -(-tokens // full) * full)


@dataclass(frozen=True, slots=True)
class Packing:
    """ids: [rows, width]. visible: bool [rows, 1, 1, width], True where attention may look.
    places: those of the tokens in the flattened ids, and then of some padding; None for all.
    """

    ids: Tensor
    visible: Tensor
    places: Tensor | None

    @classmethod
    def of(cls, ids: Tensor, size: int | None = None) -> Self:
        """`size` is at least the number of tokens. On a CPU, None has them counted."""
        if size is None and ids.is_cpu and not torch.compiler.is_compiling():
            size = int((ids != PAD).sum())
            size = size if size < (1 - _WORTH_PACKING) * ids.numel() else None
        if size is None:
            return cls(ids, (ids != PAD)[:, None, None, :], None)
        ids = F.pad(ids, (0, max(0, -(-size // len(ids)) - ids.shape[1])), value=PAD)
        places = (ids == PAD).flatten().to(torch.uint8).argsort(stable=True)[:size]
        return cls(ids, (ids != PAD)[:, None, None, :], places)

    def pack(self, x: Tensor) -> Tensor:
        """[rows, width, ...] to [tokens, ...]."""
        return self._move(x.flatten(0, 1), True)

    def unpack(self, x: Tensor) -> Tensor:
        """[tokens, ...] to [rows, width, ...]. Padding holds any finite values."""
        return self._move(x, False).view(*self.ids.shape, *x.shape[1:])

    def _move(self, x: Tensor, packs: bool) -> Tensor:
        if self.places is None:
            return x
        moved: Tensor = _Move.apply(x, self.places, self.ids.numel(), packs)  # type: ignore[no-untyped-call]
        return moved


class _Move(torch.autograd.Function):
    """No place comes twice, so each move's gradient is the other move, with nothing to add up."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, places: Tensor, count: int, packs: bool) -> Tensor:
        ctx.save_for_backward(places)
        ctx.count, ctx.packs = count, packs
        return _move(x, places, count, packs)

    @staticmethod
    def backward(ctx: Any, *outputs: Tensor) -> tuple[Tensor | None, ...]:
        return _move(outputs[0], ctx.saved_tensors[0], ctx.count, not ctx.packs), None, None, None


def _move(x: Tensor, places: Tensor, count: int, packs: bool) -> Tensor:
    if packs:
        return x.index_select(0, places)
    return x.new_zeros(count, *x.shape[1:]).index_copy_(0, places, x)
