"""`manifest.json`: the list of a finished job's files, its settings and its ledger of drops."""

import os
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from itertools import chain
from pathlib import Path, PurePath
from typing import Annotated, Any, Literal, Self

from pydantic import Field

from cemat.common.errors import CematError
from cemat.common.files import fingerprint_items, json_bytes, parse_json
from cemat.common.secrets import without_secrets
from cemat.common.settings import parse
from cemat.schemas.pairs import pair_name

# Version 1 has no `bad_files`, and no file of dropped samples. Versions 1 and 2 have no `entries`,
# `links`, `copies`, `direction` or `tagged`. Versions up to 3 have no `weight`, `licences`, `stage`
# or `taken_from`.
FORMAT_VERSION = 4
MANIFEST_FILE = "manifest.json"
DROPPED_FILE = "dropped.jsonl"
# The folder of the assets that hold every dropped row. They may be many, and training needs none.
DROPPED_ROWS = "dropped/"
# The start of the name of each induced dictionary.
INDUCED = "induced."
# The end of the name of what is held out of a corpus.
HELD_OUT = "-held-out"
Split = Literal["train", "valid", "test"]
TextStage = Literal["raw", "tokenized", "bpe"]


def check_inside(path: str) -> None:
    """Refuse a path from a manifest that leads out of the folder of shards."""
    if os.path.isabs(path) or (".." in path and ".." in PurePath(path).parts):
        raise CematError(f"{path!r} leads out of the folder. Prepare the shards again.")


@dataclass(frozen=True, kw_only=True, slots=True)
class SideCounts:
    """The totals of one side of a shard: words, subwords, `<unk>` subwords and linked words."""

    words: int
    subwords: int
    unknown: int
    linked_words: int


@dataclass(frozen=True, kw_only=True, slots=True)
class Shard:
    """The manifest's record of one shard file.

    links: the number of links, by origin.
    copies: the checksums, by path, of files with the same rows in other formats.
    """

    path: str
    rows: int
    sha256: str
    sides: tuple[SideCounts, ...]
    links: dict[str, int] = field(default_factory=dict)
    copies: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_inside(self.path)
        for path in self.copies:
            check_inside(path)

    @property
    def files(self) -> dict[str, str]:
        """The checksums of the shard and of its copies, by path."""
        return {self.path: self.sha256} | self.copies


@dataclass(frozen=True, kw_only=True, slots=True)
class Corpus:
    """One corpus's shards, in input order, and its counts of rows read and dropped.

    languages: one for monolingual text; the same one twice for a task within a language.
    read: the rows of its shards plus all that were dropped.
    direction: the only direction that it trains, if it is limited to one.
    tagged: whether its source is marked as back-translated.
    weight: how many rows each of its rows counts for, when training draws them.
    stage: how far its text was processed before it was read, if that is recorded.
    taken_from: the fingerprint of the shards that its rows were read from, if they were.
    """

    name: str
    split: Split
    languages: tuple[str, ...]
    read: int
    dropped: dict[str, int]
    shards: tuple[Shard, ...]
    direction: str | None = None
    tagged: bool = False
    weight: Annotated[float, Field(gt=0, allow_inf_nan=False)] = 1.0
    licences: tuple[str, ...] = ()
    stage: TextStage | None = None
    taken_from: str | None = None

    @property
    def pair(self) -> str:
        return pair_name(self.languages)

    @property
    def kept(self) -> int:
        return sum(shard.rows for shard in self.shards)

    def subwords(self, *sides: int) -> int:
        """Count the subwords of some sides, or by default of all."""
        numbers = sides or range(len(self.languages))
        return sum(shard.sides[side].subwords for shard in self.shards for side in numbers)


@dataclass(frozen=True, kw_only=True, slots=True)
class Manifest:
    """The content of `manifest.json`, which describes a finished folder of shards.

    vocabulary: the fingerprint of the vocabulary and the subword model.
    assets: the checksum of each asset, by its file name.
    entries: for each pair that has dictionary entries to link by, their number by origin.
    """

    written_by: str
    vocabulary: str
    block_rows: int
    keep_text: bool
    settings: dict[str, dict[str, bool | int | float | str | None]]
    assets: dict[str, str]
    corpora: tuple[Corpus, ...]
    warnings: tuple[str, ...]
    bad_files: tuple[str, ...] = ()
    entries: dict[str, dict[str, int]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in self.assets:
            check_inside(name)
        for name in ("settings", "warnings", "bad_files"):
            object.__setattr__(self, name, without_secrets(getattr(self, name)))

    @classmethod
    def load(cls, folder: Path) -> Self:
        path = folder / MANIFEST_FILE
        if not path.is_file():
            raise CematError(
                f"{folder} holds no finished shards: there is no {MANIFEST_FILE}. "
                "Check the path, or run `cemat prepare` to its end."
            )
        return cls.from_bytes(path.read_bytes(), path)

    @classmethod
    def from_bytes(cls, data: bytes, path: Path | str) -> Self:
        return parse(cls, parse_json(data, path, FORMAT_VERSION), path)

    def to_bytes(self) -> bytes:
        return json_bytes(FORMAT_VERSION, asdict(self))

    @property
    def small_assets(self) -> dict[str, str]:
        """The `assets` but for those that hold every dropped row."""
        return {n: sha for n, sha in self.assets.items() if not n.startswith(DROPPED_ROWS)}

    @property
    def checksums(self) -> dict[str, str]:
        """The checksum of every asset and shard, by its path inside the folder."""
        found = dict(self.assets)
        for corpus in self.corpora:
            for shard in corpus.shards:
                found[shard.path] = shard.sha256
                if shard.copies:
                    found |= shard.copies
        return found

    @property
    def fingerprint(self) -> str:
        """A digest of the files' checksums and of the corpora's directions, tagging and weights."""
        directed = [(c.name, c.direction, c.tagged) for c in self.corpora if c.direction]
        weighted = [(c.name, c.pair, c.weight) for c in self.corpora if c.weight != 1]
        return fingerprint_items(chain(self.checksums.items(), directed, weighted))


def corpora_by_licence(corpora: Iterable[Corpus]) -> dict[str, list[str]]:
    """Return each licence of the corpora that have rows, with the names of those under it."""
    names: dict[str, dict[str, None]] = {}
    for corpus in corpora:
        for licence in corpus.licences if corpus.shards else ():
            names.setdefault(licence, {})[corpus.name] = None
    return {licence: list(listed) for licence, listed in names.items()}


def as_shown(dropped_row: dict[str, Any], keep_text: bool) -> dict[str, Any]:
    """Return a dropped row's record, without its text if the shards keep none."""
    return dropped_row if keep_text else dropped_row | {"text": []}


def add_counts(counts: Iterable[dict[str, int]]) -> dict[str, int]:
    """Add up dictionaries of counts, key by key, into one that is sorted by key."""
    total: dict[str, int] = {}
    for count in counts:
        for key, number in count.items():
            total[key] = total.get(key, 0) + number
    return dict(sorted(total.items()))
