"""Running a recipe's job as a Beam pipeline of its own."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions

from cemat.common.errors import CematError
from cemat.pipeline.graph import prepare
from cemat.pipeline.job import Job
from cemat.pipeline.transforms import users_error


def check_runner(pipeline: beam.Pipeline) -> None:
    """Refuse the one runner that is known to give wrong results."""
    if type(pipeline.runner).__name__ == "DaskRunner":
        raise CematError(
            "Beam's DaskRunner skips parts of a graph like this one. Use another runner, or "
            "`cemat prepare --runner dask`."
        )


def start(runner: str, options: Sequence[str], job: Job) -> Any:
    """Start the job on a Beam runner, and return Beam's result.

    The runner's workers need this package, and access to the job's files.
    """
    try:
        pipeline = beam.Pipeline(runner, PipelineOptions(list(options)))
    except (ValueError, ImportError) as error:
        raise CematError(f"Beam cannot start --runner {runner}: {error}") from None
    if type(pipeline.runner).__name__ == "SwitchingDirectRunner":
        raise CematError(f"Beam's {runner} would download a program. Leave --runner out.")
    check_runner(pipeline)
    prepare(pipeline, job)
    with reporting_users_errors():
        return pipeline.run()


@contextmanager
def reporting_users_errors() -> Iterator[None]:
    """Raise a worker's `CematError` in place of the runner's error that quotes it."""
    try:
        yield
    except Exception as error:
        raise users_error(error) or error from None


def run_on_beam(runner: str, options: Sequence[str], job: Job) -> None:
    """Run the job on a Beam runner, and wait for it to finish."""
    result = start(runner, options, job)
    with reporting_users_errors():
        result.wait_until_finish()
