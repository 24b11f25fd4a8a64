"""Sentence pairs in chunks: cutting them into words, and keeping them for a second reading."""

import tempfile
import weakref
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from cemat.common.errors import CematError
from cemat.common.files import explaining_full_disk
from cemat.common.streaming import chunks
from cemat.text.word_spans import FoundWords, find_words
from cemat.text.words import Words, strings

Pair = tuple[str, str]
_SCHEMA = pa.schema({"source": pa.string(), "target": pa.string()})
_CONTROLS_IN_WORDS = r"[\x00-\x08\x0e-\x1f\x7f-\x9f]"


class Spool:
    """Pairs in a temporary file, which can be read many times, wherever they came from."""

    def __init__(self, pairs: Iterable[Pair]) -> None:
        self._file, self._rows = tempfile.TemporaryFile(), 0  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
        with (
            explaining_full_disk(Path(tempfile.gettempdir())),
            pa.ipc.new_stream(self._file, _SCHEMA, options=options) as writer,
        ):
            for chunk in in_chunks(pairs):
                writer.write_batch(chunk)
                self._rows += len(chunk)

    def __len__(self) -> int:
        return self._rows

    def __iter__(self) -> Iterator[Pair]:
        for chunk in self.chunks():
            yield from zip(strings(chunk[0]), strings(chunk[1]), strict=True)

    def chunks(self) -> Iterator[pa.RecordBatch]:
        self._file.seek(0)
        yield from pa.ipc.open_stream(self._file, options=pa.ipc.IpcReadOptions(use_threads=False))


def in_chunks(pairs: Iterable[Pair]) -> Iterator[pa.RecordBatch]:
    """Yield pairs in tables of bounded size, with a column for each side."""
    if isinstance(pairs, Spool):
        yield from pairs.chunks()
        return
    for chunk in chunks(pairs, length=_characters):
        try:
            table = pa.record_batch(list(map(list, zip(*chunk, strict=True))), _SCHEMA)
        except UnicodeEncodeError as error:
            raise CematError(f"{error.object[:80]!r} is not valid Unicode. Mend it.") from None
        yield table


def _characters(pair: object) -> int:
    match pair:
        case (str(source), str(target)):
            return len(source) + len(target)
    raise CematError(f"{pair!r:.80} is no pair of texts. Give each as (source, target).")


def words_of(chunk: pa.RecordBatch, languages: Sequence[str], tokenized: bool) -> list[FoundWords]:
    """Find the words on each side of a chunk."""
    sides = zip(chunk.columns, languages, strict=True)
    return [_tokens(lines, code) if tokenized else find_words(lines, code) for lines, code in sides]


def _tokens(lines: pa.StringArray, language: str) -> FoundWords:
    """Take words to be what ASCII whitespace parts, and ignore the marks of subword models."""
    found = find_words(pc.replace_substring_regex(lines, _CONTROLS_IN_WORDS, "?"), language, True)
    bare = pc.replace_substring_regex(found.words.distinct, "^▁(.+)$|^(.+)@@$", r"\1\2")
    return replace(found, words=Words(bare, found.words.lines))
