"""Opening a folder of shards. The unit of reading is the block: one Arrow record batch."""

import json
import tarfile
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa

from cemat.schemas.errors import CematError
from cemat.schemas.lexicon import Lexicon
from cemat.schemas.lines import read_lines
from cemat.schemas.manifest import DROPPED_FILE, MANIFEST_FILE, Corpus, Manifest, Shard, Split
from cemat.schemas.rows import shard_schema
from cemat.schemas.tables import open_table
from cemat.schemas.tars import TAR, read_tar_block
from cemat.schemas.text_setup import check_vocabulary
from cemat.schemas.vocabulary import Vocabulary


class UnreadableError(CematError):
    pass


class Shards:
    """`name` is what messages call them."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.name = folder, str(folder)
        self.manifest = Manifest.load(folder)

    def file(self, name: str) -> Path:
        """Where a file of the manifest can be read."""
        return self.folder / name

    def prefetch(self, shards: Iterable[Shard]) -> None:
        """These will be read next. Local files need nothing."""

    @cached_property
    def vocabulary(self) -> Vocabulary:
        check_vocabulary(self.folder, self.manifest.vocabulary, self.folder / MANIFEST_FILE)
        return Vocabulary.load(self.folder)

    @cached_property
    def lexicon(self) -> Lexicon:
        return Lexicon.load(self.folder)

    def dropped_samples(self) -> list[dict[str, Any]]:
        if DROPPED_FILE not in self.manifest.assets:
            raise CematError(f"{self.name} has no samples of dropped rows. Prepare it again.")
        try:
            return [json.loads(line) for line in read_lines(self.folder / DROPPED_FILE)]
        except ValueError:
            raise CematError(
                f"{self.folder / DROPPED_FILE} is damaged. Prepare it again."
            ) from None

    def corpora(self, split: Split) -> list[Corpus]:
        return [c for c in self.manifest.corpora if c.split == split and c.shards]

    def block_count(self, shard: Shard) -> int:
        return -(-shard.rows // self.manifest.block_rows)

    def block(self, shard: Shard, number: int) -> pa.RecordBatch:
        path, manifest = self.file(shard.path), self.manifest
        try:
            if path.suffix == TAR:
                schema = shard_schema(len(shard.sides), manifest.keep_text)
                block = read_tar_block(path, shard.sha256, number, manifest.block_rows, schema)
            else:
                with pa.OSFile(str(path)) as file:
                    block = open_table(file).get_batch(number)
            if len(block) != min(manifest.block_rows, shard.rows - number * manifest.block_rows):
                raise ValueError("its rows are not the manifest's")
            return block
        except (OSError, ValueError, LookupError, pa.ArrowException, tarfile.TarError) as error:
            raise UnreadableError(
                f"{path} cannot be read ({error}). `cemat shards verify` lists the damaged "
                "files; copy or prepare them again."
            ) from None

    def blocks(self, *shards: Shard) -> Iterator[pa.RecordBatch]:
        for shard in shards:
            for number in range(self.block_count(shard)):
                yield self.block(shard, number)
