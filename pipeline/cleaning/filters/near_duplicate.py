"""The filter for rows that nearly repeat an earlier one."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from cemat.pipeline.cleaning.filters.filter import Criterion


@dataclass(frozen=True, kw_only=True)
class NearDuplicate(Criterion):
    """A filter that drops a row if an earlier one has nearly the same letters.

    It compares rows across the whole corpus, so it is a part of deduplication.

    min_similarity: the share of the two rows' runs of four letters that both have (Jaccard).
    """

    name: Literal["near_duplicate"] = "near_duplicate"
    min_similarity: Annotated[float, Field(ge=0.6, le=1)] = 0.8
