"""Groups of sentences that may translate each other, and the best chain of them."""

from typing import NamedTuple

import numpy as np

from cemat.common.compiled import compiled
from cemat.common.ragged import Array, Ragged

# The most sentences in a group, on both sides together.
MOST_SENTENCES = 6
SHAPES = [(a, b) for a in range(1, MOST_SENTENCES) for b in range(1, MOST_SENTENCES - a + 1)]


class Groups(NamedTuple):
    """Runs of source sentences, each with a run of target sentences. The ends are exclusive."""

    source_starts: Array
    source_ends: Array
    target_starts: Array
    target_ends: Array

    @property
    def spans(self) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
        """Each side's starts and ends."""
        return (self.source_starts, self.source_ends), (self.target_starts, self.target_ends)

    @property
    def sizes(self) -> tuple[Array, Array]:
        """Each side's numbers of sentences."""
        return self.source_ends - self.source_starts, self.target_ends - self.target_starts

    def take(self, chosen: Array | slice) -> "Groups":
        return Groups(*(column[chosen] for column in self))

    def sums(self, source_values: Array, target_values: Array) -> list[Array]:
        """Add up a value of each sentence, for each side of each group."""
        totals = (np.append(0, values.cumsum()) for values in (source_values, target_values))
        return [t[ends] - t[starts] for t, (starts, ends) in zip(totals, self.spans, strict=True)]


def members(starts: Array, ends: Array) -> Ragged:
    """Return the sentences of each of these runs."""
    runs = Ragged.from_lengths(starts.repeat(ends - starts), ends - starts)
    return runs.with_values(runs.values + runs.positions)


def heaviest_chain(groups: Groups, weights: Array) -> Array:
    """Choose the groups that follow each other in both texts and weigh the most, in their order."""
    if not len(weights):
        return np.empty(0, np.int64)
    by_start, by_end = (column.argsort(kind="stable") for column in groups.spans[0])
    return _heaviest_chain(by_start, by_end, np.array(groups, np.int64), weights.astype(float))


@compiled
def _heaviest_chain(by_start: Array, by_end: Array, groups: Array, weights: Array) -> Array:
    # A Fenwick tree over target sentences holds the best chain that ends by each one.
    tree = np.full(groups[3].max() + 1, -1)
    totals, before, ended = np.zeros(len(weights) + 1), np.full(len(weights), -1), 0
    for group in by_start:
        while groups[1, by_end[ended]] <= groups[0, group]:
            node = groups[3, by_end[ended]]
            while node < len(tree):
                if totals[by_end[ended]] > totals[tree[node]]:
                    tree[node] = by_end[ended]
                node += node & -node
            ended += 1
        node = groups[2, group]
        while node:
            if totals[tree[node]] > totals[before[group]]:
                before[group] = tree[node]
            node -= node & -node
        totals[group] = totals[before[group]] + weights[group]
    chain = [totals[:-1].argmax()]
    while before[chain[-1]] >= 0:
        chain.append(before[chain[-1]])
    return np.array(chain[::-1])
