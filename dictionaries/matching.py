"""Finding matching words within the rows of a shard, and choosing among them one to one."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import pyarrow as pa

from cemat.common.integer_map import IntegerMap
from cemat.common.ragged import Array, Ragged

# A longer row gets no links: its candidates can number the square of its length.
MAX_WORDS = 1_000
_WORD_PAIRS_AT_ONCE = 2**21
_SLOT_BITS = 8


def row_groups(
    source: Ragged, target: Ragged, word_pairs: int = 0
) -> Iterator[tuple[Ragged, Ragged]]:
    """Yield the rows in groups small enough to bound the number of their candidates.

    A row with more than `MAX_WORDS` words on either side is emptied.
    """
    is_short = np.maximum(source.lengths, target.lengths) <= MAX_WORDS
    if not is_short.all():
        source, target = source.filter(is_short[source.rows]), target.filter(is_short[target.rows])
    part = (source.lengths * target.lengths + 2**_SLOT_BITS).cumsum() // (
        word_pairs or _WORD_PAIRS_AT_ONCE
    )
    for rows in pairwise([0, *np.flatnonzero(np.diff(part)) + 1, len(source)]):
        yield source.slice(*rows), target.slice(*rows)


def factorize(keys: Array) -> tuple[Array, Array]:
    """Number the distinct keys, and return each key's number and the distinct keys."""
    encoded = pa.array(keys).dictionary_encode()
    return encoded.indices.to_numpy(), encoded.dictionary.to_numpy()


def find_in_rows(rows: Array, wanted: Array, among: Ragged) -> tuple[Array, Array]:
    """Find every occurrence of each value `wanted[k]` in row `rows[k]` of `among`.

    Returns the k of each occurrence, and its index in `among.values`. Each row becomes a small hash
    table, whose slots are chosen by the values' low bits.
    """
    low = 2**_SLOT_BITS - 1
    table, contents = _slot_table(among.rows << _SLOT_BITS | among.values & low, len(among))
    filled = table.take(rows << _SLOT_BITS | wanted & low)
    asked = np.flatnonzero(filled > 0)
    found, owners = contents.gather(filled.take(asked).astype(np.int64))
    asked = asked.take(owners)
    equal = np.flatnonzero(among.values.take(found) == wanted.take(asked))
    return asked.take(equal), found.take(equal)


def _slot_table(slots: Array, rows: int) -> tuple[Array, Ragged]:
    """Group values by their slots, and return each slot's group and each group's values.

    Group 0 is empty.
    """
    ordered = np.sort(slots << 32 | np.arange(len(slots)))
    slots = ordered >> 32
    lasts = np.flatnonzero(slots != np.append(slots[1:], -1))
    table = np.zeros(rows << _SLOT_BITS, np.int32)
    table[slots.take(lasts)] = np.arange(1, len(lasts) + 1, dtype=np.int32)
    return table, Ragged(ordered & 0xFFFFFFFF, np.concatenate([[0, 0], lasts + 1]))


def _usable(lines: Ragged, classes: Array) -> tuple[Array, Ragged]:
    """Return the indices of the words whose class is not -1, and those classes by row."""
    found = classes.take(lines.values)
    places = np.flatnonzero(found >= 0)
    return places, Ragged(found.take(places), places.searchsorted(lines.offsets))


def _only(classes: Array, kept: Array) -> Array:
    """Replace with -1 each class that is not among `kept`."""
    return np.where(np.isin(classes, kept, kind="table"), classes, np.int64(-1))


class KeyMatcher:
    """A search for the source and target words in one row that have the same key.

    keys: for each side, the key of each distinct word.
    """

    def __init__(self, keys: tuple[Array, Array]) -> None:
        source, target = np.split(factorize(np.concatenate(keys))[0], [len(keys[0])])
        self._classes = _only(source, target), _only(target, source)

    def __call__(self, source: Ragged, target: Ragged) -> tuple[Array, Array]:
        """Return the indices of each match's source word and target word, in source order."""
        (ours, wanted), (theirs, among) = map(_usable, (source, target), self._classes)
        asked, found = find_in_rows(wanted.rows, wanted.values, among)
        return ours.take(asked), theirs.take(found)


class PairMatcher:
    """A search for the source and target words in one row whose keys form a listed pair.

    keys: for each side, the key of each distinct word.
    pairs: the source keys and the target keys of the listed pairs.
    """

    def __init__(self, keys: tuple[Array, Array], pairs: tuple[Array, Array]) -> None:
        (source_class, source_keys), (target_class, target_keys) = map(factorize, keys)
        usable = np.flatnonzero((having := IntegerMap(source_keys)(pairs[0])) >= 0)
        wanted = IntegerMap(target_keys)(pairs[1].take(usable))
        self._pairs, self._wanted = usable[wanted >= 0], wanted[wanted >= 0]
        having = having.take(self._pairs)
        self._options = Ragged.from_pairs(having, np.arange(len(having)), len(source_keys))
        self._classes = _only(source_class, having), _only(target_class, self._wanted)

    def __call__(self, source: Ragged, target: Ragged) -> tuple[Array, Array, Array]:
        """Return the indices of each match's source word, target word and pair, in source order."""
        (ours, having), (theirs, among) = map(_usable, (source, target), self._classes)
        options, owners = self._options.gather(having.values)
        asked, found = find_in_rows(having.rows.take(owners), self._wanted.take(options), among)
        pairs = self._pairs.take(options.take(asked))
        return ours.take(owners.take(asked)), theirs.take(found), pairs


def unrivalled(source_words: Array, target_words: Array) -> Array:
    """Say whether each candidate is the only one for both its source word and its target word."""
    sources, targets = (np.bincount(words).take(words) for words in (source_words, target_words))
    is_sole: Array = sources + targets == 2
    return is_sole


def one_to_one(left: Array, right: Array) -> Array:
    """Choose candidates (left[k], right[k]) greedily in order, using each word at most once.

    Returns True for those taken. A candidate that comes first for both of its words is sure
    to be taken, so each round settles all of those at once.
    """
    taken = np.zeros(len(left), bool)
    undecided = np.arange(len(left))
    while len(undecided):
        first = np.flatnonzero(_comes_first(left) & _comes_first(right))
        taken[undecided.take(first)] = True
        rest = np.flatnonzero(is_free(left, left.take(first)) & is_free(right, right.take(first)))
        undecided, left, right = undecided.take(rest), left.take(rest), right.take(rest)
    return taken


def is_free(words: Array, taken: Array) -> Array:
    """Say whether each of `words` is absent from `taken`, which must be a subset of them."""
    free = np.ones(words.max(initial=0) + 1, bool)
    free[taken] = False
    return free.take(words)


def _comes_first(words: Array) -> Array:
    """Say whether each value is the first occurrence of its word."""
    places = np.arange(len(words))
    first = np.empty(words.max() + 1, np.int64)
    first[words] = len(words)
    np.minimum.at(first, words, places)
    is_first: Array = first.take(words) == places
    return is_first
