"""The model that counts make, and the probability that it gives each link in each direction."""

from typing import NamedTuple

import numpy as np

from cemat.common.compiled import compiled
from cemat.common.ragged import Array
from cemat.dictionaries.statistical.bitext import LEVELS, Bitext
from cemat.dictionaries.statistical.counts import (
    COARSE_ROWS,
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
from cemat.dictionaries.statistical.table import (
    counts_of,
    fill_sieve,
    look_up,
    make_table,
    may_have,
)

# At each level, how many links a word must have before they outweigh the level below.
# The coarse levels come first, and a model may lack them.
BACK_OFF = np.array([60, 30, 10, 16], np.float32)
# A count of c is worth c² / (c + this), so that the many tiny ones do not add up to evidence.
DISCOUNT = np.float32(0.2)
_ONE, _U0, _U1 = np.float32(1), np.uint64(0), np.uint64(1)
_NULL_WEIGHT, _NULL_BACK_OFF = 0.15, 5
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
    """An HMM for each direction. Both are estimated from the same counts of links.

    is_coarse: the counts have the coarse classes of all their rows, so words back off to those.
    """

    def __init__(self, counts: Counts) -> None:
        self.table = make_table(*counts)[0]
        self._sieve = fill_sieve(np.zeros(len(self.table) // 16 or 1, np.uint64), counts.keys)
        rows, coarse_rows, links = look_up(self.table, np.array([ROWS, COARSE_ROWS, LINKS]))
        self.is_coarse = bool(0 < rows == coarse_rows)
        self._words = look_up(self.table, WORDS) + 1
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
        cells = np.empty((2, batch.cells[-1]), np.float32)
        found = Posteriors(cells[0], cells[1], (source, target), np.zeros((2, (BAND + 1) * jumps)))
        ours, theirs = (
            (lines.offsets, batch.levels(side, self.is_coarse).take(lines.values, 0), *words)
            for side, lines, words in zip((0, 1), batch.lines, found.words, strict=True)
        )
        _run_rows(
            (self.table, self._sieve),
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
        ours, theirs = (classes[:, 0].take(lines.values.take(at)) for classes, lines, at in sides)
        return look_up(self.table, ours * PAIR_FACTOR + theirs)

    def _statistics(
        self, batch: Bitext, side: int, linked: Array, weights: Array, is_counted: bool
    ) -> WordStatistics:
        words, classes = batch.lines[side].values, batch.levels(side, self.is_coarse)
        occurs, links = (
            look_up(self.table, classes.ravel() + kind).reshape(classes.shape).take(words, 0)
            for kind in (OCCURS, LINKED)
        )
        links = np.maximum(
            links - np.bincount(linked, weights, len(words)).astype(np.float32)[:, None], 0
        )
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
        return WordStatistics(*(np.asarray(column, np.float32) for column in columns))


@compiled
def _related_cells(sieve: Array, ours: Array, theirs: Array, priors: Array) -> Array:
    """Return, as `i << 16 | j`, one row's cells that may have a count or evidence.

    Those are one in eight, or with coarse classes all of them.
    """
    is_coarse = ours.shape[1] > LEVELS
    cells, found, cell = np.empty(len(ours) * len(theirs) + 1, np.uint32), _U0, _U0
    for i in range(len(ours)):
        key = ours[i, 0] * PAIR_FACTOR
        for j in range(len(theirs)):
            cells[found] = i << 16 | j
            found += np.uint64(may_have(sieve, key + theirs[j, 0]) | (priors[cell] > 0) | is_coarse)
            cell += _U1
    return cells[:found]


@compiled
def _unrelated_odds(links: Array, back_off: Array, others: int) -> Array:
    """Return the odds [others, words] of words that were never linked, as back-off leaves them."""
    odds = np.empty((others, len(links)), np.float32)
    for i in range(len(links)):
        odds[0, i] = _ONE
        for level in range(len(back_off)):
            odds[0, i] = back_off[level] * odds[0, i] / (links[i, level] + back_off[level])
    for j in range(1, others):
        for i in range(len(links)):
            odds[j, i] = odds[0, i]
    return odds


@compiled
def translation_odds(
    counts: tuple[Array, Array],
    source: tuple[Array, ...],
    target: tuple[Array, ...],
    own: Array,
    priors: Array,
) -> tuple[Array, Array]:
    """Return t(f | e) / p(f) for one row's words as [f, e], and the same for the other direction.

    Each level's estimate backs off to the one before, and the first to no relation.

    counts: their table and its sieve.
    source, target: the words' classes, links and rarity.
    """
    (ours, our_links, our_rarity), (theirs, their_links, their_rarity) = source, target
    levels = ours.shape[1]
    back_off = BACK_OFF[-levels:]
    forward = _unrelated_odds(our_links, back_off, len(theirs))
    backward = _unrelated_odds(their_links, back_off, len(ours))
    table, cells = counts[0], _related_cells(counts[1], ours, theirs, priors)
    keys = np.empty((levels, len(cells)), np.int64)
    for level in range(levels):
        for n in range(len(cells)):
            i, j = np.uint64(cells[n] >> 16), np.uint64(cells[n] & 0xFFFF)
            keys[level, n] = ours[i, level] * PAIR_FACTOR + theirs[j, level]
    linked = counts_of(table, keys.ravel()).reshape(keys.shape)
    for n in range(len(cells)):
        i, j = np.uint64(cells[n] >> 16), np.uint64(cells[n] & 0xFFFF)
        there = back = _ONE
        for level in range(levels):
            cell, usual = i * np.uint64(len(theirs)) + j, back_off[level]
            worth = max(linked[level, n] - own[cell], np.float32(0))
            worth *= worth / (worth + DISCOUNT)
            if level == levels - 1:
                worth += priors[cell]
            there = (worth * their_rarity[j, level] + usual * there) / (our_links[i, level] + usual)
            back = (worth * our_rarity[i, level] + usual * back) / (their_links[j, level] + usual)
        forward[j, i], backward[i, j] = there, back
    return forward, backward


@compiled
def _run_rows(
    counts: tuple[Array, Array],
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
        forward, backward = translation_odds(counts, ours, theirs, own[start:], priors[start:])
        forward_backward(forward, target[5][b:b_end], jumps[0], jump_counts[0])
        forward_backward(backward, source[5][a:a_end], jumps[1], jump_counts[1])
        for i in range(size):
            for j in range(words):
                n = np.uint64(start + j)
                cells[0, n], cells[1, n] = forward[j, i], backward[i, j]
            start += words
