"""Code-switching raw text: replacing some of a line's words with the lexicon's translations."""

import math
import random
import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple
from unicodedata import category

import numpy as np

from cemat.common.errors import CematError
from cemat.schemas.shards import ShardFolder

# Thai, Lao, Tibetan, Burmese, Khmer, kana and Han, with their punctuation.
UNSPACED = re.compile(
    "[\u0e00-\u109f\u1780-\u17ff\u2e80-\u9fff\uf900-\ufaff\uff00-\uffef\U00020000-\U0003ffff]"
)
# 0.29 * 100 is a little under 29.
_ROUNDING_SLACK = 1e-9


def _is_spaced_letter(character: str) -> bool:
    return bool(character) and category(character)[0] in "LMN" and not UNSPACED.match(character)


def joined(left: str, right: str) -> str:
    """Join two texts, with a space only if two words would otherwise read as one."""
    would_merge = _is_spaced_letter(left[-1:]) and _is_spaced_letter(right[:1])
    return f"{left} {right}" if would_merge else left + right


def without_gaps(word: str) -> str:
    """Remove the spaces that a decoder such as BERT's puts inside a word of an unspaced script."""
    return re.sub(f"(?<={UNSPACED.pattern}) (?={UNSPACED.pattern})", "", word)


class SourceLine(NamedTuple):
    """A raw line, with each word's span of characters, key and case.

    switchable: the numbers of the words that may be replaced.
    target: the language of its translation, if it has one.
    """

    text: str
    language: str
    spans: list[range]
    keys: list[int]
    cases: list[int]
    switchable: Sequence[int]
    target: str | None = None


class Switcher:
    """The shards' lexicon as text. `join` turns a word's tokens into its text in a language."""

    def __init__(self, shards: ShardFolder, join: Callable[[Sequence[str], str], str]) -> None:
        self._lexicon, self._vocabulary, self._join = shards.lexicon, shards.vocabulary, join
        self._languages = {tag: code for code, tag in self._vocabulary.tags.items()}
        self._spellings: dict[int, str] = {}

    def translations(self, key: int, case: int, language: str) -> dict[str, list[str]]:
        """Return by language the translations of the word with this key, in its case."""
        found: dict[str, list[str]] = {}
        for entry in self._choices([key], language, ())[0]:
            found.setdefault(self._language(entry), []).append(self._spelled(entry, case))
        return {code: sorted(words) for code, words in sorted(found.items())}

    def code_switch(self, line: SourceLine, rate: float, seed: int, into: Sequence[str]) -> str:
        """Return a line with up to `rate` of its words translated.

        The draw depends on the seed and the line alone, so the order of the rows does not matter.
        """
        if not 0 <= rate <= 1:
            raise CematError(f"The rate {rate} is no share of the words. Give one from 0 to 1.")
        spans, text = line.spans, line.text
        # A word in the target's language would give a part of the answer away.
        others = [code for code in self._vocabulary.tags if code != line.target]
        choices = self._choices(line.keys, line.language, into or others)
        candidates = [word for word in line.switchable if choices[word] and spans[word]]
        quota = min(math.floor(rate * len(spans) + _ROUNDING_SLACK), len(candidates))
        rng = random.Random(f"{seed} {text}")
        replacements = {
            spans[word]: self._spelled(rng.choice(choices[word]), line.cases[word])
            for word in rng.sample(candidates, quota)
        }
        return spliced(text, replacements)

    def _choices(self, keys: Sequence[int], language: str, into: Sequence[str]) -> list[list[int]]:
        """Return each word's translations as entries, in the languages `into` or else in any."""
        lexicon, wanted = self._lexicon, list(map(self._tag, into))
        entries = lexicon.find(self._tag(language), np.array(keys, np.int64))
        found = lexicon.translations.take(entries[entries >= 0])
        if wanted:
            found = found.filter(np.isin(lexicon.languages[found.values], wanted))
        own = iter(found.tolist())
        return [next(own) if entry >= 0 else [] for entry in entries.tolist()]

    def _tag(self, language: str) -> int:
        if language not in (tags := self._vocabulary.tags):
            raise CematError(f"These shards have {', '.join(tags)}, not {language}.")
        return tags[language]

    def _language(self, entry: int) -> str:
        return self._languages[int(self._lexicon.languages[entry])]

    def _spelled(self, entry: int, case: int) -> str:
        """Decode an entry's spelling in a case, once."""
        if (form := entry * self._lexicon.forms + case) not in self._spellings:
            ids = self._lexicon.spellings.slice(form, form + 1).values.tolist()
            text = self._join(self._vocabulary.tokens(ids), self._language(entry))
            self._spellings[form] = without_gaps(text)
        return self._spellings[form]


def spliced(text: str, replacements: Mapping[range, str]) -> str:
    """Replace spans of a text, and keep the rest. Of two spans that overlap, the first counts."""
    result, end = "", 0
    for span in sorted(replacements, key=lambda span: span.start):
        if span.start >= end:
            result = joined(joined(result, text[end : span.start]), replacements[span])
            end = span.stop
    return joined(result, text[end:])
