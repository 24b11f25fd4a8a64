"""The word aligner, which makes the surest links first and then those near them."""

from typing import NamedTuple

import numpy as np

from cemat.common.ragged import Array, Ragged
from cemat.dictionaries.candidates import CandidateFinder, Candidates, EntryIndex, Evidence
from cemat.dictionaries.forms import Text
from cemat.dictionaries.matching import (
    PairMatcher,
    factorize,
    is_free,
    one_to_one,
    row_groups,
    unrivalled,
)
from cemat.dictionaries.word_pairs import Pairs


class Pass(NamedTuple):
    """One round of linking, and the candidates that it accepts.

    evidence: the weakest evidence that it accepts.
    drift: the greatest `drift` that it accepts, or None for any.
    unrivalled: whether it accepts only candidates that share no word with another.
    """

    evidence: Evidence
    drift: int | None
    unrivalled: bool = False


PASSES = (
    Pass(Evidence.EXACT, None, unrivalled=True),
    Pass(Evidence.ALIKE, None, unrivalled=True),
    Pass(Evidence.WEAK, 0),
    Pass(Evidence.ALIKE, 1),
    Pass(Evidence.PUNCTUATION, 3, unrivalled=True),
)


def align_words(source: Text, target: Text, known: EntryIndex) -> Ragged:
    """Link the words of each sentence pair one to one.

    Returns each row's links, ordered by source word, in the fields of `rows.LINK`. A row's links
    depend on that row and the dictionaries alone.
    """
    finder = CandidateFinder(source, target, known)
    parts = row_groups(source.lines, target.lines)
    return Ragged.concatenate([choose_links(finder(*lines), lines) for lines in parts])


def choose_links(found: Candidates, lines: tuple[Ragged, Ragged]) -> Ragged:
    """Choose each row's links from its candidates, by running `PASSES` in order."""
    rows = lines[0].rows.take(found.src_start)
    is_linked, free = np.zeros(len(rows), bool), np.arange(len(rows))
    ours, theirs = found.src_start, found.tgt_start
    for rule in PASSES:
        at = np.flatnonzero(found.evidence.take(free) <= rule.evidence.value)
        if rule.unrivalled:
            at = at.compress(unrivalled(ours.take(at), theirs.take(at)))
        if rule.drift is not None:
            drifts = drift(found, rows, free.take(at), np.flatnonzero(is_linked), lines)
            at = at.take(_nearest_first(drifts, found.evidence.take(free.take(at)), rule.drift))
            at = at.compress(one_to_one(ours.take(at), theirs.take(at)))
        is_linked[free.take(at)] = True
        rest = np.flatnonzero(is_free(ours, ours.take(at)) & is_free(theirs, theirs.take(at)))
        free, ours, theirs = free.take(rest), ours.take(rest), theirs.take(rest)
    links = np.flatnonzero(is_linked)
    return _by_row(found.take(links), rows.take(links), lines)


def _nearest_first(drifts: Array, evidence: Array, limit: int) -> Array:
    """Return the indices of the candidates within a `limit` of drift, by drift, then evidence."""
    near = np.flatnonzero(drifts <= limit)
    ranks = drifts.take(near).astype(np.uint8) * len(Evidence) + evidence.take(near)
    return near.take(ranks.argsort(kind="stable"))


def _by_row(links: Candidates, rows: Array, lines: tuple[Ragged, Ragged]) -> Ragged:
    """Group links by their rows, with each span counted from its row's first word."""
    ours, theirs = (side.offsets.take(rows) for side in lines)
    spans = map(np.subtract, links, (ours, ours, theirs, theirs))
    return Ragged.from_rows(
        np.stack([*spans, links.origin], 1, dtype=np.int32), rows, len(lines[0])
    )


def drift(
    found: Candidates, rows: Array, asked: Array, links: Array, lines: tuple[Ragged, Ragged]
) -> Array:
    """Return how many words each candidate lies from where its neighbouring links predict.

    The neighbours are the links before and after it in the source, or the sentence's own ends. The
    smaller miss counts, so a clause that has moved as a whole keeps its links.

    asked, links: the indices in `found` of the candidates to measure, and of the links so far.
    """
    row, shifts = rows.take(asked), lines[1].offsets - lines[0].offsets
    starts, ends = (found.src_start, found.tgt_start), (found.src_end, found.tgt_end)
    # A spare -1 at the end stands in where the shard has no link before or after.
    after, links = links.searchsorted(asked), np.append(links, -1)
    misses = (
        np.where((link >= 0) & (rows.take(link) == row), _shift(theirs, link), shifts.take(edge))
        - _shift(own, asked)
        for link, theirs, edge, own in (
            (links.take(after - 1), ends, row, starts),
            (links.take(after), starts, row + 1, ends),
        )
    )
    nearest: Array = np.minimum(*map(np.abs, misses))
    return nearest


def _shift(words: tuple[Array, Array], at: Array) -> Array:
    """Return how far the target word is ahead of the source word, for the candidates `at`."""
    shift: Array = words[1].take(at) - words[0].take(at)
    return shift


def align_strictly(source: Ragged, target: Ragged, pairs: Pairs) -> Ragged:
    """Link whole words one to one, ignoring case, the nearest to the diagonal first.

    source, target: each sentence's word keys. pairs: what `WordPairs.by_key` returns.
    Returns each sentence's links, ordered by source word, in the fields of `rows.LINK`.
    """
    (ours, source_keys), (theirs, target_keys) = factorize(source.values), factorize(target.values)
    join = PairMatcher((source_keys, target_keys), (pairs.src, pairs.tgt))
    parts = row_groups(source.with_values(ours), target.with_values(theirs))
    return Ragged.concatenate([_align_part(*part, join, pairs) for part in parts])


def _align_part(source: Ragged, target: Ragged, join: PairMatcher, pairs: Pairs) -> Ragged:
    source_word, target_word, pair = join(source, target)
    row = source.rows[source_word]
    i, j = source_word - source.offsets[row], target_word - target.offsets[row]
    distance = np.abs((i + 0.5) / source.lengths[row] - (j + 0.5) / target.lengths[row])
    rivals = np.flatnonzero(~(taken := unrivalled(source_word, target_word)))
    order = rivals[np.lexsort((target_word[rivals], source_word[rivals], distance[rivals]))]
    taken[order[one_to_one(source_word[order], target_word[order])]] = True
    links = np.stack([i, i + 1, j, j + 1, pairs.origin[pair]], axis=1)
    return Ragged.from_rows(links[taken], row[taken], len(source))
