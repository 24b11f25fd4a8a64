"""Checking which of a segment's marks its translation already meets."""

import re
from collections.abc import Iterator
from dataclasses import replace

from cemat.pipeline.text.numbers import NUMBER, have_one_value
from cemat.schemas.pairs import Direction
from cemat.schemas.stand_ins import DIGITS, STAND_IN
from cemat.translation.segments.marks import Mark, MarkKind, Segment
from cemat.translation.segments.projection import Span
from cemat.translation.segments.terms import occurrences

STAND_INS = re.compile(rf"(?<![A-Z]){STAND_IN}\d(?!\d)")
_POINTS = MarkKind.POINT, MarkKind.LEAD
_REQUIRED = MarkKind.COPY, MarkKind.TERM, MarkKind.NUMBER


def has_word(text: str) -> bool:
    """Say whether a text is more than spaces and punctuation."""
    return any(map(str.isalnum, text))


def _places(mark: Mark, segment: Segment, output: str, languages: Direction) -> Iterator[Span]:
    """Yield the spans of an output that are what a mark asks for."""
    own, texts = segment.text[mark.start : mark.end], (segment.text, output)
    if mark.kind is MarkKind.TERM:
        yield from occurrences((mark.text, *mark.others), output)
    elif mark.kind is MarkKind.COPY:
        yield from (found.span() for found in STAND_INS.finditer(output) if found[0] == own)
    else:
        numbers = NUMBER.finditer(STAND_INS.sub("..", output))
        for found in numbers:
            has_sign = mark.text[0] != "-" or output.endswith(("-", "−", "–"), 0, found.start())
            if has_sign and have_one_value((own, found[0]), texts, languages):
                yield found.span()


def found_marks(segment: Segment, output: str, languages: Direction) -> dict[Mark, Span | None]:
    """Find each stand-in, term and number in an output. A place serves only one of them."""
    found, taken = dict[Mark, Span | None](), set[int]()
    for mark in segment.marks:
        if mark.kind in _REQUIRED:
            places = _places(mark, segment, output, languages)
            found[mark] = place = next((s for s in places if taken.isdisjoint(range(*s))), None)
            taken.update(range(*place or (0,)))
    return found


def is_at_edges(mark: Mark, text: str) -> bool:
    """Say whether a pair of tags holds all the words, or a point has none on one side."""
    before, after = has_word(text[: mark.start]), has_word(text[mark.end :])
    if mark.kind is MarkKind.STOP:
        return True
    return not (before and after) if mark.kind in _POINTS else not (before or after)


def needs_evidence(segment: Segment, output: str, languages: Direction) -> bool:
    """Say whether restoring must know which words translate which."""
    placed = (mark for mark in segment.marks if mark.kind not in _REQUIRED)
    is_missing = None in found_marks(segment, output, languages).values()
    return is_missing or not all(is_at_edges(mark, segment.text) for mark in placed)


def shielding_lost_numbers(segment: Segment, output: str, languages: Direction) -> Segment | None:
    """Return a segment with stand-ins for the numbers that its output lacks, if it lacks any."""
    found, (text, marks) = found_marks(segment, output, languages), (segment.text, segment.marks)
    lost = [n for n, mark in enumerate(marks) if mark.kind is MarkKind.NUMBER and not found[mark]]
    for number, digit in zip(lost, reversed(DIGITS), strict=False):
        own = marks[number]
        start = own.start - own.text.index(text[own.start : own.end])
        end, stand_in = start + len(own.text), STAND_IN + digit
        text, growth = text[:start] + stand_in + text[end:], len(stand_in) - len(own.text)
        moved = [
            replace(m, start=_moved(m.start, start, growth), end=_moved(m.end, start, growth))
            for m in marks
        ]
        moved[number] = Mark(MarkKind.COPY, start, start + len(stand_in), own.text)
        marks = tuple(moved)
    return replace(segment, text=text, marks=marks) if lost else None


def _moved(place: int, edited: int, growth: int) -> int:
    return max(place + growth, edited + 1) if place > edited else place


def has_all_stand_ins(segment: Segment, output: str, languages: Direction) -> bool:
    """Say whether the model has copied each of a segment's stand-ins."""
    found = found_marks(segment, output, languages)
    return all(place for mark, place in found.items() if mark.kind is MarkKind.COPY)
