"""A batch's tokens in one row, without its padding.

No matrix product is then spent on padding or on the width reserved for noise. Batches of different
widths can be joined into one micro-batch, and compiled code sees only a number of tokens, whatever
a batch's rows and width.
"""

from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor

from cemat.schemas.vocabulary import PAD


@dataclass(frozen=True, slots=True)
class Packing:
    """One side's tokens in order, and then filler up to a size that the host has chosen.

    ids, sentences, columns: int [tokens]. Filler is PAD, in a sentence after the last.
    shape: the rows and width of the padded batch.
    """

    ids: Tensor
    sentences: Tensor
    columns: Tensor
    shape: tuple[int, int]

    @classmethod
    def of(cls, ids: Tensor, size: int | None = None) -> Self:
        """Pack padded ids into a row of `size`, which is at least the number of tokens.

        Without `size` the tokens are counted, which waits for the device.
        """
        (rows, width), is_token = ids.shape, ids.flatten() != PAD
        size = max(1, int(is_token.sum())) if size is None else size
        places = torch.nonzero_static(is_token, size=size, fill_value=rows * width)[:, 0]
        packed = torch.nn.functional.pad(ids.flatten(), (0, 1), value=PAD).take(places)
        return cls(packed, places // width, places % width, (rows, width))

    @property
    def is_token(self) -> Tensor:
        return self.ids != PAD

    @property
    def places(self) -> Tensor:
        """Each token's place in the flattened batch. Filler has the first token's."""
        return (self.sentences * self.shape[1] + self.columns) * self.is_token

    def pack(self, values: Tensor, fill: int) -> Tensor:
        """Pick each token's value from [rows, width]."""
        return values.expand(self.shape).take(self.places).masked_fill(~self.is_token, fill)

    def padded(self, values: Tensor, fill: int) -> Tensor:
        """Lay a value for each token out as [rows, width]."""
        rows, width = self.shape
        places = self.sentences * width + self.columns
        flat = values.new_full((rows * width + 1,), fill).scatter(0, places, values)
        return flat[:-1].view(rows, width)


@dataclass(frozen=True, slots=True)
class PaddedLayout:
    """The indexes that move states between the packed row and the padded batch.

    places: for each packed item, its place in the padded batch.
    slots: for each padded item, its place in the packed row.
    is_token, is_filled: False where `places` and `slots`, in that order, point to no real item. The
        move then gives arbitrary finite values.
    """

    places: Tensor
    is_token: Tensor
    slots: Tensor
    is_filled: Tensor

    @classmethod
    def of(cls, packing: Packing) -> Self:
        slots = packing.padded(torch.arange(len(packing.ids), device=packing.ids.device), -1)
        return cls(packing.places, packing.is_token, slots.clamp(min=0), slots >= 0)

    def unpack(self, x: Tensor) -> Tensor:
        """Lay packed states [tokens, width] out as [rows, length, width]."""
        moved: Tensor = _Gather.apply(x, self.slots, self.places, self.is_token)  # type: ignore[no-untyped-call]
        return moved

    def pack(self, x: Tensor) -> Tensor:
        """Pack padded states [rows, length, width] into [tokens, width]."""
        moved: Tensor = _Gather.apply(x, self.places, self.slots, self.is_filled)  # type: ignore[no-untyped-call]
        return moved


class _Gather(torch.autograd.Function):
    """A gather whose gradient is the inverse gather.

    No token is taken twice, so the backward pass has nothing to add up.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, index: Tensor, inverse: Tensor, is_used: Tensor) -> Tensor:
        ctx.save_for_backward(inverse, is_used)
        ctx.shape = x.shape
        return _gather(x, index, inverse.numel())

    @staticmethod
    def backward(ctx: Any, *outputs: Tensor) -> tuple[Tensor | None, ...]:
        inverse, is_used = ctx.saved_tensors
        gradient = _gather(outputs[0], inverse, outputs[0].shape[:-1].numel())
        return (
            gradient.mul_(is_used[..., None].to(gradient.dtype)).view(ctx.shape),
            None,
            None,
            None,
        )


def _gather(x: Tensor, index: Tensor, items: int) -> Tensor:
    return x.reshape(items, -1).index_select(0, index.flatten()).view(*index.shape, -1)
