"""One update: noise, forward and backward for each batch, then Adam. It never waits for a GPU."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from cemat.schemas.vocabulary import PAD
from cemat.trainer.compiling import compiling
from cemat.trainer.config import TrainConfig
from cemat.trainer.data.feed import Share
from cemat.trainer.flops import useful_flops
from cemat.trainer.loss import Loss, joint_loss
from cemat.trainer.metrics import Ratios
from cemat.trainer.model import Transformer
from cemat.trainer.objectives.task import Objective, Task
from cemat.trainer.optimizer import make_optimizer
from cemat.trainer.packing import fixed_size
from cemat.trainer.world import World


class _WithLoss(nn.Module):
    """DistributedDataParallel must see every use of a weight, and the heads are in the loss."""

    def __init__(self, model: Transformer, smoothing: float) -> None:
        super().__init__()
        self.model, self.smoothing = model, smoothing

    def forward(self, task: Task, sizes: tuple[int, int] | None, found: list[Loss]) -> Tensor:
        found.append(joint_loss(self.model, task, self.smoothing, sizes))
        return found[-1].total


class Stepper:
    """`skips` holds the number of updates skipped in all, and in a row up to the last.

    A row that reaches `max_skipped` stays counted, since the loop looks only when it logs.
    """

    def __init__(
        self, model: Transformer, objective: Objective, config: TrainConfig, world: World
    ) -> None:
        self.model, self.objective, self.config, self.world = model, objective, config, world
        self.optimizer, self.ratios = make_optimizer(model, config.optimizer), Ratios()
        self.skips = torch.zeros(2, dtype=torch.int64, device=world.device)
        self._rng, self._parts = torch.Generator(world.device), config.plan(world.size).parts
        self._network: nn.Module = _WithLoss(model, config.optimizer.label_smoothing)
        if world.size > 1:
            # torch 2.13 deprecates `broadcast_buffers` for an argument that older ones lack.
            with warnings.catch_warnings(action="ignore", category=FutureWarning):
                self._network = DistributedDataParallel(
                    self._network, broadcast_buffers=False, gradient_as_bucket_view=True
                )

    def __call__(self, shares: Sequence[Share], rate: float) -> None:
        """The loss is divided by the number of labels in the whole update, on all ranks."""
        passes, ratios, labels = sum(len(share.parts) for share in shares), Ratios(), []
        for number, (task, sizes) in enumerate(self._tasks(shares), 1):
            loss = self._learn(task, sizes, is_last=number == passes)
            labels.append(loss.labels)
            ratios.add(self._measures(task, loss))
        norm, is_bad = self._apply(self.world.sum(torch.stack(labels).sum()), rate)
        ratios.add({"gradient_norm": (norm, torch.ones_like(norm))})
        self.ratios.merge(ratios, unless=is_bad)
        goes_on = is_bad | (self.skips[1] >= self.config.optimizer.max_skipped)
        self.skips = (self.skips + is_bad) * torch.stack([torch.ones_like(is_bad), goes_on])

    def _tasks(self, shares: Sequence[Share]) -> Iterator[tuple[Task, tuple[int, int] | None]]:
        """Noise and dropout follow from a batch's position, so resuming repeats them."""
        device, config = self.world.device, self.config
        for share in shares:
            seeds = np.random.SeedSequence([config.seed, *share.position])
            noise, *dropout = seeds.generate_state(1 + self._parts).tolist()
            batch, rng = share.batch.to(device), self._rng.manual_seed(noise)
            with config.compute.autocast(device):
                whole = self.objective(batch, share.shapes, rng)
            for part in share.parts:
                _seed_dropout(dropout[part], device)
                task, sizes = whole.part(part, self._parts), None
                if device.type != "cpu" or config.compute.compiles(device):
                    full = -(-config.data.batch_tokens // self._parts)
                    source = min(share.shapes.source_tokens, task.source.numel())
                    target = min(share.shapes.target_tokens, task.target.numel())
                    sizes = fixed_size(source, full), fixed_size(target, full)
                yield task, sizes

    def _learn(self, task: Task, sizes: tuple[int, int] | None, is_last: bool) -> Loss:
        """Gradients are exchanged during a rank's last backward pass alone."""
        device, compute = self.world.device, self.config.compute
        found: list[Loss] = []
        with ExitStack() as stack:
            if isinstance(self._network, DistributedDataParallel) and not is_last:
                stack.enter_context(self._network.no_sync())
            if compute.compiles(device):
                stack.enter_context(compiling())
            with compute.autocast(device):
                total = self._network(task, sizes, found)
            total.backward()
        return found[0]

    def _measures(self, task: Task, loss: Loss) -> dict[str, tuple[Tensor, Tensor]]:
        model, symbols = self.config.model, len(self.model.table("source"))
        flops = useful_flops(model, symbols, task.source, task.target, loss.labels, task.causal)
        measures = {"loss": (loss.total.detach(), loss.labels), **loss.heads, **task.rates}
        for head, ids in (("decoder", task.target), ("encoder", task.source)):
            if f"{head}_nll" in loss.heads:
                measures[f"{head}_labels"] = loss.heads[f"{head}_nll"][1], (ids != PAD).sum()
        return measures | {"flops": (flops, torch.zeros_like(flops))}

    def _apply(self, labels: Tensor, rate: float) -> tuple[Tensor, Tensor]:
        """All ranks hold the same gradient by now, so all skip a bad one together.

        Fused Adam divides by `grad_scale` as it goes, and does nothing if `found_inf` is set.
        """
        gradients = [p.grad for p in self.model.parameters() if p.grad is not None]
        # DistributedDataParallel gives the mean of the ranks' sums.
        scale = labels.clamp(min=1) / self.world.size
        norm = torch.nn.utils.get_total_norm(gradients, foreach=True) / scale
        if clip := self.config.optimizer.clip_norm:
            scale = scale * (norm / clip).clamp(min=1)
        is_bad = ~norm.isfinite() | (labels == 0)
        vars(self.optimizer).update(grad_scale=scale, found_inf=is_bad.float())
        self.optimizer.param_groups[0]["lr"] = rate
        self.optimizer.step()
        self.optimizer.zero_grad()
        return norm, is_bad


def _seed_dropout(seed: int, device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.manual_seed(seed)
    else:
        torch.default_generator.manual_seed(seed)
