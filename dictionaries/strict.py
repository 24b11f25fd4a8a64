"""Strict links: the dictionaries' own word pairs and nothing else, for reproducing the paper."""

import numpy as np

from cemat.dictionaries.matching import in_parts, listed_together, numbered, one_to_one
from cemat.dictionaries.word_pairs import Pairs
from cemat.schemas.ragged import Ragged


def align_strictly(source: Ragged, target: Ragged, pairs: Pairs) -> Ragged:
    """Link whole words one to one, ignoring case, the nearest to the diagonal first.

    source, target: each sentence's word keys. pairs: what `WordPairs.by_key` returns.
    Returns each sentence's links, ordered by source word, in the fields of `rows.LINK`.
    """
    return Ragged.concatenate([_align_part(*part, pairs) for part in in_parts(source, target)])


def _align_part(source: Ragged, target: Ragged, pairs: Pairs) -> Ragged:
    (source_numbers, source_keys), (target_numbers, target_keys) = (
        numbered(side.values) for side in (source, target)
    )
    source_word, target_word, pair = listed_together(
        source.with_values(source_numbers),
        target.with_values(target_numbers),
        (source_keys, target_keys),
        (pairs.src, pairs.tgt),
    )
    row = source.rows[source_word]
    i, j = source_word - source.offsets[row], target_word - target.offsets[row]
    distance = np.abs((i + 0.5) / source.lengths[row] - (j + 0.5) / target.lengths[row])
    order = np.lexsort((target_word, source_word, distance))
    taken = np.sort(order[one_to_one(source_word[order], target_word[order])])
    links = np.stack([i, i + 1, j, j + 1, pairs.origin[pair]], axis=1)
    return Ragged.from_rows(links[taken], row[taken], len(source))
