"""The job as a Beam graph, which every runner runs. Each box wires the file of its name in steps/.

Elements describe blocks of rows. Workers read and write the blocks themselves, in the work folder.
"""

from functools import partial
from typing import Any, TypeAlias

import apache_beam as beam
from apache_beam.pvalue import AsDict, AsIter, AsList, AsSingleton, PCollection

from cemat.pipeline.inputs import given_rows
from cemat.pipeline.inputs.parts import ByteRange
from cemat.pipeline.inputs.reading import NO_LESSONS, Lessons, Source
from cemat.pipeline.job import Job
from cemat.pipeline.steps import (
    align,
    clean,
    deduplicate,
    encode,
    manifest,
    pair,
    publish,
    read,
    read_summary,
    score,
    teach,
    tokenize,
    vocabulary,
)
from cemat.pipeline.steps.align import JobAligners
from cemat.pipeline.steps.encode import EncodedShard
from cemat.pipeline.steps.read import ReadOutcome
from cemat.pipeline.steps.read_summary import ReadSummary
from cemat.pipeline.steps.vocabulary import JobVocabulary
from cemat.pipeline.transforms import ModelStep, Step, box, counted
from cemat.pipeline.work.chunks import plan_shards
from cemat.pipeline.work.ledger import Ledger, add_ledgers
from cemat.pipeline.work.pending import PendingShard
from cemat.schemas.pairs import pair_name

PendingShards: TypeAlias = PCollection[PendingShard]


def prepare(start: Any, job: Job) -> PCollection[str]:
    """Wire a job to a pipeline, or to a caller's own rows.

    The result's one element is the output folder, once that is published.
    """
    shards, summary, lessons = start | Read(job)
    shards = shards | Clean(job, lessons) | Deduplicate(job)
    if job.cleaning.scorers:
        shards |= Score(job)
    shards |= Tokenize(job)
    subwords = shards | Vocabulary(job, summary)
    shards, aligners = shards | Align(job, summary, subwords)
    return shards | Encode(job, subwords) | Publish(job, summary, subwords, aligners)


@box
def Read(
    start: Any, job: Job
) -> tuple[PendingShards, PCollection[ReadSummary], PCollection[Lessons] | None]:
    """Store the rows of all sources as chunks, sort those into shards, and sum up what was read.

    Some sources wait for the lessons that those which are read first teach, if the job has any.
    """
    entries = [number for number, count in enumerate(job.source_counts) if count]
    waiting = list(filter(job.waits, entries))
    parts = [start | GivenRows(job)] if isinstance(start, PCollection) else []
    if first := [number for number in entries if number not in waiting]:
        parts.append(start.pipeline | Files(job, first, None))
    lessons = parts | "First" >> beam.Flatten() | Teach(job) if job.teaches_languages else None
    if waiting:
        parts.append(start.pipeline | "WaitingFiles" >> Files(job, waiting, lessons))
    outcomes = parts | beam.Flatten()
    if job.pairings:
        outcomes |= Pair(job)
    corpora = outcomes | beam.FlatMap(read.chunks_by_corpus, job) | beam.GroupByKey()
    ledgers = outcomes | beam.FlatMap(read.read_ledgers, job) | AddLedgers()
    reports = outcomes | beam.FlatMap(read_summary.source_reports)
    summarize = Step(read_summary.summarize, job, AsIter(reports), _side(lessons))
    summary = ledgers | beam.combiners.ToList() | summarize
    return corpora | beam.FlatMap(plan_shards, job), summary, lessons


@box
def Teach(outcomes: PCollection[ReadOutcome], job: Job) -> PCollection[Lessons]:
    """Learn each language of the training rows, to identify it by."""
    return (
        outcomes
        | beam.FlatMap(read.chunks_by_corpus, job)
        | beam.FlatMap(teach.teachers_by_language)
        | beam.GroupByKey()
        | Step(teach.teach_language, job, shown="Teach")
        | beam.combiners.ToList()
        | Step(teach.gather_lessons, job)
    )


@box
def Pair(outcomes: PCollection[ReadOutcome], job: Job) -> PCollection[ReadOutcome]:
    """Put the pairs of documents in their place, and add those of crawled pages."""
    rows = outcomes | beam.Filter(pair.is_of_rows, job)
    chunks = rows | beam.FlatMap(read.chunks_by_corpus, job)
    seeds = AsDict(
        chunks
        | beam.FlatMap(pair.seed_chunks, job)
        | "ByPair" >> beam.GroupByKey()
        | Step(pair.sample_seed, job)
    )
    documents = (
        outcomes
        | beam.FlatMap(pair.documents_by_entry, job)
        | "ByEntry" >> beam.GroupByKey()
        | beam.FlatMap(pair.plan_documents, job)
        | "SpreadDocuments" >> beam.Reshuffle()
        | Step(pair.pair_documents, job, seeds, shown="Pair")
    )
    pages = (
        chunks
        | beam.FlatMap(pair.page_chunks, job)
        | "ByCrawl" >> beam.GroupByKey()
        | beam.FlatMap(pair.bundle_pages)
        | "SpreadPages" >> beam.Reshuffle()
        | Step(pair.partition_pages, job)
        | "BySites" >> beam.GroupByKey()
        | Step(pair.pair_pages, job, seeds, shown="Pair pages")
    )
    return (rows, documents, pages) | beam.Flatten()


def _side(lessons: PCollection[Lessons] | None) -> Any:
    """Return the lessons as a step's side input."""
    return NO_LESSONS if lessons is None else AsSingleton(lessons)


@box
def Files(
    start: Any, job: Job, entries: list[int], lessons: PCollection[Lessons] | None
) -> PCollection[ReadOutcome]:
    """Read some entries' files. A worker lists them, so the graph is small for any number."""
    sources = start | beam.Create([None]) | Step(read.list_sources, job, entries)
    # A runner with many machines spreads the work only after a shuffle.
    sized = sources | "Spread" >> beam.Reshuffle() | Step(read.find_large_files, job)
    whole = sized | "Whole" >> beam.Filter(isinstance, Source).with_output_types(Source)
    parts = (
        sized
        | "Large" >> beam.Filter(isinstance, ByteRange)
        | "SpreadRanges" >> beam.Reshuffle()
        | Step(read.index_lines, job, shown="Split")
        | beam.GroupByKey()
        | beam.FlatMap(read.split, job)
    )
    read_each = Step(read.read, job, _side(lessons), shown="Read" if lessons is None else "Crawl")
    return (whole, parts) | beam.Flatten() | beam.Reshuffle() | read_each


@box
def GivenRows(rows: PCollection[Any], job: Job) -> PCollection[ReadOutcome]:
    """Read a caller's own rows, in buckets by their hash."""
    parsed = rows | beam.WindowInto(beam.window.GlobalWindows()) | beam.Map(given_rows.parse_row)
    counts = AsDict(parsed | beam.combiners.Count.PerKey())
    keyed = parsed | beam.Map(given_rows.bucket_row, counts, job.shard_rows(-1))
    return keyed | beam.GroupByKey() | Step(read.read_given_rows, job)


@box
def Clean(shards: PendingShards, job: Job, lessons: PCollection[Lessons] | None) -> PendingShards:
    """Normalize, hash and filter each shard's rows."""
    return shards | beam.Reshuffle() | ShardStep(clean.clean, job, _side(lessons), shown="Clean")


@box
def Deduplicate(shards: PendingShards, job: Job) -> PendingShards:
    """Drop duplicates, valid and test sentences, and rows over a cap."""
    forbidden = (
        shards
        | beam.Filter(deduplicate.is_test_set, job)
        | beam.GroupBy(lambda shard: bool(shard.corpus.held_out))
        | beam.FlatMap(deduplicate.bundle_test_sets)
        | beam.Reshuffle()
        | Step(deduplicate.hash_test_sets, job)
    )
    earlier: list[PendingShards] = []
    for number, entries in enumerate(deduplicate.rounds(job), 1):
        new = shards | f"Entries{number}" >> beam.Filter(deduplicate.is_in_round, entries)
        joined = [*earlier, new] | f"Join{number}" >> beam.Flatten()
        earlier = [joined | f"Round{number}" >> Round(job, forbidden)]
    return earlier[0]


@box
def Round(
    shards: PendingShards, job: Job, forbidden: PCollection[deduplicate.ForbiddenHashes]
) -> PendingShards:
    """Deduplicate and cap the entries up to one that must wait for an earlier cap."""
    groups = shards | "ByOverlap" >> beam.GroupBy(deduplicate.overlap_group)
    bundles = groups | beam.FlatMap(deduplicate.bundle_rows, job) | beam.Reshuffle()
    duplicates = (
        bundles
        | Step(deduplicate.partition_hashes, job)
        | "ByPartition" >> beam.GroupByKey()
        | Step(deduplicate.find_duplicates, job)
    )
    joined = (bundles, duplicates) | "ByBundle" >> beam.CoGroupByKey()
    shards = joined | Step(deduplicate.deduplicate, job, AsList(forbidden), shown="Deduplicate")
    if not deduplicate.has_caps(job):
        return shards
    corpora = shards | "ByCorpus" >> beam.GroupBy(lambda s: str(deduplicate.cap_group(s, job)))
    return corpora | beam.FlatMap(deduplicate.cap)


@box
def Score(shards: PendingShards, job: Job) -> PendingShards:
    """Score each shard's remaining pairs, by each filter that gives scores."""
    for rule in job.cleaning.scorers:
        spread = shards | f"Spread for {rule.name}" >> beam.Reshuffle()
        shards = spread | rule.name >> ModelStep(score.score, job, rule, shown="Score")
    return shards


@box
def Tokenize(shards: PendingShards, job: Job) -> PendingShards:
    """Cut each shard's remaining rows into words."""
    return shards | beam.Reshuffle() | ShardStep(tokenize.tokenize, job, shown="Tokenize")


@box
def Vocabulary(
    shards: PendingShards, job: Job, summary: PCollection[ReadSummary]
) -> PCollection[JobVocabulary]:
    """Count each language's words, and make the subwords."""
    counts = (
        shards
        | beam.FlatMap(vocabulary.sides_by_language, job)
        | "ByLanguage" >> beam.GroupByKey()
        | beam.FlatMap(vocabulary.bundle_words)
        | beam.Reshuffle()
        | Step(vocabulary.count_bundle, job, shown="Count")
        | "ByPartition" >> beam.GroupByKey()
        | Step(vocabulary.count_words, job)
        | beam.CombinePerKey(vocabulary.add_word_counts)
    )
    build = Step(vocabulary.build_vocabulary, job, AsDict(counts), shown="Vocabulary")
    return summary | "ToAWorker" >> beam.Reshuffle() | build


@box
def Align(
    shards: PendingShards,
    job: Job,
    summary: PCollection[ReadSummary],
    subwords: PCollection[JobVocabulary],
) -> tuple[PendingShards, PCollection[JobAligners]]:
    """Learn the aligners, build the lexicon, and link each shard's words."""
    trained = (
        shards
        | beam.Filter(align.teaches_aligner, job)
        | beam.GroupBy(lambda shard: str(pair_name(shard.corpus.languages)))
        | Step(align.learn_aligner, job, shown="Aligner")
    )
    sides = AsSingleton(subwords), AsList(trained)
    build = Step(align.build_lexicon_files, job, *sides, shown="Lexicon")
    aligners = summary | "ToAWorker" >> beam.Reshuffle() | build
    link = ShardStep(align.align, job, AsSingleton(aligners), shown="Align")
    return shards | beam.Reshuffle() | link, aligners


@box
def Encode(
    shards: PendingShards, job: Job, subwords: PCollection[JobVocabulary]
) -> PCollection[EncodedShard]:
    """Cut each shard into subwords, and write it."""
    write = ShardStep(encode.encode, job, AsSingleton(subwords), shown="Encode")
    return shards | beam.Reshuffle() | write


@box
def Publish(
    shards: PCollection[EncodedShard],
    job: Job,
    summary: PCollection[ReadSummary],
    subwords: PCollection[JobVocabulary],
    aligners: PCollection[JobAligners],
) -> PCollection[str]:
    """Move the new files into the output folder, then the manifest, and prune the work folder."""
    ledgers = shards | beam.Map(manifest.ledger_by_corpus) | AddLedgers()
    sides = AsSingleton(subwords), AsSingleton(aligners), AsDict(ledgers), AsIter(shards)
    out = (
        summary
        | Step(manifest.write_manifest, job, *sides)
        | Step(publish.plan_changes, job)
        | beam.Reshuffle()
        | Step(publish.change_files, job)
        | "AllChanged" >> Await()
        | Step(publish.publish, job)
    )
    notes = out | Step(publish.list_used_notes, job) | "SpreadNotes" >> beam.Reshuffle()
    return (
        (notes | Step(publish.used_files, job), out | Step(publish.list_subfolders, job))
        | beam.Flatten()
        | beam.GroupByKey()
        | Step(publish.prune, job)
        | "AllPruned" >> Await()
        | Step(publish.finish, job)
    )


@box
def AddLedgers(ledgers: PCollection[tuple[str, Ledger]]) -> PCollection[tuple[str, Ledger]]:
    """Count the rows in the job's counters, and add up each corpus's ledgers."""
    return ledgers | beam.Map(counted) | beam.CombinePerKey(add_ledgers)


@box
def Await(numbers: PCollection[int]) -> PCollection[int]:
    """Add up numbers. The sum appears once all of them are there, so the next step waits for it."""
    return numbers | beam.CombineGlobally(sum).with_output_types(int)


def _largest_first(shard: PendingShard) -> Any:
    """Order shards so that workers end together, and those of a size so that caches stay warm."""
    return -shard.characters.bit_length(), shard.order


ShardStep = partial(Step, order=_largest_first)
