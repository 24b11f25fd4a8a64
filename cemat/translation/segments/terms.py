"""A glossary's terms: finding them in a source, and their translations in an output."""

import unicodedata
from collections.abc import Iterable, Iterator, Sequence

import regex

from cemat.translation.segments.casing import lower
from cemat.translation.segments.marks import Mark, MarkKind
from cemat.translation.segments.syntax import LETTER

# In a script without spaces, a term may begin and end at any character.
_UNIT = regex.compile(rf"{LETTER}+|\S", regex.V1)
_IS_LETTER = regex.compile(LETTER, regex.V1)
# An output may inflect a term by so many more letters, if the term is not very short.
_ENDING, _SHORTEST_STEM = 2, 3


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
        """Mark the terms in a text, from the left, and the longest first."""
        units, end = list(_UNIT.finditer(text)), 0
        keys = [_key(unit[0], self._language) for unit in units]
        for at, unit in enumerate(units):
            most = min(self._longest.get(keys[at], 0), len(units) - at) * (unit.start() >= end)
            for size in range(most, 0, -1):
                span = unit.start(), units[at + size - 1].end()
                if found := self._translations(tuple(keys[at : at + size]), text[slice(*span)]):
                    yield Mark(MarkKind.TERM, *span, found[0], others=tuple(found[1:]))
                    end = span[1]
                    break


def occurrences(translations: Sequence[str], text: str) -> Iterator[tuple[int, int]]:
    """Yield the spans of a text that hold a term's translation, perhaps with a short ending.

    Only the first letter may be in another case.
    """
    for term in translations:
        for form in dict.fromkeys((term, term[0].upper() + term[1:])):
            start = text.find(form)
            while start >= 0:
                end = after = start + len(form)
                while _IS_LETTER.match(text, after) and _IS_LETTER.match(text, after - 1):
                    after += 1
                is_inside = start and _IS_LETTER.match(text, start - 1) and _IS_LETTER.match(form)
                if not is_inside and after - end <= _ENDING * (len(form) >= _SHORTEST_STEM):
                    yield start, end
                start = text.find(form, end)
