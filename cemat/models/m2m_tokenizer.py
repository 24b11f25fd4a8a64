"""The tokenizer of NLLB-200 or M2M-100 as an inventory, with its language codes as our tags."""

from dataclasses import replace
from typing import Any

import pyarrow as pa

from cemat.common.errors import CematError
from cemat.models.inventory import (
    HubInventory,
    LineInventory,
    SentencePieceInventory,
)
from cemat.models.nllb_codes import languages_of
from cemat.schemas.vocabulary import Symbol, Vocabulary
from cemat.text.subwords.huggingface import (
    listed_symbols,
    tokenizer_file,
    tokenizer_vocabulary,
)
from cemat.text.subwords.sentencepiece_file import SPACE

_PROBES = "The dog's 12 toys (red) cost 3.5 %.", "Über  « l’été » Жук 你好", "a dog has been here"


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
