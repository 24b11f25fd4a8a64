"""Choosing each word's translation from two texts that do not translate each other (Rapp, 1999).

Two words that translate each other have neighbours that do. So what a word list already gives
picks among its own entries, and finds the words that it lacks.
"""

from collections.abc import Iterator

import numpy as np

from cemat.common.ragged import Array, Ragged

# Only so many of the commonest words are compared, and fewer serve as their contexts.
COMPARED_WORDS, _CONTEXT_WORDS = 2_500, 500
_WINDOW, _ROUNDS, _NEIGHBOURS = 4, 6, 10
# What a word list's entry adds to a cosine, and what two words lose for each unit between their
# logarithmic frequencies.
_LISTED, _FREQUENCY = 0.3, 0.04
# An unlisted word that is met so often is translated if the choice is mutual, or else in any case.
_FEWEST_MEETINGS, _ALWAYS_TRANSLATED = 5, 50


def _neighbours(lines: Ragged, offsets: range) -> Iterator[Array]:
    """Yield [2, n] for each offset: the words, and those that stand so far from them."""
    rows, places = lines.rows, np.arange(len(lines.values))
    for offset in offsets:
        other = (places + offset).clip(0, len(places) - 1)
        is_near = (rows[other] == rows) & (other == places + offset) & bool(offset)
        yield np.stack([lines.values[is_near], lines.values[other[is_near]]])


def context_vectors(lines: Ragged) -> Array:
    """Return [words, 3, contexts], each word's positive pointwise mutual information with others.

    The three kinds of context are the word before, the word after, and any word near it.

    lines: word numbers, the commonest word first.
    """
    size, kinds = min(int(lines.values.max()) + 1, COMPARED_WORDS), []
    for offsets in (range(-1, 0), range(1, 2), range(-_WINDOW, _WINDOW + 1)):
        counts = np.zeros(size * _CONTEXT_WORDS, np.float32)
        for word, context in _neighbours(lines, offsets):
            cells = (word * _CONTEXT_WORDS + context)[(word < size) & (context < _CONTEXT_WORDS)]
            counts += np.bincount(cells, minlength=len(counts))
        met = counts.reshape(size, -1)
        expected = met.sum(1, keepdims=True) * met.sum(0) / max(met.sum(), 1)
        kinds.append(np.log((met + 0.5) / (expected + 0.5)).clip(0))
    return np.stack(kinds, 1)


def _unit(vectors: Array) -> Array:
    flat = vectors.reshape(len(vectors), -1)
    unit: Array = flat / np.linalg.norm(flat, axis=1, keepdims=True).clip(1e-9)
    return unit


def without_hubs(cosines: Array) -> Array:
    """Lower each cosine by half of those of both words' nearest others (Conneau et al., 2018)."""

    def crowding(rows: Array) -> Array:
        nearest = min(_NEIGHBOURS, rows.shape[1])
        mean: Array = np.partition(rows, -nearest)[:, -nearest:].mean(1)
        return mean

    scaled: Array = cosines - (crowding(cosines)[:, None] + crowding(cosines.T.copy())) / 2
    return scaled


def best_translations(source: Ragged, target: Ragged, listed: Array) -> Array:
    """Return the target word for each of the commonest source words, or -1 if none is likely.

    source, target: lines of word numbers, the commonest word first.
    listed: [2, entries], the source and target words that may be taken to translate each other.
    """
    ours, theirs = context_vectors(source), context_vectors(target)
    counts = [np.bincount(side.values)[:COMPARED_WORDS] for side in (source, target)]
    shares = [np.log(each.clip(1) / each.sum(), dtype=np.float32) for each in counts]
    is_listed = np.zeros((len(ours), len(theirs)), bool)
    is_listed[tuple(listed[:, (listed < COMPARED_WORDS).all(0)])] = True
    prior = np.float32(_LISTED) * is_listed - _FREQUENCY * np.abs(shares[0][:, None] - shares[1])
    scores, has_entry = prior, is_listed.sum(1) > 0
    is_known = has_entry
    for _ in range(_ROUNDS):
        known = np.flatnonzero(is_known[:_CONTEXT_WORDS])
        pairs = np.stack([known, scores[known].argmax(1)])
        left, right = pairs[:, pairs[1] < _CONTEXT_WORDS]
        scores = prior + without_hubs(_unit(ours[..., left]) @ _unit(theirs[..., right]).T)
        is_mutual = scores.argmax(0)[scores.argmax(1)] == np.arange(len(scores))
        is_known = has_entry | (is_mutual & (counts[0] >= _FEWEST_MEETINGS))
    return np.where(is_known | (counts[0] >= _ALWAYS_TRANSLATED), scores.argmax(1), -1)
