"""The words that BPE is learned from, as one flat array in which merges are made."""

from collections.abc import Iterable
from functools import cache
from itertools import chain

import numpy as np

from cemat.common.ragged import Array
from cemat.text.bpe.apply import every_second

# The numbers of two adjacent symbols.
Pair = tuple[int, int]
_GAP = ""


class CutText:
    """Words cut into symbols, with a cell for each character and a 0 between words.

    Symbols are numbered from 1. A symbol's first cell holds its number, and any later cell is
    negative, the last being minus its number. So a symbol's neighbours are found without links.
    A pair's place is its first cell.
    """

    def __init__(self, words: Iterable[list[str]], counts: Iterable[int]) -> None:
        self.symbols, self._numbers, self._widths = [_GAP], {_GAP: 0}, np.ones(1, np.int64)
        symbols = chain([_GAP], chain.from_iterable([*word, _GAP] for word in words))
        cells = chain.from_iterable(map(cache(self._cells_of), symbols))
        self._cells = np.fromiter(cells, np.int32)
        self._words = (self._cells == 0).astype(np.int32)
        self._words.cumsum(out=self._words)
        self.counts = np.fromiter(chain([0], counts), np.int64)

    def _cells_of(self, symbol: str) -> list[int]:
        number = self._number(symbol)
        return [number] + [-number] * (len(symbol) - 1)

    def _number(self, symbol: str) -> int:
        """Return a symbol's number, giving it the next one if it is new."""
        number = self._numbers.setdefault(symbol, len(self.symbols))
        if number == len(self.symbols):
            self.symbols.append(symbol)
            if number == len(self._widths):
                self._widths = np.tile(self._widths, 2)
            self._widths[number] = len(symbol)
        return number

    def weights(self, places: Array) -> Array:
        """Return the count of the word at each place."""
        counts: Array = self.counts.take(self._words.take(places))
        return counts

    def places(self, part: int, parts: int) -> Array:
        """Return the places of the symbols whose number is `part` modulo `parts`, a power of 2."""
        return np.flatnonzero((self._cells > 0) & (self._cells.astype(np.uint8) % parts == part))

    def pairs_at(self, places: Array) -> Array:
        """Return the pair at each place, as `left << 32 | right`. A word's end is a right of 0."""
        left = self._cells.take(places).astype(np.int64)
        return left << 32 | self._cells.take(places + self._widths.take(left))

    def still_holding(self, pair: Pair, places: Array) -> Array:
        """Keep those of a pair's places where no merge has since taken one of its symbols."""
        left, right = pair
        following = self._cells[len(self.symbols[left]) :]
        kept: Array = places[(self._cells.take(places) == left) & (following.take(places) == right)]
        return kept

    def merge(self, pair: Pair, places: Array) -> Array:
        """Join a pair at its places, and return the places of the pairs that hold the product."""
        left, right = self.symbols[pair[0]], self.symbols[pair[1]]
        is_new, product = left + right not in self._numbers, self._number(left + right)
        if left == right:
            places = np.sort(places)
            places = places[every_second(np.append(False, np.diff(places) == len(left)))]
        self._cells[len(left) :].put(places, -product)
        self._cells[len(left + right) - 1 :].put(places, -product)
        self._cells.put(places, product)
        # Only a literal `END` within a word can spell a symbol that is already there.
        places = places if is_new else np.flatnonzero(self._cells == product)
        before = np.abs(self._cells.take(places - 1))
        is_other = (before != product) & (before != 0)
        return np.concatenate([places, (places - self._widths.take(before))[is_other]])
