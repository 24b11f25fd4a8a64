"""Bounded samples of the rows that were read. The same chunks always give the same sample."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter

import pyarrow as pa

from cemat.pipeline.job import CorpusPlan
from cemat.pipeline.store import Store
from cemat.pipeline.work.pending import Chunk
from cemat.schemas.rows import SIDES

# A chunk is fetched whole, so few are opened: one for so many rows, unless they are smaller.
_ROWS_A_CHUNK = 250


def sample_rows(
    chunks: Iterable[tuple[CorpusPlan, Chunk]], count: int, store: Store
) -> Iterator[tuple[CorpusPlan, pa.Table]]:
    """Yield each corpus with some of its rows, as they were read, and at most `count` in all.

    The corpora get equal shares, and what a small one lacks goes to the others. Each share is
    spread evenly over its corpus. A table has a column for each side, named as in `SIDES`.
    """
    corpora: defaultdict[CorpusPlan, list[Chunk]] = defaultdict(list)
    for corpus, chunk in chunks:
        corpora[corpus].append(chunk)
    sizes = {corpus: sum(chunk.rows for chunk in own) for corpus, own in corpora.items()}
    for done, corpus in enumerate(sorted(corpora, key=lambda corpus: (sizes[corpus], corpus))):
        if share := min(sizes[corpus], count // (len(corpora) - done)):
            chosen = _some_chunks(sorted(corpora[corpus], key=attrgetter("place")), share)
            sides = list(SIDES[: len(corpus.languages)])
            tables = store.each(store.get_table, [chunk.text for chunk in chosen])
            rows = pa.concat_tables(table.select(sides) for table in tables)
            sample = rows.take(_evenly(len(rows), share))
            count -= len(sample)
            yield corpus, sample


def _some_chunks(chunks: Sequence[Chunk], rows: int) -> list[Chunk]:
    """Choose evenly spaced chunks that should hold at least so many rows."""
    usual = sum(chunk.rows for chunk in chunks) // len(chunks)
    count = -(-rows // min(usual, _ROWS_A_CHUNK))
    return [chunks[number] for number in _evenly(len(chunks), count)]


def _evenly(size: int, count: int) -> list[int]:
    """Return up to `count` evenly spaced numbers from 0 to under `size`."""
    count = min(size, count)
    return [size * step // count for step in range(count)]
