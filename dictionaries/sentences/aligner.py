"""Aligning the sentences of documents, and learning how to from the documents themselves."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from cemat.common.ragged import Array
from cemat.dictionaries.sentences.boundaries import BoundaryModel
from cemat.dictionaries.sentences.groups import MOST_SENTENCES, SHAPES, Groups, heaviest_chain
from cemat.dictionaries.sentences.lengths import LengthModel, log_length
from cemat.dictionaries.sentences.related import related_probabilities
from cemat.dictionaries.sentences.rough import rough_path
from cemat.dictionaries.sentences.search import Band, posteriors
from cemat.dictionaries.sentences.side import Side
from cemat.dictionaries.sentences.word_model import LinkTables, learn_words
from cemat.dictionaries.sentences.word_odds import word_log_odds
from cemat.dictionaries.statistical.counts import Counts
from cemat.dictionaries.statistical.training import sampled

# The kinds of evidence overlap, so each counts for less than it claims. Lengths count in full.
_WORD_WEIGHT, _BOUNDARY_WEIGHT, _SHAPE_WEIGHT = 0.7, 0.45, 0.75
# The band reaches so many sentences to each side of the rough path.
_MARGIN = 8
# A group whose shape and lengths give lower log-odds is not looked at.
_IMPLAUSIBLE = -9
# A group is worth choosing, and worth learning from, above these probabilities.
_LIKELY, _SURE = 0.2, 0.5
# Learning ends once a round changes no more than this share of the groups.
_MOST_ROUNDS, _SETTLED = 6, 0.03
_SENTENCES_AT_ONCE, _SENTENCES_TO_LEARN_FROM = 10_000, 30_000
_SIZES = np.arange(MOST_SENTENCES)
# Before any groups are counted, each further sentence makes one ten times rarer.
_FIRST_SHAPES = np.where(np.outer(_SIZES, _SIZES), 20 * 0.1 ** (_SIZES[:, None] + _SIZES - 2.0), 0)


class Aligned(NamedTuple):
    """Groups in the order of both texts.

    on_path: the probability that the path takes each.
    word_odds: the log-odds that its words alone give each.
    related: the probability that it lies in a stretch that is a translation at all.
    """

    groups: Groups
    on_path: Array
    word_odds: Array
    related: Array

    @property
    def scores(self) -> Array:
        """The probability that each group is exactly right."""
        scores: Array = self.on_path * self.related
        return scores


class SentenceModel(NamedTuple):
    """All that is learned of a pair of languages.

    known: the counts that were there before the documents.
    shapes: how many groups have each pair of sizes.
    """

    known: Counts
    words: LinkTables
    lengths: LengthModel
    boundaries: BoundaryModel = BoundaryModel()
    shapes: Array = _FIRST_SHAPES

    @classmethod
    def guess(cls, source: Side, target: Side, known: Counts) -> Self:
        """Make the model to start from."""
        return cls(known, LinkTables(known), LengthModel.guess((source.lengths, target.lengths)))

    @property
    def priors(self) -> Array:
        """The score of each shape, by its two sizes."""
        priors: Array = _SHAPE_WEIGHT * np.log(self.shapes / self.shapes.sum() + 1e-9)
        return priors

    def relearned(self, source: Side, target: Side, found: Aligned) -> Self:
        """Return the model that an alignment teaches."""
        groups, shapes = found.groups, _FIRST_SHAPES.copy()
        np.add.at(shapes, groups.sizes, 1)
        return self._replace(
            words=learn_words(source, target, groups.take(found.on_path > _SURE), self.known),
            lengths=self.lengths.learn((source.lengths, target.lengths), groups),
            boundaries=BoundaryModel.learn((source.boundaries, target.boundaries), groups),
            shapes=shapes,
        )


def align_sentences(source: Side, target: Side, model: SentenceModel) -> Aligned:
    """Align each document of one side with the one of the same number on the other."""
    translations = model.words.translations(source, target)
    path = rough_path(source, target, translations, model.lengths, model.priors)
    band = Band.around(path, _MARGIN, (source.documents, target.documents))
    groups, scores = plausible_groups(source, target, band, model)
    boundaries = model.boundaries.log_odds((source.boundaries, target.boundaries), groups)
    words = word_log_odds(source, target, model.words, band, groups)
    scores += _BOUNDARY_WEIGHT * boundaries + _WORD_WEIGHT * words
    probabilities = posteriors(band, groups, scores)
    chosen = likeliest_groups(groups, probabilities)
    groups, words = groups.take(chosen), words[chosen]
    related = related_probabilities(source, target, groups, words)
    return Aligned(groups, probabilities[chosen].clip(max=1), words, related)


def plausible_groups(
    source: Side, target: Side, band: Band, model: SentenceModel
) -> tuple[Groups, Array]:
    """List a band's groups in the order of where they start, scored by their shape and lengths."""
    kept, scores = [], []
    for shape, groups in zip(
        SHAPES, band.groups((source.documents, target.documents)), strict=True
    ):
        ours, theirs = map(log_length, groups.sums(source.lengths, target.lengths))
        odds = model.lengths.log_odds((ours, theirs), shape) + model.priors[shape]
        kept.append(groups.take(odds > _IMPLAUSIBLE))
        scores.append(odds[odds > _IMPLAUSIBLE])
    groups = Groups(*np.concatenate(kept, 1))
    order = np.lexsort((groups.target_starts, groups.source_starts))
    return groups.take(order), np.concatenate(scores)[order]


def likeliest_groups(groups: Groups, probabilities: Array) -> Array:
    """Choose the chain of groups of which the most are expected to be right."""
    likely = np.flatnonzero(probabilities > _LIKELY)
    return likely[heaviest_chain(groups.take(likely), probabilities[likely] - _LIKELY)]


def align_matches(
    source: Side, target: Side, matches: Array, model: SentenceModel
) -> Iterator[Aligned]:
    """Yield the alignment of each of the matches [matches, 2], from its documents' starts."""
    sizes = source.sentences.lengths[matches[:, 0]] + target.sentences.lengths[matches[:, 1]]
    batches = np.flatnonzero(np.diff(sizes.cumsum() // _SENTENCES_AT_ONCE)) + 1
    for batch in np.split(matches, batches) if len(matches) else ():
        ours, theirs = source.take(batch[:, 0]), target.take(batch[:, 1])
        groups, *columns = align_sentences(ours, theirs, model)
        bounds = groups.source_starts.searchsorted(ours.documents)
        for number, (start, end) in enumerate(pairwise(bounds)):
            firsts = np.repeat([ours.documents[number], theirs.documents[number]], 2)
            own = Groups(*(np.array(groups.take(slice(start, end))) - firsts[:, None]))
            yield Aligned(own, *(column[start:end] for column in columns))


def sample_of(source: Side, target: Side, matches: Array) -> tuple[Side, Side]:
    """Return the two sides of as many matches as are worth learning from, evenly spread."""
    _, ranks = sampled(0, len(matches), len(matches), 0, len(matches))
    order = ranks.argsort()
    sizes = source.sentences.lengths[matches[order, 0]]
    chosen = matches[np.sort(order[sizes.cumsum() - sizes < _SENTENCES_TO_LEARN_FROM])]
    return source.take(chosen[:, 0]), target.take(chosen[:, 1])


def learn_model(source: Side, target: Side, model: SentenceModel) -> SentenceModel:
    """Align the sides and learn from the result, in turn, until it settles."""
    before = set[tuple[int, ...]]()
    for _ in range(_MOST_ROUNDS):
        found = align_sentences(source, target, model)
        model = model.relearned(source, target, found)
        now = set(zip(*(column.tolist() for column in found.groups), strict=True))
        if len(now - before) <= _SETTLED * len(now):
            break
        before = now
    return model
