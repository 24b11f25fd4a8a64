"""Reading MUSE dictionaries."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from cemat.schemas.errors import CematError
from cemat.schemas.lines import without_compression

PIVOT = "en"
_NAME = re.compile(r"([a-z]{2,3})-([a-z]{2,3})\.txt")


@dataclass(frozen=True, slots=True)
class WordList:
    """`words[0][i]` of `languages[0]` translates as `words[1][i]` of `languages[1]`."""

    languages: tuple[str, ...]
    words: tuple[list[str], list[str]]
    warning: str | None = None


def dictionary_languages(name: str) -> tuple[str, str] | None:
    """The languages of a file named `xx-yy.txt`, compressed or not. None for any other name."""
    match = _NAME.fullmatch(without_compression(name).lower())
    return (match[1], match[2]) if match and match[1] != match[2] else None


def parse_entry(line: str) -> tuple[str, str] | None:
    """A word and its translation, or None if the line does not say where they part."""
    line = line.strip()
    match [field.strip() for field in line.split("\t" if "\t" in line else " ") if field.strip()]:
        case [word, translation]:
            return word, translation
        case _:
            return None


def parse_dictionary(lines: Iterable[str], name: str, languages: tuple[str, ...]) -> WordList:
    words, translations, ambiguous = [], [], []
    for number, line in enumerate(lines, 1):
        if entry := parse_entry(line):
            words.append(entry[0])
            translations.append(entry[1])
        elif line.strip():
            ambiguous.append(number)
    remedy = "Write a word, a tab and its translation on each line."
    if len(ambiguous) > len(words) or not words:
        first = ambiguous[0] if ambiguous else 1
        raise CematError(f"{name}:{first}: this is not a list of word pairs. {remedy}")
    if not ambiguous:
        return WordList(languages, (words, translations))
    warning = (
        f"{name}:{ambiguous[0]}: skipped {len(ambiguous):,} ambiguous line(s) "
        f"without exactly two fields. {remedy}"
    )
    return WordList(languages, (words, translations), warning)
