"""One pair's statistical aligner in the store: training it, and using it on a shard.

Each stage of training is stored, so a stopped job resumes after it. This module imports Numba,
which takes time that other jobs need not spend.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
import pyarrow.compute as pc

from cemat.common.ragged import Array, Ragged
from cemat.dictionaries.statistical.aligner import align, best_entries
from cemat.dictionaries.statistical.bitext import Bitext, batches
from cemat.dictionaries.statistical.counts import NO_COUNTS, Counts
from cemat.dictionaries.statistical.model import AlignmentModel
from cemat.dictionaries.statistical.support import support
from cemat.dictionaries.statistical.training import (
    ROUNDS,
    by_rank,
    is_short,
    online_round,
    sampled,
    train,
)
from cemat.pipeline.cleaning.filters.misaligned import alignment_scores
from cemat.pipeline.job import CorpusPlan, Job
from cemat.pipeline.store import Store, once_per_worker
from cemat.pipeline.work.links import ShardLinks, entry_index
from cemat.pipeline.work.pending import PairAligner, PendingShard, read_words
from cemat.pipeline.work.shuffle import StoredFile
from cemat.schemas.pairs import Languages, pair_name
from cemat.schemas.rows import are_sure
from cemat.text.words import Words

_MOST_ROWS_TO_ADAPT = 20_000
_ROWS_FOR_ENTRIES, _MAX_SHARDS = 100_000, 100
_ROWS_TO_SCORE = 10_000
_LETTERS = r"^\pL[\pL\pM\x{200c}\x{200d}]*$"


class ShardAligner:
    """A pair's aligner, ready for the rows of one shard."""

    def __init__(
        self, words: Sequence[Words], corpus: CorpusPlan, aligner: PairAligner, store: Store
    ) -> None:
        """Load the model. A shard that is not training data adds its own counts to a copy."""
        self._languages = aligner.languages
        self._batches = partial(
            bitext_of, languages=aligner.languages, priors=aligner.priors, store=store
        )
        if aligner.counts and corpus.split == "train":
            self._model = _model(aligner.counts, store)
        else:
            first = [side.take(np.arange(len(side.lines))[:_MOST_ROWS_TO_ADAPT]) for side in words]
            counts = train(list(self._batches(first)), load_counts(aligner.counts, store))
            self._model = AlignmentModel(counts)

    def links(self, words: Sequence[Words]) -> Ragged:
        """Return each row's links, each followed by its confidence."""
        return align(self._model, self._batches(words))

    def scores(self, words: Sequence[Words]) -> Array:
        """Return the score of the `misaligned` filter for each row."""
        sides = [list(map(" ".join, side.tolist())) for side in words]
        return alignment_scores(support(self._model, self._batches(words)), sides, self._languages)


def statistical_links(
    words: Sequence[Words],
    given: Ragged | None,
    corpus: CorpusPlan,
    aligner: PairAligner,
    is_judged: bool,
    store: Store,
) -> ShardLinks:
    """Link a shard's words, unless links are `given`.

    is_judged: the `misaligned` filter scores each row first, and those that it drops get no links.
    """
    model, scores = ShardAligner(words, corpus, aligner, store), None
    is_misaligned = np.zeros(len(words[0].lines), bool)
    if is_judged:
        scores = model.scores(words)
        is_misaligned = (scores < aligner.min_score) & corpus.is_cleaned
    if given is not None:
        return ShardLinks(given, scores, is_misaligned)
    kept = [
        Words(side.distinct, side.lines.filter(~is_misaligned[side.lines.rows])) for side in words
    ]
    return ShardLinks(model.links(kept), scores, is_misaligned)


def bitext_of(
    words: Sequence[Words], languages: Languages, priors: str, store: Store
) -> Iterator[Bitext]:
    """Yield rows as the aligner takes them, given each side's words."""
    return batches(words, languages, entry_index(priors, store))


def load_counts(name: str | None, store: Store) -> Counts:
    """Read an aligner's counts. Without a name, there are none."""
    return Counts.from_arrow(store.get_table(name)) if name else NO_COUNTS


@once_per_worker(1)
def _model(counts: str, store: Store) -> AlignmentModel:
    return AlignmentModel(load_counts(counts, store))


class RowSample(NamedTuple):
    """A pair's training rows, ranked so that any range of ranks is spread evenly over them."""

    shards: Sequence[PendingShard]
    rows: int
    languages: Languages

    @classmethod
    def of(cls, shards: Sequence[PendingShard]) -> Self:
        chosen = shards[:: -(-len(shards) // _MAX_SHARDS)]
        return cls(chosen, sum(shard.rows for shard in chosen), chosen[0].corpus.languages)

    def between(self, low: int, high: int, store: Store) -> Iterator[tuple[list[Words], Array]]:
        """Yield, shard by shard, each side's words in the rows of these ranks, and the ranks."""
        first = 0
        for shard in self.shards:
            sides = [side.whole() for side in read_words(shard, store)]
            rows, ranks = sampled(first, len(sides[0].lines), self.rows, low, high)
            first += shard.rows
            if (kept := is_short(sides)[rows]).any():
                yield [side.take(rows[kept]).compact() for side in sides], ranks[kept]

    def stage(self, inputs: object, compute: Callable[[], str | None], store: Store) -> str | None:
        """Return what `compute` stores, which depends on this sample and on `inputs`."""
        key = [shard.words for shard in self.shards], self.rows, self.languages, inputs
        return store.cached("aligner", StoredFile, key, lambda: StoredFile(compute())).content


def pair_aligner(
    shards: Sequence[PendingShard], priors: str, job: Job, store: Store
) -> PairAligner:
    """Train or reuse a pair's aligner, induce its dictionary, and choose its cut of scores."""
    languages = shards[0].corpus.languages
    counts, entries = job.aligners.get(pair_name(languages)), None
    if training := [shard for shard in shards if shard.corpus.split == "train"]:
        sample = RowSample.of(training)
        counts = counts or trained_counts(sample, priors, store)
        entries = induced_entries(sample, priors, counts, store)
    aligner = PairAligner(languages, priors, counts, entries)
    if rule := job.cleaning.misaligned:
        is_sampled = counts and training and rule.min_score is None
        scores = sample_scores(sample, aligner, store) if is_sampled else ()
        aligner = replace(aligner, min_score=rule.cut(np.asarray(scores)))
    return aligner


def trained_counts(sample: RowSample, priors: str, store: Store) -> str | None:
    """Train an aligner by EM and then by rounds of online EM, and return its name in the store."""

    def start() -> str | None:
        if not (parts := list(sample.between(0, ROUNDS[0], store))):
            return None
        batches = list(bitext_of(by_rank(parts), sample.languages, priors, store))
        return store.put_table(train(batches).to_arrow())

    def add_rows(name: str, low: int, high: int) -> str:
        parts = (sides for sides, _ in sample.between(low, high, store))
        batches = (b for sides in parts for b in bitext_of(sides, sample.languages, priors, store))
        return store.put_table(online_round(load_counts(name, store), batches).to_arrow())

    counts = sample.stage((priors, ROUNDS[0]), start, store)
    for ranks in pairwise(ROUNDS):
        if counts and sample.rows > ranks[0]:
            counts = sample.stage((priors, counts, ranks), partial(add_rows, counts, *ranks), store)
    return counts


def sample_scores(sample: RowSample, aligner: PairAligner, store: Store) -> Array:
    """Return the scores of the `misaligned` filter for the first rows of the sample."""

    def compute() -> str:
        scores = [
            ShardAligner(sides, sample.shards[0].corpus, aligner, store).scores(sides)
            for sides, _ in sample.between(0, _ROWS_TO_SCORE, store)
        ]
        return store.put(b"".join(part.tobytes() for part in scores))

    name = sample.stage((aligner.priors, aligner.counts, "scores"), compute, store)
    return np.frombuffer(store.get(str(name)), np.float32)


def induced_entries(sample: RowSample, priors: str, counts: str | None, store: Store) -> str | None:
    """Store the dictionary that an aligner's sure links yield, and return its name."""

    def compute() -> str | None:
        model, linked = AlignmentModel(load_counts(counts, store)), Counter[tuple[str, str]]()
        for sides, _ in sample.between(0, _ROWS_FOR_ENTRIES, store):
            links = align(model, bitext_of(sides, sample.languages, priors, store))
            links = links.filter(are_sure(links, links.values[:, -1]))
            ends = (
                pc.utf8_lower(side.distinct).take(
                    side.lines.values[side.lines.offsets[links.rows] + links.values[:, column]]
                )
                for side, column in zip(sides, (0, 2), strict=True)
            )
            source, target = ends
            is_word = pc.and_(*(pc.match_substring_regex(w, _LETTERS) for w in (source, target)))
            pairs = source.filter(is_word).to_pylist(), target.filter(is_word).to_pylist()
            linked.update(zip(*pairs, strict=True))
        text = "".join(f"{source}\t{target}\n" for source, target in best_entries(linked))
        return store.put(text.encode()) if text else None

    return sample.stage((priors, counts, "entries", _ROWS_FOR_ENTRIES), compute, store)
