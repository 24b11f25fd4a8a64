"""The verdicts of `prepare` on a caller's rows, by the functions that its steps call."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from math import isnan
from threading import Lock

import pyarrow as pa

from cemat.pipeline.cleaning.duplicates import as_uint64_pairs, comparable, row_hashes
from cemat.pipeline.cleaning.filters.applying import scored_by, set_up_once
from cemat.pipeline.cleaning.rules import add_faults
from cemat.pipeline.cleaning.text_faults import has_long_word, text_faults
from cemat.pipeline.inputs.reading import on_one_line
from cemat.pipeline.rows.fields import TextRow
from cemat.pipeline.rows.rules import RowRules
from cemat.schemas.rows import SCORES

# A row, after the time of its event in microseconds.
TimedRow = tuple[int, TextRow]
# A worker's threads take turns with what a filter has loaded, since it may not be safe to share.
_SCORING = Lock()


def judge_rows(rows: Sequence[TextRow], rules: RowRules) -> list[TextRow]:
    """Return each row with its hash, and with the first rule that its text breaks."""
    normalized = _normalized(rows, rules)
    sides = [comparable(lines, is_raw=True) for lines in normalized]
    is_long = has_long_word(normalized, rules.limits.word_characters)
    reasons = text_faults(sides, is_long, rules.languages, rules.cleaning).to_pylist()
    return [
        row._replace(reason=reason, digest=halves.tobytes())
        for row, reason, halves in zip(
            rows, reasons, as_uint64_pairs(row_hashes(sides)), strict=True
        )
    ]


def keep_one(copies: Iterable[TimedRow]) -> Iterator[TimedRow]:
    """Yield rows of the same text, all but one of them as duplicates.

    The earliest is kept, and of those the one whose fields sort first, so their order is no matter.
    """
    remaining = iter(copies)
    first = next(remaining)
    for other in remaining:
        first, (time, row) = sorted((first, other), key=_precedence)
        yield time, row._replace(reason="duplicate")
    yield first


def _precedence(timed: TimedRow) -> tuple[int, list[str]]:
    return timed[0], sorted(map(repr, timed[1].fields.items()))


def score_rows(rows: Sequence[TextRow], rules: RowRules) -> list[TextRow]:
    """Return each row with its `scores`, and with the first filter whose cut it misses.

    The scores join any that the row came with. None stands for no score.
    """
    sides = [comparable(lines, is_raw=True) for lines in _normalized(rows, rules)]
    scores = {}
    for rule in rules.cleaning.scorers:
        uncut = replace(rule, min_score=None)
        with _SCORING:
            scores[rule.name] = scored_by(uncut, sides, rules.languages, set_up_once(uncut))
    faults = {name: scores[name] < cut for name, cut in rules.cleaning.cuts.items()}
    reasons = add_faults(pa.nulls(len(rows), pa.string()), faults).to_pylist()

    def scored(number: int, row: TextRow) -> TextRow:
        new = {name: None if isnan(s[number]) else float(s[number]) for name, s in scores.items()}
        given = row.fields.get(SCORES)
        merged = {**given, **new} if isinstance(given, Mapping) else new
        return row._replace(fields=row.fields | {SCORES: merged}, reason=reasons[number])

    return [scored(number, row) for number, row in enumerate(rows)]


def _normalized(rows: Sequence[TextRow], rules: RowRules) -> list[pa.StringArray]:
    sides = zip(*(row.texts for row in rows), strict=True)
    return [
        tokenizer.normalizer(language)(pa.array(map(on_one_line, lines), pa.string()))
        for lines, language, tokenizer in zip(sides, rules.languages, rules.tokenizers, strict=True)
    ]
