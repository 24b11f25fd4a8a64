"""A link's confidence: a logistic regression over both posteriors and those of its neighbours.

An HMM gives each word one source, so it misses the article or the particle that people link
together with a word. The features are the same for both sides and for all languages.
"""

import numpy as np

from cemat.common.compiled import compiled
from cemat.common.ragged import Array
from cemat.dictionaries.statistical.bitext import Bitext
from cemat.dictionaries.statistical.model import Posteriors

# `benchmarks/link_confidence.py` fits these, on half of each set of human links.
# A word is "free" as far as it has no agreed link, and its "neighbours" share the other word.
WEIGHTS = {
    "bias": -0.94,
    "log posteriors": 0.19,
    "mean posterior": 0.79,
    "agreement": 3.37,
    "rival links": -0.94,
    "rival links on both sides": -0.10,
    "diagonal links": 0.42,
    "crossing links": 1.00,
    "neighbours": 0.99,
    "free, with the next word linked": 0.95,
    "free, with the last word linked": 1.18,
    "free, with the next but one linked": 0.70,
    "free and common, with the next word linked": 0.77,
    "free, beside a link to a common word": -0.74,
    "seldom linked": -1.76,
    "free and seldom linked": 2.50,
    "common": 0.16,
    "free and common": -0.30,
    "unequally common": -0.21,
    "punctuation with a word": -2.32,
    "evidence": 0.99,
}
_FEATURES, _MARGIN = len(WEIGHTS), 2
# A cell is weighed if its own mean posterior, or that beside a free word, is this high.
_LEAST_OWN, _LEAST_BESIDE = 0.03, 0.3
_MOST_PER_WORD = 4


def link_features(batch: Bitext, found: Posteriors) -> tuple[Array, Array]:
    """Return the cells that may be links, and their features: [cells, len(WEIGHTS)]."""
    sides = [
        (
            lines.offsets,
            words.unlinked,
            np.log1p(1_000 / words.rarity[:, -1]).clip(max=5),
            marks[lines.values],
        )
        for lines, words, marks in zip(batch.lines, found.words, batch.is_mark, strict=True)
    ]
    room = _MOST_PER_WORD * sum(len(lines.values) for lines in batch.lines)
    cells, features = np.empty(room, np.int64), np.empty((room, _FEATURES), np.float32)
    has_evidence = batch.dense(batch.evidenced, batch.priors > 1)
    count = _fill_features(
        sides[0], sides[1], found.forward, found.backward, has_evidence, cells, features
    )
    features[:count, 1] = np.log(features[:count, 1])
    return cells[:count], features[:count]


def confidences(features: Array) -> Array:
    """Return the probability that a person would make each link."""
    total = sum(
        column * np.float32(w) for column, w in zip(features.T, WEIGHTS.values(), strict=True)
    )
    probabilities: Array = 1 / (1 + np.exp(-np.float64(total)))
    return probabilities


@compiled
def _fill_features(
    source: tuple[Array, ...],
    target: tuple[Array, ...],
    forward: Array,
    backward: Array,
    has_evidence: Array,
    cells: Array,
    features: Array,
) -> int:
    """Fill in the cells worth weighing, in the order of `WEIGHTS`, and return their number."""
    count = start = 0
    for row in range(len(source[0]) - 1):
        a, b = source[0][row], target[0][row]
        size, words = source[0][row + 1] - a, target[0][row + 1] - b
        mean = np.zeros((size + 2 * _MARGIN, words + 2 * _MARGIN), np.float32)
        ours, theirs = np.zeros(size, np.float32), np.zeros(words, np.float32)
        for i in range(size):
            for j in range(words):
                n = start + i * words + j
                mean[i + _MARGIN, j + _MARGIN] = (forward[n] + backward[n]) / 2
                ours[i] += forward[n] * backward[n]
                theirs[j] += forward[n] * backward[n]
        end = count + _MOST_PER_WORD * (size + words)
        for i in range(size):
            free_i, y = max(1 - ours[i], 0), i + _MARGIN
            for j in range(words):
                free_j, x, n = max(1 - theirs[j], 0), j + _MARGIN, start + i * words + j
                below, above, right, left = (
                    mean[y + 1, x],
                    mean[y - 1, x],
                    mean[y, x + 1],
                    mean[y, x - 1],
                )
                beside_i, beside_j = (below + above) * free_i, (right + left) * free_j
                if (
                    mean[y, x] < _LEAST_OWN and beside_i + beside_j < _LEAST_BESIDE
                ) or count == end:
                    continue
                agreed, out = forward[n] * backward[n], features[count]
                seldom_i, common_i, seldom_j, common_j = (
                    source[1][a + i],
                    source[2][a + i],
                    target[1][b + j],
                    target[2][b + j],
                )
                out[0], out[1] = 1, (forward[n] + 0.003) * (backward[n] + 0.003)
                out[2], out[3] = mean[y, x], agreed
                out[4] = ours[i] + theirs[j] - 2 * agreed
                out[5] = (ours[i] - agreed) * (theirs[j] - agreed)
                out[6] = mean[y + 1, x + 1] + mean[y - 1, x - 1]
                out[7] = mean[y + 1, x - 1] + mean[y - 1, x + 1]
                out[8] = below + above + right + left
                out[9], out[10] = below * free_i + right * free_j, above * free_i + left * free_j
                out[11] = (mean[y + 2, x] + mean[y - 2, x]) * free_i
                out[11] += (mean[y, x + 2] + mean[y, x - 2]) * free_j
                out[12] = below * free_i * common_i + right * free_j * common_j
                out[13] = beside_i * common_j + beside_j * common_i
                out[14], out[15] = seldom_i + seldom_j, seldom_i * free_i + seldom_j * free_j
                out[16], out[17] = common_i + common_j, common_i * free_i + common_j * free_j
                out[18] = abs(common_i - common_j)
                out[19], out[20] = source[3][a + i] != target[3][b + j], has_evidence[n]
                cells[count] = n
                count += 1
        start += size * words
    return count
