"""One update: forward and backward for each micro-batch, then the optimizer's step.

Where it can, the host queues the work without waiting for results, so that a GPU stays busy.
"""

import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from math import inf

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from cemat.common.errors import CematError
from cemat.trainer.config.train import TrainConfig
from cemat.trainer.data.feed import LoadedBatch
from cemat.trainer.hardware.world import World
from cemat.trainer.network.kernels.choice import Kernels
from cemat.trainer.network.kernels.graphs import Graphed
from cemat.trainer.network.model import Transformer
from cemat.trainer.objectives.task import Objective
from cemat.trainer.run.metrics import Ratios
from cemat.trainer.update.loss import Loss, joint_loss
from cemat.trainer.update.loss_scale import LossScale
from cemat.trainer.update.micro_batch import MicroBatch
from cemat.trainer.update.micro_batcher import MicroBatcher
from cemat.trainer.update.muon import Muon
from cemat.trainer.update.optimizer import make_optimizer, step_unless_bad


class _WithLoss(nn.Module):
    """The model and its loss as one module.

    DistributedDataParallel must see every use of a weight, and the heads are applied in the loss.
    """

    def __init__(self, model: Transformer, smoothing: float) -> None:
        super().__init__()
        self.model, self.smoothing, self.guidance = model, smoothing, 0.0

    def forward(self, batch: MicroBatch) -> Loss:
        return joint_loss(self.model, batch, self.smoothing, self.guidance)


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
        self.model, self.config, self.kernels, self.world = model, config, kernels, world
        self.muon = (
            Muon(model, config.optimizer, kernels.dtype) if config.optimizer.muon_gain else None
        )
        self._momenta = self.muon.momenta if self.muon else {}
        self.optimizer = make_optimizer(model, config.optimizer, self._momenta)
        self.ratios, self._guidance = Ratios(), objective.guidance
        self.skips = torch.zeros(2, dtype=torch.int64, device=world.device)
        self.loss_scale = LossScale(kernels.dtype, world.device)
        self.micro_batches = MicroBatcher(
            objective, config, kernels, world.size, len(model.table("source"))
        )
        self._learn = Graphed(self._backpropagate) if kernels.graphed else self._backpropagate
        self._with_loss = _WithLoss(model, config.optimizer.label_smoothing)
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

    def __call__(self, batches: Sequence[LoadedBatch], rate: float, progress: float = 0) -> None:
        """Make one update from this rank's batches, at the learning rate `rate`.

        The loss is divided by the number of labels in the whole update, on all ranks.

        progress: the fraction of the run that is done.
        """
        self._with_loss.guidance = self._guidance * (1 - progress)
        ratios, labels, network = Ratios(), torch.zeros_like(self.skips[0]), self._network
        for each in self.micro_batches(batches):
            _seed_dropout(each.dropout_seed, self.world.device)
            # Gradients are exchanged during a rank's last backward pass alone.
            with ExitStack() as stack:
                if isinstance(network, DistributedDataParallel) and not each.is_last:
                    stack.enter_context(network.no_sync())
                loss = self._learn(each.batch)
            labels += loss.labels
            ratios.add({"loss": (loss.total, loss.labels), **loss.heads})
            ratios.merge(each.measures)
        norm, is_bad = self._apply(self.world.sum(labels), rate)
        ratios.add({"gradient_norm": (norm, torch.ones_like(norm))})
        self.ratios.merge(ratios, unless=is_bad)
        goes_on = is_bad | (self.skips[1] >= self.config.optimizer.max_skipped)
        self.skips = (self.skips + is_bad) * torch.stack([torch.ones_like(is_bad), goes_on])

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

    def _backpropagate(self, batch: MicroBatch) -> Loss:
        """Run one micro-batch forward and backward, and accumulate its gradients."""
        with self.kernels.in_use():
            loss: Loss = self._network(batch)
        loss.total.backward(self.loss_scale.value)
        return Loss(loss.total.detach(), loss.labels, loss.heads)

    def _apply(self, labels: Tensor, rate: float) -> tuple[Tensor, Tensor]:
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
            self.muon.step(rate * self.config.optimizer.muon_gain, scale, is_bad)
        self.model.zero_grad(set_to_none=not self.kernels.graphed)
        self.loss_scale.update(overflowed)
        return norm, is_bad


def _seed_dropout(seed: int, device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.manual_seed(seed)
    else:
        torch.default_generator.manual_seed(seed)
