"""Adding a text's tokens up to a segment: plain text, and marks for all that was taken out."""

from collections.abc import Sequence
from dataclasses import replace

from cemat.schemas.stand_ins import STAND_INS
from cemat.translation.segments.marks import Mark, MarkKind, Segment
from cemat.translation.segments.tokens import Token


class _Builder:
    """Adds tokens up to plain text and marks. Spaces are held back for what follows them."""

    def __init__(self) -> None:
        self.parts, self.length, self.marks = list[str](), 0, list[Mark]()
        self._space, self._opened = "", list[int]()
        # The kind of the last mark, until text or a closing tag follows it.
        self._last: MarkKind | None = None

    def _write(self, text: str) -> None:
        if self._last is MarkKind.POINT and self.length and text[0].isalnum() and not self._space:
            if (point := self.marks[-1]).text[0].isspace():
                self.marks[-1] = replace(point, kind=MarkKind.LEAD, text=point.text.lstrip())
            # A symbol parts two words, but a tag may stand inside one.
            is_in_word = point.text[0] == "<" and self.parts[-1][-1].isalnum()
            self._space = "" if is_in_word else " "
        self.parts.append(self._space + text)
        self.length, self._space, self._last = self.length + len(self.parts[-1]), "", None

    def _lengthen_last(self, raw: str) -> None:
        self.marks[-1] = replace(self.marks[-1], text=self.marks[-1].text + raw)

    def text(self, raw: str) -> None:
        """Add text. After markup, a space that separates no words joins that markup."""
        words = raw.strip()
        before, _, after = raw.partition(words) if words else (raw, "", "")
        if self._last and (not self.length or (self._last is MarkKind.PAIR and self._space)):
            self._lengthen_last(before)
        else:
            self._space += before
        if words:
            self._write(words)
            self._space = after

    def copy(self, raw: str) -> None:
        """Add a stand-in. Things to copy that follow each other share one."""
        if self._last is MarkKind.COPY:
            self._lengthen_last(self._space + raw)
            self._space = ""
        else:
            self._write(STAND_INS[0])
            self.marks.append(Mark(MarkKind.COPY, self.length - 2, self.length, raw))
            self._last = MarkKind.COPY

    def message(self, raw: str) -> None:
        """Add a stand-in that nothing else shares."""
        self._last = None
        self.copy(raw)
        self._last = None

    def listed(self, raw: str) -> None:
        self.message(raw)
        self.marks[-1] = replace(self.marks[-1], is_listed=True)

    def point(self, raw: str) -> None:
        """Add a point with the space before it. Just after an opening tag, it joins that tag."""
        if self._last is MarkKind.PAIR:
            self._lengthen_last(raw)
        else:
            self.marks.append(Mark(MarkKind.POINT, self.length, self.length, self._space + raw))
            self._space, self._last = "", MarkKind.POINT

    def stop(self, raw: str) -> None:
        """Add a full stop in the place of a sentence's own last mark."""
        self._space = ""
        self._write(".")
        self.marks.append(Mark(MarkKind.STOP, self.length - 1, self.length, raw))

    def open(self, raw: str) -> None:
        self._opened.append(len(self.marks))
        self.marks.append(Mark(MarkKind.PAIR, self.length, -1, raw))
        self._last = MarkKind.PAIR

    def close(self, raw: str) -> None:
        """Close the innermost pair, with the points at its end. Without words, it is a point."""
        pair = self.marks[at := self._opened.pop()]
        if pair.start == self.length:
            del self.marks[at:]
            is_first = self._opened[-1:] == [at - 1] and self.marks[-1].start == self.length
            self._last = MarkKind.PAIR if is_first else None
            self.point(pair.text + raw)
            return
        while (self.marks[-1].kind, self.marks[-1].end) == (MarkKind.POINT, self.length):
            raw = self.marks.pop().text + raw
        self.marks[at], self._last = replace(pair, end=self.length, closing=raw), None


def take_out(tokens: Sequence[Token]) -> Segment:
    """Return a text without its markup, and with a stand-in for each thing to copy."""
    built = _Builder()
    for kind, raw in tokens:
        getattr(built, "copy" if kind == "unknown" else kind)(raw)
    return Segment("".join(built.parts), tuple(built.marks))
