"""Turning raw text into a model's ids and back, whichever kind of subwords the model has."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path

import pyarrow as pa

from cemat.common.ragged import Ragged
from cemat.schemas.pairs import base_language
from cemat.schemas.text_setup import subword_file
from cemat.schemas.vocabulary import Vocabulary
from cemat.text.encoder import SubwordEncoder
from cemat.text.line_encoder import LineEncoder
from cemat.text.subwords.model import LineModel
from cemat.text.subwords.registry import subword_model
from cemat.text.tokenizers.registry import load_tokenizers
from cemat.text.tokenizers.tokenizer import WordTokenizer, load_tokenizer
from cemat.text.words import Words

# Bytes can spell a line break, which would shift every later line of a file.
_CONTROL = re.compile("[\0-\x1f\x7f-\x9f]")


class Codec(ABC):
    """A model's way from text to ids and back. Ids and `vocabulary` are in the model's order."""

    def __init__(self, vocabulary: Vocabulary, tokenizers: Mapping[str, WordTokenizer]) -> None:
        self.vocabulary, self.tokenizers = vocabulary, tokenizers

    def words(self, lines: Sequence[str], language: str) -> Words:
        """Cut raw lines into words."""
        return load_tokenizer(language, self.tokenizers[language])(lines)

    @abstractmethod
    def encode(self, lines: Sequence[str], language: str) -> Ragged:
        """Return the ids of raw lines."""

    @abstractmethod
    def join(self, tokens: Sequence[str], language: str) -> str:
        """Return the text of a sentence's `Vocabulary.tokens`."""

    def decode(self, ids: Sequence[int], language: str) -> str:
        """Return the text that ids stand for."""
        return self.join(self.vocabulary.tokens(ids), language)


class WordCodec(Codec):
    """The codec that cuts lines into words with a tokenizer, and then each word into pieces."""

    def __init__(self, encoder: SubwordEncoder, tokenizers: Mapping[str, WordTokenizer]) -> None:
        super().__init__(encoder.vocabulary, tokenizers)
        self.encoder = encoder

    def encode(self, lines: Sequence[str], language: str) -> Ragged:
        return self.encoder(self.words(lines, language)).ids

    def join(self, tokens: Sequence[str], language: str) -> str:
        return self.tokenizers[language].join(tokens, base_language(language))


class LineCodec(Codec):
    """The codec that cuts whole lines into pieces, alike in every language."""

    def __init__(self, encoder: LineEncoder, tokenizers: Mapping[str, WordTokenizer]) -> None:
        super().__init__(encoder.vocabulary.in_model_order(), tokenizers)
        self.encoder = encoder

    def encode(self, lines: Sequence[str], language: str) -> Ragged:
        ids = self.encoder.ids(pa.array(lines, pa.string()))
        return ids.with_values(self.encoder.vocabulary.model_ids.take(ids.values))

    def join(self, tokens: Sequence[str], language: str) -> str:
        return _CONTROL.sub(" ", self.encoder.cutter.join(tokens)).strip(" ")


def load_codec(folder: Path) -> Codec:
    """Load the codec of a folder of shards or a model."""
    if issubclass(subword_model(subword_file(folder).name), LineModel):
        return LineCodec(LineEncoder.load(folder), load_tokenizers(folder))
    return WordCodec(SubwordEncoder.load(folder), load_tokenizers(folder))
