"""From a user's text to segments, and to what stands between them."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import cycle

import regex

from cemat.common.icu import capitalized
from cemat.schemas.stand_ins import STAND_INS
from cemat.text.sentences import ORDINAL_DOT, sentence_spans
from cemat.translation.segments import syntax
from cemat.translation.segments.casing import Spelling, casing_of, truecased, words_in_capitals
from cemat.translation.segments.checking import number_doubts
from cemat.translation.segments.inline import take_out
from cemat.translation.segments.listed import ListedWords
from cemat.translation.segments.marks import Casing, Doubt, Mark, MarkKind, Part, Segment, Span
from cemat.translation.segments.terms import Glossary
from cemat.translation.segments.tokens import tokenize

# No sentence is longer. Longer text is cut, so that the cost of linking its words is bounded.
_AT_MOST = re.compile(r"\S.{0,1999}(?=\s|$)|\S{1,1999}(?<!X)|\S", re.DOTALL)
_PROSE = regex.compile(r"\b\p{L}++ \p{L}++ \p{L}")
# A word that touches a placeholder is copied with it, and so is a message that is not understood.
_HIDES_WORD = regex.compile(
    r"^\p{L}{3,}+\{|\}\p{L}{3}|^\{\s*+\w++\s*+,\s*+(?:choice|plural|select)"
)
_MEANT_TO_STAY = regex.compile(rf"{syntax.NO_TRANSLATE}(?s:.*)</(?P=kept)>", regex.VERBOSE)
_NO_SPACE_AFTER_STOP = ("ja", "yue", "zh")


@dataclass(frozen=True, slots=True)
class Segmenter:
    """Turns text into what one model can translate.

    languages: the source's and the target's, without a script or a region.
    splits: it cuts paragraphs into sentences.
    """

    languages: tuple[str, str]
    spelling: Spelling
    splits: bool = True
    glossary: Glossary | None = None
    listed: ListedWords | None = None

    def __call__(self, text: str, is_branch: bool = False) -> Iterator[Part]:
        """Cut a text into parts. With each segment translated, they add up to its translation.

        is_branch: it is a branch of a message, and so neither a line nor always a sentence.
        """
        if syntax.OTHER_FORMAT.search(text):
            yield Doubt.NOT_RUNNING_TEXT
        end = 0
        for found in syntax.LAYOUT.finditer(text) if syntax.MAY_HAVE_SYNTAX.search(text) else ():
            yield from (*self._block(text, end, found.start(), is_branch), found[0])
            if found["element"] or (found["fence"] and "\n" in found[0]) or _hides_prose(found[0]):
                yield Doubt.CODE
            end = found.end()
        yield from self._block(text, end, len(text), is_branch)

    def _block(self, text: str, start: int, end: int, is_branch: bool) -> Iterator[Part]:
        """Yield the parts of the text between two pieces of layout."""
        opens_line = not is_branch and (not start or text[start - 1] in "\n\t")
        bullet = self._bullet(text[start:end]) if opens_line else ""
        first = end - len(text[start + len(bullet) : end].lstrip())
        body = text[first:end].rstrip()
        unknown = self.spelling.unknown
        tokens = tokenize(body, unknown, self.glossary, self.listed, self.languages[0])
        if any(kind == "unknown" for kind, _ in tokens):
            yield Doubt.UNKNOWN
        copies = [raw for kind, raw in tokens if kind == "copy"]
        if any(_hides_prose(raw) or _HIDES_WORD.search(raw) for raw in copies):
            yield Doubt.CODE
        whole = take_out(tokens)
        changes = any(kind in ("message", "listed") for kind, _ in tokens)
        if not (whole.is_translatable or changes or (self.glossary and whole.text)):
            yield text[start:end]
            yield from number_doubts(whole, whole.text, self.languages)
            return
        # A model adds a full stop, which a heading, an item, a cell or a branch should not gain.
        is_fragment = bullet or is_branch or text[start - 1 : start] in ("|", ">")
        if is_fragment and whole.text[-1].isalnum():
            stop = Mark(MarkKind.STOP, len(whole.text), len(whole.text), "")
            whole = replace(whole, marks=(*whole.marks, stop))
        yield from (text[start:first], *self._sentences(whole), text[first + len(body) : end])

    def _bullet(self, line: str) -> str:
        """Return the layout that a line begins with. An ordinal before a name or a noun is none."""
        if not (found := syntax.LINE_START.match(line)):
            return ""
        if found["dot"] and self.languages[0] in ORDINAL_DOT:
            words = re.findall(r"\w+", line[found.end() :])[:2]
            raised = [w[0].isupper() and self.spelling.truecase(w).islower() for w in words]
            if raised not in ([True], [True, False]):
                return line[: found.start("dot")].rstrip("0123456789").rstrip(" ")
        return found[0]

    def _sentences(self, whole: Segment) -> Iterator[Part]:
        text, before = whole.text, 0
        found = sentence_spans(text, self.languages[0]) if self.splits else [(0, len(text))]
        spans = [part.span() for span in found for part in _AT_MOST.finditer(text, *span)]
        for (start, end), marks in zip(spans, _shared_out(whole.marks, spans), strict=True):
            if before:
                yield self._space(text[before:start])
            yield self._in_usual_case(self._with_stand_ins(text[start:end], marks))
            before = end

    def _space(self, space: str) -> str:
        """Return the space between two sentences, as the target language has it."""
        if self.languages[1] in _NO_SPACE_AFTER_STOP:
            return "" if space == " " and self.languages[0] not in _NO_SPACE_AFTER_STOP else space
        return space or " "

    def _with_stand_ins(self, text: str, marks: list[Mark]) -> Segment:
        """Give each thing to copy a stand-in that the text lacks, and each message its parts."""
        copies = [number for number, mark in enumerate(marks) if mark.kind is MarkKind.COPY]
        free = [s for s in STAND_INS if text.count(s) == len(copies) * (s == STAND_INS[0])]
        for number, stand_in in zip(copies, cycle(free or STAND_INS)):
            mark = marks[number]
            text = text[: mark.start] + stand_in + text[mark.end :]
            marks[number] = replace(mark, parts=tuple(self._branches(mark.text)))
        return Segment(text, tuple(marks))

    def _branches(self, text: str) -> Iterator[Part]:
        """Yield the parts of an ICU or Fluent message, or none if the text is no message."""
        if message := syntax.MESSAGE.fullmatch(text):
            pattern, end = syntax.FLUENT_BRANCH if message["fluent"] else syntax.ICU_BRANCH, 0
            for branch in pattern.finditer(text, 1):
                yield from (text[end : branch.start("text")], *self(branch["text"], True))
                end = branch.end("text")
            yield text[end:]

    def _in_usual_case(self, segment: Segment) -> Segment:
        """Give a sentence its usual case, and then mark its terms."""
        spelling, language, marks = self.spelling, self.languages[0], list(segment.marks)
        casing = casing_of(segment.text, spelling.truecase, spelling.known_case)
        text = truecased(segment.text, casing, spelling.truecase, language)
        for mark in words_in_capitals(text, spelling.known_case) if casing is Casing.PLAIN else ():
            usual = mark.text if mark.start else capitalized(mark.text, language)
            text = text[: mark.start] + usual + text[mark.end :]
            marks.append(mark)
        copied = {mark.start for mark in segment.of_kind(MarkKind.COPY)}
        terms = self.glossary.marks(text) if self.glossary else ()
        marks += [term for term in terms if copied.isdisjoint(range(term.start, term.end))]
        return Segment(text, tuple(marks), casing)


def _hides_prose(copied: str) -> bool:
    """Say whether text that is copied as code has several words in a row."""
    return bool(_PROSE.search(re.sub("<[^<>]*>", "", copied))) and not _MEANT_TO_STAY.match(copied)


def _shared_out(marks: tuple[Mark, ...], spans: list[Span]) -> list[list[Mark]]:
    """Give each sentence its marks, and each half of a pair of tags that reaches across."""
    (starts, ends), shares = zip(*spans, strict=True), [list[Mark]() for _ in spans]

    def add(number: int, mark: Mark) -> None:
        first, last = spans[number]
        start, end = (min(max(at, first), last) - first for at in (mark.start, mark.end))
        shares[number].append(replace(mark, start=start, end=end))

    for mark in marks:
        last = max(bisect_left(starts, mark.end) - 1, 0)
        first = min(bisect_right(ends, mark.start), last)
        if first < last:
            add(first, replace(mark, closing=""))
        add(last, replace(mark, text="") if first < last else mark)
    return shares
