"""A segment is text for the model, with marks for all that its translation must have."""

from dataclasses import dataclass
from enum import Enum, auto


class MarkKind(Enum):
    """What a mark asks of a translation.

    COPY: its `text` takes the place of a stand-in.
    POINT: its `text` goes after the translation of the word before it.
    LEAD: likewise, but it touches the word after it.
    STOP: its `text` takes the place of the translation's last full stop.
    CAPITALS: its span's translation is written in capitals.
    PAIR: its `text` and `closing` go around the translation of its span.
    TERM: its span is translated as its `text`, or as one of the `others`.
    NUMBER: its span's value is kept.
    """

    COPY = auto()
    POINT = auto()
    LEAD = auto()
    STOP = auto()
    CAPITALS = auto()
    PAIR = auto()
    TERM = auto()
    NUMBER = auto()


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
    """

    kind: MarkKind
    start: int
    end: int
    text: str
    closing: str = ""
    others: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Segment:
    """A sentence as the model gets it.

    marks: an outer pair of tags comes before those within it.
    has_unknown: some words are copied since the model lacks their characters.
    """

    text: str
    marks: tuple[Mark, ...] = ()
    casing: Casing = Casing.PLAIN
    has_unknown: bool = False

    @property
    def is_translatable(self) -> bool:
        """Whether there is anything to translate."""
        stand_ins = sum(mark.kind is MarkKind.COPY for mark in self.marks)
        return sum(map(str.isalpha, self.text)) > stand_ins
