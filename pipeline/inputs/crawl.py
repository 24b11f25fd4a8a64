"""The entry for Common Crawl: WET or WARC files, or a list of them."""

import hashlib
import io
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field

from cemat.common import storage
from cemat.common.errors import CematError, require_extra
from cemat.common.lines import read_stream
from cemat.common.settings import Count, Proportion
from cemat.common.streams import read_intact
from cemat.pipeline.inputs.blocklist import parse_blocklist
from cemat.pipeline.inputs.entry import MIN_PAIR_SCORE, Assets, Budget, CorpusEntry, Match, Pairing
from cemat.pipeline.inputs.paths import Paths, find_files, locate, suffix_of
from cemat.pipeline.inputs.reading import Reading, Rows, Source
from cemat.pipeline.inputs.warc import read_warc
from cemat.pipeline.store import once_per_worker
from cemat.schemas.pairs import Languages, base_language
from cemat.text.language_id import check_identifiable
from cemat.text.well_known import IN_HEADERS

_CRAWL_FOLDER = "/crawl-data/"


@dataclass(frozen=True, kw_only=True)
class CrawlEntry(CorpusEntry):
    """An entry of crawled web pages, from which the sentences in `languages` are kept.

    files, seed: read only this many files, chosen at random with this seed.
    root: what the paths in a `.paths` list are relative to.
    trust_header: skip a page that the crawl labels with none of `languages`.
    retries: how often to ask again, a second apart, when the server is busy or limits the rate.
    match: also make pairs of a site's pages, matched by their addresses, or by content too.
    min_score: the least probability of being exactly right at which such a pair is kept.
    """

    crawl: Paths
    stage: Literal["raw"] = "raw"
    languages: tuple[str, ...] = ()
    files: Count | None = None
    seed: int = 1
    root: str | None = None
    blocklist: str | None = None
    trust_header: bool = False
    max_bad_files: Proportion = 0.01
    retries: Annotated[int, Field(ge=0)] = 1_000
    match: Match | None = None
    min_score: Proportion = MIN_PAIR_SCORE

    key: ClassVar[str] = "crawl"
    is_by_language: ClassVar[bool] = True
    is_crawl: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if not self.codes:
            raise CematError(f"say what to take from {self.name!r}, as in `languages: [en, de]`.")
        if self.match and len(self.codes) < 2:
            raise CematError(f"`match:` pairs pages in two languages, and {self.name!r} has one.")
        super().__post_init__()

    @property
    def asked(self) -> tuple[str, ...]:
        return self.languages

    @property
    def budget(self) -> Budget:
        return replace(super().budget, max_bad_files=self.max_bad_files, retries=self.retries)

    @property
    def pairing(self) -> Pairing | None:
        return Pairing(self.match == "content", self.min_score) if self.match else None

    def find_sources(self, base: Path, warnings: list[str]) -> Iterable[Source]:
        require_extra("crawl")
        languages = tuple(sorted(self.codes))
        # A language can be taught, but not a variant of one.
        if variants := [code for code in languages if code != base_language(code)]:
            check_identifiable(variants)
        is_listed: dict[str, bool] = {}
        for path in find_files(self.crawl, base):
            if suffix_of(path) == "paths":
                root = locate(self.root, base) if self.root else _root_of(path)
                is_listed |= dict.fromkeys(_listed_paths(path, root), True)
            else:
                is_listed[path] = False
        chosen = seeded_slice(list(is_listed), self.files, self.seed) if self.files else is_listed
        return [Source((path,), languages, is_listed[path]) for path in chosen]

    def read(self, reading: Reading) -> Iterator[Rows]:
        blocked = _domains(self.blocklist, reading.assets) if self.blocklist else frozenset()
        # No header names a language that the crawl's own identifier lacks.
        can_trust = IN_HEADERS.issuperset(reading.source.languages)
        return read_warc(reading, blocked, self.trust_header and can_trust)

    def for_workers(self, assets: Assets) -> Self:
        """Leave out the choice of files and the budget, and send the blocklist as an asset."""
        domains = self.blocklist and "\n".join(parse_blocklist(*assets.lines(self.blocklist)))
        return type(self)(
            name=self.name,
            split=self.split,
            held_out=self.held_out,
            crawl=(),
            languages=tuple(sorted(self.codes)),
            blocklist=domains and assets.add(domains.encode()),
            trust_header=self.trust_header,
        )

    def expected_languages(self, source: Source) -> list[Languages]:
        return [(language,) for language in source.languages]


def _root_of(listing: str) -> str:
    """Return the folder that a list's paths are relative to.

    For Common Crawl's lists that is the folder that holds `crawl-data`; for others, their own.
    """
    return listing.rpartition(_CRAWL_FOLDER if _CRAWL_FOLDER in listing else "/")[0]


def _listed_paths(listing: str, root: str) -> list[str]:
    """Read a `.paths` list and return its files under `root`, refusing any that lead out of it."""
    file = io.BytesIO(read_intact(listing))
    names = [line.strip() for line in read_stream(file, listing, storage.file_name(listing))]
    for number, name in enumerate(names, 1):
        if storage.is_url(name) or re.search(r"(^|/)\.\.(/|$)", name):
            raise CematError(
                f"{listing}:{number}: {name!r} leads out of {root}. List paths below one place, "
                "and name that place with `root:`."
            )
    if not any(names):
        raise CematError(f"{listing} lists no files. Fetch it again.")
    return [storage.join(root, name.lstrip("/")) for name in names if name]


def seeded_slice(paths: list[str], count: int, seed: int) -> list[str]:
    """Choose `count` of the files at random, by their names and the seed.

    A larger slice begins with the smaller one, and every mirror gives the same slice.
    """

    def rank(path: str) -> bytes:
        return hashlib.sha256(ascii((seed, storage.file_name(path))).encode()).digest()

    return sorted(paths, key=rank)[:count]


@once_per_worker(1)
def _domains(blocklist: str, assets: Callable[[str], bytes]) -> frozenset[str]:
    return frozenset(assets(blocklist).decode().split())
