"""A tokenized block to a shard: apply BPE, clean, align, write."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from cemat.dictionaries.align import align_words
from cemat.pipeline.assets import Assets, word_pairs_path
from cemat.pipeline.blocks import Block, read_table, read_words, write_table
from cemat.pipeline.clean import apply_faults, length_faults
from cemat.pipeline.plan import Job
from cemat.pipeline.text.encoder import Subwords
from cemat.pipeline.text.words import WordCache, Words
from cemat.pipeline.vocabulary import load_encoder
from cemat.schemas.files import checksum
from cemat.schemas.lexicon import case_of, word_key
from cemat.schemas.manifest import Shard, SideCounts
from cemat.schemas.ragged import Ragged
from cemat.schemas.rows import LINK, SIDES, links_to_arrow, shard_schema

# Rows per Arrow record batch: the smallest piece that the trainer reads at random.
BLOCK_ROWS = 1_000


@dataclass(frozen=True, slots=True)
class Encoded:
    """What became of a block. It has no shard if every row was dropped."""

    block: Block
    dropped: dict[str, int]
    shard: Shard | None


@dataclass(frozen=True, slots=True)
class _Side:
    subwords: Subwords
    keys: Ragged
    cases: Ragged

    def columns(self) -> dict[str, pa.Array]:
        return {
            "ids": self.subwords.ids.to_arrow(),
            "word_lengths": self.subwords.word_lengths.to_arrow(),
            "keys": self.keys.to_arrow(),
            "cases": self.cases.to_arrow(),
            "unknown": self.subwords.unknown,
        }

    def counts(self, links: int) -> SideCounts:
        return SideCounts(
            words=len(self.keys.values),
            subwords=len(self.subwords.ids.values),
            unknown=len(self.subwords.unknown.flatten()),
            linked_words=links,
        )


def encode_block(block: Block, job: Job, assets: Assets) -> Encoded:
    encoder = load_encoder(job.staged, assets.vocabulary, job.reference)
    texts, words = read_table(block.text_path(job)), read_words(block, job)
    subwords = [encoder(side) for side in words]
    faults = {}
    if block.corpus.split == "train":
        faults["encoding"] = np.any([side.is_null().to_numpy() for side in texts.columns], axis=0)
        faults |= length_faults([side.ids.lengths for side in subwords], job.cleaning)
    rows, dropped = apply_faults(faults, block.lines)
    if not len(rows):
        return Encoded(block, dropped, None)

    sides = [_describe(w.take(rows), s.take(rows)) for w, s in zip(words, subwords, strict=True)]
    links = _links(block, job, sides)
    columns: dict[str, Any] = {
        "links": links_to_arrow(links),
        "corpus": pa.repeat(block.corpus.name, len(rows)),
        "file": pa.repeat(block.file.encode(errors="replace").decode(), len(rows)),
        "line": block.first_line + rows,
        "url": pa.nulls(len(rows)),
        "document": pa.nulls(len(rows)),
    }
    for name, language, side in zip(SIDES, block.corpus.languages, sides, strict=False):
        columns[f"{name}_lang"] = pa.repeat(language, len(rows))
        columns[f"{name}_text"] = texts[name].take(rows)
        columns |= {f"{name}_{key}": column for key, column in side.columns().items()}
    path = job.staged / block.path
    write_table(
        path, pa.table(columns, shard_schema(len(sides), job.keep_text)), "zstd", BLOCK_ROWS
    )
    counts = tuple(side.counts(len(links.values)) for side in sides)
    shard = Shard(path=block.path, rows=len(rows), sha256=checksum(path), sides=counts)
    return Encoded(block, dropped, shard)


@WordCache
def _keys_and_cases(words: list[str]) -> Ragged:
    table = np.array([[word_key(word) for word in words], [case_of(word) for word in words]])
    return Ragged.from_lengths(table.T.ravel(), np.full(len(words), 2))


def _describe(words: Words, subwords: Subwords) -> _Side:
    keys, cases = _keys_and_cases(words.distinct).values.reshape(-1, 2)[words.lines.values].T
    return _Side(subwords, words.lines.with_values(keys), words.lines.with_values(cases))


def _links(block: Block, job: Job, sides: list[_Side]) -> Ragged:
    if len(sides) == 1 or not job.dictionaries:
        return Ragged(np.empty((0, len(LINK)), np.int32), np.zeros(len(sides[0].keys) + 1, int))
    pairs = read_table(word_pairs_path(block.corpus.languages, job))
    return align_words(sides[0].keys, sides[1].keys, pairs)
