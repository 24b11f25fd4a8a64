"""Opening the formats that cannot be read from start to end: zip archives and Parquet."""

import io
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from cemat.common import storage, streams
from cemat.common.errors import CematError
from cemat.common.lines import explaining_read_errors, without_compression
from cemat.pipeline.inputs.reading import Reading, check_expansion
from cemat.pipeline.inputs.signatures import FileKind


@contextmanager
def seekable(reading: Reading, kind: FileKind) -> Iterator[IO[bytes]]:
    """Open a source's file for random access. Only a plain local file needs no temporary copy.

    The copy of a part has just its own blocks and its footer's, each in its place.
    """
    path = reading.source.paths[0]
    if not reading.source.part:
        content = reading.checked_content(0, kind)
        if not storage.is_url(path) and without_compression(path) == path:
            with explaining_read_errors(path):
                file = open(path, "rb")  # noqa: SIM115
            with file:
                yield file
            return
    with tempfile.TemporaryFile() as copy:
        for each in filter(None, (reading, reading.head)):
            if part := each.source.part:
                copy.seek(part.blocks[0].first * streams.BLOCK_BYTES)
            shutil.copyfileobj(each.files[0] if part else content, copy)
        yield copy


@contextmanager
def opened_zip(reading: Reading, kind: FileKind) -> Iterator[tuple[zipfile.ZipFile, IO[bytes]]]:
    """Open a source's zip archive, refusing one that would unpack to far more than text does.

    Yields the archive and its file. The library reads no more of a member than its stated size.
    """
    path = reading.source.paths[0]
    with seekable(reading, kind) as file:
        try:
            with zipfile.ZipFile(file) as archive:
                members = archive.infolist()
                unpacked, packed = sum(m.file_size for m in members), file.seek(0, io.SEEK_END)
                check_expansion(path, unpacked, packed, reading.limits.expansion)
                if any(member.flag_bits & 1 for member in members):
                    raise CematError(f"{path} has a password. Unpack it, and give its files.")
                yield archive, file
        except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
            raise CematError(
                f"{path}: cannot be read ({error}). It may be cut short: fetch it again."
            ) from None
