"""What a decoder keeps from one step to the next.

All hypotheses of a sentence write their keys and values to one row, and each attends to those of
its own ancestors. So when beams are reordered only a small mask moves, and nothing is copied.
"""

from dataclasses import dataclass, field
from math import inf

import torch
from torch import Tensor

_FIRST_STEPS = 16


@dataclass(slots=True)
class KeysValues:
    """Both [sentences, heads, length, head width]."""

    keys: Tensor
    values: Tensor

    def take(self, rows: Tensor) -> "KeysValues":
        return KeysValues(self.keys.index_select(0, rows), self.values.index_select(0, rows))


class Past:
    """One layer's keys and values so far, in a buffer with room to grow."""

    def __init__(self) -> None:
        self._both, self._filled = torch.empty(0, 0, 0, 0, 0), 0

    def extend(self, both: Tensor) -> KeysValues:
        """both: [sentences, 2, heads, hypotheses, head width]. Returns all that it now holds."""
        start, self._filled = self._filled, self._filled + both.shape[3]
        if self._filled > self._both.shape[3]:
            room = max(2 * start, self._filled + _FIRST_STEPS * both.shape[3])
            old, self._both = self._both, both.new_empty(*both.shape[:3], room, both.shape[4])
            if start:
                self._both[:, :, :, :start] = old[:, :, :, :start]
        self._both[:, :, :, start : self._filled] = both
        return KeysValues(*self._both[:, :, :, : self._filled].unbind(1))

    def keep(self, rows: Tensor) -> None:
        kept, self._both = self._both[rows, :, :, : self._filled], self._both[: len(rows)]
        self._both[:, :, :, : self._filled] = kept


@dataclass(slots=True)
class DecoderCache:
    """encoded: the encoder's states [sentences, length, width]. source: what each layer makes of
    them, and source_visible where it may look.
    ancestry: [sentences, 1, hypotheses, keys], 0 at a hypothesis's ancestors and else -inf.
    """

    encoded: Tensor
    source: list[KeysValues]
    source_visible: Tensor
    past: list[Past] = field(init=False)
    ancestry: Tensor = field(init=False)
    steps: int = 0

    def __post_init__(self) -> None:
        self.past = [Past() for _ in self.source]
        self.ancestry = self.source[0].keys.new_zeros(len(self.encoded), 1, 1, 0)

    def advance(self, hypotheses: int) -> Tensor:
        """Begin a step. Returns where its self-attention may look."""
        own = self.ancestry.new_full((hypotheses, hypotheses), -inf).fill_diagonal_(0)
        shape = len(self.ancestry), 1, hypotheses, -1
        self.ancestry = torch.cat([self.ancestry.expand(shape), own.expand(shape)], dim=3)
        self.steps += 1
        return self.ancestry

    def follow(self, parents: Tensor) -> None:
        """parents: [sentences, hypotheses], the hypothesis that each new one extends."""
        self.ancestry = self.ancestry.take_along_dim(parents[:, None, :, None], 2)

    def keep(self, sentences: Tensor) -> None:
        self.source = [layer.take(sentences) for layer in self.source]
        self.source_visible = self.source_visible[sentences]
        self.ancestry = self.ancestry[sentences]
        for layer in self.past:
            layer.keep(sentences)
