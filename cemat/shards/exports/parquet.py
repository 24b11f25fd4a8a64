"""Parquet files with a dataset card, as the Hugging Face hub and `datasets` take them."""

import re
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import yaml

from cemat.schemas.manifest import corpora_by_licence
from cemat.schemas.pairs import base_language
from cemat.schemas.rows import CONFIDENCES, SCORES, Origin
from cemat.schemas.shards import ShardFolder
from cemat.schemas.vocabulary import VOCABULARY_FILE
from cemat.shards.exports.annotations import MEANINGS, Annotations, Annotator
from cemat.shards.exports.columns import ExportBlock, Speller, export_blocks
from cemat.shards.selection import Selected

DATASET_CARD = "README.md"
_HUB_SPLITS = {"valid": "validation"}
_OTHER_COLUMNS = {
    SCORES: "The scores that filters gave, and those that came with the input",
    CONFIDENCES: "For each link, the probability in percent that a person would make it",
    "src_character_spans": "Per word, its span in the original line",
    "src_subword_spans": "Per word, its span in `src_ids`. Two words may share a piece.",
}
_CARD = """\
---
{header}---

# Word-aligned text in {languages}

Cleaned, tokenized, cut into subwords and aligned by {written_by}.
The texts, and the dictionaries that the links came from, keep their own licences.
{licences}
| Configuration | Split | Corpus | Rows |
|---|---|---|--:|
{rows}

## Columns

A parallel configuration has each `src_` column again as `tgt_`.

| Column | Meaning |
|---|---|
| `src_lang`, `src_text` | The language; the original line, where it was kept |
| `src_words` | The tokenizer's words |
| `src_ids` | Subword ids, without tags or an end mark. `{vocabulary}` has each id's text. |
| `src_word_lengths` | Per word, its number of ids |
| `src_unknown` | The spelling of each `<unk>` |
| `src_keys`, `src_cases` | Per word, a hash of its spelling; 0 lower, 1 capitalized, 2 capitals |
| `links` | Spans of words from 0, ends excluded. `origin`: {origins}. |
| `corpus`, `file`, `line`, `url`, `document` | Where the row came from |
{more}
Links are made by a program, and some are wrong.
"""


def write_parquet(
    shards: ShardFolder, corpora: list[Selected], folder: Path, wanted: Annotations
) -> None:
    """Write a Parquet file for each shard, the vocabulary, the subword model and a dataset card."""
    speller, numbers = Speller(shards), Counter[str]()
    annotate = Annotator(shards, wanted) if wanted or shards.manifest.keep_text else None
    names = set[str]()
    for each in corpora:
        (folder / each.pair).mkdir(exist_ok=True)
        for shard in each.corpus.shards:
            one = each._replace(corpus=replace(each.corpus, shards=(shard,)))
            table = pa.Table.from_batches(
                _extended(p, speller, annotate) for p in export_blocks(shards, [one])
            )
            names.update(table.column_names)
            stem = f"{each.pair}/{each.corpus.split}"
            pq.write_table(
                table, folder / f"{stem}-{numbers[stem]:05d}.parquet", compression="zstd"
            )
            numbers[stem] += 1
    for name in (VOCABULARY_FILE, shards.subword_file.name):
        (folder / name).write_bytes(shards.asset(name).read_bytes())
    more = {name: text for name, text in (_OTHER_COLUMNS | MEANINGS).items() if name in names}
    card = dataset_card(corpora, shards.manifest.written_by, more)
    (folder / DATASET_CARD).write_text(card, "utf-8")


def _extended(part: ExportBlock, speller: Speller, annotate: Annotator | None) -> pa.RecordBatch:
    """Return a block with its words, and with the columns about its raw text."""
    block = part.block
    for side, _ in part.sides:
        if f"{side}_words" not in block.column_names:
            place = block.schema.get_field_index(f"{side}_ids")
            block = block.add_column(place, f"{side}_words", speller.words(block, side))
    for name, column in annotate(part).items() if annotate else ():
        block = block.append_column(name, column)
    return block


def _plain(text: str) -> str:
    """Escape text so that Markdown shows it literally."""
    return re.sub(r"[^\w -]|_", lambda match: f"&#{ord(match[0])};", text)


def dataset_card(corpora: list[Selected], written_by: str, more: dict[str, str]) -> str:
    """Return the README whose header tells `datasets` the files of each pair and split.

    more: the meaning of each column that not every export has.
    """
    splits: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for each in corpora:
        split = each.corpus.split
        splits[each.pair][_HUB_SPLITS.get(split, split)] = f"{each.pair}/{split}-*.parquet"
    languages = sorted({code for each in corpora for code in each.languages})
    configs = [
        {"config_name": pair, "data_files": [{"split": s, "path": p} for s, p in files.items()]}
        for pair, files in splits.items()
    ]
    header = {
        "language": sorted(set(map(base_language, languages))),
        "task_categories": ["translation"],
        "configs": configs,
    }
    rows = (
        f"| {pair} | {_HUB_SPLITS.get(c.split, c.split)} | {_plain(c.name)} | {c.kept:,} |"
        for pair, c in ((each.pair, each.corpus) for each in corpora)
    )
    licences = corpora_by_licence(selected.corpus for selected in corpora)
    return _CARD.format(
        licences="".join(
            f"- {_plain(', '.join(names))}: {_plain(licence)}\n"
            for licence, names in licences.items()
        ),
        header=yaml.safe_dump(header, sort_keys=False),
        languages=", ".join(languages),
        written_by=written_by,
        rows="\n".join(rows),
        more="".join(f"| `{name}` | {meaning} |\n" for name, meaning in more.items()),
        vocabulary=VOCABULARY_FILE,
        origins=", ".join(f"{origin.value} {origin.name.lower()}" for origin in Origin),
    )
