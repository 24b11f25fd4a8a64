"""Exporting shards as line-aligned text files, or as TSV."""

from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from cemat.schemas.pairs import is_bitext
from cemat.schemas.shards import ShardFolder
from cemat.shards.exports.columns import (
    Speller,
    append_lines,
    export_blocks,
    link_pairs,
    pharaoh,
    spaced,
)
from cemat.shards.selection import Selected

# Text that a spreadsheet would run as a formula, unless it is only words after a dash.
_FORMULA = r'^"*[-+=@]'
_DIALOGUE = r"^\"?- *\pL[\pL\pM ,.'’?…]*[!?\"]*$"


def without_formulas(cells: pa.StringArray) -> pa.StringArray:
    """Put a space before each cell that a spreadsheet would run."""
    guarded = pc.replace_substring_regex(cells, _FORMULA, r" \0", max_replacements=1)
    return pc.if_else(pc.match_substring_regex(cells, _DIALOGUE), cells, guarded)


def write_text(shards: ShardFolder, corpora: list[Selected], folder: Path) -> None:
    """Write line-aligned files of the original text if it was kept, words, subwords and links."""
    speller = Speller(shards)
    for part in export_blocks(shards, corpora):
        files = {}
        for side, language in part.sides:
            if shards.manifest.keep_text:
                files[language] = part.block[f"{side}_text"]
            files[f"tok.{language}"] = spaced(speller.words(part.block, side))
            files[f"bpe.{language}"] = speller.subwords(part.block, side)
        if is_bitext(part.languages):
            files["align"] = pharaoh(link_pairs(part.block, "word"))
            files["bpe.align"] = pharaoh(link_pairs(part.block, "subword"))
        for suffix, lines in files.items():
            append_lines(folder / f"{part.prefix}.{suffix}", lines)


def write_tsv(shards: ShardFolder, corpora: list[Selected], folder: Path) -> None:
    """Write TSV files with a column for each language, and with no header or quoting."""
    speller = Speller(shards)
    for part in export_blocks(shards, corpora):
        columns = []
        for side, _ in part.sides:
            text = pc.replace_substring_regex(speller.lines(part.block, side), r"[\t\r]", " ")
            columns.append(without_formulas(text))
        path = folder / f"{part.split}.{'-'.join(part.languages)}.tsv"
        append_lines(path, pc.binary_join_element_wise(*columns, "\t"))
