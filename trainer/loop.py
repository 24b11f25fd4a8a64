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
    initial_model,
    make_objective,
    training_streams,
    validation_streams,
)
from cemat.trainer.config.optimizer import learning_rate
from cemat.trainer.config.presets import ignored_settings
from cemat.trainer.config.train import TrainConfig
from cemat.trainer.data.feed import Update, updates
from cemat.trainer.data.loader import Loader, Position
from cemat.trainer.data.prefetch import prefetched
from cemat.trainer.data.streams import directions_of
from cemat.trainer.hardware.device import explaining_memory
from cemat.trainer.hardware.world import World
from cemat.trainer.run.checkpoint import State
from cemat.trainer.run.folder import RunFolder
from cemat.trainer.run.metrics import Log, LogRow
from cemat.trainer.run.model_folder import ModelFolder
from cemat.trainer.run.record import claim_run_folder, model_card, run_record
from cemat.trainer.run.saver import Saver
from cemat.trainer.run.speed import Speedometer
from cemat.trainer.run.truecaser import learn_cases
from cemat.trainer.step import Stepper
from cemat.trainer.update.compute import fit_to_machine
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
        shards, out = in_model_order(shards), RunFolder(out) if isinstance(out, Path) else out
        config, kernels, self.warnings = fit_to_machine(config, len(shards.vocabulary), world)
        self.kernels, text_files = kernels, shards.text_folder
        self.shards, self.out, self.config, self.world = shards, out, config, world
        streams, self.record = training_streams(shards, config), run_record(config, shards, init)
        self.objective = make_objective(shards, config, world.device)
        self.loader = Loader(shards, streams, config.data, config.seed, self.objective.reader)
        self.directions = directions_of(streams)
        valid = validation_streams(shards, config)
        self.validate = Validator(shards, valid, self.objective, config, kernels, scorer, world)
        records = world.gather(self.record)
        with explaining_memory(
            "The weights and Adam's state do not fit. Choose a smaller --model."
        ):
            self.model = initial_model(shards, config, self.objective, init).to(world.device)
            self.objective.model = self.model
            self.step = Stepper(self.model, self.objective, config, kernels, world)
        world.on_first(lambda: claim_run_folder(out, records))
        card = model_card(config, self.objective, self.directions, shards, init)
        keeps_latest = self.objective.pre_trains and config.validation.patience is None
        self._saver = Saver(
            out,
            self.model,
            self.step.state,
            config.checkpoint,
            card,
            text_files,
            partial(learn_cases, shards, streams) if self.objective.decoding else None,
            keeps_latest,
            world,
        )
        state, damaged = self._saver.restore()
        self.warnings += [*damaged, *ignored_settings(config)]
        self.state = state or State(positions=[(lane, 0) for lane in range(config.data.lanes)])
        self.step.skips.copy_(torch.tensor(self.state.skips))
        self.step.loss_scale.restore(self.state.loss_scale)
        self.stopping, self._schedule = False, ValidationSchedule(config)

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

        Once recombination ends, reading goes on from the same position in the pairs as written.
        """
        plan, world = self.config.plan(self.world.size), self.world
        positions = {lane: Position(*each) for lane, each in enumerate(self.state.positions)}
        own, shapes = plan.parts_of(world.rank, world.size), self.objective.shapes
        ends = self.config.at.recombine_until, inf
        for loader, end in zip((self.loader, self.loader.as_written()), ends, strict=True):
            ahead = updates(loader, shapes, list(positions.values()), plan, own, world.device)
            with closing(prefetched(ahead, _UPDATES_AHEAD)) as feed:
                while self.progress < end:
                    positions |= (update := next(feed)).positions
                    yield update

    def run(self) -> Iterator[LogRow | None]:
        """Train to the end, and after each update yield its log row, or None if it has none."""
        state, config, world = self.state, self.config, self.world
        with (
            closing(self.updates()) as feed,
            closing(Log(self.out.path, state.step - bool(state.unvalidated), world)) as log,
            explaining_memory(config.memory_remedy(self.kernels, world.size)),
        ):
            speed = Speedometer(self.kernels, config.compute.peak_teraflops, state.tokens, world)
            origin, stopped = time.monotonic() - state.seconds, False
            if state.unvalidated:
                yield self._validate(log)
                speed.restart()
            while not (self.is_done or stopped):
                before = self.progress
                rate = learning_rate(config.optimizer, state.step + 1, before)
                with speed.waiting():
                    update = next(feed)
                self.step(update.batches, rate, before)
                stopped = self._advance(update, origin)

                validating = self._schedule.is_due(state, before, self.progress)
                saving = validating or stopped or self._saver.is_due(state)
                logging = saving or state.step == 1 or state.step % config.log_every == 0
                row = self._measure(rate, speed) if logging else {}
                if validating:
                    # The checkpoint comes first, so a validation that fails loses no training.
                    state.unvalidated = row
                    self._saver.save(state, update.positions)
                    row = self._validate(log)
                elif logging:
                    log.append(row)
                    if saving:
                        self._saver.save(state, update.positions)
                if logging:
                    speed.restart()
                yield row or None
            if self.progress == 1 and state.validated_step < state.step:
                # The run was stopped, and then resumed with a limit that it had already passed.
                self._validate(log)
        world.on_first(self.out.flush)

    def _advance(self, update: Update, origin: float) -> bool:
        """Count an update in the state, and say whether any rank was told to stop.

        The time is taken from rank 0's clock.
        """
        tokens = sum(loaded.tokens for loaded in update.batches)
        seconds = (time.monotonic() - origin) * self.world.is_first
        own = torch.tensor([tokens, seconds, self.stopping], dtype=torch.float64)
        tokens, self.state.seconds, stopping = self.world.sum(own).tolist()
        self.state.step, self.state.tokens = self.state.step + 1, self.state.tokens + int(tokens)
        return bool(stopping)

    def _measure(self, rate: float, speed: Speedometer) -> LogRow:
        """Read this step's row of the log from the device, and bring the state up to date."""
        state, ratios = self.state, self.step.ratios.read(self.world)
        state.skips, state.loss_scale = self.step.skips.tolist(), self.step.loss_scale.save()
        self.step.check_not_diverged(state.step, self.is_done)
        flops, too_long = ratios.pop("flops"), self.world.gather(self.loader.too_long.copy())
        return {
            "step": state.step,
            **ratios,
            **speed.read(state.tokens, flops),
            "learning_rate": rate,
            "tokens": state.tokens,
            "seconds": state.seconds,
            "skipped_steps": state.skips[0],
            # Ranks that read the same lane have counted the same rows.
            "rows_too_long": sum({lane: n for own in too_long for lane, n in own.items()}.values()),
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
