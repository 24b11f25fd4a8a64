"""What a bundle of shards sends to the partitions in which duplicates meet: hashes, or bands."""

from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from cemat.common.ragged import Array
from cemat.pipeline.cleaning.duplicates import (
    BANDS,
    SKETCH_BITS,
    as_uint64_pairs,
)
from cemat.pipeline.cleaning.rules import kept_rows
from cemat.pipeline.store import Store, column
from cemat.pipeline.work.pending import PendingShard, read_comparable, read_reasons
from cemat.pipeline.work.shuffle import (
    StoredFiles,
    split_by_partition,
)

# A row's hash, and its number in its bundle.
HASH_RECORD = np.dtype([("hash", "<u8", 2), ("row", "<u4")])
# One of a row's bands, its sketch, and its number in its bundle.
BAND_RECORD = np.dtype([("band", "<u8"), ("sketch", "<u8", SKETCH_BITS // 64), ("row", "<u4")])


@dataclass(frozen=True, slots=True)
class RowBundle:
    """Consecutive shards of a group whose rows can duplicate each other.

    partitions: how many the group's hashes are split into; 0 if no duplicates are sought.
    band_partitions: likewise for its bands, by which near-duplicates are sought.
    """

    group: str
    number: int
    shards: tuple[PendingShard, ...]
    partitions: int
    band_partitions: int


def split_hashes(bundle: RowBundle, store: Store) -> StoredFiles:
    def split() -> StoredFiles:
        hashes = store.each(lambda shard: as_uint64_pairs(store.get(shard.hashes)), bundle.shards)
        records = np.empty(sum(map(len, hashes)), HASH_RECORD)
        np.concatenate(hashes, out=records["hash"])
        records["row"] = np.arange(len(records))
        # A shard of an earlier round has only the rows that it kept to set against later ones.
        if bundle.shards[0].reasons:
            records = records[np.concatenate([_is_candidate(s, store) for s in bundle.shards])]
        return _store_pieces(records, records["hash"][:, 1], bundle.partitions, store)

    inputs = [(s.hashes, s.reasons, s.over_cap) for s in bundle.shards], bundle.partitions
    return store.cached("partition_hashes", StoredFiles, inputs, split)


def band_records(shard: PendingShard, rows: Array, min_similarity: float, store: Store) -> Array:
    """Return the records of each band of some of a shard's rows."""
    # Importing the compiler takes time that other jobs need not spend.
    from cemat.pipeline.cleaning.minhash import bands_and_sketches

    sides = [side.take(rows) for side in read_comparable(shard, store)]
    records = np.empty((len(rows), BANDS), BAND_RECORD)
    records["band"], sketches = bands_and_sketches(sides, min_similarity)
    records["sketch"], records["row"] = sketches[:, None], rows[:, None]
    return records.ravel()


def split_bands(bundle: RowBundle, min_similarity: float, store: Store) -> StoredFiles:
    def bands_of(shard: PendingShard, first: int) -> Array:
        # A row that a filter has dropped must not take its sound near-duplicate with it.
        filtered = column(store.get_table(shard.row_checks), "reason")
        rows = kept_rows(read_reasons(shard, store) if shard.reasons else filtered)
        records = band_records(shard, rows, min_similarity, store)
        records["row"] += first
        return records

    def split() -> StoredFiles:
        firsts = accumulate((shard.rows for shard in bundle.shards), initial=0)
        records = np.concatenate(list(map(bands_of, bundle.shards, firsts)))
        return _store_pieces(records, records["band"] >> 32, bundle.band_partitions, store)

    rows = [(s.hashes, s.row_checks, s.reasons, s.over_cap) for s in bundle.shards]
    inputs = rows, bundle.band_partitions, min_similarity
    return store.cached("partition_bands", StoredFiles, inputs, split)


def _store_pieces(records: Array, hashes: Array, partitions: int, store: Store) -> StoredFiles:
    pieces = split_by_partition(records, hashes, partitions)
    names = store.each(lambda piece: store.put(piece.tobytes()), pieces)
    return StoredFiles(tuple(names), tuple(map(len, pieces)))


def _is_candidate(shard: PendingShard, store: Store) -> Array:
    if not shard.reasons:
        return np.ones(shard.rows, bool)
    is_kept: Array = read_reasons(shard, store).is_null().to_numpy(zero_copy_only=False)
    return is_kept
