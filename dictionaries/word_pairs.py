"""Which words of two languages translate each other: directly, or by pivoting through English."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from cemat.dictionaries.muse import PIVOT, WordList
from cemat.schemas.integer_map import IntegerMap, sorted_distinct
from cemat.schemas.lexicon import Case, word_keys
from cemat.schemas.ragged import Array, Ragged
from cemat.schemas.rows import Origin

Clean = Callable[[str, pa.StringArray], pa.StringArray]


class Pairs(NamedTuple):
    """Word `src[i]` translates as `tgt[i]`. Sorted by `src`."""

    src: Array
    tgt: Array
    origin: Array


class Side(NamedTuple):
    """A language's distinct words, numbered in the order of their keys, as first spelled."""

    keys: Array
    spellings: pa.StringArray

    def cases_in(self, keys: Array, cases: Array) -> Array:
        """bool [words, cases], True where a corpus of these words has the word in that case."""
        found, seen = IntegerMap(self.keys)(keys), np.zeros((len(self.keys), len(Case)), bool)
        seen[found[found >= 0], cases[found >= 0]] = True
        return seen


_NO_WORDS = Side(word_keys([]), pa.array([], pa.string()))


class WordPairs:
    """All the dictionaries, as pairs of word numbers. Each serves both of its directions."""

    def __init__(self, lists: Iterable[WordList], clean: Clean) -> None:
        """`clean(language, words)` gives words the form that they would have in a corpus."""
        columns: defaultdict[str, list[pa.StringArray]] = defaultdict(list)
        for entries in (lists := list(lists)):
            for language, words in zip(entries.languages, entries.words, strict=True):
                columns[language].append(words)
        self.sides: defaultdict[str, Side] = defaultdict(lambda: _NO_WORDS)
        numbers = {}
        for language, parts in columns.items():
            self.sides[language], numbered = _number(pa.concat_arrays(parts), language, clean)
            numbers[language] = iter(np.split(numbered, np.cumsum(list(map(len, parts)))))
        listed: defaultdict[tuple[str, ...], list[Array]] = defaultdict(list)
        for entries in lists:
            ends = np.stack([next(numbers[language]) for language in entries.languages])
            listed[entries.languages].append(ends)
            listed[entries.languages[::-1]].append(ends[::-1])
        self._direct = {
            languages: self._table(np.hstack(parts), languages[0])
            for languages, parts in listed.items()
        }

    def _table(self, ends: Array, source: str) -> Ragged:
        pairs = sorted_distinct(ends[0] << 32 | ends[1])
        return Ragged.from_rows(pairs & 0xFFFFFFFF, pairs >> 32, len(self.sides[source].keys))

    def between(self, source: str, target: str, seen: Array) -> Pairs:
        """The distinct translations of the source words that `Side.cases_in` has seen."""
        words, found = np.flatnonzero(seen.any(axis=1)), {}
        if (source, target) in self._direct:
            found[Origin.DICTIONARY] = self._direct[source, target].take(words)
        if (source, PIVOT) in self._direct and (PIVOT, target) in self._direct:
            into_english = self._direct[source, PIVOT].take(words)
            found[Origin.PIVOT] = pivot_through_english(into_english, self._direct[PIVOT, target])
        coded = [words[table.rows] << 32 | table.values for table in found.values()]
        pairs, first = np.unique(np.concatenate([word_keys([]), *coded]), return_index=True)
        origins = np.array(list(found), np.uint8).repeat(list(map(len, coded)))
        return Pairs(pairs >> 32, pairs & 0xFFFFFFFF, origins[first])

    def by_key(self, source: str, target: str, seen: Array) -> Pairs:
        """`between`, with each word's key for its number."""
        src, tgt, origin = self.between(source, target, seen)
        return Pairs(self.sides[source].keys[src], self.sides[target].keys[tgt], origin)


def _number(words: pa.StringArray, language: str, clean: Clean) -> tuple[Side, Array]:
    encoded = words.dictionary_encode()
    spellings = clean(language, encoded.dictionary)
    keys = word_keys(spellings.to_numpy(zero_copy_only=False))
    keys, first, numbers = np.unique(keys, return_index=True, return_inverse=True)
    return Side(keys, spellings.take(first)), numbers[encoded.indices.to_numpy()]


def pivot_through_english(into_english: Ragged, from_english: Ragged) -> Ragged:
    """Two words translate each other if they share an English translation."""
    return into_english.expand(from_english)
