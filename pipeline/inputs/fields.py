"""The one rule for which of a table's or an object's labelled fields holds which language."""

import json
import re
from collections.abc import Sequence
from typing import NamedTuple

from cemat.common.errors import CematError
from cemat.pipeline.inputs.labels import Strength, best_mention, fields_naming, sure_language
from cemat.text.variants import folding_warning, is_other_region

Fields = Sequence[str]

_ROWS_SHOWN, _FIELDS_SHOWN, _CHARACTERS_SHOWN = 3, 8, 40
_TEXT = "(?:[ _-]?(?:text|sentence|segment|string|term|word))?"
_SOURCE = re.compile(f"(?:source|src|original|input){_TEXT}|sentence ?1", re.IGNORECASE)
_TARGET = re.compile(
    f"(?:target|tgt|trg|translation|translated|output|reference){_TEXT}|sentence ?2", re.IGNORECASE
)
_ANY_TEXT = re.compile("text|sentence|segment", re.IGNORECASE)
_NO_TEXT = re.compile(r"\S*\d\S*|\w+://\S+|[a-z]{2,3}(?:[-_][A-Za-z]{2,4})?")


class Wanted(NamedTuple):
    """The languages to take from each row, as the recipe spells them and in its order.

    columns: each one's field, as a name or a number from 1, if the recipe gives them.
    """

    languages: tuple[str, ...]
    columns: tuple[int | str, ...] = ()


class UnclearFieldsError(CematError):
    """The error for fields whose languages cannot be told. It does not name the file."""


def holds_no_text(rows: Sequence[Fields], place: int) -> bool:
    """Say whether a field of these rows holds only numbers, ids, addresses or languages' codes."""
    values = [row[place].strip() for row in rows if place < len(row) and row[place].strip()]
    is_word = (value.isalpha() and not sure_language(value) for value in values)
    return bool(values) and all(map(_NO_TEXT.fullmatch, values)) and not any(is_word)


def find_places(labels: Fields, rows: Sequence[Fields], wanted: Wanted) -> list[int] | None:
    """Return each language's field, or None if these labels do not say.

    rows: the first rows under the labels.
    """
    sure = [fields_naming(code, labels, Strength.WHOLE) for code in wanted.languages]
    usable = [
        "" if holds_no_text(rows, place) and not any(place in own for own in sure) else label
        for place, label in enumerate(labels)
    ]
    if len(wanted.languages) == 1:
        named = places_by_label(usable, wanted, Strength.TEXT)
        return named or places_by_role(usable, wanted) or places_by_label(usable, wanted)
    if named := places_by_label(usable, wanted):
        return named
    # Each row may say its own languages, or the fields may be of others.
    others = [label for label in usable if sure_language(label) and not _is_wanted(label, wanted)]
    has_languages = others or any("lang" in label.lower() for label in labels)
    return None if has_languages else places_by_role(usable, wanted)


def _is_wanted(label: str, wanted: Wanted) -> bool:
    return any(best_mention(code, label) for code in wanted.languages)


def places_by_label(
    labels: Fields, wanted: Wanted, least: Strength = Strength.DOUBTFUL
) -> list[int] | None:
    """Return each language's field if the labels name them all, and else None."""
    found = [fields_naming(language, labels, least) for language in wanted.languages]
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

    The recipe's first language is the source, unless the other label names a language.
    """
    sources, targets, texts = (
        [place for place, label in enumerate(labels) if role.fullmatch(label.strip())]
        for role in (_SOURCE, _TARGET, _ANY_TEXT)
    )
    if len(wanted.languages) == 1:
        return own if len(own := texts or sources + targets) == 1 else None
    if len(sources + texts) == len(targets) == 1:
        return sources + texts + targets
    first, second = (fields_naming(code, labels, Strength.TEXT) for code in wanted.languages)
    # Among further fields, `source` is as likely to be where a row came from.
    other = targets + texts + sources * (sum(map(bool, labels)) == 2)
    if len(other) == len(first + second) == 1 and other != first + second:
        return first + other if first else other + second
    return None


def region_warnings(labels: Fields, wanted: Wanted, name: str) -> list[str]:
    """Warn of each language whose chosen label is of another region than was asked for."""
    found = zip(wanted.languages, map(best_mention, wanted.languages, labels), strict=True)
    other = ((code, m.code) for code, m in found if m and is_other_region(code, m.code))
    return [str(folding_warning(codes, f"{name} and the recipe have")) for codes in other]


def advice(rows: Sequence[Fields], wanted: Wanted, by_name: bool = False) -> str:
    """Show a table's first rows, and the `columns:` to write: by number, or by the first's labels.

    A language that no label names is given the next of the fields with the most text.
    """
    shown = "; ".join(
        " | ".join(repr(field[:_CHARACTERS_SHOWN]) for field in fields[:_FIELDS_SHOWN])
        for fields in rows[:_ROWS_SHOWN]
    )
    labels, below = rows[0], rows[1:] or rows
    usable = ["" if holds_no_text(below, n) else label for n, label in enumerate(labels)]
    named = [fields_naming(code, usable)[:1] for code in wanted.languages]
    free = [place for place in range(len(labels) + 2) if [place] not in named]
    free.sort(
        key=lambda p: (holds_no_text(below, p), -sum(len("".join(r[p : p + 1])) for r in below))
    )
    longest, columns = iter(sorted(free[: named.count([])])), []
    for code, own in zip(wanted.languages, named, strict=True):
        place = own[0] if own else next(longest)
        is_named = by_name and place < len(labels)
        columns.append(
            f"{code}: {json.dumps(labels[place], ensure_ascii=False) if is_named else place + 1}"
        )
    return (
        f"It begins: {shown}. Say which field is which, as in `columns: {{{', '.join(columns)}}}`."
    )
