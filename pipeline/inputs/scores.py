"""Scores that come with the input, such as Bicleaner's or LASER's, and the cuts on them."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from cemat.common.errors import CematError
from cemat.common.settings import Settings
from cemat.pipeline.inputs.beside import lines_beside
from cemat.pipeline.inputs.paths import Paths
from cemat.pipeline.inputs.reading import Reading, Rows

# `1,250` is left out: it may be over a thousand.
_DECIMAL_COMMA = re.compile(r"-?(?:0,\d+|\d+,(?:\d\d?|\d{4,}))(?:[eE][-+]?\d+)?")
_MISSING = "", "na", "n/a", "null", "none"
_LARGEST = 3e38


@dataclass(frozen=True, kw_only=True)
class GivenScore(Settings):
    """The range that a training row's score must be in."""

    min_score: float | None = None
    max_score: float | None = None

    def __post_init__(self) -> None:
        if self.min_score is not None and self.excludes(self.min_score):
            raise CematError("`max_score` must be at least `min_score`.")

    def excludes(self, score: float) -> bool:
        """Say whether a score is out of range. A missing one is not."""
        is_low = self.min_score is not None and score < self.min_score
        return is_low or (self.max_score is not None and score > self.max_score)


@dataclass(frozen=True, kw_only=True)
class ScoreColumn(GivenScore):
    """A score in a field of each row. `column` is its name, or its number from 1."""

    column: Annotated[int, Field(ge=1)] | str


@dataclass(frozen=True, kw_only=True)
class ScoreFile(GivenScore):
    """A score in a `file` with a number on each line. Of a zip's member, the suffix is enough."""

    file: Paths


def _short_for(key: str, forms: Any) -> BeforeValidator:
    """Let a setting's value alone stand for the one `key` that it needs."""
    return BeforeValidator(lambda s: s if isinstance(s, Mapping) else {key: s}, forms)


_Name = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]{0,39}$")]
ScoreColumns = dict[_Name, Annotated[ScoreColumn, _short_for("column", ScoreColumn | int | str)]]
ScoreFiles = dict[_Name, Annotated[ScoreFile, _short_for("file", ScoreFile | str | list[str])]]


def parse_score(value: object) -> float:
    """Return a field's number, or NaN if it has none. Raise `ValueError` for anything else."""
    if (text := str(value).strip().strip('"')).lower() in _MISSING:
        return math.nan
    number = float(text.replace(",", ".") if _DECIMAL_COMMA.fullmatch(text) else text)
    return number if math.isnan(number) else max(-_LARGEST, min(number, _LARGEST))


def with_scores(batches: Iterator[Rows], reading: Reading, file: int) -> Iterator[Rows]:
    """Yield the rows with one more score each, from one of the source's files."""
    for rows, lines in lines_beside(batches, reading, file, "scores"):
        scores = []
        for number, line, others in zip(rows.lines, lines, rows.scores or repeat(()), strict=False):
            try:
                scores.append([*others, parse_score(line)])
            except ValueError:
                raise CematError(
                    f"{reading.source.paths[file]}:{number}: {line[:40]!r} is not a score. Write "
                    "one number, such as 0.75, on each line."
                ) from None
        yield rows._replace(scores=scores)


def within_range(
    batches: Iterator[Rows], scores: Mapping[str, GivenScore], reading: Reading
) -> Iterator[Rows]:
    """Yield the rows whose scores are missing or in range, and record the others as dropped."""

    def fault(values: Sequence[float]) -> str | None:
        given = zip(scores.items(), values, strict=True)
        return next((n for (n, s), v in given if s.excludes(v)), None)

    for rows in batches:
        faults = list(map(fault, rows.scores))
        for at, name in enumerate(faults):
            if name:
                texts = [side[at] for side in rows.texts]
                own = dict(zip(scores, rows.scores[at], strict=True))
                reading.drop(rows.languages, f"{name}_score", texts, rows.lines[at], scores=own)
        if not all(faults):
            yield rows.select([not name for name in faults])
