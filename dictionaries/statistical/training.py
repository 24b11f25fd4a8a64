"""Training the two HMMs by agreement (Liang et al., 2006): a link counts as far as both make it."""

from collections.abc import Iterable, Sequence
from itertools import chain

import numpy as np

from cemat.dictionaries.statistical.bitext import Bitext
from cemat.dictionaries.statistical.counts import NO_COUNTS, NO_LINKS, Counts, SoftLinks
from cemat.dictionaries.statistical.model import AlignmentModel, Posteriors

# The first iterations spread each word over its whole row, and so take only this many batches.
_FIRST_ITERATIONS, _FIRST_BATCHES = 3, 4
_LATER_ITERATIONS = 5
_LEAST_WEIGHT, _LENIENCE = 0.005, 0.15


def agreed_links(found: Posteriors, lenience: float = _LENIENCE) -> SoftLinks:
    """Weigh each cell by the product of its two posteriors, and with `lenience` by its root."""
    product = found.forward * found.backward
    cells = np.flatnonzero(product > _LEAST_WEIGHT**2)
    weights = (1 - lenience) * product[cells] + lenience * np.sqrt(product[cells])
    return SoftLinks(
        cells[weights > _LEAST_WEIGHT].astype(np.int32), weights[weights > _LEAST_WEIGHT]
    )


def count_new_rows(model: AlignmentModel, batches: Iterable[Bitext]) -> Counts:
    """Count rows that a model has not seen. Adding these to its own is a step of online EM."""
    found = ((batch, model.posteriors(batch, jumps=True)) for batch in batches)
    return Counts.total(Counts.of(b, agreed_links(each), each.jumps) for b, each in found).pruned()


def train(batches: Sequence[Bitext], base: Counts = NO_COUNTS) -> Counts:
    """Run EM on rows in memory, from their evidence and any `base` counts. Return the sum."""
    links = dict.fromkeys(range(len(batches))[:_FIRST_BATCHES], NO_LINKS)
    counts = Counts.total(
        chain([base], (Counts.of(batches[n], NO_LINKS, np.empty(0)) for n in links))
    )

    def recounted(model: AlignmentModel, number: int, iteration: int) -> Counts:
        is_early = iteration < _FIRST_ITERATIONS
        found = model.posteriors(
            batches[number], links.get(number), iteration >= _FIRST_ITERATIONS - 1
        )
        links[number] = agreed_links(found, 1 if is_early else _LENIENCE)
        return Counts.of(batches[number], links[number], found.jumps)

    for iteration in range(_FIRST_ITERATIONS + _LATER_ITERATIONS):
        numbers, model = (
            range(len(links if iteration < _FIRST_ITERATIONS else batches)),
            AlignmentModel(counts),
        )
        counts = Counts.total(chain([base], (recounted(model, n, iteration) for n in numbers)))
    return counts.pruned()
