"""The entry and the reader for CSV, with any usual separator."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from typing import Annotated, ClassVar

from pydantic import Field

from cemat.common.errors import CematError
from cemat.pipeline.inputs.entry import Encoding
from cemat.pipeline.inputs.labels import sure_language
from cemat.pipeline.inputs.layout import LEADING_ROWS, Record
from cemat.pipeline.inputs.lines import numbered_lines
from cemat.pipeline.inputs.paths import Paths
from cemat.pipeline.inputs.quoting import Line, quoted_records
from cemat.pipeline.inputs.reading import Reading, Rows
from cemat.pipeline.inputs.records import ColumnsEntry
from cemat.pipeline.inputs.tables import read_table

_SEPARATORS = ",;\t|"
# Excel takes the separator from such a first line.
_DECLARED = re.compile(r'"?sep=(.)"?')
_REMEDY = "Put a field that holds the separator in quotes, and check `separator:`."
_HEADER_ROWS = 10


@dataclass(frozen=True, kw_only=True)
class CsvEntry(ColumnsEntry):
    """An entry of CSV files.

    separator: the character between fields, if the first rows do not show which it is.
    """

    csv: Paths
    encoding: Encoding = "utf-8"
    separator: Annotated[str, Field(pattern=r'^[^"\r\n]$')] | None = None

    key: ClassVar[str] = "csv"

    def read(self, reading: Reading) -> Iterator[Rows]:
        return read_table(reading, self, self.records(reading), _REMEDY)

    def records(self, reading: Reading) -> Iterator[Record]:
        """Yield each row's first line number and its fields."""
        lines, path = numbered_lines(reading, self.encoding), reading.source.paths[0]
        leading, separator = list(islice(lines, LEADING_ROWS)), self.separator
        if leading and (declared := _DECLARED.fullmatch(leading[0][1])):
            reading.drop(reading.source.languages, "header", [declared[0]], leading.pop(0)[0])
            separator = separator or declared[1]
        separator = separator or find_separator(
            leading, max(len(self.asked), len(self.columns)), path
        )
        limit = reading.limits.line_characters
        yield from quoted_records(chain(leading, lines), separator, path, limit)


def find_separator(lines: Sequence[Line], languages: int, path: str) -> str:
    """Return the separator that makes a table of these lines, for so many languages."""
    tables = {separator: _rows(lines, separator) for separator in _SEPARATORS}
    ranks = {separator: _rank(rows, languages) for separator, rows in tables.items()}
    best, *tied = (each for each, rank in ranks.items() if rank == max(ranks.values()))
    if others := [separator for separator in tied if tables[separator] != tables[best]]:
        raise CematError(
            f"{path}:1: both {best!r} and {others[0]!r} may be between the fields. Say which: "
            f'`separator: "{best}"`.'
        )
    return best


def _rows(lines: Sequence[Line], separator: str) -> list[Sequence[str]]:
    rows = []
    with suppress(CematError):  # The last field may go on past these lines.
        for _, fields in quoted_records(lines, separator, "", 2**24):
            rows += [fields] * any(map(str.strip, fields))
    return rows


def _rank(rows: Sequence[Sequence[str]], languages: int) -> tuple[float, ...]:
    """Rank a reading: by a header of languages, then by even rows without stray quotes."""
    if not rows:
        return ()
    width, even = Counter(map(len, rows)).most_common(1)[0]
    headers = (set(map(sure_language, row)) - {None} for row in rows[:_HEADER_ROWS])
    has_header = width > 1 and any(len(named) > 1 for named in headers)
    strays = sum(f.startswith('"') != f.endswith('"') for row in rows for f in row) > len(rows) / 2
    is_even = even >= 0.8 * len(rows) and not strays
    # In a sentence, a comma has a space after it.
    is_spaced = width > 1 and all(row[1][:1] == " " for row in rows if len(row) > 1)
    is_table = is_even and width > 1 and not is_spaced
    return has_header, is_table, is_even and width == languages, width >= languages, even
