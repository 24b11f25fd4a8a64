"""A fast Moses tokenizer, which calls sacremoses once per distinct shape of chunk, not per line.

A chunk is a run of text between spaces. Moses looks past a chunk's edges in three ways only:

- a final period stays attached if the next word begins in lower case, or with a digit;
- commas and apostrophes are split by their neighbours, which the ends of a line lack;
- an apostrophe rule consumes the space after it, which matters if an apostrophe follows.

So a chunk with such an edge is tokenized between stand-in words that mimic its neighbours,
and the rare line of the third kind is tokenized whole.

Within a chunk, Moses treats one run of letters like any other that begins with the same kind
of letter, unless it is part of a listed abbreviation. So `"Hund",` and `"Katze",` share a call.
The same holds for runs of digits.
"""

import re
import string
from functools import lru_cache
from itertools import repeat

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sacremoses import MosesTokenizer

from cemat.common.ragged import Array, Ragged
from cemat.text.words import Words, expand, matches, split_at_whitespace, strings

_BEFORE = ("X ", "")
_AFTER = (" X", " x", " 0", "")
_OTHER, _LOWER, _DIGIT, _END = range(len(_AFTER))
_CONTEXTS = [(before, after) for before in _BEFORE for after in _AFTER]
_MULTIDOT = "DOTMULTI"  # sacremoses turns this text into a period.
_RUN = re.compile(r"([^\W\d_]{2,}|[0-9]+)")
_STAND_IN = re.compile("[saA]qxq|90909")
_FACING_APOSTROPHES = r"'[\s\p{Z}]+'"


class ChunkedMoses(MosesTokenizer):  # type: ignore[misc]
    """A callable that tokenizes many lines at once, into the same tokens as `tokenize_line`."""

    def __init__(self, language: str, escape: bool = True) -> None:
        super().__init__(language)
        self._escape = escape
        self.lower, self.alpha = frozenset(self.IsLower), frozenset(self.IsAlpha)
        self.letters = self.alpha.intersection(self.IsAlnum).difference(self.IsN)
        self.abbreviated = frozenset(_RUN.findall(" ".join(self.NONBREAKING_PREFIXES)))
        self._letters = "".join(self.letters)
        listed = re.split(
            f"[ {re.escape(string.punctuation)}]", " ".join(self.NONBREAKING_PREFIXES)
        )
        self._abbreviated = pa.array([*self.abbreviated, *listed], pa.string())

    def tokenize_line(self, line: str) -> list[str]:
        """Tokenize one line with sacremoses, with aggressive hyphen splitting."""
        tokens: list[str] = self.tokenize(line, aggressive_dash_splits=True, escape=self._escape)
        return tokens

    # sacremoses builds these sets anew at every call.
    def islower(self, text: str) -> bool:
        return self.lower.issuperset(text)

    def isanyalpha(self, text: str) -> bool:
        return not self.alpha.isdisjoint(text)

    def __call__(self, lines: pa.StringArray) -> Words:
        chunks = split_at_whitespace(lines)
        # Most chunks are one token as they stand. Python sees only the others, which are
        # numbered after the distinct chunks.
        plain = _consist_of(chunks.distinct, self.IsAlnum)
        numbers, offsets = chunks.lines.values.copy(), chunks.lines.offsets
        others = ~plain[numbers]
        cases = (numbers.astype(np.int64) * len(_CONTEXTS) + self._contexts(chunks))[others]
        cases, which = np.unique(cases, return_inverse=True)
        numbers[others] = len(plain) + which
        texts = self._tokenized(
            chunks.distinct.take(cases // len(_CONTEXTS)), cases % len(_CONTEXTS)
        )
        whole_lines: list[str] = []
        for row in np.flatnonzero(matches(lines, _FACING_APOSTROPHES)):
            numbers[offsets[row] : offsets[row + 1]] = len(plain) + len(texts) + len(whole_lines)
            numbers[offsets[row]] += 1
            whole_lines += ["", " ".join(self.tokenize_line(lines[row].as_py()))]
        table = [pc.if_else(plain, chunks.distinct, ""), texts, pa.array(whole_lines, pa.string())]
        return expand(
            chunks.lines.with_values(numbers), pc.split_pattern(pa.concat_arrays(table), " ")
        )

    def _tokenized(self, chunks: pa.StringArray, contexts: Array) -> pa.StringArray:
        """Return each chunk's tokens, joined by spaces.

        Most chunks are letters amid punctuation, and those are handled in bulk.
        """
        before, runs, after = _around_punctuation(chunks)
        is_simple = _consist_of(runs, self._letters) & (pc.utf8_length(runs).to_numpy() > 1)
        is_simple &= ~pc.is_in(runs, self._abbreviated).to_numpy(zero_copy_only=False)
        kinds = pc.if_else(_begin_with(runs, self.IsLower), "aqxq", "Aqxq")
        kinds = pc.if_else(pc.starts_with(runs, "s"), "sqxq", kinds)
        numbered = pa.array(list(map(str, range(len(_CONTEXTS))))).take(contexts)
        shapes = pc.binary_join_element_wise(numbered, before, kinds, after, "")
        shapes = shapes.filter(is_simple).dictionary_encode()
        halves = [
            _template(self, shape[1:], int(shape[0])).format("\n").split("\n")
            for shape in strings(shapes.dictionary)
        ]
        left, right = (pa.array([half[i] for half in halves], pa.string()) for i in (0, 1))
        simple = left.take(shapes.indices), runs.filter(is_simple), right.take(shapes.indices)
        others = strings(chunks.filter(~is_simple)), contexts[~is_simple].tolist()
        tokenized = pc.replace_with_mask(
            chunks, is_simple, pc.binary_join_element_wise(*simple, "")
        )
        return pc.replace_with_mask(
            tokenized,
            ~is_simple,
            pa.array(map(_tokenize_chunk, repeat(self), *others), pa.string()),
        )

    def _contexts(self, chunks: Words) -> Array:
        """Return each chunk's index into `_CONTEXTS`, or 0 if its neighbours do not matter."""
        lines, distinct = chunks.lines, chunks.distinct
        beginnings = _LOWER * _begin_with(distinct, self.IsLower)
        beginnings += _DIGIT * _begin_with(distinct, string.digits)
        after = np.roll(beginnings.take(lines.values), -1)
        after *= _end_with(distinct, ".").take(lines.values)
        filled = lines.lengths > 0
        first, last = lines.offsets[:-1][filled], lines.offsets[1:][filled] - 1
        after[last] = _END * _end_with(distinct, ".,'")[lines.values[last]]
        after[first] += len(_AFTER) * _begin_with(distinct, ",'")[lines.values[first]]
        contexts: Array = after
        return contexts


def _around_punctuation(chunks: pa.StringArray) -> list[pa.StringArray]:
    """Split each chunk into its leading punctuation, its middle, and its trailing punctuation."""
    rest = pc.ascii_ltrim(chunks, string.punctuation)
    whole, tail, middle = map(_sizes, (chunks, rest, pc.ascii_rtrim(rest, string.punctuation)))
    bounds = Ragged.from_lengths(whole, np.stack([whole - tail, middle, tail - middle], 1).ravel())
    offsets = pa.py_buffer(bounds.offsets.astype(np.int32))
    parts = pa.StringArray.from_buffers(len(bounds), offsets, chunks.buffers()[2])
    return [parts.take(np.arange(i, len(parts), 3)) for i in range(3)]


def _sizes(texts: pa.StringArray) -> Array:
    sizes: Array = pc.binary_length(texts).to_numpy()
    return sizes


# Trimming is a table look-up, where a regular expression would compile a class of thousands.
def _consist_of(texts: pa.StringArray, characters: str) -> Array:
    """Return True for each text that has only these characters, and does not hold `_MULTIDOT`."""
    is_whole: Array = _sizes(pc.utf8_ltrim(texts, characters)) == 0
    is_whole &= ~pc.match_substring(texts, _MULTIDOT).to_numpy(zero_copy_only=False)
    return is_whole


def _begin_with(texts: pa.StringArray, characters: str) -> Array:
    return _sizes(pc.utf8_ltrim(texts, characters)) < _sizes(texts)


def _end_with(texts: pa.StringArray, characters: str) -> Array:
    return _sizes(pc.utf8_rtrim(texts, characters)) < _sizes(texts)


@lru_cache(maxsize=2**19)
def _tokenize_chunk(moses: ChunkedMoses, chunk: str, context: int) -> str:
    """Return a chunk's tokens joined by spaces, through its shape's template where possible."""
    if _MULTIDOT in chunk:
        return _tokenize_between(moses, chunk, context)
    parts, runs = _RUN.split(chunk), []
    for i in range(1, len(parts), 2):
        is_number = "0" <= (run := parts[i])[0] <= "9"
        if not (is_number or moses.letters.issuperset(run)):
            return _tokenize_between(moses, chunk, context)
        if run not in moses.abbreviated:
            # An s is a kind of its own, for the sake of "1990's".
            letters = "sqxq" if run[0] == "s" else "aqxq" if run[0] in moses.lower else "Aqxq"
            parts[i] = "90909" if is_number else letters
            runs.append(run)
    return _template(moses, "".join(parts), context).format(*runs)


@lru_cache(maxsize=2**16)
def _template(moses: ChunkedMoses, shape: str, context: int) -> str:
    """Return a shape's tokens as a format string, with a field for each run."""
    text = _tokenize_between(moses, shape, context)
    return _STAND_IN.sub("{}", text.replace("{", "{{").replace("}", "}}"))


def _tokenize_between(moses: ChunkedMoses, chunk: str, context: int) -> str:
    """Tokenize a chunk between its context's stand-in words, and return only its own tokens."""
    before, after = _CONTEXTS[context]
    tokens = moses.tokenize_line(before + chunk + after)
    return " ".join(tokens[bool(before) : len(tokens) - bool(after)])
