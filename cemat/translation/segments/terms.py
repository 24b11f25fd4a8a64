"""A glossary's terms: finding them in a source, and their translations in an output."""

import unicodedata
from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher
from itertools import accumulate

import regex

from cemat.common.icu import lower
from cemat.text.word_spans import segments
from cemat.translation.segments.marks import Mark, MarkKind, Span
from cemat.translation.segments.syntax import LETTER, UNSPACED

# In a script without spaces, a term is looked up by its characters.
_UNIT = regex.compile(rf"{LETTER}+|\S", regex.V1)
_IS_LETTER = regex.compile(LETTER, regex.V1)
_WITHIN_UNSPACED = regex.compile(rf"(?<=[{UNSPACED}])[{UNSPACED}]")
# Inflection changes up to two letters at either end of a word, and leaves it four.
_AFFIX, _STEM = 2, 4


def _key(unit: str, language: str) -> str:
    return lower(unit, language).casefold().replace("’", "'")


class Glossary:
    """Terms of one language, each with one or more translations. The first is the one to insert."""

    def __init__(self, entries: Iterable[tuple[str, str]], language: str) -> None:
        self._language, self._longest = language, dict[str, int]()
        self._entries: dict[tuple[str, ...], dict[str, list[str]]] = {}
        for entry in entries:
            term, translation = (" ".join(unicodedata.normalize("NFC", s).split()) for s in entry)
            if key := tuple(_key(unit, language) for unit in _UNIT.findall(term)):
                self._entries.setdefault(key, {}).setdefault(term, []).append(translation)
                self._longest[key[0]] = max(len(key), self._longest.get(key[0], 0))

    def _translations(self, key: tuple[str, ...], written: str) -> list[str]:
        """Look a term up, in any case. One in capitals, such as `US`, must be in capitals."""
        spellings = self._entries.get(key, {})
        return spellings.get(written) or [
            translation
            for term, own in spellings.items()
            if not term.isupper() or written.isupper()
            for translation in own
        ]

    def marks(self, text: str) -> Iterator[Mark]:
        """Mark the terms in a text that are whole words, from the left, and the longest first."""
        units, end = list(_UNIT.finditer(text)), 0
        keys = [_key(unit[0], self._language) for unit in units]
        within_words = {found.start() for found in _WITHIN_UNSPACED.finditer(text)}
        if within_words:
            within_words -= set(accumulate(map(len, segments(text, self._language))))
        for at, unit in enumerate(units):
            most = min(self._longest.get(keys[at], 0), len(units) - at) * (unit.start() >= end)
            for size in range(most, 0, -1):
                span = unit.start(), units[at + size - 1].end()
                found = self._translations(tuple(keys[at : at + size]), text[slice(*span)])
                if found and within_words.isdisjoint(span):
                    yield Mark(MarkKind.TERM, *span, found[0], others=tuple(found[1:]))
                    end = span[1]
                    break


def occurrences(term: Mark, text: str) -> Iterator[Span]:
    """Yield the spans of a text that are a term's translation, perhaps with a capital."""
    for listed in (term.text, *term.others):
        for form in dict.fromkeys((listed, listed[0].upper() + listed[1:])):
            start = text.find(form)
            while start >= 0:
                end = start + len(form)
                edges = ((_IS_LETTER.match(text, n) for n in (at - 1, at)) for at in (start, end))
                if not any(at and all(edge) for at, edge in zip((start, end), edges, strict=True)):
                    yield start, end
                start = text.find(form, end)


def _bare(word: str) -> str:
    """Return a word without its case and accents, and Hangul as its letters."""
    return regex.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", word.casefold()))


def _inflects(word: str, listed: str) -> bool:
    """Say whether a word holds the stem of a listed one, whatever comes before and after that."""
    word, listed = _bare(word), _bare(listed)
    if len(listed) < _STEM - 1:
        return word == listed
    least = max(min(len(listed), _STEM), 0.6 * len(listed))
    stems = (listed[a : len(listed) - b] for a in range(_AFFIX + 1) for b in range(_AFFIX + 1))
    # So short a stem is in many other words, but seldom at their start.
    found = (s for s in stems if (word.startswith(s) if len(s) <= _STEM else s in word))
    return listed in word[: len(listed) + _AFFIX] or any(len(stem) >= least for stem in found)


def inflections(term: Mark, text: str) -> Iterator[Span]:
    """Yield the spans of a text that are a term's translation in another form, word for word."""
    units = list(_UNIT.finditer(text))
    for listed in (term.text, *term.others):
        words = _UNIT.findall(listed)
        for run in (units[at : at + len(words)] for at in range(len(units) - len(words) + 1)):
            start, end = run[0].start(), run[-1].end()
            is_other = text[start:end].casefold() != listed.casefold()
            if is_other and all(map(_inflects, (unit[0] for unit in run), words)):
                yield start, end


def resembles(term: Mark, words: str) -> bool:
    """Say whether some words have over half of a term's translation, and so may be a form of it."""
    listed, said = _bare(term.text), _bare(words)
    shared = SequenceMatcher(None, listed, said).find_longest_match().size
    return term.text.casefold() != words.casefold() and shared > max(len(listed) / 2, _AFFIX)
