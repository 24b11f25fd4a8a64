"""How much regularization a run needs, by how often it passes over its data."""

from math import log2

# Up to so many passes, each kind of noise only slows learning down.
_WITHOUT_RECOMBINING, _WITHOUT_DROPOUT, _RECOMBINING_ALONE = 3, 6, 48


def suitable_dropout(passes: float, is_recombined: bool) -> float:
    """Return the dropout for a run that reads each training row so many times."""
    return _rising(passes / (_RECOMBINING_ALONE if is_recombined else _WITHOUT_DROPOUT), 0.06, 0.3)


def suitable_recombination(passes: float) -> dict[str, float]:
    """Return the settings of `at` for a run that reads each linked pair so many times.

    The last few passes, up to a third of the run, read the pairs as they were written.
    """
    excess = passes / _WITHOUT_RECOMBINING
    return {
        "substitution": _rising(excess, 0.11, 0.4),
        "crossover": _rising(excess, 0.35, 1),
        "recombine_until": round(1 - 1 / max(excess, 3), 2),
    }


def _rising(excess: float, per_doubling: float, most: float) -> float:
    return round(min(per_doubling * log2(max(excess, 1)), most), 2)
