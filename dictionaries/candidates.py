"""The words of a sentence pair that may translate each other, and the evidence for each."""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from cemat.common.integer_map import IntegerMap, first_places, sorted_distinct
from cemat.common.ragged import Array, Ragged
from cemat.dictionaries.forms import Kind, Text, Trait, hashes, is_unspaced
from cemat.dictionaries.matching import KeyMatcher, PairMatcher
from cemat.dictionaries.word_pairs import Entries, combine_hashes
from cemat.schemas.rows import Origin

_MAX_WORDS = 5
# The hash and the factor of what joins words, in a language with spaces and in one without.
_GAPS = np.transpose(hashes(pa.array([" ", ""])))
# A word that matches more words than this, as in a row of dots, is no evidence.
_MAX_PARTNERS = 32
_COGNATE_LETTERS = 4
# Words of up to so many letters share a stem, or a spelling, too often by chance.
_SHORT_STEM, _SHORT_SPELLING = 3, 2


class Phrases(NamedTuple):
    """An index of one side's entries that a tokenizer could cut into several words.

    `forms` maps the hash of a form to its index in `stems`.
    """

    openings: IntegerMap
    forms: IntegerMap
    stems: Array

    @classmethod
    def of(cls, forms: Array, stems: Array, openings: Array) -> Self:
        kept = openings != 0
        return cls(IntegerMap(openings[kept]), IntegerMap(forms[kept]), stems[kept])

    def opened_by(self, text: Text) -> Array:
        """Say whether each distinct word of `text` could start a phrase."""
        return self.openings(text.traits[:, Trait.OPENING]) >= 0


class Spans(NamedTuple):
    """Spans of consecutive words, each with its row and the hashes of its form and stem.

    `start` and `end` count words across all the rows, and `end` is excluded.
    """

    row: Array
    start: Array
    end: Array
    form: Array
    stem: Array


def find_phrases(text: Text, phrases: Phrases, opens: Array) -> Spans:
    """Find the spans of several words that spell a dictionary entry.

    A span starts at a word for which `opens` is True. It grows a word at a time, up to `_MAX_WORDS`
    words or the end of its row.
    """
    lines, found = text.lines, []
    start = np.flatnonzero(opens.take(lines.values))
    row = lines.rows.take(start)
    room, last = lines.offsets.take(row + 1) - start, len(lines.values) - 1
    form, factor = text.trait(Trait.FORM, start), text.trait(Trait.FACTOR, start)
    gap, gap_factor = _GAPS[int(is_unspaced(text.language))]
    for size in range(2, _MAX_WORDS + 1):
        word = np.minimum(start + (size - 1), last)
        form = form + factor * (gap + gap_factor * text.trait(Trait.FORM, word))
        factor = factor * gap_factor * text.trait(Trait.FACTOR, word)
        at = np.flatnonzero(((entry := phrases.forms(form)) >= 0) & (room >= size))
        # A word with its grammatical ending is no phrase: the word is matched by its stem.
        at = at[phrases.stems[entry[at]] != text.trait(Trait.STEM, start[at])]
        found.append((row[at], start[at], start[at] + size, form[at], phrases.stems[entry[at]]))
    return Spans(*map(np.concatenate, zip(*found, strict=True)))


def with_words(phrases: Spans, text: Text, rows: Array) -> tuple[Ragged, Spans]:
    """Add every single word of the sorted `rows` to the phrases, as a span of its own.

    Returns the indices of each row's spans, and the spans.
    """
    words = text.lines.with_values(np.arange(len(text.lines.values))).take(rows)
    at = words.values
    single = rows[words.rows], at, at + 1, text.trait(Trait.FORM, at), text.trait(Trait.STEM, at)
    spans = Spans(*map(np.concatenate, zip(single, phrases, strict=True)))
    order = spans.start.argsort(kind="stable")
    return Ragged.from_rows(order, rows.searchsorted(spans.row[order]), len(rows)), spans


class Evidence(IntEnum):
    """How strongly a candidate link is supported. Lower is stronger."""

    EXACT = 0
    ALIKE = 1
    PUNCTUATION = 2
    WEAK = 3


@dataclass(frozen=True, slots=True)
class EntryIndex:
    """A language pair's dictionary `Entries`, indexed for lookup.

    entry_origins: each entry's origin, and then `STEM` for the index -1.
    """

    entry_origins: Array
    by_forms: IntegerMap
    stems: tuple[Array, Array]
    phrases: tuple[Phrases, Phrases]

    @classmethod
    def of(cls, entries: Entries) -> Self:
        e = entries
        distinct = first_places(combine_hashes(e.src_stem, e.tgt_stem))[1]
        return cls(
            np.append(e.origin, np.uint8(Origin.STEM)),
            IntegerMap(combine_hashes(e.src_form, e.tgt_form)),
            (e.src_stem[distinct], e.tgt_stem[distinct]),
            (
                Phrases.of(e.src_form, e.src_stem, e.src_opening),
                Phrases.of(e.tgt_form, e.tgt_stem, e.tgt_opening),
            ),
        )

    def origins(self, source_forms: Array, target_forms: Array) -> Array:
        """Return the origin of the entry with exactly each pair of forms, or else `STEM`."""
        return self.entry_origins.take(self.by_forms(combine_hashes(source_forms, target_forms)))


class Candidates(NamedTuple):
    """Possible links, each a span of source words and a span of target words.

    A span counts words across all the rows that were searched, and its end is excluded.
    """

    src_start: Array
    src_end: Array
    tgt_start: Array
    tgt_end: Array
    origin: Array
    evidence: Array

    @classmethod
    def of_words(cls, source: Array, target: Array, origin: Array, evidence: Array) -> Self:
        return cls(source, source + 1, target, target + 1, origin, evidence)

    @classmethod
    def concatenate(cls, *parts: "Candidates") -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, places: Array) -> "Candidates":
        return Candidates(*(column.take(places) for column in self))


class CandidateFinder:
    """A search for candidate links in any rows made of the words of `source` and `target`."""

    def __init__(self, source: Text, target: Text, known: EntryIndex) -> None:
        self._texts, self._known = (source, target), known
        stems = source.traits[:, Trait.STEM], target.traits[:, Trait.STEM]
        self._opens = list(map(Phrases.opened_by, known.phrases, self._texts))
        self._by_stem = PairMatcher(stems, known.stems)
        self._by_sound = KeyMatcher((_sound_class(source), _sound_class(target)))

    def __call__(self, *lines: Ragged) -> Candidates:
        """Find the candidates in the given source and target rows, in source order.

        Each pair of words comes once, with its best evidence.
        """
        source, target = (t._replace(lines=own) for t, own in zip(self._texts, lines, strict=True))
        known = self._known
        found = look_alikes(source, target, *_rare_enough(*self._by_sound(*lines)))
        if len(known.stems[0]):
            listed = listed_words(source, target, *_rare_enough(*self._by_stem(*lines)[:2]), known)
            found = Candidates.concatenate(listed, found)
            spans = list(map(find_phrases, (source, target), known.phrases, self._opens))
            if any(len(side.row) for side in spans):
                found = _phrases_first(listed_phrases(source, target, spans, known), found)
        pairs = found.src_start * len(target.lines.values) + found.tgt_start
        order = (pairs * len(Evidence) + found.evidence).argsort(kind="stable")
        return found.take(order.compress(np.diff(pairs.take(order), prepend=-1) > 0))


def _rare_enough(i: Array, j: Array) -> tuple[Array, Array]:
    """Drop the matches of any source word that has more than `_MAX_PARTNERS` of them."""
    if (counts := np.bincount(i)).max(initial=0) <= _MAX_PARTNERS:
        return i, j
    return i[counts[i] <= _MAX_PARTNERS], j[counts[i] <= _MAX_PARTNERS]


def listed_words(source: Text, target: Text, i: Array, j: Array, known: EntryIndex) -> Candidates:
    """Make candidates of the words `i` and `j` that an entry pairs, exactly or by their stems."""
    origin = known.origins(source.trait(Trait.FORM, i), target.trait(Trait.FORM, j))
    evidence = _choose(origin == Origin.STEM.value, Evidence.EXACT, Evidence.ALIKE)
    inexact = np.flatnonzero(evidence > 0)
    is_short = _is_short(source, target, i.take(inexact), j.take(inexact), _SHORT_STEM)
    evidence[inexact.compress(is_short)] = Evidence.WEAK
    return Candidates.of_words(i, j, origin, evidence)


def _choose(condition: Array, if_false: int, if_true: int) -> Array:
    """Choose between two small numbers, several times as fast as `np.where`."""
    return np.array([if_false, if_true], np.uint8).take(condition.view(np.uint8))


def _is_short(source: Text, target: Text, i: Array, j: Array, letters: int) -> Array:
    """Say whether either word of each pair has at most so many letters.

    A Chinese or Japanese word counts as long, since one character says as much as a long word.
    """
    is_short = np.zeros(len(i), bool)
    for text, at in ((source, i), (target, j)):
        if not is_unspaced(text.language):
            is_short |= text.trait(Trait.LETTERS, at) <= letters
    return is_short


def look_alikes(source: Text, target: Text, i: Array, j: Array) -> Candidates:
    """Make candidates of the words `i` and `j` that are spelled the same or are cognates.

    The two words of each pair must be in the same `_sound_class`.
    """
    is_same = source.trait(Trait.FORM, i) == target.trait(Trait.FORM, j)
    kind = source.trait(Trait.KIND, i)
    origin = _choose(is_same, Origin.COGNATE, Origin.SAME_SPELLING)
    evidence = _choose(is_same, Evidence.ALIKE, Evidence.EXACT)
    evidence[(kind == Kind.WORD) & _is_short(source, target, i, j, _SHORT_SPELLING)] = Evidence.WEAK
    evidence[np.flatnonzero(kind == Kind.PUNCTUATION)] = Evidence.PUNCTUATION
    others = np.flatnonzero(~is_same)
    is_same[others] = _are_cognates(source, target, i.take(others), j.take(others))
    return Candidates.of_words(i, j, origin, evidence).take(np.flatnonzero(is_same))


def _sound_class(text: Text) -> Array:
    """Return the key by which each distinct word is matched with its look-alikes.

    A long word's key is the start of its sound, and any other word's is its form.
    """
    traits = text.traits.T
    is_long = (traits[Trait.KIND] == Kind.WORD) & (traits[Trait.SOUND_LENGTH] >= _COGNATE_LETTERS)
    is_long &= traits[Trait.LETTERS] > 1
    start = traits[Trait.HEAD] % 256**_COGNATE_LETTERS
    classes: Array = np.where(is_long, start, traits[Trait.FORM])
    return classes


def _are_cognates(source: Text, target: Text, i: Array, j: Array) -> Array:
    """Say whether each pair of words sounds alike from the start for half of the longer sound.

    Words that agree in the whole of `Trait.HEAD` also count, since no more of the sound is kept.
    """
    differences = source.trait(Trait.HEAD, i) ^ target.trait(Trait.HEAD, j)
    shared = np.bitwise_count((differences - 1 & ~differences).view(np.uint64)) // 8
    longer = np.maximum(source.trait(Trait.SOUND_LENGTH, i), target.trait(Trait.SOUND_LENGTH, j))
    are_cognates: Array = (differences == 0) | (2 * shared >= longer)
    return are_cognates


def listed_phrases(source: Text, target: Text, spans: list[Spans], known: EntryIndex) -> Candidates:
    """Find the candidates from entries that cover several words on at least one side.

    Such an entry is a phrase, or a word that the tokenizer has cut.
    """
    rows = sorted_distinct(np.concatenate([spans[0].row, spans[1].row]))
    (left, src), (right, tgt) = (
        with_words(spans[0], source, rows),
        with_words(spans[1], target, rows),
    )
    i, j = _rare_enough(*PairMatcher((src.stem, tgt.stem), known.stems)(left, right)[:2])
    i, j = left.values.take(i), right.values.take(j)
    is_phrase = (src.end[i] - src.start[i] > 1) | (tgt.end[j] - tgt.start[j] > 1)
    i, j = i[is_phrase], j[is_phrase]
    origin = known.origins(src.form[i], tgt.form[j])
    evidence = _choose(origin == Origin.STEM, Evidence.EXACT, Evidence.ALIKE)
    return Candidates(src.start[i], src.end[i], tgt.start[j], tgt.end[j], origin, evidence)


def _phrases_first(phrases: Candidates, words: Candidates) -> Candidates:
    """Merge the candidates, dropping the spans that an earlier or longer phrase overlaps.

    Any two spans that remain are equal or disjoint.
    """
    found = Candidates.concatenate(phrases, words)
    is_kept = np.ones(len(found.origin), bool)
    for start, end in ((found.src_start, found.src_end), (found.tgt_start, found.tgt_end)):
        reach = np.zeros(end.max(initial=0) + 1, np.int64)
        np.maximum.at(reach, start, end)
        is_kept &= (end == reach[start]) & (
            np.append(0, np.maximum.accumulate(reach))[start] <= start
        )
    return found.take(np.flatnonzero(is_kept))
