"""The Prune step, which deletes the work files that the finished job did not use.

What is left is what a later job could reuse.
"""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import groupby

from cemat.common import storage
from cemat.common.files import digest
from cemat.pipeline.steps.job import Job
from cemat.pipeline.workspace.output import holds_claim, release_claim
from cemat.pipeline.workspace.store import Store

_USED = "used"
# The work folder may hold other files too.
_SUBFOLDER = re.compile("[0-9a-f]{2}")
_STORED = re.compile(r"\.?[0-9a-f]{64}[.\w]*")
_NOTE = re.compile(r"[0-9a-f]{32}/([-\w]+/)?[.\w]+")


def note_used(names: Iterable[str], store: Store) -> None:
    """Leave a note of the files in the store that some tasks used, so that they are kept."""
    if used := sorted(set(names)):
        store.write_note(f"{_USED}/{digest(''.join(used).encode())}", used)


def list_used_notes(out: str, job: Job, store: Store) -> Iterator[str]:
    """Yield the notes that `note_used` left."""
    return iter(store.notes_in(_USED))


def used_files(note: str, job: Job, store: Store) -> Iterator[tuple[str, list[str]]]:
    """Yield the files of one note. The key is their subfolder of the store."""
    return ((key, list(run)) for key, run in groupby(store.read_note(note), lambda name: name[:2]))


def list_subfolders(out: str, job: Job, store: Store) -> Iterator[tuple[str, list[str]]]:
    """Yield each subfolder of the store as a key, so that one with no used file is pruned too."""
    names = storage.names_in(storage.join(job.workspace.work, "store"))
    return ((name, []) for name in names if _SUBFOLDER.fullmatch(name))


def prune(group: tuple[str, Iterable[list[str]]], job: Job, store: Store) -> Iterator[int]:
    """Delete the unused files of one subfolder of the store, and yield their number."""
    folder = storage.join(job.workspace.work, "store", group[0])
    used = {name for names in group[1] for name in names}
    unused = [n for n in storage.names_in(folder) if n not in used and _STORED.fullmatch(n)]
    if unused and holds_claim(job.workspace):
        _remove(unused, folder)
    yield len(unused)


def finish(pruned: int, job: Job, store: Store) -> Iterator[str]:
    """Delete the notes of all launches, give up the claim, and yield the output folder."""
    workspace = job.workspace
    if holds_claim(workspace):
        folder = storage.join(workspace.work, "runs")
        _remove(list(filter(_NOTE.fullmatch, storage.files_under(folder))), folder)
        if workspace.is_suspect:
            storage.remove(workspace.damage_mark)
        release_claim(workspace)
    yield workspace.out


def _remove(names: list[str], folder: str) -> None:
    """Delete these files from a folder, and the local folders that this leaves empty."""
    paths = [storage.join(folder, name) for name in names]
    storage.each(storage.remove, paths, folder)
    for parent in () if storage.is_url(folder) else {os.path.dirname(path) for path in paths}:
        with suppress(OSError):
            while len(parent) >= len(folder):
                os.rmdir(parent)
                parent = os.path.dirname(parent)
