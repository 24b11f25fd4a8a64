"""Choosing the words that a subword model is learned from, in bounded memory."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cemat.common.ragged import Array
from cemat.text.bpe.learn import MAX_LEARNED_WORD
from cemat.text.words import strings

# The most characters that are learned from, unless `max_words` is above its default or unset.
MAX_CHARACTERS = 40_000_000
_CHARACTERS_PER_WORD = 20
_BATCH_BYTES = 2**24


def in_batches(table: pa.Table) -> Iterator[tuple[pa.Array, Array]]:
    """Yield the words of a table of counts that have a count, with it, some megabytes at a time."""
    for batch in table.to_batches(_BATCH_BYTES * len(table) // (table.nbytes + 1) + 1):
        counted = batch.filter(pc.greater(batch["count"], 0))
        yield counted["word"], counted["count"].to_numpy()


class CommonestWords:
    """The commonest words so far, with their counts. Of equally common words, the earlier stay.

    limit: the most words to hold, or None for all. Long words are also bounded by their characters.
    """

    def __init__(self, limit: int | None) -> None:
        self._limit, self._too_rare = limit, 0
        self._clear()

    def _clear(self) -> None:
        self._words, self._counts = pa.array([], pa.large_string()), np.empty(0, np.int64)

    def extend(self, words: pa.Array, counts: Array) -> None:
        """Take in words that are not yet held, leaving out any that is too long to learn from."""
        is_kept = (pc.utf8_length(words).to_numpy() <= MAX_LEARNED_WORD) & (counts > self._too_rare)
        words = pa.concat_arrays([self._words, words.filter(is_kept).cast(pa.large_string())])
        self._keep_commonest(words, np.append(self._counts, counts[is_kept]))

    def add(self, other: "CommonestWords", weight: float) -> None:
        """Move another language's words into these, adding its counts scaled by `weight`."""
        encoded = pa.concat_arrays([self._words, other._words]).dictionary_encode()
        counts = np.append(self._counts, np.rint(other._counts * weight).astype(np.int64))
        sums = np.zeros(len(encoded.dictionary), np.int64)
        np.add.at(sums, encoded.indices.to_numpy(), counts)
        other._clear()
        self._keep_commonest(encoded.dictionary, sums)

    def _keep_commonest(self, words: pa.Array, counts: Array) -> None:
        if self._limit:
            lengths = pc.utf8_length(words).to_numpy()
            room = max(MAX_CHARACTERS, _CHARACTERS_PER_WORD * self._limit)
            if len(words) > self._limit or lengths.sum() > room:
                order = np.argsort(-counts, kind="stable")
                size = min(self._limit, int(lengths[order].cumsum().searchsorted(room, "right")))
                kept, self._too_rare = order[:size], counts[order[size]]
                words, counts = words.take(kept), counts[kept]
        self._words, self._counts = words, counts

    def pop_all(self) -> dict[str, int]:
        """Return each word's count, and give the memory that held them back to the system."""
        counts = dict(zip(strings(self._words), self._counts.tolist(), strict=True))
        self._clear()
        pa.default_memory_pool().release_unused()
        return counts
