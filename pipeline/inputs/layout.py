"""The one rule for which field of a table, or of an object, holds which language."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from cemat.common.errors import CematError, suggest
from cemat.pipeline.inputs.labels import fields_naming, sure_language
from cemat.pipeline.text.languages import canonical_code

Fields = Sequence[str]
# A table's rows, each with its number.
Record = tuple[int, Fields]
LEADING_ROWS = 200

# A header may follow this many rows that are as full as it is, such as `Author`, `…`.
_MAX_NOTES = 3
_ROWS_SHOWN, _CHARACTERS_SHOWN = 3, 40
_TEXT = "(?:[ _-]?(?:text|sentence|segment|string|term|word))?"
_SOURCE = re.compile(f"(?:source|src|original|input){_TEXT}|sentence ?1", re.IGNORECASE)
_TARGET = re.compile(
    f"(?:target|tgt|trg|translation|translated|output|reference){_TEXT}|sentence ?2", re.IGNORECASE
)
_ANY_TEXT = re.compile("text|sentence|segment", re.IGNORECASE)


class Wanted(NamedTuple):
    """The languages to take from each row, as the recipe spells them and in its order.

    columns: each one's field, as a name or a number from 1, if the recipe gives them.
    """

    languages: tuple[str, ...]
    columns: tuple[int | str, ...] = ()


class Layout(NamedTuple):
    """Where a table has its text.

    places: each wanted language's field, from 0.
    width: the number of fields in a row.
    start: the number of leading rows that are titles or the header.
    """

    places: Sequence[int]
    width: int
    start: int
    header: Fields = ()


class UnclearFieldsError(CematError):
    """The error for fields whose languages cannot be told. It does not name the file."""


def places_by_label(labels: Fields, wanted: Wanted) -> list[int] | None:
    """Return each language's field if the labels name them all, and else None."""
    found = [fields_naming(language, labels) for language in wanted.languages]
    if len(found) == 2:
        found = [[p for p in own if p not in found[1 - side]] for side, own in enumerate(found)]
    if not all(found):
        return None
    for language, own in zip(wanted.languages, found, strict=True):
        if len(own) > 1:
            named = " and ".join(repr(labels[place]) for place in own)
            raise UnclearFieldsError(f"{named} may each be {language!r}.")
    return [own[0] for own in found]


def places_by_role(labels: Fields, wanted: Wanted) -> list[int] | None:
    """Return each language's field if the labels are such as `source` and `target`, and else None.

    The recipe's first language is the source, unless one of the two labels names a language.
    """
    if any("lang" in label.lower() for label in labels):
        return None  # Each row may say its own languages.
    sources, targets, texts = (
        [place for place, label in enumerate(labels) if role.fullmatch(label.strip())]
        for role in (_SOURCE, _TARGET, _ANY_TEXT)
    )
    if len(wanted.languages) == 1:
        return own if len(own := sources + targets + texts) == 1 else None
    if len(sources or texts) == len(targets) == 1:
        return [*(sources or texts), *targets]
    first, second = (fields_naming(language, labels) for language in wanted.languages)
    if (
        len(other := sources + targets + texts) == len(first + second) == 1
        and other != first + second
    ):
        return first + other if first else other + second
    return None


def find_layout(rows: Sequence[Record], wanted: Wanted, name: str) -> Layout:
    """Work out a table's layout from its leading rows, of which at least one is not blank.

    name: what messages call the table.
    """
    filled = [row for row in rows if _count(row[1])]
    most = min(2, max(_count(fields) for _, fields in filled))
    full = [row for row in filled if _count(row[1]) >= most]
    number = full[0][0]
    try:
        for number, fields in full[: 1 + _MAX_NOTES * (most > 1)]:
            labels = [field.strip().strip('"') for field in fields]
            if places := _header_places(labels, wanted):
                start = 1 + [row[0] for row in rows].index(number)
                return Layout(places, len(_trimmed(fields)), start, fields)
        number = full[0][0]
        return _without_header(rows, full, wanted)
    except UnclearFieldsError as error:
        shown = [row for row in full if row[0] >= number]
        raise CematError(f"{name}:{number}: {error} {advice(shown, wanted)}") from None


def _header_places(labels: Fields, wanted: Wanted) -> list[int] | None:
    """Return each language's field if these labels are the table's header, and else None."""
    if not wanted.columns:
        return places_by_label(labels, wanted) or places_by_role(labels, wanted)
    if any(isinstance(column, str) and column not in labels for column in wanted.columns):
        return None
    places = [c - 1 if isinstance(c, int) else labels.index(c) for c in wanted.columns]
    if max(places) >= len(labels):
        return None
    chosen = [labels[place] for place in places]
    if (named := places_by_label(chosen, wanted)) == [1, 0]:
        raise UnclearFieldsError("the header has the languages the other way.")
    is_named = any(isinstance(column, str) for column in wanted.columns)
    is_header = len(set(map(sure_language, labels)) - {None}) > 1 or places_by_role(chosen, wanted)
    return places if is_named or named or is_header else None


def _without_header(rows: Sequence[Record], full: Sequence[Record], wanted: Wanted) -> Layout:
    """Lay out a table that has no header which says where its languages are."""
    size = Counter(len(fields) for _, fields in full).most_common(1)[0][0]
    usual = [fields for _, fields in full if len(fields) == size]
    used = [place for place in range(size) if any(fields[place].strip() for fields in usual)]
    above = rows[: rows.index(full[0])]
    # A title is narrower than the table, or has a blank row below it.
    titles = (n for n, (_, f) in enumerate(above, 1) if not _count(f) or len(f) < size)
    start, labels = max(titles, default=0), [field.strip() for field in full[0][1]]
    for column in wanted.columns:
        if isinstance(column, str) and column not in labels:
            raise UnclearFieldsError(f"the header has no {column!r}. {suggest(column, labels)}")
        if isinstance(column, int) and column > size:
            raise UnclearFieldsError(f"has {size} field(s), so no column {column}, counted from 1.")
    if places := [column - 1 for column in wanted.columns if isinstance(column, int)]:
        return Layout(places, max(used[-1], *places) + 1, start)
    _refuse_other_languages(labels, wanted)
    if len(used) != len(wanted.languages) and size != len(wanted.languages):
        count = len(wanted.languages)
        raise UnclearFieldsError(f"has {len(used)} field(s) for {count} language(s).")
    places = used if len(used) == len(wanted.languages) else list(range(size))
    return Layout(places, places[-1] + 1, start)


def _refuse_other_languages(labels: Fields, wanted: Wanted) -> None:
    """Refuse a first row that names languages, but not the wanted ones or not in their order."""
    named = [sure_language(label) for label in labels if label]
    if len(languages := [canonical_code(code) for code in named if code]) > len(set(languages)):
        return  # `English` and its translation are a row like any other.
    missing = [code for code in wanted.languages if not fields_naming(code, labels)]
    if missing and len(languages) >= min(2, len(named)):
        raise UnclearFieldsError(
            f"the header names {', '.join(languages)}, and not {missing[0]!r}."
        )
    if len(named) == len(wanted.languages) == 2:
        for code, other in zip(named, wanted.languages[::-1], strict=True):
            if code and canonical_code(code) == canonical_code(other):
                raise UnclearFieldsError(f"this may be a header with {other!r} on the other side.")


def advice(rows: Sequence[Record], wanted: Wanted, labels: Fields = ()) -> str:
    """Show a table's first rows, and the `columns:` to write: by number, or by these labels."""
    shown = "; ".join(
        " | ".join(repr(field[:_CHARACTERS_SHOWN]) for field in fields[:8])
        for _, fields in rows[:_ROWS_SHOWN]
    )
    fields = rows[0][1] if rows else labels
    columns = []
    named = [fields_naming(code, labels or fields)[:1] for code in wanted.languages]
    free = [place for place in range(len(fields) + 2) if [place] not in named]
    for code, own in zip(wanted.languages, named, strict=True):
        place = own[0] if own else free.pop(0)
        column = json.dumps(labels[place], ensure_ascii=False) if place < len(labels) else place + 1
        columns.append(f"{code}: {column}")
    return (
        f"It begins: {shown}. Say which field is which, as in `columns: {{{', '.join(columns)}}}`."
    )


def _count(fields: Fields) -> int:
    return sum(bool(field.strip()) for field in fields)


def _trimmed(fields: Fields) -> Fields:
    """Return a row without the empty fields at its end."""
    return fields[: max((n for n, field in enumerate(fields, 1) if field.strip()), default=0)]
