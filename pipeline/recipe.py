"""The recipe, as the user writes it."""

import codecs
from dataclasses import dataclass, field
from math import inf
from pathlib import Path
from typing import Literal

from cemat.pipeline.clean import Cleaning
from cemat.pipeline.text.languages import canonical_code
from cemat.schemas.errors import CematError
from cemat.schemas.manifest import Split
from cemat.schemas.settings import check_range, parse, read_yaml
from cemat.schemas.text_setup import TokenizerSettings

Paths = str | tuple[str, ...]
Stage = Literal["raw", "tokenized"]


def _check_languages(codes: dict[str, Paths] | dict[str, TokenizerSettings]) -> None:
    if len({canonical_code(code) for code in codes}) < len(codes):
        raise CematError(f"{', '.join(codes)} name one language twice. Give each language once.")


@dataclass(frozen=True, kw_only=True, slots=True)
class CorpusEntry:
    name: str
    parallel: dict[str, Paths] = field(default_factory=dict)
    monolingual: dict[str, Paths] = field(default_factory=dict)
    split: Split = "train"
    stage: Stage = "raw"
    encoding: str = "utf-8"

    def __post_init__(self) -> None:
        if bool(self.parallel) == bool(self.monolingual):
            raise CematError(f"give {self.name!r} either `parallel:` or `monolingual:` files.")
        if self.parallel and len(self.parallel) != 2:
            raise CematError(
                f"`parallel:` takes two languages, and {self.name!r} has {len(self.parallel)}. "
                "Write one entry per pair."
            )
        _check_languages(self.parallel or self.monolingual)
        try:
            "".encode(codecs.lookup(self.encoding).name)
        except LookupError:
            raise CematError(
                f"{self.encoding!r} is not an encoding. Use a name such as utf-16 or cp1252."
            ) from None


@dataclass(frozen=True, kw_only=True, slots=True)
class VocabularyEntry:
    merges: int | None = None
    temperature: float = 3.0
    codes: str | None = None
    symbols: str | None = None
    reuse: str | None = None

    def __post_init__(self) -> None:
        check_range(self, 1, inf, "merges", "temperature")
        if sum(source is not None for source in (self.merges, self.codes, self.reuse)) > 1:
            raise CematError("give only one of `merges:`, `codes:` and `reuse:`.")
        if self.symbols and not self.codes:
            raise CematError("`symbols:` needs the `codes:` that it was made with.")


@dataclass(frozen=True, kw_only=True, slots=True)
class Recipe:
    corpora: tuple[CorpusEntry, ...]
    dictionaries: str | None = None
    vocabulary: VocabularyEntry = field(default_factory=VocabularyEntry)
    tokenizers: dict[str, TokenizerSettings] = field(default_factory=dict)
    cleaning: Cleaning = field(default_factory=Cleaning)
    keep_text: bool = True
    shard_lines: int = 20_000

    def __post_init__(self) -> None:
        if not self.corpora:
            raise CematError("`corpora:` is empty. List at least one corpus.")
        check_range(self, 1, 1_000_000, "shard_lines")
        _check_languages(self.tokenizers)


def load_recipe(path: Path) -> Recipe:
    return parse(Recipe, read_yaml(path), path)
