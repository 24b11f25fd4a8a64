"""Making lines of text, in logical order, from the glyphs of a PDF's page."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise

import regex

from cemat.pipeline.inputs.documents.layout import PlacedLine
from cemat.pipeline.inputs.documents.paragraphs import BULLET, NUMBERING, UNSPACED
from cemat.pipeline.inputs.documents.pdf_glyphs import Glyph

RIGHT_TO_LEFT = regex.compile(r"[\p{Bidi_Class=R}\p{Bidi_Class=AL}]")
_ARABIC = regex.compile(r"\p{Bidi_Class=AL}")
_DIRECTION = regex.compile(
    rf"(?P<R>{RIGHT_TO_LEFT.pattern})|(?P<N>\d)|(?P<L>\p{{L}})|(?P<s>[.,:/])|(?P<h>-)"
    r"|(?P<u>[%$£€°])|(?P<n>)"
)
# Over the directions' letters: Latin words, or a number with its separators and its unit.
_LEFT_TO_RIGHT_RUN = regex.compile(r"N*+L(?:[^R]*[LN])?|u?N(?:s?N)*u?|.")
_RIGHT_TO_LEFT_RUN = regex.compile(r"R(?:[^L]*R)?")
_ACCENT = regex.compile(r"\p{Mn}+")
_MARKER = regex.compile(rf"\s*(?:{BULLET}|{NUMBERING})\s*")
_NOTE_MARK = regex.compile(r"[\d*†‡][\d*†‡, ]*")
_BEFORE_POWER = regex.compile(r"(?r)\b(?:[cdkm]?m|10)")
_UNSPACED = regex.compile(f"[{UNSPACED}]")
_CASELESS = regex.compile(rf"(?!{RIGHT_TO_LEFT.pattern})[\p{{Lo}}{UNSPACED}]")
# In multiples of the font's size.
_WORD_GAP, _ASIAN_GAP, _CELL_GAP = 0.15, 0.6, 1.5


def _rows(glyphs: Sequence[Glyph]) -> Iterator[list[Glyph]]:
    """Yield each run of glyphs on one baseline, with those that are raised or lowered from it."""
    row: list[Glyph] = []
    for glyph in glyphs:
        if row and not _ACCENT.fullmatch(glyph.text):
            last = next((g for g in row[:-4:-1] if g.right > g.left), row[-1])
            if abs(glyph.depth - last.depth) > 0.6 * max(glyph.size, last.size):
                yield row
                row = []
        row.append(glyph)
    if row:
        yield row


def _with_accents(row: Sequence[Glyph]) -> list[Glyph]:
    """Join each accent to its letter, which it may precede in right-to-left text."""
    letters: list[Glyph] = []
    accents: list[Glyph] = []
    for glyph in (*row, None):
        if glyph and _ACCENT.fullmatch(glyph.text):
            accents.append(glyph)
            continue
        if glyph:
            letters.append(glyph)
        if accents and letters:
            is_next = (
                not glyph or len(letters) == 1 or _is_accent_of(accents[0], glyph, letters[-2])
            )
            letter = letters[place := -1 if is_next else -2]
            letters[place] = letter._replace(text=letter.text + "".join(a.text for a in accents))
            accents.clear()
    return letters


def _is_accent_of(accent: Glyph, following: Glyph, previous: Glyph) -> bool:
    is_over = previous.left < following.left < accent.left + following.size / 3
    return is_over and bool(RIGHT_TO_LEFT.match(following.text))


def _from_the_left(row: Sequence[Glyph]) -> list[Glyph]:
    """Sort a row, and keep one of the glyphs that are printed over each other to look bold."""
    ordered = sorted(row, key=lambda glyph: glyph.left)
    return ordered[:1] + [
        glyph
        for last, glyph in pairwise(ordered)
        if glyph.text != last.text or glyph.left - last.left >= (glyph.right - glyph.left) / 3
    ]


def _is_space(last: Glyph, glyph: Glyph, draws_spaces: bool) -> bool:
    """Say whether the gap between two glyphs stands for a space.

    Word processors leave a small gap where an Asian script meets another.
    """
    gap = (glyph.left - last.right) / max(last.size, glyph.size)
    if gap <= _WORD_GAP or last.text.isspace() or glyph.text.isspace():
        return False
    asian = _CASELESS if draws_spaces else _UNSPACED
    return gap > _ASIAN_GAP or not asian.search(last.text + glyph.text)


def _cells(row: Sequence[Glyph], draws_spaces: bool) -> Iterator[list[Glyph]]:
    """Cut a sorted row at wide gaps, as between a table's cells, and put spaces in narrow ones."""
    cell = list(row[:1])
    for last, glyph in pairwise(row):
        # A justified line may have very wide spaces, and a list's marker belongs to its item.
        widest = _CELL_GAP * (3 if last.text.isspace() or glyph.text.isspace() else 1)
        if glyph.left - last.right > widest * last.size and not _is_marker(cell):
            yield cell
            cell = []
        elif _is_space(last, glyph, draws_spaces):
            cell.append(last._replace(text=" ", left=last.right, right=glyph.left))
        cell.append(glyph)
    yield cell


def _is_marker(glyphs: Sequence[Glyph]) -> bool:
    return len(glyphs) < 12 and bool(_MARKER.fullmatch("".join(g.text for g in glyphs) + " "))


def _direction(glyph: Glyph) -> str:
    found = _DIRECTION.match(glyph.text)
    return str(found and found.lastgroup)


def in_logical_order(glyphs: Sequence[Glyph], is_right_to_left: bool) -> list[Glyph]:
    """Undo the bidirectional algorithm, for glyphs that are sorted from the left."""
    text = "".join(glyph.text for glyph in glyphs)
    if not (is_right_to_left or RIGHT_TO_LEFT.search(text)):
        return list(glyphs)
    directions = "".join(map(_direction, glyphs))
    # A hyphen joins two numbers into one run in Hebrew, but not in Arabic.
    directions = directions.replace("h", "n" if _ARABIC.search(text) else "s")
    if is_right_to_left:
        runs = [glyphs[slice(*run.span())] for run in _LEFT_TO_RIGHT_RUN.finditer(directions)]
        return [glyph for run in reversed(runs) for glyph in run]
    ordered = list(glyphs)
    for run in _RIGHT_TO_LEFT_RUN.finditer(directions):
        ordered[slice(*run.span())] = in_logical_order(glyphs[slice(*run.span())], True)
    return ordered


def _line(glyphs: Sequence[Glyph], is_right_to_left: bool) -> PlacedLine | None:
    """Make a line of glyphs in logical order. A footnote's mark is kept only at its beginning."""
    if not (inked := [glyph for glyph in glyphs if not glyph.text.isspace()]):
        return None
    ((size, depth), _), *_ = Counter((round(g.size, 1), g.depth) for g in inked).most_common(1)
    text, marks = "", []
    for is_raised, run in groupby(
        glyphs, lambda g: g.size < 0.9 * size and g.depth < depth - size / 6
    ):
        piece = "".join(glyph.text for glyph in run)
        if (
            is_raised
            and text.strip()
            and _NOTE_MARK.fullmatch(piece)
            and not _BEFORE_POWER.match(text)
        ):
            marks += piece.replace(",", " ").split()
            piece = " " if piece.endswith(" ") else ""
        text += piece
    left, right = min(g.left for g in inked), max(g.right for g in inked)
    start, end = (-right, -left) if is_right_to_left else (left, right)
    is_bold = all(glyph.is_bold for glyph in inked)
    return PlacedLine(text.lstrip(), start, end, depth, max(size, 0.1), is_bold, tuple(marks))


def lines_of(glyphs: Sequence[Glyph]) -> list[PlacedLine]:
    """Return a page's lines in the order in which they are drawn, which is that of reading."""
    text = "".join(glyph.text for glyph in glyphs)
    is_right_to_left = 2 * len(RIGHT_TO_LEFT.findall(text)) > sum(map(str.isalpha, text))
    draws_spaces = " " in text
    lines = []
    for row in _rows(glyphs):
        cells = list(_cells(_from_the_left(_with_accents(row)), draws_spaces))
        for cell in reversed(cells) if is_right_to_left else cells:
            lines.append(_line(in_logical_order(cell, is_right_to_left), is_right_to_left))
    return [line for line in lines if line]
