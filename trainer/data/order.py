"""The order of a corpus's rows, which can be entered at any point.

An epoch shuffles the shards, and takes them a group at a time. It shuffles a group's blocks, and
each block's rows. So a remote shard is needed only for a short while, and is fetched once an epoch.
"""

from collections.abc import Iterator
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from cemat.common.ragged import Array, Ragged
from cemat.schemas.manifest import Shard
from cemat.trainer.data.streams import Stream


class SeedPurpose(IntEnum):
    """The purpose of a seeded draw, which goes into its seed to keep the purposes independent."""

    BLOCKS = 1
    ROWS = 2
    WINDOW = 3
    BATCHES = 4
    SHARDS = 5
    RECOMBINATION = 6


class Stretch(NamedTuple):
    """Some rows of one block, each with the number of one of the stream's directions."""

    stream: Stream
    shard: Shard
    block: int
    rows: Array
    directions: Array

    def emptied(self) -> "Stretch":
        return self._replace(rows=self.rows[:0], directions=self.directions[:0])


class RowOrder:
    """The seeded order of one stream's rows, over an endless sequence of epochs."""

    def __init__(
        self, stream: Stream, number: int, seed: int, block_rows: int, open_shards: int
    ) -> None:
        self._stream, self._number, self._seed, self._block_rows = stream, number, seed, block_rows
        self._sizes = np.array([shard.rows for shard in stream.corpus.shards])
        self._group_count = -(-len(self._sizes) // open_shards)
        self._groups, self._blocks = lru_cache(2)(self._group), lru_cache(2)(self._shuffle_blocks)

    def _rng(self, draw: SeedPurpose, *key: int) -> np.random.Generator:
        return np.random.default_rng([self._seed, draw, self._number, *key])

    def _group(self, epoch: int) -> tuple[Ragged, Array]:
        """Return an epoch's groups of shards, and the number of rows before each group.

        A group takes one shard from each stretch of the corpus, so it spans even a sorted one.
        """
        count, rng = self._group_count, self._rng(SeedPurpose.SHARDS, epoch)
        stretches = np.tile(np.arange(count), (-(-len(self._sizes) // count), 1))
        group = rng.permuted(stretches, axis=1).ravel()[: len(self._sizes)]
        groups = Ragged.from_rows(group.argsort(kind="stable"), np.sort(group), count)
        return groups, np.append(0, groups.with_values(self._sizes[groups.values]).sums().cumsum())

    def _shuffle_blocks(self, epoch: int, group: int) -> tuple[Array, Array]:
        """Return a group's blocks in shuffled order, and the number of rows before each.

        The blocks are int [blocks, 3]: each one's shard, its number in the shard, and its rows.
        """
        shards, size = self._groups(epoch)[0].take(np.array([group])).values, self._block_rows
        blocks = Ragged.from_lengths(shards, counts := -(-self._sizes[shards] // size))
        blocks = blocks.with_values(shards.repeat(counts))
        rows = np.minimum(size, self._sizes[blocks.values] - size * blocks.positions)
        table = np.column_stack([blocks.values, blocks.positions, rows])
        table = self._rng(SeedPurpose.BLOCKS, epoch * self._group_count + group).permutation(table)
        return table, np.append(0, table[:, 2].cumsum())

    def stretches(self, start: int, stop: int) -> Iterator[Stretch]:
        """Yield rows `start` to `stop` of the endless sequence of epochs, a block at a time."""
        stream, epoch_rows = self._stream, int(self._sizes.sum())
        while start < stop:
            epoch, row = divmod(start, epoch_rows)
            group, row = _locate(self._groups(epoch)[1], row)
            blocks, starts = self._blocks(epoch, group)
            place, row = _locate(starts, row)
            shard, block, size = blocks[place].tolist()
            rng = self._rng(SeedPurpose.ROWS, epoch * self._group_count + group, place)
            rows = rng.permutation(size)[row:][: stop - start]
            directions = rng.integers(len(stream.directions), size=size)[rows]
            yield Stretch(stream, stream.corpus.shards[shard], block, rows, directions)
            start += len(rows)


def _locate(starts: Array, row: int) -> tuple[int, int]:
    """Return the part that holds a row, and the row's number within that part."""
    part = int(starts.searchsorted(row, side="right")) - 1
    return part, row - int(starts[part])
