"""The machine that `cemat fit` plans for, whose speed it finds by training for a few seconds."""

import time
from pathlib import Path

import torch

from cemat.fitting.inputs import Data
from cemat.schemas.shards import ShardFolder
from cemat.trainer.assemble import find_streams
from cemat.trainer.presets import resolve_config
from cemat.trainer.run.model_folder import ModelFolder
from cemat.trainer.timing import Speed, made_up_steps, measure, real_steps


class TimedMachine:
    """The `Machine` of a job that began at `started`, and has just imported its libraries.

    init: the model that the job starts from, once it has been opened.
    """

    def __init__(self, device: torch.device, shards: Path, started: float) -> None:
        self._device, self._shards, self._started = device, shards, started
        self._importing_seconds = self.spent
        self._shape_speeds: dict[int, float] = {}
        self.init: ModelFolder | None = None

    @property
    def spent(self) -> float:
        return time.monotonic() - self._started

    def time_shape(self, config: Data, symbols: int, seconds: float) -> float:
        if (width := config["model"]["width"]) not in self._shape_speeds:
            steps = made_up_steps(resolve_config(config, objective="at"), symbols, self._device)
            self._shape_speeds[width] = measure(steps, self._device, seconds).tokens_per_second
        return self._shape_speeds[width]

    def time_stage(self, config: Data, seconds: float, tokens: float) -> Speed:
        settings = resolve_config(config, init=self.init)
        shards = ShardFolder(self._shards)
        if find_streams(shards, "train", settings):
            steps = real_steps(shards, settings, self._device, self.init)
        else:  # Its pairs are yet to be made.
            steps = made_up_steps(settings, len(shards.vocabulary), self._device)
        speed = measure(steps, self._device, seconds, tokens)
        # A stage is a process of its own, which imports the libraries again.
        return Speed(speed.tokens_per_second, speed.starting_seconds + self._importing_seconds)
