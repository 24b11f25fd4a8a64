"""Reading the links and scores that come with a corpus's rows."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, repeat
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, FiniteFloat

from cemat.common.errors import CematError
from cemat.common.lines import decode_lines, refuse_undecodable
from cemat.common.settings import Settings
from cemat.dictionaries.pharaoh import parse_links
from cemat.pipeline.inputs.paths import Paths
from cemat.pipeline.inputs.reading import Reading, Rows
from cemat.schemas.pairs import Languages

# What `stage: tokenized` keeps as a word.
TOKENIZED_WORD = re.compile("[^\x00-\x20\x7f-\x9f]+")
_MAY_BE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2},\d{3}")
_MISSING = "", "na", "n/a", "#n/a", "null", "none"
_LARGEST = 3e38


def lines_beside(
    batches: Iterator[Rows], reading: Reading, file: int, key: str
) -> Iterator[tuple[Rows, list[str]]]:
    """Yield each batch with its rows' lines in one more of the source's files.

    key: what the recipe calls that file.
    """
    path = reading.source.paths[file]
    lines = refuse_undecodable(decode_lines(reading.content(file), path), path)
    remedy = (
        f"`{key}:` needs a line for each line of {reading.source.paths[0]}, and a blank one for a "
        f"pair without {key}."
    )
    read = kept = 0
    for rows in batches:
        own = []
        for number in rows.lines:
            if (line := next(islice(lines, number - read - 1, None), None)) is None:
                raise CematError(f"{path}: has no line {number:,}. {remedy}")
            own.append(line)
            read, kept = number, kept + 1
        yield rows, own
    unread = (d.counts[why] for d in reading.drops.values() for why in ("encoding", "long_line"))
    total = kept + sum(unread)
    for number, line in enumerate(lines, read + 1):
        if number > total and line.strip():
            raise CematError(f"{path}:{number}: the corpus has only {total:,} lines. {remedy}")


def with_links(batches: Iterator[Rows], reading: Reading, order: Languages) -> Iterator[Rows]:
    """Yield the rows with their links, which are read from the source's last file.

    order: the languages as the recipe and the links have them. Rows have them alphabetically.
    """
    path = reading.source.paths[-1]
    step = 1 if order == reading.source.languages else -1
    for rows, lines in lines_beside(batches, reading, -1, "links"):
        links = []
        for number, line, *texts in zip(rows.lines, lines, *rows.texts[::step], strict=True):
            try:
                found = parse_links(
                    line, tuple(len(TOKENIZED_WORD.findall(t)) for t in texts), order
                )
            except CematError as error:
                raise CematError(f"{path}:{number}: {error}") from None
            links.append([word for link in found for word in link[::step]])
        yield rows._replace(links=links)


@dataclass(frozen=True, kw_only=True)
class GivenScore(Settings):
    """The range that a training row's score must be in.

    decimal_comma: `1,250` is under two.
    """

    min_score: FiniteFloat | None = None
    max_score: FiniteFloat | None = None
    decimal_comma: bool = False

    def __post_init__(self) -> None:
        if self.min_score is not None and self.excludes(self.min_score):
            raise CematError("`max_score` must be at least `min_score`.")

    def parse(self, field: object) -> float:
        """Return a field's number, or NaN if it has none. Raise `ValueError` for anything else."""
        if (text := str(field).strip().strip('"')).lower() in _MISSING:
            return math.nan
        if _MAY_BE_THOUSANDS.fullmatch(text) and not self.decimal_comma:
            raise ValueError(
                f"the comma of the score {text!r} may mark thousands. If it is a decimal comma, "
                "add `decimal_comma: true` to that score."
            )
        try:
            number = float(text.replace(",", "."))
        except ValueError:
            raise ValueError("a field is not a score such as 0.75. Check `scores:`.") from None
        return number if math.isnan(number) else max(-_LARGEST, min(number, _LARGEST))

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


def _plain_name(name: str) -> str:
    if not re.fullmatch("[a-z][a-z0-9_]{0,39}", name):
        raise ValueError(f"name the score {name!r} with lower-case letters, digits and `_`.")
    return name


_Name = Annotated[str, AfterValidator(_plain_name)]
ScoreColumns = dict[_Name, Annotated[ScoreColumn, _short_for("column", ScoreColumn | int | str)]]
ScoreFiles = dict[_Name, Annotated[ScoreFile, _short_for("file", ScoreFile | str | list[str])]]


def with_scores(
    batches: Iterator[Rows], reading: Reading, file: int, score: GivenScore
) -> Iterator[Rows]:
    """Yield the rows with one more score each, from one of the source's files."""
    for rows, lines in lines_beside(batches, reading, file, "scores"):
        scores = []
        for number, line, others in zip(rows.lines, lines, rows.scores or repeat(()), strict=False):
            try:
                scores.append([*others, score.parse(line)])
            except ValueError as error:
                raise CematError(f"{reading.source.paths[file]}:{number}: {error}") from None
        yield rows._replace(scores=scores)


def within_range(
    batches: Iterator[Rows], scores: Mapping[str, GivenScore], reading: Reading
) -> Iterator[Rows]:
    """Yield the rows whose scores are missing or in range, and record the others as dropped."""

    def fault(values: Sequence[float]) -> str | None:
        given = zip(scores.items(), values, strict=True)
        return next((n for (n, s), v in given if s.excludes(v)), None)

    blank = set(scores)
    for rows in batches:
        blank = blank and blank - {
            n for own in rows.scores for n, v in zip(scores, own, strict=True) if not math.isnan(v)
        }
        faults = list(map(fault, rows.scores))
        for at, name in enumerate(faults):
            if name:
                texts = [side[at] for side in rows.texts]
                own = dict(zip(scores, rows.scores[at], strict=True))
                reading.drop(rows.languages, f"{name}_score", texts, rows.lines[at], scores=own)
        if not all(faults):
            yield rows.select([not name for name in faults])
    reading.warnings += (
        f"{reading.name}: no row has the score {name!r}." for name in sorted(blank)
    )
