"""Deduplicate: drop repeated rows, rows that give a valid or test row away, and those over a cap.

Of equal rows, the first in the recipe's order is kept. Equal rows have equal hashes, so they meet
in one partition of a shuffle. Near-duplicates meet likewise, by the bands of their MinHash.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np
import pyarrow as pa

from cemat.common.integer_map import sorted_distinct
from cemat.common.ragged import Array, Ragged
from cemat.pipeline.cleaning.duplicates import (
    BANDS,
    duplicate_indices,
    is_in_sorted,
    near_duplicate_indices,
    similar_rows,
)
from cemat.pipeline.cleaning.filters.near_duplicate import NearDuplicate
from cemat.pipeline.cleaning.overlap import forbidden_hashes
from cemat.pipeline.cleaning.rules import add_faults, kept_rows
from cemat.pipeline.inputs.reading import UNDETERMINED
from cemat.pipeline.inputs.stored_rows import StoredCorpus
from cemat.pipeline.job import CorpusPlan, Job
from cemat.pipeline.steps.clean import as_if_raw
from cemat.pipeline.store import Store, column
from cemat.pipeline.work.pending import PendingShard, read_comparable
from cemat.pipeline.work.row_hashes import (
    BAND_RECORD,
    HASH_RECORD,
    RowBundle,
    band_records,
    split_bands,
    split_hashes,
)
from cemat.pipeline.work.shuffle import (
    MAX_TASK_BYTES,
    StoredFiles,
    bundles,
    bundles_and_partitions,
)
from cemat.schemas.pairs import pair_name
from cemat.text.words import strings


@dataclass(frozen=True, order=True, slots=True)
class ForbiddenHashes:
    """The names in the store of what training must avoid of some valid and test rows.

    held_out: they were held out of training data, so other held-out data need not avoid them.
    sentences: their sorted `forbidden_hashes`.
    bands: by pair, their `band_records`, if near-duplicates of them are sought.
    """

    held_out: bool
    sentences: str
    bands: tuple[tuple[str, str], ...]


def is_test_set(shard: PendingShard, job: Job) -> bool:
    """Say whether training must avoid a shard's sentences."""
    return shard.corpus.split != "train" and job.cleaning.remove_valid_and_test


def bundle_test_sets(
    group: tuple[bool, Iterable[PendingShard]],
) -> Iterator[tuple[PendingShard, ...]]:
    """Yield the valid and test shards in bundles, each small enough for one task."""
    shards = sorted(group[1], key=lambda shard: shard.order)
    return iter(bundles_and_partitions(shards, lambda shard: shard.characters)[0])


def min_similarity(job: Job) -> float:
    return (job.cleaning.near_duplicate or NearDuplicate()).min_similarity


def hash_test_sets(
    shards: tuple[PendingShard, ...], job: Job, store: Store
) -> Iterator[ForbiddenHashes]:
    """Store the hashes of a bundle of valid and test shards."""
    held_out = shards[0].corpus.held_out
    near = [s for s in shards if job.cleaning.near_duplicate or (held_out and s.corpus.is_bitext)]

    def bands(shard: PendingShard) -> tuple[str, str]:
        records = band_records(shard, np.arange(shard.rows), min_similarity(job), store)
        return pair_name(shard.corpus.languages), store.put(records.tobytes())

    def hash_all() -> ForbiddenHashes:
        hashes = np.concatenate(store.each(lambda shard: _hashes(shard, job, store), shards))
        sentences = store.put(sorted_distinct(hashes).tobytes())
        return ForbiddenHashes(held_out, sentences, tuple(map(bands, near)))

    rows = [(s.chunks, s.normalized, s.row_checks, s.corpus) for s in shards]
    inputs = rows, len(near), min_similarity(job)
    yield store.cached("hash_test_sets", ForbiddenHashes, inputs, hash_all)


def _hashes(shard: PendingShard, job: Job, store: Store) -> Array:
    sides = zip(read_comparable(shard, store), shard.corpus.languages, strict=True)
    return np.concatenate(
        [
            forbidden_hashes(strings(as_if_raw(lines, code, shard.corpus.stage, job)), code)
            for lines, code in sides
        ]
    )


def to_avoid(corpus: CorpusPlan, forbidden: Iterable[ForbiddenHashes]) -> list[ForbiddenHashes]:
    """List the hashes that a corpus's rows must avoid."""
    return [
        f for f in sorted(forbidden) if corpus.is_cleaned and not (f.held_out and corpus.held_out)
    ]


def is_forbidden(hashes: Array, avoided: Iterable[ForbiddenHashes], store: Store) -> Array:
    """Return True for each sentence hash that is in any of these files, read one at a time."""
    is_listed = np.zeros(len(hashes), bool)
    for test_set in avoided:
        is_listed |= is_in_sorted(hashes, np.frombuffer(store.get(test_set.sentences), np.uint64))
    return is_listed


def is_near_forbidden(
    shard: PendingShard, avoided: Sequence[ForbiddenHashes], similarity: float, store: Store
) -> Array:
    """Return True for each of a shard's rows that is a near-duplicate of a valid or test row."""
    is_near, shard_pair = np.zeros(shard.rows, bool), pair_name(shard.corpus.languages)
    if names := [
        name for test_set in avoided for pair, name in test_set.bands if pair == shard_pair
    ]:
        hashes = np.frombuffer(store.get(shard.hashes), "V16")
        _, firsts, kinds = np.unique(hashes, return_index=True, return_inverse=True)
        records = band_records(shard, firsts, similarity, store)
        for name in names:
            tests = np.frombuffer(store.get(name), BAND_RECORD)
            is_near[similar_rows(records, tests, similarity)] = True
        return is_near[firsts[kinds]]
    return is_near


@dataclass(frozen=True, order=True, slots=True)
class RowPiece:
    """The name in the store of what a bundle sends to one partition, or gets back from it."""

    group: str
    bundle: int
    name: str
    rows: int
    is_near: bool


def overlap_group(shard: PendingShard) -> str:
    """Name the group of shards whose rows this one's can duplicate."""
    corpus = shard.corpus
    return f"{pair_name(corpus.languages)}/{corpus.split}/{corpus.held_out}"


def bundle_rows(
    group: tuple[str, Iterable[PendingShard]], job: Job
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
    bundle, splits = keyed[1], []
    if bundle.partitions:
        splits.append((split_hashes(bundle, store), False))
    if bundle.band_partitions and (rule := job.cleaning.near_duplicate):
        splits.append((split_bands(bundle, rule.min_similarity, store), True))
    for done, is_near in splits:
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
        names = store.each(lambda later: store.put(later.tobytes()) if len(later) else "", rows)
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
    forbidden, corpus = sorted(forbidden), shards[0].corpus
    is_merged = corpus.split == "valid" and not corpus.held_out and job.cleaning.deduplicate
    sets = [_set_name(shard.corpus.entry, job) for shard in bundle.shards if is_merged]

    def decide() -> StoredFiles:
        is_duplicate = np.zeros((sum(shard.rows for shard in bundle.shards), 2), bool)
        for rows, is_near in store.each(lambda piece: (store.get(piece[0]), piece[1]), pieces):
            is_duplicate[np.frombuffer(rows, "<u4"), int(is_near)] = True
        if any(sets):
            is_duplicate[:, 0] = _is_shared(bundle.shards, sets, store)
        ends = np.cumsum([shard.rows for shard in bundle.shards])
        duplicates = np.split(is_duplicate, ends[:-1])[-len(shards) :]
        verdicts = zip(_row_checks(shards, forbidden, job, store), duplicates, strict=True)
        stored = store.each(
            lambda verdict: _store_reasons(*verdict[0], verdict[1], store), list(verdicts)
        )
        return StoredFiles(*zip(*stored, strict=True))

    inputs = [(s.rows, s.hashes, s.row_checks, s.corpus, bool(s.reasons)) for s in bundle.shards]
    done = store.cached("deduplicate", StoredFiles, (inputs, pieces, forbidden, sets), decide)
    for shard, name, kept in zip(shards, done.names, done.rows, strict=True):
        yield replace(shard, reasons=name, kept=kept)


def _set_name(entry: int, job: Job) -> str:
    """Return the name of the `shards:` entry that one of a job's entries comes from, or ""."""
    return found.set_name if isinstance(found := job.entries[entry], StoredCorpus) else ""


def _is_shared(shards: Sequence[PendingShard], sets: Sequence[str], store: Store) -> Array:
    """Return True for each row of a set of shards that comes earlier, outside that set.

    A set's own repeats stay, as do the rows of a file, since valid data is kept line for line.

    sets: each shard's `_set_name`.
    """
    hashes = np.frombuffer(b"".join(store.each(store.get, [s.hashes for s in shards])), "V16")
    _, firsts, kinds = np.unique(hashes, return_index=True, return_inverse=True)
    owners = np.repeat(
        [sets.index(name) if name else -1 for name in sets], [s.rows for s in shards]
    )
    is_shared: Array = (owners >= 0) & (owners[firsts[kinds]] != owners)
    return is_shared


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
        hits = hashes.with_values(is_forbidden(hashes.values, avoided, store)).sums()
        ends = np.cumsum(list(map(len, tables)))
        overlaps = np.split(hits.reshape(len(sides), -1).any(axis=0), ends[:-1])
        for shard, table, overlap in zip(run, tables, overlaps, strict=True):
            near = is_near_forbidden(shard, avoided, min_similarity(job), store)
            yield column(table, "reason"), overlap | near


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


def rounds(job: Job) -> list[range]:
    """Divide the job's entries into runs that are deduplicated and capped one after another.

    A row over one corpus's cap may be kept by a later corpus. So that corpus waits for a later
    round. The corpora of a set of shards share their caps, and so a round. Most jobs have one.
    """
    starts, capped = [0], set[tuple[str, ...]]()
    for _, members in groupby(range(len(job.entries)), lambda n: _set_name(n, job) or n):
        numbers = list(members)
        sources = [source for source in job.examples if source.entry in numbers]
        held = {languages for source in sources for languages in job.expected_languages(source)}
        if capped and (capped & held or not held or UNDETERMINED in capped):
            starts.append(numbers[0])
            capped.clear()
        for budget in (job.budgets[number] for number in numbers):
            capped.update(filter(budget.cap, held))
            if budget.max_sentences and not held:
                capped.add(UNDETERMINED)
    return list(map(range, starts, [*starts[1:], len(job.entries)]))


def is_in_round(shard: PendingShard, entries: range) -> bool:
    """Say whether a shard is of one of a round's entries."""
    return shard.corpus.entry in entries


def has_caps(job: Job) -> bool:
    """Say whether any of the job's corpora has a cap."""
    return any(budget.max_sentences for budget in job.budgets)


def cap_group(shard: PendingShard, job: Job) -> str:
    """Name the shards that share a cap: those of a corpus, or of one pair of a set of shards."""
    name = _set_name(shard.corpus.entry, job)
    return f"{name}/{overlap_group(shard)}" if name else shard.corpus.key


def cap(group: tuple[str, Iterable[PendingShard]]) -> Iterator[PendingShard]:
    """Yield deduplicated shards with `over_cap` filled in.

    What one corpus leaves unmet of its share goes to the first that have rows to spare.
    """
    ordered = sorted(group[1], key=lambda shard: shard.order)
    corpora = [list(shards) for _, shards in groupby(ordered, lambda shard: shard.corpus)]
    sizes = [sum(shard.kept for shard in shards) for shards in corpora]
    shares = [shards[0].corpus.cap or size for shards, size in zip(corpora, sizes, strict=True)]
    unmet = sum(shares) - sum(map(min, shares, sizes))
    for shards, size, share in zip(corpora, sizes, shares, strict=True):
        room = min(size, share + unmet)
        unmet -= max(0, room - share)
        for shard in shards:
            yield replace(shard, over_cap=max(0, shard.kept - room))
            room = max(0, room - shard.kept)
