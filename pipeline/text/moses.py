"""sacremoses' tokens, at the cost of one call per distinct shape of chunk, not one per line.

A chunk is a run of text between spaces. Moses looks past a chunk's edges in three ways only:

- a final period stays attached if the next word begins in lower case, or with a digit;
- commas and apostrophes are split by their neighbours, which the ends of a line lack;
- an apostrophe rule consumes the space after it, which matters if an apostrophe follows.

So a chunk with such an edge is tokenized between stand-in words that mimic its neighbours,
and the rare line of the third kind is tokenized whole.

Within a chunk, Moses treats one run of letters like any other that begins with the same kind
of letter, unless it is part of a listed abbreviation. So `"Hund",` and `"Katze",` share a call.
"""

import re
from functools import lru_cache
from itertools import repeat

import numpy as np
import pyarrow as pa
from sacremoses import MosesTokenizer

from cemat.pipeline.text.words import Words, expand, matches, split_at_whitespace, strings
from cemat.schemas.ragged import Array, Ragged

_BEFORE = ("X ", "")
_AFTER = (" X", " x", " 0", "")
_OTHER, _LOWER, _DIGIT, _END = range(len(_AFTER))
_CONTEXTS = [(before, after) for before in _BEFORE for after in _AFTER]
_SENSITIVE_EDGE = r"^[,']|[.,']$"
_MULTIDOT = "DOTMULTI"  # sacremoses turns this text into a period.
_LETTER_RUN = re.compile(r"([^\W\d_]{2,})")
_STAND_IN = re.compile("[saA]qxq")
_FACING_APOSTROPHES = r"'[\s\p{Z}]+'"


def tokenize_line(moses: MosesTokenizer, line: str) -> list[str]:
    tokens: list[str] = moses.tokenize(line, aggressive_dash_splits=True, escape=True)
    return tokens


class ChunkedMoses(MosesTokenizer):  # type: ignore[misc]
    def __init__(self, language: str) -> None:
        super().__init__(language)
        self.lower, self.alpha = frozenset(self.IsLower), frozenset(self.IsAlpha)
        self._plain, self._lower = f"^{_any_of(self.IsAlnum)}+$", f"^{_any_of(self.IsLower)}"
        self.letters = self.alpha.intersection(self.IsAlnum).difference(self.IsN)
        self.abbreviated = frozenset(_LETTER_RUN.findall(" ".join(self.NONBREAKING_PREFIXES)))

    # sacremoses builds these sets anew at every call.
    def islower(self, text: str) -> bool:
        return self.lower.issuperset(text)

    def isanyalpha(self, text: str) -> bool:
        return not self.alpha.isdisjoint(text)

    def __call__(self, lines: pa.StringArray) -> Words:
        chunks = split_at_whitespace(lines)
        # Most chunks are one token as they stand. Python sees only the others, which are
        # numbered after the distinct chunks.
        plain = matches(chunks.distinct, self._plain) & ~matches(chunks.distinct, _MULTIDOT)
        numbers, offsets = chunks.lines.values.copy(), chunks.lines.offsets
        others = ~plain[numbers]
        cases = (numbers.astype(np.int64) * len(_CONTEXTS) + self._contexts(chunks))[others]
        cases, which = np.unique(cases, return_inverse=True)
        numbers[others] = len(plain) + which
        texts = strings(chunks.distinct.take(cases // len(_CONTEXTS)))
        tokens = list(map(_tokenize_chunk, repeat(self), texts, (cases % len(_CONTEXTS)).tolist()))
        for row in np.flatnonzero(matches(lines, _FACING_APOSTROPHES)):
            numbers[offsets[row] : offsets[row + 1]] = len(plain) + len(tokens)
            numbers[offsets[row]] += 1
            tokens += [(), tuple(tokenize_line(self, lines[row].as_py()))]
        whole = Ragged.from_lengths(plain, plain).to_arrow(chunks.distinct.filter(plain))
        table = pa.concat_arrays([whole, pa.array(tokens, whole.type)])
        return expand(chunks.lines.with_values(numbers), table)

    def _contexts(self, chunks: Words) -> Array:
        """Each chunk's index into `_CONTEXTS`; 0 if its neighbours make no difference."""
        lines = chunks.lines
        beginnings = _LOWER * matches(chunks.distinct, self._lower) + _DIGIT * matches(
            chunks.distinct, "^[0-9]"
        )
        contexts = np.roll(beginnings[lines.values], -1)
        filled = lines.lengths > 0
        contexts[lines.offsets[1:][filled] - 1] = _END
        contexts[lines.offsets[:-1][filled]] += len(_AFTER)
        return np.where(matches(chunks.distinct, _SENSITIVE_EDGE)[lines.values], contexts, _OTHER)


def _any_of(characters: str) -> str:
    """A character class, in ranges, for Arrow's regular expressions."""
    points = np.unique([ord(character) for character in characters])
    runs = np.split(points, np.flatnonzero(np.diff(points) > 1) + 1)
    return "[" + "".join(rf"\x{{{run[0]:x}}}-\x{{{run[-1]:x}}}" for run in runs) + "]"


@lru_cache(maxsize=2**19)
def _tokenize_chunk(moses: ChunkedMoses, chunk: str, context: int) -> tuple[str, ...]:
    if _MULTIDOT in chunk:
        return _tokenize_between(moses, chunk, context)
    parts, runs = _LETTER_RUN.split(chunk), []
    for i in range(1, len(parts), 2):
        if not moses.letters.issuperset(run := parts[i]):
            return _tokenize_between(moses, chunk, context)
        if run not in moses.abbreviated:
            # An s is a kind of its own, for the sake of "1990's".
            parts[i] = "sqxq" if run[0] == "s" else "aqxq" if run[0] in moses.lower else "Aqxq"
            runs.append(run)
    return tuple(_template(moses, "".join(parts), context).format(*runs).split(" "))


@lru_cache(maxsize=2**16)
def _template(moses: ChunkedMoses, shape: str, context: int) -> str:
    """A shape's tokens as a format string, with a field for each run of letters."""
    text = " ".join(_tokenize_between(moses, shape, context))
    return _STAND_IN.sub("{}", text.replace("{", "{{").replace("}", "}}"))


def _tokenize_between(moses: MosesTokenizer, chunk: str, context: int) -> tuple[str, ...]:
    before, after = _CONTEXTS[context]
    tokens = tokenize_line(moses, before + chunk + after)
    return tuple(tokens[bool(before) : len(tokens) - bool(after)])
