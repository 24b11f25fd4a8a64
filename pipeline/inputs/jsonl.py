"""The entry and the reader for JSON Lines."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

from cemat.pipeline.inputs.entry import Encoding
from cemat.pipeline.inputs.layout import UnclearFieldsError, Wanted, advice
from cemat.pipeline.inputs.lines import numbered_lines
from cemat.pipeline.inputs.objects import keys_of
from cemat.pipeline.inputs.paths import Paths
from cemat.pipeline.inputs.reading import Reading, Rows, Source, on_one_line
from cemat.pipeline.inputs.records import (
    ColumnsEntry,
    MalformedError,
    parsed_records,
)
from cemat.pipeline.inputs.signatures import Kind

_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True, kw_only=True)
class JsonlEntry(ColumnsEntry):
    """An entry of JSON Lines files, in which each line is an object with one row's text."""

    jsonl: Paths
    encoding: Encoding = "utf-8"

    key: ClassVar[str] = "jsonl"

    def read(self, reading: Reading) -> Iterator[Rows]:
        lines = numbered_lines(reading, self.encoding, Kind.JSONL)
        return parsed_records(reading, lines, partial(_parse, wanted=self.wanted), self.order)

    def line_encoding(self, source: Source) -> str | None:
        return self.encoding


def _parse(line: str, wanted: Wanted) -> list[str]:
    """Return each language's text in one line."""
    try:
        fields = dict(_strings(json.loads(line, strict=False)))
    except (ValueError, RecursionError) as error:
        raise MalformedError(f"not JSON ({error}). Write one object per line.") from None
    if not fields:
        raise MalformedError("is not an object with text in it. Write one object per line.")
    try:
        keys = keys_of(tuple(fields), wanted)
    except UnclearFieldsError as error:
        rows = [(0, list(fields)), (0, list(fields.values()))]
        raise MalformedError(f"{error} {advice(rows, wanted, list(fields))}") from None
    for key in keys:
        if _SURROGATE.search(fields[key]):
            raise MalformedError(f"{key!r} holds half of a surrogate pair. Mend the escape.")
    return [on_one_line(fields[key]) for key in keys]


def _strings(record: Any, prefix: str = "") -> Iterator[tuple[str, str]]:
    """Yield each string in an object and in the objects within it, with its dotted key."""
    for key, value in record.items() if isinstance(record, dict) else ():
        if isinstance(value, str):
            yield prefix + key, value
        elif isinstance(value, dict):
            yield from _strings(value, f"{prefix}{key}.")
