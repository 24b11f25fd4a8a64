"""Bibles in eBible's layout: a line for each verse of the original numbering, blank if missing."""

import re
from collections.abc import Iterable, Sequence

from cemat.common.errors import CematError
from cemat.common.lines import without_final_blanks
from cemat.pipeline.inputs.verse_pairs import Place, Verse
from cemat.pipeline.inputs.versification import original_places

# The line of a verse that is translated together with the one before it.
_MERGED = "<range>"
_EBIBLE_LINES = 41_899
_REFERENCE = re.compile(r"\w{3} \d+:\d+\s")
_LAYOUT = "eBible's layout has a line for every verse, which is blank if the verse is missing."


def _lines(text: str, path: str) -> list[str]:
    if _REFERENCE.match(text):
        raise CematError(
            f"{path}:1: this line begins with its verse's reference, and may hold only the text. "
            f"{_LAYOUT} Give such a file, or the USFM."
        )
    return [line.strip() for line in text.removesuffix("\n").split("\n")]


def _verses(lines: Iterable[str], places: Iterable[Place], first_line: int) -> list[Verse]:
    spans: list[tuple[list[Place], str, int]] = []
    for number, (place, line) in enumerate(zip(places, lines, strict=False), first_line):
        if line == _MERGED and spans:
            spans[-1][0].append(place)
        else:
            spans.append(([place], "" if line == _MERGED else line, number))
    return [Verse(tuple(span), text, number) for span, text, number in spans if text]


def verses_by_line(texts: Sequence[str], paths: Sequence[str]) -> list[list[Verse]]:
    """Return the verses of two files that are in step, as one chapter numbered by the lines."""
    first, second = sides = list(map(_lines, texts, paths))
    # An editor may have trimmed the blank lines at the end of one.
    is_trimmed = len(without_final_blanks(first)) == len(without_final_blanks(second))
    if len(first) != len(second) and not is_trimmed:
        raise CematError(
            f"{paths[0]} has {len(first):,} lines but {paths[1]} has {len(second):,}. {_LAYOUT} "
            "Fetch the files again, and keep their blank lines."
        )
    return [_verses(lines, ((1, n + 1) for n in range(len(lines))), 1) for lines in sides]


def verses_by_book(text: str, path: str) -> dict[str, list[Verse]]:
    """Return the verses of each book that a whole file of eBible's has."""
    if len(lines := _lines(text, path)) != _EBIBLE_LINES:
        raise CematError(
            f"{path} has {len(lines):,} lines, and needs eBible's {_EBIBLE_LINES:,} to be joined "
            f"with USFM. {_LAYOUT} Fetch it again, or give both sides in one format."
        )
    books, start = {}, 0
    for book, places in original_places().items():
        if verses := _verses(lines[start : start + len(places)], places, start + 1):
            books[book] = verses
        start += len(places)
    return books
