"""The size of vocabulary that suits a corpus."""

from math import sqrt

from cemat.schemas.manifest import Manifest
from cemat.schemas.vocabulary import Vocabulary

_LEAST, MOST_SYMBOLS = 1_000, 32_000
# A vocabulary is too large at this many times the suitable size, if its symbols are also rare.
_TOO_LARGE, _RARE = 3, 50


def alphabet_symbols(characters: int) -> int:
    """Return the least size that has room for so many characters, for bytes and for some merges."""
    return 2 * characters + 300


def suitable_symbols(words: float) -> int:
    """Return a size at which most subwords of a corpus of so many words are met often."""
    return min(max(500 * round(6 * sqrt(words) / 500), _LEAST), MOST_SYMBOLS)


def symbols_for(words: float, vocabulary: Vocabulary) -> int:
    """Return the `suitable_symbols` for so many words, with room for a vocabulary's characters."""
    characters = len({text for text in vocabulary.texts if len(text) == 1})
    return max(suitable_symbols(words), alphabet_symbols(characters))


def vocabulary_warnings(manifest: Manifest, vocabulary: Vocabulary) -> list[str]:
    """Return a warning if a model cannot learn so many symbols from the training corpora alone."""
    training = (corpus for corpus in manifest.corpora if corpus.split == "train")
    sides = [side for corpus in training for shard in corpus.shards for side in shard.sides]
    words, subwords = sum(side.words for side in sides), sum(side.subwords for side in sides)
    symbols, size = len(vocabulary), symbols_for(words, vocabulary)
    if not words or symbols < _TOO_LARGE * size or subwords >= _RARE * symbols:
        return []
    return [
        f"{symbols:,} symbols are too many for {words:,} words of training text: most are too rare "
        f"to be learned. Write `vocabulary: {{sentencepiece: {size}}}` in the recipe."
    ]
