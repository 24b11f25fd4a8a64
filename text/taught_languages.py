"""Language identification that is taught a job's own languages, on top of the stock identifier.

Character models tell the taught languages apart. A stranger, which none of them was taught, shows
by how badly the likeliest one fits, by the stock identifier, or by the header of its page.
"""

import io
import textwrap
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, islice
from typing import NamedTuple, Self

import numpy as np
from langcodes.data_dicts import MACROLANGUAGES
from numpy.typing import NDArray

from cemat.text.character_model import CharacterModel, NGrams
from cemat.text.language_id import BATCH, ENOUGH, Guess, as_asked, identify, is_identifiable
from cemat.text.well_known import IN_HEADERS, WELL_KNOWN, doubted_among

UNKNOWN = "und"
LEAST_CHARACTERS = 5_000
# The lines are cut into runs, and one run in so many is held back, to see how well the rest predict
# it. Single lines would be too easy, since their neighbours are on the same subject.
_RUNS, _HELD_BACK = 25, 5
# The stock identifier is sure from this probability on.
_SURE = 0.9
# It usually, or often, takes a language for one whose label gets this share of the text.
_USUAL, _OFTEN = 0.3, 0.1
# Any other label with this share of a page's text shows a stranger.
_MOST = 0.5
# A text could be in a taught language unless another's loss is lower by this much.
_MARGIN = 10.0
# The misfit that a page may have. A language with neighbours on the web must fit closely, and a
# little less so if the header names it. One that is like no other may vary widely.
_CLOSE, _NAMED, _WIDE = 0.035, 0.05, 0.2
# The gain that a page must have. A language keeps about half of it on quite another subject.
_LEAST_GAIN = 0.25
# With this gain, a text is near enough to what a model was taught for the model to be believed.
_FAIR_GAIN = 0.75
# A single paragraph or sentence gets the benefit of the doubt: this misfit, and as much again over
# the root of its length.
_LOOSE = 0.3


class Fit(NamedTuple):
    """How well a taught language explains a text.

    loss: the text's negative log-likelihood.
    misfit: how much more pairs of characters surprise than usual, as a share of the entropy of one
        character. Longer n-grams would tell more of the subject than of the language.
    gain: how much two characters of context help, as a share of how much they usually do.
    """

    loss: float
    misfit: float
    gain: float


Fits = Mapping[str, Fit]


@dataclass(frozen=True, slots=True)
class TaughtLanguage:
    """What is learned of one language.

    usual_losses: [ORDER], the model's losses for each character of new text like its own.
    taken_for: the labels that the stock identifier often gives its lines or paragraphs.
    has_neighbour: even single lines usually get one label, so a language on the web is like it.
    """

    model: CharacterModel
    usual_losses: NDArray[np.float64]
    taken_for: tuple[str, ...]
    has_neighbour: bool

    @classmethod
    def learn(cls, lines: Iterable[str]) -> Self | None:
        """Learn a language from lines of it, or return None if they are too little."""
        tidied = (" ".join(line.split())[:ENOUGH] for line in lines)
        texts = list(dict.fromkeys(filter(None, tidied)))
        guesses = list(identify(texts))
        usual = _labels_with(_USUAL, guesses, texts)
        # Corpora hold stray lines in other languages, which must not be learned.
        own = [t for t, guess in zip(texts, guesses, strict=True) if not _is_stray(guess, usual)]
        is_seen = [number * _RUNS // len(own) % _HELD_BACK > 0 for number in range(len(own))]
        held_back = NGrams.of([text for text, seen in zip(own, is_seen, strict=True) if not seen])
        if NGrams.of(own).lengths.sum() < LEAST_CHARACTERS or not held_back.lengths.any():
            return None
        rest = list(compress(own, is_seen))
        losses = CharacterModel.learn(rest).losses(held_back).sum(axis=1) / held_back.lengths.sum()
        # Processors differ in a logarithm's last bits, and the stored bytes must not.
        losses = losses.round(4)
        # The stock identifier grows surer with length, and a crawl's paragraphs are long.
        paragraphs = textwrap.wrap(" ".join(own), ENOUGH, break_on_hyphens=False)
        often = _labels_with(_OFTEN, list(identify(paragraphs)), paragraphs)
        return cls(CharacterModel.learn(own), losses, tuple(sorted(usual | often)), bool(usual))

    def to_bytes(self) -> bytes:
        file = io.BytesIO()
        labels = np.array(self.taken_for, str)
        np.savez(file, *self.model, self.usual_losses, labels, self.has_neighbour)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        arrays = np.load(io.BytesIO(content), allow_pickle=False).values()
        *model, losses, labels, has_neighbour = arrays
        return cls(CharacterModel(*model), losses, tuple(labels.tolist()), bool(has_neighbour))

    def fits(self, found: NGrams) -> list[Fit]:
        """Return how well this language explains each text."""
        losses = self.model.losses(found)
        singles, pairs, triples, _ = losses / found.lengths.clip(min=1)
        usual_singles, usual_pairs, usual_triples, _ = self.usual_losses
        misfit = (pairs - usual_pairs) / usual_singles
        # With little text in a script of thousands of characters, context does not help at all.
        usual_gain = usual_singles - usual_triples
        gain = (singles - triples) / usual_gain if usual_gain > 0 else np.ones_like(misfit)
        return list(map(Fit, losses[2:].mean(axis=0).tolist(), misfit.tolist(), gain.tolist()))


def _stock_shares(guesses: Sequence[Guess], sizes: Sequence[int]) -> dict[str, float]:
    """Return the share of some texts that each label gets, weighing each by its probability."""
    shares, total = defaultdict[str, float](float), sum(sizes) or 1
    for guess, size in zip(guesses, sizes, strict=True):
        shares[guess.language] += guess.probability * size / total
    return shares


def _labels_with(share: float, guesses: Sequence[Guess], texts: Sequence[str]) -> set[str]:
    """Return the labels that get at least this share of some texts."""
    shares = _stock_shares(guesses, list(map(len, texts)))
    return {label for label in shares if shares[label] >= share}


def _is_stray(guess: Guess, expected: Collection[str]) -> bool:
    """Say whether the stock identifier is sure of a language that is not expected."""
    return guess.probability >= _SURE and guess.language not in expected


def _unbeaten(fits: Fits) -> list[str]:
    """List the languages that no other clearly beats, the likeliest first."""
    least = min(fits.values()).loss
    return sorted((c for c in fits if fits[c].loss <= least + _MARGIN), key=fits.__getitem__)


def _pooled(fits: Sequence[Fit], sizes: Sequence[int]) -> Fit:
    """Return the fit of several texts as one."""
    losses, misfits, gains = zip(*fits, strict=True)
    weights = np.divide(sizes, sum(sizes) or 1)
    return Fit(sum(losses), float(weights @ misfits), float(weights @ gains))


def _is_denied(language: str, header: Collection[str]) -> bool:
    """Say whether a page's header could be trusted to name a language, and does not."""
    is_missing = bool(header) and language not in header
    return is_missing and language in IN_HEADERS and is_identifiable(language)


class TaughtGuess(NamedTuple):
    """A guess by both identifiers, with the evidence.

    size: the characters that the fits are of.
    possible: for each taught language, whether the text could be in it.
    """

    language: str
    probability: float
    stock: Guess
    size: int
    fits: Fits
    possible: Mapping[str, bool]

    def could_be(self, language: str) -> bool:
        """Say whether the text could be in this language. Only clear evidence rules it out."""
        if language in self.possible:
            return self.possible[language]
        return self.stock.could_be(language)


AnyGuess = Guess | TaughtGuess


@dataclass(frozen=True)
class Identifier:
    """The stock identifier with some taught languages. With none, it guesses just as that does."""

    taught: Mapping[str, TaughtLanguage]

    @cached_property
    def _doubted(self) -> frozenset[str]:
        """The languages that only their models may vouch for. The others serve as their rivals."""
        return doubted_among(self.taught)

    def identify(self, texts: Iterable[str]) -> Iterator[AnyGuess]:
        """Yield a guess at each text's language."""
        if not self.taught:
            yield from identify(texts)
            return
        beginnings = (text[:ENOUGH] for text in texts)
        while batch := list(islice(beginnings, BATCH)):
            found = NGrams.of(batch)
            fits = zip(*(language.fits(found) for language in self.taught.values()), strict=True)
            for stock, size, row in zip(identify(batch), found.lengths.tolist(), fits, strict=True):
                yield self._guess(stock, size, dict(zip(self.taught, row, strict=True)))

    def _guess(self, stock: Guess, size: int, fits: Fits) -> TaughtGuess:
        """Prefer a doubted language that fits, since the stock identifier would miss it."""
        stock = stock._replace(language=as_asked(stock.language, self._doubted) or stock.language)
        chance = _LOOSE / max(size, 1) ** 0.5
        fitting = [
            code
            for code in _unbeaten(fits)
            if fits[code].misfit - chance
            <= (_CLOSE if _is_stray(stock, self._labels(code)) else _LOOSE)
        ]
        possible = {code: code in fitting for code in self.taught}
        if fitting and fitting[0] in self._doubted:
            return TaughtGuess(fitting[0], 1 / len(fitting), stock, size, fits, possible)
        # A well-known language may have been taught on quite another subject, so it need not fit.
        possible |= {code: stock.could_be(code) for code in self.taught.keys() - self._doubted}
        language = stock.language if possible.get(stock.language, True) else UNKNOWN
        return TaughtGuess(language, stock.probability, stock, size, fits, possible)

    def _labels(self, language: str) -> tuple[str, ...]:
        """Return the stock identifier's labels that are no evidence against a taught language."""
        return language, *self.taught[language].taken_for

    def confirm(self, language: str, guesses: Sequence[AnyGuess], header: Collection[str]) -> str:
        """Return the language of a page's paragraphs that each seem to be in `language`.

        Together they are far better evidence than one by one.

        header: the languages that the crawl labels the page with, if any.
        """
        if language in self._doubted:
            evidence = [guess for guess in guesses if isinstance(guess, TaughtGuess)]
            sizes = [guess.size for guess in evidence]
            fits = {c: _pooled([guess.fits[c] for guess in evidence], sizes) for c in self.taught}
            shares = _stock_shares([guess.stock for guess in evidence], sizes)
            label = max(shares, key=shares.__getitem__)
            likeliest, *close = unbeaten = _unbeaten(fits)
            is_clear = not close or set(unbeaten).intersection(header) == {likeliest}
            is_stranger = shares[label] > _MOST and label not in self._labels(likeliest)
            if is_clear and not is_stranger and self._fits_page(likeliest, fits, header):
                return likeliest
            if label in self._doubted or (label in self.taught and label not in unbeaten):
                return UNKNOWN
            language = label
        return UNKNOWN if language not in WELL_KNOWN and _is_denied(language, header) else language

    def _fits_page(self, language: str, fits: Fits, header: Collection[str]) -> bool:
        """Say whether the likeliest taught language fits well enough, given the page's header."""
        # The models overrule a header only if the language that it names had a fair chance.
        was_compared = any(fits[code].gain >= _FAIR_GAIN for code in header if code in fits)
        if _is_denied(language, header) and not was_compared:
            return False
        is_named = language in header or MACROLANGUAGES.get(language) in header
        is_alone = not (self.taught[language].has_neighbour or is_identifiable(language))
        allowed = _WIDE if is_alone else _NAMED if is_named else _CLOSE
        return fits[language].misfit <= allowed and fits[language].gain >= _LEAST_GAIN


STOCK = Identifier({})
