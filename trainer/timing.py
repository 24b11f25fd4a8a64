"""The speed of training on this machine as it is now, from a few timed steps."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import replace
from math import inf
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import torch

from cemat.schemas.shards import ShardFolder
from cemat.schemas.vocabulary import UNK
from cemat.trainer.assemble import fit_to_machine
from cemat.trainer.config import TrainConfig
from cemat.trainer.data.batch import PaddedBatch, Shapes
from cemat.trainer.hardware.device import explaining_memory, release_memory, synchronize
from cemat.trainer.hardware.world import World
from cemat.trainer.model import Transformer
from cemat.trainer.noise.sampling import Rng
from cemat.trainer.objectives.task import Objective, Task, teacher_forcing
from cemat.trainer.run.model_folder import ModelFolder
from cemat.trainer.step import Stepper
from cemat.trainer.train import Trainer

# On a CPU, a first step that takes this long has lost little of it to warming up.
_SLOW_STEP_SECONDS = 3
# A small window is soon read. With this many rows for each token of a batch, it pads little more.
_WINDOW_ROWS_PER_TOKEN = 4
_MADE_UP_LENGTH = 24
# Makes one update, and returns its number of tokens.
Step = Callable[[], int]


class Speed(NamedTuple):
    """The tokens that a run reads in a second, on both sides, and the time to its second step."""

    tokens_per_second: float
    starting_seconds: float


def measure(
    run: AbstractContextManager[Step], device: torch.device, seconds: float, tokens: float = inf
) -> Speed:
    """Set a run up, make its first step, and go on for so many seconds or tokens.

    Only the later half of the steps counts. Afterwards the run's memory is given back.
    """
    started = time.monotonic()
    with run as step:
        times, counts = [time.monotonic()], list[int]()
        is_enough = False
        while not is_enough:
            counts.append(step())
            synchronize(device)
            times.append(time.monotonic())
            if len(counts) == 1:
                is_enough = device.type == "cpu" and times[1] - times[0] > _SLOW_STEP_SECONDS
            else:
                is_enough = times[-1] - times[1] >= seconds or sum(counts) >= tokens
    del step
    release_memory()
    half = len(counts) // 2
    return Speed(sum(counts[half:]) / (times[-1] - times[half]), times[1] - started)


@contextmanager
def real_steps(
    shards: ShardFolder, config: TrainConfig, device: torch.device, init: ModelFolder | None
) -> Iterator[Step]:
    """Set up the steps of a run, loading included. Nothing is logged, validated or saved."""
    rows = min(_WINDOW_ROWS_PER_TOKEN * config.data.batch_tokens, config.data.window_rows)
    config = replace(config, data=replace(config.data, window_rows=rows))
    with TemporaryDirectory(prefix="cemat-") as scratch:
        trainer = Trainer(shards, Path(scratch), config, World(device), init)
        remedy = trainer.config.memory_remedy(trainer.kernels, 1)
        with closing(trainer.updates()) as feed, explaining_memory(remedy):

            def step() -> int:
                batches, _ = next(feed)
                trainer.step(batches, 0.0)
                return sum(batch.tokens for batch in batches)

            yield step


class _MadeUp(Objective):
    """Translation with guided attention, which needs no shards."""

    guidance = 1.0

    def __init__(self) -> None:
        pass

    def __call__(self, batch: PaddedBatch, shapes: Shapes, rng: Rng) -> Task:
        task = teacher_forcing(batch.source, batch.target)
        return replace(task, aligned=torch.ones_like(task.target))


@contextmanager
def made_up_steps(config: TrainConfig, symbols: int, device: torch.device) -> Iterator[Step]:
    """Set up the steps of a translator on random ids, for when there are no shards yet."""
    world = World(device)
    config, kernels, _ = fit_to_machine(config, symbols, world)
    model = Transformer(config.model, symbols, encoder_head=False).to(device)
    stepper = Stepper(model, _MadeUp(), config, kernels, world)
    rows = config.data.batch_tokens // _MADE_UP_LENGTH
    ids, unused = torch.randint(UNK, symbols, (rows, _MADE_UP_LENGTH)), torch.empty(0)
    shapes = Shapes(_MADE_UP_LENGTH, 0, *[ids.numel()] * 3)
    parts = range(config.plan(1).parts)
    batch = PaddedBatch(ids, ids, unused, unused, unused, shapes, parts=parts)

    def step() -> int:
        stepper([batch], 0.0)
        return 2 * ids.numel()

    with explaining_memory("Free some, or give `--device cpu`."):
        yield step
