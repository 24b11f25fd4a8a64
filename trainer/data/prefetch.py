"""Working ahead in a thread. numpy, Arrow and the network all let go of Python's lock."""

from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")


def prefetched(items: Iterator[T], ahead: int) -> Generator[T]:
    """The same endless items, and the same errors, with up to `ahead` of them made early."""
    thread = ThreadPoolExecutor(1, "cemat-prefetch")
    try:
        # Nothing competes with the making of the first.
        item = next(items)
        pending = deque(thread.submit(next, items) for _ in range(ahead))
        while True:
            yield item
            item = pending.popleft().result()
            pending.append(thread.submit(next, items))
    finally:
        thread.shutdown(wait=False, cancel_futures=True)
