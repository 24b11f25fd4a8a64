"""Finding the sentences among the fields of a caller's row, whatever that row holds."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

Fields = dict[Any, Any]
_SURROGATE = re.compile(r"[\ud800-\udfff]")


class TextRow(NamedTuple):
    """A caller's row on its way through a transform.

    fields: a copy of the row, with what has been added to it.
    texts: its sentences, unless they could not be read.
    reason: why it cannot be used, or None.
    digest: the hash that it shares with its duplicates, once it is normalized.
    """

    fields: Fields
    texts: tuple[str, ...] = ()
    reason: str | None = None
    digest: bytes = b""


def read_row(row: Any, keys: Sequence[str], line_characters: int) -> TextRow:
    """Take the sentences under `keys` from a mapping, a named tuple or a `beam.Row`.

    They may be inside its field `translation`, as in Hugging Face's data sets. None is an empty
    sentence. Anything that has no fields is put in the field `row`.
    """
    row = row._asdict() if hasattr(row, "_asdict") else row
    if not isinstance(row, Mapping):
        return TextRow({"row": _without_surrogates(row)}, reason="malformed")
    fields = _without_surrogates(given := dict(row))
    nested = fields.get("translation")
    sides = nested if type(nested) is dict and nested.keys() >= set(keys) else fields
    if not all(key in sides and isinstance(sides[key], str | None) for key in keys):
        return TextRow(fields, reason="malformed")
    texts = tuple(sides[key] or "" for key in keys)
    if max(map(len, texts)) > line_characters:
        return TextRow(fields, reason="long_line")
    # Values that are left alone are equal by their identity, so NaN and arrays are too.
    return TextRow(fields, texts) if fields == given else TextRow(fields, reason="encoding")


def _without_surrogates(value: Any) -> Any:
    """Put U+FFFD for each half of a character. Beam fails on one in any field that it encodes."""
    if isinstance(value, str):
        return value if value.isascii() else _SURROGATE.sub("\ufffd", value)
    if type(value) is dict:
        return {_without_surrogates(key): _without_surrogates(item) for key, item in value.items()}
    if type(value) in (list, tuple, set, frozenset):
        return type(value)(map(_without_surrogates, value))
    return value
