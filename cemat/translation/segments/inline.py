"""Taking the markup and the things to copy out of a text."""

import html
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

from cemat.pipeline.text.word_spans import segments
from cemat.schemas.stand_ins import STAND_IN
from cemat.translation.segments.marks import Mark, MarkKind, Segment
from cemat.translation.segments.syntax import INLINE, MAY_BE_INLINE

Unknown = Callable[[str], set[str]]
# A model that lacks these marks has their plain forms.
_PLAIN = {
    **dict.fromkeys("‘’‚ʼ", "'"),
    **dict.fromkeys("“”„«»", '"'),
    **dict.fromkeys("‐‑–—", "-"),
    **dict.fromkeys("\u00ad\u200b\ufeff", ""),
    "…": "...",
}


class _Token(NamedTuple):
    """A part of a text. Its `kind` is `text`, `unknown`, `copy`, `point`, `open` or `close`."""

    kind: str
    raw: str


def _roles(kind: str, raw: str, name: str, before: str, after: str) -> tuple[str, bool, bool]:
    """Return what a tag or delimiter pairs by, whether it can open, and whether it can close."""
    if kind == "tag":
        return f"<{name.lower()}", raw[1] != "/" and raw[-2] != "/", raw[1] == "/"
    if kind == "link":
        return "[", raw[0] != "]", raw[0] == "]"
    within_word = raw in ("**", "~~")
    opens = bool(after.strip()) and (within_word or not before.isalnum())
    return raw, opens, bool(before.strip()) and (within_word or not after.isalnum())


def _tokens(text: str) -> list[_Token]:
    """Cut a text at its inline syntax, and pair its tags. A tag without a partner is a point."""
    tokens, end = list[_Token](), 0
    opened, places = list[tuple[str, int]](), dict[str, list[int]]()
    for found in INLINE.finditer(text) if MAY_BE_INLINE.search(text) else ():
        kind, raw = str(found.lastgroup), found[0]
        tokens.append(_Token("text", text[end : found.start()]))
        before, end = text[found.start() - 1 : found.start()], found.end()
        if kind == "entity":
            is_syntax = html.unescape(raw) in ("&", "<", ">", raw)
            tokens.append(_Token("copy", raw) if is_syntax else _Token("text", html.unescape(raw)))
        elif kind in ("copy", "point"):
            tokens.append(_Token(kind, raw))
        else:
            key, opens, closes = _roles(kind, raw, found["name"], before, text[end : end + 1])
            is_address = kind == "link" and closes and len(raw) > 1
            tokens.append(_Token("point" if kind == "tag" or is_address else "text", raw))
            if closes and places.get(key):
                while (last := opened.pop())[0] != key:
                    places[last[0]].pop()
                first = places[key].pop()
                if raw != "]":
                    tokens[first], tokens[-1] = (
                        _Token("open", tokens[first].raw),
                        _Token("close", raw),
                    )
            elif opens:
                opened.append((key, len(tokens) - 1))
                places.setdefault(key, []).append(len(tokens) - 1)
    return [token for token in (*tokens, _Token("text", text[end:])) if token.raw]


def _known(token: _Token, unknown: Unknown, language: str) -> Iterator[_Token]:
    """Cut the words and symbols with characters that the model lacks out of a text token."""
    if token.kind != "text":
        yield token
        return
    text = unicodedata.normalize("NFC", token.raw)
    if not (lacking := unknown(text)):
        yield _Token("text", text)
        return
    plain = {ord(c): _PLAIN[c] for c in lacking if c in _PLAIN and not unknown(_PLAIN[c])}
    for word in segments(text, language):
        if lacking.isdisjoint(word.translate(plain)):
            yield _Token("text", word.translate(plain))
        else:
            yield _Token("unknown" if any(map(str.isalnum, word)) else "point", word)


class _Builder:
    """Adds tokens up to plain text and marks. Spaces are held back for what follows them."""

    def __init__(self) -> None:
        self.parts, self.length, self.marks = list[str](), 0, list[Mark]()
        self._space, self._opened = "", list[int]()
        # The kind of the last mark, until text or a closing tag follows it.
        self._last: MarkKind | None = None

    def _write(self, text: str) -> None:
        if self._last is MarkKind.POINT and self.length and text[0].isalnum():
            self._space = self._space or " "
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
            self._write(f"{STAND_IN}0")
            self.marks.append(Mark(MarkKind.COPY, self.length - 2, self.length, raw))
            self._last = MarkKind.COPY

    def point(self, raw: str) -> None:
        """Add a point with the space before it. Just after an opening tag, it joins that tag."""
        if self._last is MarkKind.PAIR:
            self._lengthen_last(raw)
        else:
            self.marks.append(Mark(MarkKind.POINT, self.length, self.length, self._space + raw))
            self._space, self._last = "", MarkKind.POINT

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


def take_out(text: str, unknown: Unknown, language: str) -> Segment:
    """Return a text without its markup, and with a stand-in for each thing to copy.

    unknown: gives those of a text's characters that the model lacks.
    """
    tokens = [own for token in _tokens(text) for own in _known(token, unknown, language)]
    built = _Builder()
    for kind, raw in tokens:
        getattr(built, "copy" if kind == "unknown" else kind)(raw)
    lacking = tuple(raw for kind, raw in tokens if kind == "unknown")
    return Segment("".join(built.parts), tuple(built.marks), unknown=lacking)
