"""From a segment's translation back to the user's text."""

from collections import defaultdict

from cemat.common.ragged import Array
from cemat.schemas.pairs import Direction
from cemat.translation.segments.casing import recased
from cemat.translation.segments.checking import found_marks, has_word
from cemat.translation.segments.draft import Draft
from cemat.translation.segments.marks import MarkKind, Segment
from cemat.translation.segments.tags import insertions, nested

_MARKUP = MarkKind.PAIR, MarkKind.POINT, MarkKind.LEAD


def restore(segment: Segment, output: str, languages: Direction, evidence: Array | None) -> str:
    """Return a segment's translation with all that its marks ask for, and in its own case.

    evidence: how much each word of the output depends on each of the segment, if that is known.
    """
    found = found_marks(segment, output, languages)
    if all(found.get(mark) and mark.kind is not MarkKind.COPY for mark in segment.marks):
        return recased(output, segment.casing, languages[1])
    draft = Draft(segment, output, languages, evidence)
    draft.claim({mark: place for mark, place in found.items() if place})
    for mark in sorted((mark for mark in found if not found[mark]), key=lambda mark: mark.start):
        draft.supply(mark)
    draft.drop_stray_stand_ins()
    for mark in segment.marks:
        if mark.kind is MarkKind.CAPITALS:
            draft.emphasize(mark)
        elif mark.kind is MarkKind.STOP and not has_word(segment.text[mark.end :]):
            draft.end_with(mark)
    return with_markup(draft)


def with_markup(draft: Draft) -> str:
    """Return a draft's text with its segment's tags and points."""
    markup = [mark for mark in draft.segment.marks if mark.kind in _MARKUP]
    before, after = defaultdict[int, list[str]](list), defaultdict[int, list[str]](list)
    for place, text, opens in insertions(nested(markup, draft)):
        (after if opens or after[place] else before)[place].append(text)
    words = [*((word.space, draft.written(word)) for word in draft.words), ("", "")]
    return "".join(
        "".join([*before[place], space, *after[place], text])
        for place, (space, text) in enumerate(words)
    )
