"""Matching documents by their content: likely partners from an index, confirmed by aligning."""

from typing import NamedTuple

import numpy as np

from cemat.common.ragged import Array, Ragged
from cemat.dictionaries.sentences.aligner import (
    SentenceModel,
    align_matches,
    align_sentences,
    sample_of,
)
from cemat.dictionaries.sentences.keys import KeyIndex, sentence_keys
from cemat.dictionaries.sentences.related import BY_CHANCE
from cemat.dictionaries.sentences.side import Side, salted

# A key that more documents of a site have is not looked up, which keeps the time linear.
_COMMON = 300
_CANDIDATES, _RIVALS = 8, 3
# The least margin of a match that is learned from, and of one that is worth confirming.
_CLEAR, _POSSIBLE = 1.25, 1.1
# A short document counts as so many words longer.
_PADDING = 10
# A match must have this share of the odds that the usual one has.
_SHARE_OF_USUAL = 0.25
_MOST_ROUNDS, _SETTLED = 8, 0.05


class Proposals(NamedTuple):
    """Pairs [pairs, 2] of documents, and how much more alike each is than its rivals."""

    pairs: Array
    margins: Array


def candidates(
    source: Side, target: Side, sites: tuple[Array, Array], model: SentenceModel
) -> Proposals:
    """Find each source document's likeliest partners on its site, by the cosine of their keys."""
    keys = sentence_keys(source, target, model.words.translations(source, target))
    ours, theirs = (
        Ragged(salted(own.values, site[side.sentences.rows[own.rows]]), own.offsets[side.documents])
        for own, side, site in zip(keys, (source, target), sites, strict=True)
    )
    index = KeyIndex.of(ours, theirs)
    on_site = np.bincount(sites[1])[sites[1][index.first_targets]]
    weights = np.log((on_site + 1) / index.frequencies).clip(0.1) ** 2
    weights[index.frequencies > _COMMON] = 0
    our_scales = _scales(np.bincount(index.keys.rows, weights[index.keys.values], len(ours)))
    their_scales = _scales(
        np.bincount(index.targets.values, weights[index.targets.rows], len(theirs))
    )
    i, j, sums = index.best_targets(weights, their_scales, _CANDIDATES)
    cosines = sums * our_scales[i]
    return Proposals(
        np.column_stack([i, j]), 2 * cosines / (_rivals(i, cosines) + _rivals(j, cosines))
    )


def _scales(squares: Array) -> Array:
    """Return one over each document's norm, padded so that short ones are not favoured."""
    scales: Array = (squares + 0.3 * np.median(squares) + 1) ** -0.5
    return scales


def _rivals(documents: Array, cosines: Array) -> Array:
    """Return the mean cosine of the few candidates that follow each document's best."""
    order = np.lexsort((-cosines, documents))
    ranks = np.arange(len(order)) - documents[order].searchsorted(documents[order])
    rivals = order[(ranks > 0) & (ranks <= _RIVALS)]
    sums = np.bincount(documents[rivals], cosines[rivals], documents.max(initial=0) + 1)
    means: Array = np.maximum(sums[documents] / _RIVALS, cosines / 4)
    return means


def one_to_one(pairs: Array, scores: Array) -> Array:
    """Choose pairs from the best down, and each document only once. Return their numbers."""
    sources, targets, chosen = set[int](), set[int](), []
    order = np.argsort(-scores, kind="stable")
    for number, (i, j) in zip(order.tolist(), pairs[order].tolist(), strict=True):
        if i not in sources and j not in targets:
            sources.add(i)
            targets.add(j)
            chosen.append(number)
    return np.array(sorted(chosen), np.int64)


def odds_per_word(source: Side, target: Side, pairs: Array, model: SentenceModel) -> Array:
    """Align pairs of documents, and say how well their words explain each other."""
    odds = [found.word_odds.sum() for found in align_matches(source, target, pairs, model)]
    words = source.words_in_documents[pairs[:, 0]] + target.words_in_documents[pairs[:, 1]]
    per_word: Array = np.array(odds) / (words / 2 + _PADDING)
    return per_word


def match_by_content(
    source: Side, target: Side, sites: tuple[Array, Array], model: SentenceModel, given: Array
) -> tuple[Array, SentenceModel]:
    """Add the matches that content shows to the `given` ones, learning from the clear ones.

    sites: the number of each document's site. Only documents of one site are compared.
    """
    sides = source, target
    free = [side.distinct_documents(given[:, n], sites[n]) for n, side in enumerate(sides)]
    rest = source.take(free[0]), target.take(free[1])
    rest_sites, before = (sites[0][free[0]], sites[1][free[1]]), set[tuple[int, int]]()
    if not (len(free[0]) and len(free[1])):
        return given, model

    def with_given(pairs: Array) -> Array:
        return np.concatenate([given, np.column_stack([free[n][pairs[:, n]] for n in (0, 1)])])

    for _ in range(_MOST_ROUNDS):
        pairs, margins = candidates(*rest, rest_sites, model)
        best = one_to_one(pairs, margins)
        clear = with_given(pairs[best[margins[best] > _CLEAR]])
        now = set(map(tuple, clear.tolist()))
        if len(now - before) <= _SETTLED * len(now):
            break
        sample, before = sample_of(source, target, clear), now
        model = model.relearned(*sample, align_sentences(*sample, model))
    pairs, margins = pairs[margins > _POSSIBLE], margins[margins > _POSSIBLE]
    odds = odds_per_word(*rest, pairs, model)
    best = one_to_one(pairs, odds * margins)
    return with_given(pairs[best[is_confirmed(odds[best])]]), model


def is_confirmed(odds: Array) -> Array:
    """Say whether each match beats chance, and a page that shares only a sentence or a subject."""
    usual = np.median(odds[odds > BY_CHANCE]) if (odds > BY_CHANCE).any() else 0
    found: Array = odds > max(BY_CHANCE, _SHARE_OF_USUAL * float(usual))
    return found
