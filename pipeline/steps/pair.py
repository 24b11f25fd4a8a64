"""Pair: match the documents that were read, or a crawl's pages, and align their sentences.

A task takes a share of the documents or sites. It learns from them, and from the job's other pairs.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, combinations, groupby
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from cemat.pipeline.inputs.documents.names import match_by_name
from cemat.pipeline.inputs.documents.pairs import (
    MatchedDocuments,
    NamedDocument,
    matched_documents,
    named_matches,
    short_paths,
    single_record,
    unmatched,
)
from cemat.pipeline.inputs.reading import Source
from cemat.pipeline.job import CorpusPlan, Dictionary, Job
from cemat.pipeline.steps.read import ReadOutcome
from cemat.pipeline.steps.teach import as_written
from cemat.pipeline.store import Store
from cemat.pipeline.work.chunks import undoes_escapes
from cemat.pipeline.work.documents import PairedResult, StoredDocument, store_paired
from cemat.pipeline.work.pending import Chunk
from cemat.pipeline.work.samples import sample_rows
from cemat.pipeline.work.shuffle import StoredFiles, bundles_and_partitions, split_by_partition
from cemat.pipeline.work.sites import Sites, pages_table, site_hashes, sites_in
from cemat.pipeline.work.word_lists import read_dictionary
from cemat.schemas.documents import NO_PARTNER
from cemat.schemas.pairs import Languages, pair_name
from cemat.schemas.rows import SIDES
from cemat.text.words import strings

if TYPE_CHECKING:
    from cemat.dictionaries.sentences.word_model import Knowledge

# A task's documents have up to about this many characters, which is far more than learning needs.
TASK_CHARACTERS = 2**24
_SEED_ROWS, _WARNINGS = 20_000, 3
# The name in the store of a sample of each pair's other rows.
Seeds = Mapping[str, str]
# Two documents that match by name, or a single one.
Group = tuple[StoredDocument, ...]
CorpusChunk = tuple[CorpusPlan, Chunk]


def is_of_rows(outcome: ReadOutcome, job: Job) -> bool:
    """Say whether a source's rows go to the shards as they are, which a document's do not."""
    return not job.entries[outcome.source.entry].is_documents


def documents_by_entry(outcome: ReadOutcome, job: Job) -> Iterator[tuple[int, ReadOutcome]]:
    if not is_of_rows(outcome, job):
        yield outcome.source.entry, outcome


def seed_chunks(keyed: tuple[str, CorpusChunk], job: Job) -> Iterator[tuple[str, CorpusChunk]]:
    """Yield a chunk of training pairs under its pair's name, if documents have those languages."""
    corpus = keyed[1][0]
    pairs = (pair for entry in job.pairings for pair in _pairs(entry, job))
    if corpus.split == "train" and corpus.languages in pairs:
        yield pair_name(corpus.languages), keyed[1]


def sample_seed(
    chunks: tuple[str, Iterable[CorpusChunk]], job: Job, store: Store
) -> Iterator[tuple[str, str]]:
    """Store a sample of one pair's rows."""
    sides: dict[str, list[str]] = {side: [] for side in SIDES}
    for corpus, rows in sample_rows(chunks[1], _SEED_ROWS, store):
        for side, lines in sides.items():
            lines += (as_written(line, corpus.stage) for line in rows[side].to_pylist())
    yield chunks[0], store.put_table(sides)


@dataclass(frozen=True, slots=True)
class DocumentTask:
    """Some of an entry's documents.

    number: its place among the entry's tasks.
    warnings: a few of those that reading gave.
    """

    entry: int
    number: int
    groups: tuple[Group, ...]
    warnings: tuple[str, ...]


def plan_documents(read: tuple[int, Iterable[ReadOutcome]], job: Job) -> Iterator[DocumentTask]:
    """Match an entry's documents by name, and share them out. By content, they are one task."""
    entry, outcomes = read[0], sorted(read[1], key=lambda o: (o.source.languages, o.source.number))
    paths = [outcome.source.paths[0] for outcome in outcomes]
    documents = list(map(_stored, outcomes, short_paths([outcome.source for outcome in outcomes])))
    told = (w for o in outcomes if o.result and o.result.chunks for w in o.result.warnings)
    warnings = tuple(told)[:_WARNINGS]
    if job.pairings[entry].by_content:
        yield DocumentTask(entry, 0, tuple(zip(documents)), warnings)
        return
    (languages,) = _pairs(entry, job)
    sides = [
        [n for n, d in enumerate(documents) if d.language == c and d.chunks] for c in languages
    ]
    named = named_matches([[paths[n] for n in side] for side in sides], len(paths), languages)
    matches = [(sides[0][i], sides[1][j]) for i, j in named]
    rest = sorted(set(range(len(documents))).difference(*matches))
    groups = [tuple(documents[n] for n in group) for group in (*matches, *zip(rest))]
    for number, own in enumerate(_even_shares(groups)):
        yield DocumentTask(entry, number, own, () if number else warnings)


def _stored(outcome: ReadOutcome, path: str) -> StoredDocument:
    assert outcome.result
    chunks, faults = outcome.result.chunks, chain(*outcome.result.dropped.values(), ["empty"])
    return StoredDocument(
        path,
        outcome.source.languages[0],
        tuple(chunk.text for chunk in chunks),
        sum(chunk.characters for chunk in chunks),
        None if chunks else next(faults),
    )


def _even_shares(groups: Sequence[Group]) -> Iterator[tuple[Group, ...]]:
    """Cut groups into runs of like size, so that no task is left with little to learn from."""
    sizes = np.array([sum(document.characters for document in group) for group in groups])
    share = sizes.sum() // (sizes.sum() // TASK_CHARACTERS + 1) + 1
    numbered = zip((sizes.cumsum() - sizes) // share, groups, strict=True)
    return (tuple(group for _, group in run) for _, run in groupby(numbered, lambda item: item[0]))


def pair_documents(
    task: DocumentTask, job: Job, store: Store, seeds: Seeds
) -> Iterator[ReadOutcome]:
    """Turn a task's documents into pairs, and those with no partner into monolingual text."""
    entry, pairing = job.entries[task.entry], job.pairings[task.entry]
    (languages,) = _pairs(task.entry, job)
    documents = list(chain.from_iterable(task.groups))

    def pair(source: Source) -> PairedResult:
        readable = [[d for d in documents if d.language == c and d.chunks] for c in languages]
        sides = [store.each(lambda document: document.load(store), side) for side in readable]
        # The matches come first.
        given = [(n, n) for n, group in enumerate(task.groups) if len(group) == 2]
        sites = [[0] * len(side) for side in sides] if pairing.by_content else None
        knowledge = _knowledge(languages, job, store, seeds)
        matches = list(
            matched_documents(sides, languages, given, sites, knowledge, pairing.presplit)
        )
        alone = unmatched(sides, languages, matches)
        records = [single_record(entry.name, c, d.path, len(d.lines), NO_PARTNER) for c, d in alone]
        records += (
            single_record(entry.name, d.language, d.path, 0, d.fault) for d in documents if d.fault
        )
        return store_paired(
            matches, alone if entry.split == "train" else (), records, source, job, store
        )

    outcome = _cached(pair, task.entry, task.number, task.groups, job, store, seeds)
    assert outcome.result
    yield replace(outcome, result=replace(outcome.result, warnings=task.warnings))


@dataclass(frozen=True, slots=True)
class PageBundle:
    """Consecutive chunks of a crawl, which one task splits into `partitions` by their sites."""

    entry: int
    number: int
    partitions: int
    chunks: tuple[tuple[str, Chunk], ...]


def page_chunks(keyed: tuple[str, CorpusChunk], job: Job) -> Iterator[tuple[int, CorpusChunk]]:
    """Yield a chunk under its entry's number, if it is of a crawl whose pages are matched."""
    corpus = keyed[1][0]
    if corpus.crawled and corpus.entry in job.pairings:
        yield corpus.entry, keyed[1]


def bundle_pages(crawl: tuple[int, Iterable[CorpusChunk]]) -> Iterator[PageBundle]:
    chunks = sorted(
        ((corpus.languages[0], chunk) for corpus, chunk in crawl[1]), key=lambda c: c[1].place
    )
    bundles, partitions = bundles_and_partitions(chunks, lambda chunk: chunk[1].characters)
    return (PageBundle(crawl[0], n, partitions, bundle) for n, bundle in enumerate(bundles))


def partition_pages(
    bundle: PageBundle, job: Job, store: Store
) -> Iterator[tuple[tuple[int, int], tuple[int, str]]]:
    """Store a bundle's pages in a piece for each partition. The key is the entry and partition."""
    languages = job.entries[bundle.entry].codes

    def load(item: tuple[str, Chunk]) -> pa.Table:
        return pages_table(store.get_table(item[1].text), item[0], item[1].place[0], languages)

    def split() -> StoredFiles:
        pages = pa.concat_tables(store.each(load, bundle.chunks))
        pieces = split_by_partition(np.arange(len(pages)), site_hashes(pages), bundle.partitions)
        return StoredFiles(tuple(store.put_table(pages.take(rows)) for rows in pieces))

    inputs = bundle.chunks, bundle.partitions, languages
    for partition, name in enumerate(
        store.cached("partition_pages", StoredFiles, inputs, split).names
    ):
        yield (bundle.entry, partition), (bundle.number, name)


def pair_pages(
    partition: tuple[tuple[int, int], Iterable[tuple[int, str]]],
    job: Job,
    store: Store,
    seeds: Seeds,
) -> Iterator[ReadOutcome]:
    """Turn the pages of a partition's sites into pairs."""
    (entry, number), pieces = partition[0], [name for _, name in sorted(partition[1])]

    def pair(source: Source) -> PairedResult:
        told: list[str] = []
        sites = sites_in(pa.concat_tables(store.each(store.get_table, pieces)), told)
        matches = [
            match
            for languages in _pairs(entry, job)
            for match in _matched_pages(
                sites,
                languages,
                job.pairings[entry].by_content,
                _knowledge(languages, job, store, seeds),
            )
        ]
        paired = store_paired(matches, (), (), source, job, store)
        return replace(paired, rows=replace(paired.rows, warnings=tuple(told)))

    yield _cached(pair, entry, number, pieces, job, store, seeds)


def _matched_pages(
    sites: Sites, languages: Languages, by_content: bool, knowledge: "Knowledge"
) -> Iterator[MatchedDocuments]:
    """Match each site's pages by their addresses, and then by content if that is asked for."""
    sides: list[list[NamedDocument]] = [[], []]
    numbers: list[list[int]] = [[], []]
    given: list[tuple[int, int]] = []
    both = [[site[c] for c in languages] for site in sites.values() if site.keys() >= {*languages}]
    for number, (ours, theirs) in enumerate(both):
        addresses = [page.path for page in ours], [page.path for page in theirs]
        named = match_by_name(addresses, (languages[0], languages[1]))
        given += ((len(sides[0]) + i, len(sides[1]) + j) for i, j in named)
        for side, pages in enumerate((ours, theirs)):
            sides[side].extend(pages)
            numbers[side].extend([number] * len(pages))
    return matched_documents(
        sides, languages, given, numbers if by_content else None, knowledge, False
    )


def _pairs(entry: int, job: Job) -> list[Languages]:
    return list(combinations(sorted(job.entries[entry].codes), 2))


def _word_lists(languages: Languages, job: Job) -> list[Dictionary]:
    return [own for own in job.dictionaries or () if set(own.languages) == set(languages)]


def _knowledge(languages: Languages, job: Job, store: Store, seeds: Seeds) -> "Knowledge":
    """Gather what the job knows of a pair: its other rows, its word lists and a reused aligner."""
    from cemat.dictionaries.sentences.word_model import Knowledge
    from cemat.pipeline.work.aligner import load_counts

    pairs, entries = list[tuple[str, str]](), list[tuple[str, str]]()
    if seed := seeds.get(name := pair_name(languages)):
        pairs += zip(*store.get_table(seed).to_pydict().values(), strict=True)
    for dictionary in _word_lists(languages, job):
        words = read_dictionary(dictionary, store.get(dictionary.content)).words
        step = 1 if tuple(dictionary.languages) == languages else -1
        entries += zip(*map(strings, words[::step]), strict=True)
    return Knowledge(pairs, entries, load_counts(job.aligners.get(name), store))


def _cached(
    pair: Callable[[Source], PairedResult],
    entry: int,
    number: int,
    documents: object,
    job: Job,
    store: Store,
    seeds: Seeds,
) -> ReadOutcome:
    """Return a task's rows as if they were read from one source, reusing an earlier result."""
    source = Source(
        (job.entries[entry].name,), job.entries[entry].codes, entry=entry, number=number
    )
    known = [
        (seeds.get(pair_name(pair)), job.aligners.get(pair_name(pair)), _word_lists(pair, job))
        for pair in _pairs(entry, job)
    ]
    settings = job.entries[entry], job.pairings[entry], job.shard_rows(entry)
    wanted = job.cleaning.keep_dropped and [job.keep_text], undoes_escapes(entry, job)
    inputs = documents, number, known, settings, wanted
    result = store.cached("pair", PairedResult, inputs, lambda: pair(source))
    return ReadOutcome(source, result.rows, documents=result.records)
