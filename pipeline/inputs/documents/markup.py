"""What Word, OpenDocument and HTML share: a tree of elements, of which some are paragraphs."""

import io
import re
from collections.abc import Callable, Iterator
from enum import Enum, auto
from zipfile import ZipFile

from lxml import etree

from cemat.pipeline.inputs.documents.unreadable import (
    UnreadableDocumentError,
    locked_error,
    too_large_error,
    unpacked_limit,
)

_BLANK_LINE = re.compile(r"\n\s*\n")
_OLD_OFFICE, _ENCRYPTED = b"\xd0\xcf\x11\xe0", "EncryptedPackage".encode("utf-16-le")


class Role(Enum):
    """What an element's content is. A box follows the paragraph that it is in, and a note all."""

    INLINE, BLOCK, BOX, NOTE = auto(), auto(), auto(), auto()


# An element has a role, or else stands for a string, which is empty if it is left out.
RoleOf = Callable[[etree.Element], Role | str]


def local_name(element: etree.Element) -> str:
    return str(element.tag).rpartition("}")[2]


def attribute(element: etree.Element, name: str) -> str | None:
    """Return an attribute's value, whatever its namespace."""
    return next((v for key, v in element.items() if key.rpartition("}")[2] == name), None)


def paragraphs_in(root: etree.Element, role_of: RoleOf, text_of: Callable[[str], str]) -> list[str]:
    """Return the paragraphs of a tree, and then its notes. Two line breaks end a paragraph too.

    text_of: gives the text that the characters between two tags stand for.
    """
    notes: list[str] = []

    def pieces(element: etree.Element, boxes: list[str]) -> Iterator[str]:
        yield text_of(element.text or "")
        for child in element:
            match role_of(child):
                case Role.INLINE:
                    yield from pieces(child, boxes)
                case Role.BLOCK:
                    yield block(child)
                case Role.BOX:
                    boxes.append(block(child))
                case Role.NOTE:
                    notes.append(block(child))
                case str(text):
                    yield text
            yield text_of(child.tail or "")

    def block(element: etree.Element) -> str:
        boxes: list[str] = []
        text = "".join(pieces(element, boxes))
        return "\n\n".join(("", text, *boxes, ""))

    body = block(root)
    return _BLANK_LINE.split(body + "".join(notes))


def opened_package(content: bytes, name: str) -> ZipFile:
    """Open the zip archive that a Word or OpenDocument file is."""
    if content.startswith(_OLD_OFFICE):
        if _ENCRYPTED in content:
            raise locked_error(name)
        raise UnreadableDocumentError(
            f"{name}: is in Word's old format. Open it, and save it as .docx.", "unsupported"
        )
    package = ZipFile(io.BytesIO(content))
    if any(part.flag_bits & 1 for part in package.infolist()):
        raise locked_error(name)
    return package


def parsed_xml(content: bytes) -> etree.Element:
    parser = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True)
    root = etree.fromstring(content, parser)
    if next(root.iter(etree.Entity), None) is not None:
        raise ValueError("it has entities, which are not expanded")
    return root


def parsed_part(package: ZipFile, part: str, name: str) -> etree.Element:
    """Parse one XML file of a package."""
    entry = package.getinfo(part)
    if entry.file_size > (limit := unpacked_limit(entry.compress_size)):
        raise too_large_error(name, limit)
    with package.open(entry) as file:
        return parsed_xml(file.read(entry.file_size))
