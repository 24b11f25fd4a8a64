"""Placing a segment's tags and points among the words of its translation, well nested."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from cemat.common.ragged import Array
from cemat.translation.segments.checking import has_word, is_at_edges
from cemat.translation.segments.draft import Draft
from cemat.translation.segments.marks import Mark, MarkKind, Span
from cemat.translation.segments.projection import best_run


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
