import numpy as np

from cemat.dictionaries.statistical.counts import Counts


def train_with_links(batches, base):
    from itertools import chain

    from cemat.dictionaries.statistical import training as t

    links = dict.fromkeys(range(len(batches))[: t._FIRST_BATCHES], t.NO_LINKS)
    counts = Counts.total(
        chain([base], (Counts.of(batches[n], t.NO_LINKS, np.empty(0)) for n in links))
    )

    def recounted(model, iteration, number):
        is_early = iteration < 3
        found = model.posteriors(batches[number], links.get(number), iteration >= 2)
        links[number] = t.agreed_links(found, 1 if is_early else t._LENIENCE)
        return Counts.of(batches[number], links[number], found.jumps)

    for iteration in range(6):
        numbers = range(len(links if iteration < 3 else batches))
        model = t.AlignmentModel(counts)
        counts = Counts.total(chain([base], (recounted(model, iteration, n) for n in numbers)))
    return counts.pruned(), [links.get(n, t.NO_LINKS) for n in range(len(batches))]
