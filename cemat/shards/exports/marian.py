"""Exporting shards as Marian's vocabulary, training text and guided alignment."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable
from operator import eq
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import yaml

from cemat.common.errors import CematError, require_extra
from cemat.common.ragged import Ragged
from cemat.schemas.pairs import pair_name
from cemat.schemas.shards import ShardFolder
from cemat.shards.exports.columns import (
    Speller,
    append_lines,
    both_directions,
    export_blocks,
    link_pairs,
    pharaoh,
    spaced,
    symbol_names,
)
from cemat.shards.selection import Selected

SENTENCEPIECE_FILE = "vocab.spm"
MOST_PER_PIECE = 100
_PARTS_AT_ONCE = 100


def write_marian(shards: ShardFolder, corpora: list[Selected], folder: Path) -> None:
    """Write Marian's vocabulary, its training text, and links over the text's pieces."""
    if (model := _usable_model(shards)) is None:
        _write_pieces(shards, corpora, folder)
    else:
        _write_raw(shards, corpora, folder, model.encode)


def marian_names(shards: ShardFolder) -> list[str]:
    """Return the name of each id in the vocabulary that `write_marian` writes."""
    names, model = symbol_names(shards.vocabulary), _usable_model(shards)
    own = [] if model is None else model.id_to_piece(list(range(model.get_piece_size())))
    return [*own, *names[len(own) :]]


def _usable_model(shards: ShardFolder) -> Any:
    """Load the shards' SentencePiece model, if they have one that Marian can use."""
    if shards.subword_file.name != "sentencepiece.model":
        return None
    require_extra("text")
    from sentencepiece import SentencePieceProcessor

    model = SentencePieceProcessor(model_proto=shards.subword_file.read_bytes())
    # Marian ends each sentence with the model's own end mark.
    return model if model.eos_id() >= 0 else None


def _write_raw(
    shards: ShardFolder,
    corpora: list[Selected],
    folder: Path,
    encode: Callable[[list[str]], list[list[int]]],
) -> None:
    """Write the SentencePiece model, and raw text that Marian cuts with it.

    A row loses its links if the library cuts it into other pieces than the shards have, as it does
    with a literal `▁`.
    """
    (folder / SENTENCEPIECE_FILE).write_bytes(shards.subword_file.read_bytes())
    speller = Speller(shards)
    for part in export_blocks(shards, corpora):
        is_same = np.ones(len(part.block), bool)
        for side, language in part.sides:
            lines = list(map(_as_encoded, speller.lines(part.block, side).to_pylist()))
            append_lines(folder / f"{part.prefix}.{language}", pa.array(lines, pa.string()))
            is_same &= np.array(list(map(eq, encode(lines), part.block[f"{side}_ids"].to_pylist())))
        for way in both_directions(part, corpora):
            pairs = link_pairs(way.block, "subword")
            append_lines(folder / f"{way.prefix}.align", pharaoh(pairs.filter(is_same[pairs.rows])))


def _as_encoded(line: str) -> str:
    """Return a line as `prepare` gave it to SentencePiece: in NFC, without control characters."""
    return unicodedata.normalize("NFC", re.sub("[\0-\x1f\x7f-\x9f]", " ", line))


def _write_pieces(shards: ShardFolder, corpora: list[Selected], folder: Path) -> None:
    """Write `vocab.yml`, the subword model, and text that is already cut."""
    names = symbol_names(shards.vocabulary)
    (folder / "vocab.yml").write_text("".join(map(_entry, names, range(len(names)))), "utf-8")
    (folder / shards.subword_file.name).write_bytes(shards.subword_file.read_bytes())
    symbols = pa.array(names)
    for part in export_blocks(shards, corpora):
        for side, language in part.sides:
            ids = Ragged.from_arrow(part.block[f"{side}_ids"])
            lines = spaced(ids.to_arrow(symbols.take(ids.values)))
            append_lines(folder / f"{part.prefix}.{language}", lines)
        for way in both_directions(part, corpora):
            append_lines(folder / f"{way.prefix}.align", pharaoh(link_pairs(way.block, "subword")))


def _entry(name: str, number: int) -> str:
    """Format one entry of `vocab.yml`.

    The name is always quoted, since YAML would read `null`, `no`, `:` and `#` as something else.
    """
    key = yaml.dump(name, default_style='"', allow_unicode=True, width=2**30).strip()
    # YAML allows a plain key only 1,024 characters.
    return f"{key}: {number}\n" if len(key.encode()) < 1000 else f"? {key}\n: {number}\n"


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
