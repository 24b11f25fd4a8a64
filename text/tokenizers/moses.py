"""Moses' tokenizer, by sacremoses."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from cemat.text.tokenizers.chunked_moses import ChunkedMoses
from cemat.text.tokenizers.tokenizer import Segment, SplitLines, WordTokenizer


@dataclass(frozen=True, kw_only=True)
class Moses(WordTokenizer):
    """The Moses tokenizer, with aggressive hyphens (`@-@`) and escaping (`&apos;`)."""

    name: Literal["moses"] = "moses"

    @staticmethod
    def segmenter(language: str, model: bytes) -> Segment:
        from sacremoses import MosesTokenizer

        moses = MosesTokenizer(language)
        return lambda line: moses.tokenize(line, aggressive_dash_splits=True, escape=True)

    @staticmethod
    def join(words: Sequence[str], language: str) -> str:
        import re

        from sacremoses import MosesDetokenizer

        # A model may put hyphen marks side by side, and sacremoses would leave every second one.
        text = re.sub(r" ?@-@ ?", "-", " ".join(words))
        return str(MosesDetokenizer(language).detokenize(text.split()))

    def splitter(self, language: str, model: bytes) -> SplitLines:
        return ChunkedMoses(language)


@dataclass(frozen=True, kw_only=True)
class UnescapedMoses(Moses):
    """The Moses tokenizer as mRASP ran it on PC32: with aggressive hyphens, but no escaping."""

    name: Literal["moses_unescaped"] = "moses_unescaped"  # type: ignore[assignment]

    @staticmethod
    def segmenter(language: str, model: bytes) -> Segment:
        from sacremoses import MosesTokenizer

        moses = MosesTokenizer(language)
        return lambda line: moses.tokenize(line, aggressive_dash_splits=True, escape=False)

    def splitter(self, language: str, model: bytes) -> SplitLines:
        return ChunkedMoses(language, escape=False)
