"""The model that counts make, and the probability that it gives each link in each direction."""

from typing import NamedTuple

import numpy as np

from cemat.common.compiled import compiled
from cemat.common.ragged import Array
from cemat.dictionaries.statistical.bitext import LEVELS, Bitext
from cemat.dictionaries.statistical.counts import (
    JUMPS,
    LINKED,
    LINKS,
    NO_LINKS,
    OCCURS,
    PAIR_FACTOR,
    ROWS,
    WORDS,
    Counts,
    SoftLinks,
)
from cemat.dictionaries.statistical.hmm import BACK, BAND, forward_backward
from cemat.dictionaries.statistical.table import count_of, look_up, make_table

# At each level, how many links a word must have before they outweigh the level below.
BACK_OFF = np.array([10, 16], np.float32)
# A count of c is worth c² / (c + this), so that the many tiny ones do not add up to evidence.
DISCOUNT = np.float32(0.2)
_NULL_WEIGHT, _NULL_BACK_OFF = 0.3, 5
# Before any jump is counted, near words are only a little likelier.
_FIRST_JUMPS = np.append(5 / (1 + abs(np.arange(BAND) - BACK)), 0.3)


class WordStatistics(NamedTuple):
    """What the counts say of each word of one side of a batch.

    links, rarity: [words, levels]. Rarity is one over the class's share of all words.
    unlinked: the share of the stem's occurrences that have no link.
    null: the word's weight of coming from no word.
    """

    links: Array
    rarity: Array
    unlinked: Array
    null: Array


class Posteriors(NamedTuple):
    """For each cell, the probability that either of its words comes from the other."""

    forward: Array
    backward: Array
    words: tuple[WordStatistics, WordStatistics]
    jumps: Array


class AlignmentModel:
    """An HMM for each direction. Both are estimated from the same counts of links."""

    def __init__(self, counts: Counts) -> None:
        self.table = make_table(*counts)[0]
        (rows, links), self._words = (
            look_up(self.table, np.array([ROWS, LINKS])),
            look_up(self.table, WORDS) + 1,
        )
        self._unlinked = np.clip(1 - links / self._words, 0.05, 1)
        jumps = look_up(self.table, JUMPS.ravel()).reshape(2, -1).astype(np.float64)
        if jumps.sum(1).all():
            jumps = jumps / jumps.sum(1, keepdims=True) + [*[0.002] * BAND, 0.01]
            # The shared weight is spread over all the words of a sentence.
            jumps[:, BAND] /= self._words.mean() / rows
        else:
            jumps[:] = _FIRST_JUMPS
        self._jumps = jumps.astype(np.float32)

    def posteriors(
        self, batch: Bitext, own: SoftLinks | None = None, jumps: bool = False
    ) -> Posteriors:
        """Run both HMMs on a batch, and count their `jumps` on request.

        own: the batch's links, if the counts hold them. They are left out, so that no row is
            evidence for itself (Wang et al., 2015).
        """
        links = own or NO_LINKS
        at = batch.words_of(links.cells)
        source, target = (
            self._statistics(batch, s, at[s], links.weights, own is not None) for s in (0, 1)
        )
        cells = np.zeros((2, batch.cells[-1]), np.float32)
        found = Posteriors(cells[0], cells[1], (source, target), np.zeros((2, (BAND + 1) * jumps)))
        sides = zip(batch.lines, batch.classes, found.words, strict=True)
        ours, theirs = ((s.offsets, classes[s.values], *words) for s, classes, words in sides)
        _run_rows(
            self.table,
            ours,
            theirs,
            batch.dense(*links),
            batch.dense(batch.evidenced, batch.priors),
            self._jumps,
            cells,
            found.jumps,
        )
        return found

    def link_counts(self, batch: Bitext, cells: Array) -> Array:
        """Return how often the beginnings of each cell's two words were linked in training."""
        sides = zip(batch.classes, batch.lines, batch.words_of(cells), strict=True)
        ours, theirs = (classes[lines.values[at], 0] for classes, lines, at in sides)
        return look_up(self.table, ours * PAIR_FACTOR + theirs)

    def _statistics(
        self, batch: Bitext, side: int, linked: Array, weights: Array, is_counted: bool
    ) -> WordStatistics:
        words, classes = batch.lines[side].values, batch.classes[side]
        occurs, links = (
            look_up(self.table, classes.ravel() + kind).reshape(-1, LEVELS)[words]
            for kind in (OCCURS, LINKED)
        )
        links = np.maximum(links - np.bincount(linked, weights, len(words))[:, None], 0)
        others, usual = np.maximum(occurs[:, -1] - is_counted, 0), self._unlinked[side]
        unlinked = (np.maximum(others - links[:, -1], 0) + _NULL_BACK_OFF * usual) / (
            others + _NULL_BACK_OFF
        )
        columns = (
            links,
            self._words[side] / np.maximum(occurs, 1),
            unlinked,
            _NULL_WEIGHT * (unlinked / usual) ** 2,
        )
        return WordStatistics(*(column.astype(np.float32) for column in columns))


@compiled
def translation_odds(
    table: Array, source: tuple[Array, ...], target: tuple[Array, ...], own: Array, priors: Array
) -> tuple[Array, Array]:
    """Return t(f | e) / p(f) for one row's words as [f, e], and the same for the other direction.

    Each level's estimate backs off to the one before, and the first to no relation.

    source, target: the words' classes, links and rarity.
    """
    (ours, our_links, our_rarity), (theirs, their_links, their_rarity) = source, target
    size, words = len(ours), len(theirs)
    forward, backward = np.empty((words, size), np.float32), np.empty((size, words), np.float32)
    our_share, their_share = (
        np.float32(1) / (our_links + BACK_OFF),
        np.float32(1) / (their_links + BACK_OFF),
    )
    for i in range(size):
        for j in range(words):
            there = back = count = np.float32(1)
            for level in range(LEVELS):
                if count > 0:  # Stems were not linked unless their beginnings were.
                    count = count_of(table, ours[i, level] * PAIR_FACTOR + theirs[j, level])  # type: ignore[assignment]
                worth = max(count - own[i * words + j], np.float32(0))
                worth *= worth / (worth + DISCOUNT)
                if level == LEVELS - 1:
                    worth += priors[i * words + j]
                there = (worth * their_rarity[j, level] + BACK_OFF[level] * there) * our_share[
                    i, level
                ]
                back = (worth * our_rarity[i, level] + BACK_OFF[level] * back) * their_share[
                    j, level
                ]
            forward[j, i], backward[i, j] = there, back
    return forward, backward


@compiled
def _run_rows(
    table: Array,
    source: tuple[Array, ...],
    target: tuple[Array, ...],
    own: Array,
    priors: Array,
    jumps: Array,
    cells: Array,
    jump_counts: Array,
) -> None:
    """Fill `cells` with both directions' posteriors, row by row."""
    start = 0
    for row in range(len(source[0]) - 1):
        a, a_end, b, b_end = source[0][row], source[0][row + 1], target[0][row], target[0][row + 1]
        size, words = a_end - a, b_end - b
        if not size * words:
            continue
        ours = source[1][a:a_end], source[2][a:a_end], source[3][a:a_end]
        theirs = target[1][b:b_end], target[2][b:b_end], target[3][b:b_end]
        forward, backward = translation_odds(table, ours, theirs, own[start:], priors[start:])
        forward_backward(forward, target[5][b:b_end], jumps[0], jump_counts[0])
        forward_backward(backward, source[5][a:a_end], jumps[1], jump_counts[1])
        for i in range(size):
            for j in range(words):
                cells[0, start], cells[1, start] = forward[j, i], backward[i, j]
                start += 1
