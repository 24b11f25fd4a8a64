"""Files by path or URL, through fsspec. What fails on the network is tried again."""

import errno
import functools
import os
import random
import re
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, Concatenate, ParamSpec, TypeVar
from urllib.parse import unquote, urlsplit

import fsspec
import tenacity

from cemat.schemas import files
from cemat.schemas.errors import CematError, require_extra

P = ParamSpec("P")
T = TypeVar("T")

_URL = re.compile(r"(\w+)://")
_ATTEMPTS, _ATTEMPTS_WHEN_BUSY = 5, 8
_BUSY = (429, 503)
FIRST_WAIT = 0.25
_SILENT_SECONDS = 60
_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_VERSIONS = ("ETag", "Last-Modified", "generation", "md5Hash")


class MissingError(CematError):
    """There is no such file, or the server will not say that there is."""


class DiskFullError(CematError):
    pass


def is_url(path: str) -> bool:
    return bool(_URL.match(path))


def is_web(path: str) -> bool:
    return path.lower().startswith(("http://", "https://"))


def join(folder: str, *names: str) -> str:
    return "/".join([folder.rstrip("/"), *names])


def file_name(path: str) -> str:
    return (unquote(urlsplit(path).path) if is_web(path) else path).rpartition("/")[2]


def _filesystem(path: str) -> Any:
    match scheme := path.partition("://")[0].lower() if is_url(path) else None:
        case None:
            return fsspec.filesystem("file")
        case "http" | "https":
            return _web()
        case "s3":
            require_extra("s3")
            return fsspec.filesystem("s3", use_listings_cache=False)
        case "gs":
            require_extra("gcs")
            # gcsfs's default class also calls a control service, and an emulator takes no token.
            from gcsfs.core import GCSFileSystem

            emulated = {"token": "anon"} if os.environ.get("STORAGE_EMULATOR_HOST") else {}
            return GCSFileSystem(use_listings_cache=False, **emulated)
    raise CematError(f"{path}: {scheme}:// is not read. Use a path, https://, gs:// or s3://.")


@functools.cache
def _web() -> Any:
    import aiohttp

    timeout = aiohttp.ClientTimeout(sock_connect=_SILENT_SECONDS, sock_read=_SILENT_SECONDS)
    # The bytes must arrive as stored, since it is the name that says how they are compressed.
    session = {"timeout": timeout, "trust_env": True, "auto_decompress": False}
    headers = {"Accept-Encoding": "identity"}
    return fsspec.filesystem("http", client_kwargs=session, headers=headers)


def _cause(error: BaseException) -> BaseException:
    """fsspec reports any failure to describe a web address as FileNotFoundError."""
    cause = error.__cause__
    from_web = type(cause).__module__.startswith("aiohttp") or isinstance(cause, TimeoutError)
    return cause if cause and from_web and isinstance(error, FileNotFoundError) else error


def _status(error: BaseException) -> int | None:
    status = getattr(error, "status", None) or getattr(error, "code", None)
    return status if isinstance(status, int) else None


def _attempts(error: BaseException) -> int:
    """How often a call that fails in this way is worth making."""
    status = _status(error := _cause(error))
    if status in _BUSY:
        return _ATTEMPTS_WHEN_BUSY
    final = isinstance(error, CematError | FileNotFoundError | FileExistsError | PermissionError)
    refused = status in range(400, 500) and status != 408
    return 1 if final or refused or getattr(error, "errno", None) in _FULL else _ATTEMPTS


def _explain(error: BaseException, path: str) -> CematError:
    status = _status(error := _cause(error))
    if isinstance(error, OSError) and error.errno in _FULL:
        return DiskFullError(
            f"{path}: {error.strerror}. Make room, and run the same command again: it goes on "
            "from here."
        )
    if isinstance(error, FileNotFoundError) or status in (403, 404):
        answer = f" (HTTP {status})" if status else ""
        return MissingError(f"{path}: no such file{answer}. Check the path.")
    cause = f"HTTP {status}" if status else getattr(error, "strerror", None) or str(error)
    cause = cause.rstrip(".") or type(error).__name__
    remedy = "address, credentials and network" if is_url(path) else "path and its permissions"
    return CematError(f"{path}: {cause}. Check the {remedy}, and run the same command again.")


def _patient(operation: Callable[Concatenate[str, P], T]) -> Callable[Concatenate[str, P], T]:
    """Repeat an operation on a URL, waiting twice as long each time. Explain a final failure."""

    def give_up(state: tenacity.RetryCallState) -> bool:
        error = state.outcome and state.outcome.exception()
        return not error or state.attempt_number >= _attempts(error)

    def wait(state: tenacity.RetryCallState) -> float:
        return FIRST_WAIT * 2.0**state.attempt_number * random.uniform(0.4, 0.6)

    repeated = tenacity.retry(
        retry=tenacity.retry_if_exception_type(), stop=give_up, wait=wait, reraise=True
    )(operation)

    @functools.wraps(operation)
    def call(path: str, /, *arguments: P.args, **keywords: P.kwargs) -> T:
        try:
            return (repeated if is_url(path) else operation)(path, *arguments, **keywords)
        except CematError:
            raise
        except Exception as error:
            raise _explain(error, path) from error

    return call


@_patient
def describe(path: str) -> dict[str, Any]:
    details: dict[str, Any] = _filesystem(path).info(path)
    return details


def is_file(path: str) -> bool:
    if not is_url(path):
        return os.path.isfile(path)
    try:
        return bool(describe(path)["type"] == "file")
    except MissingError:
        return False


def version(url: str) -> list[Any] | None:
    """What changes whenever a remote file does, if its server tells."""
    details = describe(url)
    stamps = [details[key] for key in _VERSIONS if details.get(key)]
    return [details["size"], *stamps] if stamps else None


@_patient
def matching(pattern: str) -> list[str]:
    """The files that match a URL with wildcards. A web server must serve an index of them."""
    filesystem = _filesystem(pattern)
    found = filesystem.glob(pattern, detail=True).items()
    return sorted(filesystem.unstrip_protocol(n) for n, d in found if d["type"] == "file")


@_patient
def files_under(folder: str) -> list[str]:
    """Every file at any depth, by its path inside the folder."""
    if not is_url(folder):
        walk = os.walk(folder, followlinks=True)
        inside = ((os.path.relpath(top, folder), names) for top, _, names in walk)
        return sorted(f"{top}/{n}".removeprefix("./") for top, names in inside for n in names)
    filesystem, prefix = _filesystem(folder), join(folder, "")
    found = map(filesystem.unstrip_protocol, filesystem.find(prefix))
    return sorted(n.removeprefix(prefix) for n in found if n.startswith(prefix) and n[-1] != "/")


@_patient
def names_in(folder: str) -> list[str]:
    """Its files and folders; none if it does not exist."""
    try:
        paths = (
            _filesystem(folder).ls(folder, detail=False) if is_url(folder) else os.listdir(folder)
        )
    except FileNotFoundError:
        return []
    # Some tools mark a folder in a bucket with an empty object of its own name.
    own = folder.partition("://")[2]
    return [p.rstrip("/").rpartition("/")[2] for p in paths if p.rstrip("/") != own]


@_patient
def read_bytes(path: str) -> bytes:
    data: bytes = _filesystem(path).cat_file(path)
    return data


@_patient
def open_whole(path: str) -> IO[bytes]:
    """A remote file is first copied to a nameless local one, so no reader sees half of it."""
    if not is_url(path):
        return open(path, "rb")
    copy = tempfile.TemporaryFile()  # noqa: SIM115
    try:
        if is_web(path):
            _web().get_file(path, copy)
        else:
            with _filesystem(path).open(path, block_size=2**25) as file:
                shutil.copyfileobj(file, copy, 2**25)
        copy.seek(0)
    except BaseException:
        copy.close()
        raise
    return copy


@_patient
def open_start(path: str) -> IO[bytes]:
    """A stream that fetches only what is read. A failure on the way is not tried again."""
    file: IO[bytes] = _filesystem(path).open(path, block_size=0 if is_web(path) else 2**20)
    return file


@_patient
def write_bytes(path: str, data: bytes) -> None:
    """The file appears whole, or not at all. In a bucket every write is like that."""
    if is_url(path):
        _filesystem(path).pipe_file(path, data)
    else:
        files.write_bytes(Path(path), data)


@_patient
def create(url: str, data: bytes) -> bool:
    """Write an object unless there is one. Of two callers at once, one is told False."""
    try:
        _filesystem(url).pipe_file(url, data, mode="create")
    except FileExistsError:
        return False
    return True


@_patient
def move(source: str, target: str) -> None:
    if is_url(source):
        _filesystem(source).cp_file(source, target)
        remove(source)
    else:
        Path(target).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(source, target)


@_patient
def remove(path: str) -> None:
    with suppress(FileNotFoundError):
        _filesystem(path).rm_file(path)
