"""The entry and the reader for tab-separated text, as corpora and spreadsheets write it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import ClassVar

from cemat.common.errors import CematError
from cemat.pipeline.inputs.entry import Encoding
from cemat.pipeline.inputs.layout import Record
from cemat.pipeline.inputs.lines import numbered_lines
from cemat.pipeline.inputs.paths import Paths
from cemat.pipeline.inputs.quoting import BACKSLASHED, quoted_records
from cemat.pipeline.inputs.reading import Reading, Rows, Source
from cemat.pipeline.inputs.records import ColumnsEntry
from cemat.pipeline.inputs.tables import BrokenRow, has_text, leading_rows, read_table

_QUOTED = re.compile(rf'"(?:[^"]|"")*+"|{BACKSLASHED}')
_SET_QUOTED = "as a spreadsheet writes it. Set `quoted: true`, or `false` if the marks are text."
_REMEDY = (
    "Put tabs between fields and nowhere else, and each row on one line. If a spreadsheet wrote "
    "the file, set `quoted: true`."
)


@dataclass(frozen=True, kw_only=True)
class TsvEntry(ColumnsEntry):
    """An entry of TSV files, in which each line is a row with tabs between its fields.

    quoted: whether a spreadsheet wrote the file, so that quotation marks around a field are not
        text. If it is not given they are text, and a file that looks otherwise is refused.
    """

    tsv: Paths
    encoding: Encoding = "utf-8"
    quoted: bool | None = None

    key: ClassVar[str] = "tsv"
    has_header: ClassVar[bool] = True

    def read(self, reading: Reading) -> Iterator[Rows]:
        records, path = self.records(reading), reading.source.paths[0]
        head = leading_rows(self.records(reading.head) if reading.head else records)
        records = records if reading.head else chain(head, records)
        if len(self.asked) == 2 and has_text(head) and all(len(fields) < 2 for _, fields in head):
            raise CematError(
                f"{path}:1: has 1 tab-separated field for 2 languages. If commas or semicolons "
                "are between the fields, give it under `csv:`."
            )
        if self.quoted is None and not _has_marks_as_text(head):
            _refuse_quoted(head, path)
            records = map(_doubting_doubled_quotes, records)
        yield from read_table(reading, self, records, _REMEDY, iter(head) if reading.head else None)

    def records(self, reading: Reading) -> Iterator[Record]:
        """Yield each row's number and fields."""
        lines = numbered_lines(reading, self.encoding)
        if not self.quoted:
            return ((number, line.split("\t")) for number, line in lines)
        return quoted_records(lines, "\t", reading.source.paths[0], reading.limits.line_characters)

    def line_encoding(self, source: Source) -> str | None:
        return None if self.quoted else self.encoding


def _has_marks_as_text(rows: Sequence[Record]) -> bool:
    """Say whether a field has a pair of quotation marks that no spreadsheet would write so."""
    marked = (field for _, fields in rows for field in fields if field.count('"') > 1)
    return any(not _QUOTED.fullmatch(field) and '""' not in field for field in marked)


def _refuse_quoted(rows: Sequence[Record], path: str) -> None:
    """Refuse a file in which all text is in quotes, or just that which has a list separator."""
    fields = [(n, field) for n, own in rows for field in own if any(map(str.isalpha, field))]
    quoted = [(number, field) for number, field in fields if _QUOTED.fullmatch(field)]
    is_all = len(quoted) == len(fields) and len({number for number, _ in fields}) > 1
    for mark in ",;":
        needing = [(number, field) for number, field in fields if mark in field or '""' in field]
        if quoted and (is_all or quoted == needing):
            raise CematError(f"{path}:{quoted[0][0]}: has a field in quotes, {_SET_QUOTED}")


def _doubting_doubled_quotes(record: Record) -> Record:
    """Mark a row that is quoted throughout as a spreadsheet would, with quotes inside a field."""
    number, fields = record
    marked = [field for field in fields if '"' in field]
    if any('""' in field[1:-1] for field in marked) and all(map(_QUOTED.fullmatch, marked)):
        return number, BrokenRow(fields, f"has a field in quotes, {_SET_QUOTED}")
    return record
