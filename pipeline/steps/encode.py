"""A tokenized block to a shard: apply BPE, clean, align, write."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cemat.dictionaries.align import align_words
from cemat.dictionaries.muse import PIVOT
from cemat.dictionaries.word_pairs import Pairs
from cemat.pipeline.clean import add_faults, kept_rows, length_faults
from cemat.pipeline.drops import SAMPLES, Drops, Tally
from cemat.pipeline.job import CorpusPlan, Job
from cemat.pipeline.output import is_published
from cemat.pipeline.steps.assets import Ready
from cemat.pipeline.steps.blocks import Block, read_text, read_words
from cemat.pipeline.steps.vocabulary import load_encoder
from cemat.pipeline.store import Store, column, table_bytes
from cemat.pipeline.text.encoder import Subwords
from cemat.pipeline.text.words import WordCache, Words
from cemat.schemas.lexicon import word_cases, word_keys
from cemat.schemas.manifest import Shard, SideCounts
from cemat.schemas.ragged import Ragged
from cemat.schemas.rows import LINK, links_to_arrow, shard_schema

# Rows per Arrow record batch: the smallest piece that the trainer reads at random.
BLOCK_ROWS = 1_000


@dataclass(frozen=True, slots=True)
class Encoded:
    """What became of a block. It has no shard if every row was dropped."""

    tally: Tally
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


def encode_block(ready: Ready, job: Job, store: Store) -> tuple[CorpusPlan, Encoded]:
    block, corpus, cleaning = ready.block, ready.block.corpus, job.cleaning
    is_parallel = len(block.sides) == 2
    limits = cleaning.min_length, cleaning.max_length, cleaning.max_ratio
    # The word pairs grow with every corpus, but this block's links follow from the dictionaries.
    dictionaries = job.dictionaries_among(corpus.languages) if is_parallel else []
    inputs = (
        (block.parts, block.reasons, block.words, block.path, corpus.name, corpus.stage),
        (ready.setup.pieces, bool(job.vocabulary.given), job.keep_text),
        (limits if is_parallel and corpus.is_cleaned else None, corpus.is_cleaned),
        (dictionaries, [job.tokenizer(code) for code in (*corpus.languages, PIVOT)]),
    )

    def is_at_hand(done: Encoded) -> bool:
        shard = done.shard
        return not shard or store.has(shard.sha256) or is_published(shard.path, shard.sha256, job)

    return corpus, store.remember(Encoded, inputs, lambda: _encode(ready, job, store), is_at_hand)


def _encode(ready: Ready, job: Job, store: Store) -> Encoded:
    block = ready.block
    text, words = read_text(block, store), read_words(block, store)
    # Text in BPE keeps its pieces, unless the job has learned other codes.
    already_cut = block.corpus.stage == "bpe" and bool(job.vocabulary.given)
    whole = [side.whole() for side in words] if block.corpus.stage == "bpe" else words
    encoder = load_encoder(ready.setup, job, store, already_cut)
    subwords = list(map(encoder, words if already_cut else whole))
    before = reasons = column(store.get_table(block.reasons), "reason")
    if block.corpus.is_cleaned:
        reasons = add_faults(before, length_faults([s.ids.lengths for s in subwords], job.cleaning))
    tally = _tally(reasons, text, block).save(store)
    if not len(rows := kept_rows(reasons.take(kept_rows(before)))):
        return Encoded(tally, None)

    if len(rows) < len(words[0].lines):
        whole, subwords = [side.take(rows) for side in whole], [s.take(rows) for s in subwords]
    sides = list(map(_describe, whole, subwords))
    links = _links(sides, ready.word_pairs, store)
    table = _shard_table(block, text.filter(reasons.is_null()), sides, links, job.keep_text)
    content = store.put(table_bytes(table, "zstd", BLOCK_ROWS), keep=False)
    counts = tuple(side.counts(len(links.values)) for side in sides)
    return Encoded(tally, Shard(path=block.path, rows=len(rows), sha256=content, sides=counts))


def _tally(reasons: pa.StringArray, text: pa.Table, block: Block) -> Drops:
    drops = Drops()
    for reason in reasons.drop_null().unique().to_pylist():
        rows = pc.indices_nonzero(pc.equal(reasons, reason))
        for row in text.take(rows[:SAMPLES]).to_pylist():
            texts = [row[side] for side, _ in block.sides]
            drops.add(reason, texts, row["file"], row["line"], row["url"])
        drops.counts[reason] = len(rows)
    return drops


def _shard_table(
    block: Block, text: pa.Table, sides: list[_Side], links: Ragged, keep_text: bool
) -> pa.Table:
    columns: dict[str, Any] = {name: text[name] for name in ("file", "line", "url", "document")}
    columns |= {"links": links_to_arrow(links), "corpus": pa.repeat(block.corpus.name, len(text))}
    for (name, language), side in zip(block.sides, sides, strict=True):
        columns[f"{name}_lang"] = pa.repeat(language, len(text))
        columns[f"{name}_text"] = text[name]
        columns |= {f"{name}_{key}": values for key, values in side.columns().items()}
    return pa.table(columns, shard_schema(len(sides), keep_text))


@WordCache
def _keys_and_cases(words: list[str]) -> Ragged:
    table = np.array([word_keys(words), word_cases(words)])
    return Ragged.from_lengths(table.T.ravel(), np.full(len(words), 2))


def _describe(words: Words, subwords: Subwords) -> _Side:
    keys, cases = _keys_and_cases(words.distinct).values.reshape(-1, 2).T
    columns = (values.take(words.lines.values) for values in (keys.copy(), cases.astype(np.uint8)))
    return _Side(subwords, *map(words.lines.with_values, columns))


def _links(sides: list[_Side], word_pairs: str | None, store: Store) -> Ragged:
    if word_pairs is None:
        return Ragged(np.empty((0, len(LINK)), np.int32), np.zeros(len(sides[0].keys) + 1, int))
    pairs = Pairs(*(values.to_numpy() for values in store.get_table(word_pairs).columns))
    return align_words(sides[0].keys, sides[1].keys, pairs)
