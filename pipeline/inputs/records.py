"""Shared code for the formats that hold a whole row in each record, such as TSV and TMX."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import TypeVar

from cemat.common.errors import CematError
from cemat.pipeline.inputs.beside import ScoreColumn, ScoreColumns
from cemat.pipeline.inputs.damage import Damage
from cemat.pipeline.inputs.entry import BitextEntry
from cemat.pipeline.inputs.fields import Wanted
from cemat.pipeline.inputs.paths import find_files
from cemat.pipeline.inputs.reading import Reading, Rows, Source

T = TypeVar("T")
_BATCH_RECORDS = 64


@dataclass(frozen=True, kw_only=True)
class RecordsEntry(BitextEntry):
    """An entry whose files each hold whole rows, in one or two `languages`."""

    languages: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not self.codes:
            raise CematError(f"say what to take from {self.name!r}, as in `languages: [en, de]`.")
        if len(self.codes) > 2:
            raise CematError(f"`{self.key}:` takes one language or two. Write one entry per pair.")
        super().__post_init__()

    @property
    def asked(self) -> tuple[str, ...]:
        return self.languages

    @property
    def order(self) -> list[int]:
        """For each of a row's sides, its language's place in the recipe."""
        return [self.codes.index(code) for code in sorted(self.codes)]

    def find_sources(self, base: Path, warnings: list[str]) -> Iterable[Source]:
        paths = find_files(getattr(self, self.key), base)
        return [Source((path,), tuple(sorted(self.codes))) for path in paths]


@dataclass(frozen=True, kw_only=True)
class ColumnsEntry(RecordsEntry):
    """An entry of files whose rows have fields.

    columns: the field that holds each language, as a name or a number from 1.
    scores: the fields that hold scores, each under a name of the user's choice.
    """

    columns: dict[str, int | str] = field(default_factory=dict)
    scores: ScoreColumns = field(default_factory=dict)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.columns and set(self.names(self.columns)) != set(self.codes):
            raise CematError("`columns:` and `languages:` disagree. Give `columns:` alone.")
        places = list(self.columns.values())
        if len(set(places)) < len(places) or any(isinstance(p, int) and p < 1 for p in places):
            raise CematError("give each language a column of its own: a name, or a number from 1.")

    @property
    def asked(self) -> tuple[str, ...]:
        return self.languages or tuple(self.columns)

    @property
    def given_scores(self) -> ScoreColumns:
        return self.scores

    def parse_scores(self, fields: Sequence[object]) -> list[float]:
        """Return a row's scores, given the field of each."""
        try:
            return list(map(ScoreColumn.parse, self.scores.values(), fields))
        except ValueError as error:
            raise MalformedError(str(error)) from None

    @property
    def wanted(self) -> Wanted:
        column_of = dict(zip(self.names(self.columns), self.columns.values(), strict=True))
        return Wanted(self.asked, tuple(column_of[code] for code in self.codes if column_of))


class MalformedError(Exception):
    """The error for a record that cannot be parsed. Its message gives the cause and the remedy."""

    def __init__(self, message: str, texts: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.texts = texts


class SkippedError(Exception):
    """The signal that a record is no row, for a `reason` that is no fault of the file."""

    def __init__(self, reason: str, texts: Sequence[str] = ()) -> None:
        self.reason, self.texts = reason, texts


def parsed_records(
    reading: Reading,
    records: Iterable[tuple[int, T]],
    parse: Callable[[T], Sequence[str]],
    order: Sequence[int] = (),
    are_lines: bool = True,
    scores: Callable[[T], Sequence[float]] | None = None,
) -> Iterator[Rows]:
    """Yield the rows that `parse` makes of numbered records, and count those that it refuses.

    More than a few malformed records stop the job, as does any in a valid or test set.

    order: for each of a row's sides, its place among the texts that `parse` returns, if they
        are not in that order.
    are_lines: whether the records' numbers count them, as a table's do.
    scores: gives a record's scores, if the entry has any.
    """
    languages, limit = reading.source.languages, reading.limits.line_characters
    places = order or range(len(languages))
    damage, remaining = Damage(reason="malformed", count=0, first=0, cause=""), iter(records)
    while batch := list(islice(remaining, _BATCH_RECORDS)):
        rows, numbers, scored = [], [], []
        for number, record in batch:
            texts: Sequence[str] = ()
            try:
                if isinstance(record, str) and not record.strip(" "):
                    raise SkippedError("empty")
                texts = parse(record)
                own = scores(record) if scores else None
            except SkippedError as skipped:
                reading.drop(languages, skipped.reason, skipped.texts, number)
            except MalformedError as error:
                reading.drop(languages, "malformed", error.texts or texts or (str(record),), number)
                first = damage if damage.count else replace(damage, first=number, cause=str(error))
                damage = replace(first, count=damage.count + 1)
            else:
                if max(map(len, texts)) > limit:
                    reading.drop_too_long(languages, number)
                else:
                    rows.append(texts)
                    numbers.append(number)
                    scored += [own] if own else []
        damage = replace(damage, lines=batch[-1][0] if are_lines else damage.lines + len(batch))
        if rows:
            sides = [[row[place] for row in rows] for place in places]
            yield Rows(languages, sides, numbers, scores=scored)
    reading.report(damage)
