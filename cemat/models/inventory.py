"""A model's vocabulary together with its subword model, which grow and shrink as one."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import pyarrow as pa

from cemat.common.files import write_bytes
from cemat.common.ragged import Ragged
from cemat.schemas.text_setup import CODES_FILE, subword_file
from cemat.schemas.vocabulary import Vocabulary
from cemat.text.bpe.apply import Bpe
from cemat.text.bpe.codes import Codes
from cemat.text.bpe.extend import extend_codes, extend_vocabulary, new_characters
from cemat.text.encoder import SubwordEncoder
from cemat.text.line_encoder import LineEncoder
from cemat.text.subwords import huggingface_file, sentencepiece_extend
from cemat.text.subwords.bpe import bpe_codes
from cemat.text.subwords.huggingface import HuggingFaceModel, load_hub_cutter
from cemat.text.subwords.sentencepiece import SentencePieceModel, load_cutter
from cemat.text.tokenizers.tokenizer import WordTokenizer, load_tokenizer
from cemat.text.word_spans import find_words, with_spaces
from cemat.text.words import Words


@dataclass(frozen=True)
class Inventory(ABC):
    """A vocabulary, as it is stored, and the subword model that turns words into its ids.

    file: the name under which the subword model is saved.
    """

    vocabulary: Vocabulary

    file: ClassVar[str]

    @property
    def learns(self) -> bool:
        """Whether it can be given new pieces."""
        return True

    @property
    @abstractmethod
    def merges(self) -> int:
        """The number of its merges, or else of its pieces of several characters."""

    @abstractmethod
    def words(self, lines: Sequence[str], language: str, tokenizer: WordTokenizer) -> Words:
        """Cut raw lines into the words that it learns from."""

    @abstractmethod
    def encode(self, words: list[str]) -> Ragged:
        """Return each word's ids."""

    @abstractmethod
    def extended(self, words: Counter[str], language: str, merges: int) -> "Inventory":
        """Return it with a language's tag and characters, and up to `merges` new merges."""

    @abstractmethod
    def save_subwords(self, folder: Path) -> None:
        """Write the subword model into a folder."""


@dataclass(frozen=True)
class BpeInventory(Inventory):
    """The inventory of BPE codes."""

    codes: Codes

    file: ClassVar[str] = CODES_FILE

    @property
    def merges(self) -> int:
        return len(self.codes.merges)

    def words(self, lines: Sequence[str], language: str, tokenizer: WordTokenizer) -> Words:
        return load_tokenizer(language, tokenizer)(lines)

    def encode(self, words: list[str]) -> Ragged:
        encoder = SubwordEncoder(self.vocabulary, Bpe(self.codes))
        return encoder(Words.from_lists([[word] for word in words])).ids

    def extended(self, words: Counter[str], language: str, merges: int) -> Inventory:
        old = self.vocabulary, self.codes
        codes = extend_codes(self.codes, words, new_characters(words, *old), merges)
        return BpeInventory(extend_vocabulary(*old, codes, words, language), codes)

    def save_subwords(self, folder: Path) -> None:
        self.codes.save(folder / self.file)


@dataclass(frozen=True)
class LineInventory(Inventory):
    """The inventory of a line model, whose file is `content`.

    A word that follows a space begins with one.
    """

    content: bytes

    @property
    def merges(self) -> int:
        return sum(len(text) > 1 for text, _ in self.vocabulary.piece_ids)

    def words(self, lines: Sequence[str], language: str, tokenizer: WordTokenizer) -> Words:
        return with_spaces(find_words(pa.array(lines, pa.string()), language))

    @abstractmethod
    def encoder(self) -> LineEncoder:
        """Load the encoder of its subword model."""

    @abstractmethod
    def with_vocabulary(self, vocabulary: Vocabulary) -> "LineInventory":
        """Return it with other ids, and without the pieces that those leave out."""

    def encode(self, words: list[str]) -> Ragged:
        return self.encoder().ids(pa.array(words, pa.string()))

    def save_subwords(self, folder: Path) -> None:
        write_bytes(folder / self.file, self.content)


@dataclass(frozen=True)
class SentencePieceInventory(LineInventory):
    """The inventory of a SentencePiece model."""

    file: ClassVar[str] = SentencePieceModel.file

    def encoder(self) -> LineEncoder:
        return LineEncoder(self.vocabulary, load_cutter(self.content))

    def with_vocabulary(self, vocabulary: Vocabulary) -> LineInventory:
        content = sentencepiece_extend.with_vocabulary(self.content, vocabulary)
        return SentencePieceInventory(vocabulary, content)

    def extended(self, words: Counter[str], language: str, merges: int) -> Inventory:
        content, vocabulary = sentencepiece_extend.extend_sentencepiece(
            self.content, self.vocabulary, words, merges
        )
        return SentencePieceInventory(vocabulary.with_languages([language]), content)


@dataclass(frozen=True)
class HubInventory(LineInventory):
    """The inventory of a Hugging Face tokenizer. Only a BPE such as NLLB's takes new pieces."""

    file: ClassVar[str] = HuggingFaceModel.file

    @property
    def learns(self) -> bool:
        return huggingface_file.is_sentencepiece_bpe(self.content, self.vocabulary)

    def encoder(self) -> LineEncoder:
        return LineEncoder(self.vocabulary, load_hub_cutter(self.content))

    def with_vocabulary(self, vocabulary: Vocabulary) -> LineInventory:
        return HubInventory(vocabulary, huggingface_file.with_vocabulary(self.content, vocabulary))

    def extended(self, words: Counter[str], language: str, merges: int) -> Inventory:
        content, vocabulary = self.content, self.vocabulary
        if self.learns:
            content, vocabulary = huggingface_file.extend_bpe(content, vocabulary, words, merges)
        return HubInventory(vocabulary.with_languages([language]), content)


def load_inventory(model: Path) -> Inventory:
    """Read the inventory of a model folder."""
    vocabulary, path = Vocabulary.load(model), subword_file(model)
    for kind in (SentencePieceInventory, HubInventory):
        if path.name == kind.file:
            return kind(vocabulary, path.read_bytes())
    return BpeInventory(vocabulary, bpe_codes(model, "be extended"))
