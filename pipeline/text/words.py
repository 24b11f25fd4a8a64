"""A block of lines as indices into its distinct words, so that each word is handled once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cemat.schemas.ragged import Array, Ragged

_LINES = pa.list_(pa.string())


@dataclass(frozen=True, slots=True)
class Words:
    distinct: pa.StringArray
    lines: Ragged

    @classmethod
    def from_lists(cls, lines: Sequence[Sequence[str]] | pa.ListArray) -> Self:
        """Empty strings, which splitting leaves between adjacent spaces, are not words."""
        lists = pa.array(lines, _LINES)
        flat = lists.flatten()
        filled = pc.binary_length(flat).to_numpy() > 0
        encoded = flat.filter(filled).dictionary_encode()
        rows = Ragged.from_lengths(filled, lists.value_lengths().to_numpy())
        return cls(encoded.dictionary, Ragged.from_lengths(encoded.indices.to_numpy(), rows.sums()))

    @classmethod
    def from_arrow(cls, lists: pa.ListArray) -> Self:
        flat = lists.flatten()
        lengths = lists.value_lengths().to_numpy()
        return cls(flat.dictionary, Ragged.from_lengths(flat.indices.to_numpy(), lengths))

    def to_arrow(self) -> pa.ListArray:
        indices = pa.array(self.lines.values, pa.int32())
        return self.lines.to_arrow(pa.DictionaryArray.from_arrays(indices, self.distinct))

    def take(self, rows: Array) -> "Words":
        return Words(self.distinct, self.lines.take(rows))

    def counts(self) -> pa.Table:
        counts = np.bincount(self.lines.values, minlength=len(self.distinct))
        return pa.table({"word": self.distinct, "count": counts})

    def tolist(self) -> list[list[str]]:
        distinct = self.distinct.to_pylist()
        return [[distinct[i] for i in line] for line in self.lines.tolist()]


def split_at_spaces(lines: Sequence[str]) -> Words:
    return Words.from_lists(pc.split_pattern(pa.array(lines, pa.string()), " "))


def split_at_whitespace(lines: Sequence[str]) -> Words:
    return Words.from_lists(pc.utf8_split_whitespace(pa.array(lines, pa.string())))


def expand(lines: Ragged, words: Sequence[Sequence[str]]) -> Words:
    """Put `words[i]` in the place of each value i of `lines`."""
    table = Words.from_lists(words)
    return Words(table.distinct, lines.expand(table.lines))
