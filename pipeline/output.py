"""A job's two folders: where they lie, what they may hold, and which job may write to them.

The work folder holds all the raw text, so it is never among the shards. A launcher locks both
while it lives. A job can outlive its launcher, so it also has a claim: a file in the output folder
that names the one job that may publish.
"""

import json
import os
import shlex
import shutil
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from cemat.common import storage
from cemat.common.cache import cache_folder
from cemat.common.errors import CematError
from cemat.common.files import digest, fingerprint
from cemat.common.lease import leased
from cemat.common.locks import locked
from cemat.common.retries import MissingError
from cemat.common.settings import parse
from cemat.pipeline.store import Workspace, to_json
from cemat.schemas.manifest import MANIFEST_FILE, Manifest

# Earlier releases kept a folder of this name inside the output folder.
WORK_FOLDER = ".cemat-work"
_OWN = "damaged", "runs", "store"
# These are in the output folder only while a job is unfinished.
_LEASE, _CLAIM, _JOURNAL = ".cemat-lease", ".cemat-claim", ".cemat-journal"
START_AFRESH = (
    f"To replace shards whose {MANIFEST_FILE} is lost, empty their folder, and run again."
)


def _real(place: str) -> str:
    return place.rstrip("/") if storage.is_url(place) else os.path.realpath(place)


def is_within(path: str, folder: str) -> bool:
    """Say whether a file lies in a folder, at any depth and whatever links lead to either."""
    return _real(path).startswith(storage.join(_real(folder), ""))


def nearest_existing(place: str) -> str:
    """Return a URL as it is, and for a local path the nearest folder that exists."""
    if storage.is_url(place):
        return place
    return next(str(path) for path in (Path(place), *Path(place).parents) if path.exists())


def work_folder(out: str, chosen: str | None) -> str:
    """Return the `chosen` folder, or one beside `out`, or else one in the cache."""
    if chosen:
        first, second = sorted(f"{_real(place)}/" for place in (out, chosen))
        if second.startswith(first):
            raise CematError(f"The work folder {chosen} and {out} must lie apart. Choose another.")
        if storage.is_url(chosen):
            storage.check_is_bucket(chosen)
        if any(name[0] != "." and name not in _OWN for name in storage.names_in(chosen)):
            raise CematError(f"{chosen} holds files of its own. Give --work a new or empty folder.")
        return chosen.rstrip("/")
    parent, _, name = _real(out).rpartition("/")
    if storage.is_url(out):
        has_room_beside = storage.is_url(parent)
    else:
        has_room_beside = os.access(nearest_existing(f"{parent}/"), os.W_OK)
    if has_room_beside:
        return f"{parent}/.{name}{WORK_FOLDER}"
    return str(cache_folder().absolute() / "work" / fingerprint(_real(out)))


def remove_inner_work_folder(out: str, journal: str) -> None:
    """Delete the work folder that an earlier release left in `out`, but for its journal."""
    inner = storage.join(out, WORK_FOLDER)
    if storage.is_file(old := storage.join(inner, "journal")):
        storage.move(old, journal)
    if storage.is_url(inner):
        paths = [storage.join(inner, name) for name in storage.files_under(inner)]
        storage.each(storage.remove, paths, inner)
    elif os.path.islink(inner):
        os.unlink(inner)
    elif os.path.isdir(inner):
        shutil.rmtree(inner)


def check_output_folder(out: str) -> None:
    """Refuse an output location unless it is new, empty, or a folder that cemat wrote to."""
    if storage.is_web(out):
        raise CematError(f"{out} cannot be written to. Give --out a folder, gs:// or s3://.")
    if storage.is_file(out):
        raise CematError(f"{out} is a file. Give --out a new or empty folder.")
    names = storage.names_in(out)
    is_ours = published_manifest(out) or {_CLAIM, _JOURNAL, WORK_FOLDER}.intersection(names)
    if not is_ours and any(name[0] != "." for name in names):
        raise CematError(
            f"{out} holds files that are not shards. Give --out a new or empty folder."
        )


def locked_folder(folder: str, workspace: Workspace) -> AbstractContextManager[object]:
    """Lock a job's folder against other launchers and, if it is local, against its readers."""
    if storage.is_url(folder):
        return leased(storage.join(folder, _LEASE), workspace.run)
    return locked(Path(folder), writing=True)


def journal_path(workspace: Workspace) -> str:
    """Return the path of the list of files that are ours while `manifest.json` does not say."""
    return storage.join(workspace.out, _JOURNAL)


def is_published(name: str, checksum: str, workspace: Workspace) -> bool:
    """Say whether the output folder has this file with this checksum."""
    path = storage.join(workspace.out, name)
    return storage.is_file(path) and digest(storage.read_bytes(path)) == checksum


def published_manifest(out: str) -> Manifest | None:
    """Load the output folder's manifest, or return None if it has none."""
    path = storage.join(out, MANIFEST_FILE)
    if not storage.is_file(path):
        return None
    content = storage.read_bytes(path)
    try:
        return Manifest.from_bytes(content, path)
    except CematError as error:
        raise CematError(f"{error} {START_AFRESH}") from None


@dataclass(frozen=True, slots=True)
class DataflowJob:
    """Where a job runs on Dataflow. Its `id` is empty until the service has accepted it."""

    project: str
    region: str
    name: str
    id: str = ""

    @property
    def console_url(self) -> str:
        jobs = "https://console.cloud.google.com/dataflow/jobs"
        return f"{jobs}/{self.region}/{self.id}?project={self.project}"

    @property
    def cancel_command(self) -> str:
        place = f"--project={self.project}", f"--region={self.region}"
        return shlex.join(["gcloud", "dataflow", "jobs", "cancel", self.id or "JOB_ID", *place])


@dataclass(frozen=True, slots=True)
class Claim:
    """The job that may publish to an output folder, by its `Workspace.run`."""

    run: str
    dataflow: DataflowJob | None = None


def claim_path(workspace: Workspace) -> str:
    """Return the path of the output folder's claim."""
    return storage.join(workspace.out, _CLAIM)


def read_claim(path: str) -> Claim | None:
    """Return an output folder's claim, or None if no job is under way or was cut short."""
    try:
        claim = json.loads(storage.read_bytes(path))
    except (MissingError, ValueError):
        return None
    return parse(Claim, claim, path)


def write_claim(workspace: Workspace, claim: Claim) -> None:
    """Make a job the one that may publish."""
    storage.write_bytes(claim_path(workspace), to_json(claim))


def holds_claim(workspace: Workspace) -> bool:
    """Say whether this job is the one that may publish."""
    return (claim := read_claim(claim_path(workspace))) is not None and claim.run == workspace.run


def check_claim(workspace: Workspace) -> None:
    """Raise `CematError` unless this job is the one that may publish."""
    if not holds_claim(workspace):
        raise CematError(
            f"This job may not publish to {workspace.out}: another job was started on that folder "
            f"since, or {claim_path(workspace)} was deleted. Let one job run at a time."
        )


def release_claim(workspace: Workspace) -> None:
    """Remove the claim, if it is this job's."""
    if holds_claim(workspace):
        storage.remove(claim_path(workspace))
