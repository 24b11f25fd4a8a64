"""The pending shard, which is a worker's unit of work, and the readers of its files."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cemat.pipeline.cleaning.duplicates import comparable
from cemat.pipeline.cleaning.rules import add_faults
from cemat.pipeline.job import CorpusPlan
from cemat.pipeline.store import Store, column
from cemat.schemas.pairs import Languages
from cemat.schemas.rows import SIDES, spans_from_arrow
from cemat.text.word_spans import FoundWords
from cemat.text.words import Words

# Keeps a shard of very long lines well inside Arrow's 32-bit offsets.
MAX_SHARD_CHARACTERS = 2**25


@dataclass(frozen=True, slots=True)
class Chunk:
    """A run of consecutive rows of one source, or the rows of several such runs joined.

    text: the name in the store of the rows' table.
    file: the source's file name, or None if the table has each row's.
    place: its source's number, its part's first line, and its number in that part.
    """

    text: str
    rows: int
    characters: int
    file: str | None
    place: tuple[int, int, int]


@dataclass(frozen=True, slots=True)
class PendingShard:
    """A shard in the making: its chunks, and what the steps have made of it so far.

    place: the number of its first source, and its own among the shards that begin in that source.
    skipped: the rows after it that are too far past the corpus's cap to be looked at.

    Each step fills in its own fields. Those that are text name files in the store.

    normalized: the lines that normalizing changed.
    hashes: each row's hash, by which duplicates are found.
    row_checks: each side's `training_hashes`, and any `reason` to drop the row on its own merits.
    reasons, kept: why each row is dropped, once other rows are considered, and how many are not.
    over_cap: how many of the last of those are dropped for the corpus's cap.
    words, word_bytes: the tokens of the rows that remain, and the size of each side's word counts.
    scores: each scoring filter's scores of those rows.
    links: their `ShardLinks`, if they can have any.
    """

    corpus: CorpusPlan
    place: tuple[int, int]
    chunks: tuple[Chunk, ...]
    skipped: int = 0
    normalized: str = ""
    hashes: str = ""
    row_checks: str = ""
    reasons: str = ""
    kept: int = 0
    over_cap: int = 0
    words: str = ""
    word_bytes: tuple[int, ...] = ()
    scores: tuple[str, ...] = ()
    links: str = ""

    @property
    def path(self) -> str:
        return f"{self.corpus.stem}-{self.place[0]:05d}-{self.place[1]:05d}.arrow"

    @property
    def order(self) -> tuple[CorpusPlan, tuple[int, int]]:
        """What shards are sorted by: the recipe's order, and then the input's."""
        return self.corpus, self.place

    @property
    def rows(self) -> int:
        return sum(chunk.rows for chunk in self.chunks)

    @property
    def characters(self) -> int:
        return sum(chunk.characters for chunk in self.chunks)

    @property
    def sides(self) -> list[tuple[str, str]]:
        """Each side's column and language."""
        return list(zip(SIDES, self.corpus.languages, strict=False))


@dataclass(frozen=True, slots=True)
class PairAligner:
    """The names in the store of one pair's statistical aligner.

    priors: the dictionaries' entries for the pair.
    counts: the model, or None if the pair has no training data and reuses none.
    entries: the dictionary that its links yield, if they yield any.
    min_score: the cut of the `misaligned` filter for this pair.
    """

    languages: Languages
    priors: str
    counts: str | None
    entries: str | None
    min_score: float = 0


def read_text(shard: PendingShard, store: Store) -> pa.Table:
    """Load a shard's lines as they were read, with each row's file, line, URL and document."""

    def load(chunk: Chunk) -> pa.Table:
        table = store.get_table(chunk.text)
        if chunk.file is None:
            return table
        # A document's number in its source becomes one that is unique in the corpus.
        documents = pc.add(table["document"], chunk.place[0] << 32)
        table = table.drop_columns("document").append_column("document", documents)
        return table.append_column("file", pa.repeat(chunk.file, chunk.rows))

    return pa.concat_tables(store.each(load, shard.chunks)).combine_chunks()


def read_normalized(shard: PendingShard, store: Store) -> list[pa.StringArray]:
    """Load the normalized lines of each side of a shard."""
    text, changes = read_text(shard, store), store.get_table(shard.normalized)
    return [column(changes, side).fill_null(column(text, side)) for side, _ in shard.sides]


def read_comparable(shard: PendingShard, store: Store) -> list[pa.StringArray]:
    """Load each side of a shard as filters see it."""
    return [comparable(side, shard.corpus.stage == "raw") for side in read_normalized(shard, store)]


def read_reasons(shard: PendingShard, store: Store) -> pa.StringArray:
    """Load why each row of a deduplicated shard is dropped, with null for a row that remains."""
    reasons = column(store.get_table(shard.reasons), "reason")
    if not shard.over_cap:
        return reasons
    return add_faults(reasons, {"over_cap": np.arange(shard.kept) >= shard.kept - shard.over_cap})


def read_words(shard: PendingShard, store: Store) -> list[Words]:
    """Load the tokens of each side of a shard, for the rows that deduplication kept."""
    table = store.get_table(shard.words)
    return [Words.from_arrow(column(table, side)) for side, _ in shard.sides]


def found_words(table: pa.Table, side: str) -> FoundWords:
    """Return one side of the table of a line model's `words`, with their spans."""
    spans = spans_from_arrow(column(table, f"{side}_spans"))
    return FoundWords(Words.from_arrow(column(table, side)), spans)
