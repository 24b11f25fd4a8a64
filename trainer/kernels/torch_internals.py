"""The private parts of torch that the kernels use.

`setup.cfg` bounds torch's version for their sake, and a test holds each to a public equivalent.
"""

from collections.abc import Sequence

import torch
from torch import Tensor


def onednn_linear(x: Tensor, weight: Tensor, bias: Tensor | None, relu: bool) -> Tensor:
    """Return x · weightᵀ + bias, with an optional ReLU, from one oneDNN kernel."""
    out: Tensor = torch.ops.mkldnn._linear_pointwise(
        x, weight, bias, "relu" if relu else "none", [], ""
    )
    return out


def onednn_takes_bfloat16() -> bool:
    """Say whether oneDNN, as built and as the environment limits it, has bfloat16 kernels."""
    return bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())


def relu_gradient(gradient: Tensor, output: Tensor) -> Tensor:
    """Take a gradient back through a ReLU that gave `output`."""
    before: Tensor = torch.ops.aten.threshold_backward(gradient, output, 0)
    return before


def softmax_gradient(gradient: Tensor, output: Tensor) -> Tensor:
    """Take a gradient back through a softmax over the last axis that gave `output`."""
    return torch._softmax_backward_data(gradient, output, -1, output.dtype)


def flash_attention(
    qkv: Sequence[Tensor],
    starts: Sequence[Tensor],
    longest: Sequence[int],
    rate: float,
    causal: bool,
) -> Tensor:
    """Attend within sentences that lie end to end, as [tokens, heads, head width].

    It is the kernel behind `varlen_attn`, which does not pass dropout on. The memory-efficient one
    is faster on short sentences, but on packed ones it gives every head the same dropout.

    starts, longest: for the queries and for the keys. Starts are int32, one more than sentences.
    """
    results = torch.ops.aten._flash_attention_forward(*qkv, *starts, *longest, rate, causal, False)
    context: Tensor = results[0]
    return context


def mark_rows_dynamic(x: Tensor) -> None:
    """Tell the compiler that this tensor's first axis will have other sizes in later calls."""
    torch._dynamo.maybe_mark_dynamic(x, 0)


def compiling_seconds() -> float:
    """Return the time that this process has spent compiling, forward and backward."""
    return torch._dynamo.utils.calculate_time_spent()["total_wall_time"]


# Each applies an operation to a list of tensors. On a GPU one launch serves many of them.
divide_each, lerp_each_ = torch._foreach_div, torch._foreach_lerp_
multiply_each_, subtract_each_ = torch._foreach_mul_, torch._foreach_sub_
