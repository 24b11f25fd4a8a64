"""Reading the test sets of WMT and IWSLT, in SGML or XML, and pairing their segments."""

from collections.abc import Iterator, Sequence
from io import BufferedReader
from typing import Any

from cemat.common.errors import CematError
from cemat.pipeline.inputs.reading import Reading, Rows
from cemat.pipeline.inputs.records import MalformedError, SkippedError
from cemat.pipeline.inputs.sgml import Segments, sgml_segments
from cemat.pipeline.inputs.signatures import FileKind, first_bytes, kind_of
from cemat.pipeline.inputs.units import choose
from cemat.pipeline.inputs.xml import elements, segment_text

TEST_SET_SUFFIXES = "sgm", "sgml", "xml"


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
