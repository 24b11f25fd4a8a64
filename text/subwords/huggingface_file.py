"""Rewriting a `tokenizer.json` whose pieces are SentencePiece's, with fewer or more of them."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from cemat.schemas.vocabulary import Symbol, Vocabulary
from cemat.text.bpe.cut_text import CutText
from cemat.text.bpe.learn import MAX_LEARNED_WORD, best_merges
from cemat.text.subwords.sentencepiece_file import SPACE

# Times a unigram model's lowest score, this keeps text from becoming a special token.
_NEVER = 50


def is_sentencepiece_bpe(content: bytes, vocabulary: Vocabulary) -> bool:
    """Say whether a tokenizer merges characters and `▁`, with no bytes to fall back on."""
    model = json.loads(content)["model"]
    return vocabulary.word_mark == SPACE and "merges" in model and not model.get("byte_fallback")


def with_vocabulary(
    content: bytes, vocabulary: Vocabulary, more_merges: Sequence[tuple[str, str]] = ()
) -> bytes:
    """Return a tokenizer's file with the ids of `vocabulary`, and only the merges of its pieces."""
    file = json.loads(content)
    ids = {name: number for number, name in enumerate(vocabulary.unique_names)}
    model = file["model"]
    if isinstance(model["vocab"], list):
        scores = dict(model["vocab"])
        never = _NEVER * min(scores.values())
        model["vocab"] = [(name, scores.get(name, never)) for name in ids]
        model["unk_id"] = vocabulary.roles.unk
    else:
        model["vocab"] = ids
    if "merges" in model:
        merges = (*model["merges"], *more_merges)
        model["merges"] = [(a, b) for a, b in merges if a in ids and b in ids and a + b in ids]
    added = (token for token in file["added_tokens"] if token["content"] in ids)
    file["added_tokens"] = [token | {"id": ids[token["content"]]} for token in added]
    return json.dumps(file | {"post_processor": None}, ensure_ascii=False).encode()


def extend_bpe(
    content: bytes, vocabulary: Vocabulary, words: Mapping[str, int], merges: int
) -> tuple[bytes, Vocabulary]:
    """Append the new characters of `words`, and up to `merges` merges that each hold one.

    words: their counts. A word that follows a space begins with one.
    Returns the tokenizer's new file, and its vocabulary.
    """
    normalizer, spelled = _load(content).normalizer, Counter[str]()
    for word, count in words.items():
        if len(word) <= MAX_LEARNED_WORD:
            text = normalizer.normalize_str(f"a{word}")[1:] if normalizer else word
            spelled[text.replace(" ", SPACE)] += count
    new = {each for each in set("".join(spelled)) if (each, True) not in vocabulary.piece_ids}
    vocabulary = _with_pieces(vocabulary, sorted(new))
    model, counts = _load(with_vocabulary(content, vocabulary)).model, Counter[tuple[str, ...]]()
    for word, count in spelled.items():
        if not new.isdisjoint(word):
            counts[tuple(piece.value for piece in model.tokenize(word))] += count
    learned: list[tuple[str, str]] = []
    if counts:
        cut = CutText(map(list, counts), counts.values())
        learned += islice(best_merges(cut, lambda pair: not new.isdisjoint("".join(pair))), merges)
    vocabulary = _with_pieces(vocabulary, list(dict.fromkeys(map("".join, learned))))
    return with_vocabulary(content, vocabulary, learned), vocabulary


def _load(content: bytes) -> Any:
    from tokenizers import Tokenizer

    return Tokenizer.from_buffer(content)


def _with_pieces(vocabulary: Vocabulary, texts: Sequence[str]) -> Vocabulary:
    added = (Symbol(text, "piece") for text in texts if (text, True) not in vocabulary.piece_ids)
    return replace(vocabulary, symbols=(*vocabulary.symbols, *added))
