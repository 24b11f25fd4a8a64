"""The entries for files with a sentence on each line, and for test sets in SGML or XML."""

import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import ClassVar, Self

from cemat.common.errors import CematError
from cemat.common.settings import Settings
from cemat.pipeline.inputs.beside import ScoreFiles, with_links, with_scores
from cemat.pipeline.inputs.entry import Assets, BitextEntry, CorpusEntry, Encoding
from cemat.pipeline.inputs.lines import UnequalLinesError, read_in_lockstep
from cemat.pipeline.inputs.paths import Paths, files_by_language, find_files, pair_files, suffix_of
from cemat.pipeline.inputs.reading import Reading, Rows, Source
from cemat.pipeline.inputs.slips import where_files_part
from cemat.pipeline.inputs.test_sets import TEST_SET_SUFFIXES, read_test_set
from cemat.text.languages import canonical_code


def _is_sgml(paths: Sequence[str]) -> bool:
    found = [suffix_of(path) in TEST_SET_SUFFIXES for path in paths[:2]]
    if any(found) != all(found):
        raise CematError(
            f"only one of {' and '.join(paths)} is SGML or XML. Give both in one format."
        )
    return all(found)


def _read_text(reading: Reading, entry: CorpusEntry, encoding: str) -> Iterator[Rows]:
    if _is_sgml(reading.source.paths):
        return read_test_set(reading, encoding, list(map(entry.spelling, reading.source.languages)))
    return read_in_lockstep(reading, encoding)


def _check_same_order(sides: Mapping[str, Paths], scores: Paths, base: Path) -> None:
    """Refuse files of scores unless they are listed as the text's are, or match the same names."""
    code, text = next(iter(sides.items()))
    if len({len(paths) if isinstance(paths, tuple) else 1 for paths in (text, scores)}) > 1:
        raise CematError("give the files of `scores:` as the text's are: in a list, or by a glob.")
    pair_files({code: text, "scores": scores}, base)


def _by_code(entry: CorpusEntry, files: Mapping[str, Paths]) -> dict[str, Paths]:
    return dict(sorted(zip(entry.codes, files.values(), strict=True)))


@dataclass(frozen=True, kw_only=True)
class ParallelEntry(BitextEntry):
    """An entry of bitext, with separate files for each of its two languages.

    Line n of one side translates line n of the other.

    links: another aligner's links, as one file for each pair of files.
    scores: likewise, files of scores, each under a name of the user's choice.
    """

    parallel: dict[str, Paths]
    encoding: Encoding = "utf-8"
    links: Paths = ()
    scores: ScoreFiles = field(default_factory=dict)

    key: ClassVar[str] = "parallel"

    def __post_init__(self) -> None:
        if len(self.codes) != 2:
            raise CematError(
                f"`parallel:` takes two languages, and {self.name!r} has {len(self.codes)}. "
                "Write one entry per pair."
            )
        if self.links and self.stage != "tokenized":
            raise CematError(
                "`links:` counts the words that the other aligner saw. Give the files that it "
                "read, with `stage: tokenized`."
            )
        super().__post_init__()

    @property
    def asked(self) -> tuple[str, ...]:
        return tuple(self.parallel)

    @property
    def given_scores(self) -> ScoreFiles:
        return self.scores

    def find_sources(self, base: Path, warnings: list[str]) -> Iterable[Source]:
        pairs = pair_files(sides := _by_code(self, self.parallel), base)
        has_sgml = any(list(map(_is_sgml, pairs)))
        beside = [("scores", each.file) for each in self.scores.values()]
        for key, named in beside + [("links", self.links)] * bool(self.links):
            if len(found := find_files(named, base)) != len(pairs) or has_sgml:
                raise CematError(
                    f"{self.name!r} has {len(found)} file(s) of {key} for {len(pairs)} pair(s) of "
                    "files. Give one for each pair of plain text files, in the same order."
                )
            if key == "scores" and len(pairs) > 1:
                _check_same_order(sides, named, base)
            pairs = [(*paths, path) for paths, path in zip(pairs, found, strict=True)]
        return [Source(paths, tuple(sides)) for paths in pairs]

    def read(self, reading: Reading) -> Iterator[Rows]:
        rows = _read_text(reading, self, self.encoding)
        for file, score in enumerate(self.scores.values(), 2):
            rows = with_scores(rows, reading, file, score)
        has_links = len(reading.files) > 2 + len(self.scores)
        try:
            yield from with_links(rows, reading, self.codes) if has_links else rows
        except UnequalLinesError as error:
            advice = where_files_part(reading, self.encoding), self._how_to_align(reading.source)
            raise CematError(" ".join(filter(None, (str(error), *advice)))) from None

    def _how_to_align(self, source: Source) -> str:
        first, second = map(self.spelling, source.languages)
        return (
            f"To have the lines aligned, run `cemat pair {shlex.join(source.paths[:2])} -s {first} "
            f"-t {second} --presplit --out pairs.jsonl`, or in a recipe write `documents:` for "
            "`parallel:`, with `presplit: true`. If the lines are paragraphs, leave presplit out."
        )

    def line_encoding(self, source: Source) -> str | None:
        return None if len(source.paths) > 2 or _is_sgml(source.paths) else self.encoding

    def for_workers(self, assets: Assets) -> Self:
        scores = {name: replace(each, file=()) for name, each in self.scores.items()}
        return replace(self, parallel=dict.fromkeys(self.asked, ()), links=(), scores=scores)


@dataclass(frozen=True, kw_only=True)
class MonolingualEntry(CorpusEntry):
    """An entry of monolingual text, in which each language's files make a corpus of their own."""

    monolingual: dict[str, Paths]
    encoding: Encoding = "utf-8"

    key: ClassVar[str] = "monolingual"
    is_by_language: ClassVar[bool] = True

    def __post_init__(self) -> None:
        self.names(self.monolingual)
        super().__post_init__()

    @property
    def asked(self) -> tuple[str, ...]:
        return tuple(self.monolingual)

    def find_sources(self, base: Path, warnings: list[str]) -> Iterable[Source]:
        found = files_by_language(_by_code(self, self.monolingual), base)
        return [Source((path,), (code,)) for code, path in found]

    def read(self, reading: Reading) -> Iterator[Rows]:
        return _read_text(reading, self, self.encoding)

    def line_encoding(self, source: Source) -> str | None:
        return None if _is_sgml(source.paths) else self.encoding

    def for_workers(self, assets: Assets) -> Self:
        return replace(self, monolingual=dict.fromkeys(self.asked, ()))


@dataclass(frozen=True, kw_only=True, slots=True)
class PairedFiles(Settings):
    """The source and target files of a task within one language."""

    language: str
    source: Paths
    target: Paths

    def __post_init__(self) -> None:
        canonical_code(self.language)


@dataclass(frozen=True, kw_only=True)
class PairedEntry(CorpusEntry):
    """An entry for a task within one language, such as summarization or dialogue.

    Line n of the target is the summary of, or the reply to, line n of the source.
    """

    paired: PairedFiles
    encoding: Encoding = "utf-8"

    key: ClassVar[str] = "paired"

    @property
    def asked(self) -> tuple[str, ...]:
        return (self.paired.language,)

    def find_sources(self, base: Path, warnings: list[str]) -> Iterable[Source]:
        (code,) = self.codes
        sides = {"source": self.paired.source, "target": self.paired.target}
        return [Source(paths, (code, code)) for paths in pair_files(sides, base)]

    def read(self, reading: Reading) -> Iterator[Rows]:
        return read_in_lockstep(reading, self.encoding)

    def for_workers(self, assets: Assets) -> Self:
        return replace(self, paired=replace(self.paired, source=(), target=()))

    def line_encoding(self, source: Source) -> str | None:
        return self.encoding
