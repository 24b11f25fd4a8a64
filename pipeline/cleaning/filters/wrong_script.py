"""The filter for sentences in another script."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal

import regex

from cemat.pipeline.cleaning.filters.filter import Filter
from cemat.pipeline.cleaning.letters import letters
from cemat.text.languages import scripts_of


@dataclass(frozen=True, kw_only=True)
class WrongScript(Filter):
    """A filter that drops a pair if either side is written in the wrong script.

    A side passes if at least a fifth of its letters are in its language's scripts. The share is low
    because names may be in another script.
    """

    name: Literal["wrong_script"] = "wrong_script"

    def drops(self, sentences: Sequence[str], languages: Sequence[str]) -> bool:
        for sentence, language in zip(sentences, languages, strict=True):
            text = letters(sentence)
            if scripts_of(language) and 5 * len(_foreign(language).sub("", text)) < len(text):
                return True
        return False


@cache
def _foreign(language: str) -> regex.Pattern[str]:
    """Compile a pattern for runs of characters outside the language's scripts."""
    own = "".join(rf"\p{{Script_Extensions={script}}}" for script in scripts_of(language))
    return regex.compile(f"[^{own}]+")
