"""Running the graph: on this machine, or on any other Beam runner.

Beam's own multi-process mode serves gRPC on every interface and hangs when a worker dies. So
the local runner is Beam's in-process one, whose heavy steps hand their elements to a pool.
"""

import uuid
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from functools import partial
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.transforms.window import GlobalWindows

from cemat.pipeline.graph import build_graph
from cemat.pipeline.plan import Job, Source
from cemat.pipeline.workers import Submit, worker_pool
from cemat.schemas.errors import CematError

Observer = Callable[[str, Any], None]
_QUEUED_PER_WORKER = 4


@dataclass(slots=True)
class _LocalRun:
    submit: Submit
    queue_size: int
    observe: Observer
    failure: BaseException | None = None


# Beam pickles a step even to run it in this process, so steps find their pool here by name.
_RUNS: dict[str, _LocalRun] = {}


class _OnPool(beam.DoFn):  # type: ignore[misc]
    def __init__(self, run: str, function: Callable[..., Any]) -> None:
        self.run, self.function = run, function

    def start_bundle(self) -> None:
        self.pending: deque[Future[Any]] = deque()

    def process(self, element: Any, *arguments: Any) -> Iterator[Any]:
        run = _RUNS[self.run]
        self.pending.append(run.submit(self.function, element, *arguments))
        while self.pending and (self.pending[0].done() or len(self.pending) > run.queue_size):
            yield self._oldest_result()

    def finish_bundle(self) -> Iterator[Any]:
        while self.pending:
            yield GlobalWindows.windowed_value(self._oldest_result())

    def _oldest_result(self) -> Any:
        run, future = _RUNS[self.run], self.pending.popleft()
        run.failure = run.failure or future.exception()
        run.observe(self.function.__name__, future.result())
        return future.result()


def _on_pool(run: str, function: Callable[..., Any], *arguments: Any) -> beam.ParDo:
    return beam.ParDo(_OnPool(run, function), *arguments)


def run_locally(job: Job, sources: Sequence[Source], workers: int, observe: Observer) -> None:
    """`observe` is told the name and the result of each heavy call as it ends."""
    name = uuid.uuid4().hex
    pipeline = beam.Pipeline(FnApiRunner(), PipelineOptions([], save_main_session=False))
    build_graph(pipeline, job, sources, partial(_on_pool, name))
    try:
        with worker_pool(workers) as submit:
            run = _RUNS[name] = _LocalRun(submit, workers * _QUEUED_PER_WORKER, observe)
            try:
                pipeline.run().wait_until_finish()
            except Exception as error:
                # Beam rewords an error on its way up; the user should see the worker's own.
                raise (run.failure or error) from None
    except BrokenProcessPool:
        raise CematError(
            "A worker process died, most often for lack of memory. "
            "Run the same command again, with fewer --workers."
        ) from None
    finally:
        _RUNS.pop(name, None)


def run_on(runner: str, options: Sequence[str], job: Job, sources: Sequence[Source]) -> None:
    """The runner's workers need this package, and must see the same files at the same paths."""
    try:
        pipeline = beam.Pipeline(runner, PipelineOptions(list(options)))
    except (ValueError, ImportError) as error:
        raise CematError(f"Beam cannot start --runner {runner}: {error}") from None
    build_graph(pipeline, job, sources)
    pipeline.run().wait_until_finish()
