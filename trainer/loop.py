"""The training loop, which is the same for every objective."""

import time
from collections.abc import Iterator
from itertools import islice
from math import isfinite
from pathlib import Path

import numpy as np
import torch

from cemat.schemas.errors import CematError
from cemat.schemas.shards import Shards
from cemat.schemas.text_setup import MODEL_FOLDER
from cemat.trainer.assemble import find_streams, initial_model
from cemat.trainer.checkpoint import State, list_checkpoints, load_checkpoint, save_checkpoint
from cemat.trainer.config import TrainConfig
from cemat.trainer.data.loader import Loader, Position
from cemat.trainer.data.streams import check_pairs
from cemat.trainer.loss import joint_loss
from cemat.trainer.metrics import Ratios, Row, append_row, drop_rows_after
from cemat.trainer.model_folder import ModelCard, ModelFolder, save_model
from cemat.trainer.objectives.registry import find_objective
from cemat.trainer.objectives.task import make_task
from cemat.trainer.optimizer import learning_rate, make_optimizer
from cemat.trainer.run_folder import claim_run_folder
from cemat.trainer.validation import Scorer, Validator

# Decoding an untrained model is slow, so a short run leaves some of its validation rounds out.
_MIN_ROUND_STEPS = 100
_MAX_VALIDATION_SHARE = 0.1


class Trainer:
    """Opens or resumes the run in `out`. Set `stopping` to end it early with a checkpoint."""

    def __init__(
        self,
        shards: Shards,
        out: Path,
        config: TrainConfig,
        device: torch.device,
        init: ModelFolder | None = None,
        scorer: Scorer | None = None,
    ) -> None:
        self.shards, self.out, self.config = shards, out, config
        check_pairs(shards, config.pairs)
        if not (streams := find_streams(shards, "train", config, config.pairs)):
            raise CematError(
                f"{shards.name} has no training data for the objective {config.objective} with "
                "these settings. `cemat shards stats` lists what it holds."
            )
        self.objective = find_objective(config.objective)(shards, config.noise, device)
        self.loader = Loader(shards, streams, config.data, config.seed, self.objective.lexicon)
        self.directions = sorted({"-".join(d) for stream in streams for d in stream.directions})
        valid = find_streams(shards, "valid", config, self.directions)
        self.validate = Validator(shards, valid, self.objective, config, scorer)
        self.model = initial_model(shards, config, init).to(device)
        self.optimizer = make_optimizer(self.model, config.optimizer)
        self.rng, self.ratios = torch.Generator(device), Ratios()
        self.state, self.stopping = State(), False
        self._validating_seconds = 0.0
        claim_run_folder(out, config, shards, init)
        if checkpoints := list_checkpoints(out):
            self.state = load_checkpoint(checkpoints[-1], self.model, self.optimizer)
            self._save_model_if_best()
        drop_rows_after(out, self.state.step)
        self.batches = self.loader.batches(Position(self.state.window, self.state.batch))

    @property
    def progress(self) -> float:
        return self.config.progress(self.state.step, self.state.seconds)

    def run(self) -> Iterator[Row | None]:
        """Train to the end, yielding after each update its row of the log, if it has one."""
        state, config = self.state, self.config
        origin = time.monotonic() - state.seconds
        logged_at, logged_tokens = time.monotonic(), state.tokens
        stopped = False
        while self.progress < 1 and not stopped:
            before = self.progress
            rate = learning_rate(config.optimizer, state.step + 1, before)
            self.update(rate)
            state.seconds, stopped = time.monotonic() - origin, self.stopping
            validating = self._validation_is_due(before)
            if not (validating or stopped or state.step == 1 or state.step % config.log_every == 0):
                yield None
                continue
            speed = (state.tokens - logged_tokens) / (time.monotonic() - logged_at)
            row = {"step": state.step, **self._read_ratios(), "tokens_per_second": speed}
            row |= {"learning_rate": rate, "tokens": state.tokens, "seconds": state.seconds}
            row["rows_too_long"] = self.loader.rows_skipped
            row |= self._validate_and_rank() if validating else {}
            append_row(self.out, row)
            if validating or stopped:
                self._save()
            logged_at, logged_tokens = time.monotonic(), state.tokens
            yield row
        if self.progress == 1 and state.validated_step < state.step:
            # It was stopped, and then resumed with a limit that it had already passed.
            self._validate_and_rank()
            self._save()

    def update(self, rate: float) -> None:
        """One step. The loss is divided by the number of labels in all of its batches."""
        state, config = self.state, self.config.optimizer
        labels = []
        for examples, position in islice(self.batches, config.accumulate):
            self._seed(position)
            task = make_task(self.objective, examples, self.rng)
            loss = joint_loss(self.model, task, config.label_smoothing)
            loss.total.backward()
            labels.append(loss.labels)
            self.ratios.add(loss, task.rates)
            state.window, state.batch = position
            state.tokens += examples.tokens
        gradients = [p.grad for p in self.model.parameters() if p.grad is not None]
        torch._foreach_div_(gradients, torch.stack(labels).sum().clamp(min=1).float())
        if config.clip_norm:
            torch.nn.utils.clip_grad_norm_(self.model.parameters(), config.clip_norm, foreach=True)
        self.optimizer.param_groups[0]["lr"] = rate
        self.optimizer.step()
        self.optimizer.zero_grad()
        state.step += 1

    def _seed(self, position: Position) -> None:
        """A batch's noise and dropout follow from its position, so resuming repeats them."""
        noise, dropout = np.random.SeedSequence([self.config.seed, *position]).generate_state(2)
        self.rng.manual_seed(int(noise))
        torch.manual_seed(int(dropout))

    def _read_ratios(self) -> Row:
        row = self.ratios.read()
        weights = torch.nn.utils.get_total_norm(self.model.parameters())
        if not (isfinite(row["loss"]) and weights.isfinite()):
            raise CematError(
                f"Training diverged by step {self.state.step}, and nothing since the last "
                "checkpoint was saved. Lower optimizer.learning_rate, in a new --out."
            )
        return row

    def _validation_is_due(self, progress_before: float) -> bool:
        state, config = self.state, self.config.validation
        if self.progress == 1 or state.step % config.every == 0:
            return True
        crossed = int(self.progress * config.rounds) > int(progress_before * config.rounds)
        cheap = self._validating_seconds < _MAX_VALIDATION_SHARE * state.seconds
        affordable = cheap or not self.config.max_minutes
        return crossed and affordable and state.step >= state.validated_step + _MIN_ROUND_STEPS

    def _validate_and_rank(self) -> Row:
        """The best weights are those with the best BLEU or, without one, the latest."""
        state, started = self.state, time.monotonic()
        row = self.validate(self.model)
        self._validating_seconds += time.monotonic() - started
        state.validated_step = state.step
        if row.get("valid_bleu", 0) >= (state.best_bleu or 0):
            state.best_step, state.best_bleu = state.step, row.get("valid_bleu")
        return row

    def _save(self) -> None:
        """The checkpoint comes first: the model folder can be made again from it."""
        save_checkpoint(self.out, self.model, self.optimizer, self.state)
        self._save_model_if_best()

    def _save_model_if_best(self) -> None:
        if self.state.best_step != self.state.step:
            return
        card = ModelCard(
            objective=self.config.objective,
            decoding=self.objective.decoding,
            directions=tuple(self.directions),
            preset=self.config.preset,
            model=self.config.model,
            encoder_head=self.objective.has_encoder_head,
            vocabulary=self.shards.manifest.vocabulary,
            step=self.state.step,
        )
        save_model(self.out / MODEL_FOLDER, self.model, card, self.shards.folder)
