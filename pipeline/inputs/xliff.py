"""The entry and the streaming reader for XLIFF 1.2 and 2."""

import re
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

# The states, and SDLXLIFF's levels of confirmation, of a target that is no translation yet.
_UNFINISHED = re.compile("new|initial|needs-(?:translation|l10n|adaptation)|Draft|Rejected.*")
# Such a target is only a suggestion, until it is approved.
_SUGGESTED = re.compile("fuzzy-match|leveraged-mt|(?:mt|tm)-suggestion|rejected-.*")
_APPROVED = "final", "signed-off"
# A segment's source, its target if it has one, and whether that is unfinished.
_Segment = tuple[Element, Element | None, bool]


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
    levels = {seg.get("id"): seg.get("conf", "") for seg in unit.iterfind("seg-defs/seg")}
    for whole in unit.findall("segment") or [unit]:
        target, marks = whole.find("target"), whole.findall("seg-source//mrk[@mtype='seg']")
        is_unfinished = target is None or _is_unfinished(whole.attrib | target.attrib)
        translated = {mark.get("mid"): mark for mark in whole.findall("target//mrk[@mtype='seg']")}
        if marks and translated:
            for mark in marks:
                is_draft = bool(_UNFINISHED.fullmatch(levels.get(mark.get("mid"), "")))
                yield mark, translated.get(mark.get("mid")), is_unfinished or is_draft
        elif (source := whole.find("source")) is not None:
            yield source, target, is_unfinished


def _is_unfinished(attributes: dict[str, str]) -> bool:
    state, qualifier = attributes.get("state", ""), attributes.get("state-qualifier", "")
    is_approved = state in _APPROVED or attributes.get("approved") == "yes"
    return not is_approved and bool(_UNFINISHED.fullmatch(state) or _SUGGESTED.fullmatch(qualifier))


def _unit(found: Found, segment: _Segment, asked: Sequence[str]) -> Unit:
    """Return a segment's text by language. A target without one is in the other wanted language."""
    (source, target, is_unfinished), context = segment, found.context | found.element.attrib
    try:
        text, translation = (segment_text(e) if e is not None else "" for e in (source, target))
    except (MalformedError, SkippedError) as error:
        return error
    first = source.get("xml:lang") or context.get("source-language") or context.get("srcLang", "")
    others = [code for code in asked if not choose(code, (first,))]
    second = context.get("target-language") or context.get("trgLang") or "".join(others[:1])
    second = second if target is None else target.get("xml:lang", second)
    if context.get("translate") == "no" or (others and (is_unfinished or not translation)):
        return SkippedError("untranslated", [text, translation])
    return {second: translation, first: text}
