"""The reader for Common Crawl's WET and WARC files, which yields each page's sentences."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import groupby
from typing import Any, NamedTuple

from cemat.pipeline.drops import DroppedRow
from cemat.pipeline.inputs.blocklist import is_blocked
from cemat.pipeline.inputs.reading import UNDETERMINED, BrokenInputError, Reading, Rows
from cemat.pipeline.inputs.web_text import PageSentence, sentences_by_page
from cemat.text.language_id import as_asked
from cemat.text.languages import named_language

_TAG = re.compile(r"<(/?)([a-z][a-z0-9-]*)(?:\s[^<>]*)?(?<!/)>")
# These need no closing tag.
_NEVER_NESTED = frozenset(
    ("area", "br", "col", "dd", "dt", "hr", "img", "input", "li", "link", "meta", "option", "p")
) | {"param", "source", "td", "th", "tr", "wbr"}
# Parsing takes time in the square of the depth. Browsers stop nesting at 512.
_MAX_DEPTH = 1_000
_HTML = ("text/html", "application/xhtml+xml")
# Pages are judged together until they reach either size.
_BATCH_CHARACTERS, _BATCH_PAGES = 2**17, 256


def _is_too_deep(html: str) -> bool:
    open_tags: Counter[str] = Counter()
    depth = 0
    for closes, name in _TAG.findall(html.lower()):
        if name not in _NEVER_NESTED and (open_tags[name] or not closes):
            open_tags[name] += (step := -1 if closes else 1)
            if (depth := depth + step) > _MAX_DEPTH:
                return True
    return False


def main_text(body: bytes, charset: str | None) -> str | None:
    """Return a page's main text, or None if the page is nested too deeply to parse."""
    from resiliparse.extract.html2text import extract_plain_text
    from resiliparse.parse.encoding import bytes_to_str, detect_encoding

    html = bytes_to_str(body, charset or detect_encoding(body, from_html_meta=True) or "utf-8")
    if _is_too_deep(html):
        return None
    text: str = extract_plain_text(html, main_content=True, list_bullets=False, alt_texts=False)
    return text


class _WebPage(NamedTuple):
    """A page, with its number in the file, and the reason to drop it whole, if any.

    header: the languages that the crawl labels it with.
    """

    document: int
    url: str
    header: tuple[str, ...]
    text: str
    fault: str | None


def _page(record: Any, reading: Reading, trust_header: bool) -> tuple[str, str | None]:
    """Return a record's text, and the reason to drop it or None."""
    limit = reading.limits.record_bytes
    if record.content_length > limit:
        return "", "large_record"
    if record.headers.get("WARC-Type") == "conversion":
        text = record.reader.read().decode(errors="replace")
        is_other = trust_header and _is_labelled_otherwise(record, reading)
        return text, "other_language" if is_other else None
    if (body := _html_body(record, limit + 1)) is None:
        return "", "not_html"
    main = main_text(body, record.http_charset) if len(body) <= limit else None
    return ("", "large_record") if main is None else (main, None)


def _header(record: Any) -> tuple[str, ...]:
    """Return the languages that the crawl labels a page with."""
    labels = record.headers.get("WARC-Identified-Content-Language") or ""
    return tuple(named_language(label) or label for label in labels.replace(",", " ").split())


def _is_labelled_otherwise(record: Any, reading: Reading) -> bool:
    header = _header(record)
    return bool(header) and not any(as_asked(code, reading.source.languages) for code in header)


def _html_body(record: Any, limit: int) -> bytes | None:
    """Return up to `limit` bytes of a successful HTML response, or None for any other record."""
    if not record.is_http:
        return None
    with suppress(OSError, ValueError):
        record.parse_http(auto_decode="all", quirks_mode=True)
        kind = (record.http_content_type or "").lower()
        if record.http_headers.status_code == 200 and kind in _HTML:
            return bytes(record.reader.read(limit))
    return None


def _pages(
    reading: Reading, trust_header: bool
) -> Iterator[tuple[str, tuple[str, ...], str, str | None]]:
    """Yield each page's URL, its header, its text, and the reason to drop it or None."""
    from fastwarc.warc import ArchiveIterator

    path, content, end = reading.source.paths[0], reading.content(), 0
    try:
        for record in ArchiveIterator(content, parse_http=False, stream_detect=False):
            end = record.stream_pos + record.content_length
            if record.headers.get("WARC-Type") in ("conversion", "response"):
                url = record.headers.get("WARC-Target-URI") or ""
                yield url.strip("<>"), _header(record), *_page(record, reading, trust_header)
    except (OSError, ValueError) as error:
        raise BrokenInputError(f"{path}: not a whole WET or WARC file ({error}).") from None
    # fastwarc takes the end of the file for the end of a record.
    if content.tell() <= end or not content.raw.tail.endswith((b"\r\n\r\n", b"\n\n")):
        raise BrokenInputError(f"{path}: empty, or cut short. Fetch it again.")


def _batches(reading: Reading, blocked: frozenset[str], trust: bool) -> Iterator[list[_WebPage]]:
    """Yield a file's pages, a few dozen at a time."""
    batch, size = [], 0
    for document, (url, header, text, fault) in enumerate(_pages(reading, trust)):
        reason = fault or ("blocked_domain" if is_blocked(url, blocked) else None)
        batch.append(_WebPage(document, url, header, text, reason))
        if (size := size + len(text)) >= _BATCH_CHARACTERS or len(batch) == _BATCH_PAGES:
            yield batch
            batch, size = [], 0
    yield batch


def _drop_page(page: _WebPage, reason: str, reading: Reading) -> None:
    """Record every line of a page as dropped, with only the first as a sample."""
    lines = list(filter(str.strip, page.text.split("\n"))) or [""]
    reading.drop(UNDETERMINED, reason, lines[:1], 1, page.url)
    reading.drops[UNDETERMINED].counts[reason] += len(lines) - 1
    if reading.every_drop:
        for number, line in enumerate(lines[1:], 2):
            row = DroppedRow(reason, [line], reading.name, number, page.url)
            reading.every_drop.add(UNDETERMINED, row)


def _rows(page: _WebPage, sentences: Iterable[PageSentence], reading: Reading) -> Iterator[Rows]:
    """Yield each run of a page's usable sentences in one language, and record the drops."""
    kept = []
    for line, (text, language, fault) in enumerate(sentences, 1):
        languages = (language,) if language else UNDETERMINED
        if fault:
            reading.drop(languages, fault, (text,), line, page.url)
        else:
            kept.append((languages, text, line))
    for languages, run in groupby(kept, lambda row: row[0]):
        _, texts, places = zip(*run, strict=True)
        yield Rows(languages, (texts,), places, page.document, page.url)


def read_warc(reading: Reading, blocked: frozenset[str], trust_header: bool) -> Iterator[Rows]:
    """Yield the usable sentences of each page of a WET or WARC file.

    A row's line number is its position in the page, so dropped text leaves a gap.
    """
    identifier = reading.lessons.identifier(reading.assets)
    for batch in _batches(reading, blocked, trust_header):
        texts = [page.text for page in batch if not page.fault]
        headers = [page.header for page in batch if not page.fault]
        sentences = sentences_by_page(texts, reading.source.languages, identifier, headers)
        for page in batch:
            if page.fault:
                _drop_page(page, page.fault, reading)
            else:
                yield from _rows(page, next(sentences), reading)
