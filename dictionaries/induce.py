"""Inducing dictionary entries from a parallel corpus, by co-occurrence and competitive linking.

The method is Melamed's (2000), over stems, so that the forms of a word pool their counts.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cemat.common.integer_map import sorted_distinct
from cemat.common.ragged import Array, Ragged
from cemat.dictionaries.forms import forms, hashes, stems
from cemat.dictionaries.matching import PairMatcher, factorize, one_to_one, row_groups

# Longer rows say little about any one word, and cost the square of their length.
LONGEST_ROW = 80
# Dunning's G² that two unrelated stems reach about once in 100,000 times.
_MIN_ASSOCIATION = 20.0
_RIVALS = 5
_MIN_LINKS = 3
# A pair must be linked in this share of the rows that hold both stems, and have this share of all
# the links of either stem.
_MIN_WON, _MIN_SHARE = 0.6, 0.2
_DISTANCE_PENALTY = 2.0
_PAIRS_AT_ONCE = 2**22
LETTERS = r"^\pL[\pL\pM\x{200c}\x{200d}]*$"


class Tokens(NamedTuple):
    """One side of a parallel corpus. The values of `lines` index `words`."""

    language: str
    words: pa.StringArray
    lines: Ragged


class Associations(NamedTuple):
    """Pairs of stems, each with the number of rows that hold both and its G² score."""

    source: Array
    target: Array
    together: Array
    score: Array


def induce_entries(source: Tokens, target: Tokens) -> list[tuple[str, str]]:
    """Induce a dictionary from a parallel corpus, as sorted pairs of lower-case words."""
    source, target = _lower_case(source), _lower_case(target)
    stem_lines = _stem_numbers(source), _stem_numbers(target)
    found = associations(*stem_lines)
    i, j, pair = competitive_linking(*stem_lines, found)
    is_kept = _trusted(found, np.bincount(pair, minlength=len(found.score)))[pair]
    words = source.lines.values[i[is_kept]], target.lines.values[j[is_kept]]
    chosen = _commonest_forms(*words, pair[is_kept])
    columns = (s.words.take(w[chosen]) for s, w in zip((source, target), words, strict=True))
    entries = set(zip(*(column.to_pylist() for column in columns), strict=True))
    return sorted(entry for entry in entries if entry[0] != entry[1])


def _lower_case(side: Tokens) -> Tokens:
    """Lower-case the words, and drop those that are not all letters.

    Numbers and punctuation need no entries, since they are linked by their spelling.
    """
    is_word = pc.match_substring_regex(side.words, LETTERS).to_numpy(zero_copy_only=False)
    lower, lines = pc.utf8_lower(side.words).dictionary_encode(), side.lines
    lines = lines.filter(is_word[lines.values])
    numbers = lower.indices.to_numpy().astype(np.int64)
    return Tokens(side.language, lower.dictionary, lines.with_values(numbers[lines.values]))


def _stem_numbers(side: Tokens) -> Ragged:
    numbers, _ = factorize(hashes(stems(forms(side.words, side.language), side.language))[0])
    return side.lines.with_values(numbers.astype(np.int64)[side.lines.values])


def _distinct_by(first: Array, second: Array, count: int) -> Ragged:
    """Group the distinct values of `second` into `count` rows, by the row numbers in `first`."""
    return Ragged.from_pairs(first, second, count, sorted_distinct)


def associations(source: Ragged, target: Ragged) -> Associations:
    """Find, for each source stem, the few target stems that most strongly co-occur with it."""
    rows_of = _distinct_by(source.values, source.rows, source.values.max(initial=0) + 1)
    stems_of = _distinct_by(target.rows, target.values, len(target))
    source_rows, target_rows = rows_of.lengths, np.bincount(stems_of.values)
    common = np.flatnonzero(source_rows >= _MIN_LINKS)
    work = rows_of.with_values(stems_of.lengths[rows_of.values]).sums()[common].cumsum()
    parts = []
    for some in np.split(common, np.flatnonzero(np.diff(work // _PAIRS_AT_ONCE)) + 1):
        met = rows_of.take(some).expand(stems_of)
        pairs, together = np.unique(some[met.rows] << 32 | met.values, return_counts=True)
        pairs, together = pairs[together >= _MIN_LINKS], together[together >= _MIN_LINKS]
        s, t = pairs >> 32, pairs & 0xFFFFFFFF
        score = log_likelihood_ratio(together, source_rows[s], target_rows[t], len(source))
        strong = np.flatnonzero(score >= _MIN_ASSOCIATION)
        order = strong[np.lexsort((-score[strong], s[strong]))]
        best = order[np.arange(len(order)) - s[order].searchsorted(s[order]) < _RIVALS]
        parts.append((s[best], t[best], together[best], score[best]))
    return Associations(*map(np.concatenate, zip(*parts, strict=True)))


def log_likelihood_ratio(together: Array, first: Array, second: Array, rows: int) -> Array:
    """Return Dunning's G² for pairs of stems, or 0 where they co-occur no more than by chance.

    first, second, together: how many of the `rows` hold the one stem, the other, and both.
    """

    def entropy(*counts: Array | int) -> Array:
        total: Array = np.add.reduce([n * np.log(np.maximum(n, 1)) for n in counts])
        return total

    cells = together, first - together, second - together, rows - first - second + together
    margins = entropy(first, rows - first, second, rows - second)
    ratio = 2 * (entropy(*cells) - margins + entropy(rows))
    return np.where(together * rows > first * second, ratio, 0)


def competitive_linking(
    source: Ragged, target: Ragged, found: Associations
) -> tuple[Array, Array, Array]:
    """Link the words of each row one to one, the strongest association first.

    Returns the indices of each link's source word, target word and association. A word that merely
    co-occurs with another's translation loses to that word.
    """
    keys = np.arange(source.values.max(initial=0) + 1), np.arange(target.values.max(initial=0) + 1)
    join, links = PairMatcher(keys, (found.source, found.target)), []
    source_start = target_start = 0
    for left, right in row_groups(source, target):
        i, j, pair = join(left, right)
        distance = np.abs(_relative_places(left)[i] - _relative_places(right)[j])
        order = (_DISTANCE_PENALTY * distance - np.log(found.score[pair])).argsort(kind="stable")
        won = order[one_to_one(i[order], j[order])]
        links.append((i[won] + source_start, j[won] + target_start, pair[won]))
        source_start = source_start + len(left.values)
        target_start = target_start + len(right.values)
    i, j, pair = map(np.concatenate, zip(*links, strict=True))
    return i, j, pair


def _relative_places(lines: Ragged) -> Array:
    places: Array = (lines.positions + 0.5) / lines.lengths[lines.rows]
    return places


def _trusted(found: Associations, links: Array) -> Array:
    """Say whether each association won enough `links` to become an entry."""
    totals = (np.bincount(stem, links)[stem] for stem in (found.source, found.target))
    needed = np.maximum(_MIN_WON * found.together, _MIN_SHARE * np.minimum(*totals))
    is_trusted: Array = links >= np.maximum(needed, _MIN_LINKS)
    return is_trusted


def _commonest_forms(source: Array, target: Array, pair: Array) -> Array:
    """Choose the links that become entries, and return their indices.

    For each word and each association of its stem, the link with its commonest partner is chosen.
    """
    _, first, counts = np.unique(source << 32 | target, return_index=True, return_counts=True)
    first = first[(-counts).argsort(kind="stable")]
    codes = (words[first] << 32 | pair[first] for words in (source, target))
    return np.concatenate([first[np.unique(code, return_index=True)[1]] for code in codes])
