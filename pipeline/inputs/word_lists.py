"""Reading a user's word list that is a table: a workbook, CSV, or TSV with a header."""

import io
from collections.abc import Collection, Iterator, Sequence
from itertools import combinations, islice

from cemat.common import storage
from cemat.common.errors import CematError
from cemat.common.lines import read_stream
from cemat.pipeline.cleaning.settings import Limits
from cemat.pipeline.inputs.csv import CsvEntry
from cemat.pipeline.inputs.fields import Fields
from cemat.pipeline.inputs.files import format_of
from cemat.pipeline.inputs.labels import Strength, fields_naming, mentions, sure_language
from cemat.pipeline.inputs.reading import Reading, Source
from cemat.pipeline.inputs.records import ColumnsEntry
from cemat.pipeline.inputs.tsv import TsvEntry
from cemat.pipeline.inputs.xlsx import XlsxEntry, opened_sheets
from cemat.schemas.pairs import Languages
from cemat.text.languages import canonical_code

_HEADER_ROWS = 10


class WordTable:
    """A word list's file, read as a corpus in a table is."""

    def __init__(self, content: bytes, path: str) -> None:
        self._content, self._path, name = content, path, storage.file_name(path)
        self._kind = format_of(name)
        # Text that is not UTF-8 is refused here, since a word list has no `encoding:`.
        lines = [] if self._kind == "xlsx" else read_stream(io.BytesIO(content), name, name)
        self.header = next(filter(_is_header, self._first_rows(lines)), ())

    @property
    def is_table(self) -> bool:
        """Whether it is more than pairs of words on lines, as MUSE has them."""
        return bool(self.header) or self._kind in ("csv", "xlsx")

    def pairs_among(self, languages: Collection[str]) -> list[Languages]:
        """List the pairs of these languages that its header names."""
        named = [
            code for code in sorted(languages) if fields_naming(code, self.header, Strength.TEXT)
        ]
        return [(a, b) for a, b in combinations(named, 2) if canonical_code(a) != canonical_code(b)]

    def entries(self, pair: Languages, warnings: list[str]) -> bytes:
        """Return a pair's words as lines with a tab. Without a header, they are in its order."""
        reading, step = self._reading(pair), 1 if pair[0] < pair[1] else -1
        try:
            rows = [
                row
                for rows in self._entry(pair).read(reading)
                for row in zip(*rows.texts, strict=True)
            ]
        except CematError as error:
            raise CematError(
                f"{error} A word list takes no such keys: give it one table, whose header names "
                "its languages."
            ) from None
        warnings += reading.warnings
        words = ([" ".join(text.split()) for text in row[::step]] for row in rows)
        return "".join("\t".join(row) + "\n" for row in words if all(row)).encode()

    def _entry(self, pair: Languages) -> ColumnsEntry:
        if self._kind == "xlsx":
            return XlsxEntry(name="", xlsx=self._path, languages=pair, kept_apart=pair)
        if self._kind == "csv":
            return CsvEntry(name="", csv=self._path, languages=pair, kept_apart=pair)
        return TsvEntry(name="", tsv=self._path, languages=pair, kept_apart=pair, quoted=True)

    def _reading(self, pair: Languages = ()) -> Reading:
        source, file = Source((self._path,), tuple(sorted(pair))), io.BytesIO(self._content)
        return Reading(source, storage.file_name(self._path), "train", Limits(), [file], str.encode)

    def _first_rows(self, lines: Sequence[str]) -> Iterator[Fields]:
        """Yield the first rows of the file or of each sheet, split at every possible separator."""
        for separator in ",;|\t" if self._kind == "csv" else "\t":
            yield from (
                [f.strip('" ') for f in line.split(separator)] for line in lines[:_HEADER_ROWS]
            )
        if self._kind == "xlsx":
            with opened_sheets(self._reading(), None) as sheets:
                rows = [row for each in sheets.values() for _, row in islice(each, _HEADER_ROWS)]
            yield from rows


def _is_header(fields: Fields) -> bool:
    """Say whether a row names two languages, or says `source` or `translation` beside one."""
    named = (m for field in fields for m in mentions(field)[:1] if m.strength >= Strength.TEXT)
    languages = {m.code for m in named} if any(map(sure_language, fields)) else set()
    roles = {field.lower() for field in fields} & {"source", "target", "translation"}
    return len(languages) + len(roles) > 1
