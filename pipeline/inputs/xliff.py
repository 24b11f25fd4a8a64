"""The entry and the streaming reader for XLIFF 1.2 and 2."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar
from xml.etree.ElementTree import Element

from cemat.pipeline.inputs.paths import Paths
from cemat.pipeline.inputs.reading import Reading, Rows
from cemat.pipeline.inputs.records import MalformedError, RecordsEntry, SkippedError
from cemat.pipeline.inputs.signatures import FileKind
from cemat.pipeline.inputs.units import Unit, choose, read_units
from cemat.pipeline.inputs.xml import Found, elements, segment_text

# In these states, a target that equals its source is only a copy to start from.
_UNTRANSLATED = "new", "needs-translation", "initial"
# A segment's source and its target, if it has one, and its state.
_Segment = tuple[Element, Element | None, str | None]


@dataclass(frozen=True, kw_only=True)
class XliffEntry(RecordsEntry):
    """An entry of XLIFF files, with a row for each segment. Its line number is its unit's."""

    xliff: Paths

    key: ClassVar[str] = "xliff"

    def read(self, reading: Reading) -> Iterator[Rows]:
        found = elements(reading, reading.content(), FileKind.XLIFF, ["trans-unit", "unit"])
        units = (
            (each.line, _unit(each, segment, self.asked))
            for each in found
            for segment in _segments(each.element)
        )
        return read_units(reading, self, units)


def _segments(unit: Element) -> Iterator[_Segment]:
    """Yield a unit's segments: version 2's own, those marked in a `<seg-source>`, or the whole."""
    codes = {data.get("id"): data.text for data in unit.iterfind("originalData/data")}
    for placeholder in unit.iterfind(".//ph[@dataRef]"):
        placeholder.text = codes.get(placeholder.get("dataRef"))
    for whole in unit.findall("segment") or [unit]:
        target, marks = whole.find("target"), whole.findall("seg-source//mrk[@mtype='seg']")
        state = whole.get("state") or (None if target is None else target.get("state"))
        translated = {mark.get("mid"): mark for mark in whole.findall("target//mrk[@mtype='seg']")}
        if marks and translated:
            yield from ((mark, translated.get(mark.get("mid")), state) for mark in marks)
        elif (source := whole.find("source")) is not None:
            yield source, target, state


def _unit(found: Found, segment: _Segment, asked: Sequence[str]) -> Unit:
    """Return a segment's text by language. A target without one is in the other wanted language."""
    (source, target, state), context = segment, found.context | found.element.attrib
    try:
        text, translation = (segment_text(e) if e is not None else "" for e in (source, target))
    except MalformedError as error:
        return error
    first = source.get("xml:lang") or context.get("source-language") or context.get("srcLang", "")
    others = [code for code in asked if not choose(code, (first,))]
    second = context.get("target-language") or context.get("trgLang") or "".join(others[:1])
    second = second if target is None else target.get("xml:lang", second)
    is_copy = translation == text and state in _UNTRANSLATED
    if context.get("translate") == "no" or (others and (is_copy or not translation)):
        return SkippedError("untranslated", [text, translation])
    return {second: translation, first: text}
