"""Label-smoothed cross-entropy over a large vocabulary, without ever holding all the logits."""

from math import inf
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from cemat.schemas.vocabulary import PAD
from cemat.trainer.kernels import cpu
from cemat.trainer.kernels.choice import fused, kernels_in_use
from cemat.trainer.kernels.operations import in_precision, padded_size

# The logits held at once. On a CPU they fit its cache, unless the table is far larger than that.
_CPU_LOGITS, GPU_LOGITS = 2**23, 2**28
# Uncompiled, a GPU holds several copies of the logits in float32.
_UNCOMPILED_COPIES = 4
# Tensor cores want the table's rows to be a multiple of this.
_ALIGNMENT = 64


def smoothed_cross_entropy(
    states: Tensor, table: Tensor, ids: Tensor, smoothing: float, counts: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Project states onto the vocabulary, and return the summed smoothed loss and summed NLL.

    Each id that is not PAD adds (1 − ε) · NLL + (ε / V) · Σ_v −log p_v to the smoothed loss.

    counts: how many symbols each row stands for, if the table is a sample. A label's is 1.
    """
    arguments = in_precision(states), table, ids, smoothing, counts, torch.is_grad_enabled()
    smoothed, nll = _ProjectedLoss.apply(*arguments)  # type: ignore[no-untyped-call]
    return smoothed, nll.detach()


def _rounded_softmax_error(logits: Tensor, ids: Tensor, peak: float) -> tuple[Tensor, Tensor]:
    """Return each row's NLL, and its softmax with `peak` subtracted at the label.

    The softmax is in the logits' precision. If a label's probability underflows, its NLL reads 87.
    """
    p, at = logits.softmax(1), (torch.arange(len(ids))[:, None], ids)
    at_label = p[at].to(torch.promote_types(p.dtype, torch.float32))
    p[at] = (at_label - peak).to(p.dtype)
    return -at_label.clamp(min=torch.finfo(torch.float32).tiny).log(), p


@fused
def _softmax_error(logits: Tensor, ids: Tensor, size: int, peak: Tensor) -> tuple[Tensor, Tensor]:
    """Return what `_rounded_softmax_error` does, but computed in float32.

    The columns from `size` on are padding.
    """
    columns = torch.arange(logits.shape[1], device=logits.device)
    exact = logits.to(peak.dtype).masked_fill(columns >= size, -inf)
    total = exact.logsumexp(1, keepdim=True)
    error = (exact - total).exp() - peak * (columns == ids)
    return total - logits.gather(1, ids), error.to(logits.dtype)


def _product(a: Tensor, b: Tensor) -> Tensor:
    return cpu.product(a, b) if a.is_cpu and not torch.compiler.is_compiling() else a @ b


def _add_product(total: Tensor | None, a: Tensor, b: Tensor) -> Tensor:
    """Return total + a · b, summed in at least float32."""
    dtype = torch.promote_types(a.dtype, torch.float32)
    if a.is_cuda and a.dtype != dtype:
        if total is None:
            return torch.mm(a, b, out_dtype=dtype)
        return torch.addmm(total, a, b, out_dtype=dtype, out=total)
    product = _product(a, b).to(dtype)
    return product if total is None else total.add_(product)


class _ProjectedLoss(torch.autograd.Function):
    """The loss of softmax(states · tableᵀ), computed a chunk of rows at a time.

    The gradient is taken in the forward pass, so the logits never exist whole and are never kept.
    Smoothing adds ε · (the label's logit − the mean logit), which needs no softmax.
    """

    @staticmethod
    def forward(
        ctx: Any,
        states: Tensor,
        table: Tensor,
        ids: Tensor,
        smoothing: float,
        counts: Tensor | None,
        learn: bool,
    ) -> tuple[Tensor, Tensor]:
        size, used = len(table), (ids != PAD)[:, None]
        shares = table.new_full((size,), 1 / size) if counts is None else counts / counts.sum()
        mean = table.mean(0) if counts is None else torch.mv(table.T, shares)
        states, weights = states * used, table.to(states.dtype)
        margins = (states * (table.index_select(0, ids) - mean)).sum()
        held = _CPU_LOGITS
        if not states.is_cpu:
            weights = F.pad(weights, (0, 0, 0, -size % _ALIGNMENT))
            held = GPU_LOGITS // (1 if kernels_in_use().compiled else _UNCOMPILED_COPIES)
        chunks = -(-len(ids) // max(table.shape[1], held // size))
        rows = padded_size(-(-len(ids) // chunks), ids.device)
        peak = table.new_full((), 1 - smoothing)
        losses, state_gradients, table_gradient = [], [], None
        for x, y in zip(states.split(rows), ids[:, None].split(rows), strict=True):
            logits = _product(x, weights.T)
            if counts is not None:
                logits += counts.log().to(logits.dtype)
            if logits.is_cpu and logits.dtype != torch.float16:
                nll, error = _rounded_softmax_error(logits, y, 1 - smoothing)
            else:
                nll, error = _softmax_error(logits, y, size, peak)
            losses.append(nll)
            if learn:
                state_gradients.append(_product(error, weights))
                table_gradient = _add_product(table_gradient, error.T, x)
        if table_gradient is not None:
            state_gradient = torch.cat(state_gradients) - smoothing * mean
            spread = states.sum(0, dtype=table.dtype) * -smoothing
            table_gradient = table_gradient[:size].addr_(shares, spread)
            ctx.save_for_backward(state_gradient * used, table_gradient)
        total = (torch.cat(losses) * used).sum()
        return total + smoothing * margins, total

    @staticmethod
    def backward(ctx: Any, *outputs: Tensor) -> tuple[Tensor | None, ...]:
        (states, table), scale = ctx.saved_tensors, outputs[0]
        return states * scale, table * scale, None, None, None, None
