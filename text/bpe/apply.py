"""Applying BPE codes as subword-nmt does, to many words at once."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from cemat.common.integer_map import IntegerMap
from cemat.common.ragged import Array, Ragged
from cemat.text.bpe.codes import END, Codes
from cemat.text.words import Words

# Words are merged in blocks of about so many characters, which fit in the processor's cache.
_BLOCK = 2**16


class Bpe:
    """A callable that cuts words into pieces with BPE codes.

    Symbols are numbered from 1. A character that no merge uses is 0.
    """

    def __init__(self, codes: Codes) -> None:
        self._glued = codes.glued
        symbols = [symbol for a, b in codes.merges for symbol in (a, b, a + b)]
        self._numbers = {symbol: i for i, symbol in enumerate(dict.fromkeys(symbols), 1)}
        numbered = np.array([self._numbers[symbol] for symbol in symbols], np.int64)
        left, right, self._products = numbered.reshape(-1, 3).T
        self._unlisted = len(codes.merges)
        self._ranks = IntegerMap(left << 32 | right, self._unlisted)

    def __call__(self, words: list[str]) -> Words:
        """Cut each word into pieces, and return them as one line per word."""
        # Where END starts as a symbol of its own, a space stands for it: no word holds one.
        spelled = words if self._glued else [f"{word} " for word in words]
        text = "".join(spelled)
        points = np.frombuffer(text.encode("utf-32-le"), np.uint32).astype(np.int64)
        characters = Ragged.from_lengths(points, list(map(len, spelled)))
        last = np.zeros(len(points), bool)
        last[characters.offsets[1:] - 1] = True
        begins = self._beginnings(characters.with_values(self._first_symbols(points, last)))

        sizes = sum((points >= least).view(np.uint8) for least in (0x80, 0x800, 0x10000))
        ends = (sizes + (points != ord(" "))).cumsum(dtype=np.int32)
        offsets = np.append(np.int32(0), ends).compress(np.append(begins, True))
        buffers = pa.py_buffer(offsets), pa.py_buffer("".join(words).encode())
        pieces = pa.StringArray.from_buffers(len(offsets) - 1, *buffers)
        counts = characters.with_values(begins).sums()
        return Words.from_lists(Ragged.from_lengths(begins, counts).to_arrow(pieces))

    def _first_symbols(self, points: Array, last: Array) -> Array:
        """Return the symbol number of each code point, before any merge."""
        cases = 2 * points + last
        counts = np.bincount(cases)
        numbers = np.zeros(len(counts), np.int64)
        for case in np.flatnonzero(counts).tolist():
            symbol = chr(case // 2).strip(" ") + END * (case % 2)
            numbers[case] = self._numbers.get(symbol, 0)
        symbols: Array = numbers[cases]
        return symbols

    def _beginnings(self, words: Ragged) -> Array:
        """Return True for each symbol that begins a piece once the merges are applied."""
        symbols, begins = np.append(words.values, 0), np.ones(len(words.values) + 1, bool)
        for places in _blocks(words):
            begins[places] = self._merge(symbols.take(places))
        return begins[:-1]

    def _merge(self, block: Array) -> Array:
        """Apply the merges to a block, and return True for each symbol that begins a piece.

        block: int [positions, words], with at least one 0 after each word.

        In a round, each word merges its best-ranked pair at all its places from the left.
        """
        symbols, step = block.ravel(), block.shape[1]
        after, before = np.arange(len(symbols)) + step, np.arange(len(symbols)) - step
        begins, ranks = np.ones(len(symbols), bool), np.full(len(symbols), self._unlisted, np.int32)
        ranks[:-step] = self._ranks(symbols[:-step] << 32 | symbols[step:])
        while len(left := self._best_places(ranks.reshape(block.shape))):
            right = after.take(left)
            if (ranks.take(left) == ranks.take(right)).any():
                left = _without_overlaps(left, right, step)
                right = after.take(left)
            symbols[left] = products = self._products.take(ranks.take(left))
            after[left] = following = after.take(right)
            before[following], begins[right], ranks[right] = left, False, self._unlisted
            # Before the first position is the last, whose 0 is in no pair.
            previous = before.take(left)
            ranks[previous] = self._ranks(symbols.take(previous) << 32 | products)
            ranks[left] = self._ranks(products << 32 | symbols.take(following))
        return begins.reshape(block.shape)

    def _best_places(self, ranks: Array) -> Array:
        """Return the flat indices of each word's best listed pair, given [positions, words]."""
        return np.flatnonzero(ranks == ranks.min(axis=0, initial=self._unlisted - 1))


def _blocks(words: Ragged) -> Iterator[Array]:
    """Yield the indices of the symbols of words of like length, as [positions, words].

    Each word is followed by at least one -1.
    """
    lengths = words.lengths
    waiting = np.argsort(-lengths)
    while len(waiting):
        positions = np.arange(lengths[waiting[0]] + 1)[:, None]
        block, waiting = np.split(waiting, [_BLOCK // len(positions) + 1])
        yield np.where(positions < lengths.take(block), words.offsets.take(block) + positions, -1)


def _without_overlaps(left: Array, right: Array, step: int) -> Array:
    """Drop every second pair in each run of overlapping ones, so `a a a` merges to `aa a`."""
    order = np.argsort(left % step, kind="stable")
    left, right = left.take(order), right.take(order)
    return left.compress(every_second(np.append(False, right[:-1] == left[1:])))


def every_second(overlaps: Array) -> Array:
    """Say which pairs are merged from the left, given which overlap the one before them."""
    numbers = np.arange(len(overlaps))
    is_merged: Array = (numbers - np.maximum.accumulate(numbers * ~overlaps)) & 1 == 0
    return is_merged
