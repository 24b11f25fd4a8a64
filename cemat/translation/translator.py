"""The `Translator`, which turns raw text into detokenized translations with one model."""

import os
import warnings
from collections.abc import Iterable, Mapping
from functools import cache, partial
from itertools import chain
from math import exp
from statistics import fmean
from typing import Any, overload

from cemat.common.errors import CematError
from cemat.common.ragged import Ragged
from cemat.common.settings import parse
from cemat.schemas.cases import CaseTable
from cemat.schemas.lengths import MAX_SUBWORDS
from cemat.schemas.pairs import Direction, base_language, describe_directions
from cemat.text.variants import closeness, language_among
from cemat.trainer.decoding.search import TUNED, Search
from cemat.translation.glossaries import GlossarySource, glossary_entries
from cemat.translation.lines import Candidate, LineTranslator
from cemat.translation.losses import LineWarning
from cemat.translation.remote import local_model
from cemat.translation.runtime import open_runtime
from cemat.translation.segments.listed import ListedWords
from cemat.translation.segments.marks import Doubt, Segment
from cemat.translation.segments.splitting import Segmenter
from cemat.translation.segments.terms import Glossary
from cemat.translation.spelling import KnownSpelling
from cemat.translation.tuning import Tuning, load_tunings

__all__ = ["Candidate", "Translator"]


class Translator:
    """A trained translator, from a run, the `model` folder in it, or a CTranslate2 export.

    `path` is a folder or a URL. `glossary` is a file of terms, or a mapping from each term to its
    translation.

    >>> translator = Translator("run")
    >>> translator.translate(["A dog runs."], "en", "de")
    ['Ein Hund rennt.']
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        device: str | None = None,
        glossary: GlossarySource | None = None,
    ) -> None:
        with local_model(path) as folder:
            self._runtime = open_runtime(folder, device)
            self._name, self._codec = os.fspath(path), self._runtime.codec
            self._cases = CaseTable.load(self._runtime.path)
            self.tunings = load_tunings(self._runtime.path, self._codec.tokenizers)
        self._warned: set[str] = set()
        self._spelling = cache(partial(KnownSpelling, self._codec, self._cases))
        self._glossary, self._glossaries = glossary, dict[Direction, Glossary]()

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
        self, text: str | Iterable[str], source: str, target: str, **search: Any
    ) -> str | list[str]:
        """Translate one text, or several into a list of the same length and order.

        A blank text gives "". `search` takes the flags of `cemat translate`, as in
        `iterations=4` or `split=False`.
        """
        texts = [best.text for best, *_ in self.candidates(text, source, target, **search)]
        return texts[0] if isinstance(text, str) else texts

    def candidates(
        self,
        lines: Iterable[str],
        source: str,
        target: str,
        *,
        split: bool = True,
        raw: bool = False,
        glossary: GlossarySource | None = None,
        **search: Any,
    ) -> list[list[Candidate]]:
        """Return up to `n_best` translations of each line, with their scores, best first.

        split: cut a line into sentences.
        raw: give the model each line as it is, and return its output as it is.
        glossary: for this call, in place of the translator's.
        """
        direction = self.direction(source, target)
        settings = self.search_for(direction, search)
        lines, is_raw = _listed(lines), raw or direction[0] == direction[1]
        if not is_raw:
            segmenter = self._segmenter(direction, split, glossary)
            parts = [list(segmenter(line)) if line.strip() else [] for line in lines]
        elif glossary is None and self._glossary is None:
            parts = [[Segment(line)] for line in lines]
        else:
            raise CematError("A glossary does not go with `raw`, nor with a task in one language.")
        found = LineTranslator(self._runtime, direction, settings, is_raw)(parts)
        for doubt in Doubt:
            if numbers := [n for n, (_, doubts) in enumerate(found, 1) if doubt in doubts]:
                shown = numbers[:1] if doubt is Doubt.NOT_RUNNING_TEXT else numbers
                warnings.warn(LineWarning(doubt.value, shown), stacklevel=3)
        return [candidates for candidates, _ in found]

    def search_for(self, direction: Direction, given: Mapping[str, Any]) -> Search:
        """Return a search with the `given` settings, and the model's own for those left out."""
        own = {key: value for key, value in given.items() if value is not None or key not in TUNED}
        return parse(Search, self._tuning(direction).search | own, "the search")

    def _tuning(self, direction: Direction) -> Tuning:
        return self.tunings.get("-".join(direction), Tuning())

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

    def _segmenter(
        self, direction: Direction, split: bool, glossary: GlossarySource | None
    ) -> Segmenter:
        source, target = direction
        languages, terms, listed = (base_language(source), base_language(target)), None, None
        if (tuning := self._tuning(direction)).words or tuning.copied != "nothing":
            spellings = self._spelling(source), self._spelling(target)
            listed = ListedWords(tuning.words, tuning.copied, tuning.known, languages, spellings)
        if glossary is not None:
            terms = Glossary(glossary_entries(glossary, direction), languages[0])
        elif self._glossary is not None:
            if direction not in self._glossaries:
                entries = glossary_entries(self._glossary, direction)
                self._glossaries[direction] = Glossary(entries, languages[0])
            terms = self._glossaries[direction]
        return Segmenter(languages, self._spelling(source), split, terms, listed)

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
    """Return the lines as a list, refusing one that no encoding can hold."""
    listed = [lines] if isinstance(lines, str) else list(lines)
    for number, line in enumerate(listed, 1):
        try:
            line.encode()
        except UnicodeEncodeError:
            raise CematError(
                f"Line {number} holds a lone surrogate, so it was decoded wrongly. Mend it."
            ) from None
    return listed
