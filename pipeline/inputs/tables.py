"""Turning a table's rows of fields into a corpus's rows, alike for every kind of table."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

from cemat.common.errors import CematError, suggest
from cemat.pipeline.inputs.fields import region_warnings
from cemat.pipeline.inputs.layout import LEADING_ROWS, Layout, Record, find_layout
from cemat.pipeline.inputs.reading import Reading, Rows
from cemat.pipeline.inputs.records import (
    ColumnsEntry,
    MalformedError,
    SkippedError,
    parsed_records,
)


class BrokenRow(list[str]):
    """A row's fields, which for a `cause` cannot be trusted: those in `places`, or else all."""

    def __init__(self, fields: Iterable[str], cause: str, places: Sequence[int] = ()) -> None:
        super().__init__(fields)
        self.cause, self.places = cause, places


def has_text(rows: Iterable[Record]) -> bool:
    """Say whether any field of these rows is not blank."""
    return any(field.strip() for _, fields in rows for field in fields)


def leading_rows(records: Iterator[Record]) -> list[Record]:
    """Take the rows by which a table's layout is judged: those up to its first text, and more."""
    rows: list[Record] = []
    while not has_text(rows[-LEADING_ROWS:]) and (more := list(islice(records, LEADING_ROWS))):
        rows += more
    return rows


def read_table(
    reading: Reading,
    entry: ColumnsEntry,
    records: Iterator[Record],
    remedy: str,
    head: Iterator[Record] | None = None,
) -> Iterator[Rows]:
    """Yield a row for each of a table's records, but for its titles and its header.

    remedy: what to say of a row with too many fields, or too few.
    head: for a later part of a file, the file's first records.
    """
    leading = leading_rows(head or records)
    if has_text(leading):
        layout = find_layout(leading, entry.wanted, reading.source.paths[0])
        rows = records if head else chain(leading, records)
        yield from laid_out(reading, entry, rows, layout, remedy)


def laid_out(
    reading: Reading,
    entry: ColumnsEntry,
    records: Iterable[Record],
    layout: Layout,
    remedy: str | None,
) -> Iterator[Rows]:
    """Yield the rows of a table whose layout is known.

    remedy: for a row of another width, or None if the format keeps every field in its column.
    """
    places, width, last_title, _ = layout
    # A row may leave out further fields at its end, but none before a wanted one.
    least = len(places) if max(places) < len(places) else width
    reading.warnings += (
        region_warnings(layout.labels, entry.wanted, reading.name) if layout.header else ()
    )

    def parse(record: Record) -> list[str]:
        number, fields = record
        if not any(map(str.strip, fields)) and (len(fields) < least or number <= last_title):
            raise SkippedError("empty")
        if number <= last_title or fields == layout.header:
            raise SkippedError("header", fields)
        if isinstance(fields, BrokenRow) and set(fields.places or places) & set(places):
            raise MalformedError(fields.cause, fields)
        if remedy is None:
            return [fields[place] if place < len(fields) else "" for place in places]
        if len(fields) != width and (len(fields) < least or any(map(str.strip, fields[width:]))):
            raise MalformedError(
                f"has {len(fields)} fields, but the table has {width}. {remedy}", fields
            )
        return [fields[place] for place in places]

    scored = [_place_of(each.column, layout, reading) for each in entry.scores.values()]

    def scores(record: Record) -> list[float]:
        return entry.parse_scores(["".join(record[1][place : place + 1]) for place in scored])

    numbered = ((row[0], row) for row in records)
    return parsed_records(reading, numbered, parse, entry.order, scores=scores if scored else None)


def _place_of(column: int | str, layout: Layout, reading: Reading) -> int:
    """Return the field, from 0, that holds a score."""
    labels, path = [label.strip().strip('"') for label in layout.header], reading.source.paths[0]
    if isinstance(column, int) and column <= layout.width:
        return column - 1
    alike = [n for n, label in enumerate(labels) if label.casefold() == str(column).casefold()]
    if column in labels or len(alike) == 1:
        return labels.index(column) if column in labels else alike[0]
    remedy = suggest(column, labels) if labels and isinstance(column, str) else ""
    raise CematError(
        f"{path}: has no column {column!r} for `scores:`. "
        + (remedy or f"Give a number from 1 to {layout.width}.")
    )
