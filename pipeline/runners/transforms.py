"""The job's steps as Beam transforms. Each only wires the functions in the file of its name.

Elements describe blocks of rows. Workers read and write the blocks themselves, in the work folder.
"""

from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsDict, AsIter, AsList, AsSingleton, PCollection

from cemat.pipeline.inputs.reading import Source
from cemat.pipeline.runners.do_step import count_rows, do, transform
from cemat.pipeline.steps import (
    aligners,
    assets,
    cap,
    count,
    deduplicate,
    encode,
    given_rows,
    hash_test_sets,
    induce,
    manifest,
    normalize,
    plan_shards,
    prune,
    publish,
    read,
    split,
    summarize,
    tokenize,
)
from cemat.pipeline.steps.job import Dictionary, Job
from cemat.pipeline.steps.ledger import Ledger, add_ledgers
from cemat.pipeline.steps.pending import PairAligner, PendingShard

ReadOutcome, ReadSummary = read.ReadOutcome, summarize.ReadSummary
EncodingAssets, EncodedShard = assets.EncodingAssets, encode.EncodedShard


def write_shards(read_sources: PCollection[ReadOutcome], job: Job) -> PCollection[str]:
    """Compose all the steps after reading. The result holds the output folder, once it is done."""
    summary = read_sources | Summarize(job)
    normalized = read_sources | PlanShards(job) | Normalize(job)
    distinct = normalized | Deduplicate(job, normalized | HashTestSets(job))
    shards = (distinct | Score(job) if job.cleaning.scorers else distinct) | Tokenize(job)
    learned = shards | CountWords(job), shards | Induce(job), shards | TrainAligners(job)
    vocabulary = summary | BuildVocabulary(job, *learned)
    encoded = shards | Encode(job, vocabulary)
    return encoded | WriteManifest(job, summary, vocabulary) | Publish(job) | Prune(job)


def read_files(pipeline: beam.Pipeline, job: Job) -> PCollection[ReadOutcome]:
    """Compose the steps that read the recipe's files."""
    return pipeline | ListSources(job) | Split(job) | Read(job)


@transform
def ListSources(start: beam.Pipeline, job: Job) -> PCollection[Source]:
    """Emit the job's sources. They are listed on a worker, so the graph is small for any number."""
    return start | beam.Create([None]) | do(split.list_sources, job) | beam.Reshuffle()


@transform
def Split(sources: PCollection[Source], job: Job) -> PCollection[Source]:
    """Cut large plain files into parts."""
    found = sources | do(split.byte_ranges, job)
    whole = found | "Whole" >> beam.Filter(isinstance, Source).with_output_types(Source)
    parts = (
        found
        | "Large" >> beam.Filter(isinstance, split.ByteRange)
        | beam.Reshuffle()
        | do(split.index_lines, job)
        | beam.GroupByKey()
        | do(split.split, job)
    )
    return (whole, parts) | beam.Flatten()


@transform
def Read(sources: PCollection[Source], job: Job) -> PCollection[ReadOutcome]:
    """Read each source into chunks."""
    return sources | beam.Reshuffle() | do(read.read, job, load=read.load_identifier)


@transform
def ReadRows(rows: PCollection[Any], job: Job) -> PCollection[ReadOutcome]:
    """Store a caller's own rows as chunks."""
    parsed = rows | beam.WindowInto(beam.window.GlobalWindows()) | do(given_rows.parse_row, job)
    counts = parsed | beam.combiners.Count.PerKey()
    buckets = parsed | do(given_rows.bucket_row, job, AsDict(counts)) | beam.GroupByKey()
    return buckets | do(given_rows.read_rows, job)


@transform
def AddLedgers(ledgers: PCollection[tuple[str, Ledger]]) -> PCollection[tuple[str, Ledger]]:
    """Count the rows in the job's counters, and add up each corpus's ledgers."""
    return ledgers | "CountRows" >> beam.Map(count_rows) | "Add" >> beam.CombinePerKey(add_ledgers)


@transform
def Summarize(outcomes: PCollection[ReadOutcome], job: Job) -> PCollection[ReadSummary]:
    """Check and sum up what was read."""
    reports = outcomes | do(summarize.source_reports, job)
    ledgers = outcomes | do(read.read_ledgers, job) | AddLedgers() | beam.combiners.ToList()
    return ledgers | do(summarize.summarize, job, AsIter(reports))


@transform
def PlanShards(outcomes: PCollection[ReadOutcome], job: Job) -> PCollection[PendingShard]:
    """Sort each corpus's chunks into shards."""
    corpora = outcomes | do(read.chunks_by_corpus, job) | beam.GroupByKey()
    return corpora | do(plan_shards.plan_shards, job)


@transform
def Normalize(shards: PCollection[PendingShard], job: Job) -> PCollection[PendingShard]:
    """Normalize, hash and filter each shard's rows."""
    return shards | beam.Reshuffle() | do(normalize.normalize, job)


@transform
def HashTestSets(
    shards: PCollection[PendingShard], job: Job
) -> PCollection[hash_test_sets.ForbiddenHashes]:
    """Hash the valid and test sentences."""
    return (
        shards
        | do(hash_test_sets.select_test_sets, job)
        | beam.GroupByKey()
        | do(hash_test_sets.bundle_test_sets, job)
        | beam.Reshuffle()
        | do(hash_test_sets.hash_test_sets, job)
    )


@transform
def Deduplicate(
    shards: PCollection[PendingShard],
    job: Job,
    forbidden: PCollection[hash_test_sets.ForbiddenHashes],
) -> PCollection[PendingShard]:
    """Drop duplicates, valid and test sentences, and rows over a cap."""
    done: list[PCollection[PendingShard]] = []
    for number, entries in enumerate(cap.rounds(job), 1):
        new = shards | f"Entries{number}" >> beam.Filter(cap.is_in_round, entries)
        joined = [*done, new] | f"Join{number}" >> beam.Flatten()
        done = [joined | f"Round{number}" >> _DeduplicateRound(job, forbidden)]
    return done[0]


@transform
def _DeduplicateRound(
    shards: PCollection[PendingShard],
    job: Job,
    forbidden: PCollection[hash_test_sets.ForbiddenHashes],
) -> PCollection[PendingShard]:
    groups = shards | do(deduplicate.group_by_overlap, job) | "ByGroup" >> beam.GroupByKey()
    bundles = groups | do(deduplicate.bundle_rows, job) | beam.Reshuffle()
    duplicates = (
        bundles
        | do(deduplicate.partition_hashes, job)
        | "ByPartition" >> beam.GroupByKey()
        | do(deduplicate.find_duplicates, job)
    )
    joined = (bundles, duplicates) | "ByBundle" >> beam.CoGroupByKey()
    shards = joined | do(deduplicate.deduplicate, job, AsList(forbidden))
    return shards | Cap(job) if cap.has_caps(job) else shards


@transform
def Cap(shards: PCollection[PendingShard], job: Job) -> PCollection[PendingShard]:
    """Drop each corpus's rows past its cap."""
    return shards | do(cap.group_by_corpus, job) | beam.GroupByKey() | do(cap.cap, job)


@transform
def Score(shards: PCollection[PendingShard], job: Job) -> PCollection[PendingShard]:
    """Score each shard's remaining pairs, by each filter that gives scores."""
    # Where torch is installed, Beam's module imports it.
    from cemat.pipeline.runners.inference import run_inference

    shards = shards | beam.Reshuffle()
    for rule in job.cleaning.scorers:
        shards = shards | rule.name >> run_inference(rule, job)
    return shards


@transform
def Tokenize(shards: PCollection[PendingShard], job: Job) -> PCollection[PendingShard]:
    """Cut each shard's remaining rows into words."""
    return shards | beam.Reshuffle() | do(tokenize.tokenize, job, load=tokenize.load_tokenizers)


@transform
def CountWords(
    shards: PCollection[PendingShard], job: Job
) -> PCollection[tuple[str, count.WordCounts]]:
    """Count each language's words."""
    return (
        shards
        | do(count.group_by_language, job)
        | "ByLanguage" >> beam.GroupByKey()
        | do(count.bundle_words, job)
        | beam.Reshuffle()
        | do(count.count_bundle, job)
        | "ByPartition" >> beam.GroupByKey()
        | do(count.count_words, job)
        | "Add" >> beam.CombinePerKey(count.add_word_counts)
    )


@transform
def Induce(shards: PCollection[PendingShard], job: Job) -> PCollection[Dictionary]:
    """Induce a dictionary for each pair that is to have one."""
    return shards | do(induce.group_by_pair, job) | beam.GroupByKey() | do(induce.induce, job)


@transform
def TrainAligners(shards: PCollection[PendingShard], job: Job) -> PCollection[PairAligner]:
    """Train a statistical aligner for each pair, if the recipe asks for them."""
    by_pair = shards | do(aligners.group_bitext, job) | beam.GroupByKey()
    return by_pair | do(aligners.train_aligner, job)


@transform
def BuildVocabulary(
    summary: PCollection[ReadSummary],
    job: Job,
    counts: PCollection[tuple[str, count.WordCounts]],
    induced: PCollection[Dictionary],
    trained: PCollection[PairAligner],
) -> PCollection[EncodingAssets]:
    """Make the vocabulary and the lexicon."""
    sides = AsDict(counts), AsList(induced), AsList(trained)
    return summary | do(assets.build_vocabulary, job, *sides)


@transform
def Encode(
    shards: PCollection[PendingShard], job: Job, vocabulary: PCollection[EncodingAssets]
) -> PCollection[EncodedShard]:
    """Cut each shard into subwords, align its words, and write it."""
    return shards | beam.Reshuffle() | do(encode.encode, job, AsSingleton(vocabulary))


@transform
def WriteManifest(
    shards: PCollection[EncodedShard],
    job: Job,
    summary: PCollection[ReadSummary],
    vocabulary: PCollection[EncodingAssets],
) -> PCollection[str]:
    """Build the manifest."""
    ledgers = shards | do(encode.encode_ledger, job) | AddLedgers()
    sides = AsSingleton(vocabulary), AsDict(ledgers), AsIter(shards)
    return summary | do(manifest.write_manifest, job, *sides)


@transform
def Publish(draft: PCollection[str], job: Job) -> PCollection[str]:
    """Move the new files into the output folder, and then the manifest."""
    changes = draft | do(publish.plan_changes, job) | beam.Reshuffle()
    return changes | do(publish.change_files, job) | Add() | do(publish.publish, job)


@transform
def Prune(out: PCollection[str], job: Job) -> PCollection[str]:
    """Delete the work files that the job did not use, and give up its claim."""
    used = out | do(prune.list_used_notes, job) | beam.Reshuffle() | do(prune.used_files, job)
    subfolders = (used, out | do(prune.list_subfolders, job)) | beam.Flatten() | beam.GroupByKey()
    return subfolders | do(prune.prune, job) | Add() | do(prune.finish, job)


@transform
def Add(numbers: PCollection[int]) -> PCollection[int]:
    """Add up numbers. The sum appears once all of them are there, so the next step waits for it."""
    return numbers | beam.CombineGlobally(sum).with_output_types(int)
