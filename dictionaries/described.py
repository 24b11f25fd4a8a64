"""Giving words the traits that an aligner compares, each word only once in a process."""

from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
import pyarrow as pa

from cemat.common.ragged import Array, Ragged
from cemat.dictionaries.forms import Text
from cemat.schemas.escapes import unescaped
from cemat.text.normalize import change_matching
from cemat.text.words import WordCache, Words

Describe = Callable[[pa.StringArray, str], Array]


def described(sides: Sequence[Words], languages: Sequence[str], describe: Describe) -> list[Text]:
    """Return each side's lines with the traits that `describe` gives their words."""
    return [
        Text(code, side.lines, _traits(side.distinct, code, describe))
        for code, side in zip(languages, sides, strict=True)
    ]


def _traits(words: pa.StringArray, language: str, describe: Describe) -> Array:
    """Return [words, traits], column-major, since aligners take one trait of many words."""
    if not len(words):
        return describe(words, language)
    return np.asfortranarray(_cache(language, describe)(words).values.reshape(len(words), -1))


@lru_cache(maxsize=4)
def _cache(language: str, describe: Describe) -> WordCache:
    def traits(words: list[str]) -> Ragged:
        table = describe(change_matching(pa.array(words, pa.string()), "[&@]", unescaped), language)
        return Ragged.from_lengths(table.ravel(), np.full(len(words), table.shape[1]))

    return WordCache(traits, 2**16)
