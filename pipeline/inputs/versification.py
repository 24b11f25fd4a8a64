"""Telling whether two translations of a book number their verses alike, and making them do so.

usfmtc has the tables of two numberings: that of most English Bibles, and the original one of the
Hebrew and Greek editions. Any other shows only in where its chapters end.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, lru_cache
from importlib.resources import files
from itertools import pairwise
from typing import Any, Literal, NamedTuple

from cemat.pipeline.inputs.verse_pairs import Place, Verse

Numbering = Literal["eng", "org"]
# The last verse of each chapter.
Ends = Mapping[int, int]
# Some numbering or other makes a chapter so many verses shorter by joining verses within it.
_JOINED_VERSES = 2


class Matched(NamedTuple):
    """Two sides' verses in one numbering, and the chapters in which that cannot be trusted."""

    sides: Sequence[Sequence[Verse]]
    doubtful: set[int]


@cache
def _table(numbering: Numbering) -> Any:
    from usfmtc.versification import Versification

    return Versification(str(files("usfmtc") / f"{numbering}.vrs"))


def _usual_ends(numbering: Numbering, book: str) -> Ends:
    totals = pairwise(_table(numbering)[book] or ())
    return {chapter: after - before for chapter, (before, after) in enumerate(totals, 1)}


def _places(ends: Ends) -> list[Place]:
    return [(chapter, verse) for chapter, end in ends.items() for verse in range(1, end + 1)]


@cache
def original_places() -> dict[str, list[Place]]:
    """List each book's verses in the original numbering. eBible's lines begin with just these."""
    return {book: _places(_usual_ends("org", book)) for book in _table("org").vnums}


def _ends(verses: Iterable[Verse]) -> Ends:
    return dict(sorted(place for verse in verses for place in verse.places))


def _numbering(book: str, ends: Ends) -> Numbering | None:
    """Return the numbering in which more of these chapters end as they do, if there is one."""
    english, original = (len(ends.items() & _usual_ends(n, book).items()) for n in ("eng", "org"))
    return None if english == original else "eng" if english > original else "org"


@lru_cache(maxsize=128)
def _moves(book: str) -> tuple[dict[Place, Place], set[int]]:
    """Return each English verse's original place, and the chapters where that is not one to one.

    A psalm's title is verse 0, and stands for any original verses before the first English one.
    """
    listed, moves, counts = _table("eng").toorg, dict[Place, Place](), Counter[Place]()
    for chapter, verse in _places(_usual_ends("eng", book)):
        found = listed.get(f"{book} {chapter}:{verse}")
        is_moved = found is not None and found.book == book
        moves[chapter, verse] = (found.chapter, found.verse) if is_moved else (chapter, verse)
        if verse == 1 and f"{book} {chapter}:0" in listed:
            counts.update((chapter, title) for title in range(1, moves[chapter, 1][1]))
    counts.update(moves.values())
    expected = Counter(_places(_usual_ends("org", book)))
    return moves, {chapter for chapter, _ in (counts - expected) + (expected - counts)}


def _renumbered(book: str, verses: Sequence[Verse]) -> tuple[list[Verse], set[int]]:
    """Give English verses their original numbers. Also return the chapters where that is unsure."""
    (moves, uneven), usual, ends = _moves(book), _usual_ends("eng", book), _ends(verses)
    reached = {(old[0], new[0]) for old, new in moves.items()}
    changed = {old[0] for old, new in moves.items() if old != new}
    unusual = {chapter for chapter in changed & ends.keys() if ends[chapter] != usual[chapter]}
    unsure = unusual | {old for old, new in reached if new in uneven and old in ends}
    moved = [v._replace(places=tuple(sorted(moves.get(p, p) for p in v.places))) for v in verses]
    return moved, {new for old, new in reached if old in unsure}


def _is_unfinished(book: str, chapter: int, ends: Sequence[int]) -> bool:
    """Say whether a chapter ends sooner on one side only because its last verses are missing."""
    english, original = (_usual_ends(n, book).get(chapter, 0) for n in ("eng", "org"))
    is_undisputed = english == original and book != "PSA"
    return is_undisputed and max(ends) <= original and min(ends) < original - _JOINED_VERSES


def _disagreeing(book: str, first: Ends, second: Ends) -> set[int]:
    """Return the chapters that end differently, and those that agree only by chance."""
    shared = first.keys() & second.keys()
    differing = {chapter for chapter in shared if first[chapter] != second[chapter]}
    disputed = {c for c in differing if not _is_unfinished(book, c, (first[c], second[c]))}
    if len(disputed) > max(4, len(shared) / 2):
        return shared
    return disputed | {chapter for chapter in shared if {chapter - 1, chapter + 1} <= disputed}


def in_one_numbering(book: str, sides: Sequence[Sequence[Verse]]) -> Matched:
    """Renumber a side that has the English numbers, if the other has the original ones."""
    sides, unsure = list(sides), set[int]()
    numberings = [_numbering(book, _ends(verses)) for verses in sides]
    if set(numberings) == {"eng", "org"}:
        english = numberings.index("eng")
        sides[english], unsure = _renumbered(book, sides[english])
    return Matched(sides, unsure | _disagreeing(book, *map(_ends, sides)))
