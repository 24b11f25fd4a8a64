"""The key-value cache that a decoder keeps from one step to the next.

All hypotheses of a sentence write their keys and values to one row, and each attends to those of
its own ancestors. So when beams are reordered only a small mask moves, and nothing is copied.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from math import inf

import torch
from torch import Tensor

from cemat.trainer.kernels.operations import attend, split_heads

_FIRST_STEPS = 16
# One layer's attention, from its projections of the tokens to their context values.
Attend = Callable[[Tensor], Tensor]


@dataclass(slots=True)
class KeysValues:
    """One layer's keys and values, both [sentences, heads, length, head width]."""

    keys: Tensor
    values: Tensor

    def take(self, rows: Tensor) -> "KeysValues":
        return KeysValues(self.keys.index_select(0, rows), self.values.index_select(0, rows))

    def attend(self, visible: Tensor, q: Tensor) -> Tensor:
        """Return the context for queries `q` [..., width], equally many for each sentence."""
        sentences, heads, *_ = self.keys.shape
        (split,) = split_heads(q.reshape(sentences, -1, q.shape[-1]), 1, heads)
        return attend(split, self.keys, self.values, visible).reshape(q.shape)


class Past:
    """One layer's self-attention keys and values so far, in a buffer with spare capacity."""

    def __init__(self, heads: int) -> None:
        self._heads, self._both, self._filled = heads, torch.empty(0, 0, 0, 0, 0), 0

    def attend(self, ancestry: Tensor, qkv: Tensor) -> Tensor:
        """Store the new tokens' keys and values, and let each token attend to its ancestors."""
        parts = qkv.view(len(ancestry), -1, 3, self._heads, qkv.shape[1] // 3 // self._heads)
        held = self.extend(parts[:, :, 1:].movedim(1, 3))
        return attend(parts[:, :, 0].transpose(1, 2), held.keys, held.values, ancestry).flatten(
            0, 1
        )

    def extend(self, both: Tensor) -> KeysValues:
        """Append one step's keys and values, and return all that are now held.

        both: [sentences, 2, heads, hypotheses, head width].
        """
        start, self._filled = self._filled, self._filled + both.shape[3]
        if self._filled > self._both.shape[3]:
            capacity = max(2 * start, self._filled + _FIRST_STEPS * both.shape[3])
            old, self._both = self._both, both.new_empty(*both.shape[:3], capacity, both.shape[4])
            if start:
                self._both[:, :, :, :start] = old[:, :, :, :start]
        self._both[:, :, :, start : self._filled] = both
        return KeysValues(*self._both[:, :, :, : self._filled].unbind(1))

    def keep(self, rows: Tensor) -> None:
        kept, self._both = self._both[rows, :, :, : self._filled], self._both[: len(rows)]
        self._both[:, :, :, : self._filled] = kept


@dataclass(slots=True)
class DecoderCache:
    """The encoder's output and the decoder's past, for a batch that is being decoded.

    first_states: the encoder's state at each sentence's first column.
    source: each layer's cross-attention keys and values.
    source_visible: the source tokens that the decoder may attend to.
    ancestry: [sentences, 1, hypotheses, keys], 0 at a hypothesis's ancestors and else -inf.
    """

    first_states: Tensor
    source: list[KeysValues]
    source_visible: Tensor
    past: list[Past] = field(init=False)
    ancestry: Tensor = field(init=False)
    steps: int = 0

    def __post_init__(self) -> None:
        self.past = [Past(layer.keys.shape[1]) for layer in self.source]
        self.ancestry = self.source[0].keys.new_zeros(len(self.first_states), 1, 1, 0)

    def to_source(self) -> list[Attend]:
        """Return each layer's cross-attention."""
        return [partial(layer.attend, self.source_visible) for layer in self.source]

    def advance(self, hypotheses: int) -> list[Attend]:
        """Begin a step, and return each layer's self-attention."""
        itself = self.ancestry.new_full((hypotheses, hypotheses), -inf).fill_diagonal_(0)
        shape = len(self.ancestry), 1, hypotheses, -1
        self.ancestry = torch.cat([self.ancestry.expand(shape), itself.expand(shape)], dim=3)
        self.steps += 1
        return [partial(layer.attend, self.ancestry) for layer in self.past]

    def follow(self, parents: Tensor) -> None:
        """Reorder the beams, so that each new hypothesis inherits its parent's ancestry.

        parents: [sentences, hypotheses], the hypothesis that each new one extends.
        """
        self.ancestry = self.ancestry.take_along_dim(parents[:, None, :, None], 2)

    def keep(self, sentences: Tensor) -> None:
        """Drop all but these sentences. Before the first step, one may also be named often."""
        self.source = [layer.take(sentences) for layer in self.source]
        self.source_visible = self.source_visible[sentences]
        self.ancestry = self.ancestry[sentences]
        for layer in self.past if self.steps else ():
            layer.keep(sentences)
