"""One update: noise for each batch, forward and backward for each micro-batch, then a step.

Where it can, the host queues the work without waiting for results, so that a GPU stays busy.
"""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from itertools import groupby
from math import inf

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from cemat.common.errors import CematError
from cemat.schemas.vocabulary import PAD
from cemat.trainer.config import OptimizerConfig, TrainConfig
from cemat.trainer.data.batch import PaddedBatch
from cemat.trainer.graphs import Graphed
from cemat.trainer.hardware.world import World
from cemat.trainer.kernels.choice import Kernels
from cemat.trainer.loss import Loss, joint_loss, useful_flops
from cemat.trainer.model import Transformer
from cemat.trainer.objectives.task import Objective, Task, join
from cemat.trainer.optimizer import LossScale, Muon, make_optimizer, step_unless_bad
from cemat.trainer.run.metrics import Ratios


class _WithLoss(nn.Module):
    """The model and its loss as one module.

    DistributedDataParallel must see every use of a weight, and the heads are applied in the loss.
    """

    def __init__(self, model: Transformer, config: OptimizerConfig) -> None:
        super().__init__()
        self.model, self.config = model, config
        # A graph would keep a number as it was when captured.
        self.guidance = model.positions.new_zeros(())

    def forward(self, task: Task) -> Loss:
        smoothing, share = self.config.label_smoothing, self.config.softmax_share
        return joint_loss(self.model, task, smoothing, self.guidance, share)


class Stepper:
    """A callable that makes one update, or skips it if it is bad.

    An update is bad if its gradient is not finite or it has no labels. `skips` holds two counts of
    skipped updates: the total, and the current streak. A streak that reaches `max_skipped` is never
    reset, since the loop checks it only when it logs.
    """

    def __init__(
        self,
        model: Transformer,
        objective: Objective,
        config: TrainConfig,
        kernels: Kernels,
        world: World,
    ) -> None:
        self.model, self.objective, self.config = model, objective, config
        self.kernels, self.world = kernels, world
        has_muon = config.optimizer.muon_gain > 0
        self.muon = Muon(model, config.optimizer, kernels.dtype) if has_muon else None
        self._momenta = self.muon.momenta if self.muon else {}
        self.optimizer = make_optimizer(model, config.optimizer, self._momenta)
        self.loss_scale = LossScale(kernels.dtype, world.device)
        self.skips = torch.zeros(2, dtype=torch.int64, device=world.device)
        self.ratios = Ratios()
        self._rng = torch.Generator(world.device)
        self._learn = Graphed(self._backpropagate) if kernels.graphed else self._backpropagate
        self._with_loss = _WithLoss(model, config.optimizer)
        self._network: nn.Module = self._with_loss
        if world.size > 1:
            # torch 2.13 deprecates `broadcast_buffers` for an argument that older ones lack.
            with warnings.catch_warnings(action="ignore", category=FutureWarning):
                self._network = DistributedDataParallel(
                    self._network, broadcast_buffers=False, gradient_as_bucket_view=True
                )

    @property
    def state(self) -> dict[Tensor, dict[str, Tensor]]:
        """The optimizers' own tensors, by weight and by name."""
        return self.optimizer.state | {w: {"momentum": m} for w, m in self._momenta.items()}

    def __call__(
        self, batches: Sequence[PaddedBatch], rate: float, progress: float = 0, step: int = 0
    ) -> None:
        """Make one update from this rank's batches, at the learning rate `rate`.

        The loss is divided by the number of labels in the whole update, on all ranks.

        progress, step: the fraction of the run that is done, and the number of its updates.
        """
        self._with_loss.guidance.fill_(self.objective.guidance * (1 - progress))
        ratios = Ratios()
        labels = torch.zeros_like(self.skips[0])
        micro_batches = list(self.micro_batches(batches))
        for number, (task, dropout_seed) in enumerate(micro_batches, 1):
            _seed_dropout(dropout_seed, self.world.device)
            with self._exchanging_gradients(number == len(micro_batches)):
                loss = self._learn(task)
            labels += loss.labels
            ratios.add({"loss": (loss.total, loss.labels), **loss.heads})
            ratios.add(task.rates)
            ratios.add(self._measures(task))
        norm, is_bad = self._apply(self.world.sum(labels), rate, step)
        ratios.add({"gradient_norm": (norm, torch.ones_like(norm))})
        self.ratios.merge(ratios, unless=is_bad)
        goes_on = is_bad | (self.skips[1] >= self.config.optimizer.max_skipped)
        self.skips = (self.skips + is_bad) * torch.stack([torch.ones_like(is_bad), goes_on])

    def micro_batches(self, batches: Sequence[PaddedBatch]) -> Iterator[tuple[Task, int]]:
        """Yield an update's tasks, joined into as few as fit, each with the seed of its dropout."""
        most = self.config.batches_per_micro_batch(self.kernels)
        for group in np.array_split(np.arange(len(batches)), -(-len(batches) // most)):
            noised = [part for number in group for part in self._noised(batches[number])]
            if most == 1:
                yield from noised
                continue
            for _, alike in groupby(noised, lambda part: part[0].kind):
                tasks, seeds = zip(*alike, strict=True)
                yield join(tasks), seeds[0]

    def _noised(self, batch: PaddedBatch) -> Iterator[tuple[Task, int]]:
        """Draw a batch's noise, and yield this rank's parts of it, with their seeds of dropout.

        All seeds follow from the batch's position, so resuming repeats them.
        """
        parts = self.config.plan(self.world.size).parts
        seeds = np.random.SeedSequence([self.config.seed, *batch.position])
        noise_seed, *dropout_seeds = seeds.generate_state(1 + parts).tolist()
        rng = self._rng.manual_seed(noise_seed)
        with self.kernels.for_inference().in_use():
            task = self.objective(batch.to(self.world.device), batch.shapes, rng)
        if not task.source.is_cpu:  # A CPU counts the exact sizes at no cost.
            task = replace(task, shapes=batch.shapes)
        if self.config.model.starts_with_eos:
            task = task.after_eos()
        for part in batch.parts:
            yield task.part(part, parts), dropout_seeds[part]

    def _exchanging_gradients(self, is_last: bool) -> AbstractContextManager[object]:
        """Have the ranks exchange their gradients during the last backward pass alone."""
        if isinstance(self._network, DistributedDataParallel) and not is_last:
            return self._network.no_sync()
        return nullcontext()

    def _measures(self, task: Task) -> dict[str, tuple[Tensor, Tensor]]:
        """Return the figures for the log that need no model."""
        sides = ("decoder", task.decoder, task.target), ("encoder", task.encoder, task.source)
        measures = {
            f"{head}_labels": ((labels.ids != PAD).sum(), (ids != PAD).sum())
            for head, labels, ids in sides
            if labels
        }
        labels = torch.stack([count for count, _ in measures.values()]).sum()
        model, symbols = self.config.model, len(self.model.table("source"))
        flops = useful_flops(model, symbols, task.source, task.target, labels, task.causal)
        return measures | {"flops": (flops, torch.zeros_like(flops))}

    def check_not_diverged(self, step: int, is_last: bool) -> None:
        """Raise an error if the run has diverged. This waits for the device."""
        is_finite = torch.nn.utils.get_total_norm(self.model.parameters()).isfinite()
        # A run that ends before that many have been skipped must still have learned something.
        limit = min(self.config.optimizer.max_skipped, step if is_last else inf)
        if (in_a_row := int(self.skips[1])) >= limit or not is_finite:
            cause = (
                f"{in_a_row} update(s) in a row had no finite gradient, or nothing to predict"
                if is_finite
                else "a weight is not finite"
            )
            raise CematError(
                f"Training diverged by step {step}: {cause}. Nothing since the last checkpoint "
                "was saved. Lower optimizer.learning_rate or check `noise:`, in a new --out."
            )

    def _backpropagate(self, task: Task) -> Loss:
        """Run one micro-batch forward and backward, and accumulate its gradients."""
        with self.kernels.in_use():
            loss: Loss = self._network(task)
        loss.total.backward(self.loss_scale.value)
        return Loss(loss.total.detach(), loss.labels, loss.heads)

    def _apply(self, labels: Tensor, rate: float, step: int) -> tuple[Tensor, Tensor]:
        """Update the weights, and return the gradient's norm and whether it was bad.

        All ranks hold the same gradient by now, so all skip a bad one together.
        """
        gradients = [p.grad for p in self.model.parameters() if p.grad is not None]
        # DistributedDataParallel gives the mean of the ranks' sums.
        scale = labels.clamp(min=1) * self.loss_scale.value / self.world.size
        norm = torch.nn.utils.get_total_norm(gradients, foreach=True) / scale
        if clip := self.config.optimizer.clip_norm:
            scale = scale * (norm / clip).clamp(min=1)
        overflowed = ~norm.isfinite()
        is_bad = overflowed | (labels == 0)
        step_unless_bad(self.optimizer, rate, scale, is_bad)
        if self.muon:
            self.muon.step(rate * self.config.optimizer.muon_gain, scale, is_bad, step)
        self.model.zero_grad(set_to_none=not self.kernels.graphed)
        self.loss_scale.update(overflowed)
        return norm, is_bad


def _seed_dropout(seed: int, device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.manual_seed(seed)
    else:
        torch.default_generator.manual_seed(seed)
