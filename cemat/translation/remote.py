"""Opening runs and models by path or by URL. Commands work on a local folder either way."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cemat.common.cache import (
    cache_bytes,
    cache_folder,
    errors_naming_url,
    evict,
    fetch_lock,
    protected_from_eviction,
)
from cemat.common.errors import CematError, DamagedError, require_extra
from cemat.common.files import digest, is_remote, write_bytes
from cemat.common.secrets import without_secrets
from cemat.schemas.model_files import MODEL_FILES, MODEL_FOLDER, OPTIONAL_FILES, find_model_file
from cemat.schemas.text_setup import TOKENIZERS_FILE, text_files


@contextmanager
def local_model(place: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a local folder for a run or a model, fetching it into the cache if it is at a URL.

    Of a remote run, only the model's files are fetched.
    """
    if not is_remote(place := os.fspath(place)):
        yield Path(place)
        return
    require_extra("remote")
    url, card = _find_model(place)
    copy = cache_folder() / digest(url.encode())[:32] / "run" / MODEL_FOLDER
    copy.mkdir(parents=True, exist_ok=True)
    try:
        with errors_naming_url(copy, url), protected_from_eviction(copy):
            for name in {*MODEL_FILES} - {card}:
                (copy / name).unlink(missing_ok=True)
            for name in (card, *MODEL_FILES[card], TOKENIZERS_FILE):
                _refresh(url, copy / name)
            for name in text_files(copy):
                _refresh(url, copy / name)
            for name in OPTIONAL_FILES:
                _refresh_if_there(url, copy / name)
            yield copy
    except DamagedError as error:
        if without_secrets(url) not in str(error):
            raise
        shutil.rmtree(copy, ignore_errors=True)
        raise DamagedError(f"{error} The next try fetches it anew.") from None


def _find_model(place: str) -> tuple[str, str]:
    """Return the URL of the model's folder at or in `place`, and the name of its card."""
    from cemat.common import storage

    if found := find_model_file(place, MODEL_FILES, storage.is_file):
        url, _, card = found.rpartition("/")
        return url, card
    raise CematError(
        f"{place} holds no model. Give the --out of `cemat-train`, which has one after its first "
        "validation, or the `model` folder in it. Check the address and your credentials too."
    )


def _refresh_if_there(url: str, path: Path) -> None:
    from cemat.common import storage

    if storage.is_file(storage.join(url, path.name)):
        _refresh(url, path)
    else:
        path.unlink(missing_ok=True)


def _refresh(url: str, path: Path) -> None:
    """Fetch a file of a remote folder, unless the cache has the version that is there now."""
    from cemat.common import storage

    address, stamp = storage.join(url, path.name), path.with_name(f".{path.name}.version")
    with fetch_lock(path):
        version = storage.version_of(storage.describe(address))
        current = json.dumps(version).encode()
        if not (version and path.exists() and stamp.exists() and stamp.read_bytes() == current):
            evict(cache_folder(), cache_bytes() - ((version and version[0]) or 0))
            storage.download(address, path)
            write_bytes(stamp, current)
        os.utime(path)
