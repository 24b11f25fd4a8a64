"""Word's `.docx`, as it reads with all tracked changes accepted."""

import posixpath
from collections.abc import Iterator
from zipfile import ZipFile

from lxml import etree

from cemat.pipeline.inputs.documents.markup import (
    Role,
    attribute,
    local_name,
    opened_package,
    paragraphs_in,
    parsed_part,
)
from cemat.pipeline.inputs.documents.plain import unwrapped
from cemat.pipeline.inputs.documents.unreadable import explaining_damage

_ROLES: dict[str, Role | str] = {
    **dict.fromkeys(("p", "tc"), Role.BLOCK),
    **dict.fromkeys(("tab", "ptab"), " "),
    **dict.fromkeys(("br", "cr"), "\n"),
    # A fallback repeats a text box for older programs, and `rt` is a reading aid over a word.
    **dict.fromkeys(("del", "moveFrom", "Fallback", "rt", "pPr", "rPr"), ""),
    "txbxContent": Role.BOX,
    "noBreakHyphen": "-",
    "softHyphen": "\xad",
}


def _is_hidden(run: etree.Element) -> bool:
    hidden = run.find("{*}rPr/{*}vanish")
    return hidden is not None and attribute(hidden, "val") not in ("0", "false", "off")


def _role(element: etree.Element) -> Role | str:
    match local_name(element):
        case "t":
            return (element.text or "").replace("\n", " ")
        case "r" if _is_hidden(element):
            return ""
        case tag:
            return _ROLES.get(tag, Role.INLINE)


def _merge_paragraphs(root: etree.Element) -> None:
    """Move each paragraph whose end was deleted to the beginning of the next."""
    pending: list[etree.Element] = []
    for paragraph in list(root.iter("{*}p")):
        if pending and pending[-1].getnext() is not paragraph:
            pending.clear()
        if paragraph.find("{*}pPr/{*}rPr/{*}del") is not None:
            pending.append(paragraph)
        elif pending:
            paragraph[:0] = [child for earlier in pending for child in earlier]


def _related(package: ZipFile, part: str, kind: str, name: str) -> Iterator[str]:
    """Yield the parts of one kind that a part refers to. The package itself is the part ''."""
    folder, file = posixpath.split(part)
    if (listing := posixpath.join(folder, "_rels", f"{file}.rels")) in package.namelist():
        for relation in parsed_part(package, listing, name):
            if relation.get("Type", "").endswith(f"/{kind}"):
                target = posixpath.join(folder, relation.get("Target", ""))
                yield posixpath.normpath(target).lstrip("/")


def read(content: bytes, name: str, encoding: str) -> list[str]:
    with explaining_damage(name, "a Word document"), opened_package(content, name) as package:
        body = next(_related(package, "", "officeDocument", name), "word/document.xml")
        notes = [
            p for kind in ("footnotes", "endnotes") for p in _related(package, body, kind, name)
        ]
        roots = [parsed_part(package, part, name) for part in (body, *notes[:2])]
    for root in roots:
        _merge_paragraphs(root)
    return unwrapped([text for root in roots for text in paragraphs_in(root, _role, lambda _: "")])
