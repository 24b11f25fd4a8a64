"""Common Crawl's WET and WARC files: each page's text, and from it the page's sentences."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import groupby
from typing import Any
from urllib.parse import urlsplit

from cemat.pipeline.inputs.html import main_text
from cemat.pipeline.inputs.reading import BrokenInputError, Reading, Rows
from cemat.pipeline.inputs.web_text import page_sentences
from cemat.pipeline.job import UNDETERMINED
from cemat.pipeline.text.languages import named_language
from cemat.schemas.errors import CematError

_HTML = ("text/html", "application/xhtml+xml")
_DOMAIN = re.compile(r"[\w-]+(\.[\w-]+)*")


def _host(url: str) -> str:
    """In lower case and in ASCII, as lists of domains have it."""
    host = ""
    with suppress(ValueError):
        host = (urlsplit(url).hostname or "").strip(".")
        host = host if host.isascii() else host.encode("idna").decode()
    return host


def parse_blocklist(lines: Iterable[str], path: str) -> Iterator[str]:
    """A domain on each line. `#` begins a comment; a hosts file's address before it is ignored."""
    for number, line in enumerate(lines, 1):
        if not (words := line.partition("#")[0].split()):
            continue
        *address, name = words
        url = name if "://" in name else f"//{name.removeprefix('*.')}"
        is_whole = "/" not in url.partition("//")[2].rstrip("/")
        is_alone = address in ([], ["0.0.0.0"], ["127.0.0.1"])
        if not (is_whole and is_alone and _DOMAIN.fullmatch(domain := _host(url))):
            raise CematError(
                f"{path}:{number}: {line!r} is not a domain. Write one such as example.org on "
                "each line."
            )
        yield domain


def is_blocked(url: str, blocked: frozenset[str]) -> bool:
    """A domain blocks its subdomains too."""
    labels = _host(url).split(".") if blocked else []
    return any(".".join(labels[i:]) in blocked for i in range(len(labels)))


def _page(record: Any, reading: Reading) -> tuple[str, str | None]:
    """A record's text, and any reason not to use it."""
    limit = reading.limits.record_bytes
    if record.content_length > limit:
        return "", "large_record"
    if record.headers.get("WARC-Type") == "conversion":
        text = record.reader.read().decode(errors="replace")
        return text, "other_language" if _is_labelled_otherwise(record, reading) else None
    if (body := _html_body(record, limit + 1)) is None:
        return "", "not_html"
    main = main_text(body, record.http_charset) if len(body) <= limit else None
    return ("", "large_record") if main is None else (main, None)


def _is_labelled_otherwise(record: Any, reading: Reading) -> bool:
    labels = reading.entry.trust_header and record.headers.get("WARC-Identified-Content-Language")
    named = map(named_language, labels.split(",") if labels else ())
    return bool(labels) and set(named).isdisjoint(reading.source.languages)


def _html_body(record: Any, limit: int) -> bytes | None:
    if not record.is_http:
        return None
    with suppress(OSError, ValueError):
        record.parse_http(auto_decode="all", quirks_mode=True)
        kind = (record.http_content_type or "").lower()
        if record.http_headers.status_code == 200 and kind in _HTML:
            return bytes(record.reader.read(limit))
    return None


def _pages(reading: Reading) -> Iterator[tuple[str, str, str | None]]:
    from fastwarc.warc import ArchiveIterator

    path, content, end = reading.source.paths[0], reading.content(), 0
    try:
        for record in ArchiveIterator(content, parse_http=False, stream_detect=False):
            end = record.stream_pos + record.content_length
            if record.headers.get("WARC-Type") in ("conversion", "response"):
                url = record.headers.get("WARC-Target-URI") or ""
                yield url.strip("<>"), *_page(record, reading)
    except (OSError, ValueError) as error:
        raise BrokenInputError(f"{path}: not a whole WET or WARC file ({error}).") from None
    # fastwarc takes the end of the file for the end of a record.
    if content.tell() <= end or not content.raw.tail.endswith((b"\r\n\r\n", b"\n\n")):
        raise BrokenInputError(f"{path}: empty, or cut short. Fetch it again.")


def read_crawl(reading: Reading) -> Iterator[Rows]:
    """A row's line is its place in the page, where what was dropped leaves a gap."""
    for document, (url, text, fault) in enumerate(_pages(reading)):
        if fault or is_blocked(url, reading.blocked):
            lines = [line for line in text.split("\n") if line.strip()] or [""]
            drops, reason = reading.drops[UNDETERMINED], fault or "blocked_domain"
            drops.add(reason, lines[:1], reading.name, 1, url)
            drops.counts[reason] += len(lines) - 1
            continue
        kept = []
        for line, found in enumerate(page_sentences(text, reading.source.languages), 1):
            languages = (found.language,) if found.language else UNDETERMINED
            if found.fault:
                reading.drop(languages, found.fault, (found.text,), line, url)
            else:
                kept.append((languages, found.text, line))
        for languages, run in groupby(kept, lambda row: row[0]):
            _, texts, places = zip(*run, strict=True)
            yield Rows(languages, (texts,), places, document, url)
