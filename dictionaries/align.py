"""Word links for a block of sentence pairs, by position, from the dictionaries."""

import numpy as np
import pyarrow as pa

from cemat.dictionaries.word_pairs import Pairs
from cemat.schemas.integer_map import IntegerMap
from cemat.schemas.ragged import Array, Ragged

# A longer row gets no links: its candidates can number the square of its length.
_MAX_WORDS = 1_000


def align_words(source: Ragged, target: Ragged, pairs: Pairs) -> Ragged:
    """Link whole words one to one, ignoring case, the nearest to the diagonal first.

    source, target: each sentence's word keys. pairs: what `WordPairs.by_key` returns.
    Returns each sentence's links, ordered by source word, in the fields of `rows.LINK`.
    """
    is_short = np.maximum(source.lengths, target.lengths) <= _MAX_WORDS
    if not is_short.all():
        source, target = (side.filter(is_short[side.rows]) for side in (source, target))
    source_word, target_word, pair = _candidates(source, target, pairs)
    row = source.rows[source_word]
    i, j = source_word - source.offsets[row], target_word - target.offsets[row]
    distance = np.abs((i + 0.5) / source.lengths[row] - (j + 0.5) / target.lengths[row])
    # Most candidates have no rival for either word, and need no sorting.
    is_sole = (np.bincount(source_word)[source_word] == 1) & (
        np.bincount(target_word)[target_word] == 1
    )
    rivals = np.flatnonzero(~is_sole)
    order = rivals[np.lexsort((target_word[rivals], source_word[rivals], distance[rivals]))]
    is_sole[order[one_to_one(source_word[order], target_word[order])]] = True
    links = np.stack([i, i + 1, j, j + 1, pairs.origin[pair]], axis=1)[is_sole]
    return Ragged.from_rows(links, row[is_sole], len(source))


def _candidates(source: Ragged, target: Ragged, pairs: Pairs) -> tuple[Array, Array, Array]:
    """The places of each two words of a row that are listed, and of their pair; by source word."""
    # Only pairs whose target word is in the block can match, and few are.
    target_numbers, target_keys = _numbered(target.values)
    wanted = IntegerMap(target_keys)(pairs.tgt)
    source_numbers, source_keys = _numbered(source.values)
    having = IntegerMap(source_keys)(pairs.src)
    usable = np.flatnonzero((wanted >= 0) & (having >= 0))
    usable = usable[having[usable].argsort(kind="stable")]
    options = Ragged.from_rows(usable, having[usable], len(source_keys)).take(source_numbers)
    source_word = options.rows

    present = target.rows << 32 | target_numbers
    by_word = present.argsort(kind="stable")
    starts = np.flatnonzero(np.diff(present[by_word], prepend=-1))
    places = Ragged(by_word, np.append(starts, len(by_word)))
    found = IntegerMap(present[by_word[starts]])(
        source.rows[source_word] << 32 | wanted[options.values]
    )
    hits = np.flatnonzero(found >= 0)
    matched = places.take(found[hits])
    hits = hits[matched.rows]
    return source_word[hits], matched.values, options.values[hits]


def _numbered(keys: Array) -> tuple[Array, Array]:
    encoded = pa.array(keys).dictionary_encode()
    return encoded.indices.to_numpy(), encoded.dictionary.to_numpy()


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
