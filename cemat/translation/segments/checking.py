"""Checking a segment's translation, as the model wrote it, against the segment."""

import re
from collections.abc import Callable, Iterable, Iterator

from cemat.schemas.pairs import Direction
from cemat.text.numbers import different_numbers
from cemat.translation.segments.marks import Doubt, Mark, MarkKind, Segment, Span
from cemat.translation.segments.syntax import INLINE, POSITIONAL
from cemat.translation.segments.terms import occurrences

STAND_IN = re.compile(r"X\d(?!\d)")
_POINTS = MarkKind.POINT, MarkKind.LEAD
Places = dict[Mark, Span]


def has_word(text: str) -> bool:
    """Say whether a text is more than spaces and punctuation."""
    return any(map(str.isalnum, text))


def number_doubts(segment: Segment, output: str, languages: Direction) -> Iterator[Doubt]:
    """Compare the numbers of both sides, with those that are copied for their characters."""
    texts = [segment.text, output]
    if copies := segment.of_kind(MarkKind.COPY):
        copied = INLINE.sub(" ", " ; ".join(mark.text for mark in copies))
        texts = [f"{STAND_IN.sub(';', text)} ; {copied}" for text in texts]
    lost, added = different_numbers(texts, languages)
    if lost and added:
        yield Doubt.NUMBER_CHANGED
    elif lost or added:
        yield Doubt.NUMBER_LOST if lost else Doubt.NUMBER_ADDED


def with_places(
    found: Places, marks: list[Mark], places: Callable[[Mark], Iterable[Span]]
) -> Places:
    """Give each mark that has no place yet the first of its places that no other has."""
    found, taken = dict(found), {at for span in found.values() for at in range(*span)}
    for mark in (mark for mark in marks if mark not in found):
        if place := next((span for span in places(mark) if taken.isdisjoint(range(*span))), None):
            found[mark] = place
            taken.update(range(*place))
    return found


def found_marks(segment: Segment, output: str) -> Places:
    """Find the stand-ins and the terms that an output has just as they are asked for."""

    def places(mark: Mark) -> Iterable[Span]:
        if mark.kind is MarkKind.TERM:
            return occurrences(mark, output)
        stand_in = segment.text[mark.start : mark.end]
        return (found.span() for found in STAND_IN.finditer(output) if found[0] == stand_in)

    return with_places({}, segment.of_kind(MarkKind.COPY, MarkKind.TERM), places)


def is_reordered(segment: Segment, output: str) -> bool:
    """Say whether an output has the placeholders that go by position in another order."""
    found = found_marks(segment, output)
    places = [found[m] for m in found if m.kind is MarkKind.COPY and POSITIONAL.search(m.text)]
    return places != sorted(places)


def faults(segment: Segment, output: str) -> int:
    """Count the stand-ins and terms that an output lacks, has too often, or has out of order."""
    missing = len(segment.of_kind(MarkKind.COPY, MarkKind.TERM)) - len(found_marks(segment, output))
    has_extra = len(STAND_IN.findall(output)) > len(STAND_IN.findall(segment.text))
    return missing + has_extra + is_reordered(segment, output)


def is_at_edges(mark: Mark, text: str) -> bool:
    """Say whether a pair of tags holds all the words, or a point has none on one side."""
    before, after = has_word(text[: mark.start]), has_word(text[mark.end :])
    return not (before and after) if mark.kind in _POINTS else not (before or after)


def needs_evidence(segment: Segment, output: str) -> bool:
    """Say whether restoring must know which words translate which."""
    placed = segment.of_kind(MarkKind.PAIR, MarkKind.CAPITALS, *_POINTS)
    is_faulty = segment.is_strict and bool(faults(segment, output))
    return is_faulty or not all(is_at_edges(m, segment.text) for m in placed)
