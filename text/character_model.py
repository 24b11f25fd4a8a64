"""A language model of characters: interpolated n-grams with absolute discounting, in numpy."""

import unicodedata
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import regex
from numpy.typing import NDArray

ORDER = 4
_DISCOUNT = 0.8
# The probability of a character before any count is considered.
_UNSEEN = 1e-3
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
# Many languages write a glottal stop, each writer with another of these.
_APOSTROPHES = regex.compile("[’‘ʼʻ`´ꞌ]")
_BETWEEN_WORDS = regex.compile(r"[^\p{L}\p{M}']+")


def spelling(text: str) -> str:
    """Return a text's words in lower case, each followed by a space.

    Capitalized words are left out unless they are half of it: names say little of its language.
    """
    words = unicodedata.normalize("NFC", text).split()
    common = words[:1] + [word for word in words[1:] if not word[0].isupper()]
    kept = " ".join(common if 2 * len(common) > len(words) else words)
    return _BETWEEN_WORDS.sub(" ", _APOSTROPHES.sub("'", f"{kept.lower()} ")).lstrip()


class NGrams(NamedTuple):
    """The n-grams that end at each character of some texts. Each distinct one is listed once.

    grams, contexts: [ORDER, distinct], the hashes of its last 1, 2, … characters, and of those
        without the very last.
    which, text: [characters], each character's n-gram and text.
    lengths: [texts], in characters.
    """

    grams: NDArray[np.uint64]
    contexts: NDArray[np.uint64]
    which: NDArray[np.intp]
    text: NDArray[np.intp]
    lengths: NDArray[np.intp]

    @classmethod
    def of(cls, texts: Sequence[str]) -> Self:
        spelled = list(map(spelling, texts))
        lengths = np.array(list(map(len, spelled)), np.intp)
        padded = "".join(" " * (ORDER - 1) + words for words in spelled)
        codes = np.frombuffer(padded.encode("utf-32-le"), np.uint32)
        hashes = np.zeros((ORDER + 1, len(codes)), np.uint64)
        for order in range(ORDER):
            hashes[order + 1] = np.roll(hashes[order], 1) * _MULTIPLIER + codes
        text = np.arange(len(texts)).repeat(lengths)
        places = np.arange(len(text)) + (text + 1) * (ORDER - 1)
        _, first, which = np.unique(hashes[-1, places], return_index=True, return_inverse=True)
        return cls(hashes[1:, places[first]], hashes[:-1, places[first] - 1], which, text, lengths)


class CharacterModel(NamedTuple):
    """P(c | context) = direct[context + c] + backoff[context] × P(c | a shorter context).

    keys: the sorted hashes of the n-grams and contexts, of all orders, that the text had.
    """

    keys: NDArray[np.uint64]
    direct: NDArray[np.float64]
    backoff: NDArray[np.float64]

    @classmethod
    def learn(cls, texts: Sequence[str]) -> Self:
        found = NGrams.of(texts)
        keys, places = np.unique([found.grams, found.contexts], return_inverse=True)
        grams, contexts = places.reshape(2, -1)
        counts = np.bincount(grams, np.tile(np.bincount(found.which), ORDER), len(keys))
        context_of = np.zeros(len(keys), np.intp)
        context_of[grams] = contexts
        totals = np.bincount(context_of, counts, len(keys))
        followers = np.bincount(context_of, counts > 0, len(keys))
        direct = (counts - _DISCOUNT).clip(min=0) / totals[context_of]
        backoff = np.where(totals > 0, _DISCOUNT * followers / totals.clip(min=1), 1)
        return cls(keys, direct, backoff)

    def losses(self, found: NGrams) -> NDArray[np.float64]:
        """Return each text's negative log-likelihood at each order: [ORDER, texts]."""
        direct = self._look_up(self.direct, found.grams, 0)
        backoff = self._look_up(self.backoff, found.contexts, 1)
        losses = np.empty((ORDER, len(found.lengths)))
        probability = np.full(direct.shape[1], _UNSEEN)
        for order in range(ORDER):
            probability = direct[order] + backoff[order] * probability
            surprise = -np.log(probability)[found.which]
            losses[order] = np.bincount(found.text, surprise, len(found.lengths))
        return losses

    def _look_up(
        self, values: NDArray[np.float64], hashes: NDArray[np.uint64], default: float
    ) -> NDArray[np.float64]:
        places = self.keys.searchsorted(hashes).clip(max=len(self.keys) - 1)
        return np.where(self.keys[places] == hashes, values[places], default)
