"""Storing the rows that a reader yields as chunks, and sorting the chunks into shards."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate, chain

import numpy as np
import pyarrow as pa
import xxhash

from cemat.common.secrets import without_secrets
from cemat.pipeline.drops import DroppedRowWriter, save_samples
from cemat.pipeline.inputs.damage import Damage
from cemat.pipeline.inputs.reading import Reading, Rows, Source
from cemat.pipeline.inputs.slips import without_slips
from cemat.pipeline.inputs.stage import without_escapes
from cemat.pipeline.job import CorpusPlan, Job
from cemat.pipeline.store import Store
from cemat.pipeline.work.pending import MAX_SHARD_CHARACTERS, Chunk, PendingShard
from cemat.schemas.pairs import Languages, pair_name
from cemat.schemas.rows import SCORES, SIDES

# A file of many pairs needs this many shards' worth of lines to give each pair a fair-sized shard.
MIXED_SECTION_SHARDS = 50
# With a cap, rows past this many times the cap (and a margin) are not even looked at.
_CANDIDATES, _MARGIN = 10, 100_000
# One task fetches all of a shard's chunks, and a rare language has a tiny one in each crawl file.
_MAX_CHUNKS = 1_000


@dataclass(frozen=True, slots=True)
class ReadChunk:
    """A stored run of rows of one pair or language. `text` is its table's name in the store."""

    languages: Languages
    held_out: bool
    text: str
    rows: int
    characters: int


@dataclass(frozen=True, slots=True)
class ReadResult:
    """The chunks that were read from a source.

    file: the source's name, or None if each row has that of its own file.
    dropped: the rows that the reader dropped, by the name of their pair and by reason.
    samples: the name in the store of a few of those rows.
    damage: for a part of a source, its damaged lines, which are yet to be judged.
    dropped_rows: the names in the store of all the dropped rows, if the recipe keeps them.
    """

    file: str | None
    chunks: tuple[ReadChunk, ...]
    dropped: dict[str, dict[str, int]]
    samples: str | None
    warnings: tuple[str, ...]
    damage: tuple[Damage, ...] = ()
    dropped_rows: tuple[str, ...] = ()


def section_lines(source: Source, job: Job) -> int | None:
    """Return the length of the runs of a source's lines that no chunk crosses, if it has lines.

    A part is whole sections, so a file gives the same shards whether or not it is split.
    """
    if job.entries[source.entry].line_encoding(source) is None:
        return None
    is_mixed = not job.expected_languages(source)
    return job.shard_rows(source.entry) * (MIXED_SECTION_SHARDS if is_mixed else 1)


def writer_of_drops(source: Source, job: Job, store: Store) -> DroppedRowWriter | None:
    """Return what takes each row that a source's reader drops, if the recipe keeps them all."""
    entry = job.entries[source.entry]
    writer = DroppedRowWriter(entry.name, entry.split, job.keep_text, store)
    return writer if job.cleaning.keep_dropped else None


def undoes_escapes(entry: int, job: Job) -> bool:
    return job.entries[entry].stage == "tokenized" and job.vocabulary.cuts_lines


def store_rows(
    batches: Iterable[Rows], reading: Reading, job: Job, store: Store, is_whole: bool = False
) -> ReadResult:
    """Store a source's rows in chunks, apart for each pair and for its held-out share.

    is_whole: the rows are a document that is yet to be aligned, so none is held out.
    """
    chunkers: dict[tuple[Languages, bool], _Chunker] = {}
    entry, section = reading.source.entry, section_lines(reading.source, job)
    scores = list(job.entries[entry].given_scores)
    if job.entries[entry].mends_slips:
        batches = without_slips(batches, reading, section)
    for batch in without_escapes(iter(batches)) if undoes_escapes(entry, job) else batches:
        for held_out, rows in hold_out(batch, 0 if is_whole else job.entries[entry].held_out):
            if (route := (rows.languages, held_out)) not in chunkers:
                chunkers[route] = _Chunker(*route, job.shard_rows(entry), section, scores, store)
            chunkers[route].add(rows)
    for chunker in chunkers.values():
        chunker.flush()
    return ReadResult(
        None if job.entries[entry].is_stored else reading.name,
        tuple(chunk for chunker in chunkers.values() for chunk in chunker.chunks),
        {
            pair_name(pair): dict(drops.counts)
            for pair, drops in reading.drops.items()
            if drops.counts
        },
        save_samples(reading.drops, store),
        without_secrets(tuple(reading.warnings)),
        tuple(reading.damage),
        reading.every_drop.flush() if reading.every_drop else (),
    )


def hold_out(rows: Rows, share: float) -> Iterator[tuple[bool, Rows]]:
    """Split rows into training rows and a held-out share, yielding each as (is held out, rows).

    A hash of a row's text decides, so no edit elsewhere moves the row, and its copies go with it.
    """
    if not share:
        yield False, rows
        return
    texts = (" ".join(row).encode() for row in zip(*rows.texts, strict=True))
    held = [xxhash.xxh3_64_intdigest(text) < share * 2**64 for text in texts]
    for kind in sorted(set(held)):
        yield kind, rows.select([is_held == kind for is_held in held])


class _Chunker:
    """A buffer for one pair's rows, which stores a chunk whenever it has enough for a shard.

    Where a chunk ends depends on the rows alone, and not on how they were batched.
    """

    def __init__(
        self,
        languages: Languages,
        held_out: bool,
        size: int,
        section: int | None,
        scores: list[str],
        store: Store,
    ) -> None:
        self._languages, self._held_out, self._size, self._store = languages, held_out, size, store
        self._section, self._section_end, self._scores = section, 0, scores
        self._batches: list[Rows] = []
        self._rows = self._characters = 0
        self.chunks: list[ReadChunk] = []

    def add(self, rows: Rows) -> None:
        while rows.lines:
            if self._section and rows.lines[0] > self._section_end:
                self.flush()
                self._section_end = -(-rows.lines[0] // self._section) * self._section
            count = self._size - self._rows
            if self._section and rows.lines[-1] > self._section_end:
                count = min(count, bisect_right(rows.lines, self._section_end))
            characters = _characters(rows)
            if characters > (room := MAX_SHARD_CHARACTERS - self._characters):
                sizes = accumulate(sum(map(len, row)) for row in zip(*rows.texts, strict=True))
                count = min(count, bisect_right(list(sizes), room) + 1)
            if count >= len(rows.lines):
                self._append(rows, characters)
                break
            first, rows = rows.select(slice(count)), rows.select(slice(count, None))
            self._append(first, _characters(first))

    def _append(self, rows: Rows, characters: int) -> None:
        self._batches.append(rows)
        self._rows += len(rows.lines)
        self._characters += characters
        if self._rows == self._size or self._characters > MAX_SHARD_CHARACTERS:
            self.flush()

    def flush(self) -> None:
        if self._rows:
            text = self._store.put_table(_columns(self._batches, self._scores))
            chunk = ReadChunk(self._languages, self._held_out, text, self._rows, self._characters)
            self.chunks.append(chunk)
        self._batches, self._rows, self._characters = [], 0, 0


def _characters(rows: Rows) -> int:
    return sum(sum(map(len, side)) for side in rows.texts)


def _columns(batches: list[Rows], score_names: list[str]) -> dict[str, pa.Array]:
    _, texts, lines, documents, urls, links, scores, carried = zip(*batches, strict=True)
    scored = list(np.array(list(chain.from_iterable(scores)), np.float32).T)
    pairs = list(chain.from_iterable(links))
    batch_of_row = np.arange(len(batches)).repeat(list(map(len, lines)))
    kept = pa.Table.from_batches(carried).combine_chunks() if carried[0] else pa.table({})
    return {
        **{
            name: pa.array(list(chain.from_iterable(side)), pa.string())
            for name, side in zip(SIDES, zip(*texts, strict=True), strict=False)
        },
        "line": pa.array(np.fromiter(chain.from_iterable(lines), np.int64)),
        "url": pa.array(urls, pa.string()).take(batch_of_row),
        "document": pa.array(documents, pa.int64()).take(batch_of_row),
        **({"links": pa.array(pairs, pa.list_(pa.int32()))} if pairs else {}),
        **({SCORES: pa.StructArray.from_arrays(scored, score_names)} if scored else {}),
        **dict(zip(kept.column_names, kept.columns, strict=True)),
    }


def plan_shards(
    corpus_chunks: tuple[str, Iterable[tuple[CorpusPlan, Chunk]]], job: Job
) -> Iterator[PendingShard]:
    """Yield a corpus's shards, as a rule one for each chunk.

    A crawl file or a held-out share has few rows of a language, so such chunks are pooled.
    """
    ordered = sorted(corpus_chunks[1], key=lambda item: item[1].place)
    corpus, chunks = ordered[0][0], [chunk for _, chunk in ordered]
    wanted = list(_within_reach_of_cap(chunks, None if job.cleaning.keep_dropped else corpus.cap))
    skipped = sum(chunk.rows for chunk in chunks[len(wanted) :])
    size = job.shard_rows(corpus.entry) if corpus.crawled or corpus.held_out else 0
    numbers: Counter[int] = Counter()
    for pool in (pools := _pooled(wanted, size)):
        source = pool[0].place[0]
        yield PendingShard(
            corpus, (source, numbers[source]), tuple(pool), skipped * (pool is pools[-1])
        )
        numbers[source] += 1


def _within_reach_of_cap(chunks: list[Chunk], cap: int | None) -> Iterator[Chunk]:
    """Yield the first chunks, until they hold far more rows than the cap can keep."""
    rows = 0
    for chunk in chunks:
        if cap and rows >= _CANDIDATES * cap + _MARGIN:
            return
        rows += chunk.rows
        yield chunk


def _pooled(chunks: list[Chunk], size: int) -> list[list[Chunk]]:
    """Group consecutive chunks for as long as their rows are at most `size`."""
    pools: list[list[Chunk]] = []
    rows = characters = 0
    for chunk in chunks:
        rows, characters = rows + chunk.rows, characters + chunk.characters
        fits = rows <= size and characters <= MAX_SHARD_CHARACTERS
        if not (pools and fits and len(pools[-1]) < _MAX_CHUNKS):
            pools.append([])
            rows, characters = chunk.rows, chunk.characters
        pools[-1].append(chunk)
    return pools
