"""Opening a folder of shards. The unit of reading is the block: one Arrow record batch."""

import json
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa

from cemat.schemas.errors import CematError
from cemat.schemas.lexicon import Lexicon
from cemat.schemas.lines import read_lines
from cemat.schemas.manifest import DROPPED_FILE, MANIFEST_FILE, Corpus, Manifest, Shard, Split
from cemat.schemas.text_setup import check_vocabulary
from cemat.schemas.vocabulary import Vocabulary


class Shards:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.manifest = Manifest.load(folder)

    @cached_property
    def vocabulary(self) -> Vocabulary:
        check_vocabulary(self.folder, self.manifest.vocabulary, self.folder / MANIFEST_FILE)
        return Vocabulary.load(self.folder)

    @cached_property
    def lexicon(self) -> Lexicon:
        return Lexicon.load(self.folder)

    def dropped_samples(self) -> list[dict[str, Any]]:
        if DROPPED_FILE not in self.manifest.assets:
            raise CematError(f"{self.folder} has no samples of dropped rows. Prepare it again.")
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
        path = self.folder / shard.path
        try:
            with pa.OSFile(str(path)) as file:
                options = pa.ipc.IpcReadOptions(use_threads=False)
                return pa.ipc.open_file(file, options=options).get_batch(number)
        except (OSError, ValueError, pa.ArrowException) as error:
            raise CematError(
                f"{path} cannot be read ({error}). `cemat shards verify` lists the damaged "
                "files; copy or prepare them again."
            ) from None

    def blocks(self, *shards: Shard) -> Iterator[pa.RecordBatch]:
        for shard in shards:
            for number in range(self.block_count(shard)):
                yield self.block(shard, number)
