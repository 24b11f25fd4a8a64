"""The recipe's `cleaning:` and `limits:`."""

from dataclasses import asdict, dataclass, replace
from typing import Annotated, Any, Literal

from pydantic import Field

from cemat.common.errors import CematError
from cemat.common.settings import Count, Settings
from cemat.pipeline.cleaning.filters.filter import Filter, Scorer
from cemat.pipeline.cleaning.filters.misaligned import Misaligned
from cemat.pipeline.cleaning.filters.near_duplicate import NearDuplicate
from cemat.pipeline.cleaning.filters.registry import FILTERS, AnyFilter
from cemat.pipeline.cleaning.filters.wrong_language import WrongLanguage
from cemat.schemas.lengths import MAX_SUBWORDS

_RULES = "duplicate", "empty", "over_cap", "ratio", "too_long", "too_short", "valid_or_test"


@dataclass(frozen=True, kw_only=True, slots=True)
class Cleaning(Settings):
    """The settings that decide which training rows are dropped.

    Numbers count subwords, and `auto` goes by the text itself. The paper's `max_ratio` is 1.5.

    max_paired_length: takes the place of `max_length` in a task within one language.
    keep_dropped: write every dropped row beside the shards, and not only a few samples.
    """

    min_length: Count = 1
    max_length: Count | Literal["auto"] = "auto"
    max_paired_length: Count = MAX_SUBWORDS
    max_ratio: Annotated[float, Field(ge=1)] | Literal["auto"] | None = "auto"
    deduplicate: bool = True
    remove_valid_and_test: bool = True
    filters: tuple[AnyFilter, ...] = ()
    keep_dropped: bool = False

    def __post_init__(self) -> None:
        longest = MAX_SUBWORDS if self.max_length == "auto" else self.max_length
        if self.min_length > min(longest, self.max_paired_length):
            raise CematError("max_length and max_paired_length must be at least min_length.")
        for rule in self.filters:
            if rule.name in _RULES or not isinstance(rule, FILTERS.get(rule.name, object)):
                raise CematError(
                    f"a filter is named {rule.name!r}, as one of cemat's rules is. Rename it."
                )
        names = [rule.name for rule in self.filters if not isinstance(rule, Filter)]
        for name in names:
            if names.count(name) > 1:
                raise CematError(f"`filters:` has `{name}` twice. Keep one.")

    @property
    def text_filters(self) -> tuple[Filter, ...]:
        """The filters that judge a pair by its text alone, and give no score."""
        return tuple(rule for rule in self.filters if isinstance(rule, Filter))

    @property
    def scorers(self) -> tuple[Scorer, ...]:
        """The filters that score a pair by its text alone."""
        return tuple(rule for rule in self.filters if isinstance(rule, Scorer))

    @property
    def cuts(self) -> dict[str, float]:
        """The least score that each of the `scorers` keeps, if it has one."""
        return {rule.name: rule.min_score for rule in self.scorers if rule.min_score is not None}

    @property
    def near_duplicate(self) -> NearDuplicate | None:
        """The filter that is a part of deduplication, if it is asked for."""
        return next((rule for rule in self.filters if isinstance(rule, NearDuplicate)), None)

    @property
    def misaligned(self) -> Misaligned | None:
        """The filter that needs the aligner, if it is asked for."""
        return next((rule for rule in self.filters if isinstance(rule, Misaligned)), None)

    @property
    def identifies_languages(self) -> bool:
        """Whether the filter that needs the language identifier is asked for."""
        return any(isinstance(rule, WrongLanguage) for rule in self.filters)

    def recorded(self) -> dict[str, Any]:
        """Return the settings that the manifest shows, with each filter's own under its name."""
        by_filter = {
            f"{rule.name}.{key}": str(value)
            for rule in self.filters
            for key, value in asdict(rule).items()
            if key != "name"
        }
        shown = {key: value for key, value in asdict(self).items() if key != "keep_dropped"}
        return shown | {"filters": " ".join(rule.name for rule in self.filters)} | by_filter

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
