"""A table of counts by 64-bit key, which compiled code can look up."""

import numpy as np

from cemat.common.compiled import compiled
from cemat.common.ragged import Array

# A slot has 32 bits of its key, and its place stands for more of them. An empty one's mark is 0.
SLOT = np.dtype([("mark", np.uint32), ("count", np.float32)])
_MIXER = np.uint64(0x9E3779B97F4A7C15)


@compiled
def _first_slot(table: Array, key: int) -> tuple[int, int]:
    """Return the slot at which the search for a key begins, and the key's mark."""
    mixed, last = np.uint64(key) * _MIXER, np.uint64(len(table) - 1)
    slot, mark = (mixed >> np.uint64(36)) & last, np.uint32(mixed ^ (mixed >> np.uint64(32))) | 1
    return slot, mark  # type: ignore[return-value]


@compiled
def _find(table: Array, key: int) -> tuple[int, int]:
    """Return the slot that has a key or is free for it, and the key's mark."""
    slot, mark = _first_slot(table, key)
    while table[slot]["mark"] != mark and table[slot]["mark"]:
        slot = (slot + np.uint64(1)) & np.uint64(len(table) - 1)  # type: ignore[assignment]
    return slot, mark


@compiled
def count_of(table: Array, key: int) -> float:
    """Return a key's count, or 0."""
    count: float = table[_find(table, key)[0]]["count"]
    return count


@compiled
def _fill(table: Array, keys: Array, counts: Array, is_first: Array) -> None:
    for n in range(len(keys)):
        slot, mark = _find(table, keys[n])
        is_first[n] = table[slot]["mark"] == 0
        table[slot]["mark"] = mark
        table[slot]["count"] += counts[n]


@compiled
def counts_of(table: Array, keys: Array) -> Array:
    """Return the `count_of` each key of a contiguous array.

    Most are in their first slots. Those are read without a branch, so the waits for them overlap.
    """
    counts, later = np.empty(len(keys), np.float32), np.empty(len(keys) + 1, np.uint64)
    waiting = np.uint64(0)
    for n in range(np.uint64(len(keys))):
        slot, mark = _first_slot(table, keys[n])
        counts[n], later[waiting] = table[slot]["count"], n
        waiting += np.uint64((table[slot]["mark"] != mark) & (table[slot]["mark"] != 0))
    for n in later[:waiting]:
        counts[n] = count_of(table, keys[n])
    return counts


@compiled
def _bit(sieve: Array, key: int) -> tuple[int, int]:
    """Return the word of a sieve that a key has its two bits in, and those bits."""
    mixed, one, low = np.uint64(key) * _MIXER, np.uint64(1), np.uint64(63)
    bits = one << (mixed >> np.uint64(58)) | one << (mixed >> np.uint64(52) & low)
    return mixed >> np.uint64(24) & np.uint64(len(sieve) - 1), bits  # type: ignore[return-value]


@compiled
def may_have(sieve: Array, key: int) -> bool:
    """Return True for each key that the sieve was made of, and for few others."""
    word, bits = _bit(sieve, key)
    return bool(sieve[word] & bits == bits)


@compiled
def fill_sieve(sieve: Array, keys: Array) -> Array:
    """Make a Bloom filter of zeros whose number is a power of two. It fits a processor's cache."""
    for key in keys:
        word, bits = _bit(sieve, key)
        sieve[word] |= bits
    return sieve


def make_table(keys: Array, counts: Array) -> tuple[Array, Array]:
    """Return the table with the sum of each key's counts, and the distinct keys."""
    table = np.zeros(slots_for(len(keys)), SLOT)
    return table, add_to(table, keys, counts)


def slots_for(keys: int) -> int:
    """Return the size of a table with room for so many keys."""
    return 1 << int(1.6 * keys + 1).bit_length()


def add_to(table: Array, keys: Array, counts: Array) -> Array:
    """Add counts to a table that has room for them, and return the keys that were new to it."""
    _fill(table, keys, counts, is_first := np.empty(len(keys), bool))
    new: Array = keys[is_first]
    return new


def look_up(table: Array, keys: Array) -> Array:
    """Return the count of each key, or 0."""
    return counts_of(table, np.ascontiguousarray(keys))
