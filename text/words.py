"""Tokenized lines as indices into their distinct words, so that each word is handled once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cemat.common.ragged import Array, Ragged

_LINES = pa.list_(pa.string())
# Stands between the pieces of a word that came already cut into subwords. No word holds one.
PIECE_BREAK = "\t"


def strings(array: pa.StringArray) -> list[str]:
    """Convert an Arrow array to a list of strings, several times as fast as `to_pylist`."""
    texts: list[str] = array.to_numpy(zero_copy_only=False).tolist()
    return texts


def matches(texts: pa.StringArray, pattern: str) -> Array:
    """Return True for each text in which the regular expression finds a match."""
    found: Array = pc.match_substring_regex(texts, pattern).to_numpy(zero_copy_only=False)
    return found


@dataclass(frozen=True, slots=True)
class Words:
    """A batch of tokenized lines, each held as indices into the `distinct` words."""

    distinct: pa.StringArray
    lines: Ragged

    @classmethod
    def from_lists(cls, lines: Sequence[Sequence[str]] | pa.ListArray) -> Self:
        """Build from each line's list of words.

        Empty strings, which splitting leaves between adjacent spaces, are not words.
        """
        lists = lines if isinstance(lines, pa.ListArray) else pa.array(lines, _LINES)
        flat = lists.flatten()
        lengths = lists.value_lengths().to_numpy()
        if not (filled := pc.binary_length(flat).to_numpy() > 0).all():
            flat, lengths = flat.filter(filled), Ragged.from_lengths(filled, lengths).sums()
        encoded = flat.dictionary_encode()
        return cls(encoded.dictionary, Ragged.from_lengths(encoded.indices.to_numpy(), lengths))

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

    def compact(self) -> "Words":
        """Drop the `distinct` words that no line holds."""
        used, values = np.unique(self.lines.values, return_inverse=True)
        return Words(self.distinct.take(used), self.lines.with_values(values))

    def whole(self) -> "Words":
        """Join the pieces of each word, by removing `PIECE_BREAK`.

        `distinct` may then hold a word twice.
        """
        return Words(pc.replace_substring(self.distinct, PIECE_BREAK, ""), self.lines)

    def counts(self) -> pa.Table:
        counts = np.bincount(self.lines.values, minlength=len(self.distinct))
        return pa.table({"word": self.distinct, "count": counts})

    def tolist(self) -> list[list[str]]:
        distinct = self.distinct.to_pylist()
        return [[distinct[i] for i in line] for line in self.lines.tolist()]


def joined(parts: Sequence[Words]) -> Words:
    """Join batches into one, with one list of distinct words."""
    starts = np.cumsum([0, *(len(part.distinct) for part in parts)])
    lines = Ragged.concatenate(
        [p.lines.with_values(p.lines.values + n) for p, n in zip(parts, starts, strict=False)]
    )
    words = pa.concat_arrays([part.distinct for part in parts]).dictionary_encode()
    return Words(words.dictionary, lines.with_values(words.indices.to_numpy()[lines.values]))


def split_at_spaces(lines: pa.StringArray) -> Words:
    """Split lines into words at ASCII spaces."""
    return Words.from_lists(pc.split_pattern(lines, " "))


def split_at_whitespace(lines: pa.StringArray) -> Words:
    """Split lines into words at any whitespace.

    Whitespace other than spaces is rare, so it is sought only among the distinct chunks.
    """
    chunks = split_at_spaces(lines)
    parts = pc.utf8_split_whitespace(chunks.distinct)
    return chunks if len(parts.values) == len(parts) else expand(chunks.lines, parts)


def presegmented_pieces(words: list[str]) -> Words:
    """Split words that came already cut at `PIECE_BREAK`, into one line of pieces per word."""
    return Words.from_lists(pc.split_pattern(pa.array(words, pa.string()), PIECE_BREAK))


def expand(lines: Ragged, words: Sequence[Sequence[str]] | pa.ListArray) -> Words:
    """Put `words[i]` in the place of each value i of `lines`."""
    table = Words.from_lists(words)
    return Words(table.distinct, lines.expand(table.lines))


class WordCache:
    """A cache for `compute`, which returns a row of integers for each word of a list.

    Words are looked up in Arrow, a shard at a time. The cache is emptied once it is past `limit`.
    """

    def __init__(self, compute: Callable[[list[str]], Ragged], limit: int = 2**19) -> None:
        self._compute, self._limit = compute, limit
        self._empty = self._known = pa.array([], pa.string()), Ragged.from_lists([])

    def __call__(self, distinct: pa.StringArray) -> Ragged:
        # Another thread may replace `_known` meanwhile, so it is read once and written whole.
        words, rows = self._known
        # The shard's words are hashed, not the cache's: there are far fewer of them.
        found = pc.index_in(words, distinct)
        places = np.full(len(distinct), -1)
        places[found.drop_null().to_numpy()] = pc.indices_nonzero(found.is_valid()).to_numpy()
        if (missing := places < 0).any():
            new = distinct.filter(missing)
            places[missing] = len(words) + np.arange(len(new))
            words = pa.concat_arrays([words, new])
            rows = Ragged.concatenate([rows, self._compute(strings(new))])
            self._known = (words, rows) if len(words) <= self._limit else self._empty
        return rows.take(places)
