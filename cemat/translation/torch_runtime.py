"""Running a model folder in PyTorch, with our own decoders."""

from dataclasses import replace
from pathlib import Path

import torch
from torch import nn

from cemat.common.errors import CematError
from cemat.common.ragged import Ragged
from cemat.schemas.pairs import Direction
from cemat.schemas.text_setup import subword_file
from cemat.schemas.vocabulary import Vocabulary
from cemat.text.bpe.apply import Bpe
from cemat.text.bpe.codes import Codes
from cemat.text.codec import Codec, LineCodec, WordCodec, load_codec
from cemat.text.encoder import SubwordEncoder
from cemat.text.line_encoder import LineEncoder
from cemat.text.subwords.huggingface import load_hub_cutter
from cemat.text.subwords.huggingface_file import with_vocabulary
from cemat.text.subwords.sentencepiece import SentencePieceModel, load_cutter
from cemat.text.subwords.sentencepiece_file import ModelFile, with_only_pieces
from cemat.text.tokenizers.registry import load_tokenizers
from cemat.trainer.decoding.search import Hypothesis, Search
from cemat.trainer.decoding.translate import log_probabilities, translate_ids
from cemat.trainer.hardware.device import choose_device, explaining_memory
from cemat.trainer.kernels.choice import translation_dtype
from cemat.trainer.run.model_folder import ModelFolder, Trained


class TorchRuntime:
    """The `Runtime` of a model folder, which decodes in PyTorch.

    What was added to the vocabulary since training is left out, so no output changes.
    """

    def __init__(self, path: Path, device: str | None) -> None:
        folder = ModelFolder.open(path)
        self.path, self.card, self.directions = folder.path, folder.card, folder.card.directions
        if self.card.decoding is None:
            raise CematError(
                f"{path} is pre-trained ({self.card.objective}) and does not translate yet. "
                f"Fine-tune it: cemat-train SHARDS --init {path} --objective at --pairs SRC-TGT "
                "--out RUN"
            )
        self.is_autoregressive = self.card.decoding == "autoregressive"
        chosen = choose_device(device)
        with explaining_memory("The model does not fit. Give `--device cpu`."):
            self.model = folder.load(torch.device("cpu")).to(chosen, translation_dtype(chosen))
        trained = self.card.trained
        self.codec = self._as_trained(trained) if trained else load_codec(folder.path)

    def _as_trained(self, trained: Trained) -> Codec:
        """Cut an extended model's tables back to its trained ids, and return their codec."""
        for name, table in self.model.tables.items():
            self.model.tables[name] = nn.Parameter(table[: trained.symbols])
        whole, path = Vocabulary.load(self.path), subword_file(self.path)
        vocabulary = replace(whole, symbols=whole.symbols[: trained.symbols])
        tokenizers = load_tokenizers(self.path)
        if not vocabulary.cuts_lines:
            codes = Codes.load(path)
            codes = replace(codes, merges=codes.merges[: trained.merges])
            return WordCodec(SubwordEncoder(vocabulary, Bpe(codes)), tokenizers)
        content = path.read_bytes()
        if path.name == SentencePieceModel.file:
            pieces = ModelFile.parse(content).pieces[: trained.symbols]
            cutter = load_cutter(with_only_pieces(content, pieces))
        else:
            has_grown = whole.is_piece[trained.symbols :].any()
            cutter = load_hub_cutter(with_vocabulary(content, vocabulary) if has_grown else content)
        return LineCodec(LineEncoder(vocabulary, cutter), tokenizers)

    def translate(
        self, sources: Ragged, direction: Direction, search: Search
    ) -> list[list[Hypothesis]]:
        with explaining_memory("Lower --batch-size, --beam or --n-best."):
            return translate_ids(self.model, self.codec.vocabulary, sources, direction, search)

    def log_probabilities(
        self, sources: Ragged, targets: Ragged, direction: Direction
    ) -> list[list[float]]:
        return log_probabilities(self.model, self.codec.vocabulary, sources, targets, direction)
