"""The local runner's worker processes. They speak over pipes and never import Beam."""

import atexit
import gc
import importlib
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from cemat.common.errors import CematError
from cemat.pipeline.versions import check_same_program

if TYPE_CHECKING:
    from cemat.pipeline.job import Job

# Calls a function on each item, and yields the results as they come.
Pool = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]
WORKER_DIED = (
    "A worker process died, most often for lack of memory. "
    "Run the same command again, with fewer --workers: it goes on from here."
)


@dataclass(frozen=True, slots=True)
class TaskResult:
    """A task's results, the files in the store that it needs, and whether it was reused.

    reused: None for a task that had nothing to compute.
    """

    results: list[Any]
    used: list[str]
    reused: bool | None


def do_task(
    task: Any, function: Callable[..., Iterable[Any]], job: "Job", sides: Sequence[Any]
) -> TaskResult:
    """Call a step's function on one task."""
    check_same_program(job.workspace.program)
    store = job.store()
    return TaskResult(list(function(task, job, store, *sides)), store.used, store.reused)


@contextmanager
def worker_pool(workers: int) -> Iterator[Pool]:
    """Start a pool of worker processes, and kill them on an error.

    With one worker, the tasks run in this process.
    """
    if workers == 1:
        yield map
        return
    others = set(multiprocessing.active_children())
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(workers, context, _start_worker) as executor:

        def pool(function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
            futures = [executor.submit(function, item) for item in items]
            return (future.result() for future in as_completed(futures))

        try:
            # A pool starts a process only for a task, and one task may keep the others waiting.
            for _ in range(workers):
                executor.submit(_load_libraries)
            yield pool
        except BaseException as error:
            for worker in set(multiprocessing.active_children()) - others:
                worker.kill()
            if isinstance(error, BrokenProcessPool):
                raise CematError(WORKER_DIED) from None
            raise


def _load_libraries() -> None:
    importlib.import_module("cemat.pipeline.steps.publish")


def collect_garbage_rarely() -> None:
    """Make Python's garbage collector run rarely in this process.

    The caches hold many small tuples and no cycles. Scanning them often only costs time.
    """
    gc.set_threshold(1_000_000, 50, 100)
    atexit.register(gc.freeze)


def _keep_arrow_from_pandas() -> None:
    """Spare this process the import of pandas, which is a tenth of a job's start-up.

    Arrow looks for pandas as it makes its first array, and again only when asked to convert to it.
    """
    import pyarrow as pa

    path, sys.path = sys.path, []
    try:
        pa.array([])
    finally:
        sys.path = path


def _start_worker() -> None:
    collect_garbage_rarely()
    _keep_arrow_from_pandas()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
