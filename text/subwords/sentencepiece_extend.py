"""Changing a SentencePiece model's pieces: adding a script, or following another list of ids."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from cemat.common.errors import CematError
from cemat.schemas.vocabulary import Symbol, Vocabulary
from cemat.text.bpe.cut_text import CutText
from cemat.text.bpe.learn import MAX_LEARNED_WORD, best_merges
from cemat.text.subwords.sentencepiece import load_processor
from cemat.text.subwords.sentencepiece_file import (
    BPE,
    CONTROL,
    NORMAL,
    SPACE,
    UNIGRAM,
    USER_DEFINED,
    ModelFile,
    ScoredPiece,
    with_only_pieces,
    with_pieces,
    with_spaces_as_given,
)


def extend_sentencepiece(
    content: bytes, vocabulary: Vocabulary, words: Mapping[str, int], merges: int
) -> tuple[bytes, Vocabulary]:
    """Append the new characters of `words`, and up to `merges` pieces that each hold one.

    words: their counts. A word that follows a space begins with one.
    Returns the model's new file, and its vocabulary.
    """
    file = ModelFile.parse(content)
    if file.algorithm not in (UNIGRAM, BPE):
        raise CematError("Only a unigram or BPE model of SentencePiece can be extended.")
    usable = {w: n for w, n in words.items() if SPACE not in w and len(w) <= MAX_LEARNED_WORD}
    if not (characters := _new_characters(content, file, usable)):
        return content, vocabulary
    content = with_pieces(content, _placeholders(file, vocabulary))
    with_characters = with_pieces(content, _scored(characters, file))
    added = [*_merged(with_characters, usable, set(characters), merges), *characters]
    symbols = *vocabulary.symbols, *(Symbol(text, "piece") for text in added)
    return with_pieces(content, _scored(added, file)), replace(vocabulary, symbols=symbols)


def with_vocabulary(content: bytes, vocabulary: Vocabulary) -> bytes:
    """Return a model's file with the ids of `vocabulary`.

    A character that the model lacks becomes a piece. No text becomes any other new symbol.
    """
    file = ModelFile.parse(content)
    own = {piece.text: piece for piece in file.pieces}
    lowest = min(piece.score for piece in file.pieces)
    return with_only_pieces(
        content,
        (
            own.get(name, ScoredPiece(name, lowest, NORMAL if len(name) == 1 else CONTROL))
            for name in vocabulary.unique_names
        ),
    )


def _new_characters(content: bytes, file: ModelFile, words: Mapping[str, int]) -> list[str]:
    """List the characters of the words, as the model normalizes them, that no piece holds."""
    known = "".join(text for text, _, kind in file.pieces if kind in (NORMAL, USER_DEFINED))
    found = "".join(map(load_processor(content).normalize, words))
    return sorted(set(found) - {SPACE, *known})


def _placeholders(file: ModelFile, vocabulary: Vocabulary) -> list[ScoredPiece]:
    """Make entries for the ids that follow the model's own, such as tags. No text becomes one."""
    numbers = range(len(file.pieces), len(vocabulary))
    return [ScoredPiece(f"{vocabulary.texts[i]}#{i}", 0.0, CONTROL) for i in numbers]


def _merged(content: bytes, words: Mapping[str, int], new: set[str], merges: int) -> list[str]:
    """Learn pieces by BPE from the words as a model cuts them, each with a character from `new`."""
    model, counts = load_processor(with_spaces_as_given(content)), Counter[tuple[str, ...]]()
    for ids, count in zip(model.encode(list(words)), words.values(), strict=True):
        pieces = tuple(map(model.id_to_piece, ids))
        is_spelled = not any(model.is_byte(i) or model.is_unknown(i) for i in ids)
        if is_spelled and not new.isdisjoint(pieces):
            counts[pieces] += count
    if not counts:
        return []
    text = CutText(map(list, counts), counts.values())
    found = best_merges(text, lambda pair: not new.isdisjoint("".join(pair)))
    return list(dict.fromkeys(map("".join, islice(found, merges))))


def _scored(texts: Sequence[str], file: ModelFile) -> list[ScoredPiece]:
    """Score new pieces, the first one highest.

    BPE merges them after every old piece. A unigram model gets no score below its lowest, from
    which it takes the score of `<unk>`, and so cuts a new script into the fewest pieces.
    """
    lowest = min(piece.score for piece in file.pieces if piece.kind == NORMAL)
    ranks = np.arange(1, len(texts) + 1)
    if file.algorithm == BPE:
        # A score is a float32, so beside a huge one a step of 1 would be lost.
        scores = lowest - ranks * max(1.0, abs(lowest) / 2**22)
    else:
        scores = lowest + 1 - np.sqrt(ranks / len(texts))
    return [ScoredPiece(t, float(s), NORMAL) for t, s in zip(texts, scores, strict=True)]
