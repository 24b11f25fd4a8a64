"""Reading a glossary, from any file that serves as a word list."""

import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, product
from pathlib import Path

import regex

from cemat.common.errors import CematError, missing_modules, require_extra
from cemat.common.lines import explaining_read_errors, read_lines
from cemat.dictionaries.muse import dictionary_languages, parse_dictionary
from cemat.pipeline.inputs.files import format_of
from cemat.schemas.pairs import Direction
from cemat.text.languages import canonical_code
from cemat.text.words import strings

GlossarySource = str | os.PathLike[str] | Mapping[str, str | Sequence[str]]
_BETWEEN_ALTERNATIVES = regex.compile(r"\s/\s?|/\s|[;|；]")
_MAYBE_SEVERAL = regex.compile(r"[\p{Ll}\p{Lo}]{2}(?:[/／、，]|, ?)\p{L}{2}")


def glossary_entries(given: GlossarySource, direction: Direction) -> list[tuple[str, str]]:
    """Return each term with a translation, from a mapping or a file."""
    if isinstance(given, Mapping):
        return list(_of_mapping(given))
    if not isinstance(given, str | os.PathLike):
        raise CematError("A glossary is a file's path, or a mapping from terms to translations.")
    path, asked = Path(given), tuple(map(canonical_code, direction))
    named = tuple(map(canonical_code, dictionary_languages(path.name, is_own=True) or asked))
    if set(named) != set(asked):
        raise CematError(f"{path} is named for {'-'.join(named)}, not {'-'.join(asked)}.")
    found = parse_dictionary(_pair_lines(path, named), str(path), named)
    if found.warning:
        warnings.warn(found.warning, stacklevel=4)
    rows = list(zip(*map(strings, found.words[:: 1 if named == asked else -1]), strict=True))
    if doubtful := next(filter(_MAYBE_SEVERAL.search, chain(*rows)), None):
        message = f"{path}: {doubtful!r} is read as one term. Put ' / ' between alternatives."
        warnings.warn(message, stacklevel=4)
    return [pair for a, b in rows for pair in product(alternatives(a), alternatives(b))]


def alternatives(cell: str) -> list[str]:
    """Return the terms that one cell of a word list holds."""
    return [text for text in _BETWEEN_ALTERNATIVES.split(cell) if text.strip()]


def _of_mapping(terms: Mapping[str, str | Sequence[str]]) -> Iterator[tuple[str, str]]:
    for term, own in terms.items():
        for translation in own if isinstance(own, list | tuple) and own else [own]:
            if not (isinstance(term, str) and isinstance(translation, str) and translation.strip()):
                raise CematError(f"The glossary has {term!r}: {own!r}. Give a translation as text.")
            yield term, translation


def _pair_lines(path: Path, languages: tuple[str, ...]) -> list[str]:
    """Return a file's entries as lines of two fields. A table's header may name the languages."""
    if format_of(path.name) not in ("csv", "xlsx") and missing_modules("readers"):
        return read_lines(path)
    require_extra("readers")
    from cemat.pipeline.inputs.word_lists import WordTable

    with explaining_read_errors(path):
        table = WordTable(path.read_bytes(), str(path))
    if not table.is_table:
        return read_lines(path)
    lines = table.entries(languages, notes := list[str]()).decode().split("\n")
    for note in notes:
        warnings.warn(note, stacklevel=5)
    return lines
