"""The HashTestSets step, which hashes the valid and test sentences that training must avoid."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from cemat.common.integer_map import sorted_distinct
from cemat.common.ragged import Array
from cemat.pipeline.cleaning.duplicates import is_in_sorted, similar_rows
from cemat.pipeline.cleaning.filters.near_duplicate import NearDuplicate
from cemat.pipeline.cleaning.overlap import forbidden_hashes
from cemat.pipeline.steps.job import CorpusPlan, Job
from cemat.pipeline.steps.normalize import as_if_raw
from cemat.pipeline.steps.pending import PendingShard, read_comparable
from cemat.pipeline.steps.row_records import BAND_RECORD, band_records
from cemat.pipeline.steps.shuffle import bundles_and_partitions
from cemat.pipeline.workspace.store import Store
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


def select_test_sets(
    shard: PendingShard, job: Job, store: Store
) -> Iterator[tuple[bool, PendingShard]]:
    """Yield a shard if training must avoid its sentences. The key is whether it was held out."""
    if shard.corpus.split != "train" and job.cleaning.remove_valid_and_test:
        yield shard.corpus.held_out, shard


def bundle_test_sets(
    group: tuple[bool, Iterable[PendingShard]], job: Job, store: Store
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
    found = np.zeros(len(hashes), bool)
    for each in avoided:
        found |= is_in_sorted(hashes, np.frombuffer(store.get(each.sentences), np.uint64))
    return found


def is_near_forbidden(
    shard: PendingShard, avoided: Sequence[ForbiddenHashes], similarity: float, store: Store
) -> Array:
    """Return True for each of a shard's rows that is a near-duplicate of a valid or test row."""
    found, own = np.zeros(shard.rows, bool), pair_name(shard.corpus.languages)
    if names := [name for each in avoided for pair, name in each.bands if pair == own]:
        hashes = np.frombuffer(store.get(shard.hashes), "V16")
        _, firsts, kinds = np.unique(hashes, return_index=True, return_inverse=True)
        records = band_records(shard, firsts, similarity, store)
        for name in names:
            tests = np.frombuffer(store.get(name), BAND_RECORD)
            found[similar_rows(records, tests, similarity)] = True
        return found[firsts[kinds]]
    return found
