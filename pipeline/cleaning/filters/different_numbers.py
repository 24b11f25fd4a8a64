"""The filter for pairs whose numbers disagree."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from cemat.common.settings import Count
from cemat.pipeline.cleaning.filters.filter import Filter
from cemat.pipeline.text.numbers import NUMBER, has_measures, leeway, readings


@dataclass(frozen=True, kw_only=True)
class DifferentNumbers(Filter):
    """A filter that drops a pair if each side has a number that the other lacks.

    A number on one side alone is no fault, since the other may spell it out. A pair with
    English measures is kept, since translators convert them.

    min_digits: shorter numbers are no fault either.
    """

    name: Literal["different_numbers"] = "different_numbers"
    min_digits: Count = 1

    def drops(self, sentences: Sequence[str], languages: Sequence[str]) -> bool:
        if has_measures(sentences):
            return False
        is_scaled, has_clock = leeway(sentences, languages)
        sides = [
            [n for n in NUMBER.findall(s) if sum(map(str.isdecimal, n)) >= self.min_digits]
            for s in sentences
        ]
        ways = [[readings(number, is_scaled, has_clock) for number in side] for side in sides]
        known = [{digits for own in side for way in own for digits in way} for side in ways]
        return all(
            any(not any(way <= theirs for way in own) for own in ours)
            for ours, theirs in zip(ways, known[::-1], strict=True)
        )
