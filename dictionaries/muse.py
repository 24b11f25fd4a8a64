"""Reading MUSE dictionaries, and users' word lists in the same format."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cemat.common.errors import CematError
from cemat.common.lines import without_compression
from cemat.schemas.rows import Origin

PIVOT = "en"
_TWO_WORDS = r"^[^\p{Z}\p{Cc}]+[ \t][^\p{Z}\p{Cc}]+$"
_NAME = re.compile(r"([a-z]{2,3})-([a-z]{2,3})\.txt")
_OWN_NAME = re.compile(r"(?:.*[^a-z])?([a-z]{2,3})-([a-z]{2,3})\.(?:txt|tsv|csv|xlsx)")


@dataclass(frozen=True, slots=True)
class WordList:
    """A bilingual word list, as two columns of words.

    `words[0][i]` of `languages[0]` translates as `words[1][i]` of `languages[1]`.
    """

    languages: tuple[str, ...]
    words: tuple[pa.StringArray, pa.StringArray]
    warning: str | None = None
    origin: Origin = Origin.DICTIONARY


def dictionary_languages(name: str, is_own: bool = False) -> tuple[str, str] | None:
    """Return the languages of a file named `xx-yy.txt`, or None for any other name.

    The file may be compressed. A user's own list (`is_own`) may also be named like
    `terms.xx-yy.tsv`.
    """
    match = (_OWN_NAME if is_own else _NAME).fullmatch(without_compression(name).lower())
    return (match[1], match[2]) if match and match[1] != match[2] else None


def parse_entry(line: str) -> tuple[str, str] | None:
    """Split a line into a word and its translation, or return None unless it has two fields."""
    line = line.strip()
    match [field.strip() for field in line.split("\t" if "\t" in line else " ") if field.strip()]:
        case [word, translation]:
            return word, translation
        case _:
            return None


def _unquoted(words: pa.StringArray) -> pa.StringArray:
    """Remove the quotes from a column in which a spreadsheet has quoted every field."""
    if not pc.all(pc.starts_with(words, '"')).as_py():
        return words
    return pc.replace_substring(pc.replace_substring_regex(words, '^"(.+)"$', r"\1"), '""', '"')


def parse_dictionary(lines: Iterable[str], name: str, languages: tuple[str, ...]) -> WordList:
    """Parse the lines of a dictionary, skipping with a warning those without two fields.

    A file with no entries, or with more such lines than entries, is refused.
    """
    text = pa.array(list(lines), pa.string())
    # Nearly every line is two plain words. Python sees only the others.
    is_odd = pc.invert(pc.match_substring_regex(text, _TWO_WORDS))
    odd = text.filter(is_odd).to_pylist()
    entries = list(map(parse_entry, odd))
    numbers = pc.indices_nonzero(is_odd).to_numpy() + 1
    ambiguous = [
        n for n, line, e in zip(numbers, odd, entries, strict=True) if line.strip() and not e
    ]
    mended = pa.array([entry and list(entry) for entry in entries], pa.list_(pa.string()))
    places = np.where(is_odd, len(text) + np.cumsum(is_odd) - 1, np.arange(len(text)))
    pairs = pa.concat_arrays([pc.ascii_split_whitespace(text), mended]).take(places).drop_null()
    words = _unquoted(pc.list_element(pairs, 0)), _unquoted(pc.list_element(pairs, 1))
    remedy = "Write a word, a tab and its translation on each line, and no third column."
    if len(ambiguous) > len(pairs) or not len(pairs):
        first = ambiguous[0] if ambiguous else 1
        raise CematError(f"{name}:{first}: this is not a list of word pairs. {remedy}")
    if not ambiguous:
        return WordList(languages, words)
    warning = (
        f"{name}:{ambiguous[0]}: skipped {len(ambiguous):,} ambiguous line(s) "
        f"without exactly two fields. {remedy}"
    )
    return WordList(languages, words, warning)
