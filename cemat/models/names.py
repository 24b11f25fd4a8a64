"""Our weights' names in fairseq, which Hugging Face's mBART and M2M-100 share."""

from collections.abc import Mapping

import torch
from torch import Tensor

from cemat.trainer.model import ModelConfig

TABLES = {
    "source": "encoder.embed_tokens.weight",
    "target": "decoder.embed_tokens.weight",
    "decoder_head": "decoder.output_projection.weight",
    "encoder_head": "encoder.encoder_output_projection.weight",
}
_EMBEDDING_NORMS = {
    "source_norm": "encoder.layernorm_embedding",
    "target_norm": "decoder.layernorm_embedding",
}
_NORMS = {"encoder_norm": "encoder.layer_norm", "decoder_norm": "decoder.layer_norm"}
_ENCODER_LAYER = {
    "attention.norm": "self_attn_layer_norm",
    "attention.qkv": "self_attn.q_proj self_attn.k_proj self_attn.v_proj",
    "attention.out": "self_attn.out_proj",
    "feed_forward.norm": "final_layer_norm",
    "feed_forward.up": "fc1",
    "feed_forward.down": "fc2",
}
_DECODER_LAYER = _ENCODER_LAYER | {
    "cross_attention.norm": "encoder_attn_layer_norm",
    "cross_attention.q": "encoder_attn.q_proj",
    "cross_attention.kv": "encoder_attn.k_proj encoder_attn.v_proj",
    "cross_attention.out": "encoder_attn.out_proj",
}


def body_names(config: ModelConfig) -> dict[str, list[str]]:
    """Map the name of each of our weights to those of the fairseq weights that it concatenates.

    The embedding and output tables are left out: `TABLES` names them.
    """
    norms = _EMBEDDING_NORMS | _NORMS if config.norms_embeddings else _NORMS
    modules = {ours: [theirs] for ours, theirs in norms.items()}
    for stack, layers, parts in (
        ("encoder", config.encoder_layers, _ENCODER_LAYER),
        ("decoder", config.decoder_layers, _DECODER_LAYER),
    ):
        modules |= {
            f"{stack}_layers.{n}.{ours}": [f"{stack}.layers.{n}.{name}" for name in theirs.split()]
            for n in range(layers)
            for ours, theirs in parts.items()
        }
    return {
        f"{ours}.{kind}": [f"{name}.{kind}" for name in theirs]
        for ours, theirs in modules.items()
        for kind in ("weight", "bias")
    }


def body_from_fairseq(weights: Mapping[str, Tensor], config: ModelConfig) -> dict[str, Tensor]:
    """Convert fairseq's weights to ours, except for the embedding and output tables."""
    names = body_names(config).items()
    return {ours: torch.cat([weights[name] for name in theirs]) for ours, theirs in names}


def body_to_fairseq(weights: Mapping[str, Tensor], config: ModelConfig) -> dict[str, Tensor]:
    """Convert our weights to fairseq's, except for the embedding and output tables."""
    return {
        name: part.clone()
        for ours, theirs in body_names(config).items()
        for name, part in zip(theirs, weights[ours].chunk(len(theirs)), strict=True)
    }
