"""Shards as WebDataset tars. A sample is a block of rows in Arrow, or else one row in JSON."""

import io
import json
import tarfile
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Literal

import pyarrow as pa

from cemat.common.tables import open_table, table_bytes
from cemat.schemas.rows import CONFIDENCES, SCORES, shard_schema

Sample = Literal["block", "pair"]
TAR = ".tar"


def tar_path(path: str) -> str:
    """Return a shard's path with the suffix `.tar`."""
    return str(PurePosixPath(path).with_suffix(TAR))


def tar_bytes(path: str, blocks: Iterable[pa.RecordBatch], sample: Sample) -> bytes:
    """Serialize the blocks of the shard at `path` as a WebDataset tar.

    The same rows give the same bytes. A sample's key has no dot, since WebDataset would cut it
    there.
    """
    prefix = "_".join(PurePosixPath(path).with_suffix("").parts).replace(".", "_")
    sink = io.BytesIO()
    with tarfile.open(fileobj=sink, mode="w") as tar:
        for number, (suffix, content) in enumerate(_members(blocks, sample)):
            member = tarfile.TarInfo(f"{prefix}-{number:05d}.{suffix}")
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return sink.getvalue()


def _members(blocks: Iterable[pa.RecordBatch], sample: Sample) -> Iterator[tuple[str, bytes]]:
    for block in blocks:
        if sample == "block":
            # A slice would be written with some bytes of the rows after it.
            yield "arrow", table_bytes(pa.table(pa.concat_batches([block])), "zstd")
        else:
            rows = (
                json.dumps(r, ensure_ascii=False, separators=(",", ":")) for r in block.to_pylist()
            )
            yield from (("json", row.encode()) for row in rows)


@lru_cache(maxsize=2**12)
def _block_offsets(path: Path, checksum: str, block_rows: int) -> list[int]:
    with tarfile.open(path, "r:") as tar:
        members = tar.getmembers()
    is_by_row = any(member.name.endswith(".json") for member in members)
    return [member.offset for member in members[:: block_rows if is_by_row else 1]]


def read_tar_block(
    path: Path, checksum: str, number: int, block_rows: int, sides: int, keep_text: bool
) -> pa.RecordBatch:
    """Read one block of rows from a tar.

    Reading starts at the block's own offset, so blocks are as quick to read in any order.
    """
    with path.open("rb") as file:
        file.seek(_block_offsets(path, checksum, block_rows)[number])
        rows = []
        with tarfile.open(fileobj=file, mode="r:") as tar:
            for member in islice(tar, block_rows):
                content = (tar.extractfile(member) or io.BytesIO()).read()
                if member.name.endswith(".arrow"):
                    return open_table(content).get_batch(0)
                rows.append(json.loads(content))
    schema = shard_schema(
        sides,
        keep_text,
        "src_subword_spans" in rows[0],
        CONFIDENCES in rows[0],
        [*rows[0].get(SCORES, ())],
    )
    return pa.RecordBatch.from_pylist(rows, schema)
