"""Blocks of lines in the work folder: cutting files into them, and tokenizing them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa

from cemat.pipeline.plan import CorpusPlan, Job, Source
from cemat.pipeline.read import Row, read_rows
from cemat.pipeline.text.tokenizer import load_tokenizer, split_tokenized
from cemat.pipeline.text.words import Words
from cemat.schemas.files import atomic
from cemat.schemas.lines import UNDECODABLE
from cemat.schemas.rows import SIDES

# Keeps a block of very long lines well inside Arrow's 32-bit offsets.
_MAX_BLOCK_CHARACTERS = 2**25


@dataclass(frozen=True, slots=True)
class Block:
    """Where some consecutive lines came from. The lines themselves are in files."""

    corpus: CorpusPlan
    file: str
    place: tuple[int, int]
    first_line: int
    lines: int
    warnings: tuple[str, ...] = ()

    @property
    def path(self) -> str:
        return f"{self.corpus.stem}-{self.place[0]:05d}-{self.place[1]:05d}.arrow"

    def text_path(self, job: Job) -> Path:
        return job.work / "text" / self.path

    def words_path(self, job: Job) -> Path:
        return job.work / "words" / self.path


def write_table(path: Path, table: pa.Table, codec: str = "lz4", rows: int | None = None) -> None:
    options = pa.ipc.IpcWriteOptions(compression=codec, use_threads=False)
    with (
        atomic(path) as partial,
        pa.ipc.new_file(str(partial), table.schema, options=options) as writer,
    ):
        writer.write_table(table.combine_chunks(), max_chunksize=rows)


def read_table(path: Path) -> pa.Table:
    options = pa.ipc.IpcReadOptions(use_threads=False)
    return pa.ipc.open_file(path.read_bytes(), options=options).read_all()


def cut_source(source: Source, job: Job) -> list[Block]:
    """Write a source's lines as blocks, with null for a line that does not decode."""
    blocks: list[Block] = []
    warnings: list[str] = []
    first_line = 1
    for number, rows in enumerate(_groups(read_rows(source, warnings), job.shard_lines)):
        place = source.number, number
        block = Block(source.corpus, source.paths[0].name, place, first_line, len(rows))
        columns = {
            side: pa.array([None if UNDECODABLE in line else line for line in lines], pa.string())
            for side, lines in zip(SIDES, zip(*rows, strict=True), strict=False)
        }
        write_table(block.text_path(job), pa.table(columns))
        blocks.append(block)
        first_line += len(rows)
    return [*blocks[:-1], replace(blocks[-1], warnings=tuple(warnings))] if blocks else []


def _groups(rows: Iterator[Row], size: int) -> Iterator[list[Row]]:
    group: list[Row] = []
    characters = 0
    for row in rows:
        group.append(row)
        characters += len(row[0]) + len(row[-1])
        if len(group) == size or characters > _MAX_BLOCK_CHARACTERS:
            yield group
            group, characters = [], 0
    if group:
        yield group


def tokenize_block(block: Block, job: Job) -> Block:
    columns = {}
    texts = read_table(block.text_path(job))
    for side, language in zip(SIDES, block.corpus.languages, strict=False):
        lines = texts[side].fill_null("").to_pylist()
        if block.corpus.stage == "tokenized":
            words = split_tokenized(lines)
        else:
            words = load_tokenizer(language, job.tokenizers[language], job.reference)(lines)
        columns[side] = words.to_arrow()
    write_table(block.words_path(job), pa.table(columns))
    return block


def read_words(block: Block, job: Job) -> list[Words]:
    """The words of each side of a tokenized block."""
    return [Words.from_arrow(side.chunk(0)) for side in read_table(block.words_path(job)).columns]
