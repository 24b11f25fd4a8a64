"""The base classes of input formats, each a kind of entry under a recipe's `corpora:`."""

import codecs
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Protocol, Self

from pydantic import AfterValidator, Field
from pydantic.json_schema import SkipJsonSchema

from cemat.common.errors import CematError
from cemat.common.settings import Count, Settings
from cemat.pipeline.inputs.beside import GivenScore
from cemat.pipeline.inputs.reading import Reading, RowGroup, Rows, Source
from cemat.schemas.manifest import Split, TextStage
from cemat.schemas.pairs import Languages, pair_name
from cemat.text.variants import language_among, name_in_job, variant_name


def _known_encoding(name: str) -> str:
    try:
        "".encode(codecs.lookup(name).name)
    except LookupError:
        raise ValueError(
            f"{name!r} is not an encoding. Use a name such as utf-16 or cp1252."
        ) from None
    return name


Encoding = Annotated[str, AfterValidator(_known_encoding)]
Match = Literal["name", "content"]
# From this score up, at least 97% of the pairs from documents are exactly those that people make.
MIN_PAIR_SCORE = 0.97


def distinct_codes(named: Collection[str], apart: Collection[str] | None = ()) -> tuple[str, ...]:
    """Return each language's name in a job, and refuse a language that comes twice.

    apart: the variants that keep a name of their own, or None while those are not yet known.
    """
    codes = tuple(name_in_job(code, apart or ()) for code in named)
    if len(set(codes)) == len(codes):
        return codes
    if len(set(variants := tuple(map(variant_name, named)))) < len(variants):
        raise CematError(f"{', '.join(named)} name one language twice. Give each language once.")
    if apart is not None:
        raise CematError(
            f"{', '.join(named)} name one language twice. To keep its variants apart, list them "
            "under `variants:`."
        )
    return variants


class Assets(Protocol):
    """The interface through which an entry sends the workers a small file that the recipe names."""

    def lines(self, path: str) -> tuple[list[str], str]:
        """Read a text file, and return its lines and the name that messages give it."""

    def add(self, content: bytes) -> str:
        """Send these bytes to the workers, and return the name that `Reading.assets` takes."""


@dataclass(frozen=True, slots=True)
class Budget:
    """An entry's caps on rows, and on the share of unreadable files.

    max_sentences: a cap for each of its corpora, or for some by the name of their pair or language.
    retries: how often a server that limits the rate is asked again, if more than usual.
    """

    max_sentences: int | dict[str, int] | None = None
    max_bad_files: float | None = None
    retries: int | None = None

    def cap(self, languages: Languages) -> int | None:
        """Return the most rows to keep in this pair or language, if there is a limit."""
        caps = self.max_sentences
        return caps.get(pair_name(languages)) if isinstance(caps, dict) else caps


@dataclass(frozen=True, slots=True)
class Pairing:
    """How an entry's documents or pages are matched, and which of their pairs are kept."""

    by_content: bool
    min_score: float
    presplit: bool = False


@dataclass(frozen=True, kw_only=True, slots=True)
class CorpusNotes:
    """What the manifest says of an entry's corpora, besides their rows. `Corpus` has the meanings.

    dictionaries: those that were behind the links which came with the rows, as checksums by name.
    """

    direction: str | None = None
    tagged: bool = False
    weight: float = 1.0
    licences: tuple[str, ...] = ()
    taken_from: str | None = None
    dictionaries: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class CorpusEntry(Settings):
    """One entry of a recipe, which knows how to find and read its files.

    A subclass sets `key` to the name of the field that holds its files. A recipe's entry with that
    key is parsed as that subclass.

    unescape, fix_mojibake: undo HTML entities, and UTF-8 that was once read in another encoding.
    check_content: warn if a sample of the text is not what the entry says, and mend slips.
    weight: how many rows each of its rows counts for, when training draws them.
    max_sentences: a cap for each of its pairs and single languages, or for each of some.
    licence: the terms of its text and the credit for it, which the shards record.
    kept_apart: the job's `variants:`, which the planner fills in.
    """

    name: str
    split: Split = "train"
    held_out: Annotated[float, Field(ge=0, le=0.5)] = 0.0
    stage: TextStage = "raw"
    unescape: bool = False
    fix_mojibake: bool = False
    check_content: bool = True
    weight: Annotated[float, Field(ge=0.001, le=1_000_000)] = 1.0
    max_sentences: Count | dict[str, Count] | None = None
    licence: str | None = None
    kept_apart: SkipJsonSchema[tuple[str, ...] | None] = None

    key: ClassVar[str]
    # Whether each of its languages is a corpus of its own.
    is_by_language: ClassVar[bool] = False
    # Whether its rows are the sentences of web pages.
    is_crawl: ClassVar[bool] = False
    # Whether each source is a document, whose sentences are yet to be paired.
    is_documents: ClassVar[bool] = False
    # Whether its rows are those of earlier shards, and so come with `Rows.carried`.
    is_stored: ClassVar[bool] = False
    # Whether a file's first lines say how to read the rest. A later part gets `Reading.head`.
    has_header: ClassVar[bool] = False
    # Whether a large file can be shared out by `row_groups`. Each part gets `Reading.head`.
    has_row_groups: ClassVar[bool] = False

    def __post_init__(self) -> None:
        if self.held_out and self.split != "train":
            raise CematError("`held_out:` takes its share from training data. Remove `split:`.")
        if self.weight != 1 and self.split != "train":
            raise CematError(f"`weight:` is for training data, and this is a {self.split} set.")

    @property
    def asked(self) -> tuple[str, ...]:
        """The entry's languages, as the recipe spells them and in its order."""
        return ()

    @property
    def codes(self) -> tuple[str, ...]:
        """The job's names for the entry's languages, in the recipe's order."""
        return self.names(self.asked)

    def names(self, languages: Collection[str]) -> tuple[str, ...]:
        """Return the job's name for each language."""
        return distinct_codes(languages, self.kept_apart)

    def _among(self, languages: Iterable[str]) -> list[str]:
        return [language_among(code, self.codes) for code in languages]

    def spelling(self, language: str) -> str:
        """Return a language as the recipe spells it, which may add a script or a region."""
        return dict(zip(self.codes, self.asked, strict=True)).get(language, language)

    def find_sources(self, base: Path, warnings: list[str]) -> Iterable[Source]:
        """Find the entry's files, on the launching machine, relative to the folder `base`."""
        raise NotImplementedError

    def read(self, reading: Reading) -> Iterator[Rows]:
        """Read one source's rows, on a worker."""
        raise NotImplementedError

    def line_encoding(self, source: Source) -> str | None:
        """Return a source's encoding if `read` makes a row of each line alone, and else None.

        Several workers can then share a large file.
        """
        return None

    def row_groups(self, path: str, size: int) -> tuple[list[RowGroup], int]:
        """Return a file's runs of rows that can be read alone, and where its footer begins."""
        raise NotImplementedError

    def for_workers(self, assets: Assets) -> Self:
        """Return a copy with only the settings that `read` needs.

        A source is read again whenever this copy changes.
        """
        no_files: dict[str, Any] = {self.key: ()}
        return replace(self, **no_files)

    def expected_languages(self, source: Source) -> list[Languages]:
        """List the pairs and single languages that a source is sure to hold."""
        return [source.languages]

    @property
    def given_scores(self) -> Mapping[str, GivenScore]:
        """The scores that come with its rows, by name."""
        return {}

    @property
    def mends_slips(self) -> bool:
        """Whether its sides are checked for lines that have slipped against each other."""
        return False

    @property
    def pairing(self) -> Pairing | None:
        """How pairs are made of its documents or pages, if they are."""
        return None

    @property
    def has_confidences(self) -> bool:
        """Whether the links that come with its rows have confidences."""
        return False

    def pair_named(self, name: str) -> str:
        """Return the job's name for a pair or a single language, as the recipe spells it."""
        codes = self._among([name] if self.is_by_language else name.split("-"))
        return pair_name(tuple(sorted(codes)))

    @property
    def budget(self) -> Budget:
        if isinstance(caps := self.max_sentences, dict):
            return Budget({self.pair_named(name): cap for name, cap in caps.items()})
        return Budget(caps)

    @property
    def notes(self) -> CorpusNotes:
        return CorpusNotes(weight=self.weight, licences=(self.licence,) if self.licence else ())


@dataclass(frozen=True, kw_only=True)
class BitextEntry(CorpusEntry):
    """An entry that may hold one language pair, and so may be limited to one `direction`."""

    direction: str | None = None
    tagged: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        codes = self.codes
        both = "-".join(codes), "-".join(codes[::-1])
        if self.direction is not None and (len(codes) != 2 or self.only_direction not in both):
            raise CematError("`direction:` takes the entry's two languages, source first: en-de.")
        if self.tagged and not self.direction:
            raise CematError("`tagged:` marks the source side. Say which that is: `direction:`.")

    @property
    def mends_slips(self) -> bool:
        return self.check_content and len(self.codes) == 2

    @property
    def only_direction(self) -> str | None:
        """The one direction that the entry trains, such as `de-en`, or None for both."""
        return self.direction and "-".join(self._among(self.direction.split("-")))

    @property
    def notes(self) -> CorpusNotes:
        return replace(super().notes, direction=self.only_direction, tagged=self.tagged)
