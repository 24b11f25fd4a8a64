"""Exporting some or all of the shards as a set of their own, in Arrow files or in tars."""

import json
from dataclasses import replace
from pathlib import Path, PurePosixPath

import pyarrow as pa

from cemat.common.files import digest, write_bytes
from cemat.common.tables import table_bytes
from cemat.schemas.manifest import DROPPED_FILE, MANIFEST_FILE, Shard
from cemat.schemas.shards import ShardFolder
from cemat.schemas.tars import Sample, tar_bytes, tar_path
from cemat.shards.selection import Selected


def write_shards(
    shards: ShardFolder, corpora: list[Selected], folder: Path, sample: Sample | None
) -> None:
    """Write the corpora as a new folder of shards, with its own manifest and assets.

    With a `sample` the shards are tars, and otherwise Arrow files. A pair keeps its alphabetical
    order.
    """
    manifest = shards.manifest

    def converted(shard: Shard) -> Shard:
        if sample:
            path = tar_path(shard.path)
            content = tar_bytes(shard.path, shards.blocks(shard), sample)
        else:
            path = str(PurePosixPath(shard.path).with_suffix(".arrow"))
            table = pa.Table.from_batches(shards.blocks(shard))
            content = table_bytes(table, "zstd", manifest.block_rows)
        write_bytes(folder / path, content)
        return replace(shard, path=path, sha256=digest(content), copies={})

    chosen = {id(each.corpus) for each in corpora}
    is_whole = all(id(corpus) in chosen for corpus in manifest.corpora if corpus.shards)
    kept = tuple(
        replace(corpus, shards=tuple(map(converted, corpus.shards)))
        for corpus in manifest.corpora
        if is_whole or id(corpus) in chosen
    )
    assets = {name: shards.asset(name).read_bytes() for name in manifest.small_assets}
    if DROPPED_FILE in assets:
        own = {(corpus.name, corpus.split, corpus.pair) for corpus in kept}
        assets[DROPPED_FILE] = "".join(
            json.dumps(row, ensure_ascii=False) + "\n"
            for row in shards.dropped_samples()
            if (row["corpus"], row["split"], row["pair"]) in own
        ).encode(errors="backslashreplace")
    for name, content in assets.items():
        write_bytes(folder / name, content)
    checksums = {name: digest(content) for name, content in assets.items()}
    labels = tuple(f"{corpus.name} ({corpus.split}, {corpus.pair})" for corpus in kept)
    warnings = tuple(each for each in manifest.warnings if is_whole or each.startswith(labels))
    manifest = replace(manifest, corpora=kept, assets=checksums, warnings=warnings)
    write_bytes(folder / MANIFEST_FILE, manifest.to_bytes())
