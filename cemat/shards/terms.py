"""Finding a pair's terms: its linked content words, told from the rest without any word list."""

from collections.abc import Mapping
from unicodedata import category, east_asian_width

import numpy as np

from cemat.schemas.rows import SIDES
from cemat.schemas.shards import ShardFolder
from cemat.shards.reading import Row, Sentence, sure_links

_SAMPLED_BLOCKS = 200
# A function word is over this share of its language's words, and is seen at least so often.
_COMMON_SHARE, _COMMON_COUNT = 0.001, 5


def common_keys(shards: ShardFolder, language: str) -> frozenset[int]:
    """Return the keys of a language's commonest words, counted in blocks from all its corpora."""
    places = [
        (shard, number, side)
        for corpus in shards.manifest.corpora
        for side, code in zip(SIDES, corpus.languages, strict=False)
        if code == language
        for shard in corpus.shards
        for number in range(shards.block_count(shard))
    ]
    sample = [
        shards.block(shard, number)[f"{side}_keys"].flatten().to_numpy()
        for shard, number, side in places[:: -(-len(places) // _SAMPLED_BLOCKS)]
    ]
    keys, counts = np.unique(np.concatenate(sample), return_counts=True)
    is_common = (counts > _COMMON_SHARE * counts.sum()) & (counts >= _COMMON_COUNT)
    return frozenset(keys[is_common].tolist())


def has_letters(word: str) -> bool:
    """Say whether a text has two letters or more. A wide one, such as Han, counts as two."""
    letters = (character for character in word if category(character)[0] in "LM")
    return sum(1 + (east_asian_width(letter) == "W") for letter in letters) >= 2


def terms(row: Row, common: Mapping[str, frozenset[int]]) -> list[tuple[str, str]]:
    """Return the source and target text of each distinct link between two content words.

    common: each language's `common_keys`. A word that is only copied is no term.
    """
    if row.target is None:
        return []
    found = (
        (
            _content(row.source, words.source, characters.source, common),
            _content(row.target, words.target, characters.target, common),
        )
        for words, characters in zip(sure_links(row), sure_links(row, "character"), strict=True)
    )
    return list(dict.fromkeys((a, b) for a, b in found if a and b and a.casefold() != b.casefold()))


def _content(
    sentence: Sentence, words: range, characters: range, common: Mapping[str, frozenset[int]]
) -> str:
    """Return the text of some words, or nothing if they hold no content word."""
    text = (sentence.text or "")[characters.start : characters.stop]
    is_common = common[sentence.language].issuperset(sentence._keys[words.start : words.stop])
    return text if has_letters(text) and not is_common else ""
