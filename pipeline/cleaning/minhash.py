"""Finding near-duplicates by MinHash (Broder, 1997).

Rows that agree on a band of their signatures are candidates. A sketch with one bit of each hash
(Li and König, 2010) then estimates how similar they are, so that no text needs to be shuffled.
"""

import math
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from cemat.common.compiled import compiled
from cemat.common.ragged import Array
from cemat.pipeline.cleaning.duplicates import BANDS, SKETCH_BITS
from cemat.pipeline.cleaning.letters import letters
from cemat.text.words import strings

_SHINGLE, _ROWS_AT_ONCE = 4, 4_096
# How often one band agrees, for rows that are just similar enough. Some band then does in 94%.
_BAND_AGREES = 0.3
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def _odd_numbers(count: int) -> Array:
    """Return fixed, well-mixed odd uint64s."""
    mixed = np.arange(1, count + 1, dtype=np.uint64) * _MIXER
    mixed = (mixed ^ mixed >> np.uint64(31)) * np.uint64(0xBF58476D1CE4E5B9)
    odd: Array = mixed ^ mixed >> np.uint64(29) | np.uint64(1)
    return odd


_FACTORS = _odd_numbers(SKETCH_BITS)


@compiled
def _lower_to_minima(codes: Array, ends: Array, salt: int, factors: Array, minima: Array) -> None:
    """Lower each row's `minima` to those of its shingles. A short row is one shingle."""
    start = 0
    for row in range(len(ends)):
        own = minima[row]
        for first in range(start, max(start + 1, ends[row] - _SHINGLE + 1)):
            mixed = np.uint64(salt)
            for at in range(first, min(first + _SHINGLE, ends[row])):
                mixed = (mixed ^ codes[at]) * _MIXER
                mixed ^= mixed >> np.uint64(32)
            shingle = np.uint32(mixed)
            for n in range(len(factors)):
                own[n] = min(own[n], np.uint32(shingle * factors[n]))
        start = ends[row]


def signatures(sides: Sequence[Sequence[str]]) -> Array:
    """Return each row's least value of every hash, over the runs of letters of all its sides.

    Case, spaces, digits and punctuation do not count, but in a side that has nothing else.
    """
    minima = np.full((len(sides[0]), SKETCH_BITS), 2**32 - 1, np.uint32)
    for salt, side in enumerate(sides, 1):
        texts = [letters(line).casefold() or line for line in side]
        codes = np.frombuffer("".join(texts).encode("utf-32-le"), np.uint32)
        ends = np.cumsum(list(map(len, texts)))
        _lower_to_minima(codes, ends, salt << 32, _FACTORS.astype(np.uint32), minima)
    return minima


def bands_and_sketches(
    sides: Sequence[pa.StringArray], min_similarity: float
) -> tuple[Array, Array]:
    """Return the rows' bands as uint64 [rows, BANDS], and their sketches as uint64 [rows, 4].

    The last band is the whole signature, so rows with the same letters always meet.
    """
    width = max(1, int(math.log(_BAND_AGREES) / math.log(min(min_similarity, 0.96))))
    bands = np.empty((len(sides[0]), BANDS), np.uint64)
    sketches = np.empty((len(bands), SKETCH_BITS // 64), np.uint64)
    for start in range(0, len(bands), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        mixed = signatures([strings(side[rows]) for side in sides]) * _FACTORS
        mixed = (mixed ^ mixed >> np.uint64(32)) * _MIXER
        bands[rows, :-1] = mixed[:, : (BANDS - 1) * width].reshape(-1, BANDS - 1, width).sum(2)
        bands[rows, -1] = mixed.sum(axis=1)
        sketches[rows] = np.packbits(mixed >= 2**63, axis=1).view(np.uint64)
    return bands, sketches
