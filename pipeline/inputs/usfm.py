"""Taking the verses' text from USFM, without notes, headings or markup.

The table of markers is usfmtc's. Its parser is not used: it takes quadratic time, which comes to
minutes for a Bible with tagged words, and a note that is left open swallows the verses after it.
"""

import re
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

from cemat.common.errors import CematError
from cemat.pipeline.inputs.verse_pairs import Verse

_BOOK = re.compile(r"\\id\s+(\w{3})\b")
_CHAPTER_OR_VERSE = re.compile(r"\\([cv])(?![a-z*])")
_NUMBER = r"\d{1,3}(?!\d)(?:[a-z]\b)?"
# Right-to-left text has a mark of direction before the dash.
_NUMBERS = re.compile(rf"\s*({_NUMBER}(?:[\u200e\u200f]?[-–,]{_NUMBER})*)")
# An opening marker owns the space after it.
_MARKER = re.compile(r"\\\+?(?:([A-Za-z\d-]*+\*)|([A-Za-z][A-Za-z\d-]*+)\s?)")
# Elsewhere a bar is text, and is often typed for a danda.
_ATTRIBUTES = re.compile(r'\|(?:\s*[\w-]+\s*=\s*"[^\\]*|[^\\|]*+(?=\\\+?(?:w|rb|jmp|k|ref|)\*))')
_REMARK = re.compile(r"\\rem\b.*")
_SPACES = re.compile(r"(?:[ \t\r\n]|//)+")


class _Role(Enum):
    """What a marker begins: scripture, other lines, an insertion to leave out, or a mere style."""

    PARAGRAPH, HEADING, ASIDE, STYLE = auto(), auto(), auto(), auto()


_ROLE_OF_CATEGORY = {
    **dict.fromkeys(("versepara", "list", "cell"), _Role.PARAGRAPH),
    **dict.fromkeys(("header", "introduction", "title", "sectionpara", "otherpara"), _Role.HEADING),
    **dict.fromkeys(("footnote", "crossreference", "attribute"), _Role.ASIDE),
}
_ROLE_OF_MARKER = {
    **dict.fromkeys(("tr", "pb", "tc", "tcr", "th", "thr"), _Role.PARAGRAPH),
    **dict.fromkeys(("d", "qd", "cp", "periph"), _Role.HEADING),
    **dict.fromkeys(("fig", "esb", "rq", "xt", "fm", "ndx", "pro"), _Role.ASIDE),
}


class Book(NamedTuple):
    """A book's markup, and the line on which it begins."""

    markup: str
    line: int


def is_usfm(text: str) -> bool:
    return bool(_BOOK.search(text) or re.search(r"\\v \d", text))


def books_in(text: str, path: str) -> dict[str, Book]:
    """Return a file's books by their `\\id`, without those that have no verse, as a glossary."""
    before, *parts = re.split(r"(?=\\id\s)", text)
    books, line = dict[str, Book](), 1
    for markup in (before, *parts):
        if re.search(r"\\v\s", markup):
            if not (found := _BOOK.match(markup)):
                raise CematError(f"{path}:{line}: no book is named. Begin with, say, \\id GEN.")
            if (code := found[1].upper()) in books:
                raise CematError(f"{path}:{line}: the book {code} begins again. Keep one of them.")
            books[code] = Book(markup, line)
        line += markup.count("\n")
    return books


def verses_in(book: Book, path: str) -> list[Verse]:
    """List a book's verses, blank ones too. Each ends where the next verse or chapter begins."""
    before, *parts = _CHAPTER_OR_VERSE.split(_REMARK.sub("", book.markup))
    verses, seen = [], set[tuple[int, str]]()
    chapter, line = 1, book.line + before.count("\n")
    for marker, markup in zip(parts[::2], parts[1::2], strict=True):
        if not (found := _NUMBERS.match(markup)):
            raise CematError(f"{path}:{line}: \\{marker} lacks its number. Add it.")
        if marker == "c":
            chapter = _numbers(found[1])[0]
        else:
            text, fault = _scripture(markup[found.end() :])
            if (chapter, found[1]) in seen:
                fault = f"verse {chapter}:{found[1]} comes twice"
            seen.add((chapter, found[1]))
            verses.append(Verse(tuple((chapter, n) for n in _numbers(found[1])), text, line, fault))
        line += markup.count("\n")
    return verses


def _numbers(written: str) -> range:
    """Return the verses that `3`, `3a`, `3-5` or `3,4` spans."""
    numbers = list(map(int, re.findall(r"\d+", written)))
    return range(min(numbers), max(numbers) + 1)


def _scripture(markup: str) -> tuple[str, str]:
    """Return the text of one verse's markup, and what is wrong with it, if anything."""
    first, *parts = _MARKER.split(_ATTRIBUTES.sub("", markup))
    kept, is_heading, awaited = [first], False, ""
    for closing, opening, text in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        if awaited:
            awaited = "" if awaited in (closing, opening) else awaited
        elif opening and (role := _role(opening)) is _Role.ASIDE:
            awaited = "esbe" if opening == "esb" else f"{opening}*"
        elif opening and role is not _Role.STYLE:
            is_heading = role is _Role.HEADING
            kept.append(" ")
        if not (awaited or is_heading):
            kept.append(text)
    text = _SPACES.sub(" ", "".join(kept)).replace("~", "\xa0").strip()
    return text, awaited and f"\\{awaited} is missing"


@lru_cache(maxsize=1_024)
def _role(marker: str) -> _Role:
    from usfmtc.usfmparser import Grammar

    name = marker.rstrip("0123456789-")
    category = Grammar.marker_categories.get(name)
    return _ROLE_OF_MARKER.get(name) or _ROLE_OF_CATEGORY.get(category, _Role.STYLE)
