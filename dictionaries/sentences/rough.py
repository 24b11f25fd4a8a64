"""A rough path through two texts, from rare words and lengths, in linear time.

Rare words show the way past a missing chapter. Lengths find it where words say nothing yet.
"""

import numpy as np

from cemat.common.compiled import compiled
from cemat.common.ragged import Array, Ragged
from cemat.dictionaries.sentences.groups import Groups, heaviest_chain
from cemat.dictionaries.sentences.keys import KeyIndex, sentence_keys
from cemat.dictionaries.sentences.lengths import LengthModel, log_length
from cemat.dictionaries.sentences.search import Band
from cemat.dictionaries.sentences.side import Side, salted

# A key is rare in a document if so few of its sentences have it.
_RARE = 30
# The most anchors of a sentence. A word has several keys, so each counts for only a part.
_ANCHORS, _KEY_WEIGHT = 12, 0.25
_MARGIN = 200
_SHAPES = np.array([(1, 1), (1, 2), (2, 1), (1, 3), (3, 1)])
_GAP_OPENS, _GAP_GOES_ON = -5.0, -0.2
# The table of length scores has so many cells for each side, over this range of `log_length`.
_CELLS, _LONGEST = 200, 9.0


def anchors(source: Side, target: Side, translations: Array) -> tuple[Array, Array, Array]:
    """Return the pairs of sentences that share the most rare keys, and the odds of that."""
    ours, theirs = (
        keys.with_values(salted(keys.values, side.sentences.rows[keys.rows]))
        for keys, side in zip(
            sentence_keys(source, target, translations), (source, target), strict=True
        )
    )
    index = KeyIndex.of(ours, theirs)
    owners = target.sentences.rows[index.first_targets]
    weights = np.log(target.sentences.lengths[owners] / index.frequencies).clip(0)
    weights[index.frequencies > _RARE] = 0
    return index.best_targets(weights, np.full(len(theirs), _KEY_WEIGHT), _ANCHORS)


def rough_path(
    source: Side, target: Side, translations: Array, model: LengthModel, priors: Array
) -> tuple[Array, Array]:
    """Return the places of the best path by lengths and anchors, near the best chain of anchors.

    priors: the log-probability of each shape of group, by its two sizes.
    """
    i, j, weights = anchors(source, target, translations)
    chain = heaviest_chain(Groups(i, i + 1, j, j + 1), weights**2)
    band = Band.around((i[chain], j[chain]), _MARGIN, (source.documents, target.documents))
    owners = source.sentences.rows, target.sentences.rows
    lengths = source.lengths, target.lengths
    grid = np.linspace(0, _LONGEST, _CELLS)
    table = np.array(
        [
            model.log_odds(np.meshgrid(grid, grid, indexing="ij"), shape) + priors[*shape]
            for shape in _SHAPES
        ]
    )
    ours, theirs = map(_length_cells, lengths, owners)
    bonuses = Ragged.from_rows(j, i, len(lengths[0])).offsets, j, weights
    path = _viterbi(band.low, band.high, ours, theirs, *owners, table.astype(np.float32), bonuses)
    return path[::-1, 0], path[::-1, 1]


def _length_cells(lengths: Array, owners: Array) -> Array:
    """Return the table's cell [ends, sizes] for each run of sentences, or -1 across documents."""
    totals, cells = (
        np.append(0, lengths.cumsum()),
        np.full((len(lengths) + 1, _SHAPES.max() + 1), -1),
    )
    for size in range(1, min(_SHAPES.max(), len(lengths)) + 1):
        cell = (log_length(totals[size:] - totals[:-size]) / _LONGEST * (_CELLS - 1)).round()
        is_whole = owners[size - 1 :] == owners[: len(owners) - size + 1]
        cells[size:, size] = np.where(is_whole, cell.clip(max=_CELLS - 1), -1)
    return cells


@compiled
def _viterbi(
    low: Array,
    high: Array,
    ours: Array,
    theirs: Array,
    our_owners: Array,
    their_owners: Array,
    table: Array,
    bonuses: tuple[Array, Array, Array],
) -> Array:
    """Return the places of the best path, from last to first."""
    before = np.cumsum(high - low + 1) - high - 1
    # For each place: the best shape, whether a gap is better, and how that gap came about.
    choices = np.zeros(before[-1] + high[-1] + 1, np.uint8)
    best, in_gap = np.full((4, len(theirs)), -np.inf), np.full((4, len(theirs)), -np.inf)
    bonus = np.zeros((4, len(theirs)))
    for i in range(len(low)):
        row = i & 3
        for j in range(low[max(i - 4, 0)], high[i] + 1):
            best[row, j], in_gap[row, j], bonus[row, j] = -np.inf, -np.inf, 0
        for n in range(bonuses[0][max(i - 1, 0)], bonuses[0][i]):
            if low[i] <= bonuses[1][n] + 1 <= high[i]:
                bonus[row, bonuses[1][n] + 1] = bonuses[2][n]
        for j in range(low[i], high[i] + 1):
            score, choice = (-np.inf if i or j else 0.0), 0
            if i and j and our_owners[i - 1] == their_owners[j - 1]:
                for n in range(len(_SHAPES)):
                    a, b = _SHAPES[n, 0], _SHAPES[n, 1]
                    if ours[i, a] >= 0 and theirs[j, b] >= 0:
                        total = best[(i - a) & 3, j - b] + table[n, ours[i, a], theirs[j, b]]
                        for up in range(a):
                            for left in range(b):
                                total += bonus[(i - up) & 3, j - left]
                        if total > score:
                            score, choice = total, n
            gap, how = -np.inf, 0
            for way in range(2 if j else 1):
                up, left = (i - 1 + way) & 3, j - way
                if in_gap[up, left] + _GAP_GOES_ON > gap:
                    gap, how = in_gap[up, left] + _GAP_GOES_ON, 2 + way
                if best[up, left] + _GAP_OPENS > gap:
                    gap, how = best[up, left] + _GAP_OPENS, way
            best[row, j], in_gap[row, j] = max(score, gap), gap
            choices[before[i] + j] = choice | (gap > score) << 3 | how << 4
    i, j, is_held = len(low) - 1, high[-1], False
    path = [(i, j)]
    while i or j:
        choice = int(choices[before[i] + j])
        if is_held or choice & 8:
            way, is_held = choice >> 4 & 1, choice & 32 > 0
            i, j = i - 1 + way, j - way
        else:
            i, j = i - _SHAPES[choice & 7, 0], j - _SHAPES[choice & 7, 1]
        path.append((i, j))
    return np.array(path)
