"""What a model shows of the text that it has seen: its characters, and its case."""

import unicodedata
from functools import lru_cache

import numpy as np
import regex

from cemat.common.icu import capitalized, lower, upper
from cemat.schemas.cases import CaseTable
from cemat.schemas.pairs import base_language
from cemat.schemas.vocabulary import UNK
from cemat.text.codec import Codec
from cemat.translation.segments.casing import CAPITALIZES_NOUNS

# How much cheaper, in nats, a capitalized word must be than the same in lower case.
_MARGIN, _MARGIN_OF_NOUNS, _MARGIN_OF_CAPITALS = 3.0, -1.0, 3.0
_LARGE_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}", r"\p{Hangul}", r"\p{Ethiopic}"
_GREEK_VOWEL = regex.compile("[αεηιουωϊϋ]")


def with_each_accent(word: str) -> list[str]:
    """List the words that a Greek word in lower case may be, if it was written in capitals."""
    places = (vowel.end() for vowel in _GREEK_VOWEL.finditer(word[:40]))
    return [word, *(unicodedata.normalize("NFC", f"{word[:n]}\u0301{word[n:]}") for n in places)]


class KnownSpelling:
    """Answers questions about one language's text by a model's codec and its truecaser."""

    def __init__(self, codec: Codec, cases: CaseTable, language: str) -> None:
        self._cases = cases
        self._codec, self._language, self._base = codec, language, base_language(language)
        self._seen, self._unknown = set[str](), set[str]()
        self._is_unlearned = codec.vocabulary.is_byte.copy()
        self._is_unlearned[UNK] = True
        # Training teaches a number's characters even as bytes, and a large script's rare letters.
        pieces = "".join(codec.vocabulary.texts)
        learned = "".join(s for s in _LARGE_SCRIPTS if len(regex.findall(f"[{s}]", pieces)) > 50)
        self._may_be_bytes = regex.compile(f"[-0-9.,:/{learned}]")
        ranks = np.cumsum(~self._is_unlearned)
        self._piece_costs = np.log(np.where(self._is_unlearned, ranks[-1] ** 2, ranks) + 1)
        self._usual = lru_cache(2**16)(self._find_usual)

    def unknown(self, text: str) -> set[str]:
        """Return those of a text's characters that the model has no piece for, in any case."""
        if new := list(set(text) - self._seen):
            cases = [c for char in new for c in (char, char.lower())]
            rows = iter(self._codec.encode(cases, self._language).tolist())
            for char, ids, in_lower_case in zip(new, rows, rows, strict=True):
                lacks = self._is_unlearned[ids].any() and self._is_unlearned[in_lower_case].any()
                if lacks and char.strip() and (UNK in ids or not self._may_be_bytes.match(char)):
                    self._unknown.add(char)
            self._seen.update(new)
        return self._unknown.intersection(text)

    def truecase(self, word: str) -> str:
        """Return a word in its usual case."""
        return self._usual(word)[0]

    def known_case(self, word: str) -> str:
        """Return a word in its usual case if the model has seen it, and else as it is."""
        usual, is_seen = self._usual(word)
        return usual if is_seen else word

    def _find_usual(self, word: str) -> tuple[str, bool]:
        """Return a word's usual form, and whether the truecaser or the vocabulary has the word.

        Without the truecaser it is the form with the cheapest pieces, by their order of frequency.
        """
        small = lower(word, self._base)
        spellings = with_each_accent(small) if word.isupper() else [small]
        forms = {s: (s, capitalized(s, self._base), upper(s, self._base)) for s in spellings}
        cases = {s: self._cases.case_of(s, self._language) for s in spellings}
        seen = [forms[s][case] for s, case in cases.items() if case is not None]
        if len(seen) == 1:
            return (seen[0], True) if len(seen[0]) == len(word) else (word, False)
        choices = seen or [form for three in forms.values() for form in three]
        ids = self._codec.encode(choices, self._language)
        costs = np.bincount(ids.rows, self._piece_costs[ids.values], len(choices))
        if not seen:
            margin = _MARGIN
            if self._base in CAPITALIZES_NOUNS:
                # A word that is one piece in lower case is more often an article or the like.
                margin = _MARGIN_OF_NOUNS if ids.lengths[0] > 1 else -_MARGIN_OF_NOUNS
            costs = costs + np.tile([0, margin, _MARGIN_OF_CAPITALS], len(forms))
        best = int(costs.argmin())
        is_seen = bool(seen) or ids.lengths[best] == 1
        return (choices[best], is_seen) if len(choices[best]) == len(word) else (word, False)
