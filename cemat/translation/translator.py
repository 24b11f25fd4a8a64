"""The `Translator`, which turns raw text into detokenized translations with one model."""

import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, pairwise
from math import exp
from statistics import fmean
from typing import Any, NamedTuple, overload

from cemat.common.errors import CematError
from cemat.common.ragged import Ragged
from cemat.common.settings import parse
from cemat.pipeline.text.variants import closeness, language_among
from cemat.pipeline.text.word_spans import words_of
from cemat.schemas.lengths import MAX_SUBWORDS
from cemat.schemas.pairs import Direction, describe_directions
from cemat.schemas.vocabulary import EOS, Vocabulary
from cemat.trainer.decoding.search import Hypothesis, Search
from cemat.translation.remote import local_model
from cemat.translation.runtime import open_runtime

# The longest source that the paper trains on.
PART_SUBWORDS = 250
_DEFAULTS = Search()
_SENTENCE_ENDS = frozenset(".!?。！？।؟။")


class Candidate(NamedTuple):
    """One translation of a line, with its score.

    words: its words, as the tokenizer writes them.
    """

    text: str
    score: float
    words: list[str]


class Translator:
    """A trained translator, from a run, the `model` folder in it, or a CTranslate2 export.

    `path` is a folder or a URL.

    >>> translator = Translator("run")
    >>> translator.translate(["A dog runs."], "en", "de")
    ['Ein Hund rennt.']
    """

    def __init__(self, path: str | os.PathLike[str], *, device: str | None = None) -> None:
        with local_model(path) as folder:
            self._runtime = open_runtime(folder, device)
            self._name, self._codec = os.fspath(path), self._runtime.codec
        self._warned: set[str] = set()

    @property
    def directions(self) -> tuple[str, ...]:
        """The directions that it was trained on, such as "en-de"."""
        return self._runtime.directions

    @property
    def is_autoregressive(self) -> bool:
        return self._runtime.is_autoregressive

    @overload
    def translate(self, text: str, source: str, target: str, **search: Any) -> str: ...

    @overload
    def translate(
        self, text: Iterable[str], source: str, target: str, **search: Any
    ) -> list[str]: ...

    def translate(
        self,
        text: str | Iterable[str],
        source: str,
        target: str,
        *,
        beam: int = _DEFAULTS.beam,
        batch_size: int = _DEFAULTS.batch_size,
        length_penalty: float = _DEFAULTS.length_penalty,
        **search: Any,
    ) -> str | list[str]:
        """Translate one sentence, or several into a list of the same length and order.

        A blank sentence gives "". One of more than 250 subwords is translated in parts, with
        a warning. `search` takes the other flags of `cemat translate`, as in `iterations=4`.
        """
        search |= {"beam": beam, "batch_size": batch_size, "length_penalty": length_penalty}
        texts = [best.text for best, *_ in self.candidates(text, source, target, **search)]
        return texts[0] if isinstance(text, str) else texts

    def candidates(
        self, lines: Iterable[str], source: str, target: str, **search: Any
    ) -> list[list[Candidate]]:
        """Return up to `n_best` translations of each line, with their scores, best first."""
        direction, settings = self.direction(source, target), parse(Search, search, "the search")
        parts = self._parts(lines, direction)
        sources = Ragged.from_lists(list(chain.from_iterable(parts)))
        found = iter(self._runtime.translate(sources, direction, settings))
        return [self._joined(list(islice(found, len(line))), direction[1]) for line in parts]

    def perplexity(
        self, lines: Iterable[str], references: Iterable[str], source: str, target: str
    ) -> float:
        """Return the perplexity of the references, per subword and counting each `</s>`."""
        direction = self.direction(source, target)
        if not self.is_autoregressive:
            raise CematError("Perplexity needs an autoregressive model.")
        sources, targets = (
            Ragged.from_lists(self._encode_truncated(text, language))
            for text, language in zip((lines, references), direction, strict=True)
        )
        if not 0 < len(sources) == len(targets):
            raise CematError(
                f"Give one reference for each line: {len(targets)} for {len(sources)}."
            )
        log_p = self._runtime.log_probabilities(sources, targets, direction)
        return exp(-fmean(chain.from_iterable(log_p)))

    def tokenize(self, lines: Iterable[str], language: str) -> list[list[str]]:
        """Split each line into words, as the model would be given them."""
        known = self._codec.tokenizers
        if (code := language_among(language, known)) not in known:
            raise CematError(f"{self._name} knows {', '.join(known)}, not {code}.")
        return self._codec.words(_listed(lines), code).tolist()

    def _encode_truncated(self, lines: Iterable[str], language: str) -> list[list[int]]:
        """Encode each line, cutting it to `MAX_SUBWORDS` ids with a warning if it is longer."""
        ids = self._codec.encode(_listed(lines), language)
        if too_long := int((ids.lengths > MAX_SUBWORDS).sum()):
            message = f"Only the first {MAX_SUBWORDS:,} subwords of {too_long} line(s) were read."
            warnings.warn(message, stacklevel=4)
        return [row[:MAX_SUBWORDS] for row in ids.tolist()]

    def _parts(self, lines: Iterable[str], direction: Direction) -> list[list[Sequence[int]]]:
        """Encode each line as the parts to translate: none if it is blank, several if long.

        An article has one summary, so a task within one language is never split.
        """
        if direction[0] == direction[1]:
            return [[row] if row else [] for row in self._encode_truncated(lines, direction[0])]
        ids = self._codec.encode(_listed(lines), direction[0])
        if too_long := int((ids.lengths > PART_SUBWORDS).sum()):
            message = f"{too_long} line(s) over {PART_SUBWORDS} subwords were translated in parts."
            warnings.warn(message, stacklevel=4)
        return [list(split_long(row, self._codec.vocabulary)) for row in ids.tolist()]

    def _joined(self, parts: list[list[Hypothesis]], language: str) -> list[Candidate]:
        """Join the hypotheses for a line's parts into detokenized candidates.

        A line's n-th candidate is the n-th of each of its parts, and has their mean score.
        """
        found, vocabulary = [], self._codec.vocabulary
        for chosen in zip(*parts, strict=False):
            tokens = [token for each in chosen for token in vocabulary.tokens(each.ids)]
            text = self._codec.join(tokens, language)
            words = words_of(text, language) if vocabulary.cuts_lines else tokens
            found.append(Candidate(text, fmean(each.score for each in chosen), words))
        return found or [Candidate("", 0.0, [])]

    def direction(self, source: str, target: str) -> Direction:
        """Return the model's codes for a direction, refusing one that the model lacks."""
        asked = source, target
        source, target = (language_among(code, self._codec.tokenizers) for code in asked)
        for code, name in zip(asked, (source, target), strict=True):
            if not closeness(code, name)[0] and code not in self._warned:
                self._warned.add(code)
                message = f"The model has no tag for the script of {code!r}, and uses {name!r}."
                warnings.warn(message, stacklevel=4)
        if f"{source}-{target}" not in self.directions:
            raise CematError(
                f"{self._name} was trained on {describe_directions(self.directions)}, not on "
                f"{source}-{target}. Train that direction: cemat-train SHARDS --init RUN "
                f"--objective at --pairs {source}-{target} --out NEW_RUN"
            )
        return source, target


def _listed(lines: Iterable[str]) -> list[str]:
    return [lines] if isinstance(lines, str) else list(lines)


def split_long(ids: Sequence[int], vocabulary: Vocabulary) -> Iterator[Sequence[int]]:
    """Yield a line's ids in parts of at most `PART_SUBWORDS`.

    A line that fits stays whole. A longer one is split into sentences, or else between words.
    """
    if 0 < len(ids) <= PART_SUBWORDS:
        yield ids
        return
    start = last_word_end = 0
    for end, (own, following) in enumerate(pairwise([*ids, EOS]), 1):
        if ends_word := vocabulary.may_end_word[own] and vocabulary.may_begin_word[following]:
            last_word_end = end
        ends_sentence = ends_word and vocabulary.texts[own] in _SENTENCE_ENDS
        if ends_sentence or end - start == PART_SUBWORDS:
            cut = last_word_end if last_word_end > start else end
            yield ids[start:cut]
            start = cut
    if start < len(ids):
        yield ids[start:]
