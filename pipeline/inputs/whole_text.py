"""Reading a small file whole, for the formats in which no line can be dropped alone."""

from typing import IO

from cemat.common.errors import CematError
from cemat.common.lines import UNDECODABLE, check_first_line, explaining_read_errors
from cemat.pipeline.inputs.signatures import HEAD_BYTES, FileKind, kind_of, wrong_kind_error

_MAX_BYTES = 2**27
_REMEDY = (
    "Set `encoding:` on the corpus to the file's real encoding (such as cp1252 or utf-16; on a "
    "command, --read-as 'encoding: cp1252'), or convert the file."
)


def whole_content(stream: IO[bytes], path: str, declared: FileKind) -> bytes:
    """Return a stream's bytes, unless they are too many, or plainly of another kind of file."""
    with explaining_read_errors(path):
        content = stream.read(_MAX_BYTES + 1)
    if (found := kind_of(content[:HEAD_BYTES])) not in (declared, FileKind.TEXT):
        raise wrong_kind_error(found, declared, path)
    if len(content) > _MAX_BYTES:
        raise CematError(f"{path}: holds over {_MAX_BYTES:,} bytes. Split it into several files.")
    return content


def decoded(content: bytes, path: str, encoding: str) -> str:
    """Return a file's text, with LF line ends and no byte-order mark. All of it must decode."""
    text = content.decode(encoding, "cemat.mark").removeprefix("\ufeff").replace("\r\n", "\n")
    check_first_line(text[: text.find("\n") + 1] or text, path, encoding, _REMEDY)
    if (place := text.find(UNDECODABLE)) >= 0:
        line = text.count("\n", 0, place) + 1
        raise CematError(f"{path}:{line}: not valid {encoding}. {_REMEDY}")
    return text
