"""The entry and the reader for JSON Lines."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial, reduce
from itertools import chain, islice
from typing import Any, ClassVar

from cemat.common.errors import CematError
from cemat.pipeline.inputs.entry import Encoding
from cemat.pipeline.inputs.fields import UnclearFieldsError, region_warnings
from cemat.pipeline.inputs.layout import LEADING_ROWS
from cemat.pipeline.inputs.lines import numbered_lines
from cemat.pipeline.inputs.objects import keys_of
from cemat.pipeline.inputs.paths import Paths
from cemat.pipeline.inputs.reading import Reading, Rows, Source, on_one_line
from cemat.pipeline.inputs.records import ColumnsEntry, MalformedError, parsed_records
from cemat.pipeline.inputs.signatures import FileKind

_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True, kw_only=True)
class JsonlEntry(ColumnsEntry):
    """An entry of JSON Lines files, in which each line is an object with one row's text.

    A file's first objects show which keys hold the languages.
    """

    jsonl: Paths
    encoding: Encoding = "utf-8"

    key: ClassVar[str] = "jsonl"
    has_header: ClassVar[bool] = True

    def read(self, reading: Reading) -> Iterator[Rows]:
        lines, head = numbered_lines(reading, self.encoding, FileKind.JSONL), reading.head
        leading = list(
            islice(
                numbered_lines(head, self.encoding, FileKind.JSONL) if head else lines, LEADING_ROWS
            )
        )
        objects = {}
        for number, line in leading:
            with suppress(MalformedError):
                objects[number] = {k: v for k, v in _fields(line).items() if v is not None}
        try:
            keys = keys_of(list(objects.values()), self.wanted) if objects else ["text"]
        except UnclearFieldsError as error:
            raise CematError(f"{reading.source.paths[0]}:{min(objects)}: {error}") from None
        reading.warnings += region_warnings(keys, self.wanted, reading.name) if objects else ()
        rows = lines if head else chain(leading, lines)
        scored = [str(each.column) for each in self.scores.values()]
        scores = (lambda line: self.parse_scores(_scores(line, scored))) if scored else None
        texts = partial(_texts, keys=keys)
        yield from parsed_records(reading, rows, texts, self.order, scores=scores)

    def line_encoding(self, source: Source) -> str | None:
        return self.encoding


def _fields(line: str) -> dict[str, str | None]:
    """Return the strings and nulls of a line's object, by their dotted keys."""
    try:
        record = json.loads(line, strict=False)
        if isinstance(record, dict):
            return dict(_leaves(record))
    except (ValueError, RecursionError) as error:
        raise MalformedError(f"not JSON ({error}). Write one object per line.") from None
    raise MalformedError("is not an object. Write one object per line.")


def _leaves(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str | None]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{key}.")
        elif isinstance(value, str | None):
            yield prefix + key, value


def _inner(value: Any, key: str) -> Any:
    return None if value is None else value[key]


def _scores(line: str, keys: Sequence[str]) -> list[object]:
    """Return the value under each key. A dot leads into an inner object."""
    record, values = json.loads(line, strict=False), []
    for key in keys:
        try:
            values.append(record[key] if key in record else reduce(_inner, key.split("."), record))
        except (KeyError, TypeError):
            raise MalformedError(
                f"has no {key!r} for `scores:`. Write null for no score."
            ) from None
    return values


def _texts(line: str, keys: Sequence[str]) -> list[str]:
    """Return the text under each key, inside `translation` or not. A null is no text."""
    fields, texts = _fields(line), []
    for key in keys:
        bare = key.removeprefix("translation.")
        if not (found := [k for k in (key, bare, f"translation.{bare}") if k in fields]):
            raise MalformedError(f"has no text under {key!r}, as the first lines have. Mend it.")
        if _SURROGATE.search(text := fields[found[0]] or ""):
            raise MalformedError(f"{key!r} holds half of a surrogate pair. Mend the escape.")
        texts.append(on_one_line(text))
    return texts
