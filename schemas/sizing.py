"""The size of vocabulary that suits a corpus."""

from math import sqrt

from cemat.schemas.manifest import Manifest

_LEAST, _MOST = 1_000, 32_000
# A vocabulary is too large at this many times the suitable size, if its symbols are also rare.
_TOO_LARGE, _RARE = 3, 50


def suitable_symbols(words: float) -> int:
    """Return a size at which most subwords of a corpus of so many words are met often."""
    return min(max(500 * round(6 * sqrt(words) / 500), _LEAST), _MOST)


def vocabulary_warnings(manifest: Manifest, symbols: int) -> list[str]:
    """Return a warning if a model cannot learn so many symbols from the training corpora alone."""
    training = (corpus for corpus in manifest.corpora if corpus.split == "train")
    sides = [side for corpus in training for shard in corpus.shards for side in shard.sides]
    words, subwords = sum(side.words for side in sides), sum(side.subwords for side in sides)
    size = suitable_symbols(words)
    if not words or symbols < _TOO_LARGE * size or subwords >= _RARE * symbols:
        return []
    return [
        f"{symbols:,} symbols are too many for {words:,} words of training text: most are too rare "
        f"to be learned. Write `vocabulary: {{sentencepiece: {size}}}` in the recipe."
    ]
