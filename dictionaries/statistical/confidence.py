"""A link's confidence: a logistic regression over both posteriors and those of its neighbours.

An HMM gives each word one source, so it misses the article or the particle that people link
together with a word. The features are the same for both sides and for all languages. The last two
come from a first pass without them, and hold a word back from links that are not side by side.
"""

import numpy as np

from cemat.common.compiled import compiled
from cemat.common.ragged import Array
from cemat.dictionaries.statistical.bitext import Bitext
from cemat.dictionaries.statistical.model import AlignmentModel, Posteriors

# `benchmarks/link_confidence.py` fits these, on half of each set of human links.
# A word is "free" as far as it has no agreed link, and its "neighbours" share the other word.
WEIGHTS = {
    "bias": -0.22,
    "log posteriors": 0.12,
    "mean posterior": 0.41,
    "agreement": 2.06,
    "rival links": -1.37,
    "rival links on both sides": 1.28,
    "diagonal links": 0.41,
    "crossing links": 0.54,
    "neighbours": 0.37,
    "free, with the next word linked": 0.69,
    "free, with the last word linked": 0.94,
    "free, with the next but one linked": 1.15,
    "free and common, with the next word linked": 0.79,
    "free, beside a link to a common word": -0.55,
    "seldom linked": -1.71,
    "free and seldom linked": 2.15,
    "common": 0.05,
    "free and common": -0.53,
    "punctuation with a word": -2.51,
    "free, with a long word": 0.72,
    "free and long": -0.56,
    "the shorter word comes from the longer": 0.71,
    "evidence": 0.42,
    "shared bigrams": 1.86,
    "log links in training": 0.82,
    "distant links": -0.79,
    "distant links, and others on the other side": -0.17,
}
_WEIGHTS = np.array(list(WEIGHTS.values()), np.float32)
# Links in training count only up to a few, so that the weights suit a corpus of any size.
_MARGIN, _LONGEST, _ENOUGH_LINKS = 2, 30, 5
_ZERO, _ONE = np.float32(0), np.float32(1)
# A cell is weighed if its own mean posterior, or that beside a free word, is this high.
_LEAST_OWN, _LEAST_BESIDE = np.float32(0.03), np.float32(0.3)
_MOST_PER_WORD = 4


def link_features(model: AlignmentModel, batch: Bitext, found: Posteriors) -> tuple[Array, Array]:
    """Return the cells that may be links, and their features: [cells, len(WEIGHTS)]."""
    sides = [
        (
            lines.offsets,
            words.unlinked,
            np.log1p(1_000 / words.rarity[:, -1]).clip(max=5),
            np.log1p(letters.clip(max=_LONGEST), dtype=np.float32).take(lines.values),
            marks.take(lines.values),
        )
        for lines, words, letters, marks in zip(
            batch.lines, found.words, batch.letters, batch.is_mark, strict=True
        )
    ]
    room = _MOST_PER_WORD * sum(len(lines.values) for lines in batch.lines)
    cells, features = np.empty(room, np.int64), np.empty((len(WEIGHTS), room), np.float32).T
    count = _weigh_rows(sides[0], sides[1], found.forward, found.backward, cells, features)
    cells, features = cells[:count], features[:count]
    features[:, 1] = np.log(features[:, 1])
    features[:, 22] = batch.dense(batch.evidenced, batch.priors > 1).take(cells)
    features[:, 23] = _shared_bigrams(batch, cells)
    features[:, 24] = np.log1p(model.link_counts(batch, cells).clip(max=_ENOUGH_LINKS))
    add_distant_links(features, *batch.words_of(cells), _WEIGHTS)
    return cells, features


def confidences(features: Array, weights: Array = _WEIGHTS) -> Array:
    """Return the probability that a person would make each link."""
    # A matrix product would add in another order on another processor.
    sums = sum(weight * column for weight, column in zip(weights, features.T, strict=False))
    probabilities: Array = 1 / (1 + np.exp(-sums, dtype=np.float64))
    return probabilities


def add_distant_links(features: Array, ours: Array, theirs: Array, weights: Array) -> None:
    """Fill in the last two features, given the `Bitext.words_of` their cells."""
    first = confidences(features, weights[:-2])
    (all_i, distant_i), (all_j, distant_j) = (
        _other_links(words, partners, first) for words, partners in ((ours, theirs), (theirs, ours))
    )
    features[:, -2] = distant_i + distant_j
    features[:, -1] = all_i.clip(max=1) * distant_j + all_j.clip(max=1) * distant_i


@compiled
def _other_links(words: Array, partners: Array, links: Array) -> tuple[Array, Array]:
    """Add up the other links of each link's word: all, and those not beside the link's partner.

    A word's partners come in their order.
    """
    size = words.max() + 1 if len(words) else 0
    totals, last, beside = np.zeros(size), np.full(size, -1), np.zeros(len(links))
    for n in range(len(links)):
        before = last[words[n]]
        if before >= 0 and partners[before] + 1 == partners[n]:
            beside[before] += links[n]
            beside[n] += links[before]
        totals[words[n]] += links[n]
        last[words[n]] = n
    others = totals[words] - links
    return others, others - beside


def _shared_bigrams(batch: Bitext, cells: Array) -> Array:
    """Return how much of each cell's shorter word is in the other, as in a compound or a name."""
    sides = zip(batch.bigrams, batch.lines, batch.words_of(cells), strict=True)
    ours, theirs = (grams.take(lines.values.take(at), 0) for grams, lines, at in sides)
    counts = (np.bitwise_count(bits) for bits in (ours & theirs, ours, theirs))
    both, *each = (halves[:, 0].astype(np.float32) + halves[:, 1] for halves in counts)
    shares: Array = (both - 1).clip(0) / (np.minimum(*each) + 2)
    return shares


@compiled
def _weigh_rows(
    source: tuple[Array, ...],
    target: tuple[Array, ...],
    forward: Array,
    backward: Array,
    cells: Array,
    features: Array,
) -> int:
    """Fill in the cells worth weighing, and their features. Return their number."""
    count = start = 0
    for row in range(len(source[0]) - 1):
        a, a_end, b, b_end = source[0][row], source[0][row + 1], target[0][row], target[0][row + 1]
        shape, end = (a_end - a, b_end - b), start + (a_end - a) * (b_end - b)
        there, back = forward[start:end].reshape(shape), backward[start:end].reshape(shape)
        mean, ours, theirs = _mean_and_agreed(there, back)
        for cell in _worth_weighing(mean, ours, theirs)[: _MOST_PER_WORD * (shape[0] + shape[1])]:
            i, j = cell >> 16, cell & 0xFFFF
            y, x, out = i + _MARGIN, j + _MARGIN, features[count]
            below, above = mean[y + 1, x], mean[y - 1, x]
            right, left = mean[y, x + 1], mean[y, x - 1]
            free_i, free_j = max(_ONE - ours[i], _ZERO), max(_ONE - theirs[j], _ZERO)
            seldom_i, common_i, long_i = source[1][a + i], source[2][a + i], source[3][a + i]
            seldom_j, common_j, long_j = target[1][b + j], target[2][b + j], target[3][b + j]
            agreed = there[i, j] * back[i, j]
            out[0], out[1] = 1, (there[i, j] + 0.003) * (back[i, j] + 0.003)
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
            out[13] = (below + above) * free_i * common_j + (right + left) * free_j * common_i
            out[14], out[15] = seldom_i + seldom_j, seldom_i * free_i + seldom_j * free_j
            out[16], out[17] = common_i + common_j, common_i * free_i + common_j * free_j
            out[18] = source[4][a + i] != target[4][b + j]
            out[19], out[20] = free_i * long_j + free_j * long_i, free_i * long_i + free_j * long_j
            out[21] = (there[i, j] - back[i, j]) * (long_i - long_j)
            cells[count] = start + i * shape[1] + j
            count += 1
        start = end
    return count


@compiled
def _mean_and_agreed(forward: Array, backward: Array) -> tuple[Array, Array, Array]:
    """Return one row's mean posteriors, within a margin of zeros, and each word's agreed links."""
    size, words = forward.shape
    mean = np.zeros((size + 2 * _MARGIN, words + 2 * _MARGIN), np.float32)
    ours, theirs = np.empty(size, np.float32), np.zeros(words, np.float32)
    for i in range(size):
        total = _ZERO
        for j in range(words):
            mean[i + _MARGIN, j + _MARGIN] = (forward[i, j] + backward[i, j]) * np.float32(0.5)
            total += forward[i, j] * backward[i, j]
            theirs[j] += forward[i, j] * backward[i, j]
        ours[i] = total
    return mean, ours, theirs


@compiled
def _worth_weighing(mean: Array, ours: Array, theirs: Array) -> Array:
    """Return, as `i << 16 | j`, the cells that are likely, or are beside a link of a free word."""
    cells, count = np.empty(len(ours) * len(theirs) + 1, np.uint32), np.uint64(0)
    for i in range(len(ours)):
        free_i, y = max(_ONE - ours[i], _ZERO), i + _MARGIN
        for j in range(len(theirs)):
            free_j, x = max(_ONE - theirs[j], _ZERO), j + _MARGIN
            beside = (mean[y + 1, x] + mean[y - 1, x]) * free_i
            beside += (mean[y, x + 1] + mean[y, x - 1]) * free_j
            cells[count] = i << 16 | j
            count += np.uint64((mean[y, x] >= _LEAST_OWN) | (beside >= _LEAST_BESIDE))
    return cells[:count]
