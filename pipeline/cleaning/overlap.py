"""Recognizing a valid or test sentence in training text, by its letters and digits alone.

Test text is split into sentences. Training text is only cut at each mark that could begin or end
one, which takes no rules and little time, and any run of its parts may then be such a sentence.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import accumulate

import numpy as np
import regex
import xxhash

from cemat.common.ragged import Array, Ragged
from cemat.schemas.lexicon import fold_case
from cemat.text.sentences import split_sentences

# A run counts from this many bytes, so that "Yes." removes no paragraph, and up to so many parts.
_TELLING, _MOST_PARTS = 10, 8
_CODE_POINTS = 0x32400


@cache
def _reduction() -> Array:
    """Return for each code point itself if it is part of a word, a dot for a stop, and else 0."""
    codes = np.arange(_CODE_POINTS, dtype="<u4")
    characters, table = codes.tobytes().decode("utf-32-le", "surrogatepass"), np.zeros_like(codes)
    for run in regex.finditer(r"[\p{L}\p{M}\p{N}\n]+", characters):
        table[slice(*run.span())] = codes[slice(*run.span())]
    for stop in regex.finditer(r'[\p{STerm}…:;\u0f0d"“”„«»<>\[\]]', characters):
        table[stop.start()] = ord(".")
    return table


def _reduced(lines: Sequence[str]) -> list[bytes]:
    """Return lines in one case, with nothing but their letters and digits, and dots for stops."""
    text = fold_case("\n".join(lines)).replace("፡፡", ".")
    codes = _reduction().take(np.frombuffer(text.encode("utf-32-le"), "<u4"), mode="clip")
    return codes[codes > 0].tobytes().decode("utf-32-le").encode().split(b"\n")[: len(lines)]


def _hashed(keys: Iterator[bytes]) -> Array:
    return np.fromiter(map(xxhash.xxh3_64_intdigest, keys), np.uint64)


def training_hashes(lines: Sequence[str]) -> Ragged:
    """Return for each line the hash of the whole, and those of the runs of its parts."""

    def keys(line: str, reduced: bytes) -> list[bytes]:
        if b"." not in (inner := reduced.strip(b".")):
            return [inner or line.encode()]
        parts = list(filter(None, inner.split(b".")))
        runs = (run for n in range(len(parts)) for run in accumulate(parts[n : n + _MOST_PARTS]))
        return [b"".join(parts), *(run for run in runs if len(run) >= _TELLING)]

    rows = list(map(keys, lines, _reduced(lines)))
    return Ragged.from_lengths(_hashed(key for row in rows for key in row), list(map(len, rows)))


def forbidden_hashes(lines: Sequence[str], language: str) -> Array:
    """Return the `training_hashes` that would give away one of these lines or their sentences."""
    texts = [*lines, *(s for line in lines for s in split_sentences(line, language))]
    pairs = zip(texts, _reduced(texts), strict=True)
    return _hashed(reduced.replace(b".", b"") or text.encode() for text, reduced in pairs)
