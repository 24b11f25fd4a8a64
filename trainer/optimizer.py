"""The optimizers, AdamW, Adafactor and Muon, and float16's loss scale.

None waits for the device. torch's own Muon always computes in bfloat16, a matrix at a time, which
on most CPUs takes many times as long as the rest of a step. Its Adafactor waits for each weight,
and scales the rate by that weight's size.
"""

from collections import defaultdict
from collections.abc import Container, Sequence
from math import sqrt

import torch
from torch import Tensor, nn

from cemat.trainer.config import OptimizerConfig
from cemat.trainer.kernels.torch_internals import (
    divide_each,
    lerp_each_,
    multiply_each_,
    subtract_each_,
)
from cemat.trainer.model import FeedForward, Linear, Transformer

# Adafactor's own constants: the exponent of its decay, and what it adds to a squared gradient.
_DECAY, _TINY = -0.8, 1e-30
_FUSABLE = torch.optim.Adam, torch.optim.AdamW
# The odd polynomial that each Newton-Schulz iteration applies to the singular values.
_A, _B, _C = 3.4445, -4.7750, 2.0315
_ITERATIONS = 3
# AdamW's updates have about this root mean square (Liu et al., 2025).
_ADAM_SIZE = 0.2
# The loss is a sum over thousands of labels, so it needs a far smaller scale than a mean does.
_FIRST, _LEAST, _MOST = 8.0, 2.0**-14, 2.0**15
_UPDATES_TO_DOUBLE = 500


class Adafactor(torch.optim.Optimizer):
    """Adafactor (Shazeer and Stern, 2018), with no momentum and at an absolute rate like AdamW's.

    Of a matrix's squared gradient it keeps only the means of the rows and of the columns.
    """

    def __init__(self, weights: Sequence[Tensor], weight_decay: float) -> None:
        super().__init__(weights, {"lr": 0.0, "weight_decay": weight_decay})
        for weight in weights:
            sizes = zip(("row_squares", "column_squares"), weight.shape, strict=False)
            squares = {name: weight.new_zeros(size) for name, size in sizes}
            self.state[weight] = {"step": weight.new_zeros(()), **squares}

    @torch.no_grad()
    def update(self, scale: Tensor, is_bad: Tensor) -> None:
        """Step along the gradients divided by `scale`, unless `is_bad`. They are overwritten."""
        (group,), is_good = self.param_groups, ~is_bad
        rate = group["lr"] * is_good
        kept = 1 - rate * group["weight_decay"]
        for weight in (weight for weight in group["params"] if weight.grad is not None):
            state, gradient = self.state[weight], weight.grad.div_(scale).masked_fill_(is_bad, 0)
            share = state["step"].add_(is_good).clamp(min=1) ** _DECAY * is_good
            matrix = gradient.view(len(gradient), -1)
            rows = _running_squares(state["row_squares"], matrix, share)
            if gradient.ndim == 2:
                columns = _running_squares(state["column_squares"], matrix.T, share)
                matrix.mul_(columns.rsqrt())
                rows = rows / rows.mean()
            matrix.mul_(rows.rsqrt()[:, None])
            size = (gradient.norm() / sqrt(gradient.numel())).clamp(min=1)
            weight.mul_(kept).addcmul_(gradient, -rate / size)


def _running_squares(means: Tensor, matrix: Tensor, share: Tensor) -> Tensor:
    """Move `means` by `share` towards each row's mean square, and return them, all above 0."""
    squares = torch.linalg.vector_norm(matrix, dim=1).square() / matrix.shape[1]
    return means.lerp_(squares, share) + _TINY


def make_optimizer(
    model: nn.Module, config: OptimizerConfig, taken: Container[Tensor] | None = None
) -> torch.optim.Optimizer:
    """Build a fused AdamW, or Adafactor, for the weights that no other optimizer has taken.

    Its state is allocated at once, so that a checkpoint can be read into it.
    """
    betas = config.beta1, config.beta2
    weights = [weight for weight in model.parameters() if weight not in (taken or {})]
    if config.state == "factored":
        return Adafactor(weights, config.weight_decay)
    optimizer = torch.optim.AdamW(
        weights, 0.0, betas, config.epsilon, config.weight_decay, fused=True
    )
    for weight in weights:
        moments = {name: torch.zeros_like(weight) for name in ("exp_avg", "exp_avg_sq")}
        optimizer.state[weight] = {"step": weight.new_zeros(()), **moments}
    return optimizer


def step_unless_bad(
    optimizer: torch.optim.Optimizer, rate: float, scale: Tensor, is_bad: Tensor
) -> None:
    """Take an optimizer step along the gradients divided by `scale`, unless `is_bad`.

    Any optimizer will do. Our Adafactor does it all on the device. So do torch's fused Adam and
    AdamW, through the attributes that `torch.amp.GradScaler` sets. For any other, the host reads
    `is_bad`.
    """
    for group in optimizer.param_groups:
        group["lr"] = rate
    if isinstance(optimizer, Adafactor):
        optimizer.update(scale, is_bad)
    elif type(optimizer) in _FUSABLE and all(group["fused"] for group in optimizer.param_groups):
        vars(optimizer).update(grad_scale=scale, found_inf=is_bad.float())
        optimizer.step()
    elif not is_bad:
        for weight in (weight for group in optimizer.param_groups for weight in group["params"]):
            if weight.grad is not None:
                weight.grad.div_(scale)
        optimizer.step()


def orthogonalize(x: Tensor) -> Tensor:
    """Push the singular values of each of [matrices, rows, columns ≥ rows] towards 1.

    The first iteration's products give a tight bound on the largest, so few iterations are needed.
    """
    x = x / x.norm(dim=(1, 2), keepdim=True).clamp(min=1e-12)
    gram = x @ x.mT
    square = gram @ gram
    bound = square.norm(dim=(1, 2), keepdim=True).clamp(min=1e-12) ** 0.25
    x = torch.baddbmm(x, gram * (_B / bound**2) + square * (_C / bound**4), x, beta=_A) / bound
    for _ in range(_ITERATIONS - 1):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=_B, alpha=_C), x, beta=_A)
    return x


def _as_matrices(tensor: Tensor, rows: int, columns: int) -> Tensor:
    """View a layer's weight as its projections, none of which has more rows than columns."""
    is_upright = tensor.shape == (columns, rows) != (rows, columns)
    return torch.unflatten(tensor.T if is_upright else tensor, 0, (-1, rows))


class Muon:
    """Muon (Jordan et al., 2024): orthogonalized momentum, for a model's linear layers.

    Matrices of one shape are updated together.

    dtype: that of the run's products. float16 lacks the range, so float32 stands in for it.
    momenta: by weight.
    """

    def __init__(self, model: Transformer, config: OptimizerConfig, dtype: torch.dtype) -> None:
        self._dtype = dtype if dtype == torch.bfloat16 else torch.float32
        self._config, width = config, model.config.width
        self._groups: dict[tuple[int, int], list[Tensor]] = defaultdict(list)
        for block in model.modules():
            for layer in (child for child in block.children() if isinstance(child, Linear)):
                sizes = layer.weight.shape if isinstance(block, FeedForward) else (width,)
                self._groups[min(sizes), max(sizes)].append(layer.weight)
        self.momenta = {w: torch.zeros_like(w) for group in self._groups.values() for w in group}

    @torch.no_grad()
    def step(self, rate: float, scale: Tensor, is_bad: Tensor, number: int = 0) -> None:
        """Step along the gradients divided by `scale`, unless `is_bad`, without reading that.

        Every momentum takes its gradient. The weights take turns by the update's `number`, and each
        then moves as far as it would have in all its turns.
        """
        beta, turns = self._config.beta1, self._config.muon_turns
        size = turns * rate * ~is_bad
        for shape, group in self._groups.items():
            weights = [weight for weight in group if weight.grad is not None]
            momenta = [self.momenta[weight] for weight in weights]
            scaled = divide_each([w.grad for w in weights if w.grad is not None], scale)
            nesterov = [m.where(is_bad, g) for m, g in zip(momenta, scaled, strict=True)]
            lerp_each_(momenta, nesterov, 1 - beta)
            if weights[due := slice(number % turns, None, turns)]:
                lerp_each_(nesterov[due], momenta[due], beta)
                self._move(weights[due], nesterov[due], shape, size)

    def _move(
        self, weights: list[Tensor], directions: list[Tensor], shape: tuple[int, int], size: Tensor
    ) -> None:
        ahead = [_as_matrices(tensor, *shape) for tensor in directions]
        updates = orthogonalize(torch.cat(ahead).to(self._dtype)).float()
        updates.mul_(size * _ADAM_SIZE * sqrt(shape[1]))
        multiply_each_(weights, 1 - size * self._config.weight_decay)
        matrices = [_as_matrices(weight, *shape) for weight in weights]
        subtract_each_(matrices, updates.split(list(map(len, ahead))))


class LossScale:
    """The factor `value` that keeps float16 gradients from underflow (Micikevicius et al., 2018).

    It halves at an overflow and then creeps up again. In any other precision it stays 1.
    """

    def __init__(self, dtype: torch.dtype, device: torch.device) -> None:
        self.is_dynamic = dtype == torch.float16
        self.value = torch.tensor(_FIRST if self.is_dynamic else 1.0, device=device)

    def update(self, overflowed: Tensor) -> None:
        if self.is_dynamic:
            change = torch.where(overflowed, 0.5, 2 ** (1 / _UPDATES_TO_DOUBLE))
            self.value.mul_(change).clamp_(_LEAST, _MOST)

    def save(self) -> float | None:
        return self.value.item() if self.is_dynamic else None

    def restore(self, saved: float | None) -> None:
        if self.is_dynamic and saved:
            self.value.fill_(saved)
