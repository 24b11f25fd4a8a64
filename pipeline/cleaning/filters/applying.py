"""Calling a filter on batches of pairs, and checking what it answers."""

from collections.abc import Iterator, Sequence
from threading import Lock
from typing import Any

import numpy as np
import pyarrow as pa

from cemat.common.errors import CematError
from cemat.common.ragged import Array
from cemat.pipeline.cleaning.filters.filter import Criterion, Filter, Scorer
from cemat.pipeline.cleaning.filters.outside import code_version
from cemat.text.words import strings

_BATCH_ROWS = 1_000
_LOADED: dict[tuple[type, str], Any] = {}
_LOADING = Lock()
Sides = Sequence[pa.StringArray]


def set_up_once(rule: Criterion) -> Any:
    """Return what a filter's `set_up` has loaded in this worker, for all of its threads."""
    key = type(rule), repr((rule, code_version(rule)))
    with _LOADING:
        if key not in _LOADED:
            _LOADED[key] = rule.set_up()
    return _LOADED[key]


def dropped_by(rule: Filter, sides: Sides, languages: Sequence[str], loaded: Any) -> Array:
    """Return True for each pair that a filter drops."""
    answers = (rule.drops_batch(pairs, languages, loaded) for pairs in _batches(sides))
    return _checked(
        answers, sides, "b", f"The filter {rule.name!r} must give True or False"
    ).astype(bool)


def scored_by(rule: Scorer, sides: Sides, languages: Sequence[str], loaded: Any) -> Array:
    """Return each pair's score, as a finite float32 or NaN."""
    answers = (rule.scores(pairs, languages, loaded) for pairs in _batches(sides))
    scores = _checked(answers, sides, "iuf", f"The filter {rule.name!r} must give a number")
    return scores.astype(float).clip(-3e38, 3e38).astype(np.float32)


def _batches(sides: Sides) -> Iterator[list[tuple[str, ...]]]:
    for start in range(0, len(sides[0]), _BATCH_ROWS):
        yield list(zip(*(strings(side.slice(start, _BATCH_ROWS)) for side in sides), strict=True))


def _checked(answers: Iterator[Any], sides: Sides, kinds: str, fault: str) -> Array:
    """Join the batches' answers, refusing them unless each pair has one of these NumPy `kinds`."""
    parts, rows = list(map(np.asarray, answers)), range(len(sides[0]))
    for part, start in zip(parts, rows[::_BATCH_ROWS], strict=True):
        if part.shape != (len(rows[start:][:_BATCH_ROWS]),) or part.dtype.kind not in kinds:
            raise CematError(f"{fault} for each pair.")
    return np.concatenate(parts or [np.empty(0)])
