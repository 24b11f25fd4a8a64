"""Where a job's work folder lies. It holds all the raw text, so it is never among the shards."""

import os
import shutil
from pathlib import Path

from cemat.common import storage
from cemat.common.cache import cache_folder
from cemat.common.errors import CematError
from cemat.common.files import fingerprint

# Earlier releases kept a folder of this name inside the output folder.
WORK_FOLDER = ".cemat-work"
_OWN = "damaged", "runs", "store"


def _real(place: str) -> str:
    return place.rstrip("/") if storage.is_url(place) else os.path.realpath(place)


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
