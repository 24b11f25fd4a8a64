"""From a segment's translation back to the user's text. Without marks, it stays as it is."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from cemat.common.ragged import Array
from cemat.schemas.pairs import Direction
from cemat.translation.segments.casing import recased
from cemat.translation.segments.checking import (
    found_marks,
    has_word,
    is_at_edges,
    is_reordered,
    with_places,
)
from cemat.translation.segments.draft import Draft
from cemat.translation.segments.marks import Doubt, Mark, MarkKind, Segment, Span
from cemat.translation.segments.projection import best_run
from cemat.translation.segments.syntax import POSITIONAL
from cemat.translation.segments.terms import inflections

_MARKUP = MarkKind.PAIR, MarkKind.POINT, MarkKind.LEAD


@dataclass(slots=True)
class Element:
    """A pair of tags or a point, with its run of words and the elements within it."""

    mark: Mark
    run: Span
    children: list["Element"] = field(default_factory=list)

    @property
    def order(self) -> tuple[int, Span]:
        """A tag from an earlier sentence closes first, and one into a later sentence opens last."""
        if self.mark.kind is not MarkKind.PAIR or (self.mark.text and self.mark.closing):
            return 0, self.run
        return 1 if self.mark.text else -1, self.run


class Insertion(NamedTuple):
    """Markup that comes after so many words. One that `opens` follows the space there."""

    place: int
    text: str
    opens: bool


def enclosed_run(pair: Mark, draft: Draft, allowed: Array) -> Span | None:
    """Choose the words for a pair of tags. Punctuation at an edge goes as it did in the source."""
    text, words = draft.segment.text, draft.words
    own, is_word = text[pair.start : pair.end].strip(), np.array([has_word(w.text) for w in words])
    inside = np.ones(len(words)) if is_at_edges(pair, text) else draft.inside(pair.start, pair.end)
    if has_word(own):
        inside = np.where(is_word, inside, inside.clip(max=0.49) - 0.5 * (inside.max() < 0.5))
    if not pair.text:
        allowed = np.minimum.accumulate(allowed)
    if not pair.closing:
        allowed = np.minimum.accumulate(allowed[::-1])[::-1]
    if not (run := best_run(inside, allowed)):
        return None
    first, last = run
    touches = [not word.space for word in words]
    while first and allowed[first - 1]:
        if pair.text and (has_word(own[:1]) or is_word[first - 1] or not touches[first]):
            break
        first -= 1
    while last < len(words) and allowed[last]:
        if pair.closing and (has_word(own[-1:]) or is_word[last] or not touches[last]):
            break
        last += 1
    return first, last


def nested(marks: Sequence[Mark], draft: Draft) -> Element:
    """Give each pair of tags a run within its parent's and beside its siblings', as a tree."""
    size = len(draft.words)
    path = [Element(Mark(MarkKind.PAIR, 0, 0, ""), (0, size))]
    depths = np.ones(size, int)
    for mark in marks:
        while path[-1].mark.closing and mark.start >= path[-1].mark.end:
            path.pop()
        start, end = path[-1].run
        if mark.kind is not MarkKind.PAIR:
            place = min(max(draft.place_after(mark.start), start), end)
            path[-1].children.append(Element(mark, (place, place)))
            continue
        allowed = (depths == len(path)) & (start <= np.arange(size)) & (np.arange(size) < end)
        edge = end if mark.text else start
        element = Element(mark, enclosed_run(mark, draft, allowed) or (edge, edge))
        depths[slice(*element.run)] += 1
        path[-1].children.append(element)
        path.append(element)
    return path[0]


def insertions(root: Element) -> Iterator[Insertion]:
    """Yield a tree's markup in the order in which it is written."""
    waiting, place = [(root, True)], 0
    while waiting:
        element, opens = waiting.pop()
        place, mark = max(place, element.run[0 if opens else 1]), element.mark
        if text := mark.text if opens else mark.closing:
            yield Insertion(place, text, opens and mark.kind is not MarkKind.POINT)
        if opens:
            children = sorted(element.children, key=lambda child: child.order)
            waiting += [(element, False), *((child, True) for child in reversed(children))]


def restore(
    segment: Segment, output: str, languages: Direction, evidence: Array | None
) -> tuple[str, list[Doubt]]:
    """Return a segment's translation with what its marks ask for, and what is doubtful in it.

    evidence: how much each word of the output depends on each of the segment, if that is known.
    """
    if not segment.marks:
        return recased(output, segment.casing, languages[1]), []
    if any(mark.text[0] in "{#" for mark in segment.of_kind(MarkKind.COPY)):
        # To ICU, the apostrophe of `l'{name}` would begin a quotation.
        output = re.sub(r"(?<=\w)'(?=X\d)", "’", output)
    draft = Draft(segment, output, languages, evidence)
    doubts = [doubt for doubt in _meet_marks(draft, output) if segment.is_strict]
    draft.capitalize_listed_opening()
    for mark in segment.marks:
        if mark.kind is MarkKind.CAPITALS:
            draft.emphasize(mark)
        elif mark.kind is MarkKind.STOP and not has_word(segment.text[mark.end :]):
            draft.end_with(mark)
    pieces = list(_pieces(draft, languages[1]))
    text = in_their_order(pieces, segment)
    if text != "".join(piece for piece, _ in pieces) or is_reordered(segment, output):
        doubts.append(Doubt.REORDERED)
    return text, doubts


def _meet_marks(draft: Draft, output: str) -> Iterator[Doubt]:
    """Give each stand-in and term its words in the draft, and yield what is doubtful about that."""
    segment = draft.segment
    exact, terms = found_marks(segment, output), segment.of_kind(MarkKind.TERM)
    found = with_places(exact, terms, lambda term: inflections(term, output))
    if any(mark not in exact for mark in draft.claim(found)):
        yield Doubt.TERM
    for mark in (mark for mark in segment.of_kind(MarkKind.COPY) if mark not in found):
        draft.supply_stand_in(mark)
        yield Doubt.NOT_COPIED
    if draft.drop_stray_stand_ins():
        yield Doubt.NOT_COPIED
    yield from (Doubt.TERM for mark in terms if mark not in found and not draft.supply_term(mark))


def _pieces(draft: Draft, language: str) -> Iterator[tuple[str, bool]]:
    """Yield a draft's text with its markup, in pieces. True marks those that are the source's."""
    before, after = defaultdict[int, str](str), defaultdict[int, str](str)
    for place, text, opens in insertions(nested(draft.segment.of_kind(*_MARKUP), draft)):
        (after if opens or after[place] else before)[place] += text
    for place, word in enumerate(draft.words):
        yield from ((before[place], True), (word.space, False), (after[place], True))
        end = 0
        for start, copied in sorted(word.copies.items()):
            yield recased(word.text[end:start], draft.segment.casing, language), False
            yield copied, True
            end = start + 2
        yield recased(word.text[end:], draft.segment.casing, language), False
    yield before[len(draft.words)] + after[len(draft.words)], True


def in_their_order(pieces: list[tuple[str, bool]], segment: Segment) -> str:
    """Join the pieces, with the placeholders that go by position in the source's order."""
    marks = segment.of_kind(MarkKind.COPY, *_MARKUP)
    syntax = [(m.end, m.closing) for m in marks] + [(m.start, m.text) for m in marks]
    syntax.sort(key=lambda placed: placed[0])
    wanted = (found[0] for _, text in syntax for found in POSITIONAL.finditer(text))
    return "".join(
        POSITIONAL.sub(lambda found: next(wanted, found[0]), text) if is_syntax else text
        for text, is_syntax in pieces
    )
