"""Adding a script to BPE codes and a vocabulary, without changing how other text is cut."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import islice

from cemat.schemas.vocabulary import Symbol, Vocabulary
from cemat.text.bpe.apply import Bpe
from cemat.text.bpe.codes import END, Codes, Merge
from cemat.text.bpe.cut_text import CutText
from cemat.text.bpe.learn import MAX_LEARNED_WORD, best_merges


def new_characters(words: Mapping[str, int], vocabulary: Vocabulary, codes: Codes) -> set[str]:
    """Return the characters of `words` that neither the vocabulary nor the codes hold."""
    known = {c for text, _ in (*vocabulary.piece_ids, *codes.pieces()) for c in text}
    return set("".join(words)) - known


def extend_codes(codes: Codes, words: Mapping[str, int], new: set[str], merges: int) -> Codes:
    """Learn up to `merges` more merges after the old ones, each with a character from `new`."""
    products = {left + right for left, right in codes.merges}

    def with_end(pieces: list[str]) -> list[str]:
        is_glued = codes.glued or pieces[-1] + END in products
        return [*pieces[:-1], pieces[-1] + END] if is_glued else [*pieces, END]

    def is_new(pair: Merge) -> bool:
        return not new.isdisjoint("".join(pair).removesuffix(END))

    touched = [w for w in words if not new.isdisjoint(w) and len(w) <= MAX_LEARNED_WORD]
    cut = map(with_end, Bpe(codes)(touched).tolist() if touched else ())
    found = best_merges(CutText(cut, map(words.__getitem__, touched)), is_new)
    return replace(codes, merges=(*codes.merges, *islice(found, merges)))


def extend_vocabulary(
    vocabulary: Vocabulary, before: Codes, after: Codes, words: Mapping[str, int], language: str
) -> Vocabulary:
    """Append the words' characters, the new merges' pieces and the tag, where they are missing."""
    alphabet = [(c, ends) for c in sorted(set("".join(words))) for ends in (False, True)]
    added = replace(after, merges=after.merges[len(before.merges) :]).pieces()
    # A vocabulary from another tool may lack pieces that its own codes make.
    cut = Bpe(after)(list(words)).tolist()
    used = ((piece, n == len(word)) for word in cut for n, piece in enumerate(word, 1))
    missing = (
        p for p in dict.fromkeys([*alphabet, *added, *used]) if p not in vocabulary.piece_ids
    )
    symbols = (Symbol(text, "piece", ends_word) for text, ends_word in missing)
    return Vocabulary((*vocabulary.symbols, *symbols)).with_languages([language])
