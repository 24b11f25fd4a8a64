"""Extending a model's vocabulary and embeddings to a language that it never saw."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from cemat.common.errors import CematError
from cemat.common.streaming import chunks
from cemat.models.inventory import Inventory
from cemat.schemas.pairs import base_language
from cemat.schemas.text_setup import copy_optional_files, vocabulary_fingerprint
from cemat.schemas.vocabulary import Vocabulary
from cemat.text.tokenizers.icu import Icu
from cemat.text.tokenizers.registry import (
    default_tokenizer,
    load_tokenizers,
    parse_tokenizer,
    save_tokenizers,
)
from cemat.text.tokenizers.tokenizer import WordTokenizer
from cemat.text.variants import language_among
from cemat.text.words import strings
from cemat.trainer.run.model_folder import ModelFolder, Trained, save_model

# New rows start nearer to the mean than old ones lie, so that none begins as a likely output.
_SPREAD = 0.5
_MAX_WORD = 10_000


def count_words(
    lines: Iterable[str], language: str, settings: WordTokenizer, known: Inventory
) -> Counter[str]:
    """Tokenize lines and count their words, skipping lines with an absurdly long word."""
    counts: Counter[str] = Counter()
    for chunk in chunks(lines):
        usable = [line for line in chunk if max(map(len, line.split(" "))) <= _MAX_WORD]
        table = known.words(usable, language, settings).counts()
        words = strings(table["word"].combine_chunks())
        counts.update(dict(zip(words, table["count"].to_pylist(), strict=True)))
    if not +counts:
        raise CematError("--text holds no words. Give raw text, a sentence on each line.")
    return +counts


def new_rows(table: Tensor, old: Vocabulary, new: Vocabulary, rng: torch.Generator) -> Tensor:
    """Draw the rows of an embedding table for the ids that `new` adds to `old`.

    Each is drawn around the mean of the old rows of its kind: pieces, or tags.
    """
    rows = torch.randn(len(new) - len(old), table.shape[1], generator=rng)
    pieces, tags = table[torch.from_numpy(old.is_piece)], table[list(old.tags.values())]
    is_piece = torch.from_numpy(new.is_piece[len(old) :, None])
    return pieces.mean(0).where(is_piece, tags.mean(0)) + _SPREAD * pieces.std(0) * rows


def describe_coverage(words: Counter[str], known: Inventory) -> str:
    """Describe how well an inventory covers the words: its `<unk>` rate and subwords per word."""
    ids, unk = known.encode(list(words)), known.vocabulary.roles.unk
    counts = np.fromiter(words.values(), np.int64)
    subwords, unknown = counts @ ids.lengths, counts @ ids.with_values(ids.values == unk).sums()
    return f"{unknown / subwords:.1%} unknown, {subwords / counts.sum():.2f} subwords per word"


@torch.no_grad()
def save_extended(
    start: ModelFolder,
    old: Inventory,
    new: Inventory,
    tokenizers: dict[str, WordTokenizer],
    related: int | None,
    folder: Path,
) -> None:
    """Save the model `start` with the inventory `new` for `old`, and with the added embeddings.

    tokenizers: those of the added languages.
    related: the id of a tag whose embedding a new tag starts with.
    """
    model, rng = start.load(torch.device("cpu")), torch.Generator().manual_seed(0)
    for name, table in model.tables.items():
        added = new_rows(table, start.vocabulary, new.vocabulary.in_model_order(), rng)
        if related is not None:
            added[torch.from_numpy(~new.vocabulary.is_piece[len(table) :])] = table[related]
        model.tables[name] = nn.Parameter(torch.cat([table, added]))
    new.vocabulary.save(folder)
    new.save_subwords(folder)
    save_tokenizers(folder, load_tokenizers(start.path) | tokenizers, new.file)
    trained = start.card.trained or Trained(symbols=len(old.vocabulary), merges=old.merges)
    card = replace(start.card, vocabulary=vocabulary_fingerprint(folder), trained=trained)
    copy_optional_files(start.path, folder)
    save_model(folder, model, card, folder)


def related_tag(start: ModelFolder, language: str) -> int:
    """Return the id of the tag of a language that the model has."""
    tags = start.vocabulary.tags
    if (code := language_among(language, tags)) not in tags:
        raise CematError(f"The model has no tag for {code!r}. Give --like one of its languages.")
    return tags[code]


def choose_tokenizer(
    start: ModelFolder, language: str, name: str | None, kytea: Path | None
) -> WordTokenizer:
    """Choose a language's word tokenizer: the model's own, the one asked for, or the default."""
    if known := load_tokenizers(start.path).get(language):
        if kytea or name not in (None, known.name):
            raise CematError(f"The model cuts {language} with {known.name}. Leave out --tokenizer.")
        return known
    if start.vocabulary.cuts_lines and not (name or kytea):
        return Icu()
    if base_language(language) == "ja" and not (name or kytea):
        raise CematError("Japanese needs a segmenter: --kytea-model FILE, or --tokenizer fugashi.")
    name = name or ("kytea" if kytea else default_tokenizer(language).name)
    return parse_tokenizer({"name": name, "model": kytea and str(kytea)}, "--tokenizer")
