"""The entry and the streaming reader for translation memories in TMX."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar
from xml.etree.ElementTree import Element

from cemat.pipeline.inputs.paths import Paths
from cemat.pipeline.inputs.reading import Reading, Rows
from cemat.pipeline.inputs.records import MalformedError, RecordsEntry, SkippedError
from cemat.pipeline.inputs.signatures import FileKind
from cemat.pipeline.inputs.units import Unit, choose, read_units
from cemat.pipeline.inputs.xml import elements, segment_text


@dataclass(frozen=True, kw_only=True)
class TmxEntry(RecordsEntry):
    """An entry of translation memories in TMX. A row's line number is that of its `<tu>`."""

    tmx: Paths

    key: ClassVar[str] = "tmx"

    def read(self, reading: Reading) -> Iterator[Rows]:
        found = elements(reading, reading.content(), FileKind.TMX, ["tu"])
        return read_units(reading, self, ((line, _unit(tu, self.asked)) for line, tu, _ in found))


def _unit(tu: Element, asked: Sequence[str]) -> Unit:
    """Return the first segment of each of a unit's languages. Only a wanted one must be whole."""
    texts: dict[str, str] = {}
    for tuv in tu.findall("tuv"):
        label = tuv.get("xml:lang") or tuv.get("lang", "")
        if label not in texts and (segment := tuv.find("seg")) is not None:
            try:
                texts[label] = segment_text(segment)
            except (MalformedError, SkippedError) as error:
                if any(choose(code, (label,)) for code in asked):
                    return error
    return texts
