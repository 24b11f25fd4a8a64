"""The CountWords step, which counts each language's words for the vocabulary and the lexicon.

Each bundle of shards is counted on its own, and its counts are added to the others' in the
partitions of a shuffle.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from cemat.pipeline.steps.job import Job
from cemat.pipeline.steps.pending import PendingShard, found_words
from cemat.pipeline.steps.shuffle import StoredFiles, bundles_and_partitions, split_by_partition
from cemat.pipeline.workspace.store import Store, column
from cemat.schemas.vocabulary import VOCABULARY_FILE
from cemat.text.word_spans import with_spaces
from cemat.text.words import Words, strings

_SCHEMA = pa.schema({"word": pa.large_string(), "count": pa.int64()})
# A language keeps at least about this many words, the commonest ones.
KEPT_WORDS = 2_000_000
# The commonest words are spread over the partitions by chance, so each keeps more than its share.
_SLACK, _MARGIN = 1.1, 1_000


@dataclass(frozen=True, order=True, slots=True)
class ShardSide:
    """One side of a tokenized shard, with its training rows and the size of its word counts."""

    path: str
    words: str
    side: str
    sentences: int
    size: int


@dataclass(frozen=True, slots=True)
class WordBundle:
    """The sides in one language that one task counts."""

    language: str
    number: int
    sides: tuple[ShardSide, ...]
    partitions: int


@dataclass(frozen=True, order=True, slots=True)
class WordPiece:
    """The name in the store of a bundle's counts in one partition.

    sentences: the bundle's, in its first partition alone.
    """

    language: str
    partition: int
    partitions: int
    bundle: int
    table: str
    sentences: int


@dataclass(frozen=True, slots=True)
class WordCounts:
    """One language's sentences and characters, and the names in the store of its word counts.

    Only training data is counted: a word found only in `valid` or `test` has a count of 0. For a
    line model, a word is counted apart with a space before it and without.

    alphabet: the characters of all its training words, kept or not, if the vocabulary needs them.
    """

    sentences: int = 0
    tables: tuple[str, ...] = ()
    alphabet: str = ""

    def read(self, store: Store) -> pa.Table:
        return pa.concat_tables([_SCHEMA.empty_table(), *store.each(store.get_table, self.tables)])

    def words(self, store: Store) -> pa.ChunkedArray:
        """Load the words alone, with no space before any."""
        return pc.ascii_ltrim(self.read(store)["word"], " ")


def group_by_language(
    shard: PendingShard, job: Job, store: Store
) -> Iterator[tuple[str, ShardSide]]:
    """Yield a shard's sides, unless the job has no use for word counts. The key is the language."""
    has_lexicon = job.dictionaries or job.alignment.induce or job.alignment.statistical
    if VOCABULARY_FILE in job.vocabulary.files and not has_lexicon:
        return
    sentences = (shard.kept - shard.over_cap) * (shard.corpus.split == "train")
    for (side, language), size in zip(shard.sides, shard.word_bytes, strict=True):
        yield language, ShardSide(shard.path, shard.words, side, sentences, size)


def bundle_words(
    group: tuple[str, Iterable[ShardSide]], job: Job, store: Store
) -> Iterator[WordBundle]:
    """Cut a language's sides into bundles."""
    bundles, partitions = bundles_and_partitions(sorted(group[1]), lambda side: side.size)
    return (WordBundle(group[0], n, sides, partitions) for n, sides in enumerate(bundles))


def count_bundle(bundle: WordBundle, job: Job, store: Store) -> Iterator[tuple[str, WordPiece]]:
    """Count a bundle's words, and split the counts into pieces. The key is a piece's partition."""

    def counts_of(side: ShardSide) -> pa.Table:
        table = store.get_table(side.words)
        if job.vocabulary.cuts_lines:
            words = with_spaces(found_words(table, side.side))
        else:
            words = Words.from_arrow(column(table, side.side)).whole()
        return (words if side.sentences else words.take(np.arange(0))).counts().cast(_SCHEMA)

    def count() -> StoredFiles:
        table = sum_counts(store.each(counts_of, bundle.sides))
        return StoredFiles(tuple(store.each(store.put_table, _pieces(table, bundle.partitions))))

    inputs = [(s.words, s.side, bool(s.sentences)) for s in bundle.sides], bundle.partitions
    sentences = sum(side.sentences for side in bundle.sides)
    for number, name in enumerate(store.cached("count_bundle", StoredFiles, inputs, count).names):
        place = bundle.language, number, bundle.partitions, bundle.number
        yield f"{bundle.language}/{number}", WordPiece(*place, name, 0 if number else sentences)


def _pieces(counts: pa.Table, partitions: int) -> list[pa.Table]:
    if partitions == 1:
        return [counts]
    batches = counts.cast(_SCHEMA.set(0, pa.field("word", pa.large_binary()))).to_batches(2**16)
    words = (word for batch in batches for word in batch["word"].to_numpy(zero_copy_only=False))
    hashes = np.fromiter(map(xxhash.xxh3_64_intdigest, words), np.uint64, len(counts))
    return list(map(counts.take, split_by_partition(np.arange(len(counts)), hashes, partitions)))


def count_words(
    partition: tuple[str, Iterable[WordPiece]], job: Job, store: Store
) -> Iterator[tuple[str, WordCounts]]:
    """Add up a partition's counts, and keep its commonest words. The key is their language."""
    pieces, most = sorted(partition[1]), job.vocabulary.settings.max_words
    kept = most and math.ceil(max(most, KEPT_WORDS) * _SLACK / pieces[0].partitions) + _MARGIN
    needs_alphabet = VOCABULARY_FILE not in job.vocabulary.files

    def add() -> WordCounts:
        tables = store.each(lambda piece: store.get_table(piece.table), pieces)
        table = sum_counts(tables) if len(tables) > 1 else tables[0]
        alphabet = _alphabet(table) if needs_alphabet else ""
        if kept and len(table) > kept:
            table = table.take(pc.sort_indices(table, [("count", "descending")])[:kept])
        return WordCounts(sentences, (store.put_table(table),), alphabet)

    sentences = sum(piece.sentences for piece in pieces)
    inputs = [piece.table for piece in pieces], sentences, kept, needs_alphabet
    yield pieces[0].language, store.cached("count_words", WordCounts, inputs, add)


def _alphabet(counts: pa.Table) -> str:
    characters: set[str] = set()
    for batch in counts.filter(pc.greater(counts["count"], 0)).to_batches(2**16):
        characters.update("".join(strings(batch["word"])))
    return "".join(sorted(characters))


def add_word_counts(partitions: Iterable[WordCounts]) -> WordCounts:
    """Join the counts of a language's partitions. Their order and grouping change nothing."""
    parts = list(partitions)
    return WordCounts(
        sum(part.sentences for part in parts),
        tuple(sorted(table for part in parts for table in part.tables)),
        "".join(sorted(set().union(*(part.alphabet for part in parts)))),
    )


def sum_counts(tables: list[pa.Table]) -> pa.Table:
    """Add up tables of word counts. Words stay in the order in which they first occur."""
    if not len(joined := pa.concat_tables(tables)):
        return joined
    words = joined["word"].dictionary_encode().combine_chunks()
    # The hash table took several times the words' memory, which Arrow would keep from numpy.
    pa.default_memory_pool().release_unused()
    counts = np.zeros(len(words.dictionary), np.int64)
    np.add.at(counts, words.indices.to_numpy(), joined["count"].to_numpy())
    return pa.table([words.dictionary, counts], _SCHEMA)


def count_bytes(words: Words) -> int:
    """Return the size of a text's table of word counts."""
    return int(pc.sum(pc.binary_length(words.distinct), min_count=0).as_py()) + 16 * len(
        words.distinct
    )
