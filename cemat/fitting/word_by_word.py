"""Translating by looking up each word: a baseline, and the first pairs of a language with none."""

import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from cemat.common.ragged import Ragged
from cemat.dictionaries.contexts import best_translations
from cemat.dictionaries.forms import sounds, stems
from cemat.schemas.lexicon import fold_case
from cemat.shards.reading import Sentence

_DROPPED, _MOST_MOVED = 0.05, 3


class WrittenWord(NamedTuple):
    """A word as it is written, and whether it follows the one before with no space."""

    text: str
    is_attached: bool = False


Line = Sequence[WrittenWord]


def words_of(sentence: Sentence) -> Line:
    text, spans = sentence.text or "", sentence.spans("character")
    ends = (-1, *(span.stop for span in spans))
    return [
        WrittenWord(text[s.start : s.stop], s.start == end)
        for s, end in zip(spans, ends, strict=False)
    ]


class Usage:
    """How a text uses its words, which are compared in any case.

    numbers: each word's, the commonest first.
    """

    def __init__(self, lines: Sequence[Line], language: str) -> None:
        self.language = language
        folded = [[fold_case(word.text) for word in line] for line in lines]
        self.counts = Counter(chain.from_iterable(folded))
        self.numbers = {word: n for n, (word, _) in enumerate(self.counts.most_common())}
        self.lines = Ragged.from_lists([[self.numbers[word] for word in line] for line in folded])
        # A line's first word says nothing of its usual case.
        inner = Counter(word.text for line in lines for word in line[1:])
        self._spellings = {fold_case(text): text for text, _ in reversed(inner.most_common())}
        gaps = Counter(
            (before, word, written.is_attached)
            for line, words in zip(lines, folded, strict=True)
            for (before, word), written in zip(pairwise(words), line[1:], strict=True)
        )
        self._is_unspaced = 2 * sum(n for gap, n in gaps.items() if gap[2]) > gaps.total()
        self._cling_left = _mostly(
            (word, is_attached, n) for (_, word, is_attached), n in gaps.items()
        )
        self._cling_right = _mostly(
            (before, is_attached, n)
            for (before, word, is_attached), n in gaps.items()
            if word not in self._cling_left
        )

    def by_trait(self, trait: Callable[[pa.StringArray], pa.StringArray]) -> dict[str, str]:
        """Return a trait of each word, such as its stem."""
        words = list(self.numbers)
        return dict(zip(words, trait(pa.array(words, pa.string())).to_pylist(), strict=True))

    def written(self, words: Sequence[str]) -> str:
        """Join words, each in its usual case and with a space where one is usual."""
        line = [self._spellings.get(word, word) for word in words]
        for n, (before, word) in enumerate(pairwise(words), 1):
            clings = word in self._cling_left or before in self._cling_right
            if (edges := before[-1:] + word[:1]).isalnum():
                clings = self._is_unspaced and not edges.isascii()
            line[n] = line[n] if clings else f" {line[n]}"
        return "".join(line)


def _mostly(votes: Iterable[tuple[str, bool, int]]) -> set[str]:
    """Return the words that have more votes for than against."""
    leads = Counter[str]()
    for word, is_for, count in votes:
        leads[word] += count if is_for else -count
    return set(+leads)


def candidates(
    source: Usage, target: Usage, listed: Mapping[str, Iterable[str]]
) -> dict[str, list[str]]:
    """Return the translations that each source word may have, the commonest first.

    A word that is not listed has those of the words with its stem, and any that sound like it.
    """
    found = {word: set(map(fold_case, listed[word])) for word in source.numbers}
    own_stems = source.by_trait(lambda words: stems(words, source.language))
    of_stem, of_sound = defaultdict[str, set[str]](set), defaultdict[str, set[str]](set)
    for word, translations in found.items():
        of_stem[own_stems[word]] |= translations
    for word, sound in target.by_trait(sounds).items():
        of_sound[sound].add(word)
    for word, sound in source.by_trait(sounds).items():
        alike = of_sound[sound] if len(sound) >= 4 or not word.isalpha() else set()
        found[word] = (found[word] or of_stem[own_stems[word]]) | alike
    unseen = len(target.numbers)
    return {
        word: sorted(each, key=lambda other: (target.numbers.get(other, unseen), other))
        for word, each in found.items()
        if each
    }


def word_table(source: Usage, target: Usage, possible: dict[str, list[str]]) -> dict[str, str]:
    """Choose one translation for each word: by its contexts if it is common, else the commonest."""
    entries = [
        (source.numbers[word], target.numbers[other])
        for word, others in possible.items()
        for other in others
        if other in target.numbers
    ]
    best = best_translations(source.lines, target.lines, np.array(entries, int).reshape(-1, 2).T)
    theirs = list(target.numbers)
    table = {word: others[0] for word, others in possible.items()}
    return table | {
        word: theirs[n] for word, n in zip(source.numbers, best, strict=False) if n >= 0
    }


def word_by_word(line: Line, table: Mapping[str, str], target: Usage) -> str:
    """Replace each word that the table has, and keep the others."""
    return _cased_like(line, target.written([table.get(fold_case(w.text), w.text) for w in line]))


def _cased_like(line: Line, text: str) -> str:
    return text[:1].upper() + text[1:] if line and line[0].text[:1].isupper() else text


def sources_of(table: Mapping[str, str], back: Mapping[str, str]) -> dict[str, list[str]]:
    """List for each word its translation, and every other word that translates `back` into it."""
    found = defaultdict[str, list[str]](list, {word: [other] for word, other in table.items()})
    for other, word in back.items():
        found[word] += [other] * (other != table.get(word))
    return dict(found)


def noisy_back_translation(
    line: Line, sources: Mapping[str, Sequence[str]], usage: Usage, rng: random.Random
) -> str:
    """Make a source for a line, word by word, from which a model must learn order and grammar.

    Each word is drawn from its `sources` by their frequency. Some are dropped, and the others move
    by a few places (Lample et al., 2018).
    """
    placed: list[tuple[float, str]] = []
    for place, word in enumerate(line):
        choices = sources.get(fold_case(word.text), [word.text])
        (drawn,) = rng.choices(choices, [usage.counts[each] + 1 for each in choices])
        if not word.text[:1].isalnum():
            placed.append((place + _MOST_MOVED * (place > 0), drawn))
        elif rng.random() >= _DROPPED or not word.text.isalpha():
            placed.append((place + _MOST_MOVED * rng.random(), drawn))
    return _cased_like(line, usage.written([word for _, word in sorted(placed)]))
