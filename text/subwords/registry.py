"""The table of subword models, and a recipe's `vocabulary:`, which chooses one."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

from cemat.common.errors import CematError
from cemat.common.settings import chosen_by_key
from cemat.text.subwords.bpe import BpeModel
from cemat.text.subwords.huggingface import HuggingFaceModel
from cemat.text.subwords.model import SubwordModel, VocabularySettings
from cemat.text.subwords.sentencepiece import SentencePieceModel


@dataclass(frozen=True, kw_only=True)
class ReusedVocabulary(VocabularySettings):
    """A `vocabulary:` that reuses the subword model, ids and tokenizers found at `reuse`.

    That may be a folder of shards, a run or a model.
    """

    reuse: str

    key: ClassVar[str] = "reuse"


VOCABULARIES: dict[str, type[VocabularySettings]] = {
    kind.key: kind for kind in (ReusedVocabulary, BpeModel, SentencePieceModel, HuggingFaceModel)
}
AnyVocabulary = Annotated[VocabularySettings, chosen_by_key(VOCABULARIES, BpeModel.key)]


def subword_model(file: str) -> type[SubwordModel]:
    """Find the kind of subword model that is saved under this name."""
    for kind in VOCABULARIES.values():
        if issubclass(kind, SubwordModel) and kind.file == file:
            return kind
    raise CematError(f"{file} is no subword model that this cemat knows. Upgrade cemat.")
