"""The filter for pairs whose numbers disagree."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from cemat.common.settings import Count
from cemat.pipeline.cleaning.filters.filter import Filter
from cemat.text.numbers import different_numbers

_MEASURE = re.compile(
    r"\d\W?(?:mph|miles?|f(?:oo|ee|)t|inch(?:es)?|yards?|acres?|pounds?|lbs?|gallons?|°F|degrees?)\b"
)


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
        if any(map(_MEASURE.search, sentences)):
            return False
        return all(
            any(sum(map(str.isdecimal, number)) >= self.min_digits for number in side)
            for side in different_numbers(sentences, languages)
        )
