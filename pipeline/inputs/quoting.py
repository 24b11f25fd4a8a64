"""Splitting lines into fields as spreadsheets quote them."""

import csv
import re
from collections.abc import Iterable, Iterator

from cemat.common.errors import CematError
from cemat.pipeline.inputs.layout import Record

Line = tuple[int, str]
BACKSLASHED = r'"(?:\\"|[^"])*+"'


def quoted_records(
    lines: Iterable[Line], separator: str, path: str, limit: int
) -> Iterator[Record]:
    """Yield each record's first line number and its fields. A line end in a field becomes a space.

    A line that no spreadsheet could have written, such as dialogue in quotation marks, is split as
    it stands. `limit` is the most characters in a record.
    """
    csv.field_size_limit(max(csv.field_size_limit(), limit))
    remaining = iter(lines)

    def continued(number: int, parts: list[str]) -> Iterator[str]:
        """Yield a record's first line, and take more from the file for as long as `csv` asks."""
        yield f"{parts[0]}\n"
        size = len(parts[0])
        for _, line in remaining:
            if (size := size + len(line) + 1) > limit:
                break
            parts.append(line)
            yield f"{line}\n"
        raise CematError(f"{path}:{number}: a quoted field is never closed. Close it.")

    for number, line in remaining:
        if '"' not in line:
            yield number, line.split(separator)
            continue
        parts = [line.replace("\r", " ")]
        try:
            fields = next(csv.reader(continued(number, parts), delimiter=separator, strict=True))
        except csv.Error:
            fields = _with_backslashes(line, separator) if len(parts) == 1 else []
        # Two sentences with a lone quotation mark must not swallow the rows between them.
        are_rows = separator in "\t|" and {part.count(separator) + 1 for part in parts} == {
            len(fields)
        }
        if not fields or (are_rows and len(parts) > 1 < len(fields)):
            yield from enumerate((part.split(separator) for part in parts), number)
        else:
            yield number, [field.replace("\n", " ") for field in fields]


def _with_backslashes(line: str, separator: str) -> list[str]:
    """Split a line whose inner quotes have a backslash, as R writes them, or else return []."""
    field = rf'({BACKSLASHED}|[^"{re.escape(separator)}]*+){re.escape(separator)}'
    # A search alone would begin again at each character of a field that does not fit.
    if not re.fullmatch(f"(?>{field})+", line + separator):
        return []
    fields = re.findall(field, line + separator)
    return [f[1:-1].replace('\\"', '"') if f.startswith('"') else f for f in fields]
