"""How fast a run goes between two rows of its log. Validation and checkpoints are left out."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from cemat.trainer.metrics import Row
from cemat.trainer.world import World


class Speedometer:
    def __init__(self, peak_flops: float, tokens: int, world: World) -> None:
        self._world, self._peak, self._tokens = world, sum(world.gather(peak_flops)), tokens
        self.restart()

    def restart(self) -> None:
        self._started, self._waited = time.monotonic(), 0.0

    @contextmanager
    def waiting(self) -> Iterator[None]:
        started = time.monotonic()
        yield
        self._waited += time.monotonic() - started

    def read(self, tokens: int, flops: float) -> Row:
        """tokens: those of the whole run. flops: those since the last reading."""
        seconds, new, self._tokens = time.monotonic() - self._started, tokens - self._tokens, tokens
        return {
            "tokens_per_second": new / seconds,
            "flops_per_second": flops / seconds,
            "mfu": flops / seconds / self._peak,
            "data_wait": max(self._world.gather(self._waited / seconds)),
        }
