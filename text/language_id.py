"""Language identification, by py3langid's model, for many texts at once.

py3langid walks an automaton over a text's bytes in Python. Here numpy does so for a whole batch,
and the probabilities are the library's, to within rounding.
"""

import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cemat.common.errors import CematError
from cemat.text.languages import canonical_code

# The model has these under the code of their macrolanguage, or of its main member.
_KNOWN_AS = {"nb": "no", "ff": "fuv", "kok": "gom"}
# More text than this costs time and seldom changes the answer.
ENOUGH = 400
# A text could be in a language unless another is over this many times as likely.
_ODDS = 20
BATCH = 256
# The model's features are runs of up to this many bytes.
_LONGEST_FEATURE = 6
# UTF-8 never has this byte, so no feature reaches across it.
_SEPARATOR = b"\xff"


class _NaiveBayes:
    """py3langid's model: an automaton that finds features, and each one's weight in each class.

    A language that is written in two scripts has two classes.
    """

    def __init__(self) -> None:
        from py3langid.langid import MODEL_FILE, LanguageIdentifier

        model = LanguageIdentifier.from_model_file(MODEL_FILE)
        self.languages = list(map(canonical_code, model.labels))
        self.numbers = {language: number for number, language in enumerate(self.languages)}
        self.numbers |= {code: self.numbers[label] for code, label in _KNOWN_AS.items()}
        self._class_languages = np.array(list(map(model.labels.index, model.nb_classes)))
        self._moves = np.asarray(model.tk_nextmove)
        self._first_move = np.asarray(model.tk_row, np.int32) * 256
        self._feature = np.asarray(model.tk_output, np.int32)
        # The file has half precision, which numpy is slow to compute with.
        self._weights, self._priors = model.nb_ptc.astype(np.float32), model.nb_pc

    def _features(self, data: bytes) -> NDArray[np.int32]:
        """Return the feature that ends at each byte, or -1.

        The automaton's state depends only on the last few bytes, so a short walk to each byte
        finds it, and all the walks can advance together.
        """
        padded = np.frombuffer(_SEPARATOR * (_LONGEST_FEATURE - 1) + data, np.uint8)
        states = self._moves.take(padded[: len(data)])
        for step in range(1, _LONGEST_FEATURE):
            states = self._moves.take(self._first_move.take(states) + padded[step:][: len(data)])
        return self._feature.take(states)

    def _scores(self, texts: Sequence[bytes]) -> NDArray[np.float32]:
        """Return the log-likelihoods [texts, classes], all 0 for a text that has no feature."""
        features = self._features(_SEPARATOR.join(texts) + _SEPARATOR)
        starts = np.arange(len(texts) + 1, dtype=np.int32) * len(self._weights)
        keys = starts[:-1].repeat([len(text) + 1 for text in texts]) + features
        keys, counts = np.unique(keys[features >= 0], return_counts=True)
        features, damped = keys % len(self._weights), np.log1p(counts, dtype=np.float32)
        bounds = keys.searchsorted(starts)
        scores = np.empty((len(texts), len(self._priors)), np.float32)
        for row, (start, end) in zip(scores, pairwise(bounds.tolist()), strict=True):
            damped[start:end].dot(self._weights.take(features[start:end], axis=0), out=row)
        scores[bounds[1:] > bounds[:-1]] += self._priors
        return scores

    def probabilities(self, texts: Sequence[str]) -> NDArray[np.float64]:
        """Return the probabilities [texts, languages]."""
        cased = (text.lower() if text.isupper() else text for text in texts)
        encoded = [unicodedata.normalize("NFC", t).encode(errors="surrogatepass") for t in cased]
        temperatures = np.sqrt([len(text) or 1 for text in encoded])
        scores = self._scores(encoded) / temperatures[:, None]
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        cells = np.arange(len(texts))[:, None] * len(self.languages) + self._class_languages
        merged = np.bincount(cells.ravel(), odds.ravel()).reshape(len(texts), -1)
        shares: NDArray[np.float64] = merged / merged.sum(axis=1, keepdims=True)
        return shares


_model = cache(_NaiveBayes)


def unload_identifier() -> None:
    """Free the model's memory, until it is next needed."""
    _model.cache_clear()


class Guess(NamedTuple):
    """A text's likeliest language and its probability.

    candidates: a bit for each of the model's languages, set if the text could be in it.
    """

    language: str
    probability: float
    candidates: int

    def could_be(self, language: str) -> bool:
        """Say whether the text could be in this language.

        Only clear evidence rules it out: short texts, close relatives and unknown languages get
        the benefit of the doubt.
        """
        number = _model().numbers.get(language)
        return number is None or bool(self.candidates >> number & 1)


def identify(texts: Iterable[str]) -> Iterator[Guess]:
    """Yield a guess at each text's language. Many texts in one call cost less than one in each."""
    beginnings = (text[:ENOUGH] for text in texts)
    while batch := list(islice(beginnings, BATCH)):
        shares = _model().probabilities(batch)
        best, top = shares.argmax(axis=1), shares.max(axis=1)
        candidates = np.packbits(shares * _ODDS >= top[:, None], axis=1, bitorder="little")
        for number, share, bits in zip(best.tolist(), top.tolist(), candidates, strict=True):
            yield Guess(_model().languages[number], share, int.from_bytes(bits.data, "little"))


def as_asked(language: str | None, asked: Collection[str]) -> str | None:
    """Return the code among those `asked` that the identifier's code stands for, if any."""
    if language in asked:
        return language
    return next((code for code in asked if language and _KNOWN_AS.get(code) == language), None)


def is_identifiable(language: str) -> bool:
    """Say whether the identifier knows a language."""
    return language in _model().numbers


def check_identifiable(languages: Collection[str]) -> None:
    """Raise `CematError` if the identifier does not know one of these languages."""
    if unknown := sorted(set(languages) - set(_model().numbers)):
        raise CematError(
            f"the language identifier does not know {', '.join(unknown)}. "
            f"It knows: {' '.join(sorted(_model().numbers))}."
        )
