"""Kernels for a CPU: oneDNN's matrix products, and dropout from a pool of ready-made draws."""

from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from cemat.trainer.kernels.choice import has_bfloat16_units, prefers_onednn
from cemat.trainer.kernels.torch_internals import onednn_linear, relu_gradient

# A call to oneDNN takes some 25 µs to set up, in which MKL makes about this many multiply-adds.
_WORTH_ONEDNN = 2**22
_MIN_POOL = 2**22


def bucketed_size(size: int, bits: int) -> int:
    """Round a size up to `bits` significant bits, on a CPU that has bfloat16 units.

    oneDNN spends half a millisecond and a megabyte on code for each new shape.
    """
    step = 1 << max(0, size.bit_length() - bits)
    return -(-size // step) * step if has_bfloat16_units() else size


def suits_onednn(x: Tensor, outputs: int) -> bool:
    """Say whether oneDNN should multiply `x` [rows, inputs] by a matrix of `outputs` columns."""
    if x.dtype == torch.bfloat16:
        return has_bfloat16_units()
    return x.dtype == torch.float32 and prefers_onednn() and x.numel() * outputs >= _WORTH_ONEDNN


def product(a: Tensor, b: Tensor) -> Tensor:
    """Return a · b, through oneDNN where that is faster. In bfloat16 torch calls oneDNN itself."""
    if a.dtype != torch.float32 or not suits_onednn(a, b.shape[1]):
        return a @ b
    # oneDNN copies a first factor that is transposed, so that should be the smaller one.
    if a.is_contiguous() or a.numel() <= b.numel():
        return onednn_linear(a, b.T, None, False)
    return onednn_linear(b.T, a, None, False).T


class OnednnLinear(torch.autograd.Function):
    """A linear layer on oneDNN, in the precision of its input, with an optional ReLU."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, relu: bool) -> Tensor:
        weight = weight.to(x.dtype)
        out = onednn_linear(x, weight, None if bias is None else bias.to(x.dtype), relu)
        ctx.save_for_backward(x, weight, out if relu else None)
        return out

    @staticmethod
    def backward(ctx: Any, *outputs: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight, out), (gradient,) = ctx.saved_tensors, outputs
        if out is not None:
            gradient = relu_gradient(gradient, out)
        bias = gradient.sum(0) if ctx.needs_input_grad[2] else None
        return product(gradient, weight), product(gradient.T, x), bias, None


def dropout_mask(like: Tensor, rate: float) -> Tensor:
    """Return a mask shaped like `like` that is 0 with probability `rate`, and else 1.

    It is a slice, at a random offset, of a fixed pool of draws. Fresh draws would cost a quarter as
    much as a small model's matrix products.
    """
    size = like.numel()
    pool = _pool(rate, like.dtype, max(_MIN_POOL, 2 << size.bit_length()))
    start = int(torch.randint(len(pool) - size, ()))
    return pool[start : start + size].view(like.shape)


@lru_cache(maxsize=8)
def _pool(rate: float, dtype: torch.dtype, size: int) -> Tensor:
    return (torch.rand(size, generator=torch.Generator().manual_seed(0)) >= rate).to(dtype)
