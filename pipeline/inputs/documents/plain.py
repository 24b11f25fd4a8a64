"""Plain text, which is either hard-wrapped or has a paragraph or a sentence on each line."""

import codecs
from collections.abc import Sequence
from itertools import pairwise

import regex

from cemat.pipeline.inputs.documents.layout import (
    Page,
    PlacedLine,
    begins_in_lower_case,
    edge_of,
    is_finished,
    paragraphs_on,
    room_after,
    without_running_heads,
)
from cemat.pipeline.inputs.documents.unreadable import UnreadableDocumentError
from cemat.text.sentences import STOP

_MARKED = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_OTHER_FORMATS = b"%PDF-", b"PK\3\4", b"\xd0\xcf\x11\xe0", b"\x1f\x8b", b"\x89PNG", b"\xff\xd8\xff"
_LINE_END = regex.compile(r"\r*\n|[\r\v\x85\u2028\u2029]")
_DOUBLE_WIDTH = regex.compile(r"[\p{East_Asian_Width=W}\p{East_Asian_Width=F}]+")
_ZERO_WIDTH = regex.compile(r"\p{Mn}+")
_CASED, _STOP = regex.compile(r"\A\W*\p{Cased}"), regex.compile(STOP)
# A character is half as wide as it is high.
_SIZE = 2
_NARROWEST, _WIDEST = 20, 250


def decoded(content: bytes, name: str, encoding: str) -> str:
    """Return a file's text in the encoding that its byte-order mark gives, or else in this one."""
    if content.startswith(_OTHER_FORMATS):
        raise UnreadableDocumentError(
            f"{name}: is not text. Give it its format's suffix.", "unsupported"
        )
    encoding = next((_MARKED[mark] for mark in _MARKED if content.startswith(mark)), encoding)
    remedy = "Save it as UTF-8, or give its `encoding:`."
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise UnreadableDocumentError(
            f"{name}:{line}: not {encoding}. {remedy}", "encoding"
        ) from None
    except LookupError:
        raise UnreadableDocumentError(
            f"{name}: {encoding!r} is unknown. {remedy}", "encoding"
        ) from None
    if text.count("\0") > 1 + len(text) // 100:
        raise UnreadableDocumentError(
            f"{name}:1: not {encoding}; its NUL bytes suggest UTF-16. {remedy}", "encoding"
        )
    return text


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return len(_ZERO_WIDTH.sub("", text)) + sum(map(len, _DOUBLE_WIDTH.findall(text)))


def _lines(page: str) -> Page:
    rows = enumerate(_LINE_END.split(page.expandtabs(4)))
    return [
        PlacedLine(
            row.lstrip(), _width(row) - _width(row.lstrip()), _width(row.rstrip()), _SIZE * n, _SIZE
        )
        for n, row in rows
        if row.strip()
    ]


def is_hard_wrapped(lines: Sequence[PlacedLine]) -> bool:
    """Say whether lines end because they are full, and not because their sentences end."""
    text = "".join(line.text for line in lines)
    if _CASED.search(text) and not _STOP.search(text):
        return False
    edge = edge_of(lines)
    pairs = [(line, following) for line, following in pairwise(lines) if not is_finished(line.text)]
    full = [pair for pair in pairs if room_after(*pair, edge) < 0.1]
    # Headings, and sentences with no stops, are of all lengths. So a few of them look full.
    needed = max(len(lines) / 5, len(pairs) / 2, 2)
    runs_on = sum(begins_in_lower_case(following.text) for _, following in full)
    has_capitals = not begins_in_lower_case(lines[0].text)
    is_cut = has_capitals and runs_on > max(len(lines) / 20, len(pairs) / 4)
    return _NARROWEST <= edge <= _WIDEST and (len(full) > needed or is_cut)


def unwrapped(paragraphs: Sequence[str]) -> list[str]:
    """Join the lines of a document that was typed, or pasted, with a new paragraph for each."""
    lines = _lines("\n".join(filter(str.strip, paragraphs)))
    runs_on = sum(
        line.end > 2 * _NARROWEST
        and not is_finished(line.text)
        and begins_in_lower_case(after.text)
        for line, after in pairwise(lines)
    )
    if 3 * runs_on > len(lines) and is_hard_wrapped(lines):
        return paragraphs_on([lines])
    return list(paragraphs)


def read(content: bytes, name: str, encoding: str) -> list[str]:
    pages = [_lines(page) for page in decoded(content, name, encoding).split("\f")]
    if len(pages) > 1:
        pages = without_running_heads(pages)
    lines = [line for page in pages for line in page]
    if lines and is_hard_wrapped(lines):
        return paragraphs_on(pages)
    return [line.text for line in lines]
