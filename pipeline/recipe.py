"""The recipe, as the user writes it."""

from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Annotated

from pydantic import Field

from cemat.common.errors import CematError
from cemat.common.settings import Settings, parse
from cemat.common.yaml_files import read_yaml
from cemat.pipeline.cleaning.settings import Cleaning, Limits
from cemat.pipeline.inputs.entry import distinct_codes
from cemat.pipeline.inputs.paths import Paths
from cemat.pipeline.inputs.registry import AnyEntry
from cemat.pipeline.job import Alignment, ShardFormat
from cemat.schemas.tars import Sample
from cemat.text.languages import canonical_code
from cemat.text.subwords.bpe import BpeModel
from cemat.text.subwords.model import VocabularySettings
from cemat.text.subwords.registry import AnyVocabulary
from cemat.text.subwords.sentencepiece import AUTO, SentencePieceModel
from cemat.text.tokenizers.registry import AnyTokenizer
from cemat.text.variants import variant_name


@dataclass(frozen=True, kw_only=True, slots=True)
class Recipe(Settings):
    """A recipe: the corpora to read, and how `cemat prepare` cleans, encodes and aligns them.

    base: the folder at which relative paths start, if not the recipe's own.
    """

    base: str = ""
    corpora: tuple[AnyEntry, ...] = ()
    variants: tuple[str, ...] = ()
    dictionaries: str | None = None
    word_lists: Paths = ()
    alignment: Alignment = field(default_factory=Alignment)
    vocabulary: AnyVocabulary = field(default_factory=BpeModel)
    tokenizers: dict[str, AnyTokenizer] = field(default_factory=dict)
    cleaning: Cleaning = field(default_factory=Cleaning)
    limits: Limits = field(default_factory=Limits)
    keep_text: bool = True
    shard_lines: Annotated[int, Field(ge=1, le=1_000_000)] | None = None
    formats: ShardFormat | tuple[ShardFormat, ...] = "arrow"
    tar_sample: Sample = "block"

    def __post_init__(self) -> None:
        distinct_codes(self.tokenizers, None)
        for code in self.variants:
            if variant_name(code) == canonical_code(code):
                raise CematError(
                    f"`variants:` takes a script or a region, as in zh-TW, not {code!r}."
                )
        if not self.formats:
            raise CematError("`formats:` is empty. Write arrow, webdataset, or a list of both.")
        if self.tar_sample != "block" and "webdataset" not in self.formats:
            raise CematError("`tar_sample:` is for tars. Add `webdataset` to `formats:`.")

    @property
    def has_translations(self) -> bool:
        """Whether anything fills the lexicon: lists of word pairs, or an aligner that is run."""
        asked = self.alignment
        learns = asked.induce or asked.statistical or asked.reuse or self.cleaning.misaligned
        return bool(self.dictionaries or self.word_lists or learns)

    @property
    def chosen_vocabulary(self) -> VocabularySettings:
        """The `vocabulary`. If it names no subwords, it is lossless unless words are tokenized."""
        given = self.vocabulary
        is_tokenized = self.tokenizers or any(entry.stage != "raw" for entry in self.corpora)
        if not isinstance(given, BpeModel) or given.merges or given.codes or is_tokenized:
            return given
        learning = {each.name: getattr(given, each.name) for each in fields(VocabularySettings)}
        return SentencePieceModel(sentencepiece=AUTO, **learning)


def load_recipe(path: Path) -> Recipe:
    """Read a recipe from its YAML file."""
    return parse(Recipe, read_yaml(path), path)
