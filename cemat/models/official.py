"""Importing the official CeMAT checkpoint, which fairseq wrote, as a model folder."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from cemat.common.errors import CematError
from cemat.common.files import new_folder
from cemat.common.lines import read_lines
from cemat.common.settings import parse
from cemat.models.inert_pickle import load_inertly, look_up
from cemat.models.names import TABLES, body_from_fairseq, body_names
from cemat.schemas.text_setup import CODES_FILE, vocabulary_fingerprint
from cemat.schemas.vocabulary import Vocabulary
from cemat.text.bpe.codes import Codes, parse_symbols
from cemat.text.tokenizers.jieba import Jieba
from cemat.text.tokenizers.kytea import Kytea
from cemat.text.tokenizers.moses import Moses, UnescapedMoses
from cemat.text.tokenizers.registry import save_tokenizers
from cemat.text.tokenizers.tokenizer import WordTokenizer
from cemat.trainer.model import ModelConfig
from cemat.trainer.presets import nearest_preset
from cemat.trainer.run.model_folder import ModelCard, save_model

# The settings that our Transformer assumes, and that the weights' shapes do not reveal.
_SETTINGS = {
    "activation_fn": "relu",
    "no_scale_embedding": False,
    "no_token_positional_embeddings": False,
    "encoder_normalize_before": True,
    "decoder_normalize_before": True,
}
_PLACEHOLDERS = (".version", ".embed_positions._float_tensor")
Weights = Mapping[str, Tensor]


def official_tokenizers(
    languages: Sequence[str], kytea: Path | None, vocabulary: Vocabulary
) -> dict[str, WordTokenizer]:
    """Return the word tokenizer that goes with the official checkpoint, for each language.

    Moses escapes only if the vocabulary has escapes. mRASP's was learned on text without them.
    Without KyTea's model, Japanese is left to the recipe.
    """
    has_escapes = any((escape, True) in vocabulary.piece_ids for escape in ("&apos;", "&quot;"))
    moses = Moses if has_escapes else UnescapedMoses
    special: dict[str, WordTokenizer | None] = {
        "ja": Kytea(model=str(kytea)) if kytea else None,
        "ro": moses(strip_diacritics=True),
        "zh": Jieba(),
    }
    return {code: chosen for code in languages if (chosen := special.get(code, moses()))}


def import_checkpoint(
    checkpoint: Path,
    symbols: Path,
    codes: Path,
    languages: Sequence[str],
    kytea: Path | None,
    out: Path,
) -> ModelCard:
    """Convert a fairseq checkpoint, its symbols and codes to a model folder. Return its card."""
    with new_folder(out) as folder:
        vocabulary = Vocabulary.build(parse_symbols(read_lines(symbols), symbols), languages)
        vocabulary.save(folder)
        Codes.load(codes).save(folder / CODES_FILE)
        save_tokenizers(folder, official_tokenizers(languages, kytea, vocabulary))
        saved = load_inertly(checkpoint)
        try:
            weights = _weights(saved)
            _check_size(weights, vocabulary, symbols)
            card = _card(weights, _shape(weights, saved), vocabulary_fingerprint(folder))
            model = card.build(len(vocabulary))
            model.load_state_dict(_renamed(weights, card))
        except (CematError, RuntimeError) as error:
            raise CematError(f"{checkpoint}: {' '.join(str(error).split())[:500]}") from None
        save_model(folder, model, card, folder)
    return card


def share_of_merges_known(folder: Path) -> float:
    """Return the share of the pieces that a folder's BPE codes make which its vocabulary has."""
    pieces = list(Codes.load(folder / CODES_FILE).pieces())
    known = Vocabulary.load(folder).piece_ids
    return sum(piece in known for piece in pieces) / len(pieces) if pieces else 1


def _weights(saved: Any) -> Weights:
    model = look_up(saved, "model")
    weights = {
        str(name): value
        for name, value in (model.items() if isinstance(model, dict) else ())
        # A tensor that repeats its storage could stand for far more than the file holds.
        if isinstance(value, Tensor) and value.nbytes <= value.untyped_storage().nbytes()
    }
    _check_present(weights, [TABLES["source"], TABLES["target"], "encoder.layers.0.fc1.weight"])
    return {name: value for name, value in weights.items() if not name.endswith(_PLACEHOLDERS)}


def _check_present(weights: Weights, names: Sequence[str]) -> None:
    if missing := [name for name in names if name not in weights]:
        raise CematError(f"it has no weight {missing[0]}. Give a fairseq checkpoint of CeMAT.")


def _check_size(weights: Weights, vocabulary: Vocabulary, symbols: Path) -> None:
    if (rows := len(weights[TABLES["source"]])) != len(vocabulary):
        raise CematError(
            f"it has {rows:,} ids, but 4 specials, the {vocabulary.is_piece.sum():,} lines of "
            f"{symbols}, {len(vocabulary.tags)} tags and <mask> make {len(vocabulary):,}. Give the "
            "vocabulary that it was trained with and, unless they are the official 33, --languages."
        )


def _setting(saved: Any, name: str) -> Any:
    """Find a model setting in any of the three places where fairseq has kept them."""
    places = ("cfg", "model", name), ("args", name), ("cfg", "model", *name.split("_", 1))
    return next((v for keys in places if (v := look_up(saved, *keys)) is not None), None)


def _shape(weights: Weights, saved: Any) -> ModelConfig:
    """Work out the model's config from its weights and settings, refusing other architectures."""
    heads = _setting(saved, "encoder_attention_heads")
    if not isinstance(heads, int):
        raise CematError("it holds no model settings. Give the whole file that fairseq wrote.")
    for name, wanted in (_SETTINGS | {"decoder_attention_heads": heads}).items():
        if (found := _setting(saved, name)) not in (None, wanted):
            raise CematError(f"it has {name} = {found!r}. Only CeMAT's {wanted!r} can be imported.")
    layers = {
        f"{stack}_layers": sum(n.startswith(stack) and n.endswith("fc1.weight") for n in weights)
        for stack in ("encoder", "decoder")
    }
    source, *others = (weights[name] for name in TABLES.values() if name in weights)
    sizes = {"width": source.shape[-1], "feed_forward": len(weights["encoder.layers.0.fc1.weight"])}
    is_tied = all(torch.equal(source, table) for table in others)
    return parse(ModelConfig, layers | sizes | {"heads": heads, "tied": is_tied}, "its shape")


def _card(weights: Weights, config: ModelConfig, vocabulary: str) -> ModelCard:
    return ModelCard(
        objective="cemat",
        decoding=None,
        directions=(),
        preset=nearest_preset(config),
        model=config,
        encoder_head=TABLES["encoder_head"] in weights,
        vocabulary=vocabulary,
        step=0,
        imported_from="the CeMAT checkpoint",
    )


def _renamed(weights: Weights, card: ModelCard) -> dict[str, Tensor]:
    body = [name for names in body_names(card.model).values() for name in names]
    _check_present(weights, [*body, TABLES["decoder_head"]])
    if unknown := sorted(set(weights) - {*body, *TABLES.values()}):
        raise CematError(f"CeMAT's pre-trained model has no {unknown[0]}. Give that checkpoint.")
    roles = {"tied": TABLES["source"]} if card.model.tied else TABLES
    tables = {f"tables.{role}": weights[name] for role, name in roles.items() if name in weights}
    return body_from_fairseq(weights, card.model) | tables
