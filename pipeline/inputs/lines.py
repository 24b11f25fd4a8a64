"""Reading text files in lockstep. Lines are paired first and cleaned afterwards.

One worker reads the whole of even a huge compressed file, so lines are handled many at a time.
"""

from collections.abc import Iterator
from heapq import heappush
from itertools import chain, groupby, islice, repeat

from cemat.common.errors import CematError
from cemat.common.lines import UNDECODABLE, check_first_line, check_line_ends, text_stream
from cemat.pipeline.inputs.damage import Damage
from cemat.pipeline.inputs.reading import Reading, Rows, SourcePart
from cemat.pipeline.inputs.signatures import FileKind
from cemat.schemas.pairs import Languages

# Stands for a line that is past the limit. No decoder yields a lone surrogate.
_TOO_LONG = "\udcfe"
_CHUNK_CHARACTERS = 2**16
_BATCH_LINES = 256


class UnequalLinesError(CematError):
    """The error for two sides that do not have as many lines."""


class _File:
    """One side's text file, read in batches of lines while its undecodable lines are counted."""

    def __init__(self, reading: Reading, side: int, encoding: str, kind: FileKind) -> None:
        self.path, self._side, self._encoding = reading.source.paths[side], side, encoding
        self._text = text_stream(reading.checked_content(side, kind), self._encoding)
        self._limit = reading.limits.line_characters
        self._source = reading.source
        self._lines = _lines_of(reading.source.part, side, self._chunks())
        self.lines = reading.source.first_line
        self._passed = self.lines - (part.blocks[side].skip if (part := self._source.part) else 0)
        self.non_ascii = self.broken = self.first_broken = self.every_line = 0
        self.remedy = (
            f"Set `encoding:` on the corpus {reading.corpus!r} to the file's real encoding "
            "(such as cp1252 or utf-16; on a command, --read-as 'encoding: cp1252'), or convert "
            "the file."
        )

    def _read(self) -> str:
        try:
            return self._text.read(_CHUNK_CHARACTERS)
        except UnicodeError as error:
            cause = f"not {self._encoding} ({error})"
            raise CematError(f"{self.path}:1: {cause}. {self.remedy}") from None

    def _chunks(self) -> Iterator[list[str]]:
        """Yield lists of lines, without their line ends.

        Once a line is past the limit, no more of it is held in memory.
        """
        chunk, rest = self._read().removeprefix("\ufeff"), ""
        if not self._source.first_line:
            first = chunk[: chunk.find("\n") + 1] or chunk
            check_first_line(first, self.path, self._encoding, self.remedy)
        while chunk:
            lines = chunk.split("\n")
            lines[0] = rest if len(rest) > self._limit + 1 else rest + lines[0]
            rest = lines.pop()
            yield self._finished(lines, "\r" in chunk)
            chunk = self._read()
        last = self._finished([rest], True)
        self.every_line = self._passed - (not rest)
        yield last

    def _finished(self, lines: list[str], has_cr: bool) -> list[str]:
        """Strip carriage returns, and replace each line past the limit with `_TOO_LONG`."""
        if has_cr or (lines and "\r" in lines[0]):
            lines = [line.rstrip("\r") for line in lines]
            check_line_ends(lines, self._passed + 1, self.path)
        self._passed += len(lines)
        if max(map(len, lines), default=0) > self._limit:
            return [_TOO_LONG if len(line) > self._limit else line for line in lines]
        return lines

    def batch(self) -> tuple[list[str], bool]:
        """Return the next lines, and whether any of them is undecodable or too long."""
        lines = list(islice(self._lines, _BATCH_LINES))
        text = "".join(lines)
        self.non_ascii += len(lines) - sum(map(str.isascii, lines))
        if is_broken := UNDECODABLE in text:
            broken = [i for i, line in enumerate(lines, self.lines + 1) if UNDECODABLE in line]
            self.broken += len(broken)
            self.first_broken = self.first_broken or broken[0]
        self.lines += len(lines)
        return lines, is_broken or _TOO_LONG in text

    def damage(self) -> Damage:
        """Describe the undecodable lines among those that were read."""
        return Damage(
            reason="encoding",
            side=self._side,
            count=self.broken,
            first=self.first_broken,
            cause=f"not valid {self._encoding}",
            remedy=self.remedy,
            lines=self.lines,
            non_ascii=self.non_ascii,
        )


def _lines_of(part: SourcePart | None, side: int, chunks: Iterator[list[str]]) -> Iterator[str]:
    """Yield the lines of a whole file, or those of a part from the blocks that hold it."""
    skip = part.blocks[side].skip if part else 0
    if part and part.count is not None:
        return islice(chain.from_iterable(chunks), skip, skip + part.count)
    return islice(chain.from_iterable(_without_final_blanks(chunks)), skip, None)


def _without_final_blanks(chunks: Iterator[list[str]]) -> Iterator[Iterator[str]]:
    """Yield the lines in runs, leaving out the blank lines at the end of the file.

    Blank lines are held back until text follows them.
    """
    waiting: list[Iterator[str]] = []
    for lines in chunks:
        end = len(lines)
        while end and not lines[end - 1].strip():
            end -= 1
        if end:
            yield from waiting
            yield iter(lines[:end])
            waiting = []
        waiting += [repeat(blank, len(list(run))) for blank, run in groupby(lines[end:])]


def read_in_lockstep(
    reading: Reading,
    encoding: str,
    languages: Languages | None = None,
    kind: FileKind = FileKind.TEXT,
) -> Iterator[Rows]:
    """Yield rows that pair line n of each of a source's one or two text files.

    Undecodable lines and unequal line counts are reported once the files have been read.

    languages: what the ledger calls the rows, if not the source's own languages.
    kind: what the files are declared to be.
    """
    languages = languages or reading.source.languages
    files = [_File(reading, side, encoding, kind) for side in range(len(reading.files[:2]))]
    while True:
        first = files[0].lines + 1
        sides, faults = zip(*(file.batch() for file in files), strict=True)
        if not any(sides):
            break
        if common := min(map(len, sides)):
            rows = Rows(languages, [side[:common] for side in sides], range(first, first + common))
            yield _without_faults(rows, reading) if any(faults) else rows
    for file in files:
        reading.report(file.damage())
    if reading.gaps is not None:
        for final_blank in range(files[0].lines, max(file.every_line for file in files)):
            heappush(reading.gaps, final_blank + 1)
    if files[0].lines != files[-1].lines:
        counts = " but ".join(f"{file.path} has {file.lines:,} lines" for file in files)
        raise UnequalLinesError(
            f"{counts} (blank lines at the end do not count). Line n of one side must "
            "translate line n of the other: fetch the files again or mend them. If a last "
            "sentence merely lacks its translation, delete it."
        )


def _without_faults(rows: Rows, reading: Reading) -> Rows:
    """Drop the rows that are too long or undecodable, and return the others."""
    kept = []
    for i, (line, *texts) in enumerate(zip(rows.lines, *rows.texts, strict=True)):
        if _TOO_LONG in texts:
            reading.drop_too_long(rows.languages, line, texts.index(_TOO_LONG))
        elif any(UNDECODABLE in text for text in texts):
            reading.drop(rows.languages, "encoding", texts, line)
        else:
            kept.append(i)
    sides = [[side[i] for i in kept] for side in rows.texts]
    return Rows(rows.languages, sides, [rows.lines[i] for i in kept])


def numbered_lines(
    reading: Reading, encoding: str, kind: FileKind = FileKind.TEXT
) -> Iterator[tuple[int, str]]:
    """Yield the number and the text of each line of a one-file source."""
    for rows in read_in_lockstep(reading, encoding, kind=kind):
        yield from zip(rows.lines, rows.texts[0], strict=True)
