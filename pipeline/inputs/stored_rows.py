"""Reading the rows of one corpus of earlier shards, with their origin, scores and links."""

import tempfile
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import ClassVar, Literal, Self, TypeVar

import numpy as np
import pyarrow as pa

from cemat.common.errors import CematError
from cemat.common.ragged import Ragged
from cemat.pipeline.inputs.beside import GivenScore
from cemat.pipeline.inputs.entry import Assets, CorpusEntry, CorpusNotes
from cemat.pipeline.inputs.reading import Reading, Rows, Source
from cemat.pipeline.store import once_per_worker
from cemat.schemas.characters import spans_in_lines
from cemat.schemas.pairs import Languages
from cemat.schemas.rows import (
    CONFIDENCES,
    ORIGIN,
    SCORES,
    SIDES,
    has_spans,
    links_from_arrow,
    links_to_arrow,
    spans_from_arrow,
    spans_of_words,
)
from cemat.schemas.shards import blocks_in
from cemat.schemas.spelled import SpelledSentence, read_spelled
from cemat.schemas.vocabulary import Vocabulary
from cemat.text.codec import Codec, load_codec
from cemat.text.word_spans import single_spaced

T = TypeVar("T")
# What a row's lines are: its stored text, its words between spaces, or what its ids spell.
TextOrigin = Literal["text", "words", "ids"]
# A chunk's column of links. Their spans count characters in raw text, and else words.
CARRIED_LINKS = "carried_links"
NO_TEXT_REMEDY = (
    "Use shards that were prepared with `keep_text: true`, or add `stage: tokenized` to the entry "
    "to take their words in place of the text."
)


@dataclass(frozen=True, kw_only=True)
class StoredCorpus(CorpusEntry):
    """The entry that the planner makes for one corpus of a `shards:` entry.

    set_name: the name of that entry.
    block_rows, keep_text: as its manifest has them.
    text_files: the names in the store of the files that turn its ids into text.
    """

    set_name: str
    languages: Languages
    sources: tuple[Source, ...]
    block_rows: int
    keep_text: bool
    text_files: dict[str, str]
    text_origin: TextOrigin
    keeps_links: bool
    keeps_confidences: bool
    scores: tuple[str, ...]
    kept_notes: CorpusNotes

    key: ClassVar[str] = "sources"
    is_stored: ClassVar[bool] = True

    @property
    def asked(self) -> tuple[str, ...]:
        return self.languages

    @property
    def codes(self) -> tuple[str, ...]:
        return self.languages

    @property
    def given_scores(self) -> dict[str, GivenScore]:
        return dict.fromkeys(self.scores, GivenScore())

    @property
    def has_confidences(self) -> bool:
        return self.keeps_confidences

    @property
    def notes(self) -> CorpusNotes:
        return self.kept_notes

    def find_sources(self, base: Path, warnings: list[str]) -> Iterable[Source]:
        return self.sources

    def for_workers(self, assets: Assets) -> Self:
        return replace(self, sources=(), kept_notes=CorpusNotes())

    def read(self, reading: Reading) -> Iterator[Rows]:
        (path,), shard = reading.source.paths, reading.source.shard
        assert shard
        content, sides = reading.files[0].read(), SIDES[: len(self.languages)]
        for block in blocks_in(content, path, shard, self.block_rows, self.keep_text):
            texts = [self._lines(block, side, reading) for side in sides]
            carried = {name: block[name] for name in ("file", "url", "document")}
            if self.keeps_links:
                carried[CARRIED_LINKS] = self._links(block, texts, reading)
            if self.keeps_confidences:
                carried[CONFIDENCES] = block[CONFIDENCES]
            scores = [block[SCORES].field(n).to_numpy(zero_copy_only=False) for n in self.scores]
            yield Rows(
                self.languages,
                texts,
                block["line"].to_pylist(),
                scores=np.transpose(scores).tolist(),
                carried=pa.record_batch(carried),
            )

    def _sentences(
        self, block: pa.RecordBatch, side: str, reading: Reading
    ) -> Iterator[SpelledSentence]:
        return read_spelled(
            block, side, _vocabulary(tuple(self.text_files.items()), reading.assets)
        )

    def _lines(self, block: pa.RecordBatch, side: str, reading: Reading) -> list[str]:
        if self.text_origin == "text":
            return list(block[f"{side}_text"].to_pylist())
        sentences = self._sentences(block, side, reading)
        if self.text_origin == "words":
            return [" ".join(sentence.words) for sentence in sentences]
        codec = _codec(tuple(self.text_files.items()), reading.assets)
        lines = []
        for row, sentence in enumerate(sentences):
            line = unicodedata.normalize("NFC", codec.join(sentence.subwords, ""))
            if single_spaced(line) != spaced_as_read(sentence):
                raise CematError(
                    f"{reading.source.paths[0]} has no text, and its ids do not spell the row from "
                    f"{block['file'][row]}:{block['line'][row]} as it was typed. {NO_TEXT_REMEDY}"
                )
            lines.append(line)
        return lines

    def _links(
        self, block: pa.RecordBatch, texts: list[list[str]], reading: Reading
    ) -> pa.ListArray:
        """Return a block's column of `CARRIED_LINKS`."""
        if self.stage != "raw":
            return block["links"]
        links, spans = links_from_arrow(block["links"]), []
        for side, lines, linked in zip(SIDES, texts, np.hsplit(links.values, [2, 4]), strict=False):
            words = self._word_spans(block, side, lines, reading)
            spans.append(spans_of_words(words, links.rows, linked))
        return links_to_arrow(links.with_values(np.column_stack([*spans, links.values[:, ORIGIN]])))

    def _word_spans(
        self, block: pa.RecordBatch, side: str, lines: list[str], reading: Reading
    ) -> Ragged:
        if has_spans(block) and self.text_origin == "text":
            return spans_from_arrow(block[f"{side}_character_spans"])
        return spans_in_lines((s.words for s in self._sentences(block, side, reading)), lines)


def spaced_as_read(sentence: SpelledSentence) -> str:
    """Join a line model's words, with a space wherever anything stood between two of them."""
    parts, end = [], 0
    for word, span in zip(sentence.words, sentence.character_spans or (), strict=True):
        parts.append(f" {word}" if span.start > end else word)
        end = span.stop
    return "".join(parts).lstrip(" ")


def _load(
    load: Callable[[Path], T], files: tuple[tuple[str, str], ...], assets: Callable[[str], bytes]
) -> T:
    """Call `load` on a temporary folder of files, each given as its name there and in the store."""
    with tempfile.TemporaryDirectory(prefix="cemat-") as folder:
        for name, content in files:
            Path(folder, name).write_bytes(assets(content))
        return load(Path(folder))


_vocabulary: Callable[..., Vocabulary] = once_per_worker(2)(partial(_load, Vocabulary.load))
_codec: Callable[..., Codec] = once_per_worker(2)(partial(_load, load_codec))
