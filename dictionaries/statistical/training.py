"""Training the two HMMs by agreement (Liang et al., 2006): a link counts as far as both make it."""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import chain

import numpy as np

from cemat.common.ragged import Array
from cemat.common.threads import in_threads
from cemat.dictionaries.statistical.bitext import Bitext
from cemat.dictionaries.statistical.counts import NO_COUNTS, NO_LINKS, Counts, SoftLinks
from cemat.dictionaries.statistical.model import AlignmentModel, Posteriors
from cemat.text.words import Words, joined

# EM runs on the first rows of the sample. Each later round counts the rows up to its limit once.
ROUNDS = 20_000, 100_000, 300_000
_LONGEST_ROW, _GOLDEN_RATIO = 150, (5**0.5 - 1) / 2
# The first iterations spread each word over its whole row, and so take only this many batches.
_FIRST_ITERATIONS, _FIRST_BATCHES = 3, 8
_LATER_ITERATIONS = 3
# In a text this short, most words are rare, and coarse classes are worth the time that they take.
_FEW_ROWS = 15_000
_LEAST_WEIGHT, _LENIENCE = 0.005, 0.15


def agreed_links(found: Posteriors, lenience: float = _LENIENCE) -> SoftLinks:
    """Weigh each cell by the product of its two posteriors, and with `lenience` by its root."""
    product = found.forward * found.backward
    cells = np.flatnonzero(product > _LEAST_WEIGHT**2)
    weights = (1 - lenience) * product[cells] + lenience * np.sqrt(product[cells])
    return SoftLinks(
        cells[weights > _LEAST_WEIGHT].astype(np.int32), weights[weights > _LEAST_WEIGHT]
    )


def sampled(first: int, count: int, rows: int, low: int, high: int) -> tuple[Array, Array]:
    """Return which of `count` rows have a rank from `low` up to `high`, and those ranks.

    Any range of ranks is spread evenly over a corpus.

    first, rows: the number of rows before these, and in the whole corpus.
    """
    ranks = (first + np.arange(count)) * _GOLDEN_RATIO % 1 * rows
    chosen = np.flatnonzero((low <= ranks) & (ranks < high))
    return chosen, ranks[chosen]


def is_short(sides: Sequence[Words]) -> Array:
    """Say whether each row has words on both sides, and few enough to learn from."""
    ours, theirs = (side.lines.lengths for side in sides)
    found: Array = (np.minimum(ours, theirs) > 0) & (np.maximum(ours, theirs) <= _LONGEST_ROW)
    return found


def by_rank(parts: Sequence[tuple[Sequence[Words], Array]]) -> list[Words]:
    """Join parts of a sample, each given as its sides and their ranks, in the order of rank."""
    order = np.concatenate([ranks for _, ranks in parts]).argsort(kind="stable")
    return [joined([words[side] for words, _ in parts]).take(order) for side in (0, 1)]


def online_round(before: Counts, batches: Iterable[Bitext], threads: int = 1) -> Counts:
    """Add the counts of rows that a model has not seen to its own: a step of online EM."""
    model = AlignmentModel(before)

    def counted(batch: Bitext) -> Counts:
        found = model.posteriors(batch, jumps=True)
        return Counts.of(batch, agreed_links(found), found.jumps, model.is_coarse)

    return Counts.total([before, Counts.total(in_threads(counted, batches, threads)).pruned()])


def train(batches: Sequence[Bitext], base: Counts = NO_COUNTS, threads: int = 1) -> Counts:
    """Run EM on rows in memory, from their evidence and any `base` counts. Return the sum."""
    is_coarse = sum(len(batch.lines[0]) for batch in batches) < _FEW_ROWS
    if len(base.keys):
        is_coarse = AlignmentModel(base).is_coarse
    return expectation_maximization(batches, base, is_coarse, threads)[0]


def expectation_maximization(
    batches: Sequence[Bitext], base: Counts, is_coarse: bool = False, threads: int = 1
) -> tuple[Counts, list[SoftLinks]]:
    """Return the counts of `train`, and the links of each batch that are in them."""
    links = dict.fromkeys(range(len(batches))[:_FIRST_BATCHES], NO_LINKS)
    counts = Counts.total(
        chain([base], (Counts.of(batches[n], NO_LINKS, np.empty(0), is_coarse) for n in links))
    )

    def recounted(model: AlignmentModel, iteration: int, number: int) -> Counts:
        is_early = iteration < _FIRST_ITERATIONS
        found = model.posteriors(
            batches[number], links.get(number), iteration >= _FIRST_ITERATIONS - 1
        )
        links[number] = agreed_links(found, 1 if is_early else _LENIENCE)
        return Counts.of(batches[number], links[number], found.jumps, is_coarse)

    for iteration in range(_FIRST_ITERATIONS + _LATER_ITERATIONS):
        numbers = range(len(links if iteration < _FIRST_ITERATIONS else batches))
        recount = partial(recounted, AlignmentModel(counts), iteration)
        counts = Counts.total(chain([base], in_threads(recount, numbers, threads))).pruned()
    return counts, [links[number] for number in range(len(batches))]
