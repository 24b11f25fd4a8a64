"""The entries of a recipe's word lists that its pairs do not teach."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from cemat.common.files import digest
from cemat.common.ragged import Ragged
from cemat.dictionaries.muse import PIVOT
from cemat.dictionaries.word_pairs import MAX_PIVOT_TRANSLATIONS
from cemat.fitting.bridge import texts_in
from cemat.pipeline.plan import plan_job
from cemat.pipeline.work.word_lists import clean_entries, read_dictionary
from cemat.schemas.lexicon import fold_case, word_keys
from cemat.schemas.pairs import Direction
from cemat.schemas.rows import SIDES
from cemat.schemas.shards import ShardFolder
from cemat.shards.reading import Shards
from cemat.text.words import strings
from cemat.trainer.data.streams import select_streams
from cemat.translation.glossaries import alternatives

# Each word in folded case, with its translations in the lists' order.
Translations = dict[str, list[str]]
_ROWS_FOR_SCRIPT = 200


class Entry(NamedTuple):
    """A listed word, its translation, and how often the pairs have the word."""

    word: str
    translation: str
    seen: float


class WordLists:
    """All the word lists and dictionaries of a recipe."""

    def __init__(self, recipe: Path, shards: Path) -> None:
        plan = plan_job(recipe, shards)
        self._job, self._shards = plan.job, Shards(shards)
        self._contents = {digest(content): content for content in plan.assets}

    def translations(self, source: str, target: str) -> Translations:
        """Return the listed translations of each word, or else those through English.

        Unlike `WordPairs`, it keeps the lists' order, which says what translation is the usual one.
        """
        direct = self._direct(source, target)
        if PIVOT in (source, target) or not (onward := self._direct(PIVOT, target)):
            return direct
        onward = {word: own for word, own in onward.items() if len(own) <= MAX_PIVOT_TRANSLATIONS}
        through = {
            word: [each for other in english for each in onward.get(fold_case(other), ())]
            for word, english in self._direct(source, PIVOT).items()
        }
        return {word: found for word, found in through.items() if found} | direct

    def _direct(self, source: str, target: str) -> Translations:
        found = defaultdict[str, list[str]](list)
        clean = partial(clean_entries, self._job, self._some_words)
        for each in self._job.dictionaries or ():
            if {*each.languages} == {source, target}:
                columns = read_dictionary(each, self._contents[each.content]).words
                words = dict(zip(each.languages, columns, strict=True))
                cells = (strings(clean(code, words[code])) for code in (source, target))
                for row in zip(*cells, strict=True):
                    for word, translation in product(*map(alternatives, row)):
                        found[fold_case(word.strip())].append(translation.strip())
        return dict(found)

    def _some_words(self, language: str) -> pa.StringArray | None:
        if not (names := texts_in(language, self._shards.pairs())):
            return None
        rows = self._shards.rows("train", names[0])[:_ROWS_FOR_SCRIPT]
        return pa.array([word for row in rows for word in row.source.words], pa.string())


def entries(
    listed: Translations,
    words: Iterable[list[str]],
    seen: Mapping[int, float],
    used: Mapping[int, float],
) -> list[Entry]:
    """Give each single listed word the translation that the pairs' targets use most.

    A word that stays as it is, such as a name, is left out.

    words: each listed term, as the model cuts it into words.
    seen, used: the `word_counts` of the sources and of the targets.
    """
    found = []
    for (word, translations), parts in zip(listed.items(), words, strict=True):
        if len(parts) == 1 and any(map(str.isalpha, word)):
            key, *keys = word_keys([word, *translations]).tolist()
            best = max(range(len(keys)), key=[used.get(each, 0) for each in keys].__getitem__)
            found += [Entry(word, translations[best], seen.get(key, 0))] * (keys[best] != key)
    return found


def word_counts(shards: ShardFolder, direction: Direction, language: str) -> dict[int, float]:
    """Count the words on one side of a direction's training pairs, by their `word_keys`.

    A word counts as one in the heaviest corpus, and for less in those that are read less.
    """
    corpora = [s.corpus for s in select_streams(shards, "train", ["-".join(direction)], "pairs")]
    counts, most = defaultdict[int, float](float), max(corpus.weight for corpus in corpora)
    for corpus in corpora:
        column = f"{SIDES[corpus.languages.index(language)]}_keys"
        for block in shards.blocks(*corpus.shards):
            keys, numbers = np.unique(Ragged.from_arrow(block[column]).values, return_counts=True)
            for key, number in zip(keys.tolist(), numbers.tolist(), strict=True):
                counts[key] += number * (corpus.weight / most)
    return dict(counts)
