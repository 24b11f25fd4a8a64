"""What a model shows of the text that it has seen: its characters, and its case."""

from functools import lru_cache

import numpy as np

from cemat.pipeline.text.codec import Codec
from cemat.schemas.cases import CaseTable
from cemat.schemas.pairs import base_language
from cemat.schemas.vocabulary import UNK
from cemat.translation.segments.casing import capitalized, lower, upper

_CAPITALIZES_NOUNS = ("de", "lb")
# How much cheaper, in nats, a capitalized word must be than the same in lower case.
_MARGIN, _MARGIN_OF_NOUNS, _MARGIN_OF_CAPITALS = 3.0, -1.0, 3.0


class KnownSpelling:
    """Answers questions about one language's text by a model's codec and its truecaser."""

    def __init__(self, codec: Codec, cases: CaseTable, language: str) -> None:
        self._cases = cases
        self._codec, self._language, self._base = codec, language, base_language(language)
        self._seen, self._unknown = set[str](), set[str]()
        self._is_unlearned = codec.vocabulary.is_byte.copy()
        self._is_unlearned[UNK] = True
        ranks = np.cumsum(~self._is_unlearned)
        self._costs = np.log(np.where(self._is_unlearned, ranks[-1] ** 2, ranks) + 1)
        self.truecase = lru_cache(2**16)(self._truecase)

    def unknown(self, text: str) -> set[str]:
        """Return those of a text's characters that the model has no piece for, in any case."""
        if new := list(set(text) - self._seen):
            cases = [c for char in new for c in (char, char.lower())]
            ids = self._codec.encode(cases, self._language)
            lacks = (
                ids.with_values(self._is_unlearned[ids.values]).sums().reshape(-1, 2).min(axis=1)
            )
            self._unknown |= {c for c, lost in zip(new, lacks, strict=True) if lost and c.strip()}
            self._seen.update(new)
        return self._unknown.intersection(text)

    def _truecase(self, word: str) -> str:
        """Return a word in its usual case."""
        small = lower(word, self._base)
        forms = [small, capitalized(small, self._base), upper(small, self._base)]
        case = self._cases.case_of(word, self._language)
        best = forms[self._cheapest(forms) if case is None else case]
        return best if len(best) == len(word) else word

    def _cheapest(self, forms: list[str]) -> int:
        """Choose a word's case by its pieces, whose ids are about in order of frequency."""
        ids = self._codec.encode(forms, self._language)
        margin = _MARGIN
        if self._base in _CAPITALIZES_NOUNS:
            # A word that is one piece in lower case is more often an article or the like.
            margin = _MARGIN_OF_NOUNS if ids.lengths[0] > 1 else -_MARGIN_OF_NOUNS
        costs = np.bincount(ids.rows, self._costs[ids.values], 3) + np.array(
            [0, margin, _MARGIN_OF_CAPITALS]
        )
        return int(costs.argmin())
