"""The training loop, which is the same for every objective and any number of ranks."""

import time
from collections.abc import Generator, Iterator
from contextlib import closing
from functools import partial
from math import inf
from pathlib import Path

import torch

from cemat.schemas.model_order import in_model_order
from cemat.schemas.shards import ShardFolder
from cemat.trainer.assemble import (
    fit_to_machine,
    initial_model,
    make_objective,
    model_writer,
    training_streams,
    validation_streams,
)
from cemat.trainer.config import TrainConfig, learning_rate
from cemat.trainer.data.batch import PaddedBatch, Update, updates
from cemat.trainer.data.loader import Loader, Position, prefetched
from cemat.trainer.data.streams import directions_of
from cemat.trainer.hardware.device import explaining_memory
from cemat.trainer.hardware.world import World
from cemat.trainer.presets import ignored_settings
from cemat.trainer.run.checkpoint import Saver, State, live_tensors
from cemat.trainer.run.folder import RunFolder
from cemat.trainer.run.metrics import Log, LogRow, RunClock, Speedometer
from cemat.trainer.run.model_folder import ModelFolder
from cemat.trainer.run.record import claim_run_folder, run_record, with_begun_state
from cemat.trainer.step import Stepper
from cemat.trainer.validation import Scorer, ValidationSchedule, Validator, record_validation

_UPDATES_AHEAD = 2


class Trainer:
    """A training run in `out`, which is either started or resumed.

    Set `stopping` on any rank to end the run with a checkpoint. Every choice follows from `state`,
    which is the same on all ranks, so they stay in step.
    """

    def __init__(
        self,
        shards: ShardFolder,
        out: Path | RunFolder,
        config: TrainConfig,
        world: World,
        init: ModelFolder | None = None,
        scorer: Scorer | None = None,
    ) -> None:
        self.shards = shards = in_model_order(shards)
        self.out = RunFolder(out) if isinstance(out, Path) else out
        self.world = world
        self.stopping = False
        ignored = ignored_settings(config)
        config = with_begun_state(config, self.out, world)
        fitted = fit_to_machine(config.for_its_objective(), len(shards.vocabulary), world)
        config, self.kernels, self.warnings = fitted
        self.config = config
        self.warnings += ignored

        streams = training_streams(shards, config)
        self.directions = directions_of(streams)
        self.objective = make_objective(shards, config, world.device)
        self.loader = Loader(shards, streams, config.data, config.seed, self.objective.reader)
        valid = validation_streams(shards, config)
        self.validate = Validator(
            shards, valid, self.objective, config, self.kernels, scorer, world
        )
        self._schedule = ValidationSchedule(config)

        with explaining_memory(
            "The weights and the optimizer do not fit. Choose a smaller --model."
        ):
            self.model = initial_model(shards, config, self.objective, init).to(world.device)
            self.step = Stepper(self.model, self.objective, config, self.kernels, world)
        self.objective.model = self.model
        self.record = run_record(config, shards, init)
        self._saver = self._claim_folder(init)
        self.state = self._resume()

    def _claim_folder(self, init: ModelFolder | None) -> Saver:
        """Check that the folder is new or holds this run, and return what saves to it."""
        config, world = self.config, self.world
        world.on_first(partial(claim_run_folder, self.out, world.gather(self.record)))
        tensors = live_tensors(self.model, self.step.state)
        write_model = model_writer(self.model, self.loader, config, self.objective, init)
        keeps_latest = self.objective.pre_trains and config.validation.patience is None
        return Saver(self.out, tensors, write_model, keeps_latest, config.checkpoint, world)

    def _resume(self) -> State:
        """Load the last good checkpoint if there is one, and return the state to go on from."""
        state, damaged = self._saver.restore()
        self.warnings += damaged
        state = state or State(positions=[(lane, 0) for lane in range(self.config.data.lanes)])
        self.step.skips.copy_(torch.tensor(state.skips))
        self.step.loss_scale.restore(state.loss_scale)
        return state

    @property
    def progress(self) -> float:
        return self.config.progress(self.state.step, self.state.seconds)

    @property
    def is_out_of_patience(self) -> bool:
        patience = self.config.validation.patience
        return patience is not None and self.state.stale >= patience

    @property
    def is_done(self) -> bool:
        return self.progress == 1 or self.is_out_of_patience

    def updates(self) -> Generator[Update]:
        """Yield this rank's batches of each update from the state's position on, prefetched.

        Where recombination ends, or the run's final share begins, reading goes on from the same
        position.
        """
        plan = self.config.plan(self.world.size)
        rank_parts = plan.parts_of(self.world.rank, self.world.size)
        positions = {lane: Position(*place) for lane, place in enumerate(self.state.positions)}
        recombining, mixing = self.loader.reader.recombine_until, 1 - self.config.data.final_share
        for end in sorted({recombining, mixing, inf}):
            loader = self.loader if end <= recombining else self.loader.as_written()
            loader = loader.ending() if end > mixing < 1 else loader
            start = list(positions.values())
            made = updates(
                loader, self.objective.shapes, start, plan, rank_parts, self.world.device
            )
            with closing(prefetched(made, _UPDATES_AHEAD)) as feed:
                while self.progress < end:
                    batches, reached = next(feed)
                    positions |= reached
                    yield batches, reached

    def run(self) -> Iterator[LogRow | None]:
        """Train to the end, and after each update yield its log row, or None if it has none."""
        state, config, world = self.state, self.config, self.world
        with (
            closing(self.updates()) as feed,
            closing(Log(self.out.path, state.step - bool(state.unvalidated), world)) as log,
            explaining_memory(config.memory_remedy(self.kernels, world.size)),
        ):
            speed = Speedometer(self.kernels, config.compute.peak_teraflops, state.tokens, world)
            clock = RunClock(state.seconds)
            stopped = False
            if state.unvalidated:
                yield self._validate(log)
                speed.restart()
            while not (self.is_done or stopped):
                before = self.progress
                rate = learning_rate(config.optimizer, state.step + 1, before)
                with speed.waiting():
                    batches, positions = next(feed)
                self.step(batches, rate, before, state.step)
                stopped = self._advance(batches, clock)

                validating = self._schedule.is_due(state, before, self.progress)
                saving = validating or stopped or self._saver.is_due(state)
                logging = saving or state.step == 1 or state.step % config.log_every == 0
                row = self._measure(rate, speed) if logging else {}
                if validating:
                    # The checkpoint comes first, so a validation that fails loses no training.
                    state.unvalidated = row
                    self._saver.save(state, positions)
                    row = self._validate(log)
                elif logging:
                    log.append(row)
                    if saving:
                        self._saver.save(state, positions)
                if logging:
                    speed.restart()
                yield row or None
            if self.progress == 1 and state.validated_step < state.step:
                # The run was stopped, and then resumed with a limit that it had already passed.
                self._validate(log)
        world.on_first(self.out.flush)

    def _advance(self, batches: list[PaddedBatch], clock: RunClock) -> bool:
        """Count an update in the state, and say whether any rank was told to stop.

        The time is taken from rank 0's clock.
        """
        tokens = sum(batch.tokens for batch in batches)
        seconds = clock.read() * self.world.is_first
        counts = torch.tensor([tokens, seconds, self.stopping], dtype=torch.float64)
        tokens, self.state.seconds, stopping = self.world.sum(counts).tolist()
        self.state.step += 1
        self.state.tokens += int(tokens)
        return bool(stopping)

    def _measure(self, rate: float, speed: Speedometer) -> LogRow:
        """Read this step's row of the log from the device, and bring the state up to date."""
        state, ratios = self.state, self.step.ratios.read(self.world)
        state.skips = self.step.skips.tolist()
        state.loss_scale = self.step.loss_scale.save()
        self.step.check_not_diverged(state.step, self.is_done)
        flops = ratios.pop("flops")
        # Ranks that read the same lane have counted the same rows.
        by_rank = self.world.gather(self.loader.too_long.copy())
        too_long = {lane: rows for by_lane in by_rank for lane, rows in by_lane.items()}
        return {
            "step": state.step,
            **ratios,
            **speed.read(state.tokens, flops),
            "learning_rate": rate,
            "tokens": state.tokens,
            "seconds": state.seconds,
            "skipped_steps": state.skips[0],
            "rows_too_long": sum(too_long.values()),
        }

    def _validate(self, log: Log) -> LogRow:
        """Validate, log the step's row with its scores, and save the outcome."""
        started, state = time.monotonic(), self.state
        scores = self.validate(self.model)
        self._schedule.seconds += self.world.gather(time.monotonic() - started)[0]
        record_validation(state, scores)
        row, state.unvalidated = state.unvalidated | scores, {}
        if "step" in row:
            log.append(row)
        self._saver.save(state, {})
        return row
