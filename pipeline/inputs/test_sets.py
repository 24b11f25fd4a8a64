"""The readers of WMT's and IWSLT's test sets, in XML and in SGML with bare `&` and `<`."""

import re
from collections.abc import Iterator, Sequence
from io import BufferedReader
from typing import Any

from cemat.common.errors import CematError
from cemat.pipeline.inputs.lines import numbered_lines
from cemat.pipeline.inputs.reading import Reading, Rows, on_one_line
from cemat.pipeline.inputs.records import MalformedError, SkippedError
from cemat.pipeline.inputs.repair import unescape
from cemat.pipeline.inputs.signatures import FileKind, first_bytes, kind_of
from cemat.pipeline.inputs.units import choose
from cemat.pipeline.inputs.xml import elements, entity_error, segment_text

Segments = dict[tuple[str, str], tuple[int, str]]

_TAG = re.compile(r"<(doc|seg|/seg)\b([^<>]*)>", re.IGNORECASE)
_CDATA = re.compile(r"<!\[CDATA\[(.*?)(?:\]\]>|$)")
_EMPTY = re.compile(r"(<seg\b[^<>]*)/>", re.IGNORECASE)
TEST_SET_SUFFIXES = "sgm", "sgml", "xml"


def _attribute(name: str, attributes: str) -> str:
    found = re.search(rf"""\b{name}\s*=\s*(?:"([^"]*)"|'([^']*)'|(\S*))""", attributes, re.I)
    return "".join(found.groups("")) if found else ""


def sgml_segments(reading: Reading, encoding: str) -> Segments:
    """Return each segment's line number and text, keyed by its document and id.

    Of a document with several references, only the first is kept.
    """
    path, segments = reading.source.paths[0], Segments()
    document, system, systems = "", "", dict[str, str]()
    key, start, parts = ("", ""), 0, list[str]()
    for number, line in numbered_lines(reading, encoding, FileKind.SGML):
        if not segments and not start and "<!ENTITY" in line:
            raise entity_error(path, number)
        text, *rest = _TAG.split(_EMPTY.sub(r"\1></seg>", line))
        if start:
            parts.append(text)
        for tag, attributes, text in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
            if bool(start) != (tag.lower() == "/seg"):
                raise CematError(
                    f"{path}:{start or number}: <seg> and </seg> do not pair. Mend it."
                )
            if tag.lower() == "doc":
                document, system = _attribute("docid", attributes), _attribute("sysid", attributes)
            elif tag.lower() == "seg":
                key, start, parts = (document, _attribute("id", attributes)), number, [text]
            else:
                if systems.setdefault(document, system) != system:
                    reading.drop(reading.source.languages, "other_reference", parts, start)
                elif key in segments:
                    raise CematError(f"{path}:{start}: segment {key[1]!r} repeats. Renumber it.")
                else:
                    pieces = enumerate(_CDATA.split(" ".join(parts)))
                    whole = "".join(piece if n % 2 else unescape(piece) for n, piece in pieces)
                    segments[key] = start, on_one_line(whole).strip()
                start = 0
    if start:
        raise CematError(f"{path}:{start}: this <seg> never ends. Fetch the file again.")
    if not segments:
        raise CematError(
            f"{path}:1: no <seg> here, so it is no test set of WMT or IWSLT. Extract the text of "
            "other XML, and give plain text a name that does not end in .sgm or .xml."
        )
    return segments


def read_test_set(reading: Reading, encoding: str, asked: Sequence[str]) -> Iterator[Rows]:
    """Yield a row for each segment of a source's files, given each side's language.

    Segments are paired by document and id, since the files' orders can differ.
    """
    paths, languages = reading.source.paths, reading.source.languages
    sides, is_wmt = list[Segments](), False
    for side, (path, language) in enumerate(zip(paths, asked, strict=True)):
        content = reading.content(side)
        own = reading.of_files([path], [content])
        is_wmt |= (is_dataset := kind_of(first_bytes(content)) == FileKind.WMT)
        sides.append(
            wmt_segments(own, content, language) if is_dataset else sgml_segments(own, encoding)
        )
    if len(set(paths)) < len(paths) and not is_wmt:
        raise CematError(f"{paths[0]} has one side of a test set. Give the other side's file too.")
    for side, segments in enumerate(sides):
        for (document, number), (line, text) in segments.items():
            if (document, number) in sides[-1 - side]:
                continue
            # WMT's files also have other pairs, and documents that lack a reference.
            if not is_wmt:
                raise CematError(
                    f"{paths[side]}:{line}: segment {number} of the document {document!r} is not "
                    f"in {paths[-1 - side]}. Give the source and the reference of one test set."
                )
            reading.drop(languages, "other_language", [text], line)
    documents: dict[str, int] = {}
    for key, (line, _) in sides[0].items():
        if key in sides[-1]:
            texts = [(segments[key][1],) for segments in sides]
            yield Rows(languages, texts, (line,), documents.setdefault(key[0], len(documents)))


def wmt_segments(reading: Reading, content: "BufferedReader[Any]", language: str) -> Segments:
    """Return one language's segments in WMT's XML: the source's, or else the first reference's."""
    path, segments, seen = reading.source.paths[0], Segments(), set[str]()
    for line, document, _ in elements(reading, content, FileKind.WMT, ["doc"]):
        versions = [*document.findall("src"), *document.findall("ref")]
        seen.update(labels := tuple(version.get("lang", "") for version in versions))
        choice = choose(language, labels)
        own = (version for version in versions if choice and version.get("lang") == choice.label)
        is_suite = "testsuite" in document.attrib
        for number, segment in ((n, s) for n, each in enumerate(own) for s in each.iter("seg")):
            try:
                text = segment_text(segment)
            except (MalformedError, SkippedError) as error:
                raise CematError(f"{path}:{line}: {error}") from None
            key = document.get("id", str(line)), segment.get("id", "")
            if is_suite:
                if not number and choice and choice.label == labels[0]:
                    reading.drop(reading.source.languages, "test_suite", [text], line)
            elif key not in segments:
                segments[key] = line, text
            elif number:
                reading.drop(reading.source.languages, "other_reference", [text], line)
            else:
                raise CematError(f"{path}:{line}: segment {key[1]!r} repeats. Renumber it.")
    if not segments:
        raise CematError(
            f"{path} has no source or reference in {language!r}; its languages are: "
            f"{', '.join(sorted(seen)) or 'none'}. Check the file and the recipe."
        )
    return segments
