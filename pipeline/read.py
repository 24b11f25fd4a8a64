"""Reading a corpus's files in lockstep. Lines are paired first and cleaned after."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

from cemat.pipeline.plan import Source
from cemat.schemas.errors import CematError
from cemat.schemas.lines import UNDECODABLE, scan_lines, without_final_blanks

Row = tuple[str, ...]

# Past either limit, the file is taken to be in another encoding and not merely damaged.
_MAX_BROKEN_SHARE = 0.01
_MAX_BROKEN_IF_MOST = 20


@dataclass(slots=True)
class _File:
    path: Path
    source: Source
    lines: int = 0
    non_ascii: int = 0
    broken: int = 0
    first_broken: int = 0

    @property
    def remedy(self) -> str:
        return (
            f"Set `encoding:` on the corpus {self.source.corpus.name!r} to the file's real "
            "encoding (such as cp1252 or utf-16), or convert the file."
        )

    def __iter__(self) -> Iterator[str]:
        lines = scan_lines(self.path, self.source.corpus.encoding, self.remedy)
        for self.lines, line in enumerate(without_final_blanks(lines), 1):
            if not line.isascii():
                self.non_ascii += 1
                if UNDECODABLE in line:
                    self.broken += 1
                    self.first_broken = self.first_broken or self.lines
            yield line

    def check_encoding(self) -> str:
        """A warning about broken lines, or an error if they cannot just be dropped."""
        corpus = self.source.corpus
        cause = (
            f":{self.first_broken}: not valid {corpus.encoding}: {self.broken:,} of "
            f"{self.lines:,} lines cannot be decoded"
        )
        most = self.broken > max(_MAX_BROKEN_IF_MOST, self.non_ascii / 2)
        if most or self.broken > _MAX_BROKEN_SHARE * self.lines or corpus.split != "train":
            raise CematError(f"{self.path}{cause}. {self.remedy}")
        return f"{self.path.name}{cause}, and were dropped. To keep them: {self.remedy}"


def read_rows(source: Source, warnings: list[str]) -> Iterator[Row]:
    """One line of each file at a time. At the end, the files' faults are raised or noted."""
    files = [_File(path, source) for path in source.paths]
    for row in zip_longest(*files):
        if None not in row:
            yield row
    warnings += [file.check_encoding() for file in files if file.broken]
    if files[0].lines != files[-1].lines:
        counts = " but ".join(f"{file.path} has {file.lines:,} lines" for file in files)
        raise CematError(
            f"{counts} (blank lines at the end do not count). Line n of one side must "
            "translate line n of the other: fetch the files again or mend them. If a last "
            "sentence merely lacks its translation, delete it."
        )
