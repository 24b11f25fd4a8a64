"""Word links for a block of sentence pairs, by position, from the dictionaries."""

import numpy as np
import pyarrow as pa

from cemat.dictionaries.word_pairs import join
from cemat.schemas.ragged import Array, Ragged


def align_words(source: Ragged, target: Ragged, pairs: pa.Table) -> Ragged:
    """Link whole words one to one, ignoring case, the nearest to the diagonal first.

    source, target: each sentence's word keys. pairs: what `WordPairs.between` returns.
    Returns each sentence's links, ordered by source word, in the fields of `rows.LINK`.
    """
    found = join(join(_places(source, "src"), pairs, "src"), _places(target, "tgt"), "row", "tgt")
    row, i, j, origin = (found[name].to_numpy() for name in ("row", "src_at", "tgt_at", "origin"))
    distance = np.abs((i + 0.5) / source.lengths[row] - (j + 0.5) / target.lengths[row])
    source_word, target_word = source.offsets[row] + i, target.offsets[row] + j
    order = np.lexsort((j, i, distance))
    chosen = order[one_to_one(source_word[order], target_word[order])]
    chosen = chosen[source_word[chosen].argsort()]
    links = np.stack([i, i + 1, j, j + 1, origin], axis=1)[chosen]
    return Ragged.from_rows(links, row[chosen], len(source))


def _places(keys: Ragged, side: str) -> pa.Table:
    return pa.table({"row": keys.rows, f"{side}_at": keys.positions, side: keys.values})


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
    first = np.zeros(len(words), bool)
    first[np.unique(words, return_index=True)[1]] = True
    return first
