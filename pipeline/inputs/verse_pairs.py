"""Joining the verses of two translations of a book, which may have merged or left out any."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

# A chapter's number and a verse's.
Place = tuple[int, int]


class Verse(NamedTuple):
    """The text of one verse, of a part of one, or of several that were translated as one.

    places: the verses that it stands for, in order.
    fault: what is wrong with its markup, if anything.
    """

    places: tuple[Place, ...]
    text: str
    line: int
    fault: str = ""


class Passage(NamedTuple):
    """Each side's verses within one span. A side may have none."""

    first: list[Verse]
    second: list[Verse]

    @property
    def places(self) -> list[Place]:
        return sorted(_places(self.first) | _places(self.second))

    @property
    def is_whole(self) -> bool:
        """Whether each side has every verse that the other has."""
        return _places(self.first) == _places(self.second)

    @property
    def texts(self) -> list[str]:
        return [" ".join(verse.text for verse in side) for side in self]


def _places(verses: Sequence[Verse]) -> set[Place]:
    return {place for verse in verses for place in verse.places}


def passages(first: Sequence[Verse], second: Sequence[Verse]) -> Iterator[Passage]:
    """Yield the smallest spans that cut no verse of either side. A blank verse is a missing one."""
    verses = [(verse, side) for side, own in enumerate((first, second)) for verse in own]
    passage, end = Passage([], []), (-1, -1)
    for verse, side in sorted(verses, key=lambda each: each[0].places[0]):
        if not (verse.text or verse.fault):
            continue
        if verse.places[0] > end and any(passage):
            yield passage
            passage = Passage([], [])
        passage[side].append(verse)
        end = max(end, verse.places[-1])
    if any(passage):
        yield passage


def reference(book: str, places: Sequence[Place]) -> str:
    """Name a span of verses, as in `GEN.1.3`, `GEN.1.3-4` or `GEN.1.31-2.1`."""
    (chapter, verse), (last_chapter, last_verse) = places[0], places[-1]
    if last_chapter != chapter:
        return f"{book}.{chapter}.{verse}-{last_chapter}.{last_verse}"
    return f"{book}.{chapter}.{verse}" + (f"-{last_verse}" if last_verse != verse else "")
