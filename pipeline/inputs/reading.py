"""The types that readers take and yield."""

import io
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from heapq import heappush
from itertools import chain, compress
from typing import IO, Any, NamedTuple

import pyarrow as pa

from cemat.common import storage
from cemat.common.errors import CematError
from cemat.common.lines import decompressed, explaining_read_errors
from cemat.pipeline.cleaning.settings import Limits
from cemat.pipeline.drops import DroppedRow, DroppedRowWriter, Drops
from cemat.pipeline.inputs.damage import Damage, judge_damage
from cemat.pipeline.inputs.signatures import FileKind, check_kind, first_bytes
from cemat.pipeline.store import once_per_worker
from cemat.schemas.manifest import Shard, Split
from cemat.schemas.pairs import Languages
from cemat.text.taught_languages import STOCK, Identifier, TaughtLanguage

# Any file may unpack to this much. The limit on expansion is for what goes beyond.
_ALLOWANCE = 2**26
_BUFFER = 2**18


# The ledger's language for what is dropped before its language is known.
UNDETERMINED = ("und",)


@dataclass(frozen=True, slots=True)
class BlockRun:
    """The blocks of one file that hold a part's lines.

    first: the number of the first block.
    skip: how many line ends in these blocks come before the part's first line.
    """

    first: int
    hashes: tuple[str, ...]
    skip: int


@dataclass(frozen=True, slots=True)
class SourcePart:
    """A run of the lines of a large source, which one worker reads.

    start, count: the number of lines before it and in it. The last part has no count.
    blocks: where its lines are in each file.
    head: for a later part of a source that may have a header, the part with its first lines.
        For a file of row groups, the part with its footer.
    """

    start: int
    count: int | None
    blocks: tuple[BlockRun, ...]
    head: "SourcePart | None" = None


class RowGroup(NamedTuple):
    """A run of a file's rows that can be read alone, and the span of bytes that holds it."""

    rows: int
    start: int
    end: int


@dataclass(frozen=True, slots=True)
class Source:
    """The files that one worker reads: one, or two in lockstep, perhaps with a file of links.

    languages: the files' languages in alphabetical order, or those to be taken from the files.
    immutable: the file never changes once published, so its address alone identifies it.
    entry: the index of its entry in the recipe.
    number: its index among that entry's sources with the same languages.
    part: the lines to read, if not all.
    shard: if the file is a shard, its record in its manifest.
    """

    paths: tuple[str, ...]
    languages: Languages
    immutable: bool = False
    entry: int = 0
    number: int = 0
    part: SourcePart | None = None
    shard: Shard | None = field(default=None, hash=False)

    @property
    def first_line(self) -> int:
        """The number of lines in its files before those to read."""
        return self.part.start if self.part else 0

    def path_of(self, side: int) -> str:
        """Return the file that holds one side of its rows."""
        return self.paths[side % len(self.paths)]


@dataclass(frozen=True, slots=True)
class Lessons:
    """What the sources that are read first teach those that wait for them, and the filters.

    languages: each taught language, with the name in the store of its `TaughtLanguage`.
    """

    languages: tuple[tuple[str, str], ...] = ()

    def identifier(self, assets: Callable[[str], bytes]) -> Identifier:
        """Load the language identifier, given a way to read the store."""
        return _identifier(self.languages, assets) if self.languages else STOCK


@once_per_worker(1)
def _identifier(models: tuple[tuple[str, str], ...], assets: Callable[[str], bytes]) -> Identifier:
    return Identifier({code: TaughtLanguage.from_bytes(assets(name)) for code, name in models})


NO_LESSONS = Lessons()


class Rows(NamedTuple):
    """A batch of consecutive rows of one pair or language.

    texts: a list of sentences for each side.
    lines: each row's line number.
    links: the links that came with the rows, each row's as i, j, i, j, …
    scores: the scores that came with the rows, each row's in the order of `given_scores`.
    carried: for the rows of earlier shards, the columns with their origin and their links.
    """

    languages: Languages
    texts: Sequence[Sequence[str]]
    lines: Sequence[int]
    document: int | None = None
    url: str | None = None
    links: Sequence[Sequence[int]] = ()
    scores: Sequence[Sequence[float]] = ()
    carried: pa.RecordBatch | None = None

    def select(self, chosen: slice | Sequence[bool]) -> "Rows":
        """Return a slice of the rows, or those that are marked True."""

        def of(values: Sequence[Any]) -> Sequence[Any]:
            return values[chosen] if isinstance(chosen, slice) else list(compress(values, chosen))

        if (carried := self.carried) is not None:
            carried = carried[chosen] if isinstance(chosen, slice) else carried.filter(chosen)
        return self._replace(
            texts=list(map(of, self.texts)),
            lines=of(self.lines),
            links=of(self.links),
            scores=of(self.scores),
            carried=carried,
        )


def first_rows(batches: Iterator[Rows], count: int) -> tuple[list[Rows], Iterator[Rows]]:
    """Return the first batches, which hold at least `count` rows if there are so many, and all."""
    sample = []
    for rows in batches:
        sample.append(rows)
        if (count := count - len(rows.lines)) <= 0:
            break
    return sample, chain(sample, batches)


class BrokenInputError(CematError):
    """The error for an input file that cannot be read. A crawl can do without a few such files."""


def check_expansion(path: str, unpacked: int, packed: int, expansion: int) -> None:
    """Refuse a file that unpacks to far more than text does."""
    if unpacked > _ALLOWANCE + expansion * packed:
        raise BrokenInputError(
            f"{path}: unpacks to over {expansion} times its size, and text to under 20. If the "
            "file is as it should be, raise `limits: {expansion: …}`."
        )


class DecompressedStream(io.RawIOBase):
    """A stream of a file's decompressed bytes, which refuses to expand far more than text does."""

    def __init__(self, file: IO[bytes], path: str, name: str, expansion: int) -> None:
        self._file, self._path, self._expansion = file, path, expansion
        self._stream, self._size = decompressed(file, name), 0
        self.tail = b""

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._size

    def readinto(self, buffer: Any) -> int:
        try:
            with explaining_read_errors(self._path):
                data = self._stream.read(len(buffer))
        except CematError as error:
            raise BrokenInputError(str(error)) from None
        self._size += len(data)
        check_expansion(self._path, self._size, self._file.tell(), self._expansion)
        buffer[: len(data)] = data
        self.tail = (self.tail + data[-4:])[-4:]
        return len(data)


@dataclass(slots=True)
class Reading:
    """The state of reading one source: its open files, and the drops and warnings so far.

    files: an open file for each of the source's paths.
    corpus, split: the name and the split of its entry.
    assets: returns the content of a file that `CorpusEntry.for_workers` added, given its name.
    lessons: what the sources that were read first taught, if this one waited for them.
    head: for a later part of a source, the reading of its first lines, where a header would be.
    every_drop: takes each dropped row, if the recipe keeps them all.
    gaps: if given, a heap that takes the line number of each dropped row.
    damage: for a part of a source, its damaged lines, which are judged with the other parts'.
    """

    source: Source
    corpus: str
    split: Split
    limits: Limits
    files: Sequence[IO[bytes]]
    assets: Callable[[str], bytes]
    lessons: Lessons = NO_LESSONS
    head: "Reading | None" = None
    every_drop: DroppedRowWriter | None = None
    gaps: list[int] | None = None
    drops: defaultdict[Languages, Drops] = field(default_factory=lambda: defaultdict(Drops))
    warnings: list[str] = field(default_factory=list)
    damage: list[Damage] = field(default_factory=list)
    is_unpacked: bool = False
    name: str = field(init=False)

    def __post_init__(self) -> None:
        self.name = storage.file_name(self.source.paths[0]).encode(errors="replace").decode()

    def content(self, side: int = 0) -> "io.BufferedReader[DecompressedStream]":
        """Open the decompressed bytes of one of the source's files."""
        path, file = self.source.paths[side], self.files[side]
        name = "" if self.is_unpacked else storage.file_name(path)
        content = DecompressedStream(file, path, name, self.limits.expansion)
        return io.BufferedReader(content, _BUFFER)

    def checked_content(self, side: int, declared: FileKind) -> IO[bytes]:
        """Open the `content` of a file, refusing it if it is of another kind than declared."""
        content = self.content(side)
        if not self.source.first_line:
            check_kind(first_bytes(content), declared, self.source.paths[side])
        return content

    def of_files(self, paths: Sequence[str], files: Sequence[IO[bytes]]) -> "Reading":
        """Return a reading of files that are unpacked already, which shares this one's counts."""
        source = replace(self.source, paths=tuple(paths))
        return replace(self, source=source, files=files, is_unpacked=True)

    def drop(
        self,
        languages: Languages,
        reason: str,
        texts: Sequence[str],
        line: int,
        url: str | None = None,
        scores: Mapping[str, float] | None = None,
    ) -> None:
        """Record one dropped row."""
        self.drops[languages].add(row := DroppedRow(reason, texts, self.name, line, url, scores))
        if self.every_drop:
            self.every_drop.add(languages, row)
        if self.gaps is not None:
            heappush(self.gaps, line)

    def report(self, damage: Damage) -> None:
        """Warn of damaged lines, or raise if they cannot be dropped. A part only notes them."""
        if self.source.part:
            self.damage.append(damage)
        elif damage.count:
            self.warnings.append(judge_damage(damage, self.source.path_of(damage.side), self.split))

    def drop_too_long(self, languages: Languages, line: int, side: int = 0) -> None:
        """Record an over-long line as dropped, and report the first such line."""
        if not self.drops[languages].counts["long_line"]:
            cause = f"is over {self.limits.line_characters:,} characters long"
            remedy = "Put one sentence on a line, or raise `limits: {line_characters: …}`."
            self.report(
                Damage(
                    reason="long_line", side=side, count=1, first=line, cause=cause, remedy=remedy
                )
            )
        self.drop(languages, "long_line", (), line)


def on_one_line(text: str) -> str:
    """Replace the line ends in a sentence with spaces, since no export could keep them."""
    return text.replace("\r\n", " ").replace("\n", " ")
