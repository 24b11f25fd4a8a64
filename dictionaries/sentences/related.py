"""Telling translated stretches from unrelated ones, in which a search also finds some path."""

from itertools import pairwise

import numpy as np

from cemat.common.ragged import Array
from cemat.dictionaries.sentences.groups import Groups
from cemat.dictionaries.sentences.side import Side

# The best path through unrelated texts has about half these log-odds for each word.
BY_CHANCE = 0.1
_WORD_WEIGHT, _MOST_EVIDENCE = 0.5, 5
# The evidence of each sentence that has no partner.
_UNPAIRED = -0.2
# The odds that a pair of documents begins as a translation, and the chance of a change at a step.
_AT_FIRST, _CHANGE = 100.0, 1e-3


def related_probabilities(source: Side, target: Side, groups: Groups, word_odds: Array) -> Array:
    """Return the probability that each group of a chain lies in a translated stretch."""
    words = np.mean(groups.sums(source.words.lines.lengths, target.words.lines.lengths), 0)
    evidence = _WORD_WEIGHT * (word_odds - BY_CHANCE * words)
    found = np.empty(len(evidence))
    for number, (start, end) in enumerate(
        pairwise(groups.source_starts.searchsorted(source.documents))
    ):
        unpaired = sum(
            starts[start:end] - np.append(side.documents[number], ends[start:end])[:-1]
            for side, (starts, ends) in zip((source, target), groups.spans, strict=True)
        )
        steps = np.column_stack([_UNPAIRED * unpaired, evidence[start:end]]).ravel()
        odds = np.exp(steps.clip(-_MOST_EVIDENCE, _MOST_EVIDENCE))
        odds *= _carried(odds, _AT_FIRST) * _carried(odds[::-1], 1)[::-1]
        found[start:end] = (odds / (1 + odds))[1::2]
    return found


def _carried(evidence: Array, odds: float) -> Array:
    """Return the odds that all the evidence before each step gives it, in a chain of two states."""
    before = []
    for own in evidence.tolist():
        before.append(odds)
        odds = (odds * own + _CHANGE) / (odds * own * _CHANGE + 1)
    return np.array(before)
