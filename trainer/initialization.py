"""Initial weights that resemble a trained translator's, which saves a short run much of its time.

The idea is mimetic initialization (Trockman and Kolter, 2023), here for an encoder and a decoder.
"""

import torch

from cemat.trainer.model import CrossAttention, SelfAttention, Transformer, frequencies

_MATCHING_GAIN, _NEIGHBOUR_GAIN, _LINK_GAIN = 1.5, 2.0, 4.0
# Added to each subword's count, so that a single link weighs less.
_UNSEEN = 2


@torch.no_grad()
def mimic_translator(model: Transformer) -> None:
    """Change a model's random weights, so that its heads begin with the habits of trained ones."""
    model.encoder_norm.weight.fill_(1)
    for block in model.modules():
        if isinstance(block, SelfAttention):
            queries, keys, _ = block.qkv.weight.chunk(3)
            keys.add_(queries).mul_(0.5**0.5)
        elif isinstance(block, CrossAttention):
            _match_and_copy(block, model.decoder_norm.weight)
    for layers, offsets in ((model.encoder_layers, (-1, 1)), (model.decoder_layers, (-1, -2))):
        first = next(block for block in layers.modules() if isinstance(block, SelfAttention))
        _attend_to_neighbours(first, model, offsets)


@torch.no_grad()
def link_embeddings(model: Transformer, linked: torch.Tensor, counts: torch.Tensor) -> None:
    """Make the embeddings of subwords that translate each other alike.

    A model that copies then begins by translating word for word.

    linked: [2, links], pairs of ids, in both orders. counts: how often each id occurs.
    """
    linked = linked[:, linked[0] != linked[1]]
    weights = _LINK_GAIN * (counts + _UNSEEN)[linked].prod(0).rsqrt()
    with torch.sparse.check_sparse_tensor_invariants():
        graph = torch.sparse_coo_tensor(linked, weights, (len(counts),) * 2).coalesce()
    table = model.table("source")
    mixed = table + graph @ table
    table.copy_(torch.nn.functional.normalize(mixed) * table.norm(dim=1, keepdim=True))


def _match_and_copy(block: CrossAttention, output_signs: torch.Tensor) -> None:
    """Make cross-attention seek states like its own, and pass them on to the head unchanged."""
    keys, values = block.kv.weight.chunk(2)
    keys.copy_(_MATCHING_GAIN * block.q.weight)
    torch.nn.init.orthogonal_(values)
    block.out.weight.copy_(values.T * output_signs[:, None])


def _attend_to_neighbours(
    block: SelfAttention, model: Transformer, offsets: tuple[int, ...]
) -> None:
    """Make a head attend to the token at each offset, by rotating the fastest sinusoids.

    The embeddings start at zero in those dimensions, so that positions can be read there.
    """
    width, heads = model.config.width, model.config.heads
    count = min(width // heads // 2, width // 8)
    dimensions = torch.cat([torch.arange(count), width // 2 + torch.arange(count)])
    for role in ("source", "target"):
        model.table(role)[:, dimensions] = 0
    read = _NEIGHBOUR_GAIN * torch.eye(width)[dimensions]
    queries, keys, _ = block.qkv.weight.unflatten(0, (3, heads, -1))[:, :, : 2 * count]
    for query, key, offset in zip(queries, keys, offsets, strict=False):
        angles = offset * frequencies(width)[:count].float()
        cos, sin = angles.cos().diag(), angles.sin().diag()
        query.copy_(torch.cat([torch.cat([cos, sin], 1), torch.cat([-sin, cos], 1)]) @ read)
        key.copy_(read)
