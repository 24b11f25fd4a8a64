"""Clean examples on the host, as read from a block of a shard."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from enum import IntEnum
from typing import Any, Self

import numpy as np
import pyarrow as pa

from cemat.common.ragged import Array, Ragged
from cemat.schemas.lexicon import Case, Lexicon
from cemat.schemas.rows import (
    CONFIDENCES,
    SIDES,
    are_sure,
    are_unshared,
    link_confidences,
    link_spans,
    links_from_arrow,
    spans_of_words,
    words_in_subwords,
)
from cemat.schemas.vocabulary import UNK, Vocabulary

# The suffixes of the columns that `read_examples` needs.
COLUMNS = "_ids", "_word_lengths", "_subword_spans", "_keys", "_cases", "links", CONFIDENCES
# A word of this many bytes is seldom an article or a preposition. Han characters have three.
_LONG_WORD = 4


class LinkField(IntEnum):
    """The fields of an aligned pair of words. Spans count subwords from 0, ends excluded.

    `CASE` is the number of the lexicon's spelling that fits the source word's case and place.
    Links that are read without a lexicon have `IS_CONTENT` in the place of `ENTRY`.
    """

    SOURCE_START = 0
    SOURCE_END = 1
    TARGET_START = 2
    TARGET_END = 3
    ENTRY = IS_CONTENT = 4
    CASE = 5
    TARGET_KEY = 6


@dataclass(frozen=True, slots=True)
class Examples:
    """Clean sentence pairs as ragged arrays on the host.

    A monolingual sentence is the pair (X, X), with each word linked to itself.

    source, target: subword ids, without tags or EOS.
    tags: int [rows, 2], the ids of the two language tags.
    monolingual: bool [rows].
    words: int [rows], the number of source words.
    links: per row, int [links, len(LinkField)], for the source words that could be code-switched.
    places: int [rows, any], what a caller notes of where each row came from.
    """

    source: Ragged
    target: Ragged
    tags: Array
    monolingual: Array
    words: Array
    links: Ragged
    places: Array

    def __len__(self) -> int:
        return len(self.words)

    @property
    def widths(self) -> Array:
        """The length of each row's longer side, with its tag and EOS."""
        longer: Array = np.maximum(self.source.lengths, self.target.lengths)
        return longer + 2

    @property
    def side_tokens(self) -> tuple[int, int]:
        """The numbers of source and target tokens, with tags and EOS and without padding."""
        return len(self.source.values) + 2 * len(self), len(self.target.values) + 2 * len(self)

    @property
    def tokens(self) -> int:
        return sum(self.side_tokens)

    def take(self, rows: Array) -> "Examples":
        source, target, links = (part.take(rows) for part in (self.source, self.target, self.links))
        tags, monolingual, words = self.tags[rows], self.monolingual[rows], self.words[rows]
        return Examples(source, target, tags, monolingual, words, links, self.places[rows])

    @classmethod
    def concatenate(cls, parts: Sequence["Examples"]) -> Self:
        def joined(values: list[Any]) -> Any:
            ragged = isinstance(values[0], Ragged)
            return Ragged.concatenate(values) if ragged else np.concatenate(values)

        return cls(*(joined([getattr(part, f.name) for part in parts]) for f in fields(cls)))


@dataclass(frozen=True, slots=True)
class _Side:
    ids: Ragged
    keys: Ragged
    cases: Ragged

    @classmethod
    def read(cls, block: pa.RecordBatch, side: str) -> Self:
        return cls(*(Ragged.from_arrow(block[f"{side}_{field.name}"]) for field in fields(cls)))

    def is_known(self, rows: Array, spans: Array) -> Array:
        """Say whether each span of subwords [n, 2] has any, and no `<unk>`."""
        unknown = np.append(0, (self.ids.values == UNK).cumsum())[
            spans + self.ids.offsets[rows, None]
        ]
        known: Array = (unknown[:, 0] == unknown[:, 1]) & (spans[:, 0] < spans[:, 1])
        return known


def _shares_no_piece(words: Ragged) -> Array:
    """Say whether each word, given by its span of subwords, has those subwords to itself."""
    start, end = words.values.T
    overlaps_last = (start < np.roll(end, 1)) & (words.positions > 0)
    alone: Array = ~overlaps_last & ~np.roll(overlaps_last, -1)
    return alone


def read_examples(
    block: pa.RecordBatch,
    tags: tuple[int, int],
    swap: bool,
    lexicon: Lexicon | None,
    vocabulary: Vocabulary,
) -> Examples:
    """Read a block's rows as examples from language `tags[0]` into `tags[1]`.

    swap: the block's second side is the source.
    lexicon: without one, the examples have no links.
    """
    monolingual = "tgt_ids" not in block.column_names
    names = SIDES[:1] if monolingual else SIDES[::-1] if swap else SIDES
    sides = [_Side.read(block, name) for name in names]
    source, target = sides[0], sides[-1]
    links = Ragged(np.empty((0, len(LinkField)), np.int64), np.zeros(len(block) + 1, np.int64))
    if lexicon:
        pieces = [words_in_subwords(block, name) for name in names]
        links = _switchable(_word_spans(block, sides, swap), sides, pieces, tags, lexicon)
        if vocabulary.cuts_lines:
            first = source.ids.offsets[links.rows] + links.values[:, LinkField.SOURCE_START]
            is_attached = vocabulary.is_attached.take(source.ids.values[first])
            links.values[:, LinkField.CASE] += len(Case) * is_attached
    return Examples(
        source.ids,
        target.ids,
        np.tile(tags, (len(block), 1)),
        np.full(len(block), monolingual),
        source.keys.lengths,
        links,
        np.empty((len(block), 0), np.int64),
    )


def subword_links(block: pa.RecordBatch, swap: bool, vocabulary: Vocabulary) -> Ragged:
    """Return the spans of all links, each as a row of `LinkField`s.

    `IS_CONTENT` marks the sure ones between longer words that have their pieces to themselves.
    """
    names = SIDES[::-1] if swap else SIDES
    sides = [_Side.read(block, name) for name in names]
    words, usable = _all_word_spans(block, swap)
    rows, links = words.rows, np.zeros((len(words.values), len(LinkField)), np.int64)
    for name, side, span_fields in zip(names, sides, (slice(0, 2), slice(2, 4)), strict=True):
        pieces, spans = words_in_subwords(block, name), words.values[:, span_fields]
        links[:, span_fields] = spans_of_words(pieces, rows, spans)
        sizes = np.append(0, vocabulary.text_bytes[side.ids.values].cumsum())
        usable &= (
            np.diff(sizes[links[:, span_fields] + side.ids.offsets[rows, None]])[:, 0] >= _LONG_WORD
        )
        usable &= _shares_no_piece(pieces)[spans - np.arange(2) + pieces.offsets[rows, None]].all(
            axis=1
        )
    links[:, LinkField.IS_CONTENT] = usable
    return words.with_values(links)


def _word_spans(block: pa.RecordBatch, sides: list[_Side], swap: bool) -> Ragged:
    """Return the word spans of the sure links that have one source word and overlap no other."""
    if len(sides) == 1:
        return sides[0].keys.with_values(sides[0].keys.positions[:, None] + [0, 1, 0, 1])
    spans, is_usable = _all_word_spans(block, swap)
    return spans.filter(is_usable)


def _all_word_spans(block: pa.RecordBatch, swap: bool) -> tuple[Ragged, Array]:
    """Return the word spans of all links, and which of them `_word_spans` keeps."""
    links = links_from_arrow(block["links"])
    spans = link_spans(links, swap)
    is_usable = spans.values[:, 1] - spans.values[:, 0] == 1
    if (percent := link_confidences(block)) is not None:
        is_usable &= are_sure(links, percent)
    else:
        is_usable &= are_unshared(links)
    return spans, is_usable


def _switchable(
    spans: Ragged, sides: list[_Side], pieces: list[Ragged], tags: tuple[int, int], lexicon: Lexicon
) -> Ragged:
    """Return the links that can be code-switched, each as a row of `LinkField`s.

    Their source word has a translation outside the target's language, and shares no piece with its
    neighbours. Neither side has `<unk>`.

    pieces: for each side, its words' spans of subwords.
    """
    rows, words = spans.rows, spans.values
    source, target = sides[0], sides[-1]
    source_span = spans_of_words(pieces[0], rows, words[:, :2])
    target_span = spans_of_words(pieces[-1], rows, words[:, 2:])
    source_word = source.keys.offsets[rows] + words[:, 0]
    entries = lexicon.find(tags[0], source.keys.values[source_word])
    target_keys = target.keys.values[target.keys.offsets[rows] + words[:, 2]]
    links = np.column_stack(
        [source_span, target_span, entries, source.cases.values[source_word], target_keys]
    )
    usable = source.is_known(rows, source_span) & target.is_known(rows, target_span)
    usable &= _shares_no_piece(pieces[0])[source_word] & lexicon.translates_beyond(entries, tags[1])
    return spans.with_values(links).filter(usable)


def linked_subwords(examples: Examples) -> Array:
    """Return [2, n], the ids of the subwords that links join: from each side to the other.

    The subwords of two linked words are matched in proportion.
    """
    sides, rows = (examples.source, examples.target), examples.links.rows
    spans = examples.links.values[:, : LinkField.TARGET_END + 1].T.reshape(2, 2, -1)
    joined = []
    for side, other in ((0, 1), (1, 0)):
        (start, end), (first, last) = spans[side], spans[other]
        pieces = Ragged.from_lengths(np.empty(0), (end - start) * (last > first))
        link = pieces.rows
        step = np.arange(len(link)) - pieces.offsets[link]
        across = (2 * step + 1) * (last - first)[link] // (2 * (end - start)[link])
        places = (side, start[link] + step), (other, first[link] + across)
        joined.append([sides[n].values[sides[n].offsets[rows[link]] + at] for n, at in places])
    return np.hstack(joined).astype(np.int64)
