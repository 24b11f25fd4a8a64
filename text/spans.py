"""Spans of characters in lines: finding them a chunk at a time, and mapping words to pieces.

A table of spans is a `Ragged` with a row for each text, and the columns value, start and end.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cemat.common.ragged import Array, Ragged
from cemat.text.words import WordCache

FindSpans = Callable[[pa.StringArray], Ragged]
VALUE, START, END = range(3)


def span_table(values: Array, starts: Array, ends: Array, lengths: Array) -> Ragged:
    """Build a table of spans from its columns, and the number of spans in each text."""
    return Ragged.from_lengths(np.stack([values, starts, ends], 1).astype(np.int32), lengths)


def running_totals(sizes: Ragged) -> Array:
    """Return the sum of each value and those before it in its row."""
    totals = np.append(0, sizes.values.cumsum())
    own: Array = totals[1:] - totals[sizes.offsets[:-1]].repeat(sizes.lengths)
    return own


def chunk_by_chunk(lines: pa.StringArray, find: FindSpans) -> Ragged:
    """Find the spans in lines by calling `find` on each distinct chunk between two spaces."""
    lists = pc.split_pattern(lines, " ")
    encoded = lists.flatten().dictionary_encode()
    chunks = Ragged.from_lengths(encoded.indices.to_numpy(), lists.value_lengths().to_numpy())
    sizes = pc.utf8_length(encoded.dictionary).to_numpy().take(chunks.values) + 1
    starts = (running_totals(chunks.with_values(sizes)) - sizes).astype(np.int32)
    found = find(encoded.dictionary).take(chunks.values)
    shifts = starts.repeat(found.lengths)
    found.values[:, START] += shifts
    found.values[:, END] += shifts
    return Ragged(found.values, found.offsets[chunks.offsets])


def with_cache(find: Callable[[list[str]], Ragged]) -> FindSpans:
    """Make `find` keep each chunk's spans from one shard to the next."""

    def flattened(chunks: list[str]) -> Ragged:
        found = find(chunks)
        return Ragged(found.values.ravel(), found.offsets * 3)

    def cached(chunks: pa.StringArray) -> Ragged:
        found = cache(chunks)
        return Ragged(found.values.reshape(-1, 3), found.offsets // 3)

    cache = WordCache(flattened)
    return cached


@dataclass(frozen=True, slots=True)
class WordsInPieces:
    """Where each line's words lie among its pieces.

    spans: int [words, 2], the pieces that hold any of a word. Neighbours may share a piece.
    lengths: the pieces that go with a word, if each goes with the word that it begins in or after.
    """

    spans: Ragged
    lengths: Ragged


def words_in_pieces(words: Ragged, pieces: Ragged) -> WordsInPieces:
    """Map words to the pieces that overlap them, given the character spans [n, 2] of both."""
    stride = max(words.values.max(initial=0), pieces.values.max(initial=0)) + 1
    ours, theirs = words.rows * stride, pieces.rows * stride
    # With these, one search serves all the lines.
    starts, ends = (np.maximum.accumulate(edge + theirs) for edge in pieces.values.T)
    word_starts, word_ends = (edge + ours for edge in words.values.T)
    first, end = ends.searchsorted(word_starts, "right"), starts.searchsorted(word_ends)
    line_start, line_end = (pieces.offsets[words.rows + shift] for shift in (0, 1))
    opens = words.positions == 0
    bounds = np.where(opens, line_start, starts.searchsorted(word_starts))
    following = np.where(np.roll(opens, -1), line_end, np.roll(bounds, -1))
    spans = np.stack([first, np.maximum(first, end)], 1) - line_start[:, None]
    return WordsInPieces(
        words.with_values(spans.astype(np.int32)),
        words.with_values((following - bounds).astype(np.int32)),
    )
