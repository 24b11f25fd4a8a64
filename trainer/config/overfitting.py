"""How much regularization a run needs, by how often it passes over its data."""

from math import log2

# Up to so many passes, dropout only slows learning down.
_FREE_PASSES = 6
_PER_DOUBLING, _MOST = 0.06, 0.3


def suitable_dropout(passes: float) -> float:
    """Return the dropout for a run that reads each training row so many times."""
    return round(min(_PER_DOUBLING * log2(max(passes / _FREE_PASSES, 1)), _MOST), 2)
