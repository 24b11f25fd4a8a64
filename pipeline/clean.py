"""The settings of cleaning, and the bookkeeping of why each row is dropped."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import inf

import numpy as np
import pyarrow as pa

from cemat.pipeline.filters import FILTERS
from cemat.schemas.errors import CematError, suggest
from cemat.schemas.ragged import Array
from cemat.schemas.search import MAX_SUBWORDS
from cemat.schemas.settings import check_range


@dataclass(frozen=True, kw_only=True, slots=True)
class Cleaning:
    """Lengths are limits on training pairs, in subwords. The paper's ratio is 1.5.

    max_paired_length: takes the place of `max_length` in a task within one language.
    """

    min_length: int = 1
    max_length: int = 250
    max_paired_length: int = MAX_SUBWORDS
    max_ratio: float | None = 3.0
    deduplicate: bool = True
    remove_valid_and_test: bool = True
    filters: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        check_range(self, 1, inf, "min_length", "max_ratio")
        check_range(self, self.min_length, inf, "max_length", "max_paired_length")
        for name in self.filters:
            if name not in FILTERS:
                raise CematError(f"{name!r} is not a filter. {suggest(name, FILTERS)}")

    def within_one_language(self) -> "Cleaning":
        """An article is long, and its headline short."""
        return replace(self, max_length=self.max_paired_length, max_ratio=None)


@dataclass(frozen=True, kw_only=True, slots=True)
class Limits:
    """Far above real text. They bound the time and memory that a broken file can take."""

    line_characters: int = 1_000_000
    word_characters: int = 10_000
    record_bytes: int = 10_000_000
    expansion: int = 200

    def __post_init__(self) -> None:
        check_range(self, 1, 10_000_000, "line_characters", "word_characters")
        check_range(self, 1, inf, "record_bytes", "expansion")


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


def kept_rows(reasons: pa.StringArray) -> Array:
    """`reasons` says why each row is dropped, and is null for a row that is kept."""
    return np.flatnonzero(reasons.is_null().to_numpy(zero_copy_only=False))


def add_faults(reasons: pa.StringArray, faults: Mapping[str, Array]) -> pa.StringArray:
    """Drop each row that is still kept under the first rule that it breaks.

    faults: for each rule, True where a kept row breaks it.
    """
    kept, rules = kept_rows(reasons), np.full(len(reasons), -1)
    for rule, faulty in reversed(list(enumerate(faults.values()))):
        rules[kept[faulty]] = rule
    new = pa.array(faults, pa.string()).take(pa.array(rules, mask=rules < 0))
    return reasons.fill_null(new)
