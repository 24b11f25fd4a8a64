"""Trimming a vocabulary to a corpus, so that its embeddings fit a small device."""

from collections.abc import Collection, Iterable

import numpy as np
import pyarrow as pa

from cemat.common.errors import CematError
from cemat.common.ragged import Array
from cemat.schemas.vocabulary import Roles, Vocabulary
from cemat.text.line_encoder import LineEncoder
from cemat.translation.streaming import chunks


def used_pieces(lines: Iterable[str], encoder: LineEncoder) -> set[str]:
    """Return the pieces into which the lines are cut."""
    is_used = np.zeros(len(encoder.vocabulary), bool)
    for chunk in chunks(lines):
        is_used[encoder.ids(pa.array(chunk, pa.string())).values] = True
    if not (used := np.flatnonzero(is_used & encoder.vocabulary.is_piece).tolist()):
        raise CematError("--trim holds no words. Give raw text, a sentence on each line.")
    return {encoder.vocabulary.texts[number] for number in used}


def kept_ids(vocabulary: Vocabulary, used: Collection[str], languages: Collection[str]) -> Array:
    """Return the ids to keep: the special tokens, the languages' tags, and some of the pieces.

    Those are every part of a used piece, so that BPE still reaches it by the same merges, and
    every character and byte, so that nothing becomes unknown.
    """
    parts = {p[start:end] for p in used for end in range(len(p) + 1) for start in range(end)}
    pieces = (
        number
        for (text, _), number in vocabulary.piece_ids.items()
        if len(text) == 1 or text in parts or text.startswith("<0x")
    )
    return np.unique([*vocabulary.roles, *(vocabulary.tags[code] for code in languages), *pieces])


def trimmed(vocabulary: Vocabulary, kept: Array) -> Vocabulary:
    """Return the vocabulary of the `kept` ids alone, which are in rising order."""
    symbols = tuple(vocabulary.symbols[number] for number in kept.tolist())
    roles = Roles(*kept.searchsorted(vocabulary.roles).tolist())
    return Vocabulary(symbols, roles, vocabulary.word_mark)
