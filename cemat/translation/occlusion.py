"""Finding which words of a source a translation's words come from, with any model.

Each word of the source is hidden in turn, and the words that then become less likely depend on it.
This is the prediction difference of Li et al. (2019).
"""

from collections.abc import Sequence

import numpy as np

from cemat.common.ragged import Array, Ragged
from cemat.schemas.pairs import Direction
from cemat.text.codec import Codec
from cemat.translation.runtime import Runtime
from cemat.translation.segments.projection import shared_start, word_spans

_SENTENCES_AT_ONCE = 64


def occluded(text: str, language: str, codec: Codec) -> list[list[int]]:
    """Return a sentence's ids, and then the same with each of its words masked in turn."""
    without = (text[:start].rstrip() + text[end:] for start, end in word_spans(text, language))
    whole, *others = codec.encode([text, *(line.strip() for line in without)], language).tolist()
    rows = [whole]
    for ids in others:
        before = shared_start(whole, ids)
        after = shared_start(whole[before:][::-1], ids[before:][::-1])
        rows.append(
            [
                *whole[:before],
                codec.vocabulary.mask,
                *whole[len(whole) - after :],
            ]
        )
    return rows


def words_of_ids(ids: Sequence[int], language: str, codec: Codec) -> Array:
    """Return [words, ids], True where an id spells a part of a word of the ids' text."""
    lengths = np.array([len(codec.decode(ids[:n], language)) for n in range(len(ids) + 1)])
    # An id that adds no character, such as a space, belongs to the word after it.
    last = np.where(np.diff(lengths) > 0, lengths[1:] - 1, lengths[1:])
    ends = np.array([end for _, end in word_spans(codec.decode(ids, language), language)])
    spelled: Array = np.arange(len(ends))[:, None] == ends.searchsorted(last, "right")
    return spelled


def prediction_differences(
    pairs: Sequence[tuple[str, Sequence[int]]], direction: Direction, runtime: Runtime
) -> list[Array]:
    """Return how much less likely each output word is without each source word, in nats.

    pairs: each source's text, and its output's ids. The results are [output words, source words].
    """
    found, codec = [], runtime.codec
    for start in range(0, len(pairs), _SENTENCES_AT_ONCE):
        texts, outputs = zip(*pairs[start : start + _SENTENCES_AT_ONCE], strict=True)
        variants = [occluded(text, direction[0], codec) for text in texts]
        sources = Ragged.from_lists([row for own in variants for row in own])
        targets = [ids for ids, own in zip(outputs, variants, strict=True) for _ in own]
        rows = iter(runtime.log_probabilities(sources, Ragged.from_lists(targets), direction))
        for ids, own in zip(outputs, variants, strict=True):
            whole, *masked = (next(rows)[: len(ids)] for _ in own)
            found.append(words_of_ids(ids, direction[1], codec) @ (whole - np.array(masked)).T)
    return found
