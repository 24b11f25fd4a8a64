"""The entry and the reader for the Moses files of OPUS: a zip with a text file for each side."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import ClassVar

from cemat.common.errors import CematError
from cemat.pipeline.inputs.archives import opened_zip
from cemat.pipeline.inputs.beside import ScoreFiles, with_scores
from cemat.pipeline.inputs.entry import Encoding
from cemat.pipeline.inputs.labels import fields_naming
from cemat.pipeline.inputs.lines import read_in_lockstep
from cemat.pipeline.inputs.paths import Paths
from cemat.pipeline.inputs.reading import Reading, Rows
from cemat.pipeline.inputs.records import RecordsEntry
from cemat.pipeline.inputs.signatures import FileKind


@dataclass(frozen=True, kw_only=True)
class OpusEntry(RecordsEntry):
    """An entry of zip archives with files such as `Corpus.de-en.de` and `Corpus.de-en.en`.

    scores: further files of the archive that hold scores, each under a name of the user's choice.
    """

    opus: Paths
    encoding: Encoding = "utf-8"
    scores: ScoreFiles = field(default_factory=dict)

    key: ClassVar[str] = "opus"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.scores and len(self.codes) != 2:
            raise CematError("`scores:` in an `opus:` entry needs both of its `languages:`.")

    @property
    def given_scores(self) -> ScoreFiles:
        return self.scores

    def read(self, reading: Reading) -> Iterator[Rows]:
        path, asked = reading.source.paths[0], [self.asked[place] for place in self.order]
        with opened_zip(reading, FileKind.ZIP) as (archive, _), ExitStack() as stack:
            names = [find_member(archive.namelist(), language, path) for language in asked]
            if len(set(names)) < len(names):
                raise CematError(f"{path} has only {names[0]} for both sides. Check `languages:`.")
            names += [_ending_in(archive.namelist(), s.file, path) for s in self.scores.values()]
            files = [stack.enter_context(archive.open(name)) for name in names]
            members = reading.of_files([f"{path}/{name}" for name in names], files)
            rows = read_in_lockstep(members, self.encoding)
            for file, score in enumerate(self.scores.values(), len(asked)):
                rows = with_scores(rows, members, file, score)
            yield from rows


def _ending_in(names: Sequence[str], suffix: Paths, path: str) -> str:
    """Return the one file of an archive whose name ends so."""
    shown = [name for name in names if not PurePosixPath(name).name.startswith(".")]
    if len(found := [name for name in shown if name.endswith(suffix)]) != 1:
        raise CematError(
            f"{path} has {len(found)} files that end in {suffix!r}, among: {', '.join(shown[:8])}. "
            "Check `scores:`."
        )
    return found[0]


def find_member(names: Sequence[str], language: str, path: str) -> str:
    """Return the one file of an archive whose suffix names a language."""
    files = [PurePosixPath(name) for name in names if not name.endswith("/")]
    # macOS adds a hidden twin of each file.
    files = [file for file in files if not file.name.startswith(".")]
    found = fields_naming(language, [file.suffix[1:] for file in files])
    if len(found) != 1:
        listed = ", ".join(str(files[place]) for place in (found or range(len(files)))[:8])
        raise CematError(
            f"{path} has {len(found)} files whose suffix is {language!r}, among: {listed}. Check "
            "`languages:`, or unpack it and list its files under `parallel:`."
        )
    return str(files[found[0]])
