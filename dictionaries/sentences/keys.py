"""Finding likely partners among many sentences or documents, by an inverted index of rare keys."""

from typing import NamedTuple

import numpy as np

from cemat.common.compiled import compiled
from cemat.common.integer_map import IntegerMap, sorted_distinct
from cemat.common.ragged import Array, Ragged
from cemat.dictionaries.sentences.side import Side


class KeyIndex(NamedTuple):
    """The distinct keys of each source row, and the target rows that have each key.

    Keys are numbered from 0. `frequencies` has the rows of a key on the side where it has more.
    """

    keys: Ragged
    targets: Ragged
    frequencies: Array

    @classmethod
    def of(cls, source: Ragged, target: Ragged) -> "KeyIndex":
        """Index the keys that both sides have."""
        distinct = np.intersect1d(
            sorted_distinct(source.values), sorted_distinct(target.values), True
        )
        number = IntegerMap(distinct)
        ours, theirs = (side.with_values(number(side.values)) for side in (source, target))
        ours, theirs = (side.filter(side.values >= 0) for side in (ours, theirs))
        keys = Ragged.from_pairs(ours.rows, ours.values, len(ours), sorted_distinct)
        targets = Ragged.from_pairs(theirs.values, theirs.rows, len(distinct), sorted_distinct)
        frequencies = np.maximum(np.bincount(keys.values, minlength=len(distinct)), targets.lengths)
        return cls(keys, targets, frequencies)

    @property
    def first_targets(self) -> Array:
        """The first target row that has each key."""
        return self.targets.values.take(self.targets.offsets[:-1])

    def best_targets(self, weights: Array, scales: Array, count: int) -> tuple[Array, Array, Array]:
        """Return each source row's `count` best target rows, as sources, targets and scores.

        weights: what it is worth to share each key. A key of weight 0 costs no time.
        scales: what each target row's sum of weights is multiplied by.
        """
        ragged = (self.keys.offsets, self.keys.values), (self.targets.offsets, self.targets.values)
        targets, scores = _best_targets(*ragged, weights, scales, count)
        return np.nonzero(scores)[0], targets[scores > 0], scores[scores > 0]


@compiled
def _best_targets(
    keys: tuple[Array, Array], index: tuple[Array, Array], weights: Array, scales: Array, count: int
) -> tuple[Array, Array]:
    targets, scores = (
        np.zeros((len(keys[0]) - 1, count), np.int64),
        np.zeros((len(keys[0]) - 1, count)),
    )
    sums, met = np.zeros(len(scales)), np.empty(len(scales), np.int64)
    for row in range(len(targets)):
        size = 0
        for key in keys[1][keys[0][row] : keys[0][row + 1]]:
            if weights[key] > 0:
                for target in index[1][index[0][key] : index[0][key + 1]]:
                    if not sums[target]:
                        met[size], size = target, size + 1
                    sums[target] += weights[key]
        worst = 0
        for target in met[:size]:
            if sums[target] * scales[target] > scores[row, worst]:
                targets[row, worst], scores[row, worst] = target, sums[target] * scales[target]
                worst = scores[row].argmin()
            sums[target] = 0
    return targets, scores


def sentence_keys(source: Side, target: Side, translations: Array) -> tuple[Ragged, Ragged]:
    """Return each sentence's keys, which its translation is likely to have too.

    translations: pairs [pairs, 2] of a source class and a target class.
    """
    distinct, numbers = np.unique(translations[:, 0], return_inverse=True)
    order = numbers.argsort(kind="stable")
    # The last row is empty, for the classes that have no translation.
    by_class = Ragged.from_rows(translations[order, 1], numbers[order], len(distinct) + 1)
    classes = _rows(
        IntegerMap(distinct, len(distinct))(source.classes.ravel()), source.classes.shape[1]
    )
    translated = classes.expand(by_class)
    ours = _joined_rows(translated, _rows(source.spellings.ravel(), source.spellings.shape[1]))
    columns = np.hstack([target.classes, target.spellings])
    theirs = _rows(columns.ravel(), columns.shape[1])
    return source.words.lines.expand(ours), target.words.lines.expand(theirs)


def _rows(values: Array, width: int) -> Ragged:
    return Ragged(values, np.arange(0, len(values) + 1, width))


def _joined_rows(first: Ragged, second: Ragged) -> Ragged:
    order = np.append(first.rows, second.rows).argsort(kind="stable")
    return Ragged(np.append(first.values, second.values)[order], first.offsets + second.offsets)
