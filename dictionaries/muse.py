"""Finding and reading MUSE dictionaries."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from cemat.schemas.errors import CematError
from cemat.schemas.lines import OPENERS, read_lines

PIVOT = "en"
_SUFFIXES = "|".join(map(re.escape, OPENERS))
_NAME = re.compile(rf"([a-z]{{2,3}})-([a-z]{{2,3}})\.txt(?:{_SUFFIXES})?")


@dataclass(frozen=True, slots=True)
class DictionaryFile:
    path: Path
    languages: tuple[str, str]


@dataclass(frozen=True, slots=True)
class WordList:
    """`words[0][i]` of `languages[0]` translates as `words[1][i]` of `languages[1]`."""

    languages: tuple[str, str]
    words: tuple[list[str], list[str]]
    warning: str | None = None


def find_dictionaries(folder: Path, languages: Collection[str]) -> list[DictionaryFile]:
    """The `xx-yy.txt` files, in either direction, among these languages and English."""
    if not folder.is_dir():
        raise CematError(f"{folder} is not a folder. Point `dictionaries:` at your MUSE files.")
    found = [
        DictionaryFile(path, (match[1], match[2]))
        for path in sorted(folder.iterdir())
        if (match := _NAME.fullmatch(path.name.lower())) and match[1] != match[2]
    ]
    if not found:
        raise CematError(
            f"{folder} holds no dictionary. Name each file after its languages, as in en-de.txt "
            "or en-de.txt.gz, or remove `dictionaries:` from the recipe."
        )
    return [file for file in found if set(file.languages) <= {*languages, PIVOT}]


def parse_entry(line: str) -> tuple[str, str] | None:
    """A word and its translation, or None if the line does not say where they part."""
    line = line.strip()
    match [field.strip() for field in line.split("\t" if "\t" in line else " ") if field.strip()]:
        case [word, translation]:
            return word, translation
        case _:
            return None


def read_dictionary(file: DictionaryFile) -> WordList:
    words, translations, ambiguous = [], [], []
    for number, line in enumerate(read_lines(file.path), 1):
        if entry := parse_entry(line):
            words.append(entry[0])
            translations.append(entry[1])
        elif line.strip():
            ambiguous.append(number)
    remedy = "Write a word, a tab and its translation on each line."
    if len(ambiguous) > len(words) or not words:
        first = ambiguous[0] if ambiguous else 1
        raise CematError(f"{file.path}:{first}: this is not a list of word pairs. {remedy}")
    if not ambiguous:
        return WordList(file.languages, (words, translations))
    warning = (
        f"{file.path.name}:{ambiguous[0]}: skipped {len(ambiguous):,} ambiguous line(s) "
        f"without exactly two fields. {remedy}"
    )
    return WordList(file.languages, (words, translations), warning)
