"""Encoding whole lines as subword ids, with a model that needs no word tokenizer."""

from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa

from cemat.common.ragged import Ragged
from cemat.schemas.text_setup import subword_file
from cemat.schemas.vocabulary import Vocabulary
from cemat.text.encoder import Subwords
from cemat.text.spans import END, START, VALUE, words_in_pieces
from cemat.text.subwords.model import LineCutter, LineModel
from cemat.text.subwords.registry import subword_model

# A character for private use, which no piece joins to a word.
_NEIGHBOUR = "\ue000"


class LineEncoder:
    """A line model with its vocabulary. Its ids are the model's own, as shards hold them."""

    def __init__(self, vocabulary: Vocabulary, cutter: LineCutter) -> None:
        self.vocabulary, self.cutter = vocabulary, cutter

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Load the encoder of a folder of shards or a model."""
        kind = subword_model((path := subword_file(folder)).name)
        assert issubclass(kind, LineModel)
        return cls(Vocabulary.load(folder), kind.load(path))

    def pieces(self, lines: pa.StringArray) -> Ragged:
        """Return each line's pieces, as a table of spans. Text never becomes a special token."""
        found = self.cutter(lines)
        ids = found.values[:, VALUE]
        ids[~self.vocabulary.is_piece.take(ids)] = self.vocabulary.roles.unk
        return found

    def ids(self, lines: pa.StringArray) -> Ragged:
        found = self.pieces(lines)
        return found.with_values(found.values[:, VALUE].copy())

    def __call__(self, lines: pa.StringArray, word_spans: Ragged) -> Subwords:
        """Encode lines, and map their words, given by their spans of characters, to pieces."""
        found = self.pieces(lines)
        ids = found.with_values(found.values[:, VALUE].copy())
        mapped = words_in_pieces(word_spans, found.with_values(found.values[:, START:]))
        unknown = found.filter(ids.values == self.vocabulary.roles.unk)
        texts = [lines[row].as_py() for row in np.flatnonzero(unknown.lengths)]
        spans = filter(None, unknown.tolist()) if texts else ()
        spellings = [
            t[start:end] for t, own in zip(texts, spans, strict=True) for _, start, end in own
        ]
        return Subwords(
            ids, mapped.lengths, unknown.to_arrow(pa.array(spellings, pa.string())), mapped.spans
        )

    def spell(self, words: list[str], is_attached: bool) -> Ragged:
        """Return each word's ids as it is spelled after a space or, if `is_attached`, without one.

        A word that the model cannot spell so gets `<unk>`.
        """
        before = _NEIGHBOUR if is_attached else "a "
        found = self.pieces(pa.array([before + word for word in words], pa.string()))
        found = found.filter(found.values[:, END] > len(before))
        is_apart = found.values[:, START] >= len(before)
        return found.with_values(
            np.where(is_apart, found.values[:, VALUE], self.vocabulary.roles.unk)
        )
