"""Starting a job: claim the output folder, and leave the workers their files."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from cemat.common import storage
from cemat.common.errors import CematError
from cemat.pipeline.job import Job
from cemat.pipeline.output import (
    WORK_FOLDER,
    Claim,
    DataflowJob,
    check_output_folder,
    claim_path,
    holds_claim,
    journal_path,
    locked_folder,
    published_manifest,
    read_claim,
    release_claim,
    remove_inner_work_folder,
    write_claim,
)
from cemat.pipeline.plan import JobPlan
from cemat.pipeline.store import SOURCES_NOTE
from cemat.schemas.manifest import Manifest

IsRunning = Callable[[DataflowJob], bool]


@contextmanager
def launched(
    plan: JobPlan,
    dataflow: DataflowJob | None = None,
    is_running: IsRunning | None = None,
    waits: bool = True,
) -> Iterator[Job]:
    """Lock and claim the output folder, store the job's inputs, and yield the job to run.

    dataflow: where the job will run, if on Dataflow.
    is_running: asks Dataflow about an earlier job whose launcher is gone.
    waits: the job will end before the lock is given up.
    """
    workspace = plan.job.workspace
    check_output_folder(workspace.out)
    with locked_folder(workspace.out, workspace), locked_folder(workspace.work, workspace):
        refuse_running_job(plan.job, is_running)
        remove_inner_work_folder(workspace.out, journal_path(workspace))
        storage.write_bytes(storage.join(workspace.work, ".gitignore"), b"*\n")
        is_suspect = storage.is_file(workspace.damage_mark)
        workspace = replace(workspace, is_locked=waits, is_suspect=is_suspect)
        job = replace(plan.job, workspace=workspace)
        store = job.store()
        store.note_used(store.each(store.put, plan.assets))
        store.write_note(SOURCES_NOTE, plan.sources)
        write_claim(workspace, Claim(workspace.run, dataflow))
        try:
            yield job
        except CematError:
            if waits and not dataflow:
                release_claim(workspace)
            raise


def refuse_running_job(job: Job, is_running: IsRunning | None) -> None:
    """Raise `CematError` if a job on Dataflow may still be writing to the output folder."""
    earlier = storage.join(job.workspace.out, WORK_FOLDER, "claim")
    path = earlier if storage.is_file(earlier) else claim_path(job.workspace)
    if not (other := (claim := read_claim(path)) and claim.dataflow):
        return
    named = " ".join(
        filter(None, ("The Dataflow job", other.id or other.name, "in", other.project))
    )
    unfinished = f"{named} was started on {job.workspace.out}, and has not finished it."
    remedy = f"If that job has ended, delete {path}, and run again."
    if not is_running:
        raise CematError(f"{unfinished} {remedy}")
    try:
        has_ended = not is_running(other)
    except CematError as error:
        raise CematError(f"{unfinished} {error} {remedy}") from None
    if not has_ended:
        raise CematError(
            f"{named} is still writing to {job.workspace.out}. Wait for it, or cancel it: "
            f"{other.cancel_command}"
        )


def finished_manifest(job: Job) -> Manifest:
    """Return the manifest that a job has published."""
    if holds_claim(job.workspace) or not (manifest := published_manifest(job.workspace.out)):
        raise CematError(
            f"The runner returned, but the job's result is not in {job.workspace.out}. Its "
            "workers must see that folder at the same path or URL, and the job must run to its end."
        )
    return manifest
