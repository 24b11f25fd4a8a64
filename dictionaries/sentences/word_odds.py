"""What their words say of whether two runs of sentences translate each other.

Each word's odds are those of IBM's model 2 against the word's own frequency. The counts that a
sentence's own pair gave are left out, so that a wrong pair is no evidence for itself.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from cemat.common.compiled import compiled
from cemat.common.ragged import Array
from cemat.dictionaries.sentences.groups import MOST_SENTENCES, Groups
from cemat.dictionaries.sentences.search import Band
from cemat.dictionaries.sentences.side import MOST_WORDS, Side, salted
from cemat.dictionaries.sentences.word_model import LinkTables
from cemat.dictionaries.statistical.bitext import LEVELS
from cemat.dictionaries.statistical.counts import LINKED, OCCURS, PAIR_FACTOR, WORDS
from cemat.dictionaries.statistical.model import DISCOUNT
from cemat.dictionaries.statistical.table import count_of, look_up, may_have

# How many links a word must have before they outweigh the level below.
_BACK_OFF = 5.0
# What it is worth, in links, to share each of the `spelling_keys`.
_SAME_WORD, _SAME_SOUND, _SAME_CONSONANTS = 16.0, 2.0, 1.0
# A word's share of its document is smoothed with this many words of the whole corpus.
_CORPUS_WORDS = 2_000
# A word's chance of having no counterpart runs from the first by the second, as it was unlinked.
_LEAST_UNLINKED, _UNLINKED_RANGE, _UNLINKED_BACK_OFF = 0.35, 0.5, 5
# A counterpart is anywhere with this chance, and else within about this share of the group.
_ANYWHERE, _REACH = 0.3, 0.19
# Rare words come in bursts, so none has higher odds. Related words that gain less are not listed.
_MOST_ODDS, _LEAST_GAIN = 100.0, 1.0
# One pair's part in a count this large does not matter.
_COMMON = 30
_GROUPS_AT_ONCE = 2**14


class Tokens(NamedTuple):
    """What a model says of each word of a side's sentences.

    starts, salts: where each sentence's words begin, and the salt of its own pair's counts.
    links, rarity: [words, levels]. Rarity is one over the class's share of its document's words.
    unrelated: the odds that the word gives a word with which it was never linked.
    unlinked: the probability that the word has no counterpart in a translation.
    """

    starts: Array
    salts: Array
    classes: Array
    spellings: Array
    links: Array
    rarity: Array
    unrelated: Array
    unlinked: Array

    @classmethod
    def of(cls, side: Side, model: LinkTables) -> Self:
        lines, pairs = side.words.lines, model.own_pairs(side)
        classes, own_pairs = side.classes[lines.values], pairs[lines.rows]
        occurs, links = (
            look_up(model.table, classes.ravel() + kind).reshape(-1, LEVELS)
            for kind in (OCCURS, LINKED)
        )
        own = look_up(model.own, salted(classes + LINKED, own_pairs[:, None]).ravel())
        links = np.maximum(links - own.reshape(-1, LEVELS), 0)
        others = np.maximum(occurs[:, 0] - (own_pairs > 0), 0)
        unlinked = np.maximum(others - links[:, 0], 0) + _UNLINKED_BACK_OFF / 2
        shares = occurs / (look_up(model.table, WORDS)[side.number] + _CORPUS_WORDS / 2)
        return cls(
            lines.offsets,
            salted(np.zeros_like(pairs), pairs),
            classes,
            side.spellings[lines.values],
            links,
            _rarity(classes, side.sentences.rows[lines.rows], shares),
            (_BACK_OFF / (links + _BACK_OFF)).prod(1),
            _LEAST_UNLINKED + _UNLINKED_RANGE * unlinked / (others + _UNLINKED_BACK_OFF),
        )


def _rarity(classes: Array, documents: Array, shares: Array) -> Array:
    keys = salted(classes, documents[:, None]).ravel()
    _, numbers, counts = np.unique(keys, return_inverse=True, return_counts=True)
    words = np.bincount(documents)[documents, None] + _CORPUS_WORDS
    rarity: Array = words / (counts[numbers].reshape(-1, LEVELS) + _CORPUS_WORDS * shares)
    return rarity.astype(np.float32)


def word_log_odds(
    source: Side, target: Side, model: LinkTables, band: Band, groups: Groups
) -> Array:
    """Score the groups of a band, which are in the order of where they start."""
    ours, theirs, parts = Tokens.of(source, model), Tokens.of(target, model), [np.empty(0)]
    for start in range(0, len(groups.source_starts), _GROUPS_AT_ONCE):
        some = groups.take(slice(start, start + _GROUPS_AT_ONCE))
        rows = np.arange(first := int(some.source_starts[0]), some.source_ends.max())
        low = np.maximum(band.low[rows] - 1, 0)
        high = np.minimum(band.high[rows + 1] + 1, len(theirs.salts))
        pairs = first, low, high
        starts, related = _related_words(model.table, model.sieve, model.own, ours, theirs, *pairs)
        parts.append(_group_odds(ours, theirs, np.array(some, np.int64), *pairs, starts, related))
    return np.concatenate(parts)


@compiled
def _related_words(
    table: Array,
    sieve: Array,
    own: Array,
    source: Tokens,
    target: Tokens,
    first: int,
    low: Array,
    high: Array,
) -> tuple[Array, Array]:
    """List the words that raise each other's odds, in sentence pairs from `low` to `high`.

    Returns where each pair's list begins, and [words, 4]: the two words, and the gain of each.
    """
    starts, related = [0], [0.0][:0]
    for i in range(first, first + len(low)):
        for j in range(low[i - first], high[i - first]):
            for e in range(source.starts[i], source.starts[i + 1]):
                key, word = source.classes[e, 0] * PAIR_FACTOR, source.spellings[e, 0]
                sound, consonants = source.spellings[e, 1], source.spellings[e, 2]
                for f in range(target.starts[j], target.starts[j + 1]):
                    alike = max(
                        _SAME_WORD * (word == target.spellings[f, 0]),
                        _SAME_SOUND * (sound == target.spellings[f, 1]),
                        _SAME_CONSONANTS * (consonants == target.spellings[f, 2]),
                    )
                    if not (alike or may_have(sieve, key + target.classes[f, 0])):
                        continue
                    ours = theirs = 0.0
                    for level in range(LEVELS):
                        pair = source.classes[e, level] * PAIR_FACTOR + target.classes[f, level]
                        worth = count_of(table, pair)
                        if 0 < worth < _COMMON:
                            worth -= count_of(own, pair + source.salts[i])
                            if target.salts[j] != source.salts[i]:
                                worth -= count_of(own, pair + target.salts[j])
                        worth = max(worth, 0) ** 2 / (abs(worth) + float(DISCOUNT))
                        worth += alike * (level == LEVELS - 1)
                        ours = worth * source.rarity[e, level] + _BACK_OFF * ours
                        ours /= target.links[f, level] + _BACK_OFF
                        theirs = worth * target.rarity[f, level] + _BACK_OFF * theirs
                        theirs /= source.links[e, level] + _BACK_OFF
                    if ours + theirs > _LEAST_GAIN:
                        for value in (float(e), float(f), ours, theirs):
                            related.append(value)
            starts.append(len(related) // 4)
    return np.array(starts), np.array(related).reshape(-1, 4)


@compiled
def _group_odds(
    source: Tokens,
    target: Tokens,
    groups: Array,
    first: int,
    low: Array,
    high: Array,
    starts: Array,
    related: Array,
) -> Array:
    """Return the mean of each group's log-odds in the two directions."""
    found, before = np.zeros(groups.shape[1]), np.cumsum(high - low) - high
    ours, theirs = np.empty(MOST_SENTENCES * MOST_WORDS), np.empty(MOST_SENTENCES * MOST_WORDS)
    for n in range(len(found)):
        e0, e1 = source.starts[groups[0, n]], source.starts[groups[1, n]]
        f0, f1 = target.starts[groups[2, n]], target.starts[groups[3, n]]
        ours[: e1 - e0], theirs[: f1 - f0] = 0, 0
        our_step, their_step = 1 / (_REACH * (e1 - e0)), 1 / (_REACH * (f1 - f0))
        for i in range(groups[0, n] - first, groups[1, n] - first):
            left = min(max(groups[2, n], low[i]), high[i])
            right = max(min(groups[3, n], high[i]), left)
            for word in range(starts[before[i] + left], starts[before[i] + right]):
                e, f = int(related[word, 0]) - e0, int(related[word, 1]) - f0
                apart = (e + 0.5) * our_step - (f + 0.5) * their_step
                weight = _ANYWHERE + (1 - _ANYWHERE) / (1.4 * _REACH * (1 + apart**2) ** 2)
                ours[e] += weight * related[word, 2]
                theirs[f] += weight * related[word, 3]
        found[n] += _side_odds(ours, source.unlinked[e0:e1], target.unrelated[f0:f1]) / 2
        found[n] += _side_odds(theirs, target.unlinked[f0:f1], source.unrelated[e0:e1]) / 2
    return found


@compiled
def _side_odds(gains: Array, unlinked: Array, others: Array) -> float:
    """Return the log-odds of one side's words, given the `unrelated` odds of the other's."""
    total, product, usual, share = 0.0, 1.0, others.sum(), 1 / max(len(others), 1)
    for n in range(len(unlinked)):
        product *= unlinked[n] + (1 - unlinked[n]) * min((usual + gains[n]) * share, _MOST_ODDS)
        if n % 64 == 63:
            total, product = total + math.log(product), 1.0
    return total + math.log(product)
