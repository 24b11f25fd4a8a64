"""Converting our Transformer to a CTranslate2 model."""

from math import sqrt
from pathlib import Path
from typing import Any

from ctranslate2.specs import TransformerSpec
from torch import Tensor

from cemat.common.files import checksum
from cemat.schemas.model_files import EXPORT_WEIGHTS
from cemat.schemas.text_setup import copy_text_files
from cemat.schemas.vocabulary import BOS, EOS, UNK
from cemat.trainer.model import Transformer
from cemat.trainer.run.model_folder import write_readme
from cemat.translation.ctranslate2_runtime import CTranslate2Runtime, ExportCard
from cemat.translation.torch_runtime import TorchRuntime


def _copy(weight: Tensor) -> Any:
    """Copy a weight to NumPy, since CTranslate2 quantizes in place."""
    return weight.numpy(force=True).copy()


def _norm(spec: Any, norm: Any) -> None:
    spec.gamma, spec.beta = _copy(norm.weight), _copy(norm.bias)


def _sublayer(spec: Any, ours: Any, specs: list[Any], names: str) -> None:
    _norm(spec.layer_norm, ours.norm)
    for theirs, name in zip(specs, names.split(), strict=True):
        theirs.weight, theirs.bias = map(_copy, getattr(ours, name).parameters())


def _stack(spec: Any, layers: Any, first: Any, last: Any, model: Transformer) -> None:
    spec.scale_embeddings = sqrt(model.config.width)
    spec.position_encodings.encodings = _copy(model.positions)
    if first is not None:
        _norm(spec.layernorm_embedding, first)
    _norm(spec.layer_norm, last)
    for theirs, ours in zip(spec.layer, layers, strict=True):
        _sublayer(theirs.self_attention, ours.attention, theirs.self_attention.linear, "qkv out")
        _sublayer(
            theirs.ffn, ours.feed_forward, [theirs.ffn.linear_0, theirs.ffn.linear_1], "up down"
        )
        if hasattr(ours, "cross_attention"):
            _sublayer(theirs.attention, ours.cross_attention, theirs.attention.linear, "q kv out")


def transformer_spec(model: Transformer, names: list[str]) -> Any:
    """Build CTranslate2's specification of a model. `names` has the token for each id."""
    layers = model.config.encoder_layers, model.config.decoder_layers
    spec = TransformerSpec.from_config(
        layers, model.config.heads, layernorm_embedding=model.config.norms_embeddings
    )
    encoder, decoder = spec.encoder, spec.decoder
    _stack(encoder, model.encoder_layers, model.source_norm, model.encoder_norm, model)
    _stack(decoder, model.decoder_layers, model.target_norm, model.decoder_norm, model)
    encoder.embeddings[0].weight, decoder.embeddings.weight, decoder.projection.weight = (
        _copy(model.table(role)) for role in ("source", "target", "decoder_head")
    )
    spec.register_source_vocabulary(names)
    spec.register_target_vocabulary(names)
    config = spec.config
    config.bos_token, config.eos_token, config.unk_token = names[BOS], names[EOS], names[UNK]
    # The caller gives the target's tag as the prefix.
    config.decoder_start_token = names[EOS] if model.config.starts_with_eos else None
    return spec


def write_ctranslate2(ours: TorchRuntime, quantization: str, folder: Path) -> CTranslate2Runtime:
    """Write a CTranslate2 export into `folder`, and return it loaded on the CPU."""
    spec = transformer_spec(ours.model, ours.codec.vocabulary.unique_names)
    spec.validate()
    spec.optimize(quantization)
    spec.save(str(folder))
    copy_text_files(ours.path, folder)
    origin = f"{ours.card.origin}, and exported to CTranslate2 in {quantization}"
    write_readme(folder, ours.card.model, origin, ours.directions)
    sha256 = checksum(folder / EXPORT_WEIGHTS)
    ExportCard(directions=ours.directions, vocabulary=ours.card.vocabulary, sha256=sha256).save(
        folder
    )
    return CTranslate2Runtime(folder, "cpu")
