"""Finding a sentence's words again in its original line, which normalizing has changed."""

from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher
from itertools import accumulate
from unicodedata import category, normalize

import numpy as np

from cemat.common.ragged import Ragged
from cemat.schemas.escapes import unescaped

# The rest of a line is compared this many characters at a time, which keeps the work linear.
_WINDOW = 200


def character_spans(words: Sequence[str], text: str) -> list[range]:
    """Find the span of each word in `text`.

    A word that stands for no character has an empty span.
    """
    plain = list(map(unescaped, words))
    for spellings in (plain, words):
        if spans := _in_a_row(spellings, text):
            return spans
    ours, (theirs, places) = _letters("".join(plain))[0], _letters(text)
    sizes = [len(_letters(word)[0]) for word in plain]
    matched, spans, last = _matched(ours, theirs), [], 0
    for size, end in zip(sizes, accumulate(sizes), strict=True):
        found = [places[i] for i in matched[end - size : end] if i is not None]
        spans.append(range(found[0], found[-1] + 1) if found else range(last, last))
        last = spans[-1].stop
    return spans


def spans_in_lines(words: Iterable[Sequence[str]], lines: Iterable[str]) -> Ragged:
    """Return the `character_spans` of each line's words, as an integer array [words, 2]."""
    rows = list(map(character_spans, words, lines))
    edges = [edge for row in rows for span in row for edge in (span.start, span.stop)]
    return Ragged.from_lengths(np.array(edges, np.int32).reshape(-1, 2), list(map(len, rows)))


def _in_a_row(words: Sequence[str], text: str) -> list[range] | None:
    """Return the words' spans if `text` has them in order with only spaces between, or None."""
    spans, end = [], 0
    for word in words:
        if (start := text.find(word, end)) < 0 or text[end:start].strip():
            return None
        spans.append(range(start, end := start + len(word)))
    return spans


def _letters(text: str) -> tuple[str, list[int]]:
    """Return the visible characters, decomposed, and the index in `text` of each."""
    parts = ((part, i) for i, whole in enumerate(text) for part in normalize("NFKD", whole))
    visible = [(part, i) for part, i in parts if category(part)[0] not in "CZ"]
    return "".join(part for part, _ in visible), [i for _, i in visible]


def _matched(ours: str, theirs: str) -> list[int | None]:
    """Return for each of our letters the index of the one in `theirs` that it is or replaced.

    A letter that was inserted has None.
    """
    matched: list[int | None] = []
    start = 0
    while (done := len(matched)) < len(ours):
        ahead = ours[done : done + _WINDOW], theirs[start : start + _WINDOW]
        found: list[int | None] = []
        for _, i, i_end, j, j_end in SequenceMatcher(None, *ahead, autojunk=False).get_opcodes():
            size, other = i_end - i, j_end - j
            found += [start + j + k * other // size if other else None for k in range(size)]
        # The end of a window may be matched wrongly for lack of what follows it.
        matched += found if len(ahead[0]) < _WINDOW else found[: _WINDOW // 2]
        start = max((i + 1 for i in matched[done:] if i is not None), default=start)
    return matched
