"""Cutting the ids of a sentence that is longer than any in training."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from cemat.schemas.vocabulary import EOS, Vocabulary

# The longest source that the paper trains on.
PART_SUBWORDS = 250
_SENTENCE_ENDS = frozenset(".!?。！？।؟။")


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
