"""Exporting Marian's lexical shortlist: the likeliest target pieces for each source piece."""

from collections import defaultdict
from pathlib import Path

import numpy as np
import pyarrow as pa

from cemat.common.errors import CematError
from cemat.common.ragged import Ragged
from cemat.schemas.pairs import pair_name
from cemat.schemas.shards import ShardFolder
from cemat.shards.exports.columns import both_directions, export_blocks, link_pairs
from cemat.shards.exports.marian import marian_names
from cemat.shards.selection import Selected

MOST_PER_PIECE = 100
_PARTS_AT_ONCE = 100


def write_shortlist(shards: ShardFolder, corpora: list[Selected], folder: Path) -> None:
    """Write `lex.xx-yy` for both directions of each pair, from the training data's links."""
    train = [each for each in corpora if each.corpus.split == "train"]
    counted: defaultdict[str, list[pa.Table]] = defaultdict(list)
    for part in export_blocks(shards, train):
        for way in both_directions(part, train):
            parts = counted[pair_name(way.languages)]
            parts.append(linked_pieces(way.block))
            if len(parts) > _PARTS_AT_ONCE:
                parts[:] = [_added(parts)]
    if not any(len(part) for parts in counted.values() for part in parts):
        raise CematError(
            "A shortlist is made from the links of training pairs, and none is selected. Check "
            "--split and --min-confidence, or prepare with `alignment: {statistical: true}`."
        )
    names = marian_names(shards)
    for pair, parts in counted.items():
        with (folder / f"lex.{pair}").open("w", encoding="utf-8", newline="\n") as file:
            for source, target, probability in likeliest(_added(parts)):
                file.write(f"{names[target]} {names[source]} {probability:.7f}\n")


def linked_pieces(block: pa.RecordBatch) -> pa.Table:
    """Count how often each source id is linked to each target id in a block."""
    pairs = link_pairs(block, "subword")
    sides = (Ragged.from_arrow(block[f"{side}_ids"]) for side in ("src", "tgt"))
    ends = zip(sides, pairs.values.T, strict=True)
    source, target = (ids.values[ids.offsets[pairs.rows] + places] for ids, places in ends)
    ones = np.ones(len(source), np.int64)
    return _added([pa.table({"source": source, "target": target, "count": ones})])


def _added(parts: list[pa.Table]) -> pa.Table:
    sums = pa.concat_tables(parts).group_by(["source", "target"]).aggregate([("count", "sum")])
    return sums.rename_columns({"count_sum": "count"})


def likeliest(counts: pa.Table) -> list[tuple[int, int, float]]:
    """List each source id's likeliest target ids, with p(target | source)."""
    source, target, count = (counts[name].to_numpy() for name in ("source", "target", "count"))
    order = np.lexsort((target, -count, source))
    ranks = np.arange(len(order)) - source[order].searchsorted(source[order])
    kept = order[ranks < MOST_PER_PIECE]
    shares = count[kept] / np.bincount(source, count)[source[kept]]
    return list(zip(source[kept].tolist(), target[kept].tolist(), shares.tolist(), strict=True))
