"""A Dask cluster as the pool that does a job's tasks.

Beam's own runner for Dask keeps only the last sink, ignores Reshuffle and has no counters.
"""

import argparse
import logging
import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from cemat.common.errors import CematError, require_extra
from cemat.pipeline.runners.workers import WORKER_DIED, Pool

_LOOPBACK = "127.0.0.1"
_RERUN = "run the same command again: it goes on from here."


def _parse(options: Sequence[str]) -> argparse.Namespace:
    """Read the options that Beam has for reaching a Dask scheduler, and ignore all others."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument("--dask_client_address", dest="address")
    parser.add_argument("--dask_scheduler_file", dest="scheduler_file")
    parser.add_argument("--dask_client_name", dest="name")
    parser.add_argument("--dask_connection_timeout", dest="timeout", type=int, default=30)
    try:
        return parser.parse_known_args(options)[0]
    except argparse.ArgumentError as error:
        raise CematError(f"{error}.") from None


@contextmanager
def dask_pool(options: Sequence[str], workers: int) -> Iterator[Pool]:
    """Connect to the scheduler that the options name, or else start a cluster on loopback."""
    require_extra("dask")
    import dask
    import distributed

    # It logs a traceback for each error that the command reports itself.
    for logger in ("distributed", "distributed.client"):
        logging.getLogger(logger).setLevel(logging.CRITICAL)
    settings = vars(_parse(options))
    with ExitStack() as stack:
        if not (settings["address"] or settings["scheduler_file"]):
            # Before Python 3.11.9, Dask's profiler can deadlock a worker (CPython gh-106883).
            stack.enter_context(dask.config.set({"distributed.worker.profile.enabled": False}))
            settings["address"] = stack.enter_context(_own_cluster(workers))
        try:
            client = stack.enter_context(distributed.Client(**settings))
        except (OSError, ValueError) as error:
            raise CematError(f"No Dask scheduler answers: {error}. Check its address.") from None
        yield partial(_map_on_workers, client)


def _map_on_workers(
    client: Any, function: Callable[[Any], Any], items: Iterable[Any]
) -> Iterator[Any]:
    """Call a function on each item, and yield the results as they come.

    Dask sees only bytes. So the scheduler needs no cemat, and a worker that lacks it fails the
    task instead of crashing. The function, which holds the job, is pickled once and sent with each
    task: scattered data would be lost with the worker that has it.
    """
    import distributed

    dumps = distributed.protocol.pickle.dumps
    pickled_function = dumps(function)

    # A nested function is pickled as code, and not as a name to import.
    def task(pickled_item: bytes) -> Any:
        return pickle.loads(pickled_function)(pickle.loads(pickled_item))

    with _explaining_failures(client):
        futures = client.map(task, list(map(dumps, items)), key="cemat", pure=False)
        finished = distributed.as_completed(futures, loop=client.loop)
        # A worker keeps a result while its future lives, and its loss would repeat the task.
        del futures
        for batch in finished.batches():
            yield from client.gather(batch)


@contextmanager
def _explaining_failures(client: Any) -> Iterator[None]:
    """Raise `CematError` in place of the errors that come from the cluster and not from a task."""
    import distributed

    try:
        yield
    except distributed.KilledWorker:
        raise CematError(WORKER_DIED) from None
    except distributed.scheduler.NoWorkerError:
        raise CematError(f"The Dask cluster has no workers. Start some, and {_RERUN}") from None
    except ImportError as error:
        raise CematError(
            f"A Dask worker cannot run the job: {error}. Install cemat on every worker, in the "
            f"same version and with the same extras as here, and {_RERUN}"
        ) from None
    except Exception as error:
        broken = distributed.CancelledError, distributed.comm.CommClosedError
        if client.status == "running" and not isinstance(error, broken):
            raise
        raise CematError(
            f"The Dask scheduler was lost, or cancelled the job. Check it, and {_RERUN}"
        ) from None


def _own_cluster(workers: int) -> Any:
    """Start a cluster of worker processes that listens on loopback alone."""
    import distributed

    return distributed.LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host=_LOOPBACK,
        dashboard_address=f"{_LOOPBACK}:0",
        worker_dashboard_address=f"{_LOOPBACK}:0",
        scheduler_kwargs={"dashboard": False},
        # Learning the vocabulary may need more than one worker's even share.
        memory_limit=None,
        silence_logs=logging.CRITICAL,
    )
