"""Checking that a file is what its key declares, by how it begins."""

import codecs
import io
import json
import re
from enum import Enum
from typing import Any

from cemat.common.errors import CematError

HEAD_BYTES = 2**16
_LINES = 5


class FileKind(Enum):
    """A kind of file: what messages call it, and how to read it."""

    TEXT = "text", "Give it under `parallel:`, `monolingual:`, `tsv:` or `csv:`."
    JSONL = "JSON Lines", "Give it under `jsonl:`."
    JSON = "one JSON document", "Write an object on each line, as `jq -c '.[]'` does, for `jsonl:`."
    PARQUET = "Parquet", "Give it under `parquet:`."
    XLSX = "an Excel workbook", "Give it under `xlsx:`."
    OLD_SHEET = "an .xls or .ods workbook, or one with a password", "Save it as .xlsx, for `xlsx:`."
    ZIP = "a zip archive", "If it is a Moses file of OPUS, give it under `opus:`. Else unpack it."
    ARCHIVE = "an archive (tar, 7z or RAR)", "Unpack it, and give its files."
    PACKED = "compressed", "End its name in .gz, .bz2, .xz or .zst, as the case is, or unpack it."
    ARROW = "an Arrow file", "Save it as Parquet, for `parquet:`."
    WARC = "a WARC or WET file", "Give it under `crawl:`."
    TMX = "TMX", "Give it under `tmx:`."
    XLIFF = "XLIFF", "Give it under `xliff:`."
    PO = "a gettext catalogue", "Give it under `po:`."
    MO = "a compiled gettext catalogue", "Make a .po file of it with msgunfmt, for `po:`."
    USFM = "a Bible in USFM", "Give it under `verses:`, in a recipe."
    SGML = "a test set in SGML or XML", "End its name in .sgm or .xml, for `parallel:`."
    WMT = (
        "a WMT test set in XML",
        "End its name in .xml, and give it for both sides of `parallel:`.",
    )
    XML = "XML or HTML", "Of XML, `tmx:`, `xliff:` and test sets can be read. Extract its text."


_MAGIC = {
    rb"PAR1\x15": FileKind.PARQUET,
    rb"\xd0\xcf\x11\xe0|PK\x03\x04.{26}mimetypeapplication/vnd.oasis": FileKind.OLD_SHEET,
    rb"PK\x03\x04.{26}(?:\[Content_Types\]|_rels/|docProps/|xl/)": FileKind.XLSX,
    rb"PK(?:\x03\x04|\x05\x06)": FileKind.ZIP,
    rb".{257}ustar[\0 ]|7z\xbc\xaf|Rar!\x1a": FileKind.ARCHIVE,
    rb"BZh\d1AY&SY|\xfd7zXZ|\x28\xb5\x2f\xfd": FileKind.PACKED,
    rb"ARROW1\0|\xff{4}..\0\0\x10": FileKind.ARROW,
    rb"\xde\x12\x04\x95|\x95\x04\x12\xde": FileKind.MO,
    rb"WARC/\d": FileKind.WARC,
}
_OPENINGS = {
    r'(?:\s|#.*)*+msg(?:id|ctxt) ".*"\s+(?:msg|")': FileKind.PO,
    r"\s*\\id \w{3}\b": FileKind.USFM,
}
_ROOT = re.compile(
    r"\s*(<\?xml\b|<!DOCTYPE\b)?(?:(?(1).*?|(?:<!--.*?-->\s*)?))<(?:\w+:)?(\w+)", re.S
)
# A document's root, which no tag within a sentence is.
_NESTED = re.compile(r"\s*<(?!font|span|strong|code)\w{4,}\b[^<>]*>\s*<\w")
_ROOTS = {"tmx": FileKind.TMX, "xliff": FileKind.XLIFF, "dataset": FileKind.WMT} | dict.fromkeys(
    ("mteval", "srcset", "refset", "tstset"), FileKind.SGML
)
# A file that shows no more than this may still be what it is declared to be.
_VAGUER = {
    FileKind.JSONL: {FileKind.TEXT},
    FileKind.SGML: {FileKind.TEXT, FileKind.XML},
    FileKind.XLSX: {FileKind.ZIP},
    **{kind: {FileKind.XML} for kind in (FileKind.TMX, FileKind.XLIFF, FileKind.WMT)},
}


def kind_of(head: bytes) -> FileKind:
    """Say what kind of file begins with these bytes."""
    for magic, kind in _MAGIC.items():
        if re.match(magic, head, re.DOTALL):
            return kind
    is_wide = head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = head.decode("utf-16" if is_wide else "utf-8-sig", "replace").replace("\0", "")
    for opening, kind in _OPENINGS.items():
        if re.match(opening, text):
            return kind
    if root := _ROOT.match(text):
        has_segments = re.search(r"<seg id=", text, re.IGNORECASE) and "<tu" not in text
        is_markup = root[1] or _NESTED.match(text)
        other = FileKind.SGML if has_segments else FileKind.XML if is_markup else FileKind.TEXT
        return _ROOTS.get(root[2].lower(), other)
    if re.match(r'\s*(?:\[\s*\{\s*|\{\r?\n\s*)"[^"\n]*"\s*:', text):
        return FileKind.JSON
    lines = [line for line in text.split("\n", _LINES)[:_LINES] if line.strip()]
    is_cut = len(head) == HEAD_BYTES and "\n" not in text and text.startswith('{"')
    return (
        FileKind.JSONL if is_cut or 2 * sum(map(_is_object, lines)) > len(lines) else FileKind.TEXT
    )


def _is_object(line: str) -> bool:
    try:
        return line.lstrip().startswith("{") and bool(json.loads(line, strict=False))
    except (ValueError, RecursionError):
        return False


def check_kind(head: bytes, declared: FileKind, path: object) -> None:
    """Refuse a file whose first bytes show it to be of another kind than the declared one."""
    found = kind_of(head)
    if found != declared and found not in _VAGUER.get(declared, ()):
        raise wrong_kind_error(found, declared, path)


def wrong_kind_error(found: FileKind, declared: FileKind, path: object) -> CematError:
    """Make the error that says what a file is, and how to read it."""
    name, remedy = found.value
    return CematError(f"{path}:1: this is {name}, and not {declared.value[0]}. {remedy}")


def first_bytes(content: "io.BufferedReader[Any]") -> bytes:
    """Return the beginning of a stream, without using it up."""
    return content.peek(HEAD_BYTES)[:HEAD_BYTES]
