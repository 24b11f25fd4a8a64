"""Opening a folder of shards. The unit of reading is the block: one Arrow record batch."""

import gzip
import json
import tarfile
import tempfile
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa

from cemat.common.errors import CematError
from cemat.common.files import checksum, digest
from cemat.common.lines import read_lines
from cemat.common.tables import open_table
from cemat.schemas.lexicon import LEXICON_FILE, Lexicon
from cemat.schemas.manifest import (
    DROPPED_FILE,
    DROPPED_ROWS,
    MANIFEST_FILE,
    Corpus,
    Manifest,
    Shard,
    Split,
    as_shown,
)
from cemat.schemas.tars import TAR, read_tar_block
from cemat.schemas.text_setup import TOKENIZERS_FILE, check_vocabulary, subword_file, text_files
from cemat.schemas.vocabulary import Vocabulary


class UnreadableError(CematError):
    """A shard or an asset is missing or damaged."""


def _unreadable(path: Path, error: Exception) -> UnreadableError:
    return UnreadableError(
        f"{path} cannot be read ({error}). `cemat shards verify` lists the damaged files; copy or "
        "prepare them again."
    )


def read_block(
    path: Path, shard: Shard, number: int, block_rows: int, keep_text: bool
) -> pa.RecordBatch:
    """Read one block of a shard's file, which is in Arrow's format or a tar."""
    try:
        if path.suffix == TAR:
            sides = len(shard.sides)
            block = read_tar_block(path, shard.sha256, number, block_rows, sides, keep_text)
        else:
            with pa.OSFile(str(path)) as file:
                block = open_table(file).get_batch(number)
        if len(block) != min(block_rows, shard.rows - number * block_rows):
            raise ValueError("its rows are not the manifest's")
        return block
    except (OSError, ValueError, LookupError, pa.ArrowException, tarfile.TarError) as error:
        raise _unreadable(path, error) from None


def check_content(content: bytes, expected: str, address: str) -> None:
    """Refuse the content of a file at `address` unless it has the manifest's checksum."""
    if digest(content) != expected:
        raise CematError(
            f"{address}: its checksum is not the manifest's. Copy or prepare it again."
        )


def blocks_in(
    content: bytes, address: str, shard: Shard, block_rows: int, keep_text: bool
) -> Iterator[pa.RecordBatch]:
    """Yield the blocks in the content of a shard's file, once its checksum is found right."""
    check_content(content, shard.sha256, address)
    with tempfile.NamedTemporaryFile(suffix=Path(shard.path).suffix) as copy:
        (path := Path(copy.name)).write_bytes(content)
        for number in range(-(-shard.rows // block_rows)):
            yield read_block(path, shard, number, block_rows, keep_text)


class ShardFolder:
    """A folder of shards, whose files are checked against the manifest as they are read.

    `name` is what messages call the folder.
    """

    def __init__(self, folder: Path) -> None:
        self.folder, self.name = folder, str(folder)
        self.manifest = Manifest.load(folder)
        self._verified: dict[str, tuple[int, int]] = {}

    def file(self, name: str) -> Path:
        """Return the local path of a file that the manifest lists."""
        return self.folder / name

    def checked(self, name: str, expected: str) -> Path:
        """Return the local path of a file, after checking that its checksum is `expected`.

        The file is hashed at its first use, and again only if its size or time has changed.
        """
        path = self.file(name)
        try:
            stamp = (details := path.stat()).st_mtime_ns, details.st_size
            if self._verified.get(name) != stamp and checksum(path) != expected:
                raise ValueError("its checksum is not the manifest's")
        except (OSError, ValueError) as error:
            raise _unreadable(path, error) from None
        self._verified[name] = stamp
        return path

    def asset(self, name: str) -> Path:
        """Return the local path of an asset, after checking its checksum."""
        return self.checked(name, self.manifest.assets[name])

    @cached_property
    def text_folder(self) -> Path:
        """The folder with the files that turn text into ids, once those are checked."""
        for name in text_files(self.asset(TOKENIZERS_FILE).parent):
            self.asset(name)
        return self.folder

    @property
    def subword_file(self) -> Path:
        """The file of the subword model, such as BPE's codes, once it is checked."""
        return subword_file(self.text_folder)

    def prefetch(self, shards: Iterable[Shard]) -> None:
        """Fetch the shards that will be read next. For a local folder this does nothing."""

    @cached_property
    def vocabulary(self) -> Vocabulary:
        self.asset(TOKENIZERS_FILE)
        check_vocabulary(self.folder, self.manifest.vocabulary, self.folder / MANIFEST_FILE)
        return Vocabulary.load(self.folder)

    @cached_property
    def lexicon(self) -> Lexicon:
        return Lexicon.load(self.asset(LEXICON_FILE).parent)

    def dropped_samples(self) -> list[dict[str, Any]]:
        if DROPPED_FILE not in self.manifest.assets:
            raise CematError(f"{self.name} has no samples of dropped rows. Prepare it again.")
        return list(map(self._dropped_row, read_lines(self.asset(DROPPED_FILE))))

    def _dropped_row(self, line: str | bytes) -> dict[str, Any]:
        return as_shown(json.loads(line), self.manifest.keep_text)

    def dropped_rows(self) -> Iterator[dict[str, Any]]:
        """Yield every dropped row, which the shards have if their recipe asked for that."""
        names = [name for name in self.manifest.assets if name.startswith(DROPPED_ROWS)]
        if not names and any(corpus.dropped for corpus in self.manifest.corpora):
            raise CematError(
                f"{self.name} has only samples of its dropped rows. All are in the shards that "
                "`cemat prepare` writes with `cleaning: {keep_dropped: true}`, but in no export."
            )
        for name in names:
            with gzip.open(self.asset(name)) as file:
                yield from map(self._dropped_row, file)

    @property
    def has_links(self) -> bool:
        """Whether any training pair has a link."""
        return any(shard.links for corpus in self.corpora("train") for shard in corpus.shards)

    def corpora(self, split: Split) -> list[Corpus]:
        """List the corpora of a split that have any shards."""
        return [c for c in self.manifest.corpora if c.split == split and c.shards]

    def block_count(self, shard: Shard) -> int:
        return -(-shard.rows // self.manifest.block_rows)

    def block(self, shard: Shard, number: int) -> pa.RecordBatch:
        """Read one block of a shard, once its file is checked."""
        path, manifest = self.checked(shard.path, shard.sha256), self.manifest
        return read_block(path, shard, number, manifest.block_rows, manifest.keep_text)

    def blocks(self, *shards: Shard) -> Iterator[pa.RecordBatch]:
        for shard in shards:
            for number in range(self.block_count(shard)):
                yield self.block(shard, number)
