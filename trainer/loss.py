"""The joint loss of the two heads. Only labelled positions are projected onto the vocabulary."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil

import torch
import torch.nn.functional as F
from torch import Tensor

from cemat.schemas.vocabulary import PAD
from cemat.trainer.data.batch import Shapes
from cemat.trainer.kernels import cpu
from cemat.trainer.kernels.cross_entropy import smoothed_cross_entropy
from cemat.trainer.kernels.operations import padded_size
from cemat.trainer.kernels.packing import Packing, PaddedLayout
from cemat.trainer.model import ModelConfig, Transformer
from cemat.trainer.objectives.task import Task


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
    model: Transformer,
    task: Task,
    smoothing: float,
    guidance: Tensor | float = 0,
    softmax_share: float = 1,
) -> Loss:
    """Pack a task, run the model on it, and return λ · L_CMLM + (1 − λ) · L_MLM.

    Both terms are sums, to be divided later by the number of labels, |S| + |T|. A length predictor
    adds its own sum, but no labels, and so does guided alignment, with the weight `guidance`.

    softmax_share: below 1, a CPU estimates each softmax from `sampled_symbols`.
    """
    room = Shapes(*(padded_size(size, task.source.device) for size in task.capacities()))
    source = Packing.of(task.source, room.source_tokens)
    target = Packing.of(task.target, room.target_tokens)
    positions = None if task.positions is None else target.pack(task.positions, 0)
    attended = None if task.attended is None else source.pack(task.attended, False)
    crossings: list[tuple[Tensor, Tensor]] = []
    encoded, decoded = model.packed_states(
        source, target, task.causal, positions, attended, crossings
    )

    totals, heads = [], {}
    for name, labels, packing, states, slots in (
        ("decoder", task.decoder, target, decoded, room.decoder_labels),
        ("encoder", task.encoder, source, encoded, room.encoder_labels),
    ):
        if labels:
            chosen, ids = _labelled(states, packing.pack(labels.ids, PAD), slots, PAD)
            table, counts = model.table(f"{name}_head"), None
            if softmax_share < 1 and table.is_cpu:
                met = torch.cat([ids, source.ids])
                symbols, counts = sampled_symbols(met, len(table), softmax_share)
                table, ids = table.index_select(0, symbols), torch.searchsorted(symbols, ids)
            smoothed, nll = smoothed_cross_entropy(chosen, table, ids, smoothing, counts)
            totals.append(labels.weight * smoothed)
            heads[f"{name}_nll"] = nll, (ids != PAD).sum()
    count = torch.stack([count for _, count in heads.values()]).sum()
    if task.lengths is not None:
        nll, lengths = length_loss(model, encoded, source, task.lengths)
        totals.append(nll)
        heads["length_nll"] = nll.detach(), lengths
    if task.aligned is not None:
        aligned = target.pack(task.aligned, 0)
        nll, links = guided_alignment_loss(crossings, source, target, aligned, model.config.heads)
        totals.append(guidance * nll)
        heads["alignment_nll"] = nll.detach(), links
    return Loss(torch.stack(totals).sum(), count, heads)


def sampled_symbols(met: Tensor, size: int, share: float) -> tuple[Tensor, Tensor]:
    """Return the symbols of a sampled softmax (Jean et al., 2015), and how many each stands for.

    They are those that the batch has `met`, and a random `share` of the others. They are in order,
    and PAD keeps its place.
    """
    is_sure = (torch.arange(size) <= PAD).index_fill(0, met, True)
    sure = int(is_sure.sum())
    kept = min(size, cpu.bucketed_size(sure + ceil(share * (size - sure)), bits=3))
    draws = torch.rand(size).masked_fill(is_sure, 1)
    symbols = draws.topk(kept, sorted=False).indices.sort().values
    return symbols, torch.where(is_sure[symbols], 1.0, (size - sure) / max(1, kept - sure))


def _labelled(states: Tensor, ids: Tensor, slots: int, nothing: int) -> tuple[Tensor, Tensor]:
    """Gather the labelled states and their ids into `slots`. Spare slots get the id `nothing`."""
    places = torch.nonzero_static(ids != nothing, size=slots, fill_value=-1)[:, 0]
    return states.index_select(0, places.clamp(min=0)), ids.take(places).where(places >= 0, nothing)


def length_loss(
    model: Transformer, encoded: Tensor, source: Packing, lengths: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the summed NLL of the target lengths at the length slots, and the number of those."""
    at_slots = source.pack(F.pad(lengths[:, None], (0, source.shape[1] - 1)), 0)
    states, ids = _labelled(encoded, at_slots, padded_size(len(lengths), lengths.device), 0)
    nll = F.cross_entropy(model.length_logits(states), ids, ignore_index=0, reduction="sum")
    return nll, (ids > 0).sum()


def guided_alignment_loss(
    crossings: Sequence[tuple[Tensor, Tensor]],
    source: Packing,
    target: Packing,
    aligned: Tensor,
    heads: int,
) -> tuple[Tensor, Tensor]:
    """Return the summed −log attention to each aligned source token, and the number of those.

    The loss is that of Chen et al. (2016). It is a mean over the first half of the heads in every
    layer. The others stay free.

    crossings: each decoder layer's packed cross-attention queries, and its keys and values.
    """
    guided, size = max(1, heads // 2), crossings[0][0].shape[1] // heads

    def padded(parts: Sequence[Tensor], layout: PaddedLayout) -> Tensor:
        joined = torch.cat([part[:, : guided * size] for part in parts], 1)
        return torch.unflatten(layout.unpack(joined), 2, (-1, size)).transpose(1, 2)

    queries, keys = zip(*crossings, strict=True)
    scores = padded(queries, PaddedLayout.of(target)) @ padded(keys, PaddedLayout.of(source)).mT
    visible = source.padded(source.is_token, False)[:, None, None]
    scores = (scores.float() * size**-0.5).masked_fill(~visible, -1e4)
    columns = target.padded(aligned, 0)[:, None].expand(scores.shape[:3])
    total = F.cross_entropy(
        scores.flatten(0, 2), columns.flatten(), ignore_index=0, reduction="sum"
    )
    return total / scores.shape[1], (aligned > 0).sum()


def useful_flops(
    model: ModelConfig, symbols: int, source: Tensor, target: Tensor, labels: Tensor, causal: bool
) -> Tensor:
    """Return the FLOPs of a task's matrix products, forward and backward.

    Each multiply-add of the forward pass counts as six.
    """
    s, t = ((ids != PAD).sum(1).double() for ids in (source, target))
    d, f = model.width, model.feed_forward
    encoder = s * (4 * d + 2 * f) + 2 * s * s
    decoder = t * (6 * d + 2 * f) + 2 * d * s + (1 if causal else 2) * t * t + 2 * s * t
    layers = model.encoder_layers * encoder + model.decoder_layers * decoder
    return 6 * d * (layers.sum() + symbols * labels)
