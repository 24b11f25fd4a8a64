"""The Chinese tokenizer, jieba."""

from dataclasses import dataclass
from typing import Literal

import pyarrow as pa

from cemat.text.tokenizers.tokenizer import Segment, SplitLines, WordTokenizer
from cemat.text.words import Words, expand, split_at_whitespace, strings


@dataclass(frozen=True, kw_only=True)
class Jieba(WordTokenizer):
    """A tokenizer for Chinese: jieba in its default mode."""

    name: Literal["jieba"] = "jieba"

    @staticmethod
    def segmenter(language: str, model: bytes) -> Segment:
        import tempfile
        import warnings

        with warnings.catch_warnings(action="ignore"):
            import jieba

        jieba.setLogLevel("WARNING")
        tokenizer = jieba.Tokenizer()
        # By default jieba would load whatever `jieba.cache` anyone has put in the temporary folder.
        with tempfile.TemporaryDirectory() as tokenizer.tmp_dir:
            tokenizer.initialize()
        return lambda line: " ".join(tokenizer.cut(line)).split()

    def splitter(self, language: str, model: bytes) -> SplitLines:
        """Cut each distinct run of text between spaces once, since jieba never looks across one."""
        segment = self.segmenter(language, model)

        def split(lines: pa.StringArray) -> Words:
            chunks = split_at_whitespace(lines)
            return expand(chunks.lines, [segment(chunk) for chunk in strings(chunks.distinct)])

        return split
