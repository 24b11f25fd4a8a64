"""The word aligner's counts, as the sentence aligner learns them and looks them up."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from cemat.common.compiled import compiled
from cemat.common.integer_map import IntegerMap, sorted_distinct
from cemat.common.ragged import Array
from cemat.dictionaries.candidates import EntryIndex
from cemat.dictionaries.pair_texts import Pair
from cemat.dictionaries.sentences.groups import Groups, members
from cemat.dictionaries.sentences.side import Side, salted
from cemat.dictionaries.statistical.bitext import LEVELS, Bitext, batches
from cemat.dictionaries.statistical.counts import LINKED, NO_COUNTS, PAIR_FACTOR, Counts, SoftLinks
from cemat.dictionaries.statistical.table import count_of, fill_sieve, look_up, make_table, may_have
from cemat.dictionaries.statistical.training import ROUNDS, expectation_maximization, is_short
from cemat.dictionaries.word_pairs import WordPairs
from cemat.text.word_spans import find_words
from cemat.text.words import Words

MOST_PAIRS = ROUNDS[0]
# An entry of a word list is worth this many links.
_LISTED = 2.0
# Two classes are translations if they have this many links, and this share of those of each.
_MIN_LINKS, _MIN_SHARE, _MOST_CLASSES = 1.3, 0.15, 2**14
_NO_ROWS = np.empty(0, np.int64)


class LinkTables:
    """Counts of links, and the part of them that each of the documents' own pairs gave.

    own: counts whose keys are `salted` with their pair's number, from 1.
    sentences, pairs: each side's hashes of the sentences in those pairs, and their pairs' numbers.
    """

    def __init__(
        self,
        counts: Counts,
        own: Counts = NO_COUNTS,
        sentences: Sequence[Array] = (_NO_ROWS, _NO_ROWS),
        pairs: Sequence[Array] = (_NO_ROWS, _NO_ROWS),
    ) -> None:
        self.table, self.own = make_table(*counts)[0], make_table(*own)[0]
        self.sieve = fill_sieve(np.zeros(len(self.table) // 16 or 1, np.uint64), counts.keys)
        self._sentences = list(map(IntegerMap, sentences))
        self._pairs = [np.append(numbers, 0) for numbers in pairs]

    def own_pairs(self, side: Side) -> Array:
        """Return the pair that each sentence was learned from, or 0."""
        pairs: Array = self._pairs[side.number][self._sentences[side.number](side.hashes)]
        return pairs

    def translations(self, source: Side, target: Side) -> Array:
        """Return the pairs [pairs, 2] of the two sides' classes that are often linked."""
        columns = []
        for side in (source, target):
            used = sorted_distinct(side.words.lines.values)
            classes = sorted_distinct(side.classes[used].ravel())
            links = look_up(self.table, classes + LINKED)
            count = min(_MOST_CLASSES, np.count_nonzero(links >= _MIN_LINKS))
            commonest = np.argsort(-links, kind="stable")[:count]
            columns += [classes[commonest], links[commonest]]
        return _often_linked(self.table, self.sieve, *columns)


@compiled
def _often_linked(
    table: Array, sieve: Array, ours: Array, our_links: Array, theirs: Array, their_links: Array
) -> Array:
    found = list(ours[:0])
    for e in range(len(ours)):
        for f in range(len(theirs)):
            pair = ours[e] * PAIR_FACTOR + theirs[f]
            if may_have(sieve, pair) and count_of(table, pair) >= max(
                _MIN_LINKS, _MIN_SHARE * max(our_links[e], their_links[f])
            ):
                found.append(ours[e])
                found.append(theirs[f])
    return np.array(found).reshape(-1, 2)


class Knowledge(NamedTuple):
    """What is known of two languages before their documents are read, in alphabetical order.

    pairs, entries: sentence pairs, and the entries of word lists.
    counts: those of a saved aligner.
    """

    pairs: Sequence[Pair] = ()
    entries: Sequence[Pair] = ()
    counts: Counts = NO_COUNTS

    def to_counts(self, source: Side, target: Side) -> Counts:
        """Turn it all into counts of links. Only entries whose words the sides have are taken."""
        languages = source.language, target.language
        bitexts = _bitexts(_words(self.pairs[:MOST_PAIRS], languages), languages)
        counts = expectation_maximization(bitexts, self.counts)[0] if bitexts else self.counts
        listed = _bitexts(_words(self.entries, languages), languages)
        return Counts.total([counts, *(_listed_counts(b, source, target) for b in listed)])


def _words(pairs: Sequence[Pair], languages: Sequence[str]) -> list[Words]:
    sides = (pa.array([pair[side] for pair in pairs], pa.string()) for side in (0, 1))
    return [find_words(lines, code).words for lines, code in zip(sides, languages, strict=True)]


def _bitexts(words: Sequence[Words], languages: Sequence[str]) -> list[Bitext]:
    """Return the rows as the word aligner takes them. Those too long to learn from are emptied."""
    if not (is_fit := is_short(words)).any():
        return []
    fit = [Words(side.distinct, side.lines.filter(is_fit[side.lines.rows])) for side in words]
    no_entries = EntryIndex.of(WordPairs([], lambda _, words: words).entries(*languages))
    return list(batches(fit, languages, no_entries))


def _linked_classes(batch: Bitext, cells: Array) -> tuple[Array, Array, Array]:
    """Return the classes [cells, levels] of each cell's two words, and the cell's row."""
    words = batch.words_of(cells)
    ours, theirs = (batch.classes[n][batch.lines[n].values[words[n]]] for n in (0, 1))
    return ours, theirs, batch.lines[0].rows[words[0]]


def _link_keys(ours: Array, theirs: Array) -> Array:
    """Return the three keys whose counts a link adds to."""
    return np.stack([ours * PAIR_FACTOR + theirs, ours + LINKED, theirs + LINKED])


def _listed_counts(entries: Bitext, source: Side, target: Side) -> Counts:
    """Link the stems of each entry's words, all with all."""
    ours, theirs, rows = _linked_classes(entries, np.arange(entries.cells[-1]))
    is_met = np.isin(ours[:, -1], source.classes[:, -1]) & np.isin(
        theirs[:, -1], target.classes[:, -1]
    )
    weights = (_LISTED / np.diff(entries.cells)[rows[is_met]]).astype(np.float32)
    return Counts(_link_keys(ours[is_met, -1], theirs[is_met, -1]).ravel(), np.tile(weights, 3))


def _own_counts(batch: Bitext, links: SoftLinks, first_pair: int) -> Counts:
    ours, theirs, rows = _linked_classes(batch, links.cells)
    keys = salted(_link_keys(ours, theirs), rows[:, None] + first_pair)
    return Counts(keys.ravel(), np.tile(links.weights.repeat(LEVELS), 3))


def learn_words(source: Side, target: Side, groups: Groups, known: Counts) -> LinkTables:
    """Train the word aligner on the distinct ones among these groups, or on a sample of them."""
    hashes = salted(*groups.sums(source.hashes, target.hashes))
    _, chosen, numbers = np.unique(hashes, return_index=True, return_inverse=True)
    sides, runs = (source, target), [members(*span) for span in groups.spans]
    words = [
        Words(side.words.distinct, run.take(chosen[:MOST_PAIRS]).expand(side.words.lines))
        for side, run in zip(sides, runs, strict=True)
    ]
    if not (bitexts := _bitexts(words, (source.language, target.language))):
        return LinkTables(known)
    counts, links = expectation_maximization(bitexts, known)
    firsts = np.cumsum([1, *(len(batch.cells) - 1 for batch in bitexts)])
    return LinkTables(
        counts,
        Counts.total(map(_own_counts, bitexts, links, firsts)),
        [side.hashes[run.values] for side, run in zip(sides, runs, strict=True)],
        [np.where(numbers < MOST_PAIRS, numbers + 1, 0)[run.rows] for run in runs],
    )
