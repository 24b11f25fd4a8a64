"""Reading users' text files. Only LF ends a line, and the encoding is never guessed."""

import bz2
import codecs
import gzip
import io
import lzma
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from cemat.schemas.errors import CematError

# No decoder yields a lone surrogate, so one can stand for bytes that did not decode.
UNDECODABLE = "\udcff"
codecs.register_error("cemat.mark", lambda error: (UNDECODABLE, getattr(error, "end", 0)))

OPENERS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda path: pa.input_stream(path, compression="zstd"),
}
SAVE_AS_UTF8 = "Save it as UTF-8."


def decode_lines(
    stream: IO[bytes], name: object, encoding: str = "utf-8", remedy: str = SAVE_AS_UTF8
) -> Iterator[str]:
    """Lines without their ends or a byte-order mark. Bad bytes become `UNDECODABLE`."""
    text = io.TextIOWrapper(stream, encoding, errors="cemat.mark", newline="\n")
    if first := text.readline().removeprefix("\ufeff"):
        _check_first_line(first, name, encoding, remedy)
        yield first.rstrip("\r\n")
    for line in text:
        yield line.rstrip("\r\n")


def _check_first_line(line: str, name: object, encoding: str, remedy: str) -> None:
    """Refuse the two kinds of file that would decode into nonsense without an error."""
    mostly_nul = line.count("\0") > max(1, len(line) // 3)
    if mostly_nul or (line.startswith(UNDECODABLE * 2) and "\0" in line):
        raise CematError(f"{name}:1: not {encoding}; its NUL bytes suggest UTF-16. {remedy}")
    if line.strip().count("\r") > 4 * line.count("\n"):
        raise CematError(
            f"{name}:1: lines end in CR alone, and only LF ends a line. Save the file with LF or "
            "CRLF line ends, for example with: tr '\\r' '\\n' (no `encoding:` changes them)."
        )


def scan_lines(path: Path, encoding: str = "utf-8", remedy: str = SAVE_AS_UTF8) -> Iterator[str]:
    """`decode_lines` of a file, which is decompressed if its suffix says so."""
    opener = OPENERS.get(path.suffix.lower())
    try:
        with opener(path) if opener else path.open("rb") as stream:
            yield from decode_lines(stream, path, encoding, remedy)
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise CematError(f"{path}: {error.strerror or error}. Check the path.") from None
    except UnicodeError as error:
        raise CematError(f"{path}:1: not {encoding} ({error}). {remedy}") from None
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise CematError(
            f"{path}: cannot be read ({error}). It may be cut short, or not what its suffix "
            "says. Fetch or rename it."
        ) from None


def refuse_undecodable(lines: Iterable[str], name: object) -> Iterator[str]:
    for number, line in enumerate(lines, 1):
        if UNDECODABLE in line:
            raise CematError(f"{name}:{number}: this line is not UTF-8. {SAVE_AS_UTF8}")
        yield line


def read_lines(path: Path) -> Iterator[str]:
    """The lines of a UTF-8 file in which every line matters."""
    return refuse_undecodable(scan_lines(path), path)


def without_final_blanks(lines: Iterable[str]) -> Iterator[str]:
    blanks: list[str] = []
    for line in lines:
        if not line or line.isspace():
            blanks.append(line)
            continue
        if blanks:
            yield from blanks
            blanks.clear()
        yield line
