"""The Beam transforms that the graph is made of: a step, which calls a function, and a box."""

import re
from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any, Concatenate, ParamSpec, get_args, get_type_hints

import apache_beam as beam

from cemat.common.errors import CematError
from cemat.pipeline.job import Job
from cemat.pipeline.versions import check_same_program
from cemat.pipeline.work.ledger import Ledger, counters

NAMESPACE = "cemat"
P = ParamSpec("P")
StepFunction = Callable[..., Iterable[Any]]
# How runners quote an error, at the end of a worker's traceback.
_QUOTED = re.compile(r"CematError: (.*?)(?: \[while running |\n\n|\Z)", re.DOTALL)
_TRACEBACK = "Traceback (most recent call last):"


class Step(beam.PTransform):  # type: ignore[misc]
    """Calls `function(task, job, store, *sides)` on each element, and emits what it yields.

    sides: side inputs, or plain values.
    shown: the name of its progress bar, on a runner that has them.
    order: the key by which such a runner sorts the tasks.
    """

    def __init__(
        self,
        function: StepFunction,
        job: Job,
        *sides: Any,
        shown: str = "",
        order: Callable[[Any], Any] | None = None,
    ) -> None:
        super().__init__(function.__name__.title().replace("_", ""))
        self.function, self.job, self.sides = function, job, sides
        self.shown, self.order = shown, order

    def expand(self, tasks: Any) -> Any:
        (result,) = get_args(get_type_hints(self.function)["return"])
        call = beam.ParDo(_StepFn(self.function, self.job), *self.sides)
        return tasks | "Call" >> call.with_output_types(result)


class _StepFn(beam.DoFn):  # type: ignore[misc]
    def __init__(self, function: StepFunction, job: Job) -> None:
        self._function, self._job = function, job

    def setup(self) -> None:
        check_same_program(self._job.workspace.program)

    def start_bundle(self) -> None:
        self._store = self._job.store()

    def process(self, task: Any, *sides: Any) -> Any:
        try:
            yield from self._function(task, self._job, self._store, *sides)
        except CematError as error:
            # Under its plain name, `users_error` finds it in any runner's report.
            raise CematError(str(error)) from None

    def finish_bundle(self) -> None:
        self._store.note_used(self._store.used)


class ModelStep(Step):
    """A step whose one side is a filter with a model, which `RunInference` loads and shares."""

    def expand(self, tasks: Any) -> Any:
        # Where torch is installed, Beam's module imports it.
        from cemat.pipeline.inference import run_inference

        return tasks | run_inference(self.function, self.job, *self.sides)


class _Box(beam.PTransform):  # type: ignore[misc]
    def __init__(self, name: str, wire: Callable[[Any], Any]) -> None:
        super().__init__(name)
        self._wire = wire

    def expand(self, inputs: Any) -> Any:
        return self._wire(inputs)


def box(wire: Callable[Concatenate[Any, P], Any]) -> Callable[P, beam.PTransform]:
    """Make a transform of a function whose first argument is its input, under the function's name.

    `beam.ptransform_fn` would print the whole job into each step's label and display data.
    """

    @wraps(wire)
    def make(*arguments: P.args, **keywords: P.kwargs) -> beam.PTransform:
        return _Box(wire.__name__, lambda inputs: wire(inputs, *arguments, **keywords))

    return make


def counted(keyed: tuple[str, Ledger]) -> tuple[str, Ledger]:
    """Add a ledger to the job's counters, and pass it on."""
    for name, amount in counters(keyed[1]):
        beam.metrics.Metrics.counter(NAMESPACE, name).inc(amount)
    return keyed


def users_error(error: Exception) -> CematError | None:
    """Return the `CematError` that made a pipeline fail, out of the runner's wording, if any.

    Only the last traceback counts. A runner also quotes errors that a retry got past.
    """
    text = f"CematError: {error}" if isinstance(error, CematError) else str(error)
    messages = _QUOTED.findall(text.rpartition(_TRACEBACK)[2])
    return CematError(messages[-1].strip()) if messages else None
