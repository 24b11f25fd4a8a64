"""The filter for pairs whose sides do not translate each other."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from cemat.common.ragged import Array
from cemat.pipeline.cleaning.filters.different_numbers import DifferentNumbers
from cemat.pipeline.cleaning.filters.filter import Criterion

# Two pages from one template have the same words, and differ only in their numbers.
_IF_NUMBERS_DIFFER = 0.4


@dataclass(frozen=True, kw_only=True)
class Misaligned(Criterion):
    """A filter that drops a pair if the statistical aligner can account for few of its words.

    It needs the trained aligner, so it is applied after all the other rules.

    min_score: from 0, which drops nothing and only keeps the scores, to 1.
    """

    name: Literal["misaligned"] = "misaligned"
    min_score: Annotated[float, Field(ge=0, le=1)] = 0.18


def alignment_scores(
    support: Array, pairs: Iterable[Sequence[str]], languages: Sequence[str]
) -> Array:
    """Score each pair from 0 to 1, given the aligner's `support` for it."""
    differ = DifferentNumbers().drops_batch(list(pairs), languages, None)
    return np.where(differ, _IF_NUMBERS_DIFFER * support, support).astype(np.float32)
