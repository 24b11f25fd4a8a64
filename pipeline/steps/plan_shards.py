"""The PlanShards step, which sorts a corpus's chunks into shards."""

from collections import Counter
from collections.abc import Iterable, Iterator

from cemat.pipeline.steps.job import CorpusPlan, Job
from cemat.pipeline.steps.pending import MAX_SHARD_CHARACTERS, Chunk, PendingShard
from cemat.pipeline.workspace.store import Store

# With a cap, rows past this many times the cap (and a margin) are not even looked at.
_CANDIDATES, _MARGIN = 10, 100_000
# One task fetches all of a shard's chunks, and a rare language has a tiny one in each crawl file.
_MAX_CHUNKS = 1_000


def plan_shards(
    group: tuple[str, Iterable[tuple[CorpusPlan, Chunk]]], job: Job, store: Store
) -> Iterator[PendingShard]:
    """Yield a corpus's shards, as a rule one for each chunk.

    A crawl file or a held-out share has few rows of a language, so such chunks are pooled.
    """
    chunks = []
    for corpus, chunk in group[1]:  # noqa: B007
        chunks.append(chunk)
    chunks.sort(key=lambda chunk: chunk.place)
    wanted = list(_within_reach_of_cap(chunks, None if job.cleaning.keep_dropped else corpus.cap))
    skipped = sum(chunk.rows for chunk in chunks[len(wanted) :])
    size = job.shard_rows(corpus.entry) if corpus.crawled or corpus.held_out else 0
    numbers: Counter[int] = Counter()
    for pool in (pools := _pooled(wanted, size)):
        source = pool[0].place[0]
        yield PendingShard(
            corpus, (source, numbers[source]), tuple(pool), skipped * (pool is pools[-1])
        )
        numbers[source] += 1


def _within_reach_of_cap(chunks: list[Chunk], cap: int | None) -> Iterator[Chunk]:
    """Yield the first chunks, until they hold far more rows than the cap can keep."""
    rows = 0
    for chunk in chunks:
        if cap and rows >= _CANDIDATES * cap + _MARGIN:
            return
        rows += chunk.rows
        yield chunk


def _pooled(chunks: list[Chunk], size: int) -> list[list[Chunk]]:
    """Group consecutive chunks for as long as their rows are at most `size`."""
    pools: list[list[Chunk]] = []
    rows = characters = 0
    for chunk in chunks:
        rows, characters = rows + chunk.rows, characters + chunk.characters
        fits = rows <= size and characters <= MAX_SHARD_CHARACTERS
        if not (pools and fits and len(pools[-1]) < _MAX_CHUNKS):
            pools.append([])
            rows, characters = chunk.rows, chunk.characters
        pools[-1].append(chunk)
    return pools
