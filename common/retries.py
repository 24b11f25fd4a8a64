"""Retrying failed operations on URLs, and explaining a final failure."""

import functools
import logging
import random
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Concatenate, ParamSpec, TypeVar

import tenacity

from cemat.common.errors import CematError
from cemat.common.files import DISK_FULL
from cemat.common.secrets import without_secrets

P = ParamSpec("P")
T = TypeVar("T")

_URL = re.compile(r"(\w+)://")
_ATTEMPTS, _ATTEMPTS_WHEN_BUSY = 5, 8
_BUSY = (429, 503)
FIRST_WAIT = 0.25
# Common Crawl asks for at most one retry a second.
RATE_LIMITED_WAIT = 1.0
_REMINDER_AFTER, _REMINDER_EVERY = 5, 60
_rate_limit_retries: ContextVar[int | None] = ContextVar("rate_limit_retries", default=None)


class MissingError(CematError):
    """The file does not exist, or the server refuses to say whether it does."""


class DiskFullError(CematError):
    """A write failed because the disk or a quota is full."""


class TransferError(CematError):
    """What was read of a file is not that file, or not all of it."""


@contextmanager
def rate_limited(retries: int | None) -> Iterator[None]:
    """Take HTTP 403 for a rate limit, as from Common Crawl, and ask a busy server this often again.

    With None, nothing changes.
    """
    token = _rate_limit_retries.set(retries)
    try:
        yield
    finally:
        _rate_limit_retries.reset(token)


def is_url(path: str) -> bool:
    """Say whether a path begins with a scheme, such as `s3://`."""
    return bool(_URL.match(path))


def _cause(error: BaseException) -> BaseException:
    """Return the network error behind a `FileNotFoundError`, or else the error itself.

    fsspec reports any failure to describe a web address as FileNotFoundError.
    """
    if not (isinstance(error, FileNotFoundError) and (cause := error.__cause__)):
        return error
    from aiohttp import ClientError

    return cause if isinstance(cause, ClientError | TimeoutError) else error


def _status(error: BaseException) -> int | None:
    status = getattr(error, "status", None) or getattr(error, "code", None)
    return status if isinstance(status, int) else None


def is_busy(error: BaseException) -> bool:
    """Say whether a server's answer means that it should be asked again later."""
    status = _status(_cause(error))
    return status in _BUSY or (status == 403 and _rate_limit_retries.get() is not None)


def _wait(attempt: int) -> float:
    """Return the seconds to wait after an attempt: twice the last, unless under a rate limit."""
    if _rate_limit_retries.get() is not None:
        return RATE_LIMITED_WAIT * random.uniform(1, 1.5)
    return FIRST_WAIT * 2.0**attempt * random.uniform(0.4, 0.6)


def pause(attempt: int) -> None:
    """Wait after the failed attempt with this number, from 1."""
    time.sleep(_wait(attempt))


def _attempts(error: BaseException) -> int:
    """Return how many attempts in all a call that fails with this error deserves."""
    status = _status(error := _cause(error))
    if is_busy(error):
        retries = _rate_limit_retries.get()
        return _ATTEMPTS_WHEN_BUSY if retries is None else retries + 1
    final = isinstance(error, CematError | FileNotFoundError | FileExistsError | PermissionError)
    refused = status in range(400, 500) and status != 408
    return 1 if final or refused or getattr(error, "errno", None) in DISK_FULL else _ATTEMPTS


def _explain(error: BaseException, path: str) -> CematError:
    status = _status(error := _cause(error))
    if isinstance(error, OSError) and error.errno in DISK_FULL:
        return DiskFullError(
            f"{path}: {error.strerror}. Make room, and run the same command again: it goes on "
            "from here."
        )
    if is_busy(error):
        return CematError(
            f"{path}: HTTP {status} at every attempt: the server is busy, or limits your rate. Run "
            "the same command again later, or with fewer workers."
        )
    if isinstance(error, FileNotFoundError) or status in (403, 404):
        answer = f" (HTTP {status})" if status else ""
        return MissingError(f"{path}: no such file{answer}. Check the path.")
    cause = f"HTTP {status}" if status else getattr(error, "strerror", None) or str(error)
    cause = cause.rstrip(".") or type(error).__name__
    remedy = "address, credentials and network" if is_url(path) else "path and its permissions"
    return CematError(f"{path}: {cause}. Check the {remedy}, and run the same command again.")


def with_retries(operation: Callable[Concatenate[str, P], T]) -> Callable[Concatenate[str, P], T]:
    """Make an operation on a path or URL raise `CematError`, and retry it for a URL."""

    def give_up(state: tenacity.RetryCallState) -> bool:
        error = state.outcome and state.outcome.exception()
        return not error or state.attempt_number >= _attempts(error)

    def wait(state: tenacity.RetryCallState) -> float:
        is_long = state.attempt_number % _REMINDER_EVERY == _REMINDER_AFTER
        if is_long and (retries := _rate_limit_retries.get() or 0) > state.attempt_number:
            message = "%s: the server limits the rate. Asking again, up to %d times (`retries:`)."
            logging.getLogger("cemat").warning(message, without_secrets(state.args[0]), retries)
        return _wait(state.attempt_number)

    repeated = tenacity.retry(
        retry=tenacity.retry_if_exception_type(), stop=give_up, wait=wait, reraise=True
    )(operation)

    @functools.wraps(operation)
    def call(path: str, /, *arguments: P.args, **keywords: P.kwargs) -> T:
        try:
            # gcsfs repeats each request by itself, for half a minute.
            is_repeated = is_url(path) and not path.startswith("gs://")
            return (repeated if is_repeated else operation)(path, *arguments, **keywords)
        except CematError:
            raise
        except Exception as error:
            # The library's own message may hold the URL's secrets.
            raise _explain(error, path) from None

    return call
