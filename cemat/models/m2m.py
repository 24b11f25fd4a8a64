"""Importing a Hugging Face model of the M2M-100 class, such as NLLB-200, as a model folder."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import permutations
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch
import transformers
from torch import Tensor

from cemat.common.errors import CematError
from cemat.common.files import new_folder
from cemat.common.ragged import Array
from cemat.common.settings import parse
from cemat.common.streaming import chunks
from cemat.models.inventory import (
    HubInventory,
    LineInventory,
    SentencePieceInventory,
)
from cemat.models.names import TABLES, body_from_fairseq
from cemat.models.nllb_codes import languages_of
from cemat.schemas.text_setup import vocabulary_fingerprint
from cemat.schemas.vocabulary import EOS, PAD, Roles, Symbol, Vocabulary
from cemat.text.line_encoder import LineEncoder
from cemat.text.subwords.huggingface import (
    listed_symbols,
    open_any_tokenizer,
    tokenizer_file,
    tokenizer_vocabulary,
)
from cemat.text.subwords.sentencepiece_file import SPACE
from cemat.text.tokenizers.icu import Icu
from cemat.text.tokenizers.registry import save_tokenizers
from cemat.text.variants import language_among
from cemat.trainer.model import ModelConfig, Transformer, sinusoids
from cemat.trainer.presets import nearest_preset
from cemat.trainer.run.model_folder import ModelCard, save_model

_PROBES = "The dog's 12 toys (red) cost 3.5 %.", "Über  « l’été » Жук 你好", "a dog has been here"
# The most that rounding can move a logit, as a share of the largest.
_TOLERANCE = 1e-3


def read_inventory(tokenizer: Any, rows: int) -> LineInventory:
    """Convert a tokenizer, for a model that embeds `rows` ids. Text keeps the ids that it had."""
    inventory: LineInventory
    if hasattr(tokenizer, "backend_tokenizer"):
        inventory = HubInventory(tokenizer_vocabulary(tokenizer), tokenizer_file(tokenizer))
    elif hasattr(tokenizer, "lang_token_to_id"):
        inventory = _m2m_100_inventory(tokenizer)
    else:
        raise CematError(f"its tokenizer, a {type(tokenizer).__name__}, is not one of that class.")
    vocabulary = inventory.vocabulary
    if vocabulary.word_mark != SPACE:
        raise CematError("its tokenizer does not mark the start of a word with ▁.")
    if vocabulary.is_piece[rows:].any():
        raise CematError(f"its tokenizer has more pieces than the model's {rows:,} embeddings.")
    unused = (Symbol(f"<unused{i}>", "special") for i in range(len(vocabulary), rows))
    symbols = _with_tags([*vocabulary.symbols[:rows], *unused]) + vocabulary.symbols[rows:]
    inventory = inventory.with_vocabulary(replace(vocabulary, symbols=symbols))
    _check(tokenizer, inventory)
    return inventory


def _m2m_100_inventory(tokenizer: Any) -> LineInventory:
    """Convert M2M-100's tokenizer, whose ids come from `vocab.json`, its languages and users."""
    added = tokenizer.added_tokens_decoder
    texts = tokenizer.decoder | {i: str(t) for i, t in added.items()} | tokenizer.id_to_lang_token
    special = {*tokenizer.all_special_ids, *tokenizer.id_to_lang_token}
    special |= {number for number, token in added.items() if token.special}
    ids = [getattr(tokenizer, f"{role}_token_id") for role in ("bos", "pad", "eos", "unk")]
    vocabulary = Vocabulary.of_tokenizer(listed_symbols(texts, special), [*ids, None], SPACE)
    own = [texts[i] for i in added if i not in special and i not in tokenizer.decoder]
    if words := [text for text in own if not languages_of([text])]:
        raise CematError(
            f"{words[0]!r} was added to its tokenizer, which then cuts the text around it as "
            "SentencePiece cannot. Import the model that it came from, and use `cemat extend`."
        )
    return SentencePieceInventory(vocabulary, tokenizer.sp_model.serialized_model_proto())


def _with_tags(symbols: list[Symbol]) -> tuple[Symbol, ...]:
    """Put our tag in the place of each of a tokenizer's language codes."""
    names = languages_of(symbol.text for symbol in symbols)
    if len(names) < 2:
        raise CematError("its tokenizer has no language codes such as deu_Latn or __de__.")
    return tuple(Symbol(f"[{names[s.text]}]", "tag") if s.text in names else s for s in symbols)


def _check(tokenizer: Any, inventory: LineInventory) -> None:
    """Check that we cut a few lines as the tokenizer does, and that its tag comes first."""
    if getattr(tokenizer, "legacy_behaviour", False):
        raise CematError("its tokenizer puts the language code last (legacy_behaviour).")
    ours = inventory.encoder().ids(pa.array(_PROBES)).tolist()
    for line, ids in zip(_PROBES, ours, strict=True):
        theirs = tokenizer.encode(line, add_special_tokens=False)
        if ids != theirs and tokenizer.unk_token_id not in theirs:
            raise CematError(f"its tokenizer cuts {line!r} in a way that cemat cannot follow.")


def used_pieces(lines: Iterable[str], encoder: LineEncoder) -> set[str]:
    """Return the pieces into which the lines are cut."""
    is_used = np.zeros(len(encoder.vocabulary), bool)
    for chunk in chunks(lines):
        is_used[encoder.ids(pa.array(chunk, pa.string())).values] = True
    if not (used := np.flatnonzero(is_used & encoder.vocabulary.is_piece).tolist()):
        raise CematError("--trim holds no words. Give raw text, a sentence on each line.")
    return {encoder.vocabulary.texts[number] for number in used}


def kept_ids(vocabulary: Vocabulary, used: Collection[str], languages: Collection[str]) -> Array:
    """Return the ids to keep: the special tokens, the languages' tags, and some of the pieces.

    Those are every part of a used piece, so that BPE still reaches it by the same merges, and
    every character and byte, so that nothing becomes unknown.
    """
    parts = {p[start:end] for p in used for end in range(len(p) + 1) for start in range(end)}
    pieces = (
        number
        for (text, _), number in vocabulary.piece_ids.items()
        if len(text) == 1 or text in parts or text.startswith("<0x")
    )
    return np.unique([*vocabulary.roles, *(vocabulary.tags[code] for code in languages), *pieces])


def trimmed(vocabulary: Vocabulary, kept: Array) -> Vocabulary:
    """Return the vocabulary of the `kept` ids alone, which are in rising order."""
    symbols = tuple(vocabulary.symbols[number] for number in kept.tolist())
    roles = Roles(*kept.searchsorted(vocabulary.roles).tolist())
    return Vocabulary(symbols, roles, vocabulary.word_mark)


def import_m2m(
    name: str, languages: Sequence[str], corpus: Iterable[str] | None, out: Path
) -> tuple[ModelCard, Vocabulary]:
    """Convert a model, given by its name on the hub or its folder. Return its card and vocabulary.

    languages: those to translate between, or none for all.
    corpus: lines to trim the vocabulary to.
    """
    with new_folder(out) as folder:
        config, tokenizer = _open_config(name), open_any_tokenizer(name)
        try:
            _check_settings(config, tokenizer)
            inventory = read_inventory(tokenizer, config.vocab_size)
        except CematError as error:
            raise CematError(f"{name} cannot be imported: {error}") from None
        whole = inventory.vocabulary
        chosen, kept = _chosen(languages, whole, name), np.arange(len(whole))
        if corpus is not None:
            kept = kept_ids(whole, used_pieces(corpus, inventory.encoder()), chosen)
            inventory = inventory.with_vocabulary(trimmed(whole, kept))
        model = _convert(name, whole, kept[inventory.vocabulary.stored_ids])
        card = _save(folder, model, inventory, chosen, name)
    return card, inventory.vocabulary


def _open_config(name: str) -> Any:
    try:
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
    except Exception as error:
        cause = _first_line(error)
        cause = cause if Path(name).is_dir() else f"there is no such folder; on the hub: {cause}"
        raise CematError(
            f"No model can be loaded from {name!r} ({cause}). Give a model's name on "
            "the Hugging Face hub, or a folder that `save_pretrained` wrote. A fairseq checkpoint "
            "needs --vocabulary and --codes."
        ) from None
    if config.model_type != "m2m_100":
        raise CematError(
            f"{name} is of the class {config.model_type}. Only m2m_100 can be imported, which is "
            "that of NLLB-200 and M2M-100."
        )
    return config


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


def _check_settings(config: Any, tokenizer: Any) -> None:
    """Refuse settings that the class allows, but that our Transformer lacks."""
    needed = {
        "activation_function": "relu",
        "scale_embedding": True,
        "pad_token_id": PAD,
        "decoder_start_token_id": tokenizer.eos_token_id,
        "decoder_attention_heads": config.encoder_attention_heads,
        "decoder_ffn_dim": config.encoder_ffn_dim,
    }
    for key, wanted in needed.items():
        if (found := getattr(config, key)) != wanted:
            raise CematError(f"its {key} is {found!r}, and cemat's network needs {wanted!r}.")


def _chosen(languages: Sequence[str], vocabulary: Vocabulary, name: str) -> list[str]:
    """Return the tags' languages that were asked for, or else all, with English first."""
    if not languages:
        return sorted(vocabulary.tags, key=lambda code: (code != "en", code))
    chosen = list(dict.fromkeys(language_among(code, vocabulary.tags) for code in languages))
    if missing := [code for code in chosen if code not in vocabulary.tags]:
        raise CematError(
            f"{name} has no tag for {missing[0]!r}. Leave it out of --languages, and add it "
            "afterwards with `cemat extend`."
        )
    if len(chosen) < 2:
        raise CematError("--languages takes at least two, to translate between.")
    return chosen


def _load(name: str) -> Any:
    """Load the weights with transformers, which reads only tensors from a pickle."""
    transformers.logging.disable_progress_bar()
    # For a model without safetensors, it would ask the hub to make them.
    os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")
    try:
        theirs, report = transformers.M2M100ForConditionalGeneration.from_pretrained(
            name, dtype=torch.float32, output_loading_info=True
        )
    except Exception as error:
        raise CematError(
            f"The weights of {name} cannot be loaded ({_first_line(error)}). Download them again."
        ) from None
    if missing := sorted(report["missing_keys"]):
        raise CematError(f"{name} lacks the weight {missing[0]}. Give the whole model.")
    return theirs.eval()


@torch.no_grad()
def _convert(name: str, whole: Vocabulary, rows: Array) -> Transformer:
    """Load a model as our Transformer with these rows of its embeddings, and check its logits."""
    theirs = _load(name)
    weights = {key.removeprefix("model."): value for key, value in theirs.state_dict().items()}
    weights[TABLES["decoder_head"]] = weights["lm_head.weight"]
    tables = {role: weights[key] for role, key in TABLES.items() if key in weights}
    shape = _shape(theirs.config, tables)
    tables = {"tied": tables["source"]} if shape.tied else tables
    with torch.device("meta"):
        model = Transformer(shape, len(rows), encoder_head=False)
    model.positions = sinusoids(shape.width)
    embeddings = {f"tables.{role}": _rows(table, whole, rows) for role, table in tables.items()}
    model.load_state_dict(body_from_fairseq(weights, shape) | embeddings, assign=True)
    _check_logits(model.eval(), theirs, rows, name)
    return model


def _shape(config: Any, tables: Mapping[str, Tensor]) -> ModelConfig:
    shape = {
        "architecture": "m2m_100",
        "encoder_layers": config.encoder_layers,
        "decoder_layers": config.decoder_layers,
        "width": config.d_model,
        "feed_forward": config.encoder_ffn_dim,
        "heads": config.encoder_attention_heads,
        "tied": all(torch.equal(tables["source"], table) for table in tables.values()),
    }
    return parse(ModelConfig, shape, "config.json")


def _rows(table: Tensor, whole: Vocabulary, rows: Array) -> Tensor:
    """Take rows of a table. An id that it lacks, such as `<mask>`, gets the mean of the tags."""
    picked = table[torch.from_numpy(rows.clip(max=len(table) - 1))]
    picked[torch.from_numpy(rows >= len(table))] = table[list(whole.tags.values())].mean(0)
    return picked


def _check_logits(model: Transformer, theirs: Any, rows: Array, name: str) -> None:
    """Compare the two models' logits on random ids."""
    stored = torch.from_numpy(rows)
    shared = (stored < theirs.config.vocab_size).nonzero()[:, 0]
    draws = torch.randint(EOS, len(shared), (2, 2, 8), generator=torch.Generator().manual_seed(0))
    source, target = shared[draws]
    started = stored[torch.nn.functional.pad(target, (1, 0), value=EOS)]
    wanted = theirs(stored[source], decoder_input_ids=started).logits[:, 1:, stored[shared]]
    found = model.logits(model(source, target, causal=True)[1])[..., shared]
    if not (difference := (found - wanted).abs().max()) <= _TOLERANCE * wanted.abs().max():
        raise CematError(
            f"{name} was not imported: its logits differ from those of transformers by "
            f"{difference:.2g}. Try the version of transformers that constraints.txt names."
        )


def _save(
    folder: Path, model: Transformer, inventory: LineInventory, languages: Sequence[str], name: str
) -> ModelCard:
    inventory.vocabulary.save(folder)
    inventory.save_subwords(folder)
    save_tokenizers(folder, dict.fromkeys(inventory.vocabulary.tags, Icu()), inventory.file)
    card = ModelCard(
        objective="at",
        decoding="autoregressive",
        directions=tuple(map("-".join, permutations(languages, 2))),
        preset=nearest_preset(model.config),
        model=model.config,
        encoder_head=False,
        vocabulary=vocabulary_fingerprint(folder),
        step=0,
        imported_from=Path(name).resolve().name if Path(name).is_dir() else name,
    )
    save_model(folder, model, card, folder)
    return card
