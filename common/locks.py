"""Locks on local folders, which keep a job that writes apart from all other jobs."""

import fcntl
import logging
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from cemat.common.errors import CematError

_STAGING = ".cemat-partial-"


@contextmanager
def locked(folder: Path, *, writing: bool) -> Iterator[None]:
    """Let one job write to `folder`, or any number read it. The lock ends with the process.

    The folder itself is locked, so no file is left in it, and a reader needs no right to write.
    """
    if writing:
        folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        if not _try_lock(descriptor, writing):
            raise CematError(
                f"Another job is using {folder}. Wait for it, or choose another folder."
            )
        yield
    finally:
        os.close(descriptor)


@contextmanager
def staging_folder(parent: Path) -> Iterator[Path]:
    """Yield a new hidden folder in `parent`, and remove it afterwards.

    It is locked meanwhile, so that `clear_staging_folders` can tell it from one that a kill left.
    """
    clear_staging_folders(parent)
    folder = tempfile.TemporaryDirectory(prefix=_STAGING, dir=parent)
    with folder as name, locked(Path(name), writing=True):
        yield Path(name)


def clear_staging_folders(parent: Path) -> None:
    """Remove the staging folders in `parent` that no process is using."""
    for folder in parent.glob(f"{_STAGING}*"):
        with suppress(CematError, OSError), locked(folder, writing=True):
            shutil.rmtree(folder)


def _try_lock(descriptor: int, exclusive: bool) -> bool:
    """Lock without waiting, and return False only if another job holds the lock."""
    from filelock import lock_descriptor

    try:
        if exclusive:
            return lock_descriptor(descriptor, blocking=False)
        # filelock's shared lock is a database that each reader must write to.
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        if isinstance(error, BlockingIOError):
            return False
        _warn_once(error.strerror)
    return True


@cache
def _warn_once(cause: str) -> None:
    message = (
        "warning: This file system has no locks (%s). Let only one job at a time use a folder."
    )
    logging.getLogger("cemat").warning(message, cause)
