"""Streaming the elements of an XML file, and the text of a segment with inline codes."""

import codecs
import html
import re
from collections.abc import Collection, Iterator
from html.entities import html5
from io import BufferedReader
from typing import IO, Any, NamedTuple
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from cemat.common.errors import CematError
from cemat.common.lines import UNDECODABLE, text_stream
from cemat.pipeline.inputs.reading import Reading, on_one_line
from cemat.pipeline.inputs.records import MalformedError, SkippedError
from cemat.pipeline.inputs.signatures import FileKind, check_kind, first_bytes

_CHUNK_CHARACTERS, _MAX_DEPTH = 2**16, 100
_DECLARATION = re.compile(r"^(\s*)<\?xml\b[^>]*>")
_ENCODING = re.compile(rb"""\s*<\?xml[^>]*encoding\s*=\s*["']([\w.-]+)""")
# What XML forbids would stop the parser. It is marked, so that only its own unit is lost.
_FORBIDDEN = re.compile(
    f"[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff{UNDECODABLE}]|&#(x[0-9a-fA-F]{{1,8}}|[0-9]{{1,8}});"
)
_OPEN, _CLOSE = "\ufdd0", "\ufdd1"
# These hold the formatting codes of the original document, and no text of the sentence.
_CODES = frozenset(("bpt", "ept", "it", "ph", "ut", "x", "bx", "ex", "sc", "ec"))
_BREAK = re.compile(r"</?(?:br|p|li|div)\b|\b(?:lb|tab|linebreak)\b|\\[nt]|^\s*[\n\t]\s*$", re.I)
_CHARACTER = re.compile(r"&#?\w+;")
_LONE, _SHOWN_AS = ("ph", "x"), ("equiv-text", "disp", "equiv")
_VARIABLE = re.compile(r"[$%#]?\{[^\\]{0,999}\}|[%$][^\s<]{1,99}|\[\w+\]")
_NAME = re.compile(r"[\w.]{1,99}")
_FORMATTING = re.compile(r"\s*(?:<[^{%]*|\{?\\.*)", re.DOTALL)
# A code that does not say what it is may be a variable, unless it touches a word or a stop.
_IN_PLACE_OF_WORD = re.compile(r"(?<![\w.!?])\0*\x02(?!\0*\w)")
_GAP = re.compile("[\0\1\2]+")
_BETWEEN_WORDS = re.compile(r"[\w.,:;!?][^\W\u0e00-\u0eff\u2e80-\u9fff]")


class Found(NamedTuple):
    """An element, with its line number and the attributes of the elements around it."""

    line: int
    element: Element
    context: dict[str, str]


def entity_error(path: str, line: int) -> CematError:
    """Make the error for a file that declares an entity."""
    return CematError(
        f"{path}:{line}: declares an entity, and entities are not expanded. Put its text in its "
        "place."
    )


class _Collector:
    """An expat parser that builds only the elements with the given tags, without their prefixes."""

    def __init__(self, path: str, tags: Collection[str]) -> None:
        self.finished: list[Found] = []
        self.builder: TreeBuilder | None = None
        # Whether the parser has passed text that is in no wanted element, such as an embedded file.
        self.has_skipped = False
        self._path, self._tags, self._start_of = path, tags, (0, 0)
        self._contexts: list[dict[str, str]] = [{}]
        self.parser = parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.UseForeignDTD(True)  # An unknown entity is then reported, and no DTD is read.
        parser.StartElementHandler, parser.EndElementHandler = self._start, self._end
        parser.CharacterDataHandler, parser.EntityDeclHandler = self._text, self._refuse_entity
        parser.SkippedEntityHandler = lambda name, _: self._text(
            html5.get(f"{name};", f"{_OPEN}the unknown entity &{name};{_CLOSE}")
        )

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        tag, depth = tag.rpartition(":")[2], len(self._contexts)
        if depth > _MAX_DEPTH:
            raise CematError(
                f"{self._path}:{self.parser.CurrentLineNumber}: elements are nested over "
                f"{_MAX_DEPTH} deep. Check that each is closed."
            )
        if not self.builder and tag in self._tags:
            self.builder, self._start_of = TreeBuilder(), (self.parser.CurrentLineNumber, depth)
        if self.builder:
            self.builder.start(tag, attributes)
        self._contexts.append(
            self._contexts[-1] if self.builder else self._contexts[-1] | attributes
        )

    def _text(self, text: str) -> None:
        if self.builder:
            self.builder.data(text)
        else:
            self.has_skipped = True

    def _end(self, tag: str) -> None:
        context = self._contexts.pop()
        if self.builder:
            element = self.builder.end(tag.rpartition(":")[2])
            if len(self._contexts) == self._start_of[1]:
                self.finished.append(Found(self._start_of[0], element, context))
                self.builder = None

    def _refuse_entity(self, *_: object) -> None:
        raise entity_error(self._path, self.parser.CurrentLineNumber)


def _encoding(head: bytes, path: str) -> str:
    """Return a file's encoding by XML's own rules: from its first bytes or its declaration."""
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if head[:2] in (b"<\0", b"\0<"):
        return "utf-16-le" if head[0] else "utf-16-be"
    name = found[1].decode() if (found := _ENCODING.match(head)) else "utf-8"
    try:
        # A declaration that could be read byte by byte is not in UTF-16, whatever it says.
        return name if "<".encode(name) == b"<" else "utf-8"
    except LookupError:
        raise CematError(f"{path}:1: {name!r} is no encoding. Export it again in UTF-8.") from None


def _marked(match: re.Match[str]) -> str:
    if match[0] == UNDECODABLE:
        return f"{_OPEN}bytes that are not in the file's declared encoding{_CLOSE}"
    digits = match[1] or str(ord(match[0]))
    code = int(digits[1:], 16) if digits[0] == "x" else int(digits)
    is_allowed = code in (9, 10, 13) or 32 <= code < 0xD800 or 0xE000 <= code <= 0x10FFFF
    if is_allowed and code not in (0xFFFE, 0xFFFF):
        return match[0]
    return f"{_OPEN}the character U+{code:04X}, which XML forbids{_CLOSE}"


def _chunks(content: IO[bytes], encoding: str) -> Iterator[str]:
    """Yield a file's text with what XML forbids marked, and then an empty chunk."""
    text = text_stream(content, encoding)
    chunk = _DECLARATION.sub(r"\1", text.read(_CHUNK_CHARACTERS).removeprefix("\ufeff"))
    while chunk:
        chunk += text.readline(12) if "&" in chunk[-12:] else ""  # The rest of a reference.
        yield _FORBIDDEN.sub(_marked, chunk)
        chunk = text.read(_CHUNK_CHARACTERS)
    yield ""


def elements(
    reading: Reading, content: "BufferedReader[Any]", kind: FileKind, tags: Collection[str]
) -> Iterator[Found]:
    """Yield each outermost element with one of these tags in the `content` of a source's file."""
    path, head, pending = reading.source.paths[0], first_bytes(content), 0
    check_kind(head, kind, path)
    collector = _Collector(path, tags)
    parser = collector.parser
    for chunk in _chunks(content, _encoding(head, path)):
        try:
            parser.Parse(chunk, not chunk)
        except expat.ExpatError as error:
            raise CematError(
                f"{path}:{error.lineno}: not valid XML ({expat.ErrorString(error.code)}). It may "
                "be cut short, or have a bare `&` or `<`. Mend it, or export it again."
            ) from None
        pending = 0 if collector.finished or collector.has_skipped else pending + len(chunk)
        collector.has_skipped = False
        if pending > reading.limits.record_bytes:
            raise CematError(
                f"{path}:{parser.CurrentLineNumber}: a unit of over {pending:,} bytes. Remove it, "
                "or raise `limits: {record_bytes: …}`."
            )
        yield from collector.finished
        collector.finished.clear()


def segment_text(segment: Element) -> str:
    """Return a segment's text with its variables, but without its formatting codes.

    A code between words leaves a space. One in a word's place is a variable that has no name.
    """
    text = "".join(_pieces(segment))
    if _OPEN in text:
        cause = text.partition(_OPEN)[2].partition(_CLOSE)[0]
        raise MalformedError(f"a unit holds {cause}. Mend it, or export the file again.")
    if _IN_PLACE_OF_WORD.search(text):
        raise SkippedError("variable", [text.replace("\2", "{…}")])
    return on_one_line(_GAP.sub(_space_for, text)).strip()


def _space_for(gap: re.Match[str]) -> str:
    around = gap.string[gap.start() - 1 : gap.start()] + gap.string[gap.end() : gap.end() + 1]
    is_break = "\1" in gap[0] and not any(map(str.isspace, around))
    return " " if is_break or _BETWEEN_WORDS.fullmatch(around) else ""


def _pieces(element: Element) -> Iterator[str]:
    """Yield an element's text, with each code as `_code_text` gives it."""
    yield element.text or ""
    for child in element:
        if child.tag in _CODES:
            yield _code_text(child)
        elif child.tag == "cp":
            yield "\1"  # It stands for a control character.
        elif child.get("mtype") != "x-sdl-deleted":
            yield from _pieces(child)
        yield child.tail or ""


def _code_text(code: Element) -> str:
    """Return a code's character or variable, or SOH for a line break.

    Any other lone code is NUL if it is known to be formatting, and else STX.
    """
    shown = code.text or next(filter(None, map(code.get, _SHOWN_AS)), "")
    if _CHARACTER.fullmatch(shown) or (code.tag in _LONE and _VARIABLE.fullmatch(shown)):
        return html.unescape(shown)
    if any(map(_BREAK.search, (shown, *code.attrib.values()))):
        return "\1"
    if code.tag not in _LONE:
        return ""
    if not code.text and _NAME.fullmatch(shown):
        return f"{{{shown}}}"
    return "\0" if _FORMATTING.fullmatch(shown) else "\2"
