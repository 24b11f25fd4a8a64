"""Weighing corpora by how much of the validation set each one explains."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import islice
from statistics import fmean

import numpy as np

from cemat.common.ragged import Array, Ragged
from cemat.fitting.inputs import Data
from cemat.schemas.manifest import HELD_OUT, Corpus
from cemat.schemas.pairs import Languages
from cemat.schemas.rows import SIDES
from cemat.schemas.shards import ShardFolder
from cemat.schemas.sizing import symbols_for

_ROUNDS, _FEWEST_VALID_ROWS = 50, 20
# So many blocks of a corpus are read, from evenly spaced shards.
_MOST_BLOCKS = 200
_LEAST_WEIGHT = 0.001
# Weights that are all within this factor of 1 are not worth preparing the text again.
_EVEN = 1.5


def mixture_shares(probabilities: Array, counts: Array) -> Array:
    """Return the mixture of some models under which a text is likeliest, by EM.

    These are the weights of linear interpolation (Jelinek and Mercer, 1980).

    probabilities: [models, events]. counts: how often the text has each event.
    """
    is_known = probabilities.any(axis=0)
    probabilities, counts = probabilities[:, is_known], counts[is_known]
    shares: Array = np.full(len(probabilities), 1 / len(probabilities))
    for _ in range(_ROUNDS if is_known.any() else 0):
        joint = shares[:, None] * probabilities
        shares = (joint / joint.sum(axis=0)) @ counts / counts.sum()
    return shares


def effective_size(sizes: Sequence[float], weights: Sequence[float]) -> float:
    """Return the size of an even corpus that repeats itself as soon as these do (Kish, 1965)."""
    drawn = np.multiply(sizes, weights)
    return float(drawn.sum() ** 2 / (drawn @ weights)) if drawn.any() else 0


def corpus_weights(shards: ShardFolder, pairs: Iterable[Languages]) -> dict[str, float]:
    """Return a weight for each name of a corpus that has a pair, or one of its languages alone.

    There are none if the corpora are about equally like the validation set.
    """
    found = defaultdict[str, list[float]](list)
    for pair in pairs:
        for corpus, weight in _weights_for(shards, pair):
            found[corpus.name].append(weight)
    weights = {name: max(float(f"{fmean(own):.2g}"), _LEAST_WEIGHT) for name, own in found.items()}
    return {} if all(1 / _EVEN < weight < _EVEN for weight in weights.values()) else weights


def with_weights(recipe: Data, weights: dict[str, float]) -> tuple[Data, list[str]]:
    """Write weights into a recipe, by the names of its corpora, and give the reason."""
    corpora, given = [], dict[str, float]()
    for entry in recipe["corpora"]:
        # The corpora of a set of shards are named `entry/corpus`.
        own = [w for name, w in weights.items() if f"{name}/".startswith(f"{entry['name']}/")]
        if own and entry.get("split", "train") == "train":
            entry = entry | {"weight": given.setdefault(entry["name"], max(own))}
        corpora.append(entry)
    listed = ", ".join(f"{name} {weight:g}" for name, weight in given.items())
    reason = f"The corpora are weighed by their likeness to the validation set: {listed}."
    return recipe | {"corpora": corpora}, [reason]


def weighted_vocabulary(shards: ShardFolder, weights: dict[str, float]) -> tuple[Data, list[str]]:
    """Return the settings of subwords that suit the text as it will be drawn, and the reason."""
    training = shards.corpora("train")
    words = [sum(side.words for s in corpus.shards for side in s.sides) for corpus in training]
    effective = effective_size(words, [weights.get(corpus.name, 1) for corpus in training])
    size = min(symbols_for(effective, shards.vocabulary), len(shards.vocabulary))
    reason = f"So the subwords are learned again by those weights, and there are {size:,}."
    return {"sentencepiece": size, "weighted": True}, [reason]


def _weights_for(shards: ShardFolder, pair: Languages) -> list[tuple[Corpus, float]]:
    """Weigh a pair's bitexts, which keep their sum of rows, and then text alone against them."""
    training = shards.corpora("train")
    bitexts = [corpus for corpus in training if corpus.languages == pair]
    valid = [corpus for corpus in shards.corpora("valid") if corpus.languages == pair]
    is_small = sum(corpus.kept for corpus in valid) < _FEWEST_VALID_ROWS
    # What is held out of all corpora says nothing of the text that is to be translated.
    if is_small or {c.name for c in bitexts} <= {c.name.removesuffix(HELD_OUT) for c in valid}:
        return []
    ratios = np.mean([_likeness(shards, bitexts, valid, code) for code in pair], axis=0)
    rows = [corpus.kept for corpus in bitexts]
    weighed = list(zip(bitexts, ratios / np.average(ratios, weights=rows), strict=True))
    for code in pair:
        if alone := [corpus for corpus in training if corpus.languages == (code,)]:
            ours, theirs = np.split(_likeness(shards, bitexts + alone, valid, code), [len(bitexts)])
            weighed += zip(alone, np.minimum(theirs / ours.max(), 1), strict=True)
    return weighed


def _likeness(
    shards: ShardFolder, corpora: Sequence[Corpus], valid: Sequence[Corpus], language: str
) -> Array:
    """Return each corpus's share of the best mixture of bigram models, over its share of text."""
    wanted = np.concatenate([_bigrams(shards, corpus, language) for corpus in valid])
    events, counts = np.unique(wanted, return_counts=True)
    probabilities = []
    for corpus in corpora:
        met = np.sort(_bigrams(shards, corpus, language))
        probabilities.append(np.diff(met.searchsorted([events, events + 1]), axis=0)[0] / len(met))
    sizes = np.array([corpus.subwords(corpus.languages.index(language)) for corpus in corpora])
    shares = mixture_shares(np.array(probabilities), counts).clip(1e-9)
    ratios: Array = shares * sizes.sum() / sizes
    return ratios


def _bigrams(shards: ShardFolder, corpus: Corpus, language: str) -> Array:
    """Return a number for each subword of a corpus's side, together with the one before it."""
    column, coded = f"{SIDES[corpus.languages.index(language)]}_ids", []
    chosen = corpus.shards[:: -(-len(corpus.shards) // _MOST_BLOCKS)]
    for shard in chosen:
        for block in islice(shards.blocks(shard), _MOST_BLOCKS // len(chosen)):
            ids = Ragged.from_arrow(block[column])
            values = ids.values.astype(np.int64)
            coded.append((np.roll(values + 1, 1) * (ids.positions > 0)) << 32 | values)
    return np.concatenate(coded)
