"""The job's steps called one after another, for a pool of processes or for Dask.

This is the graph of `transforms.py` without Beam, whose import takes longer than a small job. A
test holds the two to the same calls.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from cemat.pipeline.inputs.reading import Source
from cemat.pipeline.runners.workers import Pool
from cemat.pipeline.steps import (
    aligners,
    assets,
    cap,
    count,
    deduplicate,
    encode,
    hash_test_sets,
    induce,
    manifest,
    normalize,
    plan_shards,
    prune,
    publish,
    read,
    score,
    split,
    summarize,
    tokenize,
)
from cemat.pipeline.steps.job import Job
from cemat.pipeline.steps.ledger import add_ledgers
from cemat.pipeline.steps.pending import PendingShard
from cemat.pipeline.workspace.program import check_same_program

K = TypeVar("K")
T = TypeVar("T")
Step = Callable[..., Iterable[T]]


@dataclass(frozen=True, slots=True)
class TaskResult:
    """A task's results, the files in the store that it needs, and whether it was reused."""

    results: list[Any]
    used: list[str]
    reused: bool


# Reports progress: takes a step's name, task count and results, and yields each result on.
Observer = Callable[[str, int, Iterator[TaskResult]], Iterator[TaskResult]]


def do_task(task: Any, step: Step[Any], job: Job, sides: Sequence[Any]) -> TaskResult:
    """Call a step's function on one task."""
    check_same_program(job.workspace.program)
    store = job.store()
    return TaskResult(list(step(task, job, store, *sides)), store.used, store.reused)


class _Steps:
    """Calls a step's function on many tasks, and returns all their results in any order."""

    def __init__(self, job: Job, pool: Pool, observe: Observer) -> None:
        self.job, self._pool, self._observe = job, pool, observe

    def here(self, step: Step[T], tasks: Iterable[Any], *sides: Any) -> list[T]:
        """Call a step that only handles descriptions, in this process."""
        return self._results(do_task(task, step, self.job, sides) for task in tasks)

    def __call__(
        self, step: Step[T], tasks: Sequence[Any], *sides: Any, shown: str = ""
    ) -> list[T]:
        """Call a step on the workers. Its progress is `shown` under that name, if it has one."""
        done = self._pool(partial(do_task, step=step, job=self.job, sides=sides), tasks)
        return self._results(self._observe(shown, len(tasks), done) if shown and tasks else done)

    def _results(self, finished: Iterable[TaskResult]) -> list[Any]:
        results, used = [], set()
        for done in finished:
            results += done.results
            used.update(done.used)
        prune.note_used(used, self.job.store())
        return results


def grouped(pairs: Iterable[tuple[K, T]]) -> list[tuple[K, list[T]]]:
    """Gather the values of each key, as Beam's GroupByKey does."""
    groups = defaultdict(list)
    for key, value in pairs:
        groups[key].append(value)
    return list(groups.items())


def _combined(pairs: Iterable[tuple[K, T]], add: Callable[[list[T]], T]) -> dict[K, T]:
    return {key: add(values) for key, values in grouped(pairs)}


def _largest_first(shards: list[PendingShard]) -> list[PendingShard]:
    """Order shards so that workers end together, and those of a size so that caches stay warm."""
    return sorted(shards, key=lambda shard: (-shard.characters.bit_length(), shard.order))


def run_directly(job: Job, pool: Pool, observe: Observer) -> None:
    """Run a job to its end, with its tasks done by `pool`."""
    do = _Steps(job, pool, observe)
    outcomes = do(read.read, _split(do.here(split.list_sources, [None]), do), shown="Read")
    ledgers = _combined(do.here(read.read_ledgers, outcomes), add_ledgers)
    reports = do.here(summarize.source_reports, outcomes)
    (summary,) = do.here(summarize.summarize, [list(ledgers.items())], reports)
    shards = do.here(plan_shards.plan_shards, grouped(do.here(read.chunks_by_corpus, outcomes)))
    shards = do(normalize.normalize, _largest_first(shards), shown="Normalize")
    shards = _deduplicate(shards, do)
    for rule in job.cleaning.scorers:
        shards = do(score.score, _largest_first(shards), rule, None, shown="Score")
    shards = do(tokenize.tokenize, _largest_first(shards), shown="Tokenize")
    induced = do(induce.induce, grouped(do.here(induce.group_by_pair, shards)), shown="Induce")
    by_pair = grouped(do.here(aligners.group_bitext, shards))
    trained = do(aligners.train_aligner, by_pair, shown="Align")
    counts = _count_words(shards, do)
    (vocabulary,) = do(
        assets.build_vocabulary, [summary], counts, induced, trained, shown="Vocabulary"
    )
    encoded = do(encode.encode, _largest_first(shards), vocabulary, shown="Encode")
    ledgers = _combined(do.here(encode.encode_ledger, encoded), add_ledgers)
    draft = do.here(manifest.write_manifest, [summary], vocabulary, ledgers, encoded)
    changed = sum(do(publish.change_files, do.here(publish.plan_changes, draft)))
    _prune(do.here(publish.publish, [changed]), do)


def _split(sources: list[Source], do: _Steps) -> list[Source]:
    found = do.here(split.byte_ranges, sources)
    ranges = [each for each in found if isinstance(each, split.ByteRange)]
    parts = do.here(split.split, grouped(do(split.index_lines, ranges, shown="Split")))
    return [each for each in found if isinstance(each, Source)] + parts


def _deduplicate(shards: list[PendingShard], do: _Steps) -> list[PendingShard]:
    test_sets = grouped(do.here(hash_test_sets.select_test_sets, shards))
    forbidden = do(
        hash_test_sets.hash_test_sets, do.here(hash_test_sets.bundle_test_sets, test_sets)
    )
    done: list[PendingShard] = []
    for entries in cap.rounds(do.job):
        done += [shard for shard in shards if cap.is_in_round(shard, entries)]
        groups = grouped(do.here(deduplicate.group_by_overlap, done))
        bundles = do.here(deduplicate.bundle_rows, groups)
        partitions = grouped(do(deduplicate.partition_hashes, bundles))
        duplicates = dict(grouped(do(deduplicate.find_duplicates, partitions)))
        joined = [(key, ([bundle], duplicates.get(key, []))) for key, bundle in bundles]
        done = do(deduplicate.deduplicate, joined, forbidden, shown="Deduplicate")
        if cap.has_caps(do.job):
            done = do.here(cap.cap, grouped(do.here(cap.group_by_corpus, done)))
    return done


def _count_words(shards: list[PendingShard], do: _Steps) -> dict[str, count.WordCounts]:
    bundles = do.here(count.bundle_words, grouped(do.here(count.group_by_language, shards)))
    partitions = grouped(do(count.count_bundle, bundles, shown="Count"))
    return _combined(do(count.count_words, partitions), count.add_word_counts)


def _prune(out: list[str], do: _Steps) -> None:
    used = do.here(prune.used_files, do.here(prune.list_used_notes, out))
    subfolders = grouped(used + do.here(prune.list_subfolders, out))
    do.here(prune.finish, [sum(do(prune.prune, subfolders))])
