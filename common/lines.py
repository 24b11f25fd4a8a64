"""Reading users' text files. Only LF ends a line, and the encoding is never guessed."""

import bz2
import codecs
import gzip
import io
import lzma
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath
from typing import IO, Any

import pyarrow as pa

from cemat.common.errors import CematError

# No decoder yields a lone surrogate, so one can stand for bytes that did not decode.
UNDECODABLE = "\udcff"
codecs.register_error("cemat.mark", lambda error: (UNDECODABLE, getattr(error, "end", 0)))

OPENERS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda file: pa.input_stream(file, compression="zstd"),
}
SAVE_AS_UTF8 = "Save it as UTF-8."
_STRAY_CRS = 4
_ENDS_IN_CR = (
    "lines end in CR alone, and only LF ends a line. Save the file with LF or CRLF line ends, "
    "for example with: tr '\\r' '\\n' (no `encoding:` changes them)."
)
_MAX_LINE, _BLOCK = 10_000_000, 2**16
# The limit for files that are read whole: recipes, codes, dictionaries, lists.
_MAX_BYTES = 250_000_000


def without_compression(name: str) -> str:
    """Return a file name without its compression suffix, such as `.gz`."""
    return name.rpartition(".")[0] if PurePath(name).suffix.lower() in OPENERS else name


def decompressed(file: IO[bytes], name: str) -> IO[bytes]:
    """Return a stream of a file's content, decompressed if the suffix of `name` calls for it."""
    opener = OPENERS.get(PurePath(name).suffix.lower())
    stream: IO[bytes] = opener(file) if opener else file
    return stream


def text_stream(stream: IO[bytes], encoding: str) -> io.TextIOWrapper:
    """Wrap a binary stream as text, in which bytes that do not decode become `UNDECODABLE`."""
    return io.TextIOWrapper(stream, encoding, errors="cemat.mark", newline="\n")


def decode_lines(stream: IO[bytes], name: object) -> Iterator[str]:
    """Yield the lines of a UTF-8 stream, without line ends or a byte-order mark."""
    text = text_stream(stream, "utf-8")
    for number, line in enumerate(iter(lambda: text.readline(_MAX_LINE), ""), 1):
        if number == 1:
            check_first_line(line := line.removeprefix("\ufeff"), name, "utf-8", SAVE_AS_UTF8)
        _check_length(line, name, number)
        if "\r" in (stripped := line.rstrip("\r\n")):
            check_line_ends([stripped], number, name)
        if line:
            yield stripped


def _check_length(line: str, name: object, number: int) -> None:
    if len(line) == _MAX_LINE:
        raise CematError(f"{name}:{number}: a line of {_MAX_LINE:,} characters. Split it.")


def check_first_line(line: str, name: object, encoding: str, remedy: str) -> None:
    """Refuse a file whose first line shows it to be gzip, UTF-16, or text with CR line ends."""
    if line.startswith(f"\x1f{UNDECODABLE}\x08"):
        raise CematError(f"{name}:1: this is gzip. End its name in .gz, or unpack it with zcat.")
    mostly_nul = line.count("\0") > max(1, len(line) // 3)
    if mostly_nul or (line.startswith(UNDECODABLE * 2) and "\0" in line):
        raise CematError(f"{name}:1: not {encoding}; its NUL bytes suggest UTF-16. {remedy}")
    if line.strip().count("\r") > _STRAY_CRS * line.count("\n"):
        raise CematError(f"{name}:1: {_ENDS_IN_CR}")


def check_line_ends(lines: Iterable[str], first: int, name: object) -> None:
    """Refuse a line that holds many lines which end in CR. `first` is the first one's number.

    A long file may have a few more stray CRs in a line than a short one.
    """
    for number, line in enumerate(lines, first):
        if "\r" in line and line.strip().count("\r") > _STRAY_CRS + number // 100:
            raise CematError(f"{name}:{number}: {_ENDS_IN_CR}")


@contextmanager
def explaining_read_errors(path: object) -> Iterator[None]:
    """Turn a failure to open or decompress a file into a `CematError`."""
    try:
        yield
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise CematError(f"{path}: {error.strerror or error}. Check the path.") from None
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise CematError(
            f"{path}: cannot be read ({error}). It may be cut short, or not what its suffix "
            "says. Fetch or rename it."
        ) from None


def refuse_undecodable(lines: Iterable[str], name: object, first: int = 1) -> Iterator[str]:
    """Yield the lines, and raise an error at the first one that was not valid UTF-8."""
    for number, line in enumerate(lines, first):
        if UNDECODABLE in line:
            raise CematError(f"{name}:{number}: this line is not UTF-8. {SAVE_AS_UTF8}")
        yield line


def read_stream(file: IO[bytes], path: object, name: str) -> list[str]:
    """Read all the lines of an open UTF-8 file, refusing it if any line does not decode.

    path: what messages call the file.
    name: its file name, whose suffix says how it is compressed.
    """
    with explaining_read_errors(path):
        content = decompressed(file, name).read(_MAX_BYTES + 1)
    if len(content) > _MAX_BYTES:
        raise CematError(f"{path}: holds over {_MAX_BYTES:,} bytes of text. Check the path.")
    return _lines_of(content.decode(errors="cemat.mark"), 1, path)


def _lines_of(text: str, first: int, path: object) -> list[str]:
    """Split and check whole lines of a file, of which `first` is the first one's number."""
    if first == 1:
        text = text.removeprefix("\ufeff")
        check_first_line(text[: text.find("\n") + 1] or text, path, "utf-8", SAVE_AS_UTF8)
    lines = text.removesuffix("\n").split("\n") if text else []
    if "\r" in text:
        lines = [line.rstrip("\r") for line in lines]
        check_line_ends(lines, first, path)
    return list(refuse_undecodable(lines, path, first)) if UNDECODABLE in text else lines


def read_lines(path: Path) -> list[str]:
    """Read all the lines of a local UTF-8 file, which may be compressed."""
    with explaining_read_errors(path), path.open("rb") as file:
        return read_stream(file, path, path.name)


def stream_lines(path: Path) -> Iterator[str]:
    """Yield the lines that `read_lines` would return, from a file of any size."""
    with explaining_read_errors(path), path.open("rb") as file:
        text, first = text_stream(decompressed(file, path.name), "utf-8"), 1
        while block := text.read(_BLOCK):
            lines = _lines_of(block + (rest := text.readline(_MAX_LINE)), first, path)
            first += len(lines)
            _check_length(rest, path, first - 1)
            yield from lines


def without_final_blanks(lines: Iterable[str], blank: str | None = None) -> list[str]:
    """Return the lines without the blank ones at the end.

    blank: the characters that count as blank; by default all whitespace.
    """
    kept = list(lines)
    while kept and not kept[-1].strip(blank):
        kept.pop()
    return kept
