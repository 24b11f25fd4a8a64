"""New sentence pairs, made of the parts of a window's own, which its links hold in step.

A model cannot learn these by heart, and so must translate by the words and not by the sentence.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cemat.common.ragged import Array, Ragged
from cemat.schemas.vocabulary import BOS, Vocabulary
from cemat.trainer.data.examples import Examples, LinkField

_SPANS = LinkField.TARGET_END + 1
# Crossed pairs are cut within about this share of their lengths from each other.
_CUT_JITTER = 0.2


def aligned_substitution(
    examples: Examples, rate: float, vocabulary: Vocabulary, rng: np.random.Generator
) -> Examples:
    """Replace linked content words, on both sides, with others (Sánchez-Cartagena et al., 2021).

    Each is replaced with the probability `rate`. Every distinct pair of words is as likely to take
    its place, so rare words are met in many sentences. They agree in direction, case and spacing.
    """
    spans, sides = flat_spans(examples), (examples.source, examples.target)
    content = np.flatnonzero(examples.links.values[:, LinkField.IS_CONTENT])
    kinds, hashes = _linked_words(examples, content, vocabulary, rng)
    chosen = np.flatnonzero(rng.random(len(content)) < rate)
    old, new = content[chosen], content[_of_own_kind(chosen, kinds, hashes.sum(0), rng)]
    new_words = [_cut(ids, *span) for ids, span in zip(sides, spans[..., new], strict=True)]
    return with_new_words(examples, old, new_words)


def made_up_names(
    examples: Examples, rate: float, vocabulary: Vocabulary, rng: np.random.Generator
) -> Examples:
    """Replace words that both sides spell alike with new ones, which the model can only copy.

    Each is replaced with the probability `rate`, by the start of another such word and the end of
    any source word.
    """
    content = np.flatnonzero(examples.links.values[:, LinkField.IS_CONTENT])
    starts, ends = flat_spans(examples)[0][:, content]
    kinds, (ours, theirs) = _linked_words(examples, content, vocabulary, rng)
    is_long = ends - starts > 1
    names, long = np.flatnonzero((ours == theirs) & is_long), np.flatnonzero(is_long)
    chosen = np.flatnonzero(rng.random(len(names)) < rate)
    heads = names[_of_own_kind(chosen, kinds[names], ours[names], rng)]
    tails = rng.choice(long[np.unique(ours[long], return_index=True)[1]], len(chosen))
    head_ends, tail_starts = (rng.integers(starts[each] + 1, ends[each]) for each in (heads, tails))
    source = examples.source
    new = _joined(_cut(source, starts[heads], head_ends), _cut(source, tail_starts, ends[tails]))
    return with_new_words(examples, content[names[chosen]], [new, new])


def _linked_words(
    examples: Examples, links: Array, vocabulary: Vocabulary, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Number some links by direction, case and spacing, and hash their words as [sides, links].

    A word's hash is a sum of random numbers, one for each of its subwords.
    """
    kinds, hashes = _kinds(examples)[examples.links.rows[links]], []
    sides, numbers = (examples.source, examples.target), rng.integers(2**63, size=len(vocabulary))
    for ids, (start, end) in zip(sides, flat_spans(examples)[..., links], strict=True):
        first = ids.values[start]
        kinds = 4 * kinds + 2 * vocabulary.is_capital[first] + vocabulary.is_attached[first]
        sums = np.append(0, numbers[ids.values].cumsum())
        hashes.append(sums[end] - sums[start])
    return kinds, np.stack(hashes)


def _of_own_kind(chosen: Array, kinds: Array, words: Array, rng: np.random.Generator) -> Array:
    """Draw for each chosen place another of its kind. Every distinct word is as likely."""
    order = np.lexsort((words, kinds))
    distinct = order[_opens_group(words[order]) | _opens_group(kinds[order])]
    lowest, highest = kinds[distinct].searchsorted([kinds[chosen], kinds[chosen] + 1])
    drawn: Array = distinct[rng.integers(lowest, highest)]
    return drawn


def _cut(ids: Ragged, starts: Array, ends: Array) -> Ragged:
    """Return a row for each range of a side's flat values."""
    return Ragged.from_lengths(ids.values[_ranges(starts, ends - starts)], ends - starts)


def with_new_words(examples: Examples, chosen: Array, words: Sequence[Ragged]) -> Examples:
    """Write other words in the place of the chosen links' own, and move all links along.

    words: for each side, a row of subwords for each chosen link.
    """
    spans, spliced = flat_spans(examples), []
    for ids, side_spans, new in zip((examples.source, examples.target), spans, words, strict=True):
        start, end = side_spans[:, chosen]
        # Each token gives itself, or else the whole new word or nothing.
        firsts, lengths = np.arange(len(ids.values)), np.ones(len(ids.values), np.int64)
        lengths[_ranges(start, end - start)] = 0
        firsts[start], lengths[start] = len(ids.values) + new.offsets[:-1], new.lengths
        moved = np.append(0, lengths.cumsum())
        side_spans[:] = moved[side_spans]
        values = np.append(ids.values, new.values)
        spliced.append(Ragged(values[_ranges(firsts, lengths)], moved[ids.offsets]))
    links = examples.links.values.copy()
    starts = np.stack([ids.offsets[examples.links.rows] for ids in spliced])
    links[:, :_SPANS] = (spans - starts[:, None]).reshape(_SPANS, -1).T
    source, target = spliced
    return replace(examples, source=source, target=target, links=examples.links.with_values(links))


def crossover(examples: Examples, share: float, rng: np.random.Generator) -> Examples:
    """End a share of the pairs with the end of another pair, cut where no link crosses.

    The two are of one direction, and are cut about equally far in.
    """
    rows, cuts = consistent_cuts(examples)
    # One cut of each row is drawn, and then a share of the rows.
    order = rng.permutation(len(rows))
    drawn = order[np.unique(rows[order], return_index=True)[1]]
    drawn = drawn[rng.random(len(drawn)) < share]
    rows, cuts = rows[drawn], cuts[:, drawn]
    kinds = _kinds(examples)[rows]
    depths = cuts[0] / examples.source.lengths[rows] + _CUT_JITTER * rng.random(len(rows))
    order = np.lexsort((depths, kinds))
    rows, opens = rows[order], _opens_group(kinds[order])
    # Within a kind, each row takes the end of the next, and the last that of the first.
    following = np.arange(1, len(rows) + 1)
    following[np.roll(opens, -1)] = np.flatnonzero(opens)

    # A row that was not drawn is cut at its end, and takes its own empty tail.
    donors = np.arange(len(examples))
    at = np.stack([examples.source.lengths, examples.target.lengths])
    donors[rows], at[:, rows] = rows[following], cuts[:, order]
    links = examples.links
    in_head = links.values[:, LinkField.SOURCE_START] < at[0, links.rows]
    heads, tails = links.filter(in_head), links.filter(~in_head).take(donors)
    tails.values[:, :_SPANS] += (at - at[:, donors]).repeat(2, 0).T[tails.rows]

    def crossed(ids: Ragged, cut: Array) -> Ragged:
        is_head = ids.positions < cut[ids.rows]
        return _joined(ids.filter(is_head), ids.filter(~is_head).take(donors))

    source, target = map(crossed, (examples.source, examples.target), at)
    return replace(examples, source=source, target=target, links=_joined(heads, tails))


def consistent_cuts(examples: Examples) -> tuple[Array, Array]:
    """Find where a pair can be cut in two with links in both parts, and none between them.

    Returns each cut's row, and [2, cuts], the subwords before it in the source and in the target.
    """
    spans = flat_spans(examples)
    order = spans[0, 0].argsort(kind="stable")
    rows, spans = examples.links.rows[order], spans[..., order]
    # Between two links, on each side: where all earlier links end, and the first later one begins.
    ended = np.maximum.accumulate(spans[:, 1], 1)[:, :-1]
    begun = np.minimum.accumulate(spans[:, 0, ::-1], 1)[:, ::-1][:, 1:]
    is_cut = (ended <= begun).all(0) & (rows[1:] == rows[:-1])
    rows = rows[1:][is_cut]
    return rows, begun[:, is_cut] - [examples.source.offsets[rows], examples.target.offsets[rows]]


def flat_spans(examples: Examples) -> Array:
    """Return [sides, start and end, links], the links' places in the sides' flat values."""
    rows = examples.links.rows
    starts = np.stack([examples.source.offsets[rows], examples.target.offsets[rows]])
    spans: Array = examples.links.values[:, :_SPANS].T.reshape(2, 2, -1) + starts[:, None]
    return spans


def _kinds(examples: Examples) -> Array:
    """Number the rows by their direction, and by whether they are tagged as back-translated."""
    is_tagged = np.append(examples.source.values, -1)[examples.source.offsets[:-1]] == BOS
    source, target = examples.tags.astype(np.int64).T
    kinds: Array = (source << 24 | target) << 1 | is_tagged
    return kinds


def _opens_group(values: Array) -> Array:
    """Mark each value that differs from the one before it."""
    opens = np.ones(len(values), bool)
    opens[1:] = values[1:] != values[:-1]
    return opens


def _ranges(starts: Array, lengths: Array) -> Array:
    """Return the numbers of each range, one range after another."""
    repeated = Ragged.from_lengths(starts.repeat(lengths), lengths)
    numbers: Array = repeated.values + repeated.positions
    return numbers


def _joined(heads: Ragged, tails: Ragged) -> Ragged:
    """Return each row of `heads` followed by that of `tails`."""
    in_turn = np.arange(2 * len(heads)).reshape(2, -1).T.flatten()
    both = Ragged.concatenate([heads, tails]).take(in_turn)
    return Ragged(both.values, both.offsets[::2])
