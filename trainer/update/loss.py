"""The joint loss of the two heads. Only labelled positions are projected onto the vocabulary."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from cemat.schemas.vocabulary import PAD
from cemat.trainer.network.kernels.cross_entropy import smoothed_cross_entropy
from cemat.trainer.network.model import Transformer
from cemat.trainer.update.guided_alignment import guided_alignment_loss
from cemat.trainer.update.micro_batch import MicroBatch


@dataclass(frozen=True, slots=True)
class Loss:
    """The summed losses of a micro-batch.

    The loss of an update is Σ `total` / Σ `labels`, over all its micro-batches.

    heads: per head, its unsmoothed negative log-likelihood and its number of labels.
    """

    total: Tensor
    labels: Tensor
    heads: dict[str, tuple[Tensor, Tensor]]


def joint_loss(
    model: Transformer, batch: MicroBatch, smoothing: float, guidance: float = 0
) -> Loss:
    """Run the model on a micro-batch, and return λ · L_CMLM + (1 − λ) · L_MLM.

    Both terms are sums, to be divided later by the number of labels, |S| + |T|. A length predictor
    adds its own sum, but no labels, and so does guided alignment, with the weight `guidance`.
    """
    crossings: list[tuple[Tensor, Tensor]] = []
    encoded, decoded = model.packed_states(
        batch.source, batch.target, batch.causal, batch.positions, batch.attended, crossings
    )
    totals, heads = [], {}
    for name, states in (("decoder", decoded), ("encoder", encoded)):
        if head := batch.heads.get(name):
            chosen, table = states.index_select(0, head.places), model.table(f"{name}_head")
            smoothed, nll = smoothed_cross_entropy(chosen, table, head.ids, smoothing)
            totals.append(head.weight * smoothed)
            heads[f"{name}_nll"] = nll, (head.ids != PAD).sum()
    count = torch.stack([count for _, count in heads.values()]).sum()
    if head := batch.heads.get("length"):
        logits = model.length_logits(encoded.index_select(0, head.places))
        totals.append(F.cross_entropy(logits, head.ids, ignore_index=0, reduction="sum"))
        heads["length_nll"] = totals[-1].detach(), (head.ids > 0).sum()
    if guidance and batch.aligned is not None:
        nll, aligned = guided_alignment_loss(crossings, batch, model.config.heads)
        totals.append(guidance * nll)
        heads["alignment_nll"] = nll.detach(), aligned
    return Loss(torch.stack(totals).sum(), count, heads)
