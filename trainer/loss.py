"""The joint loss of the two heads. Only labelled positions are projected onto the vocabulary."""

from dataclasses import dataclass
from math import inf
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from cemat.schemas.vocabulary import PAD
from cemat.trainer.compiling import fused
from cemat.trainer.model import Transformer
from cemat.trainer.objectives.task import Labels, Task

# Logits held at once on a CPU: few enough for its cache, unless the table is far larger than that.
_CPU_LOGITS = 2**20
# Elsewhere every chunk has this many rows, and the table a multiple of 64, as tensor cores like.
_FIXED_ROWS, _ALIGNMENT = 2048, 64


@dataclass(frozen=True, slots=True)
class Loss:
    """Sums over a batch. The loss of an update is Σ `total` / Σ `labels`, over all its batches.

    heads: per head, its unsmoothed negative log-likelihood and its number of labels.
    """

    total: Tensor
    labels: Tensor
    heads: dict[str, tuple[Tensor, Tensor]]


def joint_loss(
    model: Transformer, task: Task, smoothing: float, sizes: tuple[int, int] | None = None
) -> Loss:
    """λ · L_CMLM + (1 − λ) · L_MLM, where both terms are sums, to be divided by |S| + |T|.

    A length predictor adds its own sum, but no labels.
    With `sizes`, the room for each side's tokens, no shape depends on what the task holds.
    """
    encoded, decoded = model(
        task.source, task.target, task.causal, task.positions, sizes, task.attended
    )
    totals, heads = [], {}
    for name, states, labels in (
        ("decoder", decoded, task.decoder),
        ("encoder", encoded, task.encoder),
    ):
        if labels is not None:
            is_fixed = sizes is not None or not states.is_cpu
            chosen, ids = labelled_positions(states, labels, is_fixed)
            table = model.table(f"{name}_head")
            smoothed, nll = smoothed_cross_entropy(chosen, table, ids, smoothing, is_fixed)
            totals.append(labels.weight * smoothed)
            heads[f"{name}_nll"] = nll, (ids != PAD).sum()
    count = torch.stack([count for _, count in heads.values()]).sum()
    if task.lengths is not None:
        logits = model.length_logits(encoded)
        totals.append(F.cross_entropy(logits, task.lengths, ignore_index=0, reduction="sum"))
        heads["length_nll"] = totals[-1].detach(), (task.lengths > 0).sum()
    return Loss(torch.stack(totals).sum(), count, heads)


def labelled_positions(states: Tensor, labels: Labels, is_fixed: bool) -> tuple[Tensor, Tensor]:
    """States [n, width] and ids [n]. The slots left over have the id PAD."""
    ids = labels.ids.flatten()
    size = labels.room if is_fixed else int((ids != PAD).sum())
    places = torch.nonzero_static(ids != PAD, size=max(size, 1), fill_value=-1).flatten()
    used, places = places >= 0, places.clamp(min=0)
    return states.flatten(0, 1).index_select(0, places), ids.take(places).where(used, PAD)


def smoothed_cross_entropy(
    states: Tensor, table: Tensor, ids: Tensor, smoothing: float, is_fixed: bool
) -> tuple[Tensor, Tensor]:
    """Σ (1 − ε) · NLL + (ε / V) · Σ_v −log p_v over the ids that are not PAD, and Σ NLL."""
    kind = states.device.type
    is_half = kind != "meta" and torch.is_autocast_enabled(kind)
    dtype = torch.bfloat16 if is_half else states.dtype
    arguments = states, table, ids, smoothing, dtype, is_fixed, torch.is_grad_enabled()
    smoothed, nll = _ProjectedLoss.apply(*arguments)  # type: ignore[no-untyped-call]
    return smoothed, nll.detach()


@fused
def _softmax_error(logits: Tensor, ids: Tensor, size: int, peak: float) -> tuple[Tensor, Tensor]:
    """Each row's NLL, and softmax − `peak` at its id. Columns from `size` on are filling."""
    if logits.dtype == torch.float32 and logits.shape[1] == size:
        log_p = torch.log_softmax(logits, 1, out=None if torch.compiler.is_compiling() else logits)
        nll = -log_p.gather(1, ids)
        return nll, log_p.exp_().scatter_add_(1, ids, torch.full_like(nll, -peak))
    columns = torch.arange(logits.shape[1], device=logits.device)
    exact = logits.float().masked_fill(columns >= size, -inf)
    total = exact.logsumexp(1, keepdim=True)
    error = (exact - total).exp() - peak * (columns == ids)
    return total - logits.gather(1, ids), error.to(logits.dtype)


class _ProjectedLoss(torch.autograd.Function):
    """The loss of softmax(states · tableᵀ), some rows at a time.

    The gradient is taken in the same pass, so the logits never exist whole and are never kept.
    Smoothing adds ε · (the label's logit − the mean logit), which needs no softmax.
    """

    @staticmethod
    def forward(
        ctx: Any,
        states: Tensor,
        table: Tensor,
        ids: Tensor,
        smoothing: float,
        dtype: torch.dtype,
        is_fixed: bool,
        learn: bool,
    ) -> tuple[Tensor, Tensor]:
        size, mean, used = len(table), table.mean(0), (ids != PAD)[:, None]
        states = states * used
        margins = (states * (table.index_select(0, ids) - mean)).sum()
        rows = max(table.shape[1], _CPU_LOGITS // size)
        inputs, weights, ids = states.to(dtype), table.to(dtype), ids[:, None]
        if is_fixed:
            rows = min(_FIXED_ROWS, 2 ** (len(ids) - 1).bit_length())
            inputs, ids = (F.pad(x, (0, 0, 0, -len(x) % rows)) for x in (inputs, ids))
            weights = F.pad(weights, (0, 0, 0, -size % _ALIGNMENT))
        buffer = inputs.new_empty(min(rows, len(ids)), len(weights))
        table_gradient = (states.sum(0) * (-smoothing / size)).repeat(size if learn else 0, 1)
        losses, state_gradients = [], []
        for x, y in zip(inputs.split(rows), ids.split(rows), strict=True):
            logits = x @ weights.T if is_fixed else torch.mm(x, weights.T, out=buffer[: len(x)])
            nll, error = _softmax_error(logits, y, size, 1 - smoothing)
            losses.append(nll)
            if learn:
                state_gradients.append(error @ weights)
                if error.shape[1] == size and dtype == table.dtype:
                    table_gradient.addmm_(error.T, x)
                else:
                    table_gradient += (error.T @ x)[:size]
        if learn:
            state_gradient = torch.cat(state_gradients)[: len(used)] - smoothing * mean
            ctx.save_for_backward(state_gradient * used, table_gradient)
        total = (torch.cat(losses)[: len(used)] * used).sum()
        return total + smoothing * margins, total

    @staticmethod
    def backward(ctx: Any, *outputs: Tensor) -> tuple[Tensor | None, ...]:
        states, table = ctx.saved_tensors
        return states * outputs[0], table * outputs[0], None, None, None, None, None
