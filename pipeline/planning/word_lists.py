"""Reading a user's word list that is a table: a workbook, CSV, or TSV with a header."""

import io
from collections.abc import Collection, Iterator, Sequence
from itertools import combinations

from cemat.common import storage
from cemat.common.errors import CematError
from cemat.pipeline.cleaning.settings import Limits
from cemat.pipeline.inputs.csv import CsvEntry
from cemat.pipeline.inputs.files import format_of
from cemat.pipeline.inputs.labels import fields_naming, sure_language
from cemat.pipeline.inputs.layout import LEADING_ROWS, Layout, Record, Wanted, find_layout
from cemat.pipeline.inputs.reading import Reading, Source
from cemat.pipeline.inputs.tables import has_text
from cemat.pipeline.inputs.tsv import TsvEntry
from cemat.pipeline.inputs.xlsx import opened_sheets, padded
from cemat.pipeline.text.languages import canonical_code
from cemat.schemas.pairs import Languages

_HEADER_ROWS = 10


def table_lists(
    content: bytes, path: str, named: Languages | None, languages: Collection[str]
) -> dict[Languages, bytes] | None:
    """Return a table's word pairs for each pair of languages, as lines with a tab.

    Returns None for a text file without a header, which is read as MUSE's are.

    named: the languages in the file's name, if any. Otherwise its header says them.
    languages: those of the job.
    """
    kind, lists = format_of(storage.file_name(path)), dict[Languages, list[str]]()
    is_text = kind not in ("csv", "xlsx")
    for rows in _tables(content, path, kind):
        leading = rows[:LEADING_ROWS]
        for pair in [named] if named else _pairs_in_header(leading, languages):
            if layout := _layout(leading, pair, path, is_text):
                lists.setdefault(pair, []).extend(_lines(rows[layout.start :], layout))
    if is_text and not lists:
        return None
    return {pair: "".join(lines).encode() for pair, lines in lists.items()}


def _tables(content: bytes, path: str, kind: str | None) -> Iterator[list[Record]]:
    """Yield the rows of a file, or of each of its sheets."""
    source, file = Source((path,), ()), io.BytesIO(content)
    reading = Reading(source, storage.file_name(path), "test", Limits(), [file], str.encode)
    if kind == "xlsx":
        with opened_sheets(reading, None) as sheets:
            yield from (padded(list(rows)) for rows in sheets.values())
        return
    both = "qaa", "qab"
    if kind == "csv":
        rows = list(CsvEntry(name="", csv=path, languages=both).records(reading))
    else:
        rows = list(TsvEntry(name="", tsv=path, languages=both).records(reading))
    if has_text(rows[:LEADING_ROWS]):
        yield rows


def _pairs_in_header(rows: Sequence[Record], languages: Collection[str]) -> list[Languages]:
    """List the pairs of the languages that the first row to name two or more has."""
    for _, labels in rows[:_HEADER_ROWS]:
        named = {canonical_code(code) for code in map(sure_language, labels) if code}
        named |= {code for code in map(canonical_code, languages) if fields_naming(code, labels)}
        if len(named) > 1 and sum(map(bool, labels)) > 1:
            return list(combinations(sorted(named), 2))
    return []


def _layout(rows: Sequence[Record], pair: Languages, path: str, is_text: bool) -> Layout | None:
    try:
        layout = find_layout(rows, Wanted(pair), path)
    except CematError as error:
        if is_text:
            return None
        cause = str(error).partition(" Say which")[0]
        raise CematError(f"{cause} Head the two columns {' and '.join(pair)}.") from None
    return layout if layout.header or not is_text else None


def _lines(rows: Sequence[Record], layout: Layout) -> Iterator[str]:
    """Yield a line for each row that has both words."""
    for _, fields in rows:
        words = [" ".join(fields[place].split()) for place in layout.places if place < len(fields)]
        if len(words) == 2 and all(words) and fields != layout.header:
            yield "\t".join(words) + "\n"
