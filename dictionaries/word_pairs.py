"""Which words of two languages translate each other: directly, or by pivoting through English."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache
from itertools import chain, product
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cemat.common.integer_map import first_places, sorted_distinct
from cemat.common.ragged import Array, Ragged
from cemat.dictionaries.forms import as_one_text, as_words, forms, hashes, openings, stems
from cemat.dictionaries.muse import PIVOT, WordList
from cemat.schemas.lexicon import Case, fold_case, word_cases, word_keys
from cemat.schemas.rows import Origin

# Through an English word with more, the pairs would grow with the square of the lists.
MAX_PIVOT_TRANSLATIONS = 100
Clean = Callable[[str, pa.StringArray], pa.StringArray]


class Pairs(NamedTuple):
    """Pairs of words that translate each other, with the origin of each.

    Word `src[i]` translates as `tgt[i]`. The pairs are sorted by `src`.
    """

    src: Array
    tgt: Array
    origin: Array


class Entries(NamedTuple):
    """A language pair's dictionary entries, with each word as its `forms.hashes`.

    A side that cannot be several words has the opening 0.
    """

    src_form: Array
    tgt_form: Array
    src_stem: Array
    tgt_stem: Array
    src_opening: Array
    tgt_opening: Array
    origin: Array


def combine_hashes(first: Array, second: Array) -> Array:
    """Combine two arrays of hashes into one hash for each pair."""
    both: Array = first * 0x2545F4914F6CDD1D + second
    return both


class ListedSide(NamedTuple):
    """A language's distinct dictionary words, sorted by key, each as it was first spelled."""

    keys: Array
    spellings: pa.StringArray

    def cases_in(self, words: pa.StringArray) -> Array:
        """Say in which cases each of this side's words occurs in `words`: bool [words, cases]."""
        own, theirs = (as_words(fold_case(as_one_text(w)), len(w)) for w in (self.spellings, words))
        found, seen = pc.index_in(theirs, own), np.zeros((len(self.keys), len(Case)), bool)
        listed = words.filter(found.is_valid()).to_numpy(zero_copy_only=False).tolist()
        seen[found.drop_null().to_numpy(), word_cases(listed)] = True
        return seen


_NO_WORDS = ListedSide(word_keys([]), pa.array([], pa.string()))
# Of two origins for one pair of words, the earlier is recorded.
_TRUST = Origin.WORD_LIST, Origin.DICTIONARY, Origin.PIVOT, Origin.INDUCED


class WordPairs:
    """All the dictionaries, as pairs of word numbers. Each serves both of its directions."""

    def __init__(self, lists: Iterable[WordList], clean: Clean) -> None:
        """Number and index the words of all the lists.

        `clean(language, words)` gives words the form that they would have in a corpus.
        """
        columns: defaultdict[str, list[pa.StringArray]] = defaultdict(list)
        for entries in (lists := list(lists)):
            for language, words in zip(entries.languages, entries.words, strict=True):
                columns[language].append(words)
        self.sides: defaultdict[str, ListedSide] = defaultdict(lambda: _NO_WORDS)
        numbers = {}
        for language, parts in columns.items():
            self.sides[language], numbered = _number(pa.concat_arrays(parts), language, clean)
            numbers[language] = iter(np.split(numbered, np.cumsum(list(map(len, parts)))))
        listed: defaultdict[tuple[str, ...], list[tuple[Origin, Array]]] = defaultdict(list)
        for entries in lists:
            ends = np.stack([next(numbers[language]) for language in entries.languages])
            listed[entries.languages].append((entries.origin, ends))
            listed[entries.languages[::-1]].append((entries.origin, ends[::-1]))
        self._direct = {
            languages: {
                origin: self._table([ends for o, ends in parts if o == origin], languages[0])
                for origin in dict(parts)
            }
            for languages, parts in listed.items()
        }
        self._hashes = cache(self._hash_side)
        self._is_pivot = np.ones(len(self.sides[PIVOT].keys), bool)
        for (source, _), tables in self._direct.items():
            for table in tables.values() if source == PIVOT else ():
                self._is_pivot &= table.lengths <= MAX_PIVOT_TRANSLATIONS

    @property
    def warnings(self) -> list[str]:
        """A warning if some English words have too many translations to pivot through."""
        if not (words := self.sides[PIVOT].spellings.filter(~self._is_pivot).to_pylist()):
            return []
        return [
            f"{len(words):,} English word(s), such as {words[0]!r}, have over "
            f"{MAX_PIVOT_TRANSLATIONS} translations in one language, and are not used as a pivot "
            "between other languages. If they are placeholders, remove their lines."
        ]

    def _table(self, parts: list[Array], source: str) -> Ragged:
        ends = np.hstack(parts)
        table = Ragged.from_pairs(ends[0], ends[1], len(self.sides[source].keys), sorted_distinct)
        return Ragged(table.values.astype(np.int32), table.offsets.astype(np.int32))

    def translations(self, source: str, target: str, words: Array) -> list[tuple[Origin, Ragged]]:
        """List each table's translations of the source `words`, direct or through English.

        The most trusted origin comes first. A translation may come more than once.
        """
        direct, into, onward = (
            self._direct.get(pair, {})
            for pair in ((source, target), (source, PIVOT), (PIVOT, target))
        )
        found = [(origin, table.take(words)) for origin, table in direct.items()]
        found += [
            (Origin.PIVOT, pivot_through_english(self._pivots(first.take(words)), second))
            for first, second in product(into.values(), onward.values())
        ]
        return sorted(found, key=lambda part: _TRUST.index(part[0]))

    def _pivots(self, english: Ragged) -> Ragged:
        return english.filter(self._is_pivot.take(english.values))

    def between(self, source: str, target: str) -> Pairs:
        """Return the distinct word pairs from `source` to `target`, direct or through English."""
        found = self.translations(source, target, np.arange(len(self.sides[source].keys)))
        coded = [table.rows << 32 | table.values for _, table in found]
        pairs, first = first_places(np.concatenate([word_keys([]), *coded]))
        origins = np.array([origin for origin, _ in found], np.uint8).repeat(list(map(len, coded)))
        return Pairs(pairs >> 32, pairs & 0xFFFFFFFF, origins[first])

    def by_key(self, source: str, target: str) -> Pairs:
        """Return the pairs of `between`, with each word's key in place of its number."""
        src, tgt, origin = self.between(source, target)
        return Pairs(self.sides[source].keys[src], self.sides[target].keys[tgt], origin)

    def entries(self, source: str, target: str) -> Entries:
        """Return the pairs of `between`, with each word's hashes in place of its number.

        The hashes depend on no corpus and on no other language.
        """
        src, tgt, origin = self.between(source, target)
        sides = []
        for language, words in ((source, src), (target, tgt)):
            form, stem, opening, is_clean = (column[words] for column in self._hashes(language))
            # MUSE has scraps of web text, such as `is,` and `#the`. A user's `C++` is meant.
            sides.append((form, stem, opening * (is_clean | (origin == Origin.WORD_LIST))))
        return Entries._make([*chain(*zip(*sides, strict=True)), origin])

    def _hash_side(self, language: str) -> tuple[Array, Array, Array, Array]:
        """Return the hashes of each word's form, stem and opening, and whether it is a phrase.

        A word with punctuation or a symbol at either end does not count as a phrase.
        """
        form = forms(self.sides[language].spellings, language)
        whole, stem = hashes(form)[0], hashes(stems(form, language))[0]
        opening = openings(form, whole, language)
        is_clean = opening != whole
        edges = pc.match_substring_regex(form.filter(is_clean), r"^[\pP\pS]|[\pP\pS]$")
        is_clean[is_clean] = ~edges.to_numpy(zero_copy_only=False)
        return whole, stem, np.where(opening == whole, 0, opening), is_clean


def _number(words: pa.StringArray, language: str, clean: Clean) -> tuple[ListedSide, Array]:
    """Clean and number a language's words, and return its `ListedSide` and each word's number."""
    encoded = words.dictionary_encode()
    spellings = clean(language, encoded.dictionary)
    keys = word_keys(spellings.to_numpy(zero_copy_only=False))
    keys, first, numbers = np.unique(keys, return_index=True, return_inverse=True)
    return ListedSide(keys, spellings.take(first)), numbers[encoded.indices.to_numpy()]


def pivot_through_english(into_english: Ragged, from_english: Ragged) -> Ragged:
    """Return each word's translations through English: the words that share an English one."""
    return into_english.expand(from_english)
