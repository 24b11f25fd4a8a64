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
from cemat.translation.segments.casing import (
    Truecase,
    capitalized,
    casing_of,
    truecased,
    words_in_capitals,
)
from cemat.translation.segments.inline import take_out
from cemat.translation.segments.marks import Casing, Mark, MarkKind, Segment
from cemat.translation.segments.syntax import LAYOUT, LINE_START, MAY_HAVE_SYNTAX
from cemat.translation.segments.terms import Glossary
from cemat.translation.segments.tokens import Unknown, tokenize

# A segment, or text that is copied.
Part = Segment | str
_MAY_HAVE_SENTENCES = regex.compile(r"[\p{STerm}…;།][^\w\p{STerm}…;།]*+\w")
_QUOTES = regex.compile(r"[\"“”„«»‘’‹›「」『』()]")
_ENDS_IN_QUOTE = regex.compile(r"\p{STerm}\s+[^\w\s]?[\p{Lu}\p{Lo}]|[。！？]\p{Lo}")
# No sentence is longer. Longer text is cut, so that the cost of linking its words is bounded.
_AT_MOST = re.compile(rf"\S.{{0,1999}}(?=\s|$)|\S{{1,1999}}(?<!{STAND_IN})|\S", re.DOTALL)
# A number with its sign, or with the letters that it needs, as in `A380` or `5k`.
_NUMBER_OR_NAME = re.compile(
    rf"(?:\b[A-Z]{{1,9}}|(?<!\S)-)?({NUMBER.pattern})(?:[A-Z]{{1,9}}\b|[km]\b)?"
)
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
        for found in LAYOUT.finditer(text) if MAY_HAVE_SYNTAX.search(text) else ():
            parts += [*self._block(text, end, found.start()), found[0]]
            end = found.end()
        return [part for part in (*parts, *self._block(text, end, len(text))) if part]

    def _block(self, text: str, start: int, end: int) -> Iterator[Part]:
        """Yield the parts of the text between two pieces of layout."""
        opens_line = not start or text[start - 1] in "\n\t"
        bullet = LINE_START.match(text, start, end) if opens_line else None
        first = end - len(text[bullet.end() if bullet else start : end].lstrip())
        body = text[first:end].rstrip()
        whole = take_out(tokenize(body, self.unknown, self.glossary, self.languages[0]))
        if not whole.is_translatable and not self.glossary:
            yield from (text[start:end], Segment("", has_unknown=whole.has_unknown))
            return
        if not whole.text:
            yield text[start:end]
            return
        # A model adds a full stop, which a heading, an item or a cell should not gain.
        if whole.text[-1].isalnum() and (bullet or text[start - 1 : start] in ("|", ">")):
            stop = Mark(MarkKind.STOP, len(whole.text), len(whole.text), "")
            whole = replace(whole, marks=(*whole.marks, stop))
        yield from (text[start:first], *self._sentences(whole), text[first + len(body) : end])

    def _sentences(self, whole: Segment) -> Iterator[Part]:
        text, before = whole.text, 0
        found = sentence_spans(text, self.languages[0]) if self.splits else [(0, len(text))]
        spans = [part.span() for span in found for part in _AT_MOST.finditer(text, *span)]
        for (start, end), marks in zip(spans, _shared_out(whole.marks, spans), strict=True):
            if before:
                yield self._space(text[before:start])
            yield self._prepared(replace(whole, text=text[start:end], marks=tuple(marks)))
            before = end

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
        for mark in words_in_capitals(text, self.truecase) if casing is Casing.PLAIN else ():
            usual = mark.text if mark.start else capitalized(mark.text, self.languages[0])
            text = text[: mark.start] + usual + text[mark.end :]
            marks.append(mark)
        numbers = (Mark(MarkKind.NUMBER, *n.span(1), n[0]) for n in _NUMBER_OR_NAME.finditer(text))
        for mark in (*(self.glossary.marks(text) if self.glossary else ()), *numbers):
            if taken.isdisjoint(own := range(mark.start, mark.end)):
                taken.update(own)
                marks.append(mark)
        return Segment(text, tuple(marks), casing, segment.has_unknown)


def sentence_spans(text: str, language: str) -> Iterator[tuple[int, int]]:
    """Yield the span of each sentence. A quotation, which the library keeps whole, is split too."""
    if not _MAY_HAVE_SENTENCES.search(text):
        yield 0, len(text)
        return
    for start, end in _found_by_library(text, language):
        sentence, begun = text[start:end], 0
        if _QUOTES.search(sentence) and _ENDS_IN_QUOTE.search(sentence):
            for _, cut in _found_by_library(_QUOTES.sub(" ", sentence), language):
                if _ENDS_IN_QUOTE.match(sentence, cut - 1):
                    yield start + begun, start + cut
                    begun = cut
        yield start + begun, end


def _found_by_library(text: str, language: str) -> Iterator[tuple[int, int]]:
    """Yield the sentences' spans. A dot that touches the next word, as in `a.k.a.`, ends none."""
    start = end = 0
    for sentence in split_sentences(text, language):
        end = text.index(sentence, end) + len(sentence)
        if not (text[end - 1] == "." and text[end : end + 1].strip()):
            yield start, end
            start = end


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
