"""The recipe, as the user writes it."""

import codecs
from collections.abc import Collection
from dataclasses import MISSING, dataclass, field, fields
from math import inf
from pathlib import Path

from cemat.pipeline.clean import Cleaning, Limits
from cemat.pipeline.job import Alignment, ShardFormat, TextStage
from cemat.pipeline.text.languages import canonical_code
from cemat.schemas.errors import CematError
from cemat.schemas.manifest import Split
from cemat.schemas.settings import check_range, parse, read_yaml
from cemat.schemas.tars import Sample
from cemat.schemas.text_setup import TokenizerSettings

Paths = str | tuple[str, ...]

_COMMON_KEYS = ("name", "split", "held_out")
_DIRECTED = ("direction", "tagged")
# Each kind of entry, with the further keys that it takes.
_KINDS = {
    "parallel": ("stage", "encoding", "links", *_DIRECTED),
    "paired": ("stage", "encoding"),
    "monolingual": ("stage", "encoding"),
    "pc32": ("stage", "encoding", "languages"),
    "tsv": ("stage", "encoding", "languages", "columns", "quoted", *_DIRECTED),
    "jsonl": ("stage", "encoding", "languages", "columns", *_DIRECTED),
    "tmx": ("stage", "languages", *_DIRECTED),
    "crawl": (
        *("languages", "files", "seed", "root", "blocklist", "trust_header"),
        *("max_sentences", "max_bad_files"),
    ),
}


def _check_languages(codes: Collection[str]) -> None:
    if len({canonical_code(code) for code in codes}) < len(codes):
        raise CematError(f"{', '.join(codes)} name one language twice. Give each language once.")


@dataclass(frozen=True, kw_only=True, slots=True)
class Paired:
    """A task within one language."""

    language: str
    source: Paths
    target: Paths


@dataclass(frozen=True, kw_only=True, slots=True)
class CorpusEntry:
    name: str
    parallel: dict[str, Paths] = field(default_factory=dict)
    monolingual: dict[str, Paths] = field(default_factory=dict)
    paired: Paired | None = None
    pc32: str = ""
    tsv: Paths = ()
    jsonl: Paths = ()
    tmx: Paths = ()
    crawl: Paths = ()
    links: Paths = ()
    split: Split = "train"
    stage: TextStage = "raw"
    encoding: str = "utf-8"
    held_out: float = 0.0
    direction: str | None = None
    tagged: bool = False
    languages: tuple[str, ...] = ()
    columns: dict[str, int | str] = field(default_factory=dict)
    quoted: bool = False
    files: int | None = None
    seed: int = 1
    root: str | None = None
    blocklist: str | None = None
    trust_header: bool = False
    max_sentences: int | dict[str, int] | None = None
    max_bad_files: float = 0.01

    def __post_init__(self) -> None:
        self._check_keys()
        self._check_languages()
        check_range(self, 0, 0.5, "held_out")
        check_range(self, 0, 1, "max_bad_files")
        check_range(self, 1, inf, "files")
        if self.held_out and self.split != "train":
            raise CematError("`held_out:` takes its share from training data. Remove `split:`.")
        if self.links and self.stage != "tokenized":
            raise CematError(
                "`links:` counts the words that the other aligner saw. Give the files that it "
                "read, with `stage: tokenized`."
            )
        if min(self.caps.values(), default=1) < 1 or not set(self.caps) <= set(self.codes):
            raise CematError("`max_sentences:` takes counts from 1, for the entry's `languages:`.")
        self._check_columns()
        self._check_direction()
        try:
            "".encode(codecs.lookup(self.encoding).name)
        except LookupError:
            raise CematError(
                f"{self.encoding!r} is not an encoding. Use a name such as utf-16 or cp1252."
            ) from None

    @property
    def kind(self) -> str:
        return next(kind for kind in _KINDS if getattr(self, kind))

    @property
    def codes(self) -> tuple[str, ...]:
        """The languages that it names, in its order."""
        if self.paired:
            return (canonical_code(self.paired.language),) * 2
        named = self.parallel or self.monolingual or self.languages or self.columns
        return tuple(map(canonical_code, named))

    @property
    def trains(self) -> str | None:
        """`direction`, in canonical codes."""
        return self.direction and "-".join(map(canonical_code, self.direction.split("-")))

    @property
    def caps(self) -> dict[str, int]:
        if isinstance(self.max_sentences, int):
            return dict.fromkeys(self.codes, self.max_sentences)
        return {canonical_code(code): cap for code, cap in (self.max_sentences or {}).items()}

    def _check_keys(self) -> None:
        if sum(bool(getattr(self, kind)) for kind in _KINDS) != 1:
            kinds = ", ".join(f"`{kind}:`" for kind in _KINDS)
            raise CematError(f"give {self.name!r} its files under exactly one of {kinds}.")
        for key in fields(self):
            default = {} if key.default is MISSING else key.default
            allowed = key.name in (*_COMMON_KEYS, self.kind, *_KINDS[self.kind])
            if not allowed and getattr(self, key.name) != default:
                raise CematError(f"`{key.name}:` does not go with `{self.kind}:`. Remove it.")

    def _check_languages(self) -> None:
        for named in (self.parallel, self.monolingual, self.languages, self.columns):
            _check_languages(named)
        count = len(self.codes)
        if self.parallel and count != 2:
            raise CematError(
                f"`parallel:` takes two languages, and {self.name!r} has {count}. "
                "Write one entry per pair."
            )
        if not count and not self.pc32:
            raise CematError(f"say what to take from {self.name!r}, as in `languages: [en, de]`.")
        if count > 2 and self.kind in ("tsv", "jsonl", "tmx"):
            raise CematError(f"`{self.kind}:` takes one language or two. Write one entry per pair.")

    def _check_direction(self) -> None:
        both = "-".join(self.codes), "-".join(self.codes[::-1])
        if self.direction is not None and (len(self.codes) != 2 or self.trains not in both):
            raise CematError("`direction:` takes the entry's two languages, source first: en-de.")
        if self.tagged and not self.direction:
            raise CematError("`tagged:` marks the source side. Say which that is: `direction:`.")

    def _check_columns(self) -> None:
        if self.columns and set(map(canonical_code, self.columns)) != set(self.codes):
            raise CematError("`columns:` and `languages:` disagree. Give `columns:` alone.")
        places = list(self.columns.values())
        if len(set(places)) < len(places) or any(isinstance(p, int) and p < 1 for p in places):
            raise CematError("give each language a column of its own: a name, or a number from 1.")


@dataclass(frozen=True, kw_only=True, slots=True)
class VocabularyEntry:
    merges: int | None = None
    temperature: float = 3.0
    max_words: int | None = 2_000_000
    codes: str | None = None
    symbols: str | None = None
    reuse: str | None = None

    def __post_init__(self) -> None:
        check_range(self, 1, inf, "merges", "temperature", "max_words")
        if sum(source is not None for source in (self.merges, self.codes, self.reuse)) > 1:
            raise CematError("give only one of `merges:`, `codes:` and `reuse:`.")
        if self.symbols and not self.codes:
            raise CematError("`symbols:` needs the `codes:` that it was made with.")


@dataclass(frozen=True, kw_only=True, slots=True)
class Recipe:
    corpora: tuple[CorpusEntry, ...]
    dictionaries: str | None = None
    word_lists: Paths = ()
    alignment: Alignment = field(default_factory=Alignment)
    vocabulary: VocabularyEntry = field(default_factory=VocabularyEntry)
    tokenizers: dict[str, TokenizerSettings] = field(default_factory=dict)
    cleaning: Cleaning = field(default_factory=Cleaning)
    limits: Limits = field(default_factory=Limits)
    keep_text: bool = True
    shard_lines: int = 20_000
    formats: ShardFormat | tuple[ShardFormat, ...] = "arrow"
    tar_sample: Sample = "block"

    def __post_init__(self) -> None:
        if not self.corpora:
            raise CematError("`corpora:` is empty. List at least one corpus.")
        check_range(self, 1, 1_000_000, "shard_lines")
        _check_languages(self.tokenizers)
        if not self.formats:
            raise CematError("`formats:` is empty. Write arrow, webdataset, or a list of both.")
        if self.tar_sample != "block" and "webdataset" not in self.formats:
            raise CematError("`tar_sample:` is for tars. Add `webdataset` to `formats:`.")


def load_recipe(path: Path) -> Recipe:
    return parse(Recipe, read_yaml(path), path)
