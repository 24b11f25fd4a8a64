"""The optimizer, and a step with it that skips bad gradients."""

from collections.abc import Container

import torch
from torch import Tensor, nn

from cemat.trainer.config.optimizer import OptimizerConfig

_FUSABLE = torch.optim.Adam, torch.optim.AdamW


def make_optimizer(
    model: nn.Module, config: OptimizerConfig, taken: Container[Tensor] | None = None
) -> torch.optim.AdamW:
    """Build a fused AdamW for the model's weights, but for those that another optimizer has taken.

    Its state is allocated at once, so that a checkpoint can be read into it.
    """
    betas = config.beta1, config.beta2
    weights = [weight for weight in model.parameters() if weight not in (taken or {})]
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

    Any optimizer will do. torch's fused Adam and AdamW do it all on the device, through the two
    attributes that `torch.amp.GradScaler` sets. For any other, the host reads `is_bad`.
    """
    for group in optimizer.param_groups:
        group["lr"] = rate
    if type(optimizer) in _FUSABLE and all(group["fused"] for group in optimizer.param_groups):
        vars(optimizer).update(grad_scale=scale, found_inf=is_bad.float())
        optimizer.step()
    elif not is_bad:
        for weight in (weight for group in optimizer.param_groups for weight in group["params"]):
            if weight.grad is not None:
                weight.grad.div_(scale)
        optimizer.step()
