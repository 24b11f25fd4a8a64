"""The filter for pairs whose sides do not translate each other."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from cemat.common.errors import CematError
from cemat.common.ragged import Array
from cemat.pipeline.cleaning.filters.different_numbers import DifferentNumbers
from cemat.pipeline.cleaning.filters.filter import Criterion

# Two pages from one template have the same words, and differ only in their numbers.
_IF_NUMBERS_DIFFER = 0.4
# Where the aligner knows the languages less well, the best pairs score lower, and good ones too.
_USUAL_CUT, _OF_BEST_SQUARED, _BEST = 0.18, 0.4, 0.9
# A side whose words are this many times their usual length has lost its spaces.
_RUN_TOGETHER = 1.7


@dataclass(frozen=True, kw_only=True)
class Misaligned(Criterion):
    """A filter that drops a pair if the statistical aligner can account for few of its words.

    It needs the trained aligner, so it is applied after all the other rules.

    min_score: from 0, which drops nothing and only keeps the scores, to 1.
    keep: the share of each language pair's rows to keep, in place of a score.
    """

    name: Literal["misaligned"] = "misaligned"
    min_score: Annotated[float, Field(ge=0, le=1)] | None = None
    keep: Annotated[float, Field(gt=0, le=1)] | None = None

    def __post_init__(self) -> None:
        if self.min_score is not None and self.keep:
            raise CematError("give only one of `min_score:` and `keep:`.")

    def cut(self, sample: Array) -> float:
        """Return the least score to keep, given an even `sample` of a language pair's scores."""
        if self.min_score is not None or self.keep == 1 or not len(sample):
            return self.min_score or 0
        if self.keep:
            return float(np.quantile(sample, 1 - self.keep, method="nearest"))
        return min(_USUAL_CUT, _OF_BEST_SQUARED * float(np.quantile(sample, _BEST)) ** 2)


def _runs_together(lines: Sequence[str]) -> Array:
    """Return True for each line of several words that are far longer than in most lines."""
    words = np.array([line.count(" ") + 1 for line in lines])
    lengths = np.array(list(map(len, lines))) / words
    is_run_together: Array = (lengths > _RUN_TOGETHER * np.median(lengths)) & (words > 2)
    return is_run_together


def alignment_scores(
    support: Array, sides: Sequence[Sequence[str]], languages: Sequence[str]
) -> Array:
    """Score each pair from 0 to 1, given the aligner's `support` for it and each side's words.

    It cannot judge words that run together on one side, so their row has the usual support.
    """
    is_unjudged = np.logical_xor(*map(_runs_together, sides))
    support = np.where(is_unjudged, np.maximum(support, np.median(support)), support)
    differ = DifferentNumbers().drops_batch(list(zip(*sides, strict=True)), languages, None)
    return np.where(differ, _IF_NUMBERS_DIFFER * support, support).astype(np.float32)
