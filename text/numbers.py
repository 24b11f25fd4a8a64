"""Comparing the numbers of a text and its translation by value, in each language's notation."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import cache
from typing import NamedTuple

import regex

from cemat.common.icu import formatted, notation_of

# People type Burmese's zero for a letter that looks like it.
_NUMBER = regex.compile(
    r"""(?P<minus>(?<![^\s\p{Cf}(\[:=≈~"“„«\p{Han}\p{Hiragana}\p{Katakana}]\p{Cf}?|\d[\s\p{Lo}])
        [-−–]\p{Cf}?\p{Sc}?)?
    (?P<digits>(?:\d{1,3}\ ?)?[¼-¾⅐-⅞]|\d{1,3}\s[1-7]/[2348](?![\d/])
        |(?:(?<![^\s(\[\p{Sc}\p{Pd}])[.,])?(?!၀\p{L}|၀\p{M})\d{1,30}
        (?:(?:[.,:/⁄'’٫٬．^×]|\*\*?)\d{1,30}|(?<!\d{4})\s\d{3}(?!\d)){0,30})""",
    regex.VERBOSE,
)
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(?P<group>[.,'’ ])(?:\d{2,3}(?P=group))*\d{3}")
_SIGNS = str.maketrans("٫٬⁄٪", ".'/%")
# A time, a span of years, or numbers that only look like one.
_COMPOUND = re.compile(r"\d\d?\.[0-5]\d|\d{3,}/\d+|\d+(?: \d+)+")
_CLOCK = re.compile(r"\d\d?(?::\d\d(?! ?a\.? ?m\b)|(?:\.\d\d)? ?p\.? ?m\b)", re.IGNORECASE)
_DECADE = regex.compile(r"(?:19|20)[1-9]0[-'’]?\p{L}")
_UNITS = {"%": "unit/percent", "$": "currency/USD", "€": "currency/EUR", "£": "currency/GBP"}
# What ICU does not list.
_SCALES = {"k": 3, "m": 6, "bn": 9, "千": 3, "百万": 6, "千万": 7, "백만": 6, "천만": 7}
# A language in which ICU writes 2,000,000 like this writes it in no other way.
_PLAIN_MILLION = regex.compile(
    r"\d+(?:\s[\p{Latin}\p{Cyrillic}\p{Arabic}\p{Hebrew}\p{Georgian}]+|[万萬만])"
)


class Number(NamedTuple):
    """A number as it is written, with the values that it may have.

    parts: those of a date or a time, which a translation may write apart.
    is_time: it may be on the other clock in a translation, as 7 p.m. is 19.
    """

    text: str
    values: Sequence[Decimal | str]
    parts: Sequence[Decimal] = ()
    is_time: bool = False


def _value(digits: str, decimal: str) -> Decimal | None:
    """Read digits whose decimal sign is `decimal`, if they are a number that way."""
    whole, _, fraction = digits.partition(decimal)
    if (_THOUSANDS.fullmatch(whole) or f"0{whole}".isdecimal()) and f"0{fraction}".isdecimal():
        return Decimal(f"{''.join(filter(str.isdecimal, whole))}.{fraction}")
    return None


def _values(digits: str, language: str) -> list[Decimal]:
    """Read digits in a language's notation or, if they are no number in that, in the other."""
    if slashed := re.fullmatch(r"(?:(\d+) +)?(\d+)/(0*[1-9]\d*)", digits):
        as_decimal = [Decimal(f"{slashed[2]}.{slashed[3]}")] if language == "fa" else []
        return [int(slashed[1] or 0) + Decimal(slashed[2]) / Decimal(slashed[3]), *as_decimal]
    values = {sign: value for sign in ".," if (value := _value(digits, sign)) is not None}
    notation = notation_of(language)
    decimal = notation.decimal.translate(_SIGNS) if notation else ""
    return [values[decimal]] if decimal in values else list(values.values())


@cache
def _scales(language: str) -> tuple[regex.Pattern[str], dict[str, int], list[int]]:
    """Return a pattern for a language's words such as "million", and the factor of each.

    With them come the factors that a number may have by a word which the pattern lacks.
    """
    factors = {word: 10**power for word, power in _SCALES.items()}
    for form in ("compact-short", "compact-long"):
        for value in (digit * 10**power for power in range(3, 13) for digit in (1, 2, 5)):
            if found := re.fullmatch(r"(\d+)\s?(\D+?)\.?", formatted(value, form, language)):
                word = found[2].casefold()
                # A long word may be inflected.
                factors.setdefault(word[:-1] if len(word) > 5 else word, value // int(found[1]))
    ending = r"(?:(?<=\w{5}|[\p{Han}\p{Hangul}\p{Thai}])|\b)"
    pattern = regex.compile(rf"[\s-]?(\L<words>){ending}", regex.I, words=list(factors))
    is_plain = _PLAIN_MILLION.fullmatch(formatted(2e6, "compact-long", language))
    return pattern, factors, [1] if is_plain else [1, 10**6, 10**9]


def numbers_in(text: str, language: str) -> Iterator[Number]:
    """Yield a text's numbers, each with its sign and with a word such as "million" after it."""
    myriads = Decimal(0)
    for found in _NUMBER.finditer(text):
        digits = re.sub(r"(?<=\d)(?=[¼-¾⅐-⅞])", " ", found["digits"])
        digits = unicodedata.normalize("NFKC", digits).translate(_SIGNS)
        digits = re.sub(r"\d", lambda digit: str(int(digit[0])), digits)
        bare, (scale_word, scales, factors) = _values(digits, language), _scales(language)
        if scale := scale_word.match(text, found.end()):
            word = scale[1].casefold()
            # A lone letter may also be something else, such as metres.
            factors = [scales.get(word, 1), *[1] * (len(word.encode()) == 1)]
            # Myriads add up, as in 1億2000万.
            if bare and regex.match(r"[\p{Han}\p{Hangul}] ?\d", text, pos=scale.end() - 1):
                myriads += bare[0] * factors[0]
                continue
        sign = -1 if found["minus"] else 1
        values = [sign * (myriads + value * factor) for factor in factors for value in bare]
        if _DECADE.match(text, found.start()):  # the 30s
            values.append(Decimal(digits[2:]))
        is_compound = _COMPOUND.fullmatch(digits) or not (bare or re.search("[*^×]", digits))
        parts = re.findall(r"\d+", re.sub(r"[.:]00$", "", digits)) if is_compound else []
        is_time = bool(_CLOCK.match(text, found.start()))
        yield Number(found[0], values or [digits], list(map(Decimal, parts)), is_time)
        myriads = Decimal(0)


def _unmatched(ours: Sequence[Number], theirs: Sequence[Number]) -> list[list[Number]]:
    """Pair off the numbers that share a value, and return what is left of each side."""
    places, left, matched = defaultdict[Decimal | str, list[int]](list), [], set[int]()
    for place, number in enumerate(theirs):
        for value in number.values:
            places[value].append(place)
    for number in ours:
        offers = (places[value].pop() for value in number.values for _ in range(len(places[value])))
        if (partner := next((place for place in offers if place not in matched), None)) is None:
            left.append(number)
        else:
            matched.add(partner)
    return [left, [number for place, number in enumerate(theirs) if place not in matched]]


def _in_parts(numbers: Sequence[Number]) -> Iterator[Number]:
    """Take dates and times apart."""
    for text, values, parts, is_time in numbers:
        first = parts[:1] or values
        hours = [(hour + 12) % 24 for hour in first if is_time and isinstance(hour, Decimal)]
        yield Number(text, [*first, *hours])
        yield from (Number(text, [part]) for part in parts[1:])


def _lost_signs(text: str, other: str, language: str) -> Iterator[str]:
    """Yield the signs that go with a text's numbers, and that the `other` text has lost.

    Those are a unit that it has neither as a sign nor by its name in `language`, and what joins
    the numbers of a range or a date.
    """
    other = unicodedata.normalize("NFKC", other).translate(_SIGNS).casefold()
    for sign, unit in _UNITS.items():
        if sign in text and sign not in other:
            name = formatted(5, f"{unit} unit-width-full-name", language).casefold()
            words = [w for w in regex.findall(r"[\p{L}\p{M}]+", name) if len(w.encode()) > 3]
            if not any(word[:4] in other for word in words):
                yield sign
    apart = set(re.findall(r"\b(\d+) (?=(\d+))", other))
    joined = re.findall(r"\b(\d+)([-–—:/])(?=(\d+))", text)
    yield from (sign for first, sign, last in joined if (first, last) in apart)


def different_numbers(texts: Sequence[str], languages: Sequence[str]) -> list[list[str]]:
    """Return, for a text and for its translation, the numbers that the other lacks.

    A number that one has twice and the other once counts, and so does a lost sign.
    """
    sides = [list(numbers_in(*side)) for side in zip(texts, languages, strict=True)]
    if not any(sides):
        return [[], []]
    sides = _unmatched(*(list(_in_parts(side)) for side in _unmatched(*sides)))
    signs = map(_lost_signs, texts, texts[::-1], languages[::-1])
    return [[*(n.text for n in side), *lost] for side, lost in zip(sides, signs, strict=True)]
