"""Attention on a CPU, as batched products over tiles that each hold one or more sentences.

torch's fused kernel makes a call for each head of each sentence, which in bfloat16 takes ten times
as long. Tiles give oneDNN few shapes, and give the softmax rows that fill whole SIMD vectors.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from cemat.common.ragged import Array
from cemat.trainer.kernels.choice import kernels_in_use
from cemat.trainer.kernels.cpu import bucketed_size, dropout_mask
from cemat.trainer.kernels.packing import Packing
from cemat.trainer.kernels.torch_internals import softmax_gradient

_VECTOR_BYTES = 64 if torch.backends.cpu.get_cpu_capability() == "AVX512" else 32


def fill_tiles(lengths: list[Array], widths: list[int]) -> Array:
    """Place sentences into tiles in order, starting a new tile whenever one does not fit.

    lengths, widths: the sentences' lengths and a tile's width, for queries and then for keys.
    Returns int [3, sentences]: each sentence's tile, and where its queries and keys start in it.
    """
    places, tile, queries, keys = [], 0, 0, 0
    for asking, answering in zip(*(side.tolist() for side in lengths), strict=True):
        if queries + asking > widths[0] or keys + answering > widths[1]:
            tile, queries, keys = tile + 1, 0, 0
        places.append((tile, queries, keys))
        queries, keys = queries + asking, keys + answering
    return np.array(places).T


class _TileLayout:
    """The indexes that move the queries' or the keys' states between the packed row and tiles.

    Tiled states are [parts, tiles × heads, width, head width].

    tokens: those that take part; the others get zeros.
    slots: their places in the tiles.
    """

    def __init__(
        self, packing: Packing, tokens: Array, slots: Array, shape: tuple[int, int, int]
    ) -> None:
        self.shape, (tiles, heads, width), count = shape, shape, len(packing.ids)
        held, slot_of = np.full(tiles * width, -1), np.full(count, -1)
        held[slots], slot_of[tokens] = tokens, slots + slots // width * (heads - 1) * width
        self.sentences = np.append(packing.sentences.numpy(), -1)[held].reshape(tiles, width)
        self._held, self._slot_of = held.reshape(tiles, 1, width).clip(0), slot_of.clip(0)
        self._absent = torch.from_numpy(np.flatnonzero(slot_of < 0))
        self._empty = torch.from_numpy(np.flatnonzero((self.sentences < 0).repeat(heads, 0)))
        self._indexes: dict[int, tuple[Tensor, Tensor]] = {}

    def _index(self, parts: int) -> tuple[Tensor, Tensor]:
        if parts not in self._indexes:
            tiles, heads, width = self.shape
            part, head = np.arange(parts)[:, None], np.arange(heads)
            out = self._held * (parts * heads) + (part * heads + head)[:, None, :, None]
            back = self._slot_of[:, None] + ((part * tiles * heads + head) * width).ravel()
            self._indexes[parts] = torch.from_numpy(out.ravel()), torch.from_numpy(back.ravel())
        return self._indexes[parts]

    def spread(self, x: Tensor, parts: int) -> Tensor:
        """Lay packed states out in tiles. An empty slot gets the first token's values."""
        size = x.shape[1] // parts // self.shape[1]
        tiled = x.reshape(-1, size).index_select(0, self._index(parts)[0])
        return tiled.view(parts, -1, self.shape[2], size)

    def spread_gradient(self, x: Tensor) -> Tensor:
        """Lay a packed gradient out in tiles. An empty slot gets zeros."""
        tiled = self.spread(x, 1)[0]
        tiled.flatten(0, 1).index_fill_(0, self._empty, 0)
        return tiled

    def collect(self, tiled: Tensor) -> Tensor:
        """Gather tiled states back into the packed row."""
        x = tiled.flatten(0, 2).index_select(0, self._index(len(tiled))[1])
        return x.view(len(self._slot_of), -1).index_fill_(0, self._absent, 0)


class TiledAttention:
    """Attention on a CPU, over tiles in which a mask keeps the sentences apart."""

    def __init__(
        self, queries: Packing, keys: Packing, heads: int, causal: bool, visible: Tensor
    ) -> None:
        rows, dtype = queries.shape[0], kernels_in_use().dtype
        sentences = [side.sentences.numpy() for side in (queries, keys)]
        # Only visible keys take part, and only the queries of sentences that have some.
        seen = np.flatnonzero(visible.numpy())
        has_keys = np.bincount(sentences[1][seen], minlength=rows + 1) > 0
        tokens = np.flatnonzero(has_keys[sentences[0]]), seen
        owners = [every[chosen] for every, chosen in zip(sentences, tokens, strict=True)]
        lengths = [np.bincount(by_sentence, minlength=rows) for by_sentence in owners]
        step = _VECTOR_BYTES // dtype.itemsize
        widths = [-(-max(1, int(by_sentence.max())) // step) * step for by_sentence in lengths]
        tile, *starts = fill_tiles(lengths, widths)
        tiles = bucketed_size(int(tile[-1]) + 1, bits=3)

        def side(n: int, packing: Packing) -> _TileLayout:
            shift = tile * widths[n] + starts[n] - (lengths[n].cumsum() - lengths[n])
            slots = shift[owners[n]] + np.arange(len(tokens[n]))
            return _TileLayout(packing, tokens[n], slots, (tiles, heads, widths[n]))

        self.own = side(0, queries)
        self.theirs = self.own if keys is queries else side(1, keys)
        asking = self.own.sentences[:, :, None]
        hidden = asking != self.theirs.sentences[:, None]
        if causal:
            hidden |= ~np.tri(widths[0], dtype=bool)
        # An empty slot attends to every key, since a softmax over nothing is NaN.
        bias = torch.from_numpy((hidden & (asking >= 0)) * np.float32(-1e30)).to(dtype)
        self.bias = bias.repeat_interleave(heads, 0)

    def __call__(self, x: Tensor, keys_values: Tensor | None = None, rate: float = 0.0) -> Tensor:
        context: Tensor = _TiledAttend.apply(x, keys_values, self, rate)  # type: ignore[no-untyped-call]
        return context


class _TiledAttend(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, keys_values: Tensor | None, tiles: TiledAttention, rate: float
    ) -> Tensor:
        if keys_values is None:
            q, k, v = tiles.own.spread(x, 3)
        else:
            (q,), (k, v) = tiles.own.spread(x, 1), tiles.theirs.spread(keys_values, 2)
        ctx.tiles, ctx.scale, ctx.is_self = tiles, q.shape[2] ** -0.5, keys_values is None
        weights = torch.baddbmm(tiles.bias.to(q.dtype), q, k.mT, alpha=ctx.scale).softmax(2)
        kept = dropout_mask(weights, rate) / (1 - rate) if rate else None
        ctx.save_for_backward(q, k, v, weights, kept)
        return tiles.own.collect(torch.bmm(weights if kept is None else weights * kept, v)[None])

    @staticmethod
    def backward(ctx: Any, *outputs: Tensor) -> tuple[Tensor | None, ...]:
        (q, k, v, weights, kept), own, theirs = ctx.saved_tensors, ctx.tiles.own, ctx.tiles.theirs
        d_context = own.spread_gradient(outputs[0])
        d_own = q.new_empty(3 if ctx.is_self else 1, *q.shape)
        d_theirs = d_own[1:] if ctx.is_self else k.new_empty(2, *k.shape)
        torch.bmm((weights if kept is None else weights * kept).mT, d_context, out=d_theirs[1])
        d_weights = torch.bmm(d_context, v.mT)
        d_weights = d_weights if kept is None else d_weights.mul_(kept)
        d_scores = softmax_gradient(d_weights, weights)
        torch.bmm(d_scores.mul_(ctx.scale), k, out=d_own[0])
        torch.bmm(d_scores.mT, q, out=d_theirs[0])
        return own.collect(d_own), None if ctx.is_self else theirs.collect(d_theirs), None, None
