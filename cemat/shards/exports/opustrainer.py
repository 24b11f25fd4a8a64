"""Exporting shards as OpusTrainer's TSV: source, target, and links between their tokens."""

import re
from bisect import bisect_left, bisect_right
from itertools import pairwise, product
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from cemat.common.errors import CematError
from cemat.schemas.shards import ShardFolder
from cemat.shards.exports.annotations import require_text
from cemat.shards.exports.columns import append_lines, export_blocks
from cemat.shards.exports.text import without_formulas
from cemat.shards.reading import Row, Sentence, read_rows
from cemat.shards.selection import Selected
from cemat.shards.switching import UNSPACED


def write_opustrainer(shards: ShardFolder, corpora: list[Selected], folder: Path) -> None:
    """Write a three-column TSV for each split and pair. Monolingual text is left out."""
    require_text(shards)
    if not (parallel := [each for each in corpora if len(each.languages) == 2]):
        raise CematError("OpusTrainer reads sentence pairs, and these rows are all monolingual.")
    for part in export_blocks(shards, parallel):
        rows = map(_cells, read_rows(part.block, False, shards))
        columns = (without_formulas(pa.array(cells)) for cells in zip(*rows, strict=True))
        append_lines(folder / f"{part.prefix}.tsv", pc.binary_join_element_wise(*columns, "\t"))


def _cells(row: Row) -> list[str]:
    sentences = row.source, row.target or row.source
    source, target = tokens = [_tokens(sentence) for sentence in sentences]
    texts = (
        " ".join((sentence.text or "")[span.start : span.stop] for span in own)
        for sentence, own in zip(sentences, tokens, strict=True)
    )
    pairs = {
        pair
        for link in row.links("character")
        for pair in product(_touched(source, link.source), _touched(target, link.target))
    }
    return [*texts, " ".join(f"{i}-{j}" for i, j in sorted(pairs))]


def _tokens(sentence: Sentence) -> list[range]:
    """Cut a line at its spaces and, in a script that has none, between its words."""
    text = sentence.text or ""
    starts = {span.start for span in sentence.spans("character")}
    cuts = {at for at in starts if at and UNSPACED.search(text, at - 1, at + 1)}
    return [
        range(start, end)
        for chunk in re.finditer(r"\S+", text)
        for start, end in pairwise(
            sorted({*chunk.span(), *cuts.intersection(range(*chunk.span()))})
        )
    ]


def _touched(tokens: list[range], span: range) -> range:
    """Return the numbers of the tokens that share a character with a span."""
    first = bisect_right(tokens, span.start, key=lambda token: token.stop)
    end = bisect_left(tokens, span.stop, key=lambda token: token.start)
    return range(first, end if span else first)
