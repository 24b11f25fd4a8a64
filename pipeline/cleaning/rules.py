"""The length rules of cleaning, and the record of why each row is dropped."""

from collections.abc import Mapping, Sequence
from math import inf

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cemat.common.ragged import Array, Ragged
from cemat.pipeline.cleaning.settings import Cleaning
from cemat.schemas.lengths import MAX_SUBWORDS
from cemat.text.words import strings

# Without limits in subwords, these hold. The last is added to both sides of the ratio.
_MOST_WORDS, _MOST_LETTERS, _MOST_RATIO, _SLACK = 250, 1_500, 3, 4
# The letters that a character stands for, by its first byte: more for kana, Han and Hangul.
_LETTERS = np.repeat(np.array([1, 0, 1, 2, 3, 2, 1], np.uint8), [128, 64, 35, 1, 6, 4, 18])


def _letter_counts(lines: pa.StringArray) -> Array:
    """Return the length of each line, on a scale that is much the same for all scripts."""
    codes = np.frombuffer("".join(strings(lines)).encode(), np.uint8)
    return Ragged.from_lengths(_LETTERS[codes], pc.binary_length(lines).to_numpy()).sums()


def letter_faults(sides: Sequence[pa.StringArray], cleaning: Cleaning) -> dict[str, Array]:
    """Return, for each limit that is `auto`, a mask of the pairs whose text breaks it."""
    faults: dict[str, Array] = {}
    if "auto" not in (cleaning.max_length, cleaning.max_ratio):
        return faults
    shorter, longer = np.sort(list(map(_letter_counts, sides)), axis=0)
    if cleaning.max_length == "auto":
        words = np.max([pc.count_substring(side, " ").to_numpy() + 1 for side in sides], axis=0)
        faults["too_long"] = (words > _MOST_WORDS) | (longer > _MOST_LETTERS)
    if cleaning.max_ratio == "auto":
        faults["ratio"] = longer + _SLACK > _MOST_RATIO * (shorter + _SLACK)
    return faults


def subword_faults(subwords: Sequence[Array], cleaning: Cleaning) -> dict[str, Array]:
    """Return, for each limit in subwords, a mask of the rows that break it.

    subwords: each side's counts. As in the paper, monolingual text only must not be empty.
    """
    shorter, longer = np.min(subwords, axis=0), np.max(subwords, axis=0)
    if len(subwords) == 1:
        return {"empty": shorter == 0}
    longest = MAX_SUBWORDS if cleaning.max_length == "auto" else cleaning.max_length
    most_ratio = inf if cleaning.max_ratio == "auto" else cleaning.max_ratio or inf
    return {
        "empty": shorter == 0,
        "too_short": shorter < cleaning.min_length,
        "too_long": longer > longest,
        "ratio": longer / np.maximum(shorter, 1) > most_ratio,
    }


def kept_rows(reasons: pa.StringArray) -> Array:
    """Return the indices of the rows that are still kept.

    reasons: why each row is dropped, or null for a row that is kept.
    """
    return np.flatnonzero(reasons.is_null().to_numpy(zero_copy_only=False))


def add_faults(reasons: pa.StringArray, faults: Mapping[str, Array]) -> pa.StringArray:
    """Return `reasons` with each kept row dropped under the first rule that it breaks, if any.

    faults: for each rule, a mask over the kept rows, True where a row breaks the rule.
    """
    kept, rules = kept_rows(reasons), np.full(len(reasons), -1)
    for rule, faulty in reversed(list(enumerate(faults.values()))):
        rules[kept[faulty]] = rule
    new = pa.array(faults, pa.string()).take(pa.array(rules, mask=rules < 0))
    return reasons.fill_null(new)
