"""Word counts per language, which are all that the vocabulary and the lexicon need of a corpus."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from cemat.pipeline.blocks import Block, read_words
from cemat.pipeline.plan import Job

_SCHEMA = pa.schema({"word": pa.string(), "count": pa.int64()})


@dataclass(frozen=True, slots=True)
class WordCounts:
    """Counts are of training data alone: a word found only in `valid` or `test` has 0.

    `tables` may repeat words. They are summed only once the later ones outgrow the first,
    which keeps the total work linear in the input.
    """

    sentences: int = 0
    tables: tuple[pa.Table, ...] = ()

    def summed(self) -> pa.Table:
        table = pa.concat_tables([_SCHEMA.empty_table(), *self.tables])
        grouped = table.group_by("word", use_threads=False)
        return grouped.aggregate([("count", "sum")]).rename_columns(_SCHEMA.names)

    def in_training(self) -> dict[str, int]:
        columns = self.summed().to_pydict()
        return {w: n for w, n in zip(columns["word"], columns["count"], strict=True) if n}


def count_words(block: Block, job: Job) -> list[tuple[str, WordCounts]]:
    sides = read_words(block, job)
    complete = np.all([side.lines.lengths > 0 for side in sides], axis=0)
    rows = np.flatnonzero(complete & (block.corpus.split == "train"))
    return [
        (language, WordCounts(len(rows), (side.take(rows).counts(),)))
        for language, side in zip(block.corpus.languages, sides, strict=True)
    ]


def add_word_counts(parts: Iterable[WordCounts]) -> WordCounts:
    total = WordCounts()
    for part in parts:
        total = WordCounts(total.sentences + part.sentences, total.tables + part.tables)
        if sum(map(len, total.tables[1:])) > sum(map(len, total.tables[:1])):
            total = WordCounts(total.sentences, (total.summed(),))
    return total
