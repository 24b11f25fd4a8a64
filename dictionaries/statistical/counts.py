"""The aligner's expected counts, which are all that it learns. Those of two texts add up."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from cemat.common.ragged import Array
from cemat.dictionaries.statistical.bitext import Bitext
from cemat.dictionaries.statistical.hmm import BAND
from cemat.dictionaries.statistical.table import SLOT, add_to, look_up, slots_for
from cemat.schemas.aligner_file import ALIGNER_SCHEMA

PAIR_FACTOR = 0x2545F4914F6CDD1D
# Added to a class's key, these are the keys of how often it occurs, and is linked.
OCCURS, LINKED = 1, 2
# The keys of the totals: rows, links, each side's words, and each direction's jumps.
ROWS, LINKS, WORDS = 1, 2, np.array([3, 4])
JUMPS = np.arange(2 * (BAND + 1)).reshape(2, -1) + 5
# The key of the number of rows whose coarse classes were counted too.
COARSE_ROWS = int(JUMPS.max()) + 1
# So small a count changes nothing, and most pairs have one.
_NEGLIGIBLE = 0.05


class SoftLinks(NamedTuple):
    """The cells of a batch that may be links, and how much each counts as one."""

    cells: Array
    weights: Array


NO_LINKS = SoftLinks(np.empty(0, np.int64), np.empty(0, np.float32))


class Counts(NamedTuple):
    """Counts by key: of pairs of classes that were linked, of single classes, and the totals."""

    keys: Array
    values: Array

    @classmethod
    def of(cls, batch: Bitext, links: SoftLinks, jumps: Array, is_coarse: bool = False) -> Self:
        """Count a batch's words and links. A key may come more than once."""
        words = [
            s.values[at] for s, at in zip(batch.lines, batch.words_of(links.cells), strict=True)
        ]
        ours, theirs = sides = [batch.levels(side, is_coarse) for side in (0, 1)]
        pairs = ours.take(words[0], 0) * PAIR_FACTOR + theirs.take(words[1], 0)
        rows, levels = len(batch.cells) - 1, ours.shape[1]
        sizes = [len(side.values) for side in batch.lines]
        totals = rows, rows * is_coarse, links.weights.sum(dtype=np.float64), *sizes
        keys = [pairs.ravel(), np.array([ROWS, COARSE_ROWS, LINKS, *WORDS])]
        values = [links.weights.repeat(levels), np.array(totals), jumps.ravel()]
        keys.append(JUMPS.ravel()[: jumps.size])
        for side, classes, linked in zip(batch.lines, sides, words, strict=True):
            keys += [classes.ravel() + OCCURS, classes.ravel() + LINKED]
            values.append(np.bincount(side.values, minlength=len(classes)).repeat(levels))
            values.append(np.bincount(linked, links.weights, len(classes)).repeat(levels))
        return cls(np.concatenate(keys), np.concatenate(values, dtype=np.float32))

    @classmethod
    def total(cls, parts: Iterable["Counts"]) -> Self:
        """Add counts up in their order, holding little more than the result at a time."""
        table, found = np.zeros(1, SLOT), [NO_COUNTS.keys]
        for part in parts:
            if (size := slots_for(sum(map(len, found)) + len(part.keys))) > len(table):
                values = look_up(table, keys := np.concatenate(found))
                table = np.zeros(size, SLOT)
                found = [add_to(table, keys, values)]
            found.append(add_to(table, *part))
        return cls(keys := np.concatenate(found), look_up(table, keys))

    def pruned(self) -> "Counts":
        return Counts(*(column[self.values >= _NEGLIGIBLE] for column in self))

    def to_arrow(self) -> pa.Table:
        return pa.table(list(self), schema=ALIGNER_SCHEMA)

    @classmethod
    def from_arrow(cls, table: pa.Table) -> Self:
        return cls(np.array(table["key"], np.int64), np.array(table["count"], np.float32))


NO_COUNTS = Counts(*NO_LINKS)
