"""Atomic writes, checksums, and JSON files that carry a format version."""

import errno
import hashlib
import json
import os
import re
import uuid
from collections.abc import Iterable, Iterator, Sized
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from cemat.common.errors import CematError
from cemat.common.locks import clear_staging_folders, staging_folder

DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def explaining_full_disk(path: Path) -> Iterator[None]:
    """Turn any error about a full disk into an `OSError` that names `path`.

    A failed write names no file, or a hidden one. Libraries written in Rust or C++ raise types of
    their own, so the error is recognized by the system's message in it.
    """
    try:
        yield
    except Exception as error:
        for number in DISK_FULL:
            if os.strerror(number) in str(error):
                raise OSError(number, os.strerror(number), str(path)) from None
        raise


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a hidden path to write to, and rename it to `path` if the writing succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        with explaining_full_disk(path):
            yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def is_remote(place: str) -> bool:
    """Say whether a place is a URL.

    A URL with a single slash is refused, since it would quietly be taken for a local folder.
    """
    if found := re.match(r"(s3|gs|https?):/(?!/)", place):
        raise CematError(f"{place} lacks a slash. Write {found[1]}://{place[found.end() :]}.")
    return bool(re.match(r"\w+://", place))


def check_is_new(place: Path | str, contents: Sized) -> None:
    """Refuse an output folder whose listing, `contents`, is not empty."""
    if len(contents):
        raise CematError(f"{place} is not empty. Give --out a new folder.")


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yield a hidden folder to fill. Its files appear in `path` only if all were written."""
    clear_staging_folders(path)
    check_is_new(path, [path] if path.is_file() else list(path.glob("*")))
    path.parent.mkdir(parents=True, exist_ok=True)
    parent = path if path.exists() else path.parent
    with explaining_full_disk(path), staging_folder(parent) as hidden:
        (staged := Path(hidden, "new")).mkdir()
        yield staged
        for source in list(staged.iterdir()) if path.exists() else [staged]:
            source.replace(path / source.relative_to(staged))


def write_bytes(path: Path, data: bytes) -> None:
    """Write a file atomically, creating its folder if need be."""
    with atomic(path) as partial:
        partial.write_bytes(data)


def flush(path: Path) -> None:
    """Sync a file, or a folder's list of files, to disk so that it survives a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # Some file systems cannot do it.
            raise
    finally:
        os.close(descriptor)


def digest(data: bytes) -> str:
    """Return the SHA-256 of some bytes, in hexadecimal."""
    return hashlib.sha256(data).hexdigest()


def checksum(path: Path) -> str:
    """Return the SHA-256 of a file, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def fingerprint(value: Any) -> str:
    """Return a short, stable digest of any value that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def fingerprint_items(items: Iterable[Any]) -> str:
    """Return `fingerprint(list(items))`, without holding the list or its JSON in memory."""
    hashed, rest, separator = hashlib.sha256(b"["), iter(items), ""
    while some := list(islice(rest, 500)):
        text = json.dumps(some, sort_keys=True, check_circular=False)
        hashed.update(f"{separator}{text[1:-1]}".encode())
        separator = ", "
    hashed.update(b"]")
    return hashed.hexdigest()[:16]


def json_bytes(version: int, data: dict[str, Any]) -> bytes:
    """Serialize `data` as JSON, with `version` as its `format_version`."""
    text = json.dumps({"format_version": version, **data}, ensure_ascii=False, indent=1)
    return f"{text}\n".encode(errors="backslashreplace")


def write_json(path: Path, version: int, data: dict[str, Any]) -> None:
    """Write a JSON file atomically, with `version` as its `format_version`."""
    write_bytes(path, json_bytes(version, data))


def parse_json(content: bytes, path: Path | str, version: int) -> dict[str, Any]:
    """Parse what `json_bytes` wrote, refusing a format version later than `version`."""
    try:
        data: dict[str, Any] = json.loads(content)
        found = int(data.pop("format_version"))
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        cause = f" ({error})" if isinstance(error, json.JSONDecodeError) else ""
        raise CematError(
            f"{path} is damaged or not cemat's{cause}. Restore it or make it again."
        ) from None
    check_version(path, found, version)
    return data


def read_json(path: Path, version: int) -> dict[str, Any]:
    """Read a file that `write_json` wrote, refusing a format version later than `version`."""
    try:
        return parse_json(path.read_bytes(), path, version)
    except FileNotFoundError:
        raise CematError(f"{path} is missing. Copy the whole folder, or make it again.") from None


def check_version(path: Path | str, found: int, known: int) -> None:
    """Refuse a file whose format version is later than this release knows."""
    if found > known:
        raise CematError(
            f"{path} has format version {found}, but this cemat reads up to {known}. Upgrade cemat."
        )
