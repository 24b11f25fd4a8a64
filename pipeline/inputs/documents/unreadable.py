"""The error for a document that gives no text, and the limits on a document's size."""

from collections.abc import Iterator
from contextlib import contextmanager

from cemat.common.errors import CematError

# The most that a text file, or one part of a Word or PDF file, may hold when it is unpacked.
MAX_BYTES = 100_000_000
# No real document of any size packs this well.
_MAX_RATIO, _SMALL_BYTES = 200, 5_000_000


class UnreadableDocumentError(CematError):
    """A document gives no text. `reason` is a short name for the cause, by which it is counted."""

    def __init__(self, message: str, reason: str = "damaged") -> None:
        super().__init__(message)
        self.reason = reason


def unpacked_limit(packed_bytes: int) -> int:
    """Return the most bytes that something of this size may unpack to."""
    return min(MAX_BYTES, _SMALL_BYTES + _MAX_RATIO * packed_bytes)


def too_large_error(name: str, limit: int) -> UnreadableDocumentError:
    return UnreadableDocumentError(
        f"{name}: holds over {limit:,} bytes when unpacked. Split it, or save it as plain text.",
        "too_large",
    )


def locked_error(name: str) -> UnreadableDocumentError:
    return UnreadableDocumentError(
        f"{name}: is locked with a password. Save a copy without one.", "locked"
    )


@contextmanager
def explaining_damage(name: str, kind: str) -> Iterator[None]:
    """Explain a library's errors, which are of many types."""
    try:
        yield
    except (CematError, MemoryError):
        raise
    except Exception as error:
        cause = str(error).partition("\n")[0][:100] or type(error).__name__
        raise UnreadableDocumentError(
            f"{name}: cannot be read as {kind} ({cause}). It may be cut short, or not what its "
            "suffix says. Fetch it again, or open it and save a copy."
        ) from None
