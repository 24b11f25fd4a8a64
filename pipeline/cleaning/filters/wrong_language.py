"""The filter for sentences in another language."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import chain, cycle
from typing import Literal

from cemat.pipeline.cleaning.filters.filter import Filter
from cemat.schemas.pairs import base_language
from cemat.text.language_id import check_identifiable
from cemat.text.taught_languages import STOCK, Identifier


@dataclass(frozen=True, kw_only=True)
class WrongLanguage(Filter):
    """A filter that drops a pair if either side is clearly not in its language."""

    name: Literal["wrong_language"] = "wrong_language"

    def check(self, languages: Collection[str]) -> None:
        check_identifiable(set(map(base_language, languages)))

    def drops(self, sentences: Sequence[str], languages: Sequence[str]) -> bool:
        return self.drops_batch([sentences], languages, STOCK)[0]

    def drops_batch(
        self, pairs: Sequence[Sequence[str]], languages: Sequence[str], loaded: Identifier
    ) -> Sequence[bool]:
        """Say of each pair whether to drop it. `loaded` knows the languages that the job taught."""
        guesses = loaded.identify(chain.from_iterable(pairs))
        codes = list(map(base_language, languages))
        fits = [guess.could_be(code) for guess, code in zip(guesses, cycle(codes))]
        return [
            not all(fits[start : start + len(codes)]) for start in range(0, len(fits), len(codes))
        ]
