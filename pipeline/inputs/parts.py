"""Cutting large files into parts that many workers can read.

Line n of one side must meet line n of the other, so each file's lines are counted first.
"""

import codecs
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, groupby, pairwise
from typing import Any

import numpy as np

from cemat.common import storage, streams
from cemat.common.lines import without_compression
from cemat.pipeline.inputs.entry import CorpusEntry
from cemat.pipeline.inputs.layout import LEADING_ROWS
from cemat.pipeline.inputs.reading import BlockRun, Source, SourcePart
from cemat.pipeline.inputs.slips import window_lines

# The size of a part, and of a range whose lines one task counts.
PART_BLOCKS = 64
_HEAD_LINES = LEADING_ROWS
_TAIL_BYTES = 2**12
# In these, a reader that starts at any byte is right from the next line on.
_SPLITTABLE_ENCODINGS = "ascii", "cp125", "iso8859", "utf-8"


@dataclass(frozen=True, slots=True)
class ByteRange:
    """Up to `PART_BLOCKS` blocks of one of a source's files.

    size, version: the file's, as it was found. By a version, the counts can be reused.
    """

    source: Source
    side: int
    first: int
    count: int
    size: int
    version: str | None


@dataclass(frozen=True, slots=True)
class LineIndex:
    """The hash of each block of a range, and the number of line ends in it.

    text_lines: how many lines from the range's start reach up to its last text, if it has any.
    """

    hashes: tuple[str, ...]
    line_ends: tuple[int, ...]
    text_lines: int


def is_splittable(source: Source, entry: CorpusEntry) -> bool:
    """Say whether a source is of lines or row groups, in files that can be read from any byte."""
    encoding = entry.line_encoding(source)
    has_lines = encoding and codecs.lookup(encoding).name.startswith(_SPLITTABLE_ENCODINGS)
    is_open = all(without_compression(p) == p and not storage.is_web(p) for p in source.paths)
    return is_open and bool(has_lines or entry.has_row_groups)


def byte_ranges(source: Source, entry: CorpusEntry) -> list[ByteRange]:
    """List the ranges of a source's files, or none if it is not worth splitting."""
    files = [storage.describe(path) for path in source.paths if is_splittable(source, entry)]
    counts = [-(-file["size"] // streams.BLOCK_BYTES) for file in files]
    if max(counts, default=0) <= PART_BLOCKS or not all(counts):
        return []
    return [
        ByteRange(source, side, first, min(PART_BLOCKS, count - first), *_state(file))
        for side, (file, count) in enumerate(zip(files, counts, strict=True))
        for first in range(0, count, PART_BLOCKS)
    ]


def _state(details: dict[str, Any]) -> tuple[int, str | None]:
    """Return a file's size, and its version if it is in a bucket."""
    version = storage.version_of(details)
    return details["size"], str(version) if version else None


def line_index(span: ByteRange, encoding: str) -> LineIndex:
    """Hash a range's blocks, and count their lines."""
    path = span.source.paths[span.side]
    hashes, ends, text_lines = [], list[int](), 0
    for block in streams.blocks(path, span.first, span.count):
        hashes.append(streams.block_hash(block))
        ends.append(block.count(b"\n"))
        if (after := _ends_after_text(block, encoding)) is not None:
            text_lines = sum(ends) - after + 1
    if _state(storage.describe(path)) != (span.size, span.version):
        raise streams.changed_error(path)
    return LineIndex(tuple(hashes), tuple(ends), text_lines)


def _ends_after_text(block: bytes, encoding: str) -> int | None:
    """Count the line ends after a block's last text, or return None if it has no text."""
    for tail in (block[-_TAIL_BYTES:], block):
        # A character that is cut at either end may be a space.
        text = tail.decode(encoding, "replace").strip("\ufffd")
        if end := len(text.rstrip()):
            return text.count("\n", end)
    return None


def parts_of(
    indexed: Iterable[tuple[ByteRange, LineIndex]], entry: CorpusEntry, section: int | None
) -> Iterator[Source]:
    """Yield the parts of a source, given all its ranges. Each but the last is whole sections."""
    ranges = sorted(indexed, key=lambda item: item[0].first)
    source = ranges[0][0].source
    files = [
        _FileIndex([index for span, index in ranges if span.side == side])
        for side in range(len(source.paths))
    ]
    if entry.has_row_groups:
        yield from _by_row_group(source, entry, ranges[0][0].size, files[0].hashes)
        return
    assert section
    total = min(file.lines for file in files)
    lines = total * PART_BLOCKS // max(len(file.hashes) for file in files)
    unit = window_lines(section) if entry.mends_slips else section
    size = unit * max(1, lines // unit)
    # The last part takes the rest, and with it all the blank lines at the end.
    starts = range(0, max(1, total - size // 2), size)
    head = None
    if entry.has_header:
        head = SourcePart(0, _HEAD_LINES, tuple(f.blocks(0, _HEAD_LINES) for f in files))
    for start, end in pairwise([*starts, None]):
        assert start is not None
        blocks = tuple(file.blocks(start, end) for file in files)
        part = SourcePart(start, end and end - start, blocks, head if start else None)
        yield replace(source, part=part)


def _by_row_group(
    source: Source, entry: CorpusEntry, size: int, hashes: tuple[str, ...]
) -> Iterator[Source]:
    """Yield the parts of a file of row groups. Each has those that begin in one range of bytes."""

    def blocks(start: int, end: int) -> tuple[BlockRun]:
        first = start // streams.BLOCK_BYTES
        return (BlockRun(first, hashes[first : -(-end // streams.BLOCK_BYTES)], 0),)

    groups, footer = entry.row_groups(source.paths[0], size)
    head, before = SourcePart(0, 0, blocks(footer, size)), 0
    filled = (group for group in groups if group.rows)
    for _, run in groupby(filled, lambda g: g.start // (PART_BLOCKS * streams.BLOCK_BYTES)):
        rows, starts, ends = zip(*run, strict=True)
        yield replace(
            source, part=SourcePart(before, sum(rows), blocks(min(starts), max(ends)), head)
        )
        before += sum(rows)


class _FileIndex:
    """The blocks of a whole file, and the lines in them.

    lines: their number, without the blank ones at the end.
    """

    def __init__(self, ranges: list[LineIndex]) -> None:
        self.hashes = tuple(chain.from_iterable(index.hashes for index in ranges))
        self._ends = np.cumsum([0, *chain.from_iterable(index.line_ends for index in ranges)])
        self.lines = before = 0
        for index in ranges:
            self.lines = before + index.text_lines if index.text_lines else self.lines
            before += sum(index.line_ends)

    def blocks(self, start: int, end: int | None) -> BlockRun:
        """Find the blocks with the lines from `start` up to `end`, and the line end before them."""
        first = max(0, int(self._ends.searchsorted(start)) - 1)
        stop = None if end is None else int(self._ends.searchsorted(end))
        return BlockRun(first, self.hashes[first:stop], start - int(self._ends[first]))
