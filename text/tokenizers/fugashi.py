"""The Japanese tokenizer that uses MeCab, through fugashi."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from cemat.text.tokenizers.tokenizer import Segment, WordTokenizer


@dataclass(frozen=True, kw_only=True)
class Fugashi(WordTokenizer):
    """A tokenizer for Japanese: MeCab with the unidic-lite dictionary."""

    name: Literal["fugashi"] = "fugashi"

    extra: ClassVar[str] = "fugashi"

    @staticmethod
    def segmenter(language: str, model: bytes) -> Segment:
        import fugashi
        import unidic_lite

        # The dictionary is named, or fugashi would prefer the full UniDic where it is installed.
        folder = unidic_lite.DICDIR
        tagger = fugashi.GenericTagger(f'-r "{folder}/mecabrc" -d "{folder}"')
        return lambda line: " ".join(word.surface for word in tagger(line)).split()
