"""The entry and the streaming reader for Excel workbooks."""

import datetime
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, ClassVar

from cemat.common.errors import CematError, suggest
from cemat.pipeline.inputs.archives import opened_zip
from cemat.pipeline.inputs.fields import places_by_label
from cemat.pipeline.inputs.layout import Layout, Record, find_layout
from cemat.pipeline.inputs.paths import Paths
from cemat.pipeline.inputs.reading import Reading, Rows, on_one_line
from cemat.pipeline.inputs.records import ColumnsEntry
from cemat.pipeline.inputs.signatures import FileKind, wrong_kind_error
from cemat.pipeline.inputs.tables import BrokenRow, has_text, laid_out, leading_rows

_MAX_ROWS = 2**20
_STRICT = b"//purl.oclc.org/ooxml/"
_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True, kw_only=True)
class XlsxEntry(ColumnsEntry):
    """An entry of `.xlsx` workbooks.

    sheet: the one sheet to read, by its name or its number from 1.
    """

    xlsx: Paths
    sheet: int | str | None = None

    key: ClassVar[str] = "xlsx"

    def read(self, reading: Reading) -> Iterator[Rows]:
        """Read the only sheet with text, or else each one whose header names the languages."""
        path, skipped = reading.source.paths[0], dict[str, str]()
        with opened_sheets(reading, self.sheet) as sheets:
            for document, (title, records) in enumerate(sheets.items()):
                leading = padded(leading_rows(records))
                try:
                    layout = find_layout(leading, self.wanted, f"{path} ({title})")
                    if len(sheets) > 1 and not self._is_named(layout):
                        raise CematError(f"{path} ({title}): no header names the languages.")
                except CematError as error:
                    skipped[title] = str(error)
                    continue
                rows = laid_out(reading, self, chain(leading, records), layout, None)
                yield from (each._replace(document=document) for each in rows)
        names, which = ", ".join(map(repr, skipped)), "Name the one to read with `sheet:`."
        if skipped and len(skipped) == len(sheets):
            several = f" The sheets are {names}. {which}" * (len(sheets) > 1)
            raise CematError(next(iter(skipped.values())) + several)
        if skipped:
            reading.warnings.append(
                f"{reading.name}: left out the sheet(s) {names}, where no header names the "
                f"languages. {which}"
            )

    def _is_named(self, layout: Layout) -> bool:
        has_names = any(isinstance(column, str) for column in self.columns.values())
        return has_names or bool(places_by_label(layout.labels, self.wanted))


@contextmanager
def opened_sheets(
    reading: Reading, sheet: int | str | None
) -> Iterator[dict[str, Iterator[Record]]]:
    """Yield the rows of a workbook's chosen sheet, or of each visible one with text, by title."""
    from openpyxl import load_workbook

    path = reading.source.paths[0]
    with opened_zip(reading, FileKind.XLSX) as (archive, file):
        if "[Content_Types].xml" not in archive.namelist():
            raise wrong_kind_error(FileKind.ZIP, FileKind.XLSX, path)
        if "_rels/.rels" in archive.namelist() and _STRICT in archive.read("_rels/.rels"):
            raise CematError(
                f"{path} is in Strict Open XML, which cannot be read. Save it again as an "
                "ordinary Excel workbook."
            )
        with _explaining(path), warnings.catch_warnings(action="ignore"):
            book = load_workbook(file, read_only=True, data_only=True, keep_links=False)
        sheets = {each.title: each for each in book.worksheets}
        by_number = dict(enumerate(sheets, 1))
        if sheet is None:
            chosen = [title for title, each in sheets.items() if each.sheet_state == "visible"]
        elif (title := by_number.get(sheet, str(sheet))) in sheets:  # type: ignore[arg-type]
            chosen = [title]
        else:
            raise CematError(f"{path} has no sheet {sheet!r}. {suggest(str(sheet), sheets)}")
        filled = (title for title in chosen if has_text(_records(sheets[title], path)))
        yield {title: _records(sheets[title], path) for title in filled}


@contextmanager
def _explaining(path: str) -> Iterator[None]:
    """Explain the library's errors, which are of many types."""
    try:
        yield
    except (CematError, MemoryError):
        raise
    except Exception as error:
        cause = str(error.__cause__ or error).partition("\n")[0]
        raise CematError(
            f"{path}: cannot be read as a workbook ({cause}). Open it, and save it again as .xlsx."
        ) from None


def _records(sheet: Any, path: str) -> Iterator[Record]:
    """Yield each row's number and its cells as text, up to the last row that has any."""
    # Some programs state a sheet's size wrongly.
    sheet.reset_dimensions()
    # The library fills a row up to its last cell, which may be far out and hold only a format.
    make_row = partial(type(sheet)._get_row, sheet)
    sheet._get_row = lambda row, *rest: make_row([c for c in row if c["value"] is not None], *rest)
    last = 0
    with _explaining(path):
        for number, cells in enumerate(sheet.iter_rows(), 1):
            if number > _MAX_ROWS:
                raise CematError(f"{path}: has more rows than Excel allows. Save it as CSV.")
            if any(fields := [_text(cell.value) for cell in cells]):
                yield from ((blank, []) for blank in range(last + 1, number))
                errors = [place for place, cell in enumerate(cells) if cell.data_type == "e"]
                if errors:
                    cause = f"has the error {fields[errors[0]]} for its text. Type it after a `'`."
                    fields = BrokenRow(fields, cause, errors)
                elif broken := [n for n, field in enumerate(fields) if _SURROGATE.search(field)]:
                    cause = "has half of a character. Type the cell's text again."
                    fields = BrokenRow((_SURROGATE.sub("\ufffd", f) for f in fields), cause, broken)
                yield (last := number), fields


def _text(value: object) -> str:
    """Write a cell's value as text."""
    from openpyxl.utils.escape import unescape

    match value:
        case None:
            return ""
        case str():
            units = unescape(value).encode("utf-16", "surrogatepass")
            return on_one_line(units.decode("utf-16", "surrogatepass"))
        case bool():
            return str(value).upper()
        case float():
            return f"{value:.15g}"
        case datetime.datetime():
            return str(value).removesuffix(" 00:00:00")
    return str(value)


def padded(rows: list[Record]) -> list[Record]:
    """Give rows the same number of fields, since a sheet leaves out their last empty cells."""
    width = max(len(fields) for _, fields in rows)
    for _, fields in rows:
        assert isinstance(fields, list)
        fields.extend([""] * (width - len(fields)) if fields else ())
    return rows
