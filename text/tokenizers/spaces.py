"""The tokenizer for text that is already cut into words."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

from cemat.text.tokenizers.tokenizer import Segment, SplitLines, WordTokenizer
from cemat.text.words import split_at_spaces


@dataclass(frozen=True, kw_only=True)
class Spaces(WordTokenizer):
    """A tokenizer that splits at ASCII spaces, and does not normalize punctuation."""

    name: Literal["spaces"] = "spaces"

    takes_raw_text: ClassVar[bool] = False

    @staticmethod
    def segmenter(language: str, model: bytes) -> Segment:
        return lambda line: [word for word in line.split(" ") if word]

    @staticmethod
    def join(words: Sequence[str], language: str) -> str:
        return " ".join(words)

    def splitter(self, language: str, model: bytes) -> SplitLines:
        return split_at_spaces
