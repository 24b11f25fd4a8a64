"""Finding equal values within the rows of a block, and choosing among them one to one."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from cemat.schemas.integer_map import IntegerMap
from cemat.schemas.ragged import Array, Ragged

# A longer row gets no links: its candidates can number the square of its length.
MAX_WORDS = 1_000
_WORD_PAIRS_AT_ONCE = 2**21
_SIEVE_BITS = 8


def in_parts(source: Ragged, target: Ragged) -> Iterator[tuple[Ragged, Ragged]]:
    """The rows, few enough at a time to bound their candidates. Too long a row is emptied."""
    is_short = np.maximum(source.lengths, target.lengths) <= MAX_WORDS
    if not is_short.all():
        source, target = source.filter(is_short[source.rows]), target.filter(is_short[target.rows])
    part = (source.lengths * target.lengths).cumsum() // _WORD_PAIRS_AT_ONCE
    for rows in np.split(np.arange(len(source)), np.flatnonzero(np.diff(part)) + 1):
        yield source.take(rows), target.take(rows)


def numbered(keys: Array) -> tuple[Array, Array]:
    """Each key's number among the distinct keys, and those."""
    encoded = pa.array(keys).dictionary_encode()
    return encoded.indices.to_numpy(), encoded.dictionary.to_numpy()


def find_in_rows(
    rows: Array, wanted: Array, among: Ragged, most: int = MAX_WORDS
) -> tuple[Array, Array]:
    """Each k, with each place in `among.values` where row `rows[k]` holds `wanted[k]`.

    A value that a row holds more than `most` times is not found.
    The values are numbers from 0. A sieve on their low bits turns most of the misses away.
    """
    own_rows, low = among.rows, 2**_SIEVE_BITS - 1
    sieve = np.zeros(len(among) << _SIEVE_BITS, bool)
    sieve[own_rows << _SIEVE_BITS | among.values & low] = True
    asked = np.flatnonzero(sieve.take(rows << _SIEVE_BITS | wanted & low))
    count, width = (
        int(max(among.values.max(initial=0), wanted.max(initial=0))) + 1,
        2 ** _bits(among),
    )
    present = np.sort((own_rows * count + among.values) * width + among.positions)
    first = (rows.take(asked) * count + wanted.take(asked)) * width
    start = present.searchsorted(first)
    times = present.searchsorted(first + width) - start
    found = Ragged.from_lengths(asked, np.where(times <= most, times, 0))
    hits = found.rows
    asked, places = asked.take(hits), start.take(hits) + np.arange(len(hits)) - found.offsets[hits]
    return asked, among.offsets.take(rows.take(asked)) + (present.take(places) & width - 1)


def _bits(rows: Ragged) -> int:
    return int(rows.lengths.max(initial=0)).bit_length()


def listed_together(
    source: Ragged,
    target: Ragged,
    keys: tuple[Array, Array],
    pairs: tuple[Array, Array],
    most: int = MAX_WORDS,
) -> tuple[Array, Array, Array]:
    """The places of each two words of a row whose keys are a pair, and the place of that pair.

    The values of `source` and `target` index `keys[0]` and `keys[1]`.
    """
    (source_class, source_keys), (target_class, target_keys) = map(numbered, keys)
    usable = np.flatnonzero((having := IntegerMap(source_keys)(pairs[0])) >= 0)
    wanted = IntegerMap(target_keys)(pairs[1].take(usable))
    usable, wanted = usable[wanted >= 0], wanted[wanted >= 0]
    order = having[usable].argsort(kind="stable")
    table = Ragged.from_rows(order, having[usable[order]], len(source_keys))
    options = table.take(source_class.take(source.values))
    option, target_word = find_in_rows(
        source.rows.repeat(options.lengths),
        wanted.take(options.values),
        target.with_values(target_class.take(target.values)),
        most,
    )
    return options.rows.take(option), target_word, usable.take(options.values.take(option))


def one_to_one(left: Array, right: Array) -> Array:
    """Take the candidates (left[k], right[k]) in order, skipping any whose word is taken.

    Returns True for those taken. A candidate that comes first for both of its words is sure
    to be taken, so each round settles all of those at once.
    """
    taken = np.zeros(len(left), bool)
    undecided = np.arange(len(left))
    while len(undecided):
        sides = left[undecided], right[undecided]
        first = _comes_first(sides[0]) & _comes_first(sides[1])
        taken[undecided[first]] = True
        blocked = np.isin(sides[0], sides[0][first]) | np.isin(sides[1], sides[1][first])
        undecided = undecided[~blocked]
    return taken


def _comes_first(words: Array) -> Array:
    places = np.arange(len(words))
    first = np.full(words.max() + 1, len(words))
    np.minimum.at(first, words, places)
    is_first: Array = first[words] == places
    return is_first
