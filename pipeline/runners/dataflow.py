"""Launching a job on Dataflow, and watching it. The job needs no launcher to finish."""

import re
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any

from apache_beam.options.pipeline_options import GoogleCloudOptions, PipelineOptions
from apache_beam.runners.runner import PipelineState

from cemat.common.errors import CematError
from cemat.pipeline.job import Job
from cemat.pipeline.output import (
    Claim,
    DataflowJob,
    claim_path,
    holds_claim,
    read_claim,
    release_claim,
    write_claim,
)
from cemat.pipeline.plan import JobPlan
from cemat.pipeline.runners.beam_runner import start
from cemat.pipeline.runners.launch import finished_manifest, launched
from cemat.pipeline.transforms import NAMESPACE, users_error
from cemat.schemas.manifest import Manifest

POLL_SECONDS = 30.0
_RUNNER = "DataflowRunner"
_TOTALS = "rows_read", "rows_kept", "rows_dropped"
# The errors with which Dataflow ends a job, when the cause is in one just before.
_SUMMARY = re.compile(
    r"^Workflow failed\.\s*$|work item (has failed|was attempted)(?!.*Root cause)"
)
_JUST_BEFORE = timedelta(minutes=10)
# A message as far as the last frame of its tracebacks.
_FRAMES = re.compile(r"\A(?s:.*)\n  File .*\n(?: .*\n)*")

Say = Callable[[str], None]


def graph_bytes(plan: JobPlan, options: Sequence[str]) -> int:
    """Build a job's graph under the options of a dry run, and return its size."""
    return int(start(_RUNNER, options, plan.job).job.proto_pipeline.ByteSize())


def planned_job(options: PipelineOptions) -> DataflowJob:
    """Return where a pipeline with these options will run."""
    cloud = options.view_as(GoogleCloudOptions)
    return DataflowJob(cloud.project, cloud.region, cloud.job_name or "")


def is_running(job: DataflowJob, options: PipelineOptions) -> bool:
    """Ask Dataflow whether a job has yet to end, with the credentials that `options` give.

    Raises `CematError` if there is no telling.
    """
    from google.api_core.exceptions import NotFound

    if not (job.id or job.name):
        raise CematError("It was started without --job_name, so Dataflow cannot be asked.")
    if options.view_as(GoogleCloudOptions).template_location and job == planned_job(options):
        # A Flex Template is launched by a job of this name, and no two active jobs share one.
        return False
    # Beam's own methods repeat a 404 for ten minutes, and look for an absent name for ever.
    jobs, place = _client(options)._jobs_client, _place(job)
    try:
        if job.id:
            matching = [jobs.get_job(place | {"job_id": job.id})]
        else:
            matching = [
                j for j in jobs.list_jobs(place | {"filter": "ACTIVE"}) if j.name == job.name
            ]
    except NotFound:
        return False
    except _service_errors() as error:
        raise CematError(f"Dataflow could not be asked about it ({error}).") from None
    return not all(PipelineState.is_terminal(_state(match)) for match in matching)


def run_on_dataflow(
    plan: JobPlan, options: Sequence[str], say: Say, waits: bool
) -> Manifest | None:
    """Launch a job and, if `waits`, report on it until it ends and return its manifest."""
    parsed = PipelineOptions(list(options))
    placed = planned_job(parsed)
    earlier = read_claim(claim_path(plan.job.workspace))
    try:
        with launched(plan, placed, partial(is_running, options=parsed), waits=False) as job:
            result = _submit(options, job, placed, earlier, say)
            if not result.has_job:
                say(f"Wrote the description of the job {placed.name}, which Dataflow can run once.")
                return None
            placed = replace(placed, id=result.job_id())
            say(f"Dataflow job {placed.id}: {placed.console_url}")
            if holds_claim(job.workspace):
                write_claim(job.workspace, Claim(job.workspace.run, placed))
        if not waits:
            say(_still_running(placed))
            return None
        state = _wait(result, placed, parsed, say)
    except KeyboardInterrupt:
        if placed.id:
            say(_still_running(placed))
        raise
    if state != PipelineState.DONE:
        release_claim(job.workspace)
        cause = _cause(placed, parsed) if state == PipelineState.FAILED else ""
        raise CematError(
            f"The Dataflow job ended as {state}. {cause and f'{cause} '}Its logs are at "
            f"{placed.console_url}. The same command goes on from where it was."
        )
    return finished_manifest(job)


def _submit(
    options: Sequence[str], job: Job, placed: DataflowJob, earlier: Claim | None, say: Say
) -> Any:
    """Submit a job and return Beam's result. If it is surely not accepted, undo its claim."""
    from apache_beam.runners.dataflow.internal.apiclient import DataflowJobAlreadyExistsError
    from google.api_core.exceptions import ServerError

    unsure = f"Dataflow may have accepted the job {placed.name}. Look for it in the console."
    try:
        return start(_RUNNER, options, job)
    except KeyboardInterrupt:
        say(unsure)
        raise
    except ServerError as error:
        raise CematError(f"{unsure} Its answer was: {error}") from None
    except BaseException as error:
        # Dataflow may have refused this job because the earlier one is still starting.
        if earlier:
            write_claim(job.workspace, earlier)
        release_claim(job.workspace)
        if isinstance(error, (DataflowJobAlreadyExistsError, *_service_errors())):
            raise CematError(f"Dataflow did not accept the job: {error}") from None
        raise


def _wait(result: Any, job: DataflowJob, options: PipelineOptions, say: Say) -> str:
    """Report a job's state and counters whenever they change, and return its last state."""
    last = ""
    try:
        client = _client(options)
        while True:
            state: str = result.state
            if (line := state.replace("_", " ").capitalize() + _counts(job, client)) != last:
                say(last := line)
            if PipelineState.is_terminal(state):
                return state
            time.sleep(POLL_SECONDS)
    except _service_errors() as error:
        raise CematError(f"Lost touch with Dataflow ({error}). {_still_running(job)}") from None


def _still_running(job: DataflowJob) -> str:
    return (
        f"The job is still running, and will publish its shards by itself. To cancel it: "
        f"{job.cancel_command}"
    )


def _counts(job: DataflowJob, client: Any) -> str:
    """Describe a job's counters, or return "" if Dataflow does not give them."""
    try:
        # Beam's own query fails on a counter that no finished task has added to yet.
        metrics = client._metrics_client.get_job_metrics(_place(job) | {"job_id": job.id}).metrics
    except _service_errors():
        return ""
    # A step's counter comes as tentative and as committed. The committed one is put last, and wins.
    ours = (m for m in metrics if m.name.context.get("namespace") == NAMESPACE)
    ordered = sorted(ours, key=lambda m: m.name.context.get("tentative") != "true")
    values = {(m.name.name, m.name.context.get("step")): m.scalar or 0 for m in ordered}
    totals = {name: sum(int(n) for key, n in values.items() if key[0] == name) for name in _TOTALS}
    return ": " + ", ".join(f"{n:,} {name.replace('_', ' ')}" for name, n in totals.items())


def _cause(job: DataflowJob, options: PipelineOptions) -> str:
    """Return the error that ended a job, if any. Dataflow also logs those that a retry got past."""
    # The last errors are logged some 30 seconds after the job has failed.
    time.sleep(POLL_SECONDS)
    request = _place(job) | {"job_id": job.id, "minimum_importance": "JOB_MESSAGE_ERROR"}
    try:
        errors = list(_client(options)._messages_client.list_job_messages(request))
    except _service_errors():
        return ""
    recent = [e.message_text for e in errors if errors[-1].time - e.time <= _JUST_BEFORE]
    causes = [text for text in recent if not _SUMMARY.search(" ".join(text.split()))]
    last = (causes or recent or [""])[-1]
    return str(users_error(RuntimeError(last)) or " ".join(_FRAMES.sub("", last).split())[:2_000])


def _client(options: PipelineOptions) -> Any:
    """Make Beam's client, which holds Google's own under the options' endpoint and credentials."""
    from apache_beam.runners.dataflow.internal.apiclient import DataflowApplicationClient

    return DataflowApplicationClient(options)


def _place(job: DataflowJob) -> dict[str, str]:
    return {"project_id": job.project, "location": job.region}


def _state(job: Any) -> str:
    from apache_beam.runners.dataflow.dataflow_runner import DataflowPipelineResult

    return str(DataflowPipelineResult.api_jobstate_to_pipeline_state(job.current_state))


def _service_errors() -> tuple[type[Exception], ...]:
    """Return the errors of a request that Google refused or did not get."""
    from google.api_core.exceptions import GoogleAPIError
    from google.auth.exceptions import GoogleAuthError

    return GoogleAPIError, GoogleAuthError, OSError
