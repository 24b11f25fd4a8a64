"""What every worker is told. It stays small: lists and assets are files in the work folder."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from cemat.dictionaries.muse import PIVOT
from cemat.pipeline import storage
from cemat.pipeline.clean import Cleaning, Limits
from cemat.schemas.errors import CematError
from cemat.schemas.manifest import Split
from cemat.schemas.pairs import Languages, is_bitext, pair_name
from cemat.schemas.rows import Origin
from cemat.schemas.tars import Sample
from cemat.schemas.text_setup import TokenizerSettings, default_tokenizer

WORK_FOLDER = ".cemat-work"
# The ledger's language for what is dropped before its language is known.
UNDETERMINED = ("und",)

TextStage = Literal["raw", "tokenized", "bpe"]
Format = Literal["lines", "sgml", "merged", "tsv", "jsonl", "tmx", "crawl"]
ShardFormat = Literal["arrow", "webdataset"]


@dataclass(frozen=True, kw_only=True, slots=True)
class Entry:
    """How to read the files of a recipe's entry. All of it bears on the rows that come out."""

    name: str
    split: Split
    stage: TextStage
    encoding: str
    column_order: Languages
    columns: dict[str, int | str]
    quoted: bool
    held_out: float
    blocklist: str | None
    trust_header: bool
    has_links: bool
    direction: str | None
    tagged: bool


@dataclass(frozen=True, kw_only=True, slots=True)
class Budget:
    """What an entry allows: sentences per language, and a share of unreadable crawl files."""

    max_sentences: dict[str, int]
    max_bad_files: float


@dataclass(frozen=True, kw_only=True, slots=True)
class Source:
    """A file, or two that are read in lockstep, perhaps with a third of their links.

    languages: those of the files, in alphabetical order; or else those to be taken from them.
    listed: named by a crawl's list of paths, and so never changed once published.
    """

    entry: int
    number: int
    format: Format
    paths: tuple[str, ...]
    languages: Languages
    listed: bool = False

    @property
    def yields(self) -> list[Languages]:
        """The pairs and single languages that it is sure to hold."""
        if self.format == "crawl":
            return [(language,) for language in self.languages]
        return [] if self.format == "merged" else [self.languages]


@dataclass(frozen=True, kw_only=True, order=True, slots=True)
class CorpusPlan:
    """One pair, or one language, of an entry; or the share of it that is held out."""

    entry: int
    languages: Languages
    held_out: bool
    name: str
    split: Split
    stage: TextStage
    crawled: bool
    cap: int | None

    @property
    def is_cleaned(self) -> bool:
        return self.split == "train" or self.held_out

    @property
    def is_bitext(self) -> bool:
        return is_bitext(self.languages)

    @property
    def stem(self) -> str:
        """The beginning of the path of each of its shards."""
        name = re.sub(r"[^A-Za-z0-9_-]", "_", self.name)[:100]
        return f"{self.split}/{pair_name(self.languages)}/{name}"


@dataclass(frozen=True, kw_only=True, slots=True)
class Dictionary:
    name: str
    languages: Languages
    content: str
    origin: Origin = Origin.DICTIONARY


@dataclass(frozen=True, kw_only=True, slots=True)
class Alignment:
    """induce: the pairs to induce a dictionary for, or True for all that have none."""

    strict: bool = False
    induce: bool | str | tuple[str, ...] = False


@dataclass(frozen=True, kw_only=True, slots=True)
class VocabularyPlan:
    """`given` holds the codes, if those are not to be learned, and perhaps the ids."""

    merges: int | None
    temperature: float
    max_words: int | None
    given: dict[str, str]


@dataclass(frozen=True, kw_only=True, slots=True)
class Job:
    """Assets, a tokenizer's `model` among them, go by the names that they have in the store."""

    out: str
    run: str
    program: dict[str, str]
    entries: tuple[Entry, ...]
    budgets: tuple[Budget, ...]
    tokenizers: dict[str, TokenizerSettings]
    dictionaries: tuple[Dictionary, ...] | None
    alignment: Alignment
    vocabulary: VocabularyPlan
    cleaning: Cleaning
    limits: Limits
    keep_text: bool
    shard_lines: int
    formats: tuple[ShardFormat, ...]
    tar_sample: Sample
    reference: bool
    warnings: tuple[str, ...]

    @property
    def work(self) -> str:
        return storage.join(self.out, WORK_FOLDER)

    def tokenizer(self, language: str) -> TokenizerSettings:
        return self.tokenizers.get(language) or default_tokenizer(language)

    def dictionaries_among(self, languages: Iterable[str]) -> list[Dictionary]:
        known = {*languages, PIVOT}
        return [entry for entry in self.dictionaries or () if known.issuperset(entry.languages)]

    def induces(self, languages: Languages) -> bool:
        if not isinstance(self.alignment.induce, bool):
            return pair_name(languages) in self.alignment.induce
        listed = [
            set(e.languages) for e in self.dictionaries or () if e.origin == Origin.DICTIONARY
        ]
        is_served = set(languages) in listed or all({code, PIVOT} in listed for code in languages)
        return self.alignment.induce and is_bitext(languages) and not is_served

    def corpus(self, source: Source, languages: Languages, held_out: bool = False) -> CorpusPlan:
        entry, cap = self.entries[source.entry], None
        if len(languages) == 1 and (
            cap := self.budgets[source.entry].max_sentences.get(*languages)
        ):
            cap = max(1, round(cap * entry.held_out)) if held_out else cap
        return CorpusPlan(
            entry=source.entry,
            languages=languages,
            held_out=held_out,
            name=f"{entry.name}-held-out" if held_out else entry.name,
            split="valid" if held_out else entry.split,
            stage=entry.stage,
            crawled=source.format == "crawl",
            cap=cap,
        )


def check_stems(corpora: Iterable[CorpusPlan]) -> None:
    seen: dict[str, CorpusPlan] = {}
    for corpus in corpora:
        if (other := seen.setdefault(corpus.stem.lower(), corpus)) != corpus:
            raise CematError(
                f"the corpora {other.name!r} and {corpus.name!r} would both be written to "
                f"{corpus.stem}. Rename one."
            )
