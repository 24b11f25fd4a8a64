"""Publish: replace the output folder's files and its manifest, and prune the work folder.

`manifest.json` is removed first and written last, so it never describes the wrong files. Each
function can be repeated without harm. What pruning leaves is what a later job could reuse.
"""

import json
import os
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import get_args

from cemat.common import storage
from cemat.common.errors import CematError
from cemat.common.locks import locked
from cemat.pipeline.job import Job
from cemat.pipeline.output import (
    START_AFRESH,
    check_claim,
    holds_claim,
    is_published,
    journal_path,
    published_manifest,
    release_claim,
)
from cemat.pipeline.steps.manifest import MANIFEST_NOTE, UNPUBLISHED_NOTE
from cemat.pipeline.store import USED_NOTES, Store, Workspace, to_json
from cemat.schemas.manifest import (
    DROPPED_ROWS,
    INDUCED,
    MANIFEST_FILE,
    Manifest,
    Split,
    check_inside,
)

_FILES_PER_TASK = 200
# The work folder may hold other files too.
_SUBFOLDER = re.compile("[0-9a-f]{2}")
_STORED = re.compile(r"\.?[0-9a-f]{64}[.\w]*")
_NOTE = re.compile(r"[0-9a-f]{32}/([-\w]+/)?[.\w]+")


@dataclass(frozen=True, slots=True)
class FileChange:
    """A file of the output folder to write or to delete.

    content: its name in the store, or None to delete it.
    is_copied: the store keeps the content, for later jobs or for another file.
    """

    name: str
    content: str | None = None
    is_copied: bool = False


def plan_changes(draft: str, job: Job, store: Store) -> Iterator[tuple[FileChange, ...]]:
    """Withdraw the earlier manifest, and yield the changes to the output folder in batches.

    draft: the path of the new manifest.
    """
    workspace = job.workspace
    check_claim(workspace)
    manifest = Manifest.from_bytes(storage.read_bytes(draft), draft)
    before, files = published_manifest(workspace.out), manifest.checksums
    journal = journal_path(workspace)
    ours = set(json.loads(storage.read_bytes(journal)) if storage.is_file(journal) else ())
    ours.update(before.checksums if before else ())
    small = manifest.small_assets
    assets = [name for name, sha in small.items() if not is_published(name, sha, workspace)]
    for name in assets:
        store.get(files[name])
    new = [
        *assets,
        *(n for n in manifest.assets if n not in small),
        *store.read_note(UNPUBLISHED_NOTE),
    ]
    _check_nothing_is_lost(set(new) - ours, before, workspace)
    if before != manifest:
        is_guarded = workspace.is_locked or storage.is_url(workspace.out)
        with nullcontext() if is_guarded else locked(Path(workspace.out), writing=True):
            storage.write_bytes(journal, to_json(sorted(ours.union(files))))
            storage.remove(storage.join(workspace.out, MANIFEST_FILE))
    uses = Counter(files.values())
    changes = [FileChange(name) for name in sorted(ours.difference(files))]
    changes += [FileChange(n, files[n], n in manifest.assets or uses[files[n]] > 1) for n in new]
    return _batches(changes)


def _check_nothing_is_lost(names: set[str], before: Manifest | None, workspace: Workspace) -> None:
    """Refuse to overwrite a user's file under one of these names, or an edited dictionary."""
    out = workspace.out
    present = set(storage.names_in(out)).union(
        f"{split}/{name}"
        for split in (*get_args(Split), DROPPED_ROWS.rstrip("/"))
        for name in storage.files_under(storage.join(out, split))
    )
    for name in sorted(names & present):
        raise CematError(
            f"{storage.join(out, name)} is in the way, and is not cemat's. Move it, and run again."
            + ("" if before else f" {START_AFRESH}")
        )
    for name, checksum in before.assets.items() if before else ():
        if (
            name.startswith(INDUCED)
            and name in present
            and not is_published(name, checksum, workspace)
        ):
            raise CematError(
                f"{storage.join(out, name)} was edited. Move it, name it in `word_lists:`, and run "
                "again."
            )


def _batches(changes: list[FileChange]) -> Iterator[tuple[FileChange, ...]]:
    """Divide changes among tasks. Names that some disks take for one stay together, in order."""
    batches, count = defaultdict(list), len(changes) // _FILES_PER_TASK + 1
    for change in changes:
        batches[zlib.crc32(change.name.lower().encode()) % count].append(change)
    return map(tuple, batches.values())


def change_files(changes: tuple[FileChange, ...], job: Job, store: Store) -> Iterator[int]:
    """Make a batch of changes to the output folder, and yield their number."""
    check_claim(job.workspace)

    def change(file: FileChange) -> None:
        check_inside(file.name)
        target = storage.join(job.workspace.out, file.name)
        if file.content is None:
            storage.remove(target)
        elif store.has(file.content) and not file.is_copied:
            storage.move(store.path(file.content), target)
        elif not is_published(file.name, file.content, job.workspace):
            storage.write_bytes(target, store.get(file.content))

    store.each(change, changes)
    yield len(changes)


def publish(changed: int, job: Job, store: Store) -> Iterator[str]:
    """Write the manifest, once all the files are in place, and yield the output folder."""
    out = job.workspace.out
    check_claim(job.workspace)
    if not storage.is_file(path := storage.join(out, MANIFEST_FILE)):
        _remove_emptied_folders(job.workspace)
        storage.write_bytes(path, storage.read_bytes(store.note_path(MANIFEST_NOTE)))
    storage.remove(journal_path(job.workspace))
    yield out


def _remove_emptied_folders(workspace: Workspace) -> None:
    if not storage.is_url(workspace.out):
        folders = {
            Path(name).parent for name in json.loads(storage.read_bytes(journal_path(workspace)))
        }
        for folder in sorted({p for f in folders for p in (f, *f.parents)[:-1]}, reverse=True):
            with suppress(OSError):
                os.rmdir(Path(workspace.out, folder))


def list_used_notes(out: str, job: Job, store: Store) -> Iterator[str]:
    """Yield the notes that `Store.note_used` left."""
    return iter(store.notes_in(USED_NOTES))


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
