"""Reading the files that a command is given, in the format that each one's suffix names."""

import heapq
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from cemat.common.errors import CematError, missing_modules, require_extra
from cemat.common.lines import (
    SAVE_AS_UTF8,
    decompressed,
    explaining_read_errors,
    stream_lines,
    without_compression,
)
from cemat.pipeline.inputs.signatures import HEAD_BYTES, FileKind, check_kind

if TYPE_CHECKING:
    from cemat.schemas.manifest import Split

# A recipe's key for the files with each suffix. Any other file has a sentence on each line.
FORMAT_OF_SUFFIX = {
    key: key for key in ("tsv", "csv", "xlsx", "jsonl", "parquet", "tmx", "xliff", "po")
} | {
    **dict.fromkeys(("xlf", "sdlxliff", "mqxliff", "mxliff"), "xliff"),
    **dict.fromkeys(("sgm", "sgml", "xml"), "parallel"),
    **dict.fromkeys(("json", "ndjson"), "jsonl"),
    "xlsm": "xlsx",
    "zip": "opus",
}
_BY_SUFFIX = "Here, a file's suffix stands for that key."
_NAME_THE_ENCODING = "Save it as UTF-8, or name its encoding: --read-as 'encoding: cp1252'."
_NO_LOSS = "credits", "empty", "header", "other_reference", "test_suite"
Keys = Mapping[str, Any]


def format_of(name: str) -> str | None:
    """Return the recipe's key for a file of this name or URL, or None for plain text."""
    name = urlsplit(name).path if name.lower().startswith(("http://", "https://")) else name
    return FORMAT_OF_SUFFIX.get(Path(without_compression(name)).suffix[1:].lower())


def is_plain(paths: Sequence[Path], keys: Keys) -> bool:
    """Say whether files are UTF-8 text with a sentence on each line."""
    return not keys and not any(format_of(path.name) for path in paths)


def plain_lines(path: Path) -> Iterator[str]:
    """Yield the lines of a plain text file, refusing a file of another kind."""
    if path.is_file():
        with explaining_read_errors(path), path.open("rb") as file:
            head = decompressed(file, path.name).read(HEAD_BYTES)
        try:
            check_kind(head, FileKind.TEXT, path)
        except CematError as error:
            raise CematError(f"{error} {_BY_SUFFIX}") from None
    yield from stream_lines(path)


def read_text(path: Path, language: str, keys: Keys) -> Iterator[str]:
    """Yield one language's sentences in a file.

    keys: further keys of a recipe's entry, such as `columns`.
    """
    if not is_plain([path], keys):
        yield from (text for (text,) in read_rows([path], [language], keys))
        return
    try:
        yield from plain_lines(path)
    except CematError as error:
        raise CematError(str(error).replace(SAVE_AS_UTF8, _NAME_THE_ENCODING)) from None


def read_languages(path: Path, languages: Sequence[str]) -> Iterator[str]:
    """Yield the lines of a plain file, or each of these languages' sentences in any other."""
    if is_plain([path], {}):
        return plain_lines(path)
    if not languages:
        raise CematError(f"Say which languages to take from {path}, with --languages.")
    if len(languages) == 2 and format_of(path.name) != "parallel":
        return chain.from_iterable(read_rows([path, path], languages, {}))
    return chain.from_iterable(read_text(path, code, {}) for code in languages)


def read_rows(
    paths: Sequence[Path], languages: Sequence[str], keys: Keys
) -> Iterator[Sequence[str]]:
    """Yield each row's texts in the order of `languages`, as a recipe's test set would have them.

    paths: one file for each language, which may be the same file.
    """
    return (row for row in every_row(paths, languages, keys, "test") if row)


def every_row(
    paths: Sequence[Path],
    languages: Sequence[str],
    keys: Keys,
    split: "Split",
    key: str | None = None,
) -> Iterator[Sequence[str]]:
    """Yield the rows of `read_rows`, and an empty one for each line or record that is no row.

    key: the format, if the first file's suffix does not name it.
    """
    require_extra("readers")
    from cemat.common.settings import parse
    from cemat.common.streams import InputStream
    from cemat.pipeline.cleaning.settings import Limits
    from cemat.pipeline.inputs.reading import Reading, Source
    from cemat.pipeline.inputs.registry import AnyEntry
    from cemat.pipeline.inputs.repair import repaired

    key = key or format_of(paths[0].name) or "parallel"
    files = dict(zip(languages, map(str, paths), strict=True))
    own: dict[str, Any] = {"parallel" if len(files) == 2 else "monolingual": files}
    if key != "parallel":
        own = {key: str(paths[0]), "languages": list(languages)}
    entry = parse(AnyEntry, {"name": paths[0].name, **keys, **own}, "--read-as")
    codes = sorted(entry.codes)
    order = [codes.index(code) for code in entry.codes]
    sides = [paths[entry.codes.index(code)] for code in codes] if key == "parallel" else paths[:1]
    with ExitStack() as stack:
        with explaining_read_errors(" or ".join(map(str, dict.fromkeys(sides)))):
            opened = [stack.enter_context(InputStream.of(p.open("rb")).as_file()) for p in sides]
        source = Source(tuple(map(str, sides)), tuple(codes))
        reading = Reading(source, entry.name, split, Limits(), opened, str.encode)
        # The lines of a test set in SGML or XML are not its rows.
        reading.gaps = gaps = None if format_of(paths[0].name) == "parallel" else list[int]()
        batches = repaired(entry.read(reading), entry.unescape, entry.fix_mojibake)
        if entry.check_content and not missing_modules("pipeline"):
            from cemat.pipeline.inputs.content import look_at_content

            batches = look_at_content(batches, entry, reading)
        for rows in batches:
            for line, *texts in zip(rows.lines, *(rows.texts[n] for n in order), strict=True):
                while gaps and gaps[0] < line:
                    heapq.heappop(gaps)
                    yield ()
                yield tuple(texts)
        yield from [()] * len(gaps or ())
    counts = sum((drops.counts for drops in reading.drops.values()), Counter[str]())
    left_out = (f"{count:,} as {why}" for why, count in counts.items() if why not in _NO_LOSS)
    if listed := ", ".join(left_out):
        reading.warnings.append(f"{reading.name}: rows were left out: {listed}.")
    for message in reading.warnings:
        warnings.warn(message, stacklevel=2)
