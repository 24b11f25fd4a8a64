"""The base class of word tokenizers, which cut a language's lines into words and join them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import ClassVar

import pyarrow as pa

from cemat.common.errors import CematError, require_extra
from cemat.common.settings import Settings
from cemat.schemas.pairs import base_language
from cemat.text.normalize import Normalizer, load_normalizer
from cemat.text.words import Words, strings

Segment = Callable[[str], list[str]]
SplitLines = Callable[[pa.StringArray], Words]


@dataclass(frozen=True, kw_only=True)
class WordTokenizer(Settings):
    """A word tokenizer, together with its settings. A subclass gives `name` its value.

    model: the path of its model file, if it takes one.
    strip_diacritics: remove Romanian's diacritics, as the paper does.

    `segmenter` and `join` are copied into the README of a Hugging Face export as they stand, so
    each must import all that it uses.
    """

    name: str
    model: str | None = None
    strip_diacritics: bool = False

    takes_model: ClassVar[bool] = False
    takes_raw_text: ClassVar[bool] = True
    extra: ClassVar[str] = "text"

    def __post_init__(self) -> None:
        if self.takes_model and self.model is None:
            raise CematError(f"{self.name} needs `model:`, the path of its model file.")
        if self.model is not None and not self.takes_model:
            raise CematError(f"{self.name} takes no `model:`. Remove it.")

    @staticmethod
    def segmenter(language: str, model: bytes) -> Segment:
        """Load the function that cuts a normalized line into words, none of which holds a space."""
        raise NotImplementedError

    @staticmethod
    def join(words: Sequence[str], language: str) -> str:
        """Join words into a line, with no space beside kana, Han and their punctuation."""
        import re

        unspaced = r"\u2e80-\u9fff\uf900-\ufaff\uff00-\uffef\U00020000-\U0003ffff"
        needless = rf"(?<=[{unspaced}(\[/·-]) | (?=[{unspaced})\]/·.,:;!?%-])|(?<=\d [.,:]) (?=\d)"
        return re.sub(needless, "", " ".join(words))

    def splitter(self, language: str, model: bytes) -> SplitLines:
        """Load the function that cuts many lines. Override it where that can be done faster."""
        require_extra(self.extra)
        segment = self.segmenter(language, model)
        return lambda lines: Words.from_lists([segment(line) for line in strings(lines)])

    def normalizer(self, language: str) -> Normalizer:
        """Load the function that prepares lines for this tokenizer."""
        return load_normalizer(base_language(language), self.takes_raw_text, self.strip_diacritics)


@lru_cache(maxsize=256)
def load_tokenizer(language: str, tokenizer: WordTokenizer) -> Callable[[Sequence[str]], Words]:
    """Load the function from raw lines to words, for a tokenizer whose model is a local file."""
    model = Path(tokenizer.model).read_bytes() if tokenizer.model else b""
    normalize, split = (
        tokenizer.normalizer(language),
        tokenizer.splitter(base_language(language), model),
    )
    return lambda lines: split(normalize(pa.array(lines, pa.string())))
