"""A model with room for a language that it never saw."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from cemat.pipeline.text.apply_bpe import Bpe
from cemat.pipeline.text.bpe import Codes
from cemat.pipeline.text.encoder import Encoder
from cemat.pipeline.text.extend_bpe import extend_codes, extend_vocabulary, new_characters
from cemat.pipeline.text.languages import canonical_code
from cemat.pipeline.text.tokenizer import load_tokenizer
from cemat.pipeline.text.words import Words, strings
from cemat.schemas.errors import CematError
from cemat.schemas.lines import stream_lines
from cemat.schemas.settings import parse
from cemat.schemas.text_setup import (
    CODES_FILE,
    TokenizerSettings,
    load_tokenizers,
    save_tokenizers,
    vocabulary_fingerprint,
)
from cemat.schemas.vocabulary import UNK, Vocabulary
from cemat.streaming import chunks
from cemat.trainer.model_folder import ModelFolder, Trained, save_model

# New rows start nearer to the mean than old ones lie, so that none begins as a likely output.
_SPREAD = 0.5
_MAX_WORD = 10_000


def count_words(paths: Iterable[Path], language: str, settings: TokenizerSettings) -> Counter[str]:
    counts: Counter[str] = Counter()
    for path in paths:
        for chunk in chunks(stream_lines(path)):
            usable = [line for line in chunk if max(map(len, line.split(" "))) <= _MAX_WORD]
            table = load_tokenizer(language, settings)(usable).counts()
            words = strings(table["word"].combine_chunks())
            counts.update(dict(zip(words, table["count"].to_pylist(), strict=True)))
    if not +counts:
        raise CematError("--text holds no words. Give raw text, a sentence on each line.")
    return +counts


def new_rows(table: Tensor, old: Vocabulary, new: Vocabulary, rng: torch.Generator) -> Tensor:
    """Drawn around the mean of the old rows of their kind: pieces, or tags."""
    rows = torch.randn(len(new) - len(old), table.shape[1], generator=rng)
    pieces, tags = table[torch.from_numpy(old.is_piece)], table[list(old.tags.values())]
    is_piece = torch.from_numpy(new.is_piece[len(old) :, None])
    return pieces.mean(0).where(is_piece, tags.mean(0)) + _SPREAD * pieces.std(0) * rows


class Extension:
    """A model's codes and vocabulary, as they grow to cover the words of some files."""

    def __init__(
        self, run: Path, language: str, tokenizer: str | None, kytea: Path | None, texts: list[Path]
    ) -> None:
        self._start, self._language = ModelFolder.open(run), canonical_code(language)
        self._tokenizers = load_tokenizers(self._start.path)
        self._vocabulary, self._codes = (
            self._start.vocabulary,
            Codes.load(self._start.path / CODES_FILE),
        )
        self._trained = Trained(symbols=len(self._vocabulary), merges=len(self._codes.merges))
        known = self._tokenizers.get(self._language)
        settings = _tokenizer(self._language, known, tokenizer, kytea)
        self._tokenizers[self._language] = settings
        self._words = count_words(texts, self._language, settings)

    def coverage(self) -> str:
        lines = Words.from_lists([[word] for word in self._words])
        ids = Encoder(self._vocabulary, Bpe(self._codes))(lines).ids
        counts = np.fromiter(self._words.values(), np.int64)
        subwords, unknown = counts @ ids.lengths, counts @ ids.with_values(ids.values == UNK).sums()
        return f"{unknown / subwords:.1%} unknown, {subwords / counts.sum():.2f} subwords per word"

    def grow(self, merges: int) -> tuple[int, int]:
        """Returns how many ids and merges were added."""
        old, codes = self._vocabulary, self._codes
        self._codes = extend_codes(
            codes, self._words, new_characters(self._words, old, codes), merges
        )
        self._vocabulary = extend_vocabulary(old, codes, self._codes, self._words, self._language)
        return len(self._vocabulary) - len(old), len(self._codes.merges) - len(codes.merges)

    @torch.no_grad()
    def save(self, folder: Path) -> None:
        start, rng = self._start, torch.Generator().manual_seed(0)
        model = start.load(torch.device("cpu"))
        for name, table in model.tables.items():
            added = new_rows(table, start.vocabulary, self._vocabulary, rng)
            model.tables[name] = nn.Parameter(torch.cat([table, added]))
        self._vocabulary.save(folder)
        self._codes.save(folder / CODES_FILE)
        save_tokenizers(folder, self._tokenizers)
        trained = start.card.trained or self._trained
        card = replace(start.card, vocabulary=vocabulary_fingerprint(folder), trained=trained)
        save_model(folder, model, card, folder)


def _tokenizer(
    language: str, known: TokenizerSettings | None, name: str | None, kytea: Path | None
) -> TokenizerSettings:
    if known and (kytea or name not in (None, known.name)):
        raise CematError(f"The model cuts {language} with {known.name}. Leave out --tokenizer.")
    if language == "ja" and not (known or name or kytea):
        raise CematError("Japanese needs a segmenter: --kytea-model FILE, or --tokenizer fugashi.")
    name = name or ("kytea" if kytea else "jieba" if language == "zh" else "moses")
    return known or parse(
        TokenizerSettings, {"name": name, "model": kytea and str(kytea)}, "--tokenizer"
    )
