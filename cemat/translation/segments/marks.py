"""A segment is text for the model, with marks for all that its translation must have."""

from dataclasses import dataclass
from enum import Enum, auto

from cemat.schemas.lengths import MAX_SUBWORDS

Span = tuple[int, int]


class Doubt(Enum):
    """What a user is told about a line."""

    UNKNOWN = "words in characters that the model never learned are not translated."
    CODE = "some words are taken for code, and are not translated."
    NOT_RUNNING_TEXT = (
        "this looks like a .po, WebVTT, SubRip or USFM file, and not running text, so its syntax "
        "may be translated. Give only its texts, one to a line."
    )
    CUT_SHORT = f"only the first {MAX_SUBWORDS:,} subwords were read."
    IN_PARTS = "a very long sentence was translated in parts."
    NO_WORDS = "a translation has no words."
    TOO_SHORT = "a translation is far shorter than its source."
    LOOP = "a translation repeats itself."
    NUMBER_LOST = "a number, or a sign such as % or $, is lost, unless it is spelled out."
    NUMBER_CHANGED = "a number has another value in the translation."
    NUMBER_ADDED = "a number is doubled or invented, unless the source spells it out."
    NOT_COPIED = "the model did not copy a placeholder, URL or the like once. Check its place."
    REORDERED = "the model reordered placeholders that go by position. Check their meaning."
    TERM = "a glossary's term may not be used, since it is unclear which words it would replace."


class MarkKind(Enum):
    """What a mark asks of a translation.

    COPY: its `text`, or the translation of its `parts`, takes the place of a stand-in.
    POINT: its `text` goes after the translation of the word before it.
    LEAD: likewise, but it touches the word after it.
    STOP: its `text` takes the place of the translation's last full stop.
    CAPITALS: its span's translation is written in capitals.
    PAIR: its `text` and `closing` go around the translation of its span.
    TERM: its span is translated as its `text`, or as one of the `others`.
    """

    COPY = auto()
    POINT = auto()
    LEAD = auto()
    STOP = auto()
    CAPITALS = auto()
    PAIR = auto()
    TERM = auto()


class Casing(Enum):
    """How a sentence was written. A title's short words may be in lower case."""

    PLAIN = auto()
    CAPITALS = auto()
    TITLE = auto()
    EVERY_WORD = auto()


@dataclass(frozen=True, slots=True)
class Mark:
    """Something to do with a span of a segment's characters.

    A pair of tags that reaches into another sentence lacks its `text` or its `closing`.

    is_listed: what is copied is a listed word's translation, whose exact place matters less.
    """

    kind: MarkKind
    start: int
    end: int
    text: str
    closing: str = ""
    others: tuple[str, ...] = ()
    parts: tuple["Part", ...] = ()
    is_listed: bool = False


@dataclass(frozen=True, slots=True)
class Segment:
    """A sentence as the model gets it. In `marks`, a pair of tags comes before those within it."""

    text: str
    marks: tuple[Mark, ...] = ()
    casing: Casing = Casing.PLAIN

    def of_kind(self, *kinds: MarkKind) -> list[Mark]:
        return [mark for mark in self.marks if mark.kind in kinds]

    @property
    def is_strict(self) -> bool:
        """Whether it asks for any term or copy but listed words."""
        return not all(mark.is_listed for mark in self.of_kind(MarkKind.COPY, MarkKind.TERM))

    @property
    def is_translatable(self) -> bool:
        """Whether it has letters besides those of its stand-ins."""
        return sum(map(str.isalpha, self.text)) > len(self.of_kind(MarkKind.COPY))


# A segment, text that is copied, or something to tell.
Part = Segment | str | Doubt
