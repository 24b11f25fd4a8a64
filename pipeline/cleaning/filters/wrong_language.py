"""The filter for sentences in another language."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

from cemat.pipeline.cleaning.filters.filter import Filter
from cemat.schemas.pairs import base_language
from cemat.text.language_id import Guess, check_identifiable, identify


@dataclass(frozen=True, kw_only=True)
class WrongLanguage(Filter):
    """A filter that drops a pair if either side is clearly not in its language."""

    name: Literal["wrong_language"] = "wrong_language"

    def check(self, languages: Collection[str]) -> None:
        check_identifiable(set(map(base_language, languages)))

    def drops(self, sentences: Sequence[str], languages: Sequence[str]) -> bool:
        return not all(map(Guess.could_be, identify(sentences), map(base_language, languages)))
