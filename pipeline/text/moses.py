"""sacremoses' tokens, at the cost of one call per distinct chunk and not one per line.

A chunk is a run of text between spaces. Moses looks past a chunk's edges in three ways only:

- a final period stays attached if the next word begins in lower case, or with a digit;
- commas and apostrophes are split by their neighbours, which the ends of a line lack;
- an apostrophe rule consumes the space after it, which matters if an apostrophe follows.

So a chunk with such an edge is tokenized between stand-in words that mimic its neighbours,
and the rare line of the third kind is tokenized whole.
"""

import re
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import pyarrow.compute as pc
from sacremoses import MosesTokenizer

from cemat.pipeline.text.words import Words, expand, split_at_whitespace
from cemat.schemas.ragged import Array

_BEFORE = ("X ", "")
_AFTER = (" X", " x", " 0", "")
_OTHER, _LOWER, _DIGIT, _END = range(len(_AFTER))
_CONTEXTS = [(before, after) for before in _BEFORE for after in _AFTER]
_SENSITIVE_EDGE = r"^[,']|[.,']$"
_FACING_APOSTROPHES = re.compile(r"'\s+'")


def tokenize_line(moses: MosesTokenizer, line: str) -> list[str]:
    tokens: list[str] = moses.tokenize(line, aggressive_dash_splits=True, escape=True)
    return tokens


class ChunkedMoses(MosesTokenizer):  # type: ignore[misc]
    def __init__(self, language: str) -> None:
        super().__init__(language)
        self.lower, self.alpha = frozenset(self.IsLower), frozenset(self.IsAlpha)
        self.alphanumeric = frozenset(self.IsAlnum)

    # sacremoses builds these sets anew at every call.
    def islower(self, text: str) -> bool:
        return self.lower.issuperset(text)

    def isanyalpha(self, text: str) -> bool:
        return not self.alpha.isdisjoint(text)

    def __call__(self, lines: Sequence[str]) -> Words:
        chunks = split_at_whitespace(lines)
        texts = chunks.distinct.to_pylist()
        cases = chunks.lines.values * len(_CONTEXTS) + self._contexts(chunks, texts)
        seen = np.bincount(cases) > 0
        distinct = np.divmod(np.flatnonzero(seen), len(_CONTEXTS))
        tokens = [
            _tokenize_chunk(self, texts[chunk], context)
            for chunk, context in zip(distinct[0].tolist(), distinct[1].tolist(), strict=True)
        ]
        numbers = chunks.lines.with_values((seen.cumsum() - 1)[cases])
        for row, line in enumerate(lines):
            if "'" in line and _FACING_APOSTROPHES.search(line):
                start, end = numbers.offsets[row : row + 2]
                numbers.values[start], numbers.values[start + 1 : end] = (
                    len(tokens),
                    len(tokens) + 1,
                )
                tokens += [tuple(tokenize_line(self, line)), ()]
        return expand(numbers, tokens)

    def _contexts(self, chunks: Words, texts: list[str]) -> Array:
        """Each chunk's index into `_CONTEXTS`; 0 if its neighbours make no difference."""
        lines = chunks.lines
        beginnings = np.array([self._beginning(text[0]) for text in texts], np.int32)
        contexts = np.roll(beginnings[lines.values], -1)
        filled = lines.lengths > 0
        contexts[lines.offsets[1:][filled] - 1] = _END
        contexts[lines.offsets[:-1][filled]] += len(_AFTER)
        sensitive = pc.match_substring_regex(chunks.distinct, _SENSITIVE_EDGE)
        return np.where(sensitive.to_numpy(zero_copy_only=False)[lines.values], contexts, 0)

    def _beginning(self, character: str) -> int:
        return _LOWER if character in self.lower else _DIGIT if "0" <= character <= "9" else _OTHER


@lru_cache(maxsize=2**19)
def _tokenize_chunk(moses: ChunkedMoses, chunk: str, context: int) -> tuple[str, ...]:
    # sacremoses turns the literal text DOTMULTI into a period.
    if moses.alphanumeric.issuperset(chunk) and "DOTMULTI" not in chunk:
        return (chunk,)
    before, after = _CONTEXTS[context]
    tokens = tokenize_line(moses, before + chunk + after)
    return tuple(tokens[bool(before) : len(tokens) - bool(after)])
