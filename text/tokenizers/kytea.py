"""The Japanese tokenizer that the paper uses, KyTea."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from cemat.common.errors import CematError
from cemat.text.tokenizers.tokenizer import Segment, SplitLines, WordTokenizer


@dataclass(frozen=True, kw_only=True)
class Kytea(WordTokenizer):
    """A tokenizer for Japanese: KyTea, with the unpacked model that `model` names."""

    name: Literal["kytea"] = "kytea"

    takes_model: ClassVar[bool] = True
    extra: ClassVar[str] = "kytea"

    @staticmethod
    def segmenter(language: str, model: bytes) -> Segment:
        import tempfile

        import Mykytea

        # KyTea wants a file, and splits its options at spaces.
        with tempfile.NamedTemporaryFile() as file:
            file.write(model)
            file.flush()
            kytea = Mykytea.Mykytea(f"-model {file.name}")
        return lambda line: " ".join(kytea.getWS(line)).split()

    def splitter(self, language: str, model: bytes) -> SplitLines:
        try:
            return super().splitter(language, model)
        except RuntimeError as error:
            raise CematError(
                f"{self.model} is not a KyTea model ({error}). Point `model:` at an unpacked KyTea "
                "model, or choose `name: fugashi`, which needs no model file."
            ) from None
