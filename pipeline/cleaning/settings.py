"""The recipe's `cleaning:` and `limits:`."""

from dataclasses import asdict, dataclass, replace
from typing import Annotated, Any

from pydantic import Field

from cemat.common.errors import CematError
from cemat.common.settings import Count, Settings
from cemat.pipeline.cleaning.filters.filter import Filter
from cemat.pipeline.cleaning.filters.misaligned import Misaligned
from cemat.pipeline.cleaning.filters.registry import AnyFilter
from cemat.schemas.lengths import MAX_SUBWORDS


@dataclass(frozen=True, kw_only=True, slots=True)
class Cleaning(Settings):
    """The settings that decide which training rows are dropped.

    Lengths count subwords. The paper's `max_ratio` is 1.5.

    max_paired_length: takes the place of `max_length` in a task within one language.
    """

    min_length: Count = 1
    max_length: Count = 250
    max_paired_length: Count = MAX_SUBWORDS
    max_ratio: Annotated[float, Field(ge=1)] | None = 3.0
    deduplicate: bool = True
    remove_valid_and_test: bool = True
    filters: tuple[AnyFilter, ...] = ()

    def __post_init__(self) -> None:
        if self.min_length > min(self.max_length, self.max_paired_length):
            raise CematError("max_length and max_paired_length must be at least min_length.")
        if len(self.filters) > len(self.text_filters) + 1:
            raise CematError("`filters:` has `misaligned` twice. Keep one.")

    @property
    def text_filters(self) -> tuple[Filter, ...]:
        """The filters that need only a pair's text."""
        return tuple(each for each in self.filters if not isinstance(each, Misaligned))

    @property
    def misaligned(self) -> Misaligned | None:
        """The filter that needs the aligner, if it is asked for."""
        return next((each for each in self.filters if isinstance(each, Misaligned)), None)

    def recorded(self) -> dict[str, Any]:
        """Return the settings that the manifest shows, with each filter's own under its name."""
        own = {
            f"{each.name}.{key}": str(value)
            for each in self.filters
            for key, value in asdict(each).items()
            if key != "name"
        }
        return asdict(self) | {"filters": " ".join(each.name for each in self.filters)} | own

    def within_one_language(self) -> "Cleaning":
        """Return the rules for a task such as summarizing, whose sides differ much in length."""
        return replace(self, max_length=self.max_paired_length, max_ratio=None)


@dataclass(frozen=True, kw_only=True, slots=True)
class Limits(Settings):
    """Bounds on the time and memory that a broken file can take.

    Real text stays far below them.

    expansion: how many times its own size a compressed file may unpack to.
    """

    line_characters: Annotated[int, Field(ge=1, le=10_000_000)] = 1_000_000
    word_characters: Annotated[int, Field(ge=1, le=10_000_000)] = 10_000
    record_bytes: Count = 10_000_000
    expansion: Count = 200
