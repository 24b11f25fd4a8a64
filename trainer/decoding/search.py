"""The settings of decoding, which are the same whichever runtime holds the model."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, NamedTuple

from pydantic import Field

from cemat.common.errors import CematError
from cemat.common.settings import Count, Seed, Settings
from cemat.schemas.lengths import MAX_SUBWORDS

if TYPE_CHECKING:  # The command line reads the defaults here, and must start without numpy.
    from cemat.common.ragged import Array, Ragged

# A translation may be this many times as long as its source, plus a constant. The ratio is
# generous since, under a small vocabulary, one script may need far more pieces than another.
MAX_RATIO, _MAX_EXTRA = 3, 9
_MAX_BEAM = 5_000
# The settings of which a model may have its own defaults.
TUNED = "length_penalty", "min_ratio", "no_repeat_ngram"


class Hypothesis(NamedTuple):
    """A translation's subword ids, without its tag or `</s>`, and its score."""

    ids: list[int]
    score: float


@dataclass(frozen=True, kw_only=True, slots=True)
class Search(Settings):
    """The settings of beam search, sampling and non-autoregressive decoding.

    Lengths count subwords. `iterations` and `length_beam` are for non-autoregressive models.
    `mbr` is the number of samples for minimum Bayes risk decoding. `min_ratio` is the fewest
    subwords of a translation for each of its source's.
    """

    beam: Annotated[int, Field(ge=1, le=_MAX_BEAM)] = 5
    n_best: Annotated[int, Field(ge=1, le=1000)] = 1
    batch_size: Count = 64
    length_penalty: Annotated[float, Field(ge=0, le=5)] = 1.0
    min_length: Annotated[int, Field(ge=1, le=MAX_SUBWORDS)] = 1
    min_ratio: Annotated[float, Field(ge=0, le=MAX_RATIO)] | None = None
    max_length: Annotated[int, Field(ge=1, le=MAX_SUBWORDS)] | None = None
    no_repeat_ngram: Annotated[int, Field(ge=0, le=MAX_SUBWORDS)] = 0
    sample: bool = False
    temperature: Annotated[float, Field(ge=0.01, le=100)] = 1.0
    top_k: Count | None = None
    top_p: Annotated[float, Field(ge=0.0001, le=1)] = 1.0
    seed: Seed | None = None
    mbr: Annotated[int, Field(ge=2, le=256)] | None = None
    iterations: Annotated[int, Field(ge=1, le=1000)] = 10
    length_beam: Annotated[int, Field(ge=1, le=1000)] = 5

    def __post_init__(self) -> None:
        if not self.sample and (self.temperature, self.top_k, self.top_p) != (1, None, 1):
            raise CematError("temperature, top_k and top_p are for sampling. Turn `sample` on.")
        if self.max_length is not None and self.max_length < self.min_length:
            raise CematError(f"max_length must be at least min_length, which is {self.min_length}.")

    def longest(self, source_lengths: "Array") -> "Array":
        """Return the most subwords that the translation of each source may have."""
        least, most = self.max_length or self.min_length, self.max_length or MAX_SUBWORDS
        longest: Array = (source_lengths * MAX_RATIO + _MAX_EXTRA).clip(least, most)
        return longest

    def shortest(self, source_lengths: "Array") -> "Array":
        """Return the fewest subwords that the translation of each source may have."""
        by_ratio = (source_lengths * (self.min_ratio or 0)).astype(int)
        shortest: Array = by_ratio.clip(self.min_length, self.longest(source_lengths))
        return shortest


def batches_by_length(sources: "Ragged", size: int) -> Iterator["Array"]:
    """Yield the row numbers in batches of up to `size`, from the shortest rows to the longest."""
    order = sources.lengths.argsort(kind="stable")
    return (order[start : start + size] for start in range(0, len(order), size))
