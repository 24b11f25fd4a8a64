"""Cutting text into chunks, so that memory stays flat and a pipe is answered soon."""

import io
import select
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from cemat.common.errors import CematError
from cemat.common.lines import decode_lines

T = TypeVar("T")

# A chunk is large enough for its lines to be batched by similar length.
_CHUNK_LINES, _CHUNK_CHARACTERS = 2_000, 1_000_000
_PATIENCE_SECONDS = 0.05


def chunks(
    lines: Iterable[T],
    is_pause: Callable[[], bool] = lambda: False,
    length: Callable[[Any], int] = len,
    scale: int = 1,
) -> Iterator[list[T]]:
    """Group lines into chunks of bounded size, ending one early whenever `is_pause()` is True.

    length: gives a line's characters.
    scale: how many times the usual size a chunk may have.
    """
    chunk: list[T] = []
    characters, most_lines, most_characters = 0, scale * _CHUNK_LINES, scale * _CHUNK_CHARACTERS
    try:
        for line in lines:
            characters += length(line)
            chunk.append(line)
            if is_pause() or len(chunk) == most_lines or characters > most_characters:
                yield chunk
                chunk, characters = [], 0
    except CematError:
        yield from filter(None, [chunk])  # The lines before a bad one are still answered.
        raise
    yield from filter(None, [chunk])


class _Watched(io.BufferedIOBase):
    """A stream that counts the whole lines which were read from it and are still to be used."""

    def __init__(self, stream: io.BufferedIOBase) -> None:
        self._stream, self._unused, self._waited = stream, 0, 0.0

    def readable(self) -> bool:
        return True

    def read1(self, size: int = -1) -> bytes:
        data = self._stream.read1(size)
        self._unused += data.count(b"\n")
        return data

    def is_pause(self) -> bool:
        """Say whether the chunk has waited long enough for more input. Call it once per line."""
        self._unused -= 1
        if self._unused > 0 or self._stream.seekable():
            return False
        started = time.monotonic()
        select.select([self._stream], [], [], _PATIENCE_SECONDS - self._waited)
        self._waited += time.monotonic() - started
        if is_over := self._waited >= _PATIENCE_SECONDS:
            self._waited = 0
        return is_over


def stream_chunks(stream: Any, name: object, scale: int = 1) -> Iterator[list[str]]:
    """Read a binary stream as chunks of lines. A chunk also ends where the writer pauses.

    Bytes that are not UTF-8 become `UNDECODABLE`.
    """
    watched: Any = _Watched(stream)
    return chunks(decode_lines(watched, name), watched.is_pause, scale=scale)
