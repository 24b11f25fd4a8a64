"""The joint loss of the two heads. Only labelled positions are projected onto the vocabulary."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from cemat.schemas.vocabulary import PAD
from cemat.trainer.model import Transformer
from cemat.trainer.objectives.task import Labels, Task

# Logits held at once: on a CPU few enough to stay in its cache, on a GPU enough to fill it.
_CHUNK_LOGITS = {"cpu": 2**20}
_CHUNK_LOGITS_ELSEWHERE = 2**28
_MIN_CHUNK_ROWS = 128


@dataclass(frozen=True, slots=True)
class Loss:
    """Sums over a batch. The loss of an update is Σ `total` / Σ `labels`, over all its batches.

    heads: per head, its unsmoothed negative log-likelihood and its number of labels.
    """

    total: Tensor
    labels: Tensor
    heads: dict[str, tuple[Tensor, Tensor]]


def joint_loss(model: Transformer, task: Task, smoothing: float) -> Loss:
    """λ · L_CMLM + (1 − λ) · L_MLM, where both terms are sums, to be divided by |S| + |T|."""
    encoded, decoded = model(task.source, task.target, task.causal, task.positions)
    totals, heads = [], {}
    for name, states, labels in (
        ("decoder", decoded, task.decoder),
        ("encoder", encoded, task.encoder),
    ):
        if labels is not None:
            chosen, ids = labelled_positions(states, labels)
            smoothed, nll = smoothed_cross_entropy(
                chosen, model.table(f"{name}_head"), ids, smoothing
            )
            totals.append(labels.weight * smoothed)
            heads[f"{name}_nll"] = nll, (ids != PAD).sum()
    count = torch.stack([count for _, count in heads.values()]).sum()
    return Loss(torch.stack(totals).sum(), count, heads)


def labelled_positions(states: Tensor, labels: Labels) -> tuple[Tensor, Tensor]:
    """States [capacity, width] and ids [capacity]. The slots left over have the id PAD."""
    ids = labels.ids.flatten()
    places = torch.nonzero_static(ids != PAD, size=labels.capacity, fill_value=-1).flatten()
    used, places = places >= 0, places.clamp(min=0)
    return states.flatten(0, 1).index_select(0, places), ids.take(places).where(used, PAD)


def smoothed_cross_entropy(
    states: Tensor, table: Tensor, ids: Tensor, smoothing: float
) -> tuple[Tensor, Tensor]:
    """Σ (1 − ε) · NLL + (ε / V) · Σ_v −log p_v over the ids that are not PAD, and Σ NLL.

    That is NLL + ε · (the label's logit − the mean logit), and the second term needs no softmax.
    """
    weights = (ids != PAD).to(states.dtype)
    learn = torch.is_grad_enabled()
    nll = _ProjectedNll.apply(states, table, ids, weights, learn)  # type: ignore[no-untyped-call]
    margins = (states * (table.index_select(0, ids) - table.mean(0))).sum(1)
    return nll + smoothing * (margins * weights).sum(), nll.detach()


class _ProjectedNll(torch.autograd.Function):
    """Σ weight · NLL of softmax(states · tableᵀ), some rows at a time.

    The gradient is taken in the same pass, so the logits never exist whole and are never kept.
    """

    @staticmethod
    def forward(
        ctx: Any, states: Tensor, table: Tensor, ids: Tensor, weights: Tensor, learn: bool
    ) -> Tensor:
        logits = _CHUNK_LOGITS.get(states.device.type, _CHUNK_LOGITS_ELSEWHERE)
        rows = max(_MIN_CHUNK_ROWS, logits // len(table))
        total, buffer = states.new_zeros(()), states.new_empty(min(rows, len(states)), len(table))
        state_gradients, table_gradient = [], torch.zeros_like(table)
        for x, y, w in zip(
            *(t.split(rows) for t in (states, ids[:, None], weights[:, None])), strict=True
        ):
            log_p = torch.mm(x, table.T, out=buffer[: len(x)])
            torch.log_softmax(log_p, 1, out=log_p)
            total -= (log_p.gather(1, y) * w).sum()
            if learn:
                error = log_p.exp_().scatter_add_(1, y, -torch.ones_like(w))
                state_gradients.append((error @ table) * w)
                table_gradient.addmm_(error.T, x * w)
        if learn:
            ctx.save_for_backward(torch.cat(state_gradients), table_gradient)
        return total

    @staticmethod
    def backward(ctx: Any, *outputs: Tensor) -> tuple[Tensor | None, ...]:
        states, table = ctx.saved_tensors
        return states * outputs[0], table * outputs[0], None, None, None
