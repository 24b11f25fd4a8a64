"""Finding a table's titles, its header, and the fields that hold the wanted languages."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from cemat.common.errors import CematError, suggest
from cemat.pipeline.inputs.fields import (
    Fields,
    UnclearFieldsError,
    Wanted,
    advice,
    find_places,
    holds_no_text,
    places_by_label,
    places_by_role,
)
from cemat.pipeline.inputs.labels import Strength, fields_naming, sure_language
from cemat.text.languages import canonical_code

# A table's rows, each with its number.
Record = tuple[int, Fields]
LEADING_ROWS = 200
# A header may follow this many rows that are as full as it is, such as `Author`, `…`.
_MAX_NOTES = 10
# What pandas, R and Excel call columns that have no names.
_UNNAMED = re.compile(r"(?:V|X|Column ?|Unnamed: )\d+ ?|0 1(?: \d)*$| ", re.IGNORECASE)


class Layout(NamedTuple):
    """Where a table has its text.

    places: each wanted language's field, from 0.
    width: the number of fields in a row.
    last_title: the number of the last row that is a title or the header, or 0.
    """

    places: Sequence[int]
    width: int
    last_title: int
    header: Fields = ()

    @property
    def labels(self) -> Fields:
        """The header's label for each wanted language, if there is a header."""
        return [_labels(self.header)[place] for place in self.places if self.header]


def find_layout(rows: Sequence[Record], wanted: Wanted, name: str) -> Layout:
    """Work out a table's layout from its leading rows, of which at least one is not blank.

    name: what messages call the table.
    """
    most = min(2, max(_count(fields) for _, fields in rows))
    numbers, full = zip(*(row for row in rows if _count(row[1]) >= most), strict=True)
    at = 0
    try:
        for at, fields in enumerate(full[: 1 + _MAX_NOTES * (most > 1)]):
            if places := _header_places(
                _labels(fields), full[at + 1 :] or full[1:at], wanted, not at
            ):
                return Layout(places, len(fields), numbers[at], fields)
        at, size = 0, Counter(map(len, full)).most_common(1)[0][0]
        # A title is narrower than the table, or has a blank row below it.
        titles = (n for n, f in rows if n < numbers[0] and (not _count(f) or len(f) < size))
        places = _places_in_order(
            [fields for fields in full if len(fields) == size], full[0], wanted
        )
    except UnclearFieldsError as error:
        raise CematError(f"{name}:{numbers[at]}: {error} {advice(full[at:], wanted)}") from None
    if full[1:] and not _UNNAMED.sub("", " ".join(_labels(full[0])).strip()):
        return Layout(places, size, numbers[0], full[0])
    return Layout(places, size, max(titles, default=0))


def _header_places(
    labels: Fields, below: Sequence[Fields], wanted: Wanted, is_first: bool
) -> list[int] | None:
    """Return each language's field if these labels are the table's header, and else None.

    Below the first row, labels must leave no doubt, since all that is above them is left out.
    """
    if any(isinstance(column, str) and column not in labels for column in wanted.columns):
        return None
    # In some tables, every row has its languages' codes.
    is_coded = [
        label and 2 * sum(label in row[n : n + 1] for row in below) >= max(1, len(below))
        for n, label in enumerate(labels)
    ]
    own = [
        "" if coded and holds_no_text(below, n) else labels[n] for n, coded in enumerate(is_coded)
    ]
    if not wanted.columns:
        if is_first:
            return find_places(own, below, wanted)
        is_pair = len(wanted.languages) == 2
        by_role = places_by_role(own, wanted) if is_pair else None
        return places_by_label(own, wanted, Strength.TEXT) or (
            by_role and find_places(own, below, wanted)
        )
    places = [c - 1 if isinstance(c, int) else labels.index(c) for c in wanted.columns]
    if max(places) >= len(labels):
        return None
    chosen = [own[place] for place in places]
    if (named := places_by_label(chosen, wanted, Strength.TEXT)) == [1, 0]:
        raise UnclearFieldsError("the header has the languages the other way.")
    is_named = named or any(isinstance(column, str) for column in wanted.columns)
    has_languages = len(set(map(sure_language, own)) - {None}) > 1
    return (
        places
        if is_named or (is_first and (has_languages or places_by_role(chosen, wanted)))
        else None
    )


def _places_in_order(rows: Sequence[Fields], first: Fields, wanted: Wanted) -> list[int]:
    """Return each language's field in a table that has no header which says where they are."""
    size, labels, count = len(rows[0]), _labels(first), len(wanted.languages)
    for column in wanted.columns:
        if isinstance(column, str) and column not in labels:
            raise UnclearFieldsError(f"the header has no {column!r}. {suggest(column, labels)}")
        if isinstance(column, int) and column > size:
            raise UnclearFieldsError(f"has {size} field(s), so no column {column}, counted from 1.")
    if places := [column - 1 for column in wanted.columns if isinstance(column, int)]:
        return places
    used = [place for place in range(size) if any(fields[place].strip() for fields in rows)]
    if not any(holds_no_text(rows[1:], place) for place in used):
        _refuse_other_languages(list(filter(None, labels)), wanted)
    if count not in (len(used), size):
        raise UnclearFieldsError(f"has {len(used)} field(s) for {count} language(s).")
    return used if len(used) == count else list(range(size))


def _refuse_other_languages(labels: Fields, wanted: Wanted) -> None:
    """Refuse a first row that names languages, but not the wanted ones or not in their order."""
    named = list(map(sure_language, labels))
    languages = [canonical_code(code) for code in named if code]
    missing = [code for code in wanted.languages if not fields_naming(code, labels)]
    # `English` and its translation are a row like any other, and so are `Ja` and `Si`.
    are_words = missing == list(wanted.languages) and all(
        len(w) < 4 and w.istitle() for w in labels
    )
    if len(languages) > len(set(languages)) or are_words:
        return
    has_role = places_by_role(labels, Wanted(wanted.languages[:1]))
    if missing and languages and len(languages) + bool(has_role) >= min(2, len(labels)):
        raise UnclearFieldsError(
            f"the header names {', '.join(languages)}, and not {missing[0]!r}."
        )
    if len(named) == len(wanted.languages) == 2:
        for code, other in zip(named, wanted.languages[::-1], strict=True):
            if code and canonical_code(code) == canonical_code(other):
                raise UnclearFieldsError(f"this may be a header with {other!r} on the other side.")


def _labels(fields: Fields) -> list[str]:
    return [field.strip().strip('"') for field in fields]


def _count(fields: Fields) -> int:
    return sum(bool(field.strip()) for field in fields)
