"""From evidence on pairs of words to links, and from a span of a source to that of its output."""

from collections.abc import Sequence

import numpy as np

from cemat.common.ragged import Array
from cemat.text.word_spans import segments
from cemat.translation.segments.marks import Span

# Evidence is in nats. Each pair of words has this much, and words that are spelled alike more.
_FLOOR, _ALIKE, _POWER = 0.1, 3.0, 1.5
_SHARED_LETTERS = 4


def word_spans(text: str, language: str) -> list[Span]:
    """Return the span of each word and punctuation mark of a text."""
    spans, end = [], 0
    for word in segments(text, language):
        start, end = end, end + len(word)
        if word.strip():
            spans.append((start, end))
    return spans


def shared_start(first: Sequence[object], second: Sequence[object]) -> int:
    """Count the items at the start of two sequences that are the same."""
    differing = (n for n, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differing, min(len(first), len(second)))


def _are_alike(first: str, second: str) -> bool:
    return first == second or shared_start(first, second) >= _SHARED_LETTERS


def link_probabilities(source: Sequence[str], target: Sequence[str], evidence: Array) -> Array:
    """Return the probability that each target word translates each source word: [target, source].

    These are the posteriors of an HMM, so a word without `evidence` follows its neighbours.
    """
    ours, theirs = ([word.casefold() for word in side] for side in (source, target))
    alike = np.array([[_are_alike(word, other) for other in ours] for word in theirs])
    # Hiding some words unsettles the whole output, so each word's evidence counts by its share.
    evidence = evidence.clip(0)
    weighed = 2 * evidence**2 / (evidence.sum(axis=0) + 1)
    emissions = (weighed + _ALIKE * alike + _FLOOR) ** _POWER
    jumps = np.arange(len(source)) - np.arange(-1, len(source))[:, None]
    moves = 1 / (1 + abs(jumps - 1)) ** 2
    moves /= moves.sum(axis=1, keepdims=True)
    forward, backward = np.empty_like(emissions), np.ones_like(emissions)
    for j, own in enumerate(emissions):
        forward[j] = own * (forward[j - 1] @ moves[1:] if j else moves[0])
        forward[j] /= forward[j].sum()
    for j in range(len(target) - 1, 0, -1):
        backward[j - 1] = moves[1:] @ (backward[j] * emissions[j])
        backward[j - 1] /= backward[j - 1].sum()
    posteriors: Array = forward * backward
    posteriors /= posteriors.sum(axis=1, keepdims=True)
    return posteriors


def best_run(inside: Array, allowed: Array) -> Span | None:
    """Return the run of allowed words that best translates a span, or None if none is allowed.

    inside: each word's probability of translating a word of that span.
    """
    best, most, start, total = None, -np.inf, 0, -np.inf
    for at, gain in enumerate(np.where(allowed, inside - 0.5, -np.inf).tolist()):
        start, total = (start, total + gain) if total > 0 else (at, gain)
        if total > most:
            best, most = (start, at + 1), total
    return best
