"""The stages of training one pair's aligner. Each is stored, so a stopped job resumes after it."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
import pyarrow.compute as pc

from cemat.common.ragged import Array
from cemat.dictionaries.induce import LETTERS
from cemat.dictionaries.statistical.aligner import align, best_entries
from cemat.dictionaries.statistical.counts import Counts
from cemat.dictionaries.statistical.model import AlignmentModel
from cemat.dictionaries.statistical.training import count_new_rows, train
from cemat.dictionaries.word_pairs import WordPairs
from cemat.pipeline.steps.job import Job
from cemat.pipeline.steps.lexicon import clean_entries, read_dictionary
from cemat.pipeline.steps.pending import PairAligner, PendingShard, read_words
from cemat.pipeline.steps.statistical_links import ShardAligner, bitext_of, load_counts
from cemat.pipeline.workspace.store import Store
from cemat.schemas.pairs import Languages
from cemat.schemas.rows import are_sure
from cemat.text.words import Words, joined

# EM runs on the first rows of the sample. Each later round counts the rows up to its limit once.
ROUNDS = 20_000, 100_000, 300_000
_ROWS_FOR_ENTRIES, _MAX_SHARDS, _LONGEST_ROW = 100_000, 100, 150
_ROWS_TO_SCORE = 10_000
_GOLDEN_RATIO = (5**0.5 - 1) / 2


@dataclass(frozen=True, slots=True)
class StageResult:
    """The name in the store of what a stage made, if it made anything."""

    content: str | None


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
            lengths = np.maximum(*(side.lines.lengths for side in sides))
            ranks = (first + np.arange(len(lengths))) * _GOLDEN_RATIO % 1 * self.rows
            rows = np.flatnonzero((low <= ranks) & (ranks < high) & (lengths <= _LONGEST_ROW))
            first += shard.rows
            if len(rows):
                yield [side.take(rows).compact() for side in sides], ranks[rows]

    def stage(self, inputs: object, compute: Callable[[], str | None], store: Store) -> str | None:
        """Return what `compute` stores, which depends on this sample and on `inputs`."""
        key = [shard.words for shard in self.shards], self.rows, self.languages, inputs
        return store.cached("aligner", StageResult, key, lambda: StageResult(compute())).content


def prior_entries(shard: PendingShard, job: Job, store: Store) -> str:
    """Store the dictionaries' entries for a shard's pair, in the script of that shard."""
    languages = shard.corpus.languages
    dictionaries = job.dictionaries_among(languages)

    def compute() -> StageResult:
        words = dict(zip(languages, read_words(shard, store), strict=True))
        lists = [read_dictionary(entry, store.get(entry.content)) for entry in dictionaries]
        clean = partial(clean_entries, job, lambda c: words[c].distinct if c in words else None)
        return StageResult(store.put_table(WordPairs(lists, clean).entries(*languages)._asdict()))

    inputs = shard.words, languages, dictionaries, list(map(job.tokenizer, languages))
    return str(store.cached("aligner", StageResult, inputs, compute).content)


def trained_counts(sample: RowSample, priors: str, store: Store) -> str | None:
    """Train an aligner by EM and then by rounds of online EM, and return its name in the store."""

    def start() -> str | None:
        if not (parts := list(sample.between(0, ROUNDS[0], store))):
            return None
        order = np.concatenate([ranks for _, ranks in parts]).argsort(kind="stable")
        sides = [joined([words[side] for words, _ in parts]).take(order) for side in (0, 1)]
        batches = list(bitext_of(sides, sample.languages, priors, store))
        return store.put_table(train(batches).to_arrow())

    def add_rows(name: str, low: int, high: int) -> str:
        before = load_counts(name, store)
        parts = (sides for sides, _ in sample.between(low, high, store))
        batches = (b for sides in parts for b in bitext_of(sides, sample.languages, priors, store))
        added = count_new_rows(AlignmentModel(before), batches)
        return store.put_table(Counts.total([before, added]).to_arrow())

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
        return store.put(b"".join(each.tobytes() for each in scores))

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
            is_word = pc.and_(*(pc.match_substring_regex(w, LETTERS) for w in (source, target)))
            pairs = source.filter(is_word).to_pylist(), target.filter(is_word).to_pylist()
            linked.update(zip(*pairs, strict=True))
        text = "".join(f"{source}\t{target}\n" for source, target in best_entries(linked))
        return store.put(text.encode()) if text else None

    return sample.stage((priors, counts, "entries", _ROWS_FOR_ENTRIES), compute, store)
