"""Words to subword ids, once per distinct word."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa

from cemat.pipeline.text.bpe import Codes
from cemat.pipeline.text.words import Words
from cemat.schemas.ragged import Array, Ragged
from cemat.schemas.text_setup import CODES_FILE
from cemat.schemas.vocabulary import UNK, Vocabulary


@dataclass(frozen=True, slots=True)
class Subwords:
    """The ids of each line, how many each word takes, and how each `<unk>` was spelled."""

    ids: Ragged
    word_lengths: Ragged
    unknown: pa.ListArray

    def take(self, rows: Array) -> "Subwords":
        return Subwords(self.ids.take(rows), self.word_lengths.take(rows), self.unknown.take(rows))


class Encoder:
    def __init__(self, vocabulary: Vocabulary, segment: Callable[[str], list[str]]) -> None:
        self.vocabulary = vocabulary
        self._segment = segment
        self._word_ids = lru_cache(maxsize=2**19)(self._look_up)

    @classmethod
    def load(cls, folder: Path, reference: bool = False) -> Self:
        codes = Codes.load(folder / CODES_FILE)
        if reference:
            from cemat.pipeline.text import reference_bpe

            return cls(Vocabulary.load(folder), reference_bpe.segmenter(codes))
        return cls(Vocabulary.load(folder), codes.segment)

    def __call__(self, words: Words) -> Subwords:
        distinct = words.distinct.to_pylist()
        table = Ragged.from_lists([self._word_ids(word) for word in distinct])
        unknown = table.with_values(table.values == UNK)
        spellings = [
            piece
            for index in np.flatnonzero(unknown.sums()).tolist()
            for piece, piece_id in zip(
                self._segment(distinct[index]), self._word_ids(distinct[index]), strict=True
            )
            if piece_id == UNK
        ]
        numbers = words.lines.expand(Ragged.from_lengths(np.arange(len(spellings)), unknown.sums()))
        return Subwords(
            words.lines.expand(table),
            words.lines.with_values(table.lengths[words.lines.values]),
            numbers.to_arrow(pa.array(spellings, pa.string()).take(numbers.values)),
        )

    def _look_up(self, word: str) -> tuple[int, ...]:
        *inner, last = self._segment(word)
        find = self.vocabulary.piece_ids.get
        return (*[find((piece, False), UNK) for piece in inner], find((last, True), UNK))
