"""Finding paragraphs among lines that are set on pages, as in a PDF or in hard-wrapped text."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise
from typing import NamedTuple

import regex

from cemat.pipeline.inputs.documents.paragraphs import BULLET, NUMBERING, UNSPACED
from cemat.text.sentences import STOP

_FINISHED = regex.compile(rf"""(?r)(?:{STOP}|[:…])[\p{{Pe}}\p{{Pi}}\p{{Pf}}"'\s]*""")
_LOWER_CASE = regex.compile(r"\s*(?!\p{Georgian})\p{Ll}")
_BULLET, _NUMBERING = regex.compile(rf"\s*(?!-){BULLET}"), regex.compile(rf"\s*(?:{NUMBERING}|- )")
_FIRST_WORD = regex.compile(rf"\s*(?:[{UNSPACED}]{{1,2}}|[^\s{UNSPACED}]*)")
_COMMAS = ",", "，", "、", "،"
_PAGE_NUMBER = regex.compile(
    r"\W*(?:\d{1,4}(?: ?/ ?\d{1,4})?|\w+ \d{1,3} \w+ \d{1,3}|[ivx]{1,5})\W*"
)
_NUMBER = regex.compile(r"\d{1,4}")
# In multiples of the font's size: no text is wrapped narrower, and few table cells are wider.
_NARROWEST, _WIDE = 9, 16
# The share of a full line that may be left over, since the widths of words are only estimated.
_RAGGED = 0.15
_EDGE_ROWS, _MAX_INTERRUPTIONS, _CELL_LINES = 3, 3, 5


class PlacedLine(NamedTuple):
    """A line of text. `start` and `end` grow in the direction of writing, and `depth` downwards.

    marks: the footnote marks that were taken out of it.
    """

    text: str
    start: float
    end: float
    depth: float
    size: float
    is_bold: bool = False
    marks: tuple[str, ...] = ()


Page = Sequence[PlacedLine]


def is_finished(text: str) -> bool:
    """Say whether a line ends as a sentence may."""
    return bool(_FINISHED.match(text))


def begins_in_lower_case(text: str) -> bool:
    return bool(_LOWER_CASE.match(text))


def edge_of(lines: Sequence[PlacedLine]) -> float:
    """Return where full lines end. A few, such as one with a long address, may stick out."""
    return sorted(line.end for line in lines)[-1 - len(lines) // 20]


def room_after(line: PlacedLine, following: PlacedLine, edge: float) -> float:
    """Return the share of the width that would be left with the next line's first word added."""
    word = _FIRST_WORD.match(following.text)
    letters = (word.end() if word else 0) + 1
    needed = letters * (following.end - following.start) / len(following.text)
    return (edge - line.end - needed) / max(edge - line.start, line.size)


def _head_keys(line: PlacedLine, page_number: int) -> set[tuple[object, ...]]:
    """Return what a running head shares with its repeats: all of it, or all but a page number."""
    text = "".join(line.text.split())
    keys: set[tuple[object, ...]] = {(text,)}
    for number in _NUMBER.finditer(text[:200]):
        keys.add((text[: number.start()], int(number[0]) - page_number, text[number.end() :]))
    return {(round(line.depth / line.size), *key) for key in keys}


def _outer_rows(page: Page) -> list[list[list[PlacedLine]]]:
    """Return a page's first rows from the top down, and its last from the bottom up."""
    by_depth = defaultdict(list)
    for line in page:
        by_depth[round(line.depth)].append(line)
    rows = [by_depth[depth] for depth in sorted(by_depth)]
    return [rows[:_EDGE_ROWS], rows[::-1][:_EDGE_ROWS]]


def without_running_heads(pages: Sequence[Page]) -> list[Page]:
    """Remove page numbers, and what is repeated in one place at the top or the foot of pages."""
    edges = [_outer_rows(page) for page in pages]
    counts = Counter[tuple[object, ...]]()
    # A copy of a whole page shows nothing about its heads.
    for number in {tuple(page): number for number, page in enumerate(pages)}.values():
        top, foot = edges[number]
        counts.update({key for line in chain(*top, *foot) for key in _head_keys(line, number)})

    def is_head(line: PlacedLine, number: int) -> bool:
        is_repeated = any(counts[key] > 1 for key in _head_keys(line, number))
        return is_repeated or bool(_PAGE_NUMBER.fullmatch(line.text))

    kept: list[Page] = []
    for number, page in enumerate(pages):
        heads: set[PlacedLine] = set()
        for rows in edges[number]:
            for row in rows:
                if not (found := [line for line in row if is_head(line, number)]):
                    break
                heads.update(found)
        kept.append([line for line in page if line not in heads])
    return kept


def _columns(page: Page) -> Iterator[list[PlacedLine]]:
    """Yield each run of lines that stand one below the other.

    A run is cut where the next one begins beside it, as it does in a table's row.
    """
    column: list[PlacedLine] = []
    for line in page:
        if column:
            last = column[-1]
            overlap = min(last.end, line.end) - max(last.start, line.start)
            if line.depth < last.depth + last.size / 2 or overlap < -3 * line.size:
                above = sum(each.depth < line.depth - line.size / 2 for each in column)
                yield from filter(None, (column[:above], column[above:]))
                column = []
        column.append(line)
    if column:
        yield column


def _body_size(pages: Iterable[Page]) -> float:
    """Return the size in which most of the text is set."""
    letters = Counter[float]()
    for line in chain.from_iterable(pages):
        letters[line.size] += len(line.text)
    return max(letters, key=letters.__getitem__, default=1.0)


def _parted_from_notes(
    pages: Sequence[Page],
) -> tuple[list[list[PlacedLine]], list[list[PlacedLine]]]:
    """Return each page's body, and the footnotes: small text that begins with a mark.

    A note that ends unfinished goes on in the next text of its size, if that is on the next page.
    """
    small = 0.95 * _body_size(pages)
    bodies: list[list[PlacedLine]] = []
    notes: list[list[PlacedLine]] = []
    is_note = False
    for page in pages:
        marks = {mark for line in page for mark in line.marks}
        open_size = notes[-1][-1].size if is_note and not is_finished(notes[-1][-1].text) else None
        bodies.append([])
        is_note = False
        for line in page:
            mark = max(filter(line.text.startswith, marks), key=len, default="")
            if mark and line.size < small:
                marks.remove(mark)
                notes.append([line._replace(text=line.text.removeprefix(mark).lstrip(".) "))])
                is_note = True
            else:
                is_note = line.size < small and (is_note or line.size == open_size)
                (notes[-1] if is_note else bodies[-1]).append(line)
    return bodies, notes


def _usual_pitch(columns: Iterable[Sequence[PlacedLine]]) -> float:
    """Return the distance between the lines of a paragraph, as a multiple of their size."""
    pairs = [pair for column in columns for pair in pairwise(column)]
    running_on = [pair for pair in pairs if not is_finished(pair[0].text)] or pairs
    pitches = sorted((below.depth - above.depth) / below.size for above, below in running_on)
    return pitches[len(pitches) // 3] if pitches else 1.0


def _is_same_size(first: PlacedLine, second: PlacedLine) -> bool:
    return abs(first.size - second.size) < 0.06 * first.size


def _continues(
    lines: Sequence[PlacedLine], following: PlacedLine, edge: float, spacing: float
) -> bool:
    """Say whether a line continues a paragraph.

    edge: where the full lines of their column end.
    spacing: the distance to that line, as a multiple of the usual one.
    """
    line = lines[-1]
    if not _is_same_size(line, following) or _BULLET.match(following.text):
        return False
    room = room_after(line, following, edge)
    is_indented = following.start > line.start + line.size / 2
    if is_finished(line.text):
        is_set_off = spacing > 1.15 or is_indented or line.is_bold != following.is_bold
        return room <= 0 and not (is_set_off or _NUMBERING.match(following.text))
    is_narrow = line.end - line.start < _NARROWEST * line.size
    if is_narrow and len(lines) == 1 and edge - line.end > 4 * line.size:
        return False
    if _NUMBERING.match(following.text):
        return room <= 0 and spacing < 1.15 and not _NUMBERING.match(line.text)
    if begins_in_lower_case(following.text) or line.text.rstrip().endswith(_COMMAS):
        return spacing < 1.3 or (room < _RAGGED and spacing < 1.8)
    # Only a paragraph's second line is indented to hang below the first.
    is_set_off = (
        spacing > 1.3 or line.is_bold != following.is_bold or (is_indented and len(lines) > 1)
    )
    return room < _RAGGED and not (is_narrow or is_set_off)


@dataclass(frozen=True, eq=False)
class _Column:
    lines: Sequence[PlacedLine]
    page: int

    @cached_property
    def edge(self) -> float:
        return edge_of(self.lines)


@dataclass
class _Block:
    """The lines of a paragraph so far, and the column that the last is in."""

    lines: list[PlacedLine]
    column: _Column


def _blocks(column: _Column, pitch: float) -> Iterator[_Block]:
    lines = [column.lines[0]]
    for line, following in pairwise(column.lines):
        spacing = (following.depth - line.depth) / (pitch * line.size)
        if not _continues(lines, following, column.edge, spacing):
            yield _Block(lines, column)
            lines = []
        lines.append(following)
    yield _Block(lines, column)


def _runs_on(block: _Block, later: _Block) -> bool:
    """Say whether a block's last sentence goes on in another column."""
    last, first = block.lines[-1], later.lines[0]
    is_wide = last.end - last.start >= (_NARROWEST if len(block.lines) > 1 else _WIDE) * last.size
    is_item = _BULLET.match(first.text) or _NUMBERING.match(first.text)
    if block.column is later.column or is_item or not (is_wide and _is_same_size(last, first)):
        return False
    room, is_new_page = (
        room_after(last, first, block.column.edge),
        block.column.page < later.column.page,
    )
    if begins_in_lower_case(first.text):
        return room < 0.4 and (is_new_page or last.depth != first.depth)
    is_cell = not is_new_page and len(block.column.lines) <= _CELL_LINES
    return room < _RAGGED and not (is_cell or is_finished(last.text))


def _joined_across_columns(blocks: Iterable[_Block]) -> list[_Block]:
    """Join the parts of paragraphs, also past a caption or a head at the turn of a page."""
    joined: list[_Block] = []
    for block in blocks:
        candidates = joined[-1:]
        if begins_in_lower_case(block.lines[0].text):
            earlier = joined[-2 : -2 - _MAX_INTERRUPTIONS : -1]
            candidates += [
                each
                for each in earlier
                if each.column.page < block.column.page and not is_finished(each.lines[-1].text)
            ]
        if begun := next((each for each in candidates if _runs_on(each, block)), None):
            begun.lines += block.lines
            begun.column = block.column
        else:
            joined.append(block)
    return joined


def paragraphs_on(pages: Sequence[Page]) -> list[str]:
    """Return the paragraphs that the pages' lines form, and then the footnotes."""
    bodies, notes = _parted_from_notes(pages)
    columns = [_Column(run, page) for page, body in enumerate(bodies) for run in _columns(body)]
    pitch = _usual_pitch(column.lines for column in columns)
    blocks = _joined_across_columns(block for each in columns for block in _blocks(each, pitch))
    paragraphs = [block.lines for block in blocks] + notes
    return ["\n".join(line.text for line in lines) for lines in paragraphs]
