"""Sentence pairs in chunks: cutting them into words, and keeping them for a second reading."""

import tempfile
import weakref
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from cemat.common.errors import CematError
from cemat.common.files import explaining_full_disk
from cemat.common.ragged import Ragged
from cemat.common.streaming import chunks
from cemat.text.word_spans import find_words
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
    for chunk in chunks(pairs, length=characters, scale=2):
        try:
            table = pa.record_batch(list(map(list, zip(*chunk, strict=True))), _SCHEMA)
        except UnicodeEncodeError as error:
            raise CematError(f"{error.object[:80]!r} is not valid Unicode. Mend it.") from None
        yield table


def characters(pair: Any) -> int:
    """Return the length of a pair of texts, and refuse anything else."""
    is_pair = isinstance(pair, (tuple, list)) and len(pair) == 2
    if is_pair and isinstance(pair[0], str) and isinstance(pair[1], str):
        return len(pair[0]) + len(pair[1])
    raise CematError(f"{pair!r:.80} is no pair of texts. Give each as (source, target).")


def side_words(lines: pa.StringArray, language: str, tokenized: bool) -> Words:
    """Find the words of one side. In tokenized text, the marks of subword models are left out."""
    if not tokenized:
        return find_words(lines, language).words
    words = Words.from_lists(pc.ascii_split_whitespace(lines))
    bare = pc.replace_substring_regex(words.distinct, r"^▁+([^▁])|([^@])@@$|\p{Cc}", r"\1\2")
    return Words(bare, words.lines)


def side_spans(lines: pa.StringArray, language: str, tokenized: bool) -> Ragged:
    """Find where each of the `side_words` starts and ends in its line."""
    marked = pc.replace_substring_regex(lines, _CONTROLS_IN_WORDS, "?") if tokenized else lines
    return find_words(marked, language, at_spaces=tokenized).spans
