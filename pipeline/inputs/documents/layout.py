"""Finding paragraphs among lines that are set on pages, as in a PDF or in hard-wrapped text."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import NamedTuple

import regex

from cemat.pipeline.inputs.documents.paragraphs import BULLET, NUMBERING, UNSPACED
from cemat.text.sentences import STOP

_FINISHED = regex.compile(rf"""(?r)(?:{STOP}|[:…])[\p{{Pe}}\p{{Pi}}\p{{Pf}}"'\s]*""")
_LOWER_CASE = regex.compile(r"\s*(?!\p{Georgian})\p{Ll}")
_BULLET, _NUMBERING = regex.compile(rf"\s*(?!-){BULLET}"), regex.compile(rf"\s*(?:{NUMBERING}|- )")
_FIRST_WORD = regex.compile(rf"\s*(?:[{UNSPACED}]{{1,2}}|[^\s{UNSPACED}]*)")
_PAGE_COMMAS = ",", "，", "、", "،"
_NUMBER = regex.compile(r"\W*(?:\d{1,4}(?: ?/ ?\d{1,4})?|[ivx]{1,5})\W*")
_NUMBER = regex.compile(r"\d{1,4}")
# In multiples of the font's size: no text is wrapped narrower, and few table cells are wider.
_NARROWEST, _WIDE = 9, 16
_EDGE_ROWS, _MAX_INTERRUPTIONS = 3, 4


class Line(NamedTuple):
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


Page = Sequence[Line]


def is_finished(text: str) -> bool:
    """Say whether a line ends as a sentence may."""
    return bool(_FINISHED.match(text))


def begins_in_lower_case(text: str) -> bool:
    return bool(_LOWER_CASE.match(text))


def room_after(line: Line, following: Line, edge: float) -> float:
    """Return the share of the width that would be left with the next line's first word added."""
    word = _FIRST_WORD.match(following.text)
    letters = (word.end() if word else 0) + 1
    needed = letters * (following.end - following.start) / len(following.text)
    return (edge - line.end - needed) / max(edge - line.start, line.size)


def _head_keys(line: Line, page_number: int) -> set[tuple[object, ...]]:
    """Return what a running head shares with its repeats: all of it, or all but a page number."""
    text = "".join(line.text.split())
    keys: set[tuple[object, ...]] = {(text,)}
    for number in _NUMBER.finditer(text[:200]):
        keys.add((text[: number.start()], int(number[0]) - page_number, text[number.end() :]))
    return {(round(line.depth / line.size), *key) for key in keys}


def _outer_rows(page: Page) -> list[list[list[Line]]]:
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
    for number, (top, foot) in enumerate(edges):
        counts.update({key for line in chain(*top, *foot) for key in _head_keys(line, number)})

    def is_head(line: Line, number: int) -> bool:
        is_repeated = any(counts[key] > 1 for key in _head_keys(line, number))
        return is_repeated or bool(_PAGE_NUMBER.fullmatch(line.text))

    kept: list[Page] = []
    for number, page in enumerate(pages):
        heads: set[Line] = set()
        for rows in edges[number]:
            for row in rows:
                if not (found := [line for line in row if is_head(line, number)]):
                    break
                heads.update(found)
        # A page that has nothing else is a copy of another.
        is_copy = len(heads) == len(page) > 2
        kept.append([line for line in page if is_copy or line not in heads])
    return kept


def _columns(page: Page) -> Iterator[list[Line]]:
    """Yield each run of lines that stand one below the other."""
    column: list[Line] = []
    for line in page:
        if column:
            last = column[-1]
            overlap = min(last.end, line.end) - max(last.start, line.start)
            if line.depth < last.depth + last.size / 2 or overlap < -3 * line.size:
                yield column
                column = []
        column.append(line)
    if column:
        yield column


def body_size(pages: Iterable[Page]) -> float:
    """Return the size in which most of the text is set."""
    letters = Counter[float]()
    for line in chain.from_iterable(pages):
        letters[line.size] += len(line.text)
    return max(letters, key=letters.__getitem__, default=1.0)


def _parted_from_notes(page: Page, size: float) -> tuple[list[Line], list[list[Line]]]:
    """Return a page's body, and its footnotes: small text that begins with a mark."""
    marks = {mark for line in page for mark in line.marks}
    body: list[Line] = []
    notes: list[list[Line]] = []
    is_note = False
    for line in page:
        is_small = line.size < 0.95 * size
        mark = max(filter(line.text.startswith, marks), key=len, default="") if is_small else ""
        if mark:
            marks.remove(mark)
            notes.append([])
            line = line._replace(text=line.text.removeprefix(mark).lstrip(".) "))
        is_note = bool(mark) or (is_note and is_small)
        if line.text:
            (notes[-1] if is_note else body).append(line)
    return body, notes


def _usual_pitch(columns: Iterable[Sequence[Line]]) -> float:
    """Return the distance between the lines of a paragraph, as a multiple of their size."""
    pairs = [pair for column in columns for pair in pairwise(column)]
    running_on = [pair for pair in pairs if not is_finished(pair[0].text)] or pairs
    pitches = sorted((below.depth - above.depth) / below.size for above, below in running_on)
    return pitches[len(pitches) // 3] if pitches else 1.0


def _is_same_size(first: Line, second: Line) -> bool:
    return abs(first.size - second.size) < 0.06 * first.size


def _continues(lines: Sequence[Line], following: Line, edge: float, spacing: float) -> bool:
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
    if line.end - line.start < _NARROWEST * line.size and edge - line.end > 4 * line.size:
        return False
    if _NUMBERING.match(following.text):
        return room <= 0 and spacing < 1.15 and not _NUMBERING.match(line.text)
    if begins_in_lower_case(following.text) or line.text.rstrip().endswith(_COMMAS):
        return spacing < 1.3 or (room < 0.15 and spacing < 1.8)
    is_wrapped = line.end - line.start >= _NARROWEST * line.size and room < 0.15
    # Only a paragraph's second line is indented to hang below the first.
    is_set_off = (
        spacing > 1.3 or line.is_bold != following.is_bold or (is_indented and len(lines) > 1)
    )
    return is_wrapped and not is_set_off


@dataclass
class _Block:
    """The lines of a paragraph within one column, and where that column's full lines end."""

    lines: list[Line]
    edge: float
    column: int

    def runs_on_into(self, following: Line) -> bool:
        """Say whether the block's last sentence may go on in a line of a later column."""
        last = self.lines[-1]
        is_wide = (
            last.end - last.start >= (_NARROWEST if len(self.lines) > 1 else _WIDE) * last.size
        )
        is_full = is_wide and room_after(last, following, self.edge) < 0.15
        is_item = _BULLET.match(following.text) or _NUMBERING.match(following.text)
        is_open = not is_finished(last.text) or begins_in_lower_case(following.text)
        return is_full and is_open and not is_item and _is_same_size(last, following)


def _blocks(columns: Iterable[Sequence[Line]], pitch: float) -> Iterator[_Block]:
    for number, column in enumerate(columns):
        # A few lines, such as one with a long address, may stick out.
        edge = sorted(line.end for line in column)[-1 - len(column) // 20]
        block = _Block([column[0]], edge, number)
        for line, following in pairwise(column):
            spacing = (following.depth - line.depth) / (pitch * line.size)
            if not _continues(block.lines, following, edge, spacing):
                yield block
                block = _Block([], edge, number)
            block.lines.append(following)
        yield block


def _joined_across_columns(blocks: Iterable[_Block]) -> list[_Block]:
    """Join the parts of paragraphs, also past a caption or a head that stands between them."""
    joined: list[_Block] = []
    for block in blocks:
        first = block.lines[0]
        reach = _MAX_INTERRUPTIONS if begins_in_lower_case(first.text) else 1
        for earlier in reversed(joined[-reach:]):
            last = earlier.lines[-1]
            is_next_cell = earlier.column == block.column - 1 and last.depth == first.depth
            if earlier.column != block.column and not is_next_cell and earlier.runs_on_into(first):
                earlier.lines += block.lines
                earlier.edge, earlier.column = block.edge, block.column
                break
        else:
            joined.append(block)
    return joined


def paragraphs_on(pages: Sequence[Page]) -> list[str]:
    """Return the paragraphs that the pages' lines form, and then the footnotes."""
    size = body_size(pages)
    parted = [_parted_from_notes(page, size) for page in pages]
    columns = [column for body, _ in parted for column in _columns(body)]
    blocks = _joined_across_columns(_blocks(columns, _usual_pitch(columns)))
    paragraphs = [block.lines for block in blocks] + [note for _, notes in parted for note in notes]
    return ["\n".join(line.text for line in lines) for lines in paragraphs]
