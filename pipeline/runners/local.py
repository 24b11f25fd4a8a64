"""A Beam runner over a pool of workers: local processes, or a Dask cluster.

The graph's elements only describe work, so this process holds them all, and does the shuffles and
the combining itself. As on any runner, work is spread after a shuffle: a step that follows one goes
to the pool, whose workers never import Beam.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from operator import itemgetter
from typing import Any, TypeVar

import apache_beam as beam
from apache_beam.metrics.execution import MetricsContainer
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.pipeline import AppliedPTransform, PipelineVisitor
from apache_beam.pvalue import AsDict, AsIter, AsList, AsSingleton, PCollection
from apache_beam.runners.direct.direct_metrics import DirectMetrics
from apache_beam.runners.runner import PipelineResult, PipelineRunner, PipelineState
from apache_beam.runners.worker import statesampler
from apache_beam.transforms.core import CallableWrapperDoFn, CombineFn
from apache_beam.utils.counters import CounterFactory

from cemat.pipeline.graph import prepare
from cemat.pipeline.job import Job
from cemat.pipeline.runners.workers import Pool, TaskResult, do_task
from cemat.pipeline.transforms import Step

K = TypeVar("K")
T = TypeVar("T")
# Reports progress: takes a step's name, task count and results, and yields each result on.
Observer = Callable[[str, int, Iterator[TaskResult]], Iterator[TaskResult]]

_SHUFFLES = beam.Reshuffle, beam.GroupByKey, beam.CoGroupByKey
# These are run as they are, and not as the transforms that Beam would build them from.
_PRIMITIVES = *_SHUFFLES, Step, beam.Create, beam.CombinePerKey, beam.CombineGlobally
_SIDE_INPUTS: dict[type, Callable[[list[Any]], Any]] = {
    AsDict: dict,
    AsIter: list,
    AsList: list,
    AsSingleton: itemgetter(0),
}


class PoolRunner(PipelineRunner):  # type: ignore[misc]
    """Runs the transforms that the graph uses, one after another, and refuses any other."""

    def __init__(self, pool: Pool, observe: Observer | None = None) -> None:
        self._pool, self._observe = pool, observe
        self._elements: dict[PCollection[Any], list[Any]] = {}

    def apply(self, transform: beam.PTransform, inputs: Any, options: PipelineOptions) -> Any:
        if not isinstance(transform, _PRIMITIVES):
            return transform.expand(inputs)
        return PCollection((inputs[0] if isinstance(inputs, tuple) else inputs).pipeline)

    def run_pipeline(self, pipeline: beam.Pipeline, options: PipelineOptions) -> PipelineResult:
        pipeline.visit(leaves := _Leaves())
        metrics = DirectMetrics()
        for node in leaves.in_order:
            with _counting(node.full_label, metrics):
                self._elements[node.outputs[None]] = self._run(node)
        return _PoolResult(metrics)

    def _run(self, node: AppliedPTransform) -> list[Any]:
        """Return the elements of one transform's output."""
        inputs = [self._elements.get(collection, []) for collection in node.inputs]
        match transform := node.transform:
            case Step():
                is_spread = isinstance(node.inputs[0].producer.transform, _SHUFFLES)
                return self._run_step(transform, inputs[0], self._pool if is_spread else map)
            case beam.ParDo(fn=CallableWrapperDoFn() as function, side_inputs=[]):
                return [out for one in inputs[0] for out in function.process(one, *transform.args)]
            case beam.Create():
                return list(transform.values)
            case beam.Flatten() | beam.Reshuffle():
                return list(chain.from_iterable(inputs))
            case beam.GroupByKey():
                return list(grouped(inputs[0]).items())
            case beam.CoGroupByKey():
                groups = list(map(grouped, inputs))
                keys = dict.fromkeys(chain.from_iterable(groups))
                return [(key, tuple(group[key] for group in groups)) for key in keys]
            case beam.CombinePerKey():
                return [(k, transform.fn.apply(values)) for k, values in grouped(inputs[0]).items()]
            case beam.CombineGlobally():
                return [CombineFn.maybe_from_callable(transform.fn).apply(inputs[0])]
        raise NotImplementedError(f"{node.full_label}: this runner has no {type(transform)}.")

    def _run_step(self, step: Step, tasks: list[Any], pool: Pool) -> list[Any]:
        sides = [
            view(self._elements[side.pvalue]) if (view := _SIDE_INPUTS.get(type(side))) else side
            for side in step.sides
        ]
        tasks = sorted(tasks, key=step.order) if step.order else tasks
        finished = pool(partial(do_task, function=step.function, job=step.job, sides=sides), tasks)
        if self._observe and step.shown and tasks:
            finished = self._observe(step.shown, len(tasks), finished)
        results, used = [], set()
        for task in finished:
            results += task.results
            used.update(task.used)
        step.job.store().note_used(used)
        return results


class _Leaves(PipelineVisitor):  # type: ignore[misc]
    """Lists the transforms that have no parts, each after those whose output it reads."""

    def __init__(self) -> None:
        self.in_order: list[AppliedPTransform] = []

    def visit_transform(self, node: AppliedPTransform) -> None:
        self.in_order.append(node)


class _PoolResult(PipelineResult):  # type: ignore[misc]
    def __init__(self, metrics: DirectMetrics) -> None:
        super().__init__(PipelineState.DONE)
        self._metrics = metrics

    def metrics(self) -> DirectMetrics:
        return self._metrics


@contextmanager
def _counting(label: str, metrics: DirectMetrics) -> Iterator[None]:
    """Gather in `metrics` what the block adds to Beam's counters."""
    container = MetricsContainer(label)
    sampler = statesampler.StateSampler(label, CounterFactory())
    statesampler.set_current_tracker(sampler)
    try:
        with sampler.scoped_state(label, "process", metrics_container=container):
            yield
    finally:
        statesampler.set_current_tracker(None)
    metrics.commit_logical(label, container.get_cumulative())


def grouped(pairs: Iterable[tuple[K, T]]) -> defaultdict[K, list[T]]:
    """Gather the values of each key."""
    groups = defaultdict(list)
    for key, value in pairs:
        groups[key].append(value)
    return groups


def run_on_pool(job: Job, pool: Pool, observe: Observer | None = None) -> PipelineResult:
    """Run a job to its end, with its tasks done by `pool`."""
    # Types serve to choose coders, and this runner has none.
    pipeline = beam.Pipeline(
        PoolRunner(pool, observe), PipelineOptions(["--no_pipeline_type_check"])
    )
    prepare(pipeline, job)
    return pipeline.run(test_runner_api=False)
