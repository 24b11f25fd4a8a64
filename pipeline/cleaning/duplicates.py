"""Hashing rows, and finding the duplicates among them."""

import unicodedata
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from cemat.common.integer_map import sorted_distinct
from cemat.common.ragged import Array
from cemat.text.normalize import change_matching, unescape
from cemat.text.words import strings

BANDS, SKETCH_BITS = 9, 256
_TEMPLATE_ROWS = 10
# Spacing other than one ASCII space between words.
_ODD_SPACING = r"^ | $|  |[\x{a0}\x{1680}\x{2000}-\x{200a}\x{2028}\x{2029}\x{202f}\x{205f}\x{3000}]"


def comparable(lines: pa.StringArray, is_raw: bool) -> pa.StringArray:
    """Return normalized lines in the form in which they are compared.

    Words are separated by single spaces. Unless `is_raw`, Moses' escapes and BPE's marks are undone
    too.
    """
    if not is_raw:
        composed = (unicodedata.normalize("NFC", line) for line in strings(unescape(lines)))
        lines = pa.array(composed, pa.string())
    return change_matching(lines, _ODD_SPACING, lambda line: " ".join(line.split()))


def _bytes(lines: pa.StringArray) -> list[bytes]:
    encoded: list[bytes] = lines.cast(pa.binary()).to_numpy(zero_copy_only=False).tolist()
    return encoded


def row_hashes(sides: Sequence[pa.StringArray]) -> bytes:
    """Hash each row to 16 bytes, and return the hashes end to end.

    Among a billion rows, the odds that two collide are under 1 in 10^20.
    """
    rows = pc.binary_join_element_wise(*sides, "\n")
    return b"".join(map(xxhash.xxh3_128_digest, _bytes(rows)))


def as_uint64_pairs(hashes: bytes | bytearray) -> Array:
    """View the bytes from `row_hashes` as uint64 [rows, 2]."""
    return np.frombuffer(hashes, np.uint64).reshape(-1, 2)


def duplicate_indices(hashes: Array) -> Array:
    """Return the indices of the rows that equal an earlier one.

    hashes: uint64 [rows, 2].
    """
    # Sorting one half is several times as fast, and leaves few rows to compare in full.
    order = hashes[:, 0].argsort()
    is_tied = np.diff(hashes[order, 0]) == 0
    suspects = sorted_distinct(np.append(order[1:][is_tied], order[:-1][is_tied]))
    order = suspects[np.lexsort(hashes[suspects].T)]
    later: Array = order[1:][(hashes[order[1:]] == hashes[order[:-1]]).all(axis=1)]
    return later


def is_in_sorted(hashes: Array, ordered: Array) -> Array:
    """Return True for each hash that is in the sorted array `ordered`."""
    if not len(ordered):
        return np.zeros(len(hashes), bool)
    is_present: Array = ordered.take(ordered.searchsorted(hashes), mode="clip") == hashes
    return is_present


def _similarity(sketches: Array, others: Array) -> Array:
    """Two sketches agree where their hashes' minima do, and by chance in half of the other bits."""
    similarity: Array = 1 - 2 * np.bitwise_count(sketches ^ others).sum(axis=1) / SKETCH_BITS
    return similarity


def similar_rows(records: Array, tests: Array, min_similarity: float) -> Array:
    """Return the rows that are so similar to a test row with the same band, given their records.

    A test row that many resemble is made from a template, which it is fair to learn.
    """
    tests = tests[tests["band"].argsort(kind="stable")]
    met = tests.take(tests["band"].searchsorted(records["band"]), mode="clip")
    is_close = _similarity(records["sketch"], met["sketch"]) >= min_similarity
    pairs = np.stack([records["row"], met["row"]])[:, (met["band"] == records["band"]) & is_close]
    rows, test_rows = np.unique(pairs, axis=1)
    similar: Array = rows[np.bincount(test_rows)[test_rows] <= _TEMPLATE_ROWS]
    return similar


def near_duplicate_indices(bands: Array, sketches: Array, min_similarity: float) -> Array:
    """Return the indices of the rows that are so similar to the first one with the same band."""
    order = bands.argsort(kind="stable")
    is_first = np.append(True, np.diff(bands[order]) != 0)[: len(order)]
    later, first = order[~is_first], order[is_first][is_first.cumsum() - 1][~is_first]
    similar: Array = later[_similarity(sketches[later], sketches[first]) >= min_similarity]
    return similar
