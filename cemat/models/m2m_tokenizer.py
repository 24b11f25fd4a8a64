"""The tokenizer of NLLB-200 or M2M-100 as an inventory, with its language codes as our tags."""

import re
from dataclasses import replace
from typing import Any

import pyarrow as pa

from cemat.common.errors import CematError
from cemat.models.inventory import (
    HubInventory,
    LineInventory,
    SentencePieceInventory,
)
from cemat.pipeline.text.languages import named_language
from cemat.pipeline.text.subwords.huggingface import tokenizer_file, tokenizer_vocabulary
from cemat.pipeline.text.subwords.sentencepiece_file import SPACE
from cemat.pipeline.text.variants import names_apart
from cemat.schemas.vocabulary import Symbol, Vocabulary

# NLLB writes `deu_Latn`, and M2M-100 `__de__`.
_CODE = re.compile(r"([a-z]{3}_[A-Z][a-z]{3})|__([a-z]{2,3})__")
# M2M-100's code for Northern Sotho is its own.
_ISO_CODES = {"ns": "nso"}
_PROBES = "The dog's 12 toys (red) cost 3.5 %.", "Über  « l’été » Жук 你好", "a dog has been here"


def read_inventory(tokenizer: Any, rows: int) -> LineInventory:
    """Convert a tokenizer, for a model that embeds `rows` ids. Text keeps the ids that it had."""
    inventory: LineInventory
    if hasattr(tokenizer, "backend_tokenizer"):
        inventory = HubInventory(tokenizer_vocabulary(tokenizer), tokenizer_file(tokenizer))
    elif hasattr(tokenizer, "lang_token_to_id"):
        content = tokenizer.sp_model.serialized_model_proto()
        inventory = SentencePieceInventory(_m2m_100_vocabulary(tokenizer), content)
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


def _m2m_100_vocabulary(tokenizer: Any) -> Vocabulary:
    """List the ids of M2M-100's tokenizer, which come from `vocab.json` and then the languages."""
    texts = tokenizer.decoder | tokenizer.id_to_lang_token
    special = {*tokenizer.all_special_ids, *tokenizer.id_to_lang_token}
    symbols = (
        Symbol(texts.get(i, f"<unused{i}>"), "special" if i in special else "piece")
        for i in range(max(texts) + 1)
    )
    ids = [getattr(tokenizer, f"{role}_token_id") for role in ("bos", "pad", "eos", "unk")]
    return Vocabulary.of_tokenizer(symbols, [*ids, None], SPACE)


def _with_tags(symbols: list[Symbol]) -> tuple[Symbol, ...]:
    """Put our tag in the place of each of a tokenizer's language codes."""
    found = {s: match[1] or match[2] for s in symbols if (match := _CODE.fullmatch(s.text))}
    codes = {
        s: iso for s, code in found.items() if named_language(iso := _ISO_CODES.get(code, code))
    }
    names = names_apart(codes.values())
    if len(names) < 2:
        raise CematError("its tokenizer has no language codes such as deu_Latn or __de__.")
    return tuple(Symbol(f"[{names[codes[s]]}]", "tag") if s in codes else s for s in symbols)


def _check(tokenizer: Any, inventory: LineInventory) -> None:
    """Check that we cut a few lines as the tokenizer does, and that its tag comes first."""
    if getattr(tokenizer, "legacy_behaviour", False):
        raise CematError("its tokenizer puts the language code last (legacy_behaviour).")
    ours = inventory.encoder().ids(pa.array(_PROBES)).tolist()
    for line, ids in zip(_PROBES, ours, strict=True):
        theirs = tokenizer.encode(line, add_special_tokens=False)
        if ids != theirs and tokenizer.unk_token_id not in theirs:
            raise CematError(f"its tokenizer cuts {line!r} in a way that cemat cannot follow.")
