"""The job, stage by stage. A stage does its tasks in parallel, and its results make the next's.

`stages` gives each one's name in the progress display, beside the function that does its work.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain
from operator import attrgetter
from typing import Any, NamedTuple

from cemat.pipeline.job import Job, Source
from cemat.pipeline.program import check_same_program
from cemat.pipeline.steps.arrange import arrange_slabs
from cemat.pipeline.steps.assets import make_assets
from cemat.pipeline.steps.counts import count_words, group_by_language
from cemat.pipeline.steps.encode import encode_slab
from cemat.pipeline.steps.induce import group_by_pair, induce_dictionary
from cemat.pipeline.steps.ledger import write_manifest
from cemat.pipeline.steps.read import read_source
from cemat.pipeline.steps.screen import screen_slab
from cemat.pipeline.steps.select import group_slabs, select_rows
from cemat.pipeline.steps.slabs import Slab
from cemat.pipeline.steps.tokenize import tokenize_slab
from cemat.pipeline.store import Store
from cemat.schemas.errors import CematError
from cemat.schemas.settings import parse

SOURCES_NOTE, ERROR_NOTE = "sources", "error"
Task = tuple[int, Any]


class Stage(NamedTuple):
    """`size` lets a runner begin with the longest tasks, so that its workers end together."""

    name: str
    work: Callable[[Any, Job, Store], Any]
    gather: Callable[[Sequence[Any], Job, Store], Iterable[Any] | None]
    size: Callable[[Any], int] | None = None


def _flattened(results: Sequence[Iterable[Any]], job: Job, store: Store) -> Iterable[Any]:
    return chain.from_iterable(results)


def _as_one(results: Sequence[Any], job: Job, store: Store) -> Iterable[Any]:
    return [results]


def _by_language(results: Sequence[list[Slab]], job: Job, store: Store) -> Iterable[Any]:
    slabs = sorted(chain.from_iterable(results), key=attrgetter("corpus", "place"))
    return group_by_language(slabs, job, store)


def stages(job: Job) -> list[Stage]:
    induces = bool(job.alignment.induce)
    regroup = group_by_pair if induces else group_by_language
    return [
        Stage("Read", read_source, arrange_slabs),
        Stage("Normalize", screen_slab, group_slabs, attrgetter("characters")),
        Stage("Deduplicate", select_rows, _flattened),
        Stage("Tokenize", tokenize_slab, regroup, attrgetter("characters")),
        *[Stage("Induce", induce_dictionary, _by_language)] * induces,
        Stage("Count", count_words, _as_one),
        Stage("Vocabulary", make_assets, _flattened),
        Stage("Encode", encode_slab, write_manifest, attrgetter("slab.characters")),
    ]


@dataclass(frozen=True, slots=True)
class Done:
    """A task's result, and the files of the store that it rests on."""

    number: int
    result: Any
    used: tuple[str, ...]
    reused: bool


def first_tasks(job: Job) -> list[Task]:
    store = Store(job)
    sources = store.read_note(SOURCES_NOTE)
    return list(enumerate(parse(Source, source, SOURCES_NOTE) for source in sources))


def do_task(task: Task, stage: Stage, job: Job) -> Done:
    with _reporting(job) as store:
        result = stage.work(task[1], job, store)
    return Done(task[0], result, tuple(store.used), store.reused)


def next_tasks(finished: Iterable[Done], stage: Stage, job: Job) -> list[Task]:
    """Results are put in order first, so nothing depends on which worker was quickest."""
    ordered = sorted(finished, key=lambda done: done.number)
    with _reporting(job) as store:
        tasks = stage.gather([done.result for done in ordered], job, store)
    store.write_note(stage.name, [*store.used, *(name for done in ordered for name in done.used)])
    return list(enumerate(tasks or ()))


@contextmanager
def _reporting(job: Job) -> Iterator[Store]:
    """A runner rewords an error, or buries it in its logs. The command finds it in a note."""
    store = Store(job)
    try:
        check_same_program(job.program)
        yield store
    except CematError as error:
        with suppress(CematError):
            store.write_note(ERROR_NOTE, str(error))
        raise


def used_files(job: Job, store: Store) -> set[str]:
    """Those of a finished job."""
    return {name for stage in stages(job) for name in store.read_note(stage.name)}
