"""ICU's case mapping and its ways of writing numbers, for a language.

icu4py brings the library, but wraps neither case mapping nor the list of locales. Those are called
through ICU's stable C interface.
"""

import ctypes
import re
from functools import cache
from typing import Any, NamedTuple


class Notation(NamedTuple):
    """How a language writes a number: its decimal sign, its sign between thousands, its digits."""

    decimal: str
    group: str
    digits: str


@cache
def _function(name: str, returns: Any = ctypes.c_int32) -> Any:
    import icu4py.locale

    library = ctypes.CDLL(icu4py.locale.__file__)
    function = getattr(library, f"{name}_{icu4py.icu_version_info[0]}")
    function.restype = returns
    return function


def _mapped(name: str, text: str, language: str) -> str:
    source, status = text.encode("utf-16-le"), ctypes.c_int()
    # No character becomes more than three.
    result = ctypes.create_string_buffer(3 * len(source) + 2)
    units = _function(name)(
        result, len(result) // 2, source, len(source) // 2, language.encode(), ctypes.byref(status)
    )
    return result.raw[: 2 * units].decode("utf-16-le")


def lower(text: str, language: str) -> str:
    """Write in lower case: Turkish `I` becomes `ı`."""
    return _mapped("u_strToLower", text, language)


def upper(text: str, language: str) -> str:
    """Write in capitals: Greek loses its accents."""
    return _mapped("u_strToUpper", text, language)


def capitalized(word: str, language: str) -> str:
    """Begin a word with a capital, unless its script opens no word with one, as Georgian's."""
    first = upper("i", language) if word[:1] == "i" else word[:1].title()[:1]
    return first + word[1:]


@cache
def _locales() -> set[str]:
    count, name = (
        _function("uloc_countAvailable")(),
        _function("uloc_getAvailable", ctypes.c_char_p),
    )
    return {name(number).decode() for number in range(count)}


def formatted(number: float, skeleton: str, language: str) -> str:
    """Write a number as an ICU skeleton says, or give "" if ICU lacks the language.

    ICU itself would then use the language of the machine.
    """
    from icu4py.messageformat import MessageFormat

    if language.partition("_")[0] not in _locales():
        return ""
    return MessageFormat(f"{{n, number, ::{skeleton}}}", language).format({"n": number})


@cache
def notation_of(language: str) -> Notation | None:
    """Return a language's notation, or None if ICU lacks the language."""
    if not (sample := formatted(1_234_567_890.5, "", language)):
        return None
    signs, digits = re.findall(r"\D", sample), "".join(re.findall(r"\d", sample))
    return Notation(signs[-1], signs[0], digits[9] + digits[:9])
