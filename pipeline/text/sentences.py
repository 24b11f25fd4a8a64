"""Splitting a paragraph into sentences, by sentencex."""

from collections.abc import Iterator

# These mark the end of a sentence with no more than a space.
UNPUNCTUATED = ("lo", "th")
# sentencex takes time in the square of a paragraph's length, so it sees this much at once.
_WINDOW = 4_000


def _pieces(paragraph: str, language: str) -> Iterator[str]:
    import sentencex

    rest = ""
    for start in range(0, len(paragraph), _WINDOW):
        *whole, rest = sentencex.segment(language, rest + paragraph[start : start + _WINDOW]) or [
            ""
        ]
        yield from whole
        if len(rest) > _WINDOW:
            yield rest
            rest = ""
    yield rest


def split_sentences(paragraph: str, language: str) -> list[str]:
    return [sentence for piece in _pieces(paragraph, language) if (sentence := piece.strip())]
