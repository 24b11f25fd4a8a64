"""Which rows of training data are dropped, and why."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import inf

import numpy as np

from cemat.schemas.ragged import Array
from cemat.schemas.settings import check_range


@dataclass(frozen=True, kw_only=True, slots=True)
class Cleaning:
    """Limits on parallel training data, in subwords. The paper's ratio is 1.5."""

    min_length: int = 1
    max_length: int = 250
    max_ratio: float | None = 3.0

    def __post_init__(self) -> None:
        check_range(self, 1, inf, "min_length", "max_ratio")
        check_range(self, self.min_length, inf, "max_length")


def length_faults(lengths: Sequence[Array], cleaning: Cleaning) -> dict[str, Array]:
    """True where a row breaks each rule, given each side's subword counts.

    As in the paper, monolingual text has no limits.
    """
    shorter, longer = np.min(lengths, axis=0), np.max(lengths, axis=0)
    faults = {"empty": shorter == 0}
    if len(lengths) == 2:
        faults["too_short"] = shorter < cleaning.min_length
        faults["too_long"] = longer > cleaning.max_length
        faults["ratio"] = longer / np.maximum(shorter, 1) > (cleaning.max_ratio or inf)
    return faults


def apply_faults(faults: Mapping[str, Array], rows: int) -> tuple[Array, dict[str, int]]:
    """The rows to keep, and a count of the others, each under the first rule that it breaks."""
    keep, dropped = np.ones(rows, bool), {}
    for reason, faulty in faults.items():
        if count := int((keep & faulty).sum()):
            dropped[reason] = count
        keep &= ~faulty
    return np.flatnonzero(keep), dropped
