"""Read: stream the recipe's files into chunks in the store.

Large plain files are first cut into parts, so that many workers share them.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, TypeVar

from cemat.common import storage, streams
from cemat.common.errors import CematError
from cemat.common.retries import TransferError, rate_limited
from cemat.common.settings import parse
from cemat.common.streams import InputStream
from cemat.pipeline.inputs.beside import within_range
from cemat.pipeline.inputs.content import look_at_content
from cemat.pipeline.inputs.entry import CorpusEntry
from cemat.pipeline.inputs.given_rows import PackedRow, bucket_rows
from cemat.pipeline.inputs.parts import ByteRange, LineIndex, byte_ranges, line_index, parts_of
from cemat.pipeline.inputs.reading import (
    NO_LESSONS,
    BrokenInputError,
    Lessons,
    Reading,
    Rows,
    Source,
    SourcePart,
)
from cemat.pipeline.inputs.repair import repaired
from cemat.pipeline.inputs.stage import check_stage
from cemat.pipeline.job import CorpusPlan, Job
from cemat.pipeline.store import SOURCES_NOTE, Store
from cemat.pipeline.work.chunks import (
    ReadResult,
    section_lines,
    store_rows,
    undoes_escapes,
    writer_of_drops,
)
from cemat.pipeline.work.ledger import Ledger, row_files, sample_files
from cemat.pipeline.work.pending import Chunk

T = TypeVar("T")
_FAULTS_SHOWN, _FILES_LOOKED_AT = 10, 100


@dataclass(frozen=True, slots=True)
class ReadOutcome:
    """A source with its result or, for a broken crawl file, with only the error in `fault`.

    documents: for rows that were made of documents, the name in the store of their records.
    """

    source: Source
    result: ReadResult | None
    fault: str | None = None
    documents: str | None = None


def list_sources(_: None, job: Job, store: Store, entries: Collection[int]) -> Iterator[Source]:
    """Yield the sources of these entries, which the launcher left in the work folder."""
    sources = parse(list[Source], store.read_note(SOURCES_NOTE), SOURCES_NOTE)
    return (source for source in sources if source.entry in entries)


def find_large_files(source: Source, job: Job, store: Store) -> Iterator[ByteRange | Source]:
    """Yield the ranges of a source's files if it is worth splitting, or else the source itself."""
    ranges = byte_ranges(source, job.entries[source.entry])
    return iter(ranges) if ranges else iter([source])


def index_lines(
    span: ByteRange, job: Job, store: Store
) -> Iterator[tuple[str, tuple[ByteRange, LineIndex]]]:
    """Find where a range's lines end. The key is the range's source."""
    source, path = span.source, span.source.paths[span.side]
    encoding = job.entries[source.entry].line_encoding(source) or "ascii"
    compute = partial(line_index, span, encoding)
    inputs = path, span.version, span.first, span.count, streams.BLOCK_BYTES, encoding
    index = store.cached("index", LineIndex, inputs, compute) if span.version else compute()
    yield f"{source.entry}/{source.languages}/{source.number}", (span, index)


def split(indexed: tuple[str, Iterable[tuple[ByteRange, LineIndex]]], job: Job) -> Iterator[Source]:
    """Yield the parts of a source. Each but the last holds the lines of whole shards."""
    ranges = list(indexed[1])
    source = ranges[0][0].source
    return parts_of(ranges, job.entries[source.entry], section_lines(source, job))


def read_entry_rows(entry: CorpusEntry, reading: Reading) -> Iterator[Rows]:
    """Read a source's rows, mend them as asked, and check them against what the entry says."""
    rows = repaired(entry.read(reading), entry.unescape, entry.fix_mojibake)
    if entry.is_crawl or entry.is_stored:
        return rows
    if entry.given_scores and entry.split == "train":
        rows = within_range(rows, entry.given_scores, reading)
    rows = check_stage(rows, entry.stage, reading)
    return look_at_content(rows, entry, reading) if _is_looked_at(entry, reading.source) else rows


def _is_looked_at(entry: CorpusEntry, source: Source) -> bool:
    """Say whether a source's content is sampled: in an entry's first files, and then in a few."""
    is_chosen = source.number < _FILES_LOOKED_AT or source.number.bit_count() == 1
    return entry.check_content and is_chosen and not entry.is_crawl and not source.first_line


def read(
    source: Source, job: Job, store: Store, lessons: Lessons = NO_LESSONS
) -> Iterator[ReadOutcome]:
    """Read a source into chunks in the store, or reuse the result if nothing has changed.

    A broken file stops the job, unless its entry's `max_bad_files:` still allows for it.
    """
    budget = job.budgets[source.entry]
    try:
        with rate_limited(budget.retries):
            result = streams.until_intact(partial(_read, source, job, store, lessons))
        outcome = ReadOutcome(source, result)
    except (BrokenInputError, TransferError) as error:
        if budget.max_bad_files is None:
            raise
        _spend_bad_file(source, str(error), job, store)
        outcome = ReadOutcome(source, None, str(error))
    yield outcome


def _read(source: Source, job: Job, store: Store, lessons: Lessons) -> ReadResult:
    entry = job.entries[source.entry]
    identities, openers = zip(*_files(source), strict=True)

    def read_anew() -> ReadResult:
        opened = [_input(open_file) for open_file in openers]
        try:
            with streams.verified(opened) as files:
                sides = len(source.paths)
                of = partial(Reading, corpus=entry.name, split=entry.split, limits=job.limits)
                reading = of(source, files=files[:sides], assets=store.get, lessons=lessons)
                reading.every_drop = writer_of_drops(source, job, store)
                if source.part and source.part.head:
                    head = replace(source, part=source.part.head)
                    reading.head = of(head, files=files[sides:], assets=store.get)
                rows = read_entry_rows(entry, reading)
                return store_rows(rows, reading, job, store, is_whole=entry.is_documents)
        except CematError as error:
            raise _as_broken(error) if any(s.failure for s in opened) else error from None

    if None in identities:
        return read_anew()
    settings = entry.key, entry, source.languages, job.limits, job.shard_rows(source.entry)
    step = "read_crawl" if entry.is_crawl else "read"
    inputs = identities, source.part, settings, _is_looked_at(entry, source)
    wanted = job.cleaning.keep_dropped and [job.keep_text], undoes_escapes(source.entry, job)
    taught = [] if lessons == NO_LESSONS else [lessons]
    return store.cached(step, ReadResult, (inputs, wanted, *taught), read_anew)


def _files(source: Source) -> Iterator[tuple[object, Callable[[], InputStream]]]:
    """Yield what identifies each file's content, or None, and how to open just that content."""
    if source.part:
        for part in filter(None, (source.part, source.part.head)):
            yield from _blocks(source.paths, part)
        return
    if source.shard:
        yield source.shard.sha256, partial(streams.open_input, source.paths[0])
        return
    for path in source.paths:
        if not storage.is_url(path):
            content = _input(partial(streams.content_hash, path))
            yield (storage.file_name(path), content), partial(streams.open_local, path, content)
            continue
        details: Callable[[], dict[str, Any]] = cache(partial(storage.describe, path))
        version = source.immutable or storage.version_of(_input(details))
        yield version and (path, version), partial(_open_remote, path, details)


def _open_remote(url: str, details: Callable[[], dict[str, Any]]) -> InputStream:
    return streams.open_input(url, details())


def _blocks(
    paths: tuple[str, ...], part: SourcePart
) -> Iterator[tuple[object, Callable[[], InputStream]]]:
    for path, run in zip(paths, part.blocks, strict=True):
        yield storage.file_name(path), partial(streams.open_blocks, path, run.first, run.hashes)


def _input(fetch: Callable[[], T]) -> T:
    try:
        return fetch()
    except CematError as error:
        raise _as_broken(error) from None


def _as_broken(error: CematError) -> CematError:
    """Set an input file's failure apart from one in the work folder, or a full disk."""
    return error if isinstance(error, TransferError) else BrokenInputError(str(error))


def _spend_bad_file(source: Source, fault: str, job: Job, store: Store) -> None:
    """Note an unreadable file for all workers to see, and raise once the entry has too many."""
    folder, share = f"bad-{source.entry}", job.budgets[source.entry].max_bad_files or 0
    store.write_note(f"{folder}/{source.number}", fault)
    notes, files = store.notes_in(folder), job.source_counts[source.entry]
    if len(notes) > share * files:
        raise CematError(
            f"{len(notes):,} of the {files:,} files of {job.entries[source.entry].name!r} "
            f"cannot be read, and `max_bad_files:` allows a share of {share:g}. "
            "Run the same command to try those files again, or raise it to go on without "
            f"them. {' '.join(map(store.read_note, notes[:_FAULTS_SHOWN]))}"
        )


def read_given_rows(
    bucket: tuple[tuple[str, int], Iterable[PackedRow]], job: Job, store: Store
) -> Iterator[ReadOutcome]:
    """Store a bucket of a caller's own rows as the chunks of one source."""
    (pair, number), entry = bucket[0], job.entries[-1]
    languages, name = tuple(pair.split("-")), f"{entry.name}-{number:05d}"
    source = Source((name,), languages, entry=len(job.entries) - 1, number=number)
    reading = Reading(source, entry.name, entry.split, job.limits, [], store.get)
    reading.every_drop = writer_of_drops(source, job, store)
    rows = bucket_rows(bucket[1], entry, reading)
    yield ReadOutcome(source, store_rows(rows, reading, job, store))


def chunks_by_corpus(
    outcome: ReadOutcome, job: Job
) -> Iterator[tuple[str, tuple[CorpusPlan, Chunk]]]:
    """Yield the chunks of a source that was read. The key is their corpus."""
    if not (result := outcome.result):
        return
    source = outcome.source
    for number, chunk in enumerate(result.chunks):
        corpus = job.corpus(source, chunk.languages, chunk.held_out)
        place = source.number, source.first_line, number
        yield (
            corpus.key,
            (corpus, Chunk(chunk.text, chunk.rows, chunk.characters, result.file, place)),
        )


def read_ledgers(outcome: ReadOutcome, job: Job) -> Iterator[tuple[str, Ledger]]:
    """Yield the rows read from a source, and dropped by its reader. The key is their corpus."""
    if not (result := outcome.result):
        return
    source, rows = outcome.source, Counter[CorpusPlan]()
    for chunk in result.chunks:
        rows[job.corpus(source, chunk.languages, chunk.held_out)] += chunk.rows
    yield from ((corpus.key, Ledger(corpus, read=count)) for corpus, count in rows.items())
    place = 0, source.number, source.first_line
    files = row_files(place, result.dropped_rows)
    for pair, dropped in result.dropped.items():
        corpus = job.corpus(source, tuple(pair.split("-")))
        samples = sample_files(dropped, place, result.samples)
        yield corpus.key, Ledger(corpus, sum(dropped.values()), 0, dropped, samples, files)
        files = ()  # They hold the rows of all the source's pairs.
