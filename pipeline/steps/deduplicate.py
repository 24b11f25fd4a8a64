"""The Deduplicate step, which drops duplicates and rows that overlap with valid and test sets.

Of equal rows, the first in the recipe's order is kept. Equal rows have equal hashes, so they meet
in one partition of a shuffle. Near-duplicates meet likewise, by the bands of their MinHash.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np
import pyarrow as pa

from cemat.common.ragged import Array, Ragged
from cemat.pipeline.cleaning.duplicates import (
    BANDS,
    duplicate_indices,
    near_duplicate_indices,
)
from cemat.pipeline.cleaning.rules import add_faults, kept_rows
from cemat.pipeline.steps.hash_test_sets import (
    ForbiddenHashes,
    is_forbidden,
    is_near_forbidden,
    min_similarity,
    to_avoid,
)
from cemat.pipeline.steps.job import Job
from cemat.pipeline.steps.pending import PendingShard
from cemat.pipeline.steps.row_records import (
    BAND_RECORD,
    HASH_RECORD,
    RowBundle,
    split_bands,
    split_hashes,
)
from cemat.pipeline.steps.shuffle import (
    MAX_TASK_BYTES,
    StoredFiles,
    bundles,
    bundles_and_partitions,
)
from cemat.pipeline.workspace.store import Store, column
from cemat.schemas.pairs import pair_name


@dataclass(frozen=True, order=True, slots=True)
class RowPiece:
    """The name in the store of what a bundle sends to one partition, or gets back from it."""

    group: str
    bundle: int
    name: str
    rows: int
    is_near: bool


def group_by_overlap(
    shard: PendingShard, job: Job, store: Store
) -> Iterator[tuple[str, PendingShard]]:
    """Key a shard by the group of shards whose rows it can duplicate."""
    corpus = shard.corpus
    yield f"{pair_name(corpus.languages)}/{corpus.is_cleaned}/{corpus.held_out}", shard


def bundle_rows(
    group: tuple[str, Iterable[PendingShard]], job: Job, store: Store
) -> Iterator[tuple[str, RowBundle]]:
    """Cut a group's shards into bundles, each under a key of its own."""
    shards = sorted(group[1], key=lambda shard: shard.order)
    is_near = bool(job.cleaning.near_duplicate)
    size = BANDS * BAND_RECORD.itemsize if is_near else HASH_RECORD.itemsize
    runs, partitions = bundles_and_partitions(shards, lambda shard: shard.rows * size)
    if shards[-1].reasons or not shards[0].corpus.is_cleaned:
        partitions = 0
    exact = math.ceil(partitions * HASH_RECORD.itemsize / size) if job.cleaning.deduplicate else 0
    for number, members in enumerate(runs):
        bundle = RowBundle(group[0], number, members, exact, partitions if is_near else 0)
        yield f"{group[0]}/{number}", bundle


def partition_hashes(
    keyed: tuple[str, RowBundle], job: Job, store: Store
) -> Iterator[tuple[str, RowPiece]]:
    """Split a bundle's row hashes, and its bands, into pieces. The key is a piece's partition."""
    bundle, found = keyed[1], []
    if bundle.partitions:
        found.append((split_hashes(bundle, store), False))
    if bundle.band_partitions and (rule := job.cleaning.near_duplicate):
        found.append((split_bands(bundle, rule.min_similarity, store), True))
    for done, is_near in found:
        for number, (name, rows) in enumerate(zip(done.names, done.rows, strict=True)):
            piece = RowPiece(bundle.group, bundle.number, name, rows, is_near)
            yield f"{bundle.group}/{number}/{is_near}", piece


def find_duplicates(
    partition: tuple[str, Iterable[RowPiece]], job: Job, store: Store
) -> Iterator[tuple[str, RowPiece]]:
    """Find the rows of a partition that repeat an earlier one. The key is their bundle."""
    pieces = sorted(partition[1])
    rule = job.cleaning.near_duplicate if pieces[0].is_near else None

    def repeated(records: Array) -> Array:
        if rule:
            return near_duplicate_indices(records["band"], records["sketch"], rule.min_similarity)
        return duplicate_indices(records["hash"])

    def find() -> StoredFiles:
        rows = list(_later_rows(pieces, BAND_RECORD if rule else HASH_RECORD, repeated, store))
        names = store.each(lambda own: store.put(own.tobytes()) if len(own) else "", rows)
        return StoredFiles(tuple(names), tuple(map(len, rows)))

    inputs = [*(piece.name for piece in pieces), *filter(None, [rule])]
    done = store.cached("find_duplicates", StoredFiles, inputs, find)
    for piece, name, rows in zip(pieces, done.names, done.rows, strict=True):
        if rows:
            yield f"{piece.group}/{piece.bundle}", replace(piece, name=name, rows=rows)


def _later_rows(
    pieces: Sequence[RowPiece], kind: np.dtype, repeated: Callable[[Array], Array], store: Store
) -> Iterator[Array]:
    """Yield, for each piece, the numbers of its rows that are `repeated`.

    All copies of a row are in one partition, however many. So a large one is taken in several runs.
    """
    distinct = np.empty(0, kind)
    for run in bundles(pieces, lambda piece: piece.rows * kind.itemsize, MAX_TASK_BYTES):
        ends = np.cumsum([piece.rows for piece in run]) + len(distinct)
        records = np.concatenate(
            [distinct, *store.each(lambda p: np.frombuffer(store.get(p.name), kind), run)]
        )
        later = np.sort(repeated(records))
        yield from np.split(records["row"][later], later.searchsorted(ends[:-1]))
        if run[-1] is not pieces[-1]:
            distinct = np.delete(records, later)


def deduplicate(
    joined: tuple[str, tuple[Iterable[RowBundle], Iterable[RowPiece]]],
    job: Job,
    store: Store,
    forbidden: Iterable[ForbiddenHashes],
) -> Iterator[PendingShard]:
    """Decide which rows of a bundle are dropped, and yield its shards with `reasons` filled in."""
    (bundle,), pieces = joined[1][0], sorted((p.name, p.is_near) for p in joined[1][1])
    yield from (shard for shard in bundle.shards if shard.reasons)
    if not (shards := [shard for shard in bundle.shards if not shard.reasons]):
        return
    forbidden = sorted(forbidden)

    def decide() -> StoredFiles:
        is_duplicate = np.zeros((sum(shard.rows for shard in bundle.shards), 2), bool)
        for rows, is_near in store.each(lambda piece: (store.get(piece[0]), piece[1]), pieces):
            is_duplicate[np.frombuffer(rows, "<u4"), int(is_near)] = True
        ends = np.cumsum([shard.rows for shard in bundle.shards])
        duplicates = np.split(is_duplicate, ends[:-1])[-len(shards) :]
        found = zip(_row_checks(shards, forbidden, job, store), duplicates, strict=True)
        stored = store.each(lambda each: _store_reasons(*each[0], each[1], store), list(found))
        return StoredFiles(*zip(*stored, strict=True))

    inputs = [(s.rows, s.hashes, s.row_checks, s.corpus, bool(s.reasons)) for s in bundle.shards]
    done = store.cached("deduplicate", StoredFiles, (inputs, pieces, forbidden), decide)
    for shard, name, kept in zip(shards, done.names, done.rows, strict=True):
        yield replace(shard, reasons=name, kept=kept)


def _row_checks(
    shards: Sequence[PendingShard], forbidden: Sequence[ForbiddenHashes], job: Job, store: Store
) -> Iterator[tuple[pa.StringArray, Array]]:
    """Yield each shard's drop reasons so far, and True for each row that gives a test row away."""
    for avoided, members in groupby(shards, lambda shard: to_avoid(shard.corpus, forbidden)):
        tables = store.each(lambda shard: store.get_table(shard.row_checks), run := list(members))
        # Within one language, a common reply gives no test pair away. Its source would.
        sides = shards[0].sides if shards[0].corpus.is_bitext else shards[0].sides[:1]
        hashes = Ragged.concatenate(
            [Ragged.from_arrow(column(table, side)) for side, _ in sides for table in tables]
        )
        found = hashes.with_values(is_forbidden(hashes.values, avoided, store)).sums()
        ends = np.cumsum(list(map(len, tables)))
        overlaps = np.split(found.reshape(len(sides), -1).any(axis=0), ends[:-1])
        for shard, table, own in zip(run, tables, overlaps, strict=True):
            near = is_near_forbidden(shard, avoided, min_similarity(job), store)
            yield column(table, "reason"), own | near


def _store_reasons(
    reasons: pa.StringArray, overlaps: Array, duplicates: Array, store: Store
) -> tuple[str, int]:
    """Store a shard's drop reasons, and return their name and the number of rows kept.

    duplicates: for each row, whether it is a duplicate, and whether a near one.
    """
    kept = kept_rows(reasons)
    faults = dict(zip(("duplicate", "near_duplicate"), duplicates[kept].T, strict=True))
    reasons = add_faults(reasons, {"valid_or_test": overlaps[kept]} | faults)
    return store.put_table({"reason": reasons}), reasons.null_count
