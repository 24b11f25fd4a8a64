"""Reading and writing files by path or URL, through fsspec."""

import logging
import os
import re
import shutil
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import unquote, urlsplit

import fsspec

from cemat.common import files, web
from cemat.common.errors import CematError, require_extra
from cemat.common.retries import MissingError, with_retries
from cemat.common.retries import is_url as is_url

S = TypeVar("S")
T = TypeVar("T")

_THREADS = 16
_VERSIONS = (*web.STAMPS, "generation", "md5Hash")


def is_web(path: str) -> bool:
    """Say whether a path is an HTTP or HTTPS address."""
    return path.lower().startswith(("http://", "https://"))


def join(folder: str, *names: str) -> str:
    """Join names onto a folder's path or URL."""
    return "/".join([folder.rstrip("/"), *names])


def file_name(path: str) -> str:
    """Return the last part of a path or URL, without a web address's query or percent-escapes."""
    return (unquote(urlsplit(path).path) if is_web(path) else path).rpartition("/")[2]


def each(action: Callable[[S], T], items: Sequence[S], place: str) -> list[T]:
    """Call `action` on each item: several at once if `place` is a URL, where calls wait."""
    if len(items) < 2 or not is_url(place):
        return list(map(action, items))
    with ThreadPoolExecutor(_THREADS) as threads:
        return list(threads.map(action, items))


@cache
def _s3_session() -> Any:
    """Make a session whose uploads do not wait for `100 Continue`, a wait that has no timeout."""
    from aiobotocore.session import AioSession
    from botocore.handlers import add_expect_header

    (session := AioSession()).unregister("before-call.s3", add_expect_header)
    return session


def _filesystem(path: str) -> Any:
    match scheme := path.partition("://")[0].lower() if is_url(path) else None:
        case None:
            return fsspec.filesystem("file")
        case "http" | "https":
            return web.filesystem()
        case "s3":
            require_extra("s3")
            return fsspec.filesystem("s3", use_listings_cache=False, session=_s3_session())
        case "gs":
            require_extra("gcs")
            # gcsfs's default class also calls a control service, and an emulator takes no token.
            from gcsfs.core import GCSFileSystem

            # It logs a traceback for each error that it also raises.
            logging.getLogger("gcsfs").setLevel(logging.CRITICAL)
            emulated = {"token": "anon"} if os.environ.get("STORAGE_EMULATOR_HOST") else {}
            return GCSFileSystem(use_listings_cache=False, **emulated)
    raise CematError(f"{path}: {scheme}:// is not read. Use a path, https://, gs:// or s3://.")


@with_retries
def describe(path: str) -> dict[str, Any]:
    """Return fsspec's details of a file, such as its type and size."""
    details: dict[str, Any] = web.describe(path) if is_web(path) else _filesystem(path).info(path)
    return details


def is_file(path: str) -> bool:
    """Say whether there is a file at a path or URL."""
    if not is_url(path):
        return os.path.isfile(path)
    try:
        return bool(describe(path)["type"] == "file")
    except MissingError:
        return False


def version_of(details: dict[str, Any]) -> list[Any] | None:
    """Return the size and version stamps that `describe` found, or None if there is no stamp.

    The result changes whenever the file does.
    """
    stamps = [details[key] for key in _VERSIONS if details.get(key)]
    return [details["size"], *stamps] if stamps else None


@with_retries
def matching(pattern: str) -> list[str]:
    """List the files that match a URL with wildcards.

    A web server must serve an index of them.
    """
    filesystem = _filesystem(pattern)
    found = filesystem.glob(pattern, detail=True).items()
    return sorted(filesystem.unstrip_protocol(n) for n, d in found if d["type"] == "file")


@with_retries
def files_under(folder: str) -> list[str]:
    """List the files at any depth under a folder, by their paths relative to it."""
    if not is_url(folder):
        walk = os.walk(folder, followlinks=True)
        inside = ((os.path.relpath(top, folder), names) for top, _, names in walk)
        return sorted(f"{top}/{n}".removeprefix("./") for top, names in inside for n in names)
    filesystem, prefix = _filesystem(folder), join(folder, "")
    found = map(filesystem.unstrip_protocol, filesystem.find(prefix))
    return sorted(n.removeprefix(prefix) for n in found if n.startswith(prefix) and n[-1] != "/")


@with_retries
def size_under(folder: str) -> int:
    """Return the bytes of all the files under a folder."""
    return int(_filesystem(folder).du(join(folder, "")))


@with_retries
def names_in(folder: str) -> list[str]:
    """List the names of a folder's files and subfolders, or none if it does not exist."""
    try:
        paths = (
            _filesystem(folder).ls(folder, detail=False) if is_url(folder) else os.listdir(folder)
        )
    except FileNotFoundError:
        return []
    # Some tools mark a folder in a bucket with an empty object of its own name.
    own = folder.partition("://")[2]
    return [p.rstrip("/").rpartition("/")[2] for p in paths if p.rstrip("/") != own]


@with_retries
def read_bytes(path: str) -> bytes:
    """Read a whole file from a path or URL."""
    data: bytes = _filesystem(path).cat_file(path)
    return data


@with_retries
def read_range(path: str, start: int, end: int) -> bytes:
    """Read a range of bytes of a local file or an object in a bucket, or what there is of it."""
    try:
        data: bytes = _filesystem(path).cat_file(path, start=start, end=end)
    except Exception:
        # A bucket refuses a range that begins past the end.
        if is_url(path) and _filesystem(path).info(path)["size"] <= start:
            return b""
        raise
    return data


@with_retries
def write_bytes(path: str, data: bytes) -> None:
    """Write a file atomically to a path or URL. In a bucket every write is atomic."""
    if is_url(path):
        _filesystem(path).pipe_file(path, data)
    else:
        files.write_bytes(Path(path), data)


@with_retries
def download(url: str, path: Path) -> None:
    """Copy an object of any size to a local file, which appears whole or not at all."""
    with files.atomic(path) as partial:
        _filesystem(url).get_file(url, str(partial))


@with_retries
def upload(url: str, path: Path) -> None:
    """Copy a local file of any size to a bucket, where it appears whole or not at all."""
    _filesystem(url).put_file(str(path), url)


@with_retries
def create(url: str, data: bytes) -> bool:
    """Write an object unless it exists, and say whether it was written.

    Of two callers at once, one is told False.
    """
    try:
        _filesystem(url).pipe_file(url, data, mode="create")
    except FileExistsError:
        return False
    return True


@with_retries
def move(source: str, target: str) -> None:
    """Move a file. To or from a bucket, it is copied and then deleted."""
    if not (is_url(source) or is_url(target)):
        Path(target).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(source, target)
        return
    if urlsplit(source).scheme == urlsplit(target).scheme:
        _filesystem(source).cp_file(source, target)
    else:
        write_bytes(target, read_bytes(source))
    remove(source)


@with_retries
def remove(path: str) -> None:
    """Delete a file if it exists."""
    with suppress(FileNotFoundError):
        _filesystem(path).rm_file(path)


def check_is_bucket(url: str) -> None:
    """Refuse a URL that is not a well-formed `s3://` or `gs://` address."""
    if not url.startswith(("s3://", "gs://")):
        raise CematError(f"{url}: this needs a folder, or an s3:// or gs:// address.")
    if re.match(r"\w+://[^/]*//|\w+:///", url):
        raise CematError(f"{url} has an empty name between slashes. Is a variable not set?")


def check_writable(url: str) -> None:
    """Check that a bucket's folder is writable, by writing an empty object and removing it."""
    try:
        write_bytes(probe := join(url, f".probe-{uuid.uuid4().hex[:8]}"), b"")
    except MissingError:
        raise CematError(
            f"{url} cannot be written to. Check that the bucket exists, and your credentials."
        ) from None
    remove(probe)
