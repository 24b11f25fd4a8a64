"""Batches as a function of the seed and a position, with one window of rows in memory.

Each corpus is an endless sequence of epochs, and an epoch visits its blocks in a seeded order.
Window w takes the next stretch of every corpus, in proportion to the corpus's share, sorts the
rows by length, cuts them into batches and shuffles those. No window depends on an earlier one,
so a run can start anywhere.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache
from math import inf
from typing import NamedTuple

import numpy as np

from cemat.schemas.errors import CematError
from cemat.schemas.lexicon import Lexicon
from cemat.schemas.ragged import Array
from cemat.schemas.settings import check_range
from cemat.schemas.shards import Shards
from cemat.trainer.data.examples import Examples, read_examples
from cemat.trainer.data.streams import TEMPERATURE, Stream, temperature_shares
from cemat.trainer.model import MAX_POSITIONS


@dataclass(frozen=True, kw_only=True, slots=True)
class DataConfig:
    """batch_tokens: the most tokens in a clean batch on either side, padding included.
    window_rows: rows held in memory and mixed together.
    max_length: rows with more subwords on a side are skipped, and counted.
    """

    batch_tokens: int = 4096
    temperature: float = TEMPERATURE
    window_rows: int = 100_000
    max_length: int = 512
    bilingual: bool = True
    monolingual: bool = True

    def __post_init__(self) -> None:
        check_range(self, 1, inf, "batch_tokens", "window_rows")
        check_range(self, 0.1, inf, "temperature")
        check_range(self, 1, MAX_POSITIONS - 2, "max_length")


class Position(NamedTuple):
    window: int = 0
    batch: int = 0


class _Draw(IntEnum):
    """Keeps the seeded draws of different purposes apart."""

    BLOCKS = 1
    ROWS = 2
    WINDOW = 3
    BATCHES = 4


def batch_by_tokens(examples: Examples, batch_tokens: int) -> list[Array]:
    """Group rows of like lengths, so that rows × width stays within `batch_tokens`."""
    source, target = examples.source.lengths, examples.target.lengths
    widths = examples.widths
    # Within a width, the difference runs up and down in turn, so neighbours stay alike.
    order = np.lexsort((np.where(widths % 2, source - target, target - source), widths))
    batches = []
    while len(order):
        ahead = widths[order[: batch_tokens // widths[order[0]] + 1]]
        size = max(1, int((ahead * np.arange(1, len(ahead) + 1) <= batch_tokens).sum()))
        batches.append(order[:size])
        order = order[size:]
    return batches


class Loader:
    def __init__(
        self,
        shards: Shards,
        streams: Sequence[Stream],
        config: DataConfig,
        seed: int,
        lexicon: Lexicon | None,
    ) -> None:
        self.shards, self.streams, self.config = shards, streams, config
        self.seed, self.lexicon = seed, lexicon
        self.rows_skipped = 0
        sizes = [stream.corpus.kept for stream in streams]
        self._quotas = temperature_shares(sizes, config.temperature) * min(
            config.window_rows, sum(sizes)
        )
        self._blocks = [self._index(stream) for stream in streams]
        self._epoch = lru_cache(maxsize=2 * len(streams))(self._order_blocks)

    def batches(self, start: Position) -> Iterator[tuple[Examples, Position]]:
        """Endless batches, each with the position of the one after it."""
        window, first = start
        fruitless = 0
        while fruitless < 100:
            fruitless += 1
            if examples := self._window(window):
                batches = batch_by_tokens(examples, self.config.batch_tokens)
                order = self._rng(_Draw.BATCHES, window).permutation(len(batches))
                for number in range(first, len(batches)):
                    yield examples.take(batches[order[number]]), Position(window, number + 1)
                fruitless = 0
            window, first = window + 1, 0
        raise CematError(
            f"The training rows are all longer than data.max_length ({self.config.max_length} "
            "subwords). Raise it, or split the text into sentences."
        )

    def has_links(self) -> bool:
        """Whether a sample of any corpus has a word that could be code-switched."""
        return any(
            len(part.links.values)
            for number, stream in enumerate(self.streams)
            for part in self._stretch(number, 0, min(stream.corpus.kept, 100))
        )

    def _rng(self, *key: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, *key])

    def _index(self, stream: Stream) -> Array:
        """int [blocks, 3]: each block's shard, its number in the shard, and its rows."""
        size = self.shards.manifest.block_rows
        return np.array(
            [
                (number, start // size, min(size, shard.rows - start))
                for number, shard in enumerate(stream.corpus.shards)
                for start in range(0, shard.rows, size)
            ]
        )

    def _order_blocks(self, stream: int, epoch: int) -> tuple[Array, Array]:
        """An epoch's blocks, and the number of rows up to the end of each."""
        blocks = self._rng(_Draw.BLOCKS, stream, epoch).permutation(self._blocks[stream])
        return blocks, blocks[:, 2].cumsum()

    def _window(self, window: int) -> Examples | None:
        parts = [
            part
            for stream, quota in enumerate(self._quotas)
            for part in self._stretch(stream, int(quota * window), int(quota * (window + 1)))
        ]
        if not parts:
            return None
        examples = Examples.concatenate(parts)
        fitting = np.flatnonzero(examples.widths - 2 <= self.config.max_length)
        self.rows_skipped += len(examples) - len(fitting)
        return examples.take(self._rng(_Draw.WINDOW, window).permutation(fitting))

    def _stretch(self, number: int, start: int, stop: int) -> Iterator[Examples]:
        """Rows `start` to `stop` of a corpus's endless sequence, each in a drawn direction."""
        stream, tags = self.streams[number], self.shards.vocabulary.tags
        epoch_rows = stream.corpus.kept
        while start < stop:
            epoch, row = divmod(start, epoch_rows)
            blocks, ends = self._epoch(number, epoch)
            place = int(ends.searchsorted(row, side="right"))
            shard, block_number, size = blocks[place].tolist()
            rng = self._rng(_Draw.ROWS, number, epoch, place)
            rows = rng.permutation(size)[row - (ends[place] - size) :][: stop - start]
            drawn = rng.integers(len(stream.directions), size=size)[rows]
            block = self.shards.block(stream.corpus.shards[shard], block_number)
            for choice, (source, target) in enumerate(stream.directions):
                examples = read_examples(
                    block, (tags[source], tags[target]), source > target, self.lexicon
                )
                yield examples.take(rows[drawn == choice])
            start += len(rows)
