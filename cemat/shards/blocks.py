"""Reading shards one file at a time and with no cache, for the workers of a Beam pipeline."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from cemat.common import storage
from cemat.schemas.manifest import Shard
from cemat.schemas.rows import swap_sides
from cemat.schemas.shards import blocks_in
from cemat.shards.remote import load_shards
from cemat.shards.selection import check_split, select


@dataclass(frozen=True, slots=True)
class ShardFile:
    """All that it takes to read one shard, and whether its sides are to be swapped."""

    folder: str
    shard: Shard
    block_rows: int
    keep_text: bool
    swap: bool


def shard_files(folder: str, split: str, pairs: str | Sequence[str]) -> list[ShardFile]:
    """List the shards of a split, in the given directions and languages or else in all."""
    check_split(split)
    shards = load_shards(folder)
    manifest = shards.manifest
    return [
        ShardFile(folder, shard, manifest.block_rows, manifest.keep_text, chosen.swap)
        for chosen in select(shards, split, pairs)
        for shard in chosen.corpus.shards
    ]


def read_blocks(file: ShardFile) -> Iterator[pa.RecordBatch]:
    """Yield a shard's blocks, once its checksum is found right."""
    content = storage.read_bytes(address := storage.join(file.folder, file.shard.path))
    for block in blocks_in(content, address, file.shard, file.block_rows, file.keep_text):
        yield swap_sides(block) if file.swap else block
