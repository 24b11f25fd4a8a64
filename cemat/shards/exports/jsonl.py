"""Exporting shards as JSON Lines of raw text, with links as character offsets."""

import json
from pathlib import Path

import pyarrow as pa

from cemat.schemas.rows import CONFIDENCES, SCORES
from cemat.schemas.shards import ShardFolder
from cemat.shards.exports.annotations import Annotations, Annotator
from cemat.shards.exports.columns import append_lines, export_blocks
from cemat.shards.selection import Selected

# JSON allows these in a string, but `str.splitlines` and some readers end a line at them.
_LINE_BREAKS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}


def write_jsonl(
    shards: ShardFolder, corpora: list[Selected], folder: Path, wanted: Annotations
) -> None:
    """Write a file for each split and pair, with one JSON object for each row."""
    annotate = Annotator(shards, wanted)
    for part in export_blocks(shards, corpora):
        names = [f"{side}_{name}" for side, _ in part.sides for name in ("lang", "text")]
        extra = [name for name in (CONFIDENCES, SCORES) if name in part.block.column_names]
        columns = {name: part.block[name] for name in (*names, "corpus", "file", "line", *extra)}
        lines = [
            json.dumps(record, ensure_ascii=False).translate(_LINE_BREAKS)
            for record in pa.record_batch(columns | annotate(part)).to_pylist()
        ]
        append_lines(folder / f"{part.split}.{'-'.join(part.languages)}.jsonl", pa.array(lines))
