"""The loader, whose batches follow from the seed and a position, with two windows in memory.

Each corpus is an endless sequence of epochs. An epoch shuffles the shards, and takes them a group
at a time. It shuffles a group's blocks, and each block's rows. So a remote shard is needed only for
a short while, and is fetched once an epoch.

Window w takes the next stretch of every corpus, in proportion to its share, sorts the
rows by length, cuts them into batches and shuffles those. No window depends on an earlier one,
so a run can start anywhere. The windows are dealt out to lanes, which ranks can read apart.
"""

from collections import Counter, deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from copy import copy
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import lru_cache
from itertools import count
from typing import Annotated, NamedTuple, Self, TypeVar

import numpy as np
from pydantic import Field

from cemat.common.errors import CematError
from cemat.common.ragged import Array, Ragged
from cemat.common.settings import Count, Proportion, Settings
from cemat.schemas.lengths import MAX_POSITIONS
from cemat.schemas.manifest import Shard
from cemat.schemas.shards import ShardFolder
from cemat.trainer.data.examples import Examples
from cemat.trainer.data.reader import Reader
from cemat.trainer.data.streams import (
    TEMPERATURE,
    SampleBy,
    Stream,
    final_probabilities,
    sampling_probabilities,
)

T = TypeVar("T")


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


def prefetched(items: Iterator[T], ahead: int) -> Generator[T]:
    """Yield an endless iterator's items, while a thread makes up to `ahead` of them early.

    An error is raised where its item would have been yielded.
    """
    thread = ThreadPoolExecutor(1, "cemat-prefetch")
    try:
        # The first item is made in the calling thread, so that nothing competes with it.
        item = next(items)
        pending = deque(thread.submit(next, items) for _ in range(ahead))
        while True:
            yield item
            item = pending.popleft().result()
            pending.append(thread.submit(next, items))
    finally:
        thread.shutdown(wait=False, cancel_futures=True)


@dataclass(frozen=True, kw_only=True, slots=True)
class DataConfig(Settings):
    """Which rows a run reads, and how they are shuffled and batched.

    batch_tokens: the most tokens in a clean batch on either side, padding included.
    batch_rows: the most rows in a batch.
    temperature: a language pair of n rows is read in proportion to n ** (1 / temperature).
    sample_by: with `corpus`, the temperature applies to each corpus, and not to its pair.
    final_share: in this last share of the run, each pair is read from its `heaviest` corpora.
    window_rows: the rows that are held in memory and shuffled together.
    open_shards: the shards of a corpus whose blocks are shuffled together.
    lanes: the number of disjoint sequences of windows, so that a rank need not read all the data.
    max_length: rows with more subwords on a side are skipped, and counted.
    bilingual, monolingual: whether to train on that kind of corpus.
    """

    batch_tokens: Count = 4096
    batch_rows: Count | None = None
    temperature: Annotated[float, Field(ge=0.1)] = TEMPERATURE
    sample_by: SampleBy = "pair"
    final_share: Proportion = 0
    window_rows: Count = 100_000
    open_shards: Count = 32
    lanes: Count = 1
    max_length: Annotated[int, Field(ge=1, le=MAX_POSITIONS - 2)] = 512
    bilingual: bool = True
    monolingual: bool = True


class Position(NamedTuple):
    """A place in a lane: the number of a window, and of a batch in that window."""

    window: int = 0
    batch: int = 0


class _Window(NamedTuple):
    number: int
    examples: Examples
    batches: list[Array]
    too_long: int


def batch_by_tokens(
    examples: Examples, batch_tokens: int, rows: Array | None = None, most_rows: int | None = None
) -> list[Array]:
    """Group these rows, or all, by length, so that rows × width stays within `batch_tokens`."""
    rows = np.arange(len(examples)) if rows is None else rows
    widths, longer_by = examples.widths, examples.source.lengths - examples.target.lengths
    # Within a width, the difference runs up and down in turn, so neighbours stay alike.
    order = rows[np.lexsort((np.where(widths % 2, longer_by, -longer_by)[rows], widths[rows]))]
    batches = []
    while len(order):
        ahead = widths[order[: batch_tokens // widths[order[0]] + 1][:most_rows]]
        size = max(1, int((ahead * np.arange(1, len(ahead) + 1) <= batch_tokens).sum()))
        batches.append(order[:size])
        order = order[size:]
    return batches


class Loader:
    """An endless, seeded source of clean batches, which can start at any position."""

    def __init__(
        self,
        shards: ShardFolder,
        streams: Sequence[Stream],
        config: DataConfig,
        seed: int,
        reader: Reader,
    ) -> None:
        self.shards, self.streams, self.config = shards, streams, config
        self.seed, self.reader = seed, reader.with_max_length(config.max_length)
        # By lane, the rows skipped for `max_length` so far.
        self.too_long: Counter[int] = Counter()
        corpora = [stream.corpus for stream in streams]
        self.shares = sampling_probabilities(corpora, config.temperature, config.sample_by)
        self._quotas = self.shares * min(config.window_rows, sum(c.kept for c in corpora))
        self._orders = [
            RowOrder(stream, number, seed, shards.manifest.block_rows, config.open_shards)
            for number, stream in enumerate(streams)
        ]

    def batches(self, start: Position) -> Iterator[tuple[Examples, Position]]:
        """Yield one lane's batches without end, each with the position of the one after it."""
        first, fruitless = start.batch, 0
        windows = map(self._window, count(start.window, self.config.lanes))
        with closing(prefetched(windows, 1)) as ahead:
            for window in ahead:
                self.too_long[window.number % self.config.lanes] += window.too_long
                for number in range(first, len(window.batches)):
                    rows = window.batches[number]
                    yield window.examples.take(rows), Position(window.number, number + 1)
                first, fruitless = 0, 0 if window.batches else fruitless + 1
                if fruitless == 100:
                    break
        raise CematError(
            f"The training rows are all longer than data.max_length ({self.config.max_length} "
            "subwords). Raise it, or split the text into sentences."
        )

    def as_written(self) -> Self:
        """Return a loader of the same rows that recombines none, and shares `too_long`."""
        plain = copy(self)
        plain.reader = replace(self.reader, substitution=0, crossover=0)
        return plain

    def ending(self) -> Self:
        """Return a loader that reads only each pair's heaviest corpora, and shares `too_long`."""
        last = copy(self)
        last._quotas = final_probabilities([s.corpus for s in self.streams], self._quotas)
        return last

    def has_links(self) -> bool:
        """Say whether a sample of any corpus has a word that could be code-switched."""
        samples = (next(order.stretches(0, 100)) for order in self._orders)
        return any(len(part.links.values) for sample in samples for part in self._read(sample))

    def rows_per_batch(self) -> list[float]:
        """Estimate from the first window how many rows of each corpus an average batch holds."""
        return list(self._quotas / max(1, len(self._window(0).batches)))

    def _rng(self, *key: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, *key])

    def stretches(self, window: int) -> list[Stretch]:
        """Return the stretches of rows, from all corpora, that make up a window."""
        return [
            stretch
            for order, quota in zip(self._orders, self._quotas, strict=True)
            for stretch in order.stretches(int(quota * window), int(quota * (window + 1)))
        ]

    def examples(self, window: int) -> Examples:
        """Read a window's rows."""
        stretches = self.stretches(window) or [next(self._orders[0].stretches(0, 1)).emptied()]
        self.shards.prefetch(stretch.shard for stretch in stretches)
        return Examples.concatenate([part for run in stretches for part in self._read(run)])

    def _window(self, number: int) -> _Window:
        rng = self._rng(SeedPurpose.RECOMBINATION, number)
        passes = number * self._quotas.sum() / sum(stream.corpus.kept for stream in self.streams)
        examples = self.examples(number)
        examples = self.reader.recombined(examples, self.shards.vocabulary, rng, passes)
        fitting = np.flatnonzero(examples.widths - 2 <= self.config.max_length)
        rows = self._rng(SeedPurpose.WINDOW, number).permutation(fitting)
        batches = batch_by_tokens(examples, self.config.batch_tokens, rows, self.config.batch_rows)
        order = self._rng(SeedPurpose.BATCHES, number).permutation(len(batches))
        return _Window(number, examples, [batches[i] for i in order], len(examples) - len(rows))

    def _read(self, stretch: Stretch) -> Iterator[Examples]:
        block, stream = self.shards.block(stretch.shard, stretch.block), stretch.stream
        for choice, direction in enumerate(stream.directions):
            rows = stretch.rows[stretch.directions == choice]
            read = self.reader(block, rows, stream.corpus, direction, self.shards.vocabulary)
            yield self.noted(read, stretch.shard, stretch.block, rows)

    def noted(self, examples: Examples, shard: Shard, block: int, rows: Array) -> Examples:
        """Return the examples of these rows of a block. A subclass may fill in their `places`."""
        return examples
