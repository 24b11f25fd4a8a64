"""The entry and the reader for Parquet, with flat columns or Hugging Face's `translation`."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate, count, islice
from typing import Any, ClassVar

import pyarrow as pa

from cemat.common import storage
from cemat.common.errors import CematError, suggest
from cemat.common.lines import UNDECODABLE
from cemat.pipeline.inputs.archives import seekable
from cemat.pipeline.inputs.fields import UnclearFieldsError, Wanted, region_warnings
from cemat.pipeline.inputs.objects import keys_of
from cemat.pipeline.inputs.paths import Paths
from cemat.pipeline.inputs.reading import Reading, RowGroup, Rows, check_expansion, on_one_line
from cemat.pipeline.inputs.records import ColumnsEntry, MalformedError, parsed_records
from cemat.pipeline.inputs.signatures import HEAD_BYTES, FileKind, check_kind

_SAMPLE_ROWS = 16
# One stored value may be repeated in every row, so a batch is the smaller the larger its group.
_BATCH_BYTES, _LEAST_ROWS, _MOST_ROWS = 2**28, 16, 1_024


@dataclass(frozen=True, kw_only=True)
class ParquetEntry(ColumnsEntry):
    """An entry of Parquet files. A row's line number is its place in the file, from 1."""

    parquet: Paths

    key: ClassVar[str] = "parquet"
    has_row_groups: ClassVar[bool] = True

    def read(self, reading: Reading) -> Iterator[Rows]:
        import pyarrow.parquet as pq

        with seekable(reading, FileKind.PARQUET) as file, _explaining(reading.source.paths[0]):
            table = pq.ParquetFile(file, buffer_size=2**20, pre_buffer=False)
            texts = _columns(table, self.wanted, reading)
            scored = [_score_column(table, each.column, reading) for each in self.scores.values()]
            records = _records(table, [*texts, *scored], reading)
            yield from parsed_records(
                reading,
                zip(count(reading.source.first_line + 1), records),
                lambda values: _decoded(values[: len(texts)]),
                self.order,
                scores=(lambda v: self.parse_scores(_decoded(v[len(texts) :]))) if scored else None,
            )

    def row_groups(self, path: str, size: int) -> tuple[list[RowGroup], int]:
        import pyarrow.parquet as pq

        check_kind(storage.read_range(path, 0, HEAD_BYTES), FileKind.PARQUET, path)
        length = int.from_bytes(storage.read_range(path, size - 8, size - 4), "little")
        # The library reads at least this much of a file's end.
        start = max(0, size - max(length + 8, 2**16)) if length < size else size - 8
        with _explaining(path):
            metadata = pq.read_metadata(io.BytesIO(storage.read_range(path, start, size)))
        return list(map(_span, map(metadata.row_group, range(metadata.num_row_groups)))), start


def _span(group: Any) -> RowGroup:
    chunks = list(map(group.column, range(group.num_columns)))
    starts = [chunk.dictionary_page_offset or chunk.data_page_offset for chunk in chunks]
    ends = (start + c.total_compressed_size for start, c in zip(starts, chunks, strict=True))
    return RowGroup(group.num_rows, min(starts), max(ends))


@contextmanager
def _explaining(path: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        if getattr(error, "errno", None):
            raise
        raise CematError(
            f"{path}: cannot be read as Parquet ({str(error).strip()}). It may be cut short: "
            "fetch it again."
        ) from None


def _columns(table: Any, wanted: Wanted, reading: Reading) -> Sequence[str]:
    """Return the dotted name of each language's column, which must hold text."""
    schema = table.schema
    leaves = list(map(schema.column, range(len(schema))))
    names = [
        c.path for c in leaves if c.physical_type == "BYTE_ARRAY" and not c.max_repetition_level
    ]
    by_number = dict(enumerate((leaf.path for leaf in leaves), 1))
    wanted = wanted._replace(columns=tuple(by_number.get(c, c) for c in wanted.columns))  # type: ignore[arg-type]
    first = islice(_records(table, names, reading), _SAMPLE_ROWS) if names else ()
    rows = ([(value or b"").decode(errors="replace") for value in row] for row in first)
    objects = [dict(zip(names, row, strict=True)) for row in rows] or [dict.fromkeys(names, "")]
    try:
        keys = keys_of(objects, wanted)
    except UnclearFieldsError as error:
        raise CematError(f"{reading.source.paths[0]}: {error}") from None
    reading.warnings += region_warnings(keys, wanted, reading.name)
    return keys


def _score_column(table: Any, column: int | str, reading: Reading) -> str:
    """Return the dotted name of a column that holds scores."""
    leaves = dict(enumerate(map(table.schema.column, range(len(table.schema))), 1))
    names = {number: leaf.path for number, leaf in leaves.items() if not leaf.max_repetition_level}
    if (name := names.get(column, str(column))) not in names.values():  # type: ignore[arg-type]
        raise CematError(
            f"{reading.source.paths[0]}: has no column {column!r} for `scores:`. "
            f"{suggest(name, names.values())}"
        )
    return str(name)


def _records(
    table: Any, names: Sequence[str], reading: Reading
) -> Iterator[Sequence[bytes | None]]:
    """Yield the values of these columns in each row of the file, or of the source's part."""
    path, part, limit = reading.source.paths[0], reading.source.part, reading.limits.expansion
    groups = list(map(table.metadata.row_group, range(table.num_row_groups)))
    firsts = accumulate((group.num_rows for group in groups), initial=0)
    packed = stored = unpacked = 0
    for number, (group, first) in enumerate(zip(groups, firsts, strict=False)):
        if part and not 0 <= first - part.start < (part.count or group.num_rows + first):
            continue
        chunks = [
            c for c in map(group.column, range(group.num_columns)) if c.path_in_schema in names
        ]
        packed += sum(chunk.total_compressed_size for chunk in chunks)
        size = sum(chunk.total_uncompressed_size for chunk in chunks)
        check_expansion(path, stored := stored + size, packed, limit)
        rows = min(_MOST_ROWS, max(_LEAST_ROWS, _BATCH_BYTES // max(size, 1)))
        for batch in table.iter_batches(rows, [number], list(names), use_threads=False):
            flat = pa.table(batch)
            while any(pa.types.is_struct(field.type) for field in flat.schema):
                flat = flat.flatten()
            columns = [_as_bytes(flat[name]) for name in names]
            check_expansion(
                path, unpacked := unpacked + sum(c.nbytes for c in columns), packed, limit
            )
            yield from zip(*(column.to_pylist() for column in columns), strict=True)


def _as_bytes(values: pa.ChunkedArray) -> pa.ChunkedArray:
    is_number = pa.types.is_primitive(values.type) or pa.types.is_decimal(values.type)
    return (values.cast(pa.string()) if is_number else values).cast(pa.large_binary())


def _decoded(values: Sequence[bytes | None]) -> list[str]:
    """Return a row's texts. A null is no text."""
    texts = [on_one_line((value or b"").decode(errors="cemat.mark")) for value in values]
    if any(UNDECODABLE in text for text in texts):
        raise MalformedError("is not UTF-8. Write the column as strings.")
    return texts
