"""Sizing a shuffle by hash, whose data goes through the work folder.

Each bundle of shards is split into one piece for each partition, and each partition's task reads
its pieces. So no task holds more than about one bundle, and the runner moves only names.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from cemat.common.ragged import Array

T = TypeVar("T")

# Sizes are in bytes of a task's input. There are bundles × partitions pieces, so past
# `_MANY` partitions the bundles grow, and the number of pieces keeps in step with the data.
BUNDLE_BYTES = 2**25
MAX_TASK_BYTES, _MANY = 2**28, 128
# A task fetches a file or two for each shard, however small.
_MAX_FILES = 1_000


@dataclass(frozen=True, slots=True)
class StoredFile:
    """The name in the store of a task's file, if it made one."""

    content: str | None


@dataclass(frozen=True, slots=True)
class StoredFiles:
    """The names in the store of a task's files, and how many rows each stands for."""

    names: tuple[str, ...]
    rows: tuple[int, ...] = ()


def bundle_bytes(total: int) -> int:
    """Return the size of a bundle, and of a partition, in a shuffle of `total` bytes."""
    least = math.isqrt(total * BUNDLE_BYTES // _MANY)
    return min(max(BUNDLE_BYTES, least), MAX_TASK_BYTES)


def bundles(items: Sequence[T], size_of: Callable[[T], int], limit: int) -> list[tuple[T, ...]]:
    """Cut items into runs of consecutive ones, whose sizes add up to no more than `limit`."""
    runs: list[list[T]] = []
    filled = 0
    for item in items:
        if not runs or filled + size_of(item) > limit or len(runs[-1]) == _MAX_FILES:
            runs.append([])
            filled = 0
        runs[-1].append(item)
        filled += size_of(item)
    return list(map(tuple, runs))


def bundles_and_partitions(
    shards: Sequence[T], size_of: Callable[[T], int]
) -> tuple[list[tuple[T, ...]], int]:
    """Cut shards into bundles, and choose the number of partitions."""
    limit = bundle_bytes(total := sum(map(size_of, shards)))
    return bundles(shards, size_of, limit), max(1, math.ceil(total / limit))


def split_by_partition(values: Array, hashes: Array, partitions: int) -> list[Array]:
    """Split values by the remainder of their hashes, keeping their order within each partition."""
    numbers = (hashes % partitions).astype(np.min_scalar_type(partitions))
    ends = np.bincount(numbers, minlength=partitions).cumsum()
    return np.split(values.take(numbers.argsort(kind="stable")), ends[:-1])
