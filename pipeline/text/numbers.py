"""Telling whether a translation's number is its source's, however each writes it."""

import re
from collections.abc import Sequence

from cemat.schemas.pairs import base_language

NUMBER = re.compile(r"\d+(?:[.,:'’٫٬億亿万萬억만]\d+|\s\d{3}(?!\d))*")
_CLOCK = re.compile(r"\d:\d\d|\d ?[ap]\.? ?m\b", re.IGNORECASE)
_CONVERTED = re.compile(
    r"\d\W?(?:mph|miles?|f(?:oo|ee|)t|inch(?:es)?|yards?|acres?|pounds?|lbs?|gallons?|°F|degrees?)\b"
)
_HALF_DAY = re.compile(r"\d ?[ap]\.? ?m\b", re.IGNORECASE)
_MYRIADS = re.compile("[億亿万萬억만]|[mb]illion|lakh|crore", re.IGNORECASE)
# These count in ten thousands or in lakhs, so that 2 million is written with 200 or 20.
_OTHER_UNITS = re.compile("zh|yue|ja|ko|th|lo|km|my|hi|bn|gu|mr|ne|pa|ur|ta|te|kn|ml|or|si")


def has_measures(sentences: Sequence[str]) -> bool:
    """Say whether a pair has an English measure, which a translator may convert."""
    return any(map(_CONVERTED.search, sentences))


def leeway(sentences: Sequence[str], languages: Sequence[str]) -> tuple[bool, bool]:
    """Return what `readings` needs to know of a pair: `is_scaled` and `has_clock`."""
    is_scaled = any(_OTHER_UNITS.fullmatch(base_language(code)) for code in languages)
    return is_scaled, any(map(_CLOCK.search, sentences))


def value(number: str) -> tuple[str, ...]:
    """Return a number's groups of digits, without the separators of thousands."""
    whole = re.sub(r"(?<!\b0)\D(?=\d{3}(?!\d))", "", number)
    return tuple("".join(str(int(digit)) for digit in group) for group in re.findall(r"\d+", whole))


def have_one_value(
    numbers: Sequence[str], sentences: Sequence[str], languages: Sequence[str]
) -> bool:
    """Say whether two numbers are the same, allowing for 12-hour clocks and for myriads."""
    if value(numbers[0]) == value(numbers[1]):
        return True
    is_scaled, has_clock = leeway(sentences, languages)
    is_scaled &= any(map(_MYRIADS.search, sentences))
    has_clock &= any(map(_HALF_DAY.search, sentences))
    ours, theirs = (readings(number, is_scaled, has_clock) for number in numbers)
    return (is_scaled or has_clock) and any(way in theirs for way in ours)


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
