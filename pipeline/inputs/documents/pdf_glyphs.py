"""The glyphs that a PDF's pages draw, with their places, through pdfminer."""

import io
import logging
import math
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from pdfminer.ascii85 import ascii85decode
from pdfminer.pdfdevice import PDFTextDevice
from pdfminer.pdfdocument import PDFDocument, PDFEncryptionError
from pdfminer.pdffont import PDFFont, PDFUnicodeNotDefined
from pdfminer.pdfinterp import PDFPageInterpreter, PDFResourceManager
from pdfminer.pdfpage import PDFPage
from pdfminer.pdfparser import PDFParser
from pdfminer.pdftypes import (
    LITERALS_ASCII85_DECODE,
    LITERALS_FLATE_DECODE,
    PDFStream,
    stream_value,
)
from pdfminer.psparser import LIT
from pdfminer.utils import Matrix, decode_text

from cemat.pipeline.inputs.documents.unreadable import locked_error, too_large_error, unpacked_limit

UNKNOWN = "\ufffd"
# It warns of each flaw that it gets past.
logging.getLogger("pdfminer").setLevel(logging.ERROR)


class Glyph(NamedTuple):
    """One or more characters. `left` and `right` are along the baseline, and `depth` across it."""

    text: str
    left: float
    right: float
    depth: float
    size: float
    is_bold: bool
    degrees: int


class DrawnPage(NamedTuple):
    glyphs: list[Glyph]
    has_picture: bool


class _TooLargeError(Exception):
    """A file unpacks to more than its size can account for."""


class _BoundedStream(PDFStream):
    """A stream that is measured before it is unpacked, since the library sets no limit."""

    def decode(self) -> None:
        content = self.rawdata or b""
        if self.decipher and self.objid is not None and self.genno is not None:
            content = self.decipher(self.objid, self.genno, content, self.attrs)
        limit = unpacked_limit(len(content))
        for packing, _ in self.get_filters():
            if packing in LITERALS_ASCII85_DECODE:
                content = ascii85decode(content)
            elif packing in LITERALS_FLATE_DECODE and content:
                # Without its header, a wrong checksum is let pass, as it is by PDF viewers.
                content = zlib.decompressobj(-zlib.MAX_WBITS).decompress(content[2:], limit + 1)
            if len(content) > limit:
                raise _TooLargeError(limit)
        super().decode()


class _Parser(PDFParser):
    def push(self, *entries: Any) -> None:
        for place, value in entries:
            if type(value) is PDFStream:
                value = _BoundedStream(value.attrs, value.rawdata or b"", value.decipher)
            super().push((place, value))


class _Device(PDFTextDevice):
    """Collects a page's glyphs. `limit` bounds the bytes that are drawn from, repeats included."""

    def __init__(self, resources: PDFResourceManager, limit: int) -> None:
        super().__init__(resources)
        self.limit, self.bytes_drawn = limit, 0

    def begin_page(self, page: PDFPage, ctm: Matrix) -> None:
        self.glyphs: list[Glyph] = []
        self.has_picture = False
        self._spans: list[tuple[int, Any]] = []

    def render_image(self, name: str, stream: PDFStream) -> None:
        self.has_picture = True

    def begin_tag(self, tag: Any, props: Any = None) -> None:
        self._spans.append((len(self.glyphs), props if isinstance(props, dict) else {}))

    def end_tag(self) -> None:
        """Drop a span that is marked as a running head, or put its stated text for its glyphs."""
        start, properties = self._spans.pop() if self._spans else (0, {})
        if properties.get("Type") is LIT("Pagination"):
            del self.glyphs[start:]
        elif isinstance(text := properties.get("ActualText"), bytes) and self.glyphs[start:]:
            span = self.glyphs[start:]
            left, right = min(g.left for g in span), max(g.right for g in span)
            widest = max(span, key=lambda glyph: glyph.right - glyph.left)
            self.glyphs[start:] = [widest._replace(text=decode_text(text), left=left, right=right)]

    def render_char(
        self,
        matrix: Matrix,
        font: PDFFont,
        size: float,
        scaling: float,
        rise: float,
        cid: int,
        *_: Any,
    ) -> float:
        try:
            text = font.to_unichr(cid)
        except PDFUnicodeNotDefined:
            text = UNKNOWN
        advance = font.char_width(cid) * size * scaling
        a, b, c, d, x, y = matrix
        along_x, along_y = (-c, -d) if font.is_vertical() else (a, b)
        if (scale := math.hypot(along_x, along_y)) and (height := abs(size) * math.hypot(c, d)):
            cos, sin = along_x / scale, along_y / scale
            left, depth = x * cos + y * sin, x * sin - y * cos - rise * scale
            right = left + abs(advance) * scale
            is_bold, degrees = (
                "bold" in str(font.fontname).lower(),
                math.degrees(math.atan2(sin, cos)),
            )
            self.glyphs.append(
                Glyph(text, left, right, depth, height, is_bold, round(degrees / 10) * 10)
            )
        return advance


class _Interpreter(PDFPageInterpreter):
    device: _Device

    def execute(self, streams: Sequence[object]) -> None:
        self.device.bytes_drawn += sum(len(stream_value(each).get_data()) for each in streams)
        if self.device.bytes_drawn > self.device.limit:
            raise _TooLargeError(self.device.limit)
        super().execute(streams)


def _upright(glyphs: Sequence[Glyph]) -> list[Glyph]:
    """Keep the glyphs that run the way most do, and so not a watermark or a stamp in the margin."""
    counts = Counter(glyph.degrees for glyph in glyphs)
    usual = max(counts, key=counts.__getitem__, default=0)
    return [glyph for glyph in glyphs if glyph.degrees == usual and glyph.text]


def drawn_pages(content: bytes, name: str) -> Iterator[DrawnPage]:
    """Yield each page's glyphs, in the order in which they are drawn."""
    resources = PDFResourceManager()
    device = _Device(resources, unpacked_limit(len(content)))
    try:
        for page in PDFPage.create_pages(PDFDocument(_Parser(io.BytesIO(content)))):
            _Interpreter(resources, device).process_page(page)
            yield DrawnPage(_upright(device.glyphs), device.has_picture)
    except PDFEncryptionError:
        raise locked_error(name) from None
    except _TooLargeError as error:
        raise too_large_error(name, error.args[0]) from None
