"""OpenDocument text, packed (`.odt`) or flat (`.fodt`)."""

from lxml import etree

from cemat.pipeline.inputs.documents.markup import (
    Role,
    local_name,
    opened_package,
    paragraphs_in,
    parsed_part,
    parsed_xml,
)
from cemat.pipeline.inputs.documents.plain import unwrapped
from cemat.pipeline.inputs.documents.unreadable import explaining_damage, locked_error

_MANIFEST = "META-INF/manifest.xml"
_ROLES: dict[str, Role | str] = {
    **dict.fromkeys(("p", "h"), Role.BLOCK),
    **dict.fromkeys(("s", "tab"), " "),
    **dict.fromkeys(("frame", "custom-shape"), Role.BOX),
    # Deleted text is kept under `tracked-changes`, and `number` is a list's marker.
    **dict.fromkeys(("tracked-changes", "annotation", "note-citation", "number", "ruby-text"), ""),
    **dict.fromkeys(("image", "object", "title", "desc", "forms", "index-title-template"), ""),
    "note-body": Role.NOTE,
    "line-break": "\n",
}


def _role(element: etree.Element) -> Role | str:
    # `text:title` is a field, and any other title describes a picture.
    if str(element.tag).endswith(":text:1.0}title"):
        return Role.INLINE
    return _ROLES.get(local_name(element), Role.INLINE)


def _content(content: bytes, name: str) -> etree.Element:
    if content.lstrip(b"\xef\xbb\xbf \r\n").startswith(b"<"):
        return parsed_xml(content)
    with opened_package(content, name) as package:
        if _MANIFEST in package.namelist():
            manifest = parsed_part(package, _MANIFEST, name)
            if manifest.find(".//{*}encryption-data") is not None:
                raise locked_error(name)
        return parsed_part(package, "content.xml", name)


def read(content: bytes, name: str, encoding: str) -> list[str]:
    with explaining_damage(name, "an OpenDocument text"):
        (body,) = _content(content, name).iterfind("{*}body")
    return unwrapped(paragraphs_in(body, _role, lambda text: text.replace("\n", " ")))
