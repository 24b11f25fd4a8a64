"""Reading a source, and cutting its rows into parts that many workers can share."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from itertools import chain, compress
from typing import IO, TypeVar

import numpy as np
import pyarrow as pa
import xxhash

from cemat.pipeline import storage
from cemat.pipeline.drops import Tally
from cemat.pipeline.failures import DiskFullError
from cemat.pipeline.inputs.crawl import read_crawl
from cemat.pipeline.inputs.jsonl import read_jsonl
from cemat.pipeline.inputs.lines import read_in_lockstep
from cemat.pipeline.inputs.links import with_links
from cemat.pipeline.inputs.pc32 import read_merged
from cemat.pipeline.inputs.reading import BrokenInputError, Reading, Rows
from cemat.pipeline.inputs.sgml import read_sgml
from cemat.pipeline.inputs.stage import held_to_stage
from cemat.pipeline.inputs.tmx import read_tmx
from cemat.pipeline.inputs.tsv import read_tsv
from cemat.pipeline.job import Format, Job, Source
from cemat.pipeline.steps.slabs import MAX_SLAB_CHARACTERS
from cemat.pipeline.store import Store, once_per_worker
from cemat.schemas.errors import CematError
from cemat.schemas.pairs import Languages, pair_name
from cemat.schemas.rows import SIDES

T = TypeVar("T")

_READERS: dict[Format, Callable[[Reading], Iterator[Rows]]] = {
    "lines": read_in_lockstep,
    "sgml": read_sgml,
    "merged": read_merged,
    "tsv": read_tsv,
    "jsonl": read_jsonl,
    "tmx": read_tmx,
    "crawl": read_crawl,
}


@dataclass(frozen=True, slots=True)
class CutPart:
    languages: Languages
    held_out: bool
    text: str
    rows: int
    characters: int


@dataclass(frozen=True, slots=True)
class Cut:
    """A source's rows, and by the name of their pair those that the reader dropped."""

    file: str
    parts: tuple[CutPart, ...]
    tallies: dict[str, Tally]
    warnings: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Read:
    """A crawl file that is broken yields a `fault`, and nothing else."""

    source: Source
    cut: Cut | None
    fault: str | None = None


def read_rows(reading: Reading) -> Iterator[Rows]:
    rows = _READERS[reading.source.format](reading)
    rows = with_links(rows, reading) if reading.entry.has_links else rows
    return rows if reading.source.format == "crawl" else held_to_stage(rows, reading)


def read_source(source: Source, job: Job, store: Store) -> Read:
    entry = job.entries[source.entry]
    with ExitStack() as stack:

        @cache
        def opened(side: int) -> IO[bytes]:
            return stack.enter_context(_input(storage.open_whole, source.paths[side]))

        def identity(side: int) -> object:
            path = source.paths[side]
            if storage.is_url(path) and (stamp := source.listed or _input(storage.version, path)):
                return path, stamp
            content = hashlib.file_digest(opened(side), xxhash.xxh3_128).hexdigest()  # type: ignore[call-overload]
            opened(side).seek(0)
            return storage.file_name(path), content

        def cut() -> Cut:
            blocked = _blocked(entry.blocklist, store) if entry.blocklist else frozenset()
            files = [opened(side) for side in range(len(source.paths))]
            return _cut(Reading(source, entry, job.limits, files, blocked), job, store)

        try:
            files = list(map(identity, range(len(source.paths))))
            inputs = files, source.format, source.languages, entry, job.limits, job.shard_lines
            return Read(source, store.remember(Cut, inputs, cut))
        except BrokenInputError as error:
            if source.format != "crawl":
                raise
            return Read(source, None, str(error))


def _input(fetch: Callable[[str], T], path: str) -> T:
    """A failure here is the input's, unlike one in the work folder."""
    try:
        return fetch(path)
    except DiskFullError:
        raise
    except CematError as error:
        raise BrokenInputError(str(error)) from None


@once_per_worker(1)
def _blocked(blocklist: str, store: Store) -> frozenset[str]:
    return frozenset(store.get(blocklist).decode().split())


def hold_out(rows: Rows, share: float) -> Iterator[tuple[bool, Rows]]:
    """A row's text decides, so no edit elsewhere moves it, and its copies go with it."""
    if not share:
        yield False, rows
        return
    texts = (" ".join(row).encode() for row in zip(*rows.texts, strict=True))
    held = [xxhash.xxh3_64_intdigest(text) < share * 2**64 for text in texts]
    for kind in sorted(set(held)):
        chosen = [is_held == kind for is_held in held]
        sides = [list(compress(side, chosen)) for side in rows.texts]
        lines, links = list(compress(rows.lines, chosen)), list(compress(rows.links, chosen))
        yield kind, rows._replace(texts=sides, lines=lines, links=links)


class _Cutter:
    """Gathers the rows of one pair, and stores them whenever there are enough for a slab."""

    def __init__(self, languages: Languages, held_out: bool, size: int, store: Store) -> None:
        self._languages, self._held_out, self._size, self._store = languages, held_out, size, store
        self._batches: list[Rows] = []
        self._rows = self._characters = 0
        self.parts: list[CutPart] = []

    def add(self, rows: Rows) -> None:
        while len(rows.lines) > (room := self._size - self._rows):
            self.add(_slice(rows, slice(room)))
            rows = _slice(rows, slice(room, None))
        self._batches.append(rows)
        self._rows += len(rows.lines)
        self._characters += sum(sum(map(len, side)) for side in rows.texts)
        if self._rows == self._size or self._characters > MAX_SLAB_CHARACTERS:
            self.flush()

    def flush(self) -> None:
        if self._rows:
            text = self._store.put_table(_columns(self._batches))
            part = CutPart(self._languages, self._held_out, text, self._rows, self._characters)
            self.parts.append(part)
        self._batches, self._rows, self._characters = [], 0, 0


def _slice(rows: Rows, part: slice) -> Rows:
    sides = [side[part] for side in rows.texts]
    return rows._replace(texts=sides, lines=rows.lines[part], links=rows.links[part])


def _columns(batches: list[Rows]) -> dict[str, pa.Array]:
    _, texts, lines, documents, urls, links = zip(*batches, strict=True)
    given = list(chain.from_iterable(links))
    batch_of_row = np.arange(len(batches)).repeat(list(map(len, lines)))
    return {
        **{
            name: pa.array(list(chain.from_iterable(side)), pa.string())
            for name, side in zip(SIDES, zip(*texts, strict=True), strict=False)
        },
        "line": pa.array(np.fromiter(chain.from_iterable(lines), np.int64)),
        "url": pa.array(urls, pa.string()).take(batch_of_row),
        "document": pa.array(documents, pa.int64()).take(batch_of_row),
        **({"links": pa.array(given, pa.list_(pa.int32()))} if given else {}),
    }


def _cut(reading: Reading, job: Job, store: Store) -> Cut:
    cutters: dict[tuple[Languages, bool], _Cutter] = {}
    for batch in read_rows(reading):
        for held_out, rows in hold_out(batch, reading.entry.held_out):
            if (route := (rows.languages, held_out)) not in cutters:
                cutters[route] = _Cutter(*route, job.shard_lines, store)
            cutters[route].add(rows)
    for cutter in cutters.values():
        cutter.flush()
    return Cut(
        reading.name,
        tuple(part for cutter in cutters.values() for part in cutter.parts),
        {
            pair_name(pair): drops.save(store)
            for pair, drops in reading.drops.items()
            if drops.counts
        },
        tuple(reading.warnings),
    )
