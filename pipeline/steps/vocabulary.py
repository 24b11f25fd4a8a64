"""Vocabulary: count each language's words, and learn, read or reuse the subwords.

Each bundle of shards is counted on its own, and its counts are added to the others' in the
partitions of a shuffle.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from cemat.common.errors import CematError
from cemat.common.files import fingerprint
from cemat.pipeline.job import Job
from cemat.pipeline.steps.read_summary import ReadSummary
from cemat.pipeline.store import Store, column, once_per_worker
from cemat.pipeline.work.pending import PendingShard, found_words
from cemat.pipeline.work.shuffle import StoredFiles, bundles_and_partitions, split_by_partition
from cemat.schemas.text_setup import text_files, vocabulary_fingerprint
from cemat.schemas.vocabulary import VOCABULARY_FILE, Vocabulary
from cemat.text.bpe.learn import language_weights
from cemat.text.encoder import SubwordEncoder
from cemat.text.line_encoder import LineEncoder
from cemat.text.subwords.commonest import CommonestWords, in_batches
from cemat.text.subwords.model import LineModel, SubwordModel, WordModel
from cemat.text.subwords.registry import subword_model
from cemat.text.tokenizers.registry import save_tokenizers
from cemat.text.word_spans import with_spaces
from cemat.text.words import Words, presegmented_pieces, strings

_SCHEMA = pa.schema({"word": pa.large_string(), "count": pa.int64()})
# A language keeps at least about this many words, the commonest ones.
KEPT_WORDS = 2_000_000
# The commonest words are spread over the partitions by chance, so each keeps more than its share.
_SLACK, _MARGIN = 1.1, 1_000


@dataclass(frozen=True, order=True, slots=True)
class ShardSide:
    """One side of a tokenized shard, with its training rows and the size of its word counts.

    weight: how many times each word is counted.
    """

    path: str
    words: str
    side: str
    sentences: int
    size: int
    weight: float = 1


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


def sides_by_language(shard: PendingShard, job: Job) -> Iterator[tuple[str, ShardSide]]:
    """Yield a shard's sides, unless the job has no use for word counts. The key is the language."""
    has_lexicon = job.dictionaries or job.alignment.induce or job.alignment.statistical
    if VOCABULARY_FILE in job.vocabulary.files and not has_lexicon:
        return
    weight = job.notes[shard.corpus.entry].weight if job.vocabulary.settings.weighted else 1
    sentences = math.ceil((shard.kept - shard.over_cap) * weight) * (shard.corpus.split == "train")
    for (side, language), size in zip(shard.sides, shard.word_bytes, strict=True):
        yield language, ShardSide(shard.path, shard.words, side, sentences, size, weight)


def bundle_words(group: tuple[str, Iterable[ShardSide]]) -> Iterator[WordBundle]:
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
        counts = (words if side.sentences else words.take(np.arange(0))).counts().cast(_SCHEMA)
        weighted = np.ceil(counts["count"].to_numpy() * side.weight).astype(np.int64)
        return pa.table([counts["word"], weighted], _SCHEMA)

    def count() -> StoredFiles:
        table = sum_counts(store.each(counts_of, bundle.sides))
        return StoredFiles(tuple(store.each(store.put_table, _pieces(table, bundle.partitions))))

    sides = [(s.words, s.side, bool(s.sentences), s.weight) for s in bundle.sides]
    inputs = sides, bundle.partitions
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


@dataclass(frozen=True, slots=True)
class TextSetup:
    """The files that turn text into ids.

    files: each file's name in the store, keyed by its name in the output.
    pieces: a hash of all that a text's ids depend on. Adding a language's tag does not change it.
    """

    files: dict[str, str]
    fingerprint: str
    pieces: str


@dataclass(frozen=True, slots=True)
class JobVocabulary:
    """The job's subwords, and the word counts of each language that was read."""

    setup: TextSetup
    counts: dict[str, WordCounts]


def build_vocabulary(
    summary: ReadSummary, job: Job, store: Store, counted: Mapping[str, WordCounts]
) -> Iterator[JobVocabulary]:
    """Make the vocabulary of the corpora that were read."""
    languages = sorted({code for corpus in summary.corpora for code in corpus.languages})
    counts = {code: counted.get(code, WordCounts()) for code in languages}
    yield JobVocabulary(_text_setup(counts, job, store), counts)


def _text_setup(counts: Mapping[str, WordCounts], job: Job, store: Store) -> TextSetup:
    """Learn or load the subword model and the vocabulary, and store them with the tokenizers.

    The vocabulary gains a tag for each of the job's languages that lacks one.
    """
    tokenizers = job.tokenizers | {language: job.tokenizer(language) for language in counts}
    is_fixed = VOCABULARY_FILE in job.vocabulary.files

    def make() -> TextSetup:
        models = {s.model: s.model for s in tokenizers.values() if s.model}
        with store.as_folder(job.vocabulary.files | models) as folder:
            vocabulary = Vocabulary.load(folder) if is_fixed else _build(counts, folder, job, store)
            if len(grown := vocabulary.with_languages(counts)) > len(vocabulary):
                grown.save(folder)
            save_tokenizers(
                folder,
                {
                    c: replace(s, model=s.model and str(folder / s.model))
                    for c, s in tokenizers.items()
                },
                job.vocabulary.model_file,
            )
            files = {name: store.put((folder / name).read_bytes()) for name in text_files(folder)}
            end = np.flatnonzero(vocabulary.is_piece).max(initial=0) + 1
            pieces = fingerprint([files[job.vocabulary.model_file], vocabulary.symbols[:end]])
            return TextSetup(files, vocabulary_fingerprint(folder, grown), pieces)

    inputs = list(counts) if is_fixed else counts, job.vocabulary, sorted(tokenizers.items())
    return store.cached("vocabulary", TextSetup, inputs, make)


def _build(counts: Mapping[str, WordCounts], folder: Path, job: Job, store: Store) -> Vocabulary:
    """Build the vocabulary of the folder's subword model, learning the model if there is none."""
    plan = job.vocabulary.settings
    sentences = {code: count.sentences for code, count in counts.items() if count.sentences}
    if not sentences:
        raise CematError(
            "The training corpora hold no text once they are cleaned. Check the files in the "
            "recipe. To train on a valid or test set, write "
            "`cleaning: {remove_valid_and_test: false}`."
        )
    alphabet: set[str] = set()
    words, total = CommonestWords(plan.max_words), 0
    for language, weight in language_weights(sentences, plan.temperature).items():
        alphabet.update(counts[language].alphabet)
        in_language = CommonestWords(plan.max_words)
        for batch, numbers in in_batches(counts[language].read(store)):
            in_language.extend(batch, numbers)
            total += int(np.sum(numbers))
        words.add(in_language, weight)
    path = folder / job.vocabulary.model_file
    if isinstance(plan, SubwordModel) and not path.exists():
        plan.suited_to(total, len(alphabet)).learn(words.pop_all(), path)
    if issubclass(kind := subword_model(path.name), LineModel):
        return kind.vocabulary(path)
    assert issubclass(kind, WordModel)
    return Vocabulary.of_pieces(kind.pieces(path, alphabet))


@once_per_worker(1)
def _encoders(key: tuple[str, str, str], store: Store) -> tuple[SubwordEncoder, SubwordEncoder]:
    """Load the encoder for whole words, and the one for words already cut into pieces."""
    vocabulary, file, model = key
    with store.as_folder({VOCABULARY_FILE: vocabulary, file: model}) as folder:
        kind = subword_model(file)
        assert issubclass(kind, WordModel)
        encoder = SubwordEncoder(Vocabulary.load(folder), kind.load(folder / file))
    return encoder, SubwordEncoder(encoder.vocabulary, presegmented_pieces)


def load_encoder(
    setup: TextSetup, job: Job, store: Store, already_cut: bool = False
) -> SubwordEncoder:
    """Return the job's subword encoder, or with `already_cut` the one for text in BPE.

    It is loaded once per worker and vocabulary, so its cache of words serves many shards.
    """
    return _encoders(_encoder_key(setup, job), store)[already_cut]


@once_per_worker(1)
def _line_encoder(key: tuple[str, str, str], store: Store) -> LineEncoder:
    vocabulary, file, model = key
    with store.as_folder({VOCABULARY_FILE: vocabulary, file: model}) as folder:
        kind = subword_model(file)
        assert issubclass(kind, LineModel)
        return LineEncoder(Vocabulary.load(folder), kind.load(folder / file))


def load_line_encoder(setup: TextSetup, job: Job, store: Store) -> LineEncoder:
    """Return the encoder of the job's line model, which is loaded once per worker."""
    return _line_encoder(_encoder_key(setup, job), store)


def _encoder_key(setup: TextSetup, job: Job) -> tuple[str, str, str]:
    file = job.vocabulary.model_file
    return setup.files[VOCABULARY_FILE], file, setup.files[file]
