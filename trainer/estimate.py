"""An estimate of a run's time and memory, from a few real steps."""

import resource
import sys
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from math import inf

import torch

from cemat.schemas.manifest import Corpus
from cemat.trainer.data.batch import Update
from cemat.trainer.hardware.device import explaining_memory, synchronize
from cemat.trainer.train import Trainer

# The time given to warming up, after the first step, and then to the steps that count.
WARM_UP_SECONDS, TIMED_SECONDS = 2.0, 4.0


@dataclass(frozen=True, slots=True)
class RunEstimate:
    """The time and memory that a run is expected to take.

    memory: the peak in bytes, on the rank that took most.
    first_seconds: the duration of the first step.
    steps: the steps of the whole run, by whichever limit is nearer.
    epochs: how often the run reads each corpus.
    shares: each of those corpora's share of the rows that are drawn.
    """

    memory: int
    first_seconds: float
    step_seconds: float
    tokens_per_second: float
    steps: int
    epochs: list[tuple[Corpus, float]]
    shares: list[float]


def estimate(trainer: Trainer) -> RunEstimate:
    """Estimate a run by training a new trainer for a few seconds.

    Nothing is logged, validated or saved.
    """
    config, world = trainer.config, trainer.world
    remedy = config.memory_remedy(trainer.kernels, world.size)
    with closing(trainer.updates()) as feed, explaining_memory(remedy):
        first, _, (seconds, steps, tokens) = (
            _step_for(trainer, feed, limit) for limit in (0, WARM_UP_SECONDS, TIMED_SECONDS)
        )
    in_time = 60 * (config.max_minutes or inf) / (seconds / steps)
    total = max(1, round(min(config.max_steps or inf, in_time)))
    batches, loader = total * config.plan(world.size).batches, trainer.loader
    epochs = [
        (stream.corpus, batches * rows / stream.corpus.kept)
        for stream, rows in zip(loader.streams, loader.rows_per_batch(), strict=True)
    ]
    memory = max(world.gather(peak_memory(world.device)))
    shares = loader.shares.tolist()
    return RunEstimate(memory, first[0], seconds / steps, tokens / seconds, total, epochs, shares)


def _step_for(trainer: Trainer, feed: Iterator[Update], limit: float) -> tuple[float, int, int]:
    """Train for `limit` seconds by rank 0's clock, and return the seconds, steps and tokens."""
    world, started, steps, tokens = trainer.world, time.monotonic(), 0, 0
    while not steps or world.gather(time.monotonic() - started)[0] < limit:
        batches, _ = next(feed)
        trainer.step(batches, 0.0)
        steps += 1
        tokens += sum(batch.tokens for batch in batches)
    synchronize(world.device)
    return world.gather(time.monotonic() - started)[0], steps, sum(world.gather(tokens))


def peak_memory(device: torch.device) -> int:
    """Return the most bytes that this process has held on the device."""
    if device.type == "cuda":
        return torch.cuda.max_memory_reserved(device)
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
