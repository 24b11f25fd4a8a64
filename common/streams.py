"""Reading an input as a stream, and making sure that what arrived is the file that was meant.

No input is copied to the disk. So a transfer can turn out to be wrong only after some of it has
been used, and `until_intact` then starts the work again.
"""

import hashlib
import io
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from typing import IO, Any, Self, TypeVar

import xxhash

from cemat.common import storage, web
from cemat.common.errors import CematError
from cemat.common.retries import TransferError, pause, with_retries

T = TypeVar("T")
Pieces = Generator[bytes, None, None]

_ATTEMPTS = 5
_LOCAL_PIECE, _BUCKET_PIECE = 2**20, 2**24
# A file that is read in parts has a hash for each block of this many bytes.
BLOCK_BYTES = 2**21


class InputStream(io.RawIOBase):
    """A file that can be read once, from pieces that raise an error if they prove to be wrong.

    is_vouched_for: the pieces that were read so far can be taken for the file's own.
    """

    def __init__(self, pieces: Pieces, is_vouched_for: Callable[[], bool] = lambda: True) -> None:
        self._pieces, self.is_vouched_for = pieces, is_vouched_for
        self._rest, self._position = memoryview(b""), 0
        self.failure: CematError | None = None

    @classmethod
    def of(cls, file: IO[bytes]) -> Self:
        """Wrap an open file, which may be a pipe, and close it at the end."""

        def pieces() -> Pieces:
            with file:
                yield from iter(lambda: file.read(_LOCAL_PIECE), b"")

        return cls(pieces())

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(self._next_piece())
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        self._position += size
        return size

    def _next_piece(self) -> bytes:
        if self.failure:
            raise self.failure
        try:
            return next(self._pieces, b"")
        except CematError as error:
            self.failure = error
            raise

    def read_to_end(self) -> None:
        """Read and discard the rest, so that the checks at the end of the file are made."""
        while self._next_piece():
            pass

    @contextmanager
    def as_file(self) -> Iterator[IO[bytes]]:
        """Yield the stream with a buffer. A reader that closes it still leaves `read_to_end`."""
        with closing(self._pieces):
            yield io.BufferedReader(self)


@contextmanager
def verified(streams: Sequence[InputStream], whole: bool = True) -> Iterator[Sequence[IO[bytes]]]:
    """Yield the streams as files, and raise `TransferError` at the end if one was not intact.

    That error takes the place of a reader's, which may only have tripped over an error page.

    whole: also check what the reader left unread.
    """
    with ExitStack() as stack:
        try:
            yield [stack.enter_context(stream.as_file()) for stream in streams]
        except Exception:
            for stream in streams:
                if stream.failure or not stream.is_vouched_for():
                    stream.read_to_end()
            raise
        for stream in streams if whole else ():
            stream.read_to_end()


def until_intact(work: Callable[[], T]) -> T:
    """Call `work` until it ends without a `TransferError`, a few times at most."""
    for attempt in range(1, _ATTEMPTS):
        try:
            return work()
        except TransferError:
            pause(attempt)
    return work()


def read_intact(path: str) -> bytes:
    """Read a whole small file. One from a web server is checked against its size."""

    def read() -> bytes:
        with verified([open_input(path)]) as (file,):
            return file.read()

    return until_intact(read) if storage.is_web(path) else storage.read_bytes(path)


def open_input(path: str, details: dict[str, Any] | None = None) -> InputStream:
    """Open a file by its path or URL. A remote one must stay as `storage.describe` found it."""
    if not storage.is_url(path):
        return open_local(path)
    details = details or storage.describe(path)
    if not storage.is_web(path):
        return InputStream(_bucket_pieces(path, details))
    download = _Download(path, details)
    return InputStream(download.pieces(), lambda: download.has_length or details["size"] is None)


@with_retries
def content_hash(path: str) -> str:
    """Hash a local file."""
    with open(path, "rb") as file:
        found: str = hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()
    return found


def open_local(path: str, expected: str | None = None) -> InputStream:
    """Open a local file, which must have the `content_hash` that is `expected`, if any."""

    def pieces() -> Pieces:
        seen, position = xxhash.xxh3_128(), 0
        while piece := storage.read_range(path, position, position + _LOCAL_PIECE):
            seen.update(piece)
            position += len(piece)
            yield piece
        if expected not in (None, seen.hexdigest()):
            raise changed_error(path)

    return InputStream(pieces(), lambda: expected is None)


def blocks(path: str, first: int, count: int) -> Iterator[bytes]:
    """Yield `count` blocks of a local file or an object in a bucket, from the block `first` on."""
    step = max(1, _BUCKET_PIECE // BLOCK_BYTES)
    for start in range(first, first + count, step):
        number = min(step, first + count - start)
        data = storage.read_range(path, start * BLOCK_BYTES, (start + number) * BLOCK_BYTES)
        yield from (data[i * BLOCK_BYTES : (i + 1) * BLOCK_BYTES] for i in range(number))


def block_hash(block: bytes) -> str:
    """Hash one block of a file."""
    return xxhash.xxh3_64_hexdigest(block)


def open_blocks(path: str, first: int, hashes: Sequence[str]) -> InputStream:
    """Open a run of a file's blocks, each of which must have its `block_hash`."""

    def pieces() -> Pieces:
        for block, expected in zip(blocks(path, first, len(hashes)), hashes, strict=True):
            if block_hash(block) != expected:
                raise changed_error(path)
            yield block

    return InputStream(pieces())


def changed_error(path: str) -> TransferError:
    """Make the error for a file that is no longer as the job first found it."""
    return TransferError(
        f"{path} changed while it was read. Wait until it is written, and run the same command "
        "again."
    )


def _bucket_pieces(url: str, details: dict[str, Any]) -> Pieces:
    for start in range(0, size := details["size"], _BUCKET_PIECE):
        piece = storage.read_range(url, start, end := min(start + _BUCKET_PIECE, size))
        if len(piece) != end - start:
            raise changed_error(url)
        yield piece
    if storage.version_of(storage.describe(url)) != storage.version_of(details):
        raise changed_error(url)


class _Download:
    """A download from a web server, which is resumed where the server allows it.

    has_length: the server's answer announced the right length, so it is no error page.
    """

    def __init__(self, url: str, details: dict[str, Any]) -> None:
        self._url, self._details, self._size = url, details, details["size"]
        self._received, self.has_length = 0, False

    def pieces(self) -> Pieces:
        from aiohttp import ClientError

        while True:
            start = self._received
            with closing(self._request()) as response:
                try:
                    yield from self._counted(response.pieces())
                    return
                except (ClientError, TimeoutError):
                    takes_ranges = start or response.headers.get("Accept-Ranges") == "bytes"
                    if not (takes_ranges and self.has_length and self._received > start):
                        raise self._wrong("the connection broke") from None

    def _counted(self, pieces: Iterator[bytes]) -> Iterator[bytes]:
        for piece in pieces:
            self._received += len(piece)
            if self._size is not None and self._received > self._size:
                break
            yield piece
        if self._size not in (None, self._received):
            raise self._wrong(f"the server sent {self._received:,} bytes of {self._size:,}")

    def _request(self) -> web.Response:
        """Ask for the rest of the file, and refuse an answer that is for anything else."""
        headers = {"Range": f"bytes={self._received}-"} if self._received else {}
        response = with_retries(lambda url: web.Response("GET", url, headers))(self._url)
        stamp = next((key for key in web.STAMPS if key in self._details), "")
        if stamp in response.headers and response.headers[stamp] != self._details[stamp]:
            response.close()
            raise changed_error(self._url)
        self.has_length = None not in (self._size, response.length)
        if (self._received and response.status != 206) or (
            self.has_length and response.length != self._size - self._received
        ):
            response.close()
            raise self._wrong(f"the server offered something other than its {self._size:,} bytes")
        return response

    def _wrong(self, cause: str) -> TransferError:
        return TransferError(
            f"{self._url}: the download failed each time, at last because {cause}. Check the "
            "network, and run the same command again."
        )
