"""From a segment's translation back to the user's text. Without marks, it stays as it is."""

import re
from collections import defaultdict
from collections.abc import Iterator

from cemat.common.ragged import Array
from cemat.schemas.pairs import Direction
from cemat.translation.segments.casing import recased
from cemat.translation.segments.checking import found_marks, has_word, is_reordered, with_places
from cemat.translation.segments.draft import Draft
from cemat.translation.segments.marks import Doubt, MarkKind, Segment
from cemat.translation.segments.syntax import POSITIONAL
from cemat.translation.segments.tags import insertions, nested
from cemat.translation.segments.terms import inflections

_MARKUP = MarkKind.PAIR, MarkKind.POINT, MarkKind.LEAD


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
    doubts = list(_meet_marks(draft, output))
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
