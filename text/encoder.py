"""Encoding words as subword ids, with each distinct word cut only once."""

from dataclasses import dataclass
from itertools import repeat
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa

from cemat.common.ragged import Array, Ragged
from cemat.schemas.text_setup import subword_file
from cemat.schemas.vocabulary import UNK, Vocabulary
from cemat.text.subwords.model import CutWords, WordModel
from cemat.text.subwords.registry import subword_model
from cemat.text.words import WordCache, Words, strings


@dataclass(frozen=True, slots=True)
class Subwords:
    """A batch of lines, encoded as subwords.

    ids: each line's subword ids.
    word_lengths: how many ids each word takes.
    unknown: how each `<unk>` was spelled.
    word_spans: from a line model, the span of each word among the ids.
    """

    ids: Ragged
    word_lengths: Ragged
    unknown: pa.ListArray
    word_spans: Ragged | None = None

    def take(self, rows: Array) -> "Subwords":
        spans = None if self.word_spans is None else self.word_spans.take(rows)
        return Subwords(
            self.ids.take(rows), self.word_lengths.take(rows), self.unknown.take(rows), spans
        )


class SubwordEncoder:
    """A callable that encodes tokenized lines as subword ids, and caches each word's ids."""

    def __init__(self, vocabulary: Vocabulary, segment: CutWords) -> None:
        self.vocabulary = vocabulary
        self._segment = segment
        self._ids: tuple[dict[str, int], ...] = {}, {}
        for (text, ends_word), number in vocabulary.piece_ids.items():
            self._ids[ends_word][text] = number
        self._word_ids = WordCache(self._look_up)

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Load the encoder of a folder of shards or a model."""
        kind = subword_model((path := subword_file(folder)).name)
        assert issubclass(kind, WordModel)
        return cls(Vocabulary.load(folder), kind.load(path))

    def __call__(self, words: Words) -> Subwords:
        table = self._word_ids(words.distinct)
        counts = table.with_values(table.values == UNK).sums()
        affected = np.flatnonzero(counts)
        pieces = self._segment(strings(words.distinct.take(affected)))
        spellings = pieces.lines.values[table.take(affected).values == UNK]
        unknown = words.lines.filter((counts > 0).take(words.lines.values))
        unknown = unknown.expand(Ragged.from_lengths(spellings, counts))
        return Subwords(
            words.lines.expand(table),
            words.lines.with_values(table.lengths.astype(np.int32).take(words.lines.values)),
            unknown.to_arrow(pieces.distinct.take(unknown.values)),
        )

    def _look_up(self, words: list[str]) -> Ragged:
        pieces = self._segment(words)
        texts = strings(pieces.distinct)
        ids = np.array([list(map(known.get, texts, repeat(UNK))) for known in self._ids], np.int32)
        ends_word = np.zeros(len(pieces.lines.values), int)
        ends_word[pieces.lines.offsets[1:] - 1] = 1
        return pieces.lines.with_values(ids[ends_word, pieces.lines.values])
