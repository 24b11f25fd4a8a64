"""The tokenizer that finds words by Unicode's rules, in any script."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from cemat.text.tokenizers.tokenizer import Segment, SplitLines, WordTokenizer
from cemat.text.word_spans import find_words


@dataclass(frozen=True, kw_only=True)
class Icu(WordTokenizer):
    """A tokenizer that changes no punctuation, and knows Chinese, Japanese, Thai and the like."""

    name: Literal["icu"] = "icu"

    takes_raw_text: ClassVar[bool] = False

    @staticmethod
    def segmenter(language: str, model: bytes) -> Segment:
        from cemat.text.word_spans import words_of

        return lambda line: words_of(line, language)

    def splitter(self, language: str, model: bytes) -> SplitLines:
        return lambda lines: find_words(lines, language).words
