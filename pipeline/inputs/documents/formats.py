"""The formats of documents, and reading any of them as paragraphs."""

import io
import re
from importlib import import_module
from pathlib import PurePath

from cemat.common.errors import require_extra
from cemat.common.lines import OPENERS, decompressed, without_compression
from cemat.pipeline.inputs.documents.paragraphs import finished
from cemat.pipeline.inputs.documents.plain import decoded
from cemat.pipeline.inputs.documents.unreadable import (
    MAX_BYTES,
    UnreadableDocumentError,
    explaining_damage,
    too_large_error,
    unpacked_limit,
)
from cemat.text.languages import named_language

# The module that reads each suffix, from the format that keeps paragraphs best to the worst.
_READERS = {
    **dict.fromkeys((".docx", ".docm"), "word"),
    **dict.fromkeys((".odt", ".fodt"), "opendocument"),
    **dict.fromkeys((".md", ".markdown"), "markdown"),
    **dict.fromkeys((".html", ".htm", ".xhtml"), "html"),
    **dict.fromkeys((".txt", ".text"), "plain"),
    ".pdf": "pdf",
}
SUFFIXES = tuple(suffix + packing for suffix in _READERS for packing in ("", *OPENERS))
UNREAD_SUFFIXES = (
    *(".doc", ".rtf", ".wpd", ".wps", ".sxw", ".pages", ".pub", ".epub", ".mobi", ".djvu", ".xps"),
    *(".ppt", ".pptx", ".odp", ".xls", ".xlsx", ".ods", ".mht", ".mhtml", ".tex", ".rst"),
)
# These are languages' codes too.
_PROGRAM_SUFFIXES = ".ps", ".sh", ".so", ".ts"


def _suffix(name: str) -> str:
    return PurePath(without_compression(name)).suffix.lower()


def is_document(name: str) -> bool:
    """Say whether a file in a folder is a document, even if in a format that cannot be read.

    A name that ends in a language's two letters, as `speech.zu` does, is that of a text file.
    """
    if PurePath(name).name.startswith((".", "~$")):
        return False
    if len(suffix := _suffix(name)) == 3 and suffix not in (*_READERS, *_PROGRAM_SUFFIXES):
        return named_language(suffix[1:]) is not None
    return suffix in _READERS or suffix in UNREAD_SUFFIXES


def is_text(name: str) -> bool:
    """Say whether a file is read as plain text."""
    return (
        _READERS.get(suffix := _suffix(name), "plain") == "plain" and suffix not in UNREAD_SUFFIXES
    )


def _empty_error(name: str) -> UnreadableDocumentError:
    return UnreadableDocumentError(
        f"{name}: holds no text. Check that it is the right file.", "empty"
    )


def text_lines(content: bytes, name: str, encoding: str = "utf-8") -> list[str]:
    """Return each line of a text file, without the spaces around it."""
    if len(content := _unpacked(content, name)) > MAX_BYTES:
        raise too_large_error(name, MAX_BYTES)
    text = decoded(content, name, encoding)
    if not any(lines := [line.strip() for line in text.split("\n" if "\n" in text else "\r")]):
        raise _empty_error(name)
    return lines


def _unpacked(content: bytes, name: str) -> bytes:
    if without_compression(name) == name:
        return content
    limit = unpacked_limit(len(content))
    with explaining_damage(name, "a compressed file"):
        content = decompressed(io.BytesIO(content), name).read(limit + 1)
    if len(content) > limit:
        raise too_large_error(name, limit)
    return content


def read_paragraphs(content: bytes, name: str, encoding: str = "utf-8") -> list[str]:
    """Return a document's paragraphs in reading order, each on one line, and then its footnotes.

    name: what messages call the file. Its suffix gives the format, and an unknown one means text.
    encoding: that of a text, Markdown or HTML file which does not declare its own.
    """
    content, suffix = _unpacked(content, name), _suffix(name)
    if suffix in UNREAD_SUFFIXES or re.match(rb"\{\\rtf\d", content):
        raise UnreadableDocumentError(
            f"{name}: this format is not read. Open it, and save it as .docx, .odt or .txt.",
            "unsupported",
        )
    module = _READERS.get(suffix, "plain")
    if module != "plain":
        require_extra("documents")
    if module in ("plain", "markdown", "html") and len(content) > MAX_BYTES:
        raise too_large_error(name, MAX_BYTES)
    reader = import_module(f"{__package__}.{module}")
    if not (content and (paragraphs := finished(reader.read(content, name, encoding)))):
        raise _empty_error(name)
    return paragraphs
