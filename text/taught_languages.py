"""Language identification that is taught a job's own languages, on top of the stock identifier.

Character models tell the taught languages apart. A stranger, which none of them was taught, shows
by how badly the likeliest one fits, by the stock identifier, or by the header of its page.
"""

import io
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple, Self

import numpy as np
from langcodes.data_dicts import MACROLANGUAGES
from numpy.typing import NDArray

from cemat.text.character_model import CharacterModel, NGrams
from cemat.text.language_id import (
    BATCH,
    ENOUGH,
    Guess,
    as_asked,
    identify,
    is_identifiable,
)
from cemat.text.well_known import IN_HEADERS, WELL_KNOWN, doubted_among

UNKNOWN = "und"
LEAST_CHARACTERS = 5_000
# One line in so many is held back, to see how well the rest predict it.
_HELD_BACK = 5
# The stock identifier is sure from this probability on.
_SURE = 0.9
# A label with this share of a language's text is what the stock identifier takes that one for.
_USUAL = 0.3
# Any other label with this share of a page's text shows a stranger.
_MOST = 0.5
# Fit is judged by pairs of characters: longer n-grams tell more of the subject than the language.
_FIT_ORDER = 2
# The misfit that a page may have. A language that is taken for another has relatives on the web,
# so it must fit closely, unless the header names it. One that is like no other may vary widely.
_CLOSE, _NAMED, _WIDE = 0.025, 0.08, 0.16
# A single paragraph or sentence gets the benefit of the doubt.
_LOOSE = 0.3
# In a text of n characters, chance adds up to this much misfit over √n.
_CHANCE = 0.3
# A text could be in a taught language unless another's log-likelihood is higher by this much.
_MARGIN = 10.0


@dataclass(frozen=True, slots=True)
class TaughtLanguage:
    """What is learned of one language.

    usual_losses: [ORDER], the model's losses for each character of new text like its own.
    taken_for: what the stock identifier is often sure that this language is.
    """

    model: CharacterModel
    usual_losses: NDArray[np.float64]
    taken_for: tuple[str, ...]

    @classmethod
    def learn(cls, lines: Iterable[str]) -> Self | None:
        """Learn a language from lines of it, or return None if they are too little."""
        texts = list(dict.fromkeys(line[:ENOUGH] for line in lines))
        guesses = list(identify(texts))
        shares = _stock_shares(guesses, list(map(len, texts)))
        usual = {label for label, share in shares.items() if share >= _USUAL}
        # Corpora hold stray lines in other languages, which must not be learned.
        own = [t for t, guess in zip(texts, guesses, strict=True) if not _is_stray(guess, usual)]
        held_back = NGrams.of(own[::_HELD_BACK])
        if NGrams.of(own).lengths.sum() < LEAST_CHARACTERS or not held_back.lengths.any():
            return None
        rest = CharacterModel.learn([text for n, text in enumerate(own) if n % _HELD_BACK])
        losses = rest.losses(held_back).sum(axis=1) / held_back.lengths.sum()
        return cls(CharacterModel.learn(own), losses, tuple(sorted(usual)))

    def to_bytes(self) -> bytes:
        np.savez(
            file := io.BytesIO(), *self.model, self.usual_losses, np.array(self.taken_for, str)
        )
        return file.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        *model, usual_losses, taken_for = np.load(io.BytesIO(content), allow_pickle=False).values()
        return cls(CharacterModel(*model), usual_losses, tuple(taken_for.tolist()))

    def judge(self, found: NGrams) -> NDArray[np.float64]:
        """Return each text's loss, and the excess over the usual loss: [2, texts].

        The excess counts in the entropy of one character, so that it means the same in any script.
        For each character of the text, it is the misfit.
        """
        losses = self.model.losses(found)
        excess = losses[_FIT_ORDER - 1] - self.usual_losses[_FIT_ORDER - 1] * found.lengths
        return np.array([losses[_FIT_ORDER:].mean(axis=0), excess / self.usual_losses[0]])


def _stock_shares(guesses: Sequence[Guess], sizes: Sequence[int]) -> dict[str, float]:
    """Return the share of some texts that each label gets, weighing each by its probability."""
    shares, total = defaultdict[str, float](float), sum(sizes) or 1
    for guess, size in zip(guesses, sizes, strict=True):
        shares[guess.language] += guess.probability * size / total
    return shares


def _is_stray(guess: Guess, expected: Collection[str]) -> bool:
    """Say whether the stock identifier is sure of a language that is not expected."""
    return guess.probability >= _SURE and guess.language not in expected


class Fit(NamedTuple):
    """How well each taught language explains a text. `TaughtLanguage.judge` has the measures."""

    characters: int
    losses: dict[str, float]
    excesses: dict[str, float]

    @classmethod
    def together(cls, fits: Sequence[Self]) -> Self:
        """Return the fit of several texts as one."""
        languages = fits[0].losses
        return cls(
            sum(fit.characters for fit in fits),
            {code: sum(fit.losses[code] for fit in fits) for code in languages},
            {code: sum(fit.excesses[code] for fit in fits) for code in languages},
        )

    def ranked(self) -> list[str]:
        """List the languages that no other clearly beats, the likeliest first."""
        order = sorted(self.losses, key=self.losses.__getitem__)
        return [code for code in order if self.losses[code] <= self.losses[order[0]] + _MARGIN]

    def is_within(self, language: str, misfit: float) -> bool:
        """Say whether the excess for each character is at most `misfit`, allowing for chance."""
        allowed: float = misfit * self.characters + _CHANCE * self.characters**0.5
        return self.excesses[language] <= allowed


class TaughtGuess(NamedTuple):
    """A guess by both identifiers.

    could_be_taught: for each taught language, whether the text could be in it.
    """

    language: str
    probability: float
    stock: Guess
    fit: Fit
    could_be_taught: dict[str, bool]

    def could_be(self, language: str) -> bool:
        """Say whether the text could be in this language. Only clear evidence rules it out."""
        if language in self.could_be_taught:
            return self.could_be_taught[language]
        return self.stock.could_be(language)


AnyGuess = Guess | TaughtGuess


@dataclass(frozen=True, slots=True)
class Identifier:
    """The stock identifier with some taught languages. With none, it guesses just as that does."""

    taught: Mapping[str, TaughtLanguage] = field(default_factory=dict)

    def identify(self, texts: Iterable[str]) -> Iterator[AnyGuess]:
        """Yield a guess at each text's language."""
        if not self.taught:
            yield from identify(texts)
            return
        beginnings, doubted = (text[:ENOUGH] for text in texts), doubted_among(self.taught)
        while batch := list(islice(beginnings, BATCH)):
            for stock, fit in zip(identify(batch), self._fits(batch), strict=True):
                yield self._guess(stock, fit, doubted)

    def _fits(self, texts: Sequence[str]) -> Iterator[Fit]:
        found = NGrams.of(texts)
        measures = np.transpose([language.judge(found) for language in self.taught.values()])
        for characters, own in zip(found.lengths.tolist(), measures.tolist(), strict=True):
            yield Fit(characters, *(dict(zip(self.taught, row, strict=True)) for row in own))

    def _guess(self, stock: Guess, fit: Fit, doubted: Collection[str]) -> TaughtGuess:
        """Prefer a doubted language that fits, since the stock identifier would miss it."""
        stock = stock._replace(language=as_asked(stock.language, doubted) or stock.language)
        fitting = [code for code in fit.ranked() if self._fits_text(code, stock, fit)]
        has_doubted = any(code in doubted for code in fitting)
        # A well-known language may be taught on quite another subject, so it need not fit.
        could_be = {
            code: code in fitting
            or not (code in doubted or has_doubted or not stock.could_be(code))
            for code in self.taught
        }
        if fitting and fitting[0] in doubted:
            return TaughtGuess(fitting[0], 1 / len(fitting), stock, fit, could_be)
        language = stock.language if could_be.get(stock.language, True) else UNKNOWN
        return TaughtGuess(language, stock.probability, stock, fit, could_be)

    def _fits_text(self, language: str, stock: Guess, fit: Fit) -> bool:
        is_stray = _is_stray(stock, (language, *self.taught[language].taken_for))
        return fit.is_within(language, _CLOSE if is_stray else _LOOSE)

    def confirm(self, language: str, guesses: Sequence[AnyGuess], header: Collection[str]) -> str:
        """Return the language of a page's paragraphs that each seem to be in `language`.

        Together they are far better evidence than one by one.

        header: the languages that the crawl labels the page with, if any.
        """
        if language in (doubted := doubted_among(self.taught)):
            own = [guess for guess in guesses if isinstance(guess, TaughtGuess)]
            fit = Fit.together([guess.fit for guess in own])
            shares = _stock_shares([g.stock for g in own], [g.fit.characters for g in own])
            if taught := self._taught_choice(fit, shares, header):
                return taught
            language = max(shares, key=shares.__getitem__)
            if language in doubted or (language in self.taught and language not in fit.ranked()):
                return UNKNOWN
        return UNKNOWN if language not in WELL_KNOWN and _is_denied(language, header) else language

    def _taught_choice(
        self, fit: Fit, shares: Mapping[str, float], header: Collection[str]
    ) -> str | None:
        """Return the one taught language that a page's text is in, or None if that is in doubt."""
        ranked = [code for code in fit.ranked() if not _is_denied(code, header)]
        if len(candidates := [code for code in ranked if code in header] or ranked) != 1:
            return None
        language = candidates[0]
        taken_for = self.taught[language].taken_for
        if any(
            share > _MOST and code not in (language, *taken_for) for code, share in shares.items()
        ):
            return None
        allowed = _NAMED if language in header or MACROLANGUAGES.get(language) in header else _CLOSE
        return language if fit.is_within(language, allowed if taken_for else _WIDE) else None


STOCK = Identifier()


def _is_denied(language: str, header: Collection[str]) -> bool:
    """Say whether a page's header could be trusted to name a language, and does not."""
    is_trusted = language in IN_HEADERS and is_identifiable(language)
    return bool(header) and is_trusted and language not in header
