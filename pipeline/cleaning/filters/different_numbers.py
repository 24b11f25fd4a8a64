"""The filter for pairs whose numbers disagree."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from cemat.common.settings import Count
from cemat.pipeline.cleaning.filters.filter import Filter
from cemat.schemas.pairs import base_language

_NUMBER = re.compile(r"\d+(?:[.,:'’٫٬億亿万萬억만]\d+|\s\d{3}(?!\d))*")
_CLOCK = re.compile(r"\d:\d\d|\d ?[ap]\.? ?m\b", re.IGNORECASE)
_CONVERTED = re.compile(
    r"\d\W?(?:mph|miles?|f(?:oo|ee|)t|inch(?:es)?|yards?|acres?|pounds?|lbs?|gallons?|°F|degrees?)\b"
)
# These count in ten thousands or in lakhs, so that 2 million is written with 200 or 20.
_OTHER_UNITS = re.compile("zh|yue|ja|ko|th|lo|km|my|hi|bn|gu|mr|ne|pa|ur|ta|te|kn|ml|or|si")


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
        if any(map(_CONVERTED.search, sentences)):
            return False
        is_scaled = any(_OTHER_UNITS.fullmatch(base_language(code)) for code in languages)
        has_clock = any(map(_CLOCK.search, sentences))
        sides = [
            [n for n in _NUMBER.findall(s) if sum(map(str.isdecimal, n)) >= self.min_digits]
            for s in sentences
        ]
        ways = [[readings(number, is_scaled, has_clock) for number in side] for side in sides]
        known = [{digits for own in side for way in own for digits in way} for side in ways]
        return all(
            any(not any(way <= theirs for way in own) for own in ours)
            for ours, theirs in zip(ways, known[::-1], strict=True)
        )


def readings(number: str, is_scaled: bool, has_clock: bool) -> list[set[str]]:
    """List the ways in which a translation may write a number, each as the digits that it needs.

    is_scaled: zeros at its end may have become a word.
    has_clock: it may be an hour.
    """
    groups = ["".join(str(int(digit)) for digit in group) for group in re.findall(r"\d+", number)]
    whole = "".join(groups).lstrip("0")
    found = [whole, whole.rstrip("0") if is_scaled or len(whole) > 5 else whole]
    if len(groups) > 1 and not groups[-1].strip("0"):  # 300 thousand, or 12 for 12.00
        found.append(whole[: -len(groups[-1])])
    if re.fullmatch("(?:19|20)[1-9]0", whole):  # the 30s
        found.append(whole[2:])
    if has_clock and len(groups[0]) <= 2:
        found.append(str(int(groups[0]) % 12))
    # The parts of a date or a time may stand apart.
    has_parts = has_clock or ":" in number or (len(groups) > 2 and len(groups[1]) < 3)
    parts = [{group.lstrip("0") for group in groups}] if has_parts else []
    return [{digits} for digits in found] + parts
