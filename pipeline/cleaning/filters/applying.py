"""Calling a filter on batches of pairs, and checking what it answers."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from cemat.common.errors import CematError
from cemat.common.ragged import Array
from cemat.pipeline.cleaning.filters.filter import Criterion, Filter, Scorer
from cemat.pipeline.text.words import strings

_BATCH_ROWS = 1_000
_LOADED: dict[tuple[type, str], Any] = {}
Sides = Sequence[pa.StringArray]


def set_up_once(rule: Criterion) -> Any:
    """Return what a filter's `set_up` has loaded in this worker."""
    if (key := (type(rule), repr(rule))) not in _LOADED:
        _LOADED[key] = rule.set_up()
    return _LOADED[key]


def dropped_by(rule: Filter, sides: Sides, languages: Sequence[str]) -> Array:
    """Return True for each pair that a filter drops."""
    found = _answers(rule.drops_batch, sides, languages, set_up_once(rule), "b")
    return _joined(found, bool, f"The filter {rule.name!r} must give True or False for each pair.")


def scored_by(rule: Scorer, sides: Sides, languages: Sequence[str], loaded: Any) -> Array:
    """Return each pair's score, as float32."""
    found = _answers(rule.scores, sides, languages, loaded, "iuf")
    return _joined(found, np.float32, f"The filter {rule.name!r} must give a number for each pair.")


def _answers(
    judge: Callable[..., Any], sides: Sides, languages: Sequence[str], loaded: Any, kinds: str
) -> Iterator[Array | None]:
    """Yield each batch's answers, or None unless each pair has one of these NumPy `kinds`."""
    for start in range(0, len(sides[0]), _BATCH_ROWS):
        pairs = list(zip(*(strings(s.slice(start, _BATCH_ROWS)) for s in sides), strict=True))
        answers = np.asarray(judge(pairs, languages, loaded))
        yield answers if answers.shape == (len(pairs),) and answers.dtype.kind in kinds else None


def _joined(batches: Iterator[Array | None], kind: type, fault: str) -> Array:
    parts: list[Array] = [np.empty(0, kind)]
    for answers in batches:
        if answers is None:
            raise CematError(fault)
        parts.append(answers.astype(kind))
    return np.concatenate(parts)
