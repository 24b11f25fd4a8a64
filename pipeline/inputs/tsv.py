"""Tab-separated text, as corpora and spreadsheets write it."""

import csv
import re
from collections.abc import Iterator
from itertools import chain, islice

from cemat.pipeline.inputs.lines import numbered_lines
from cemat.pipeline.inputs.reading import Reading, Rows
from cemat.pipeline.inputs.records import MalformedError, parsed_records
from cemat.pipeline.text.languages import named_language
from cemat.schemas.errors import CematError, suggest

_SPREADSHEET_QUOTES = re.compile(r'(?:^|\t)"[^"\t]*""(?:[^"\t]|"")*"(?:\t|$)')
_ALL_QUOTED = re.compile(r'"[^\t]*"(?:\t"[^\t]*")*')
_OPEN_QUOTE = re.compile(r'(?:(?:"(?:[^"]|"")*+"|[^"\t][^\t]*+)?\t)*+"(?:[^"]|"")*+')
_LEADING_LINES = 50
_USUAL_HEADERS = {"source", "target", "src", "tgt", "trg", "text", "sentence", "translation"}


def read_tsv(reading: Reading) -> Iterator[Rows]:
    lines = numbered_lines(reading)
    if reading.entry.quoted:
        lines = _whole_records(lines, reading)
    leading = list(islice(lines, _LEADING_LINES))
    if not (filled := [row for row in leading if row[1].strip()] or leading):
        return
    first = filled[0]
    if (
        len(filled) > 1
        and not reading.entry.quoted
        and all(_ALL_QUOTED.fullmatch(t) for _, t in filled)
    ):
        raise CematError(
            f"{reading.source.paths[0]}:{first[0]}: every field is in quotes, as a spreadsheet "
            "writes them. Set `quoted: true`."
        )
    fields = _fields(first[1], reading.entry.quoted)
    places, has_header = _columns(fields, reading, f"{reading.source.paths[0]}:{first[0]}")
    if has_header:
        leading.remove(first)
        reading.drop(reading.source.languages, "header", first[1:], first[0])

    def parse(line: str) -> list[str]:
        if len(found := _fields(line, reading.entry.quoted)) != len(fields):
            raise MalformedError(
                f"has {len(found)} fields, but the first line has {len(fields)}. Put tabs between "
                "fields and nowhere else, and each row on one line."
            )
        if '""' in line and not reading.entry.quoted and _SPREADSHEET_QUOTES.search(line):
            raise MalformedError(
                "has a field in quotes, as a spreadsheet writes it. Set `quoted: true`."
            )
        return [found[place] for place in places]

    yield from parsed_records(reading, chain(leading, lines), parse)


def _whole_records(lines: Iterator[tuple[int, str]], reading: Reading) -> Iterator[tuple[int, str]]:
    """A quoted field may hold line ends."""
    for number, line in lines:
        parts, size, is_open = [line], len(line), bool(_OPEN_QUOTE.fullmatch(line))
        while is_open:
            _, more = next(lines, (0, None))
            if more is None or (size := size + len(more) + 1) > reading.limits.line_characters:
                raise CematError(
                    f"{reading.source.paths[0]}:{number}: a quoted field is never closed. "
                    "Close it, or remove `quoted:`."
                )
            parts.append(more)
            is_open = bool(_OPEN_QUOTE.fullmatch(f'"{more}'))
        yield number, " ".join(parts)


def _fields(line: str, quoted: bool) -> list[str]:
    """Corpora know no quoting: a sentence may well begin with a quotation mark."""
    if not quoted or '"' not in line:
        return line.split("\t")
    try:
        return next(csv.reader([line], delimiter="\t", strict=True))
    except csv.Error:
        return []


def _columns(fields: list[str], reading: Reading, where: str) -> tuple[list[int], bool]:
    """The field of each language, and whether these fields are a header."""
    entry, languages = reading.entry, reading.source.languages
    names = [field.strip().strip('"') for field in fields]
    named = [named_language(name) for name in names]
    if entry.columns:
        places = [_place(entry.columns[language], names, where) for language in languages]
    elif set(languages) <= set(named):
        places = [named.index(language) for language in languages]
    elif len(fields) == len(languages):
        places = [entry.column_order.index(language) for language in languages]
    else:
        raise CematError(
            f"{where}: has {len(fields)} tab-separated field(s) for {len(languages)} language(s). "
            f"Put tabs between fields, and say which to take: `columns: {{{languages[0]}: 1, …}}`."
        )
    if len(places) == 2 and [named[place] for place in places] == [*languages[::-1]]:
        raise CematError(f"{where}: the header has the languages the other way. Check `columns:`.")
    is_header = all(
        isinstance(entry.columns.get(language), str)
        or named[place] == language
        or names[place].lower() in _USUAL_HEADERS
        for language, place in zip(languages, places, strict=True)
    )
    return places, is_header or any(isinstance(place, str) for place in entry.columns.values())


def _place(column: int | str, names: list[str], where: str) -> int:
    if isinstance(column, str) and column not in names:
        raise CematError(f"{where}: the header has no {column!r}. {suggest(column, names)}")
    if isinstance(column, int) and column > len(names):
        raise CematError(
            f"{where}: has {len(names)} tab-separated field(s), so no column {column}. "
            "Check `columns:`, which counts from 1."
        )
    return column - 1 if isinstance(column, int) else names.index(column)
