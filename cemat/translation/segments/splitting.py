"""From a user's text to segments, and to what stands between them."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import cycle

import regex

from cemat.pipeline.text.numbers import NUMBER
from cemat.pipeline.text.sentences import split_sentences
from cemat.schemas.stand_ins import DIGITS, STAND_IN
from cemat.translation.segments.casing import Truecase, casing_of, truecased
from cemat.translation.segments.inline import Unknown, take_out
from cemat.translation.segments.marks import Mark, MarkKind, Segment
from cemat.translation.segments.syntax import LAYOUT, LINE_START
from cemat.translation.segments.terms import Glossary

# A segment, or text that is copied.
Part = Segment | str
_MAY_HAVE_SENTENCES = regex.compile(r"[\p{Sentence_Terminal}…;།].*\w")
# No sentence is longer. Longer text is cut, so that the cost of linking its words is bounded.
_AT_MOST = re.compile(rf"\S.{{0,1999}}(?=\s|$)|\S{{1,1999}}(?<!{STAND_IN})|\S", re.DOTALL)
# Capitals make a name of a number, as in `A380` or `3D`.
_NUMBER_OR_NAME = re.compile(rf"(?:\b[A-Z]{{1,9}})?({NUMBER.pattern})(?:[A-Z]{{1,9}}\b)?")
_NO_SPACE_AFTER_STOP = ("ja", "yue", "zh")


@dataclass(frozen=True, slots=True)
class Segmenter:
    """Turns text into what one model can translate.

    languages: the source's and the target's, without a script or a region.
    splits: it cuts paragraphs into sentences.
    """

    languages: tuple[str, str]
    unknown: Unknown
    truecase: Truecase
    splits: bool = True
    glossary: Glossary | None = None

    def __call__(self, text: str) -> list[Part]:
        """Cut a text into parts. With each segment translated, they add up to its translation."""
        parts, end = list[Part](), 0
        for found in LAYOUT.finditer(text):
            parts += [*self._block(text, end, found.start()), found[0]]
            end = found.end()
        return [part for part in (*parts, *self._block(text, end, len(text))) if part]

    def _block(self, text: str, start: int, end: int) -> Iterator[Part]:
        opens_line = not start or text[start - 1] in "\n\t"
        bullet = LINE_START.match(text, start, end) if opens_line else None
        first = end - len(text[bullet.end() if bullet else start : end].lstrip())
        body = text[first:end].rstrip()
        whole = take_out(body, self.unknown, self.languages[0])
        if not whole.has_words:
            yield text[start:end]
            if whole.unknown:
                yield Segment("", unknown=whole.unknown)
            return
        spans, before = list(self._sentence_spans(whole.text)), 0
        yield text[start:first]
        for (begin, stop), marks in zip(spans, _shared_out(whole.marks, spans), strict=True):
            if before:
                yield self._space(whole.text[before:begin])
            unknown = () if before else whole.unknown
            yield self._prepared(Segment(whole.text[begin:stop], tuple(marks), unknown=unknown))
            before = stop
        yield text[first + len(body) : end]

    def _sentence_spans(self, text: str) -> Iterator[tuple[int, int]]:
        may_split, end = self.splits and _MAY_HAVE_SENTENCES.search(text), 0
        for sentence in split_sentences(text, self.languages[0]) if may_split else [text.strip()]:
            start = text.index(sentence, end)
            end = start + len(sentence)
            yield from (found.span() for found in _AT_MOST.finditer(text, start, end))

    def _space(self, space: str) -> str:
        """Return the space between two sentences, as the target language has it."""
        if self.languages[1] in _NO_SPACE_AFTER_STOP:
            return "" if space == " " and self.languages[0] not in _NO_SPACE_AFTER_STOP else space
        return space or " "

    def _prepared(self, segment: Segment) -> Segment:
        """Number a sentence's stand-ins, mark its terms and numbers, and give it the usual case."""
        text, taken = segment.text, set[int]()
        copied = (mark for mark in segment.marks if mark.kind is MarkKind.COPY)
        for mark, digit in zip(copied, cycle(DIGITS)):
            text = text[: mark.end - 1] + digit + text[mark.end :]
            taken.update(range(mark.start, mark.end))
        casing = casing_of(text, self.truecase)
        text, marks = truecased(text, casing, self.truecase, self.languages[0]), [*segment.marks]
        numbers = (Mark(MarkKind.NUMBER, *n.span(1), n[0]) for n in _NUMBER_OR_NAME.finditer(text))
        for mark in (*(self.glossary.marks(text) if self.glossary else ()), *numbers):
            if taken.isdisjoint(own := range(mark.start, mark.end)):
                taken.update(own)
                marks.append(mark)
        return Segment(text, tuple(marks), casing, segment.unknown)


def _shared_out(marks: tuple[Mark, ...], spans: list[tuple[int, int]]) -> list[list[Mark]]:
    """Give each sentence its marks, and each half of a pair of tags that reaches across."""
    (starts, ends), own = zip(*spans, strict=True), [list[Mark]() for _ in spans]

    def add(number: int, mark: Mark) -> None:
        first, last = spans[number]
        start, end = (min(max(at, first), last) - first for at in (mark.start, mark.end))
        own[number].append(replace(mark, start=start, end=end))

    for mark in marks:
        last = max(bisect_left(starts, mark.end) - 1, 0)
        first = min(bisect_right(ends, mark.start), last)
        if first < last:
            add(first, replace(mark, closing=""))
        add(last, replace(mark, text="") if first < last else mark)
    return own
