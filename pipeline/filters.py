"""The opt-in filters for bitext. To add one, write a function and list it in `FILTERS`.

A filter sees a pair's two sentences, normalized, with their languages. True drops the pair.
"""

from collections.abc import Callable, Sequence
from functools import cache

import regex

from cemat.pipeline.text.language_id import could_be
from cemat.pipeline.text.languages import scripts_of

Filter = Callable[[Sequence[str], Sequence[str]], bool]

_NOT_LETTERS = regex.compile(r"[^\p{L}\p{M}]+")


def letters(sentence: str) -> str:
    return _NOT_LETTERS.sub("", sentence)


def copy(sentences: Sequence[str], languages: Sequence[str]) -> bool:
    """The sides have the same letters: nothing was translated."""
    source, target = (letters(sentence).casefold() for sentence in sentences)
    return source == target


def wrong_language(sentences: Sequence[str], languages: Sequence[str]) -> bool:
    return not all(map(could_be, sentences, languages))


def wrong_script(sentences: Sequence[str], languages: Sequence[str]) -> bool:
    """Under a fifth of a side's letters are in its language's scripts. Names may be in another."""
    for sentence, language in zip(sentences, languages, strict=True):
        text = letters(sentence)
        if scripts_of(language) and 5 * len(_foreign(language).sub("", text)) < len(text):
            return True
    return False


@cache
def _foreign(language: str) -> regex.Pattern[str]:
    own = "".join(rf"\p{{Script_Extensions={script}}}" for script in scripts_of(language))
    return regex.compile(f"[^{own}]+")


FILTERS: dict[str, Filter] = {f.__name__: f for f in (copy, wrong_script, wrong_language)}
