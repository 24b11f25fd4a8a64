"""What the exports share: a block's words, subwords and links as whole columns."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cemat.common.ragged import Ragged
from cemat.schemas.pairs import is_bitext
from cemat.schemas.rows import (
    SIDES,
    keep_links,
    link_confidences,
    links_from_arrow,
    spans_of_words,
    swap_sides,
    words_in_subwords,
)
from cemat.schemas.shards import ShardFolder
from cemat.schemas.spelled import read_spelled
from cemat.schemas.vocabulary import Vocabulary
from cemat.shards.reading import codec_of
from cemat.shards.selection import Selected

if TYPE_CHECKING:
    from cemat.text.codec import Codec


class ExportBlock(NamedTuple):
    """A block to export, turned so that the source that was asked for is `src`."""

    block: pa.RecordBatch
    split: str
    languages: tuple[str, ...]

    @property
    def is_parallel(self) -> bool:
        return len(self.languages) == 2

    @property
    def prefix(self) -> str:
        """The start of the name of each of its files."""
        return f"{self.split}.{'-'.join(self.languages)}" if self.is_parallel else self.split

    @property
    def sides(self) -> list[tuple[str, str]]:
        """Each side's column prefix and its name in files.

        The name is the language, or `src` or `tgt` if both sides have the same language.
        """
        is_paired = self.is_parallel and not is_bitext(self.languages)
        return list(zip(SIDES, SIDES if is_paired else self.languages, strict=False))

    def reversed(self) -> "ExportBlock":
        return ExportBlock(swap_sides(self.block), self.split, self.languages[::-1])


def export_blocks(shards: ShardFolder, corpora: Sequence[Selected]) -> Iterator[ExportBlock]:
    """Yield every block of the selected corpora, in the direction that was asked for."""
    for selected in corpora:
        corpus = selected.corpus
        for block in shards.blocks(*corpus.shards):
            if selected.least_confidence and (percent := link_confidences(block)) is not None:
                block = keep_links(block, percent / 100 >= selected.least_confidence)
            part = ExportBlock(block, corpus.split, corpus.languages)
            yield part.reversed() if selected.swap else part


def both_directions(part: ExportBlock, corpora: Sequence[Selected]) -> list[ExportBlock]:
    """Return a bitext block in each direction for which its links must be written.

    A toolkit cannot reverse links as it does text. The reverse direction is left out if it is
    selected too, so that none is written twice. A block that is not bitext gives nothing.
    """
    if not is_bitext(part.languages):
        return []
    is_selected = any(each.languages == part.languages[::-1] for each in corpora)
    return [part] if is_selected else [part, part.reversed()]


def symbol_names(vocabulary: Vocabulary) -> list[str]:
    """Give each id a distinct name that can stand between spaces in a line.

    A line model's special tokens get the names by which fairseq and Marian find them.
    """
    if not vocabulary.cuts_lines:
        return vocabulary.unique_names
    usual = dict(zip(vocabulary.roles, ("<s>", "<pad>", "</s>", "<unk>"), strict=False))
    symbols = (
        symbol._replace(text=usual.get(number) or _visible(symbol.text))
        for number, symbol in enumerate(vocabulary.symbols)
    )
    return replace(vocabulary, symbols=tuple(symbols)).unique_names


def _visible(piece: str) -> str:
    return re.sub("[\0- ]", lambda match: f"<U+{ord(match[0]):04X}>", piece)


class Speller:
    """A converter from a block's ids to its words, its subwords or its lines."""

    def __init__(self, shards: ShardFolder) -> None:
        self._shards, self._vocabulary = shards, shards.vocabulary
        self._texts = pa.array(self._vocabulary.texts)

    def words(self, block: pa.RecordBatch, side: str) -> pa.ListArray:
        """Return each row's words on one side."""
        if not self._vocabulary.cuts_lines:
            return self._joined(block, side, "")
        sentences = read_spelled(block, side, self._vocabulary)
        return pa.array([sentence.words for sentence in sentences], pa.list_(pa.string()))

    def subwords(self, block: pa.RecordBatch, side: str) -> pa.StringArray:
        """Return each row's subwords on one side, between spaces. BPE's have their `@@`."""
        if not self._vocabulary.cuts_lines:
            return spaced(self._joined(block, side, "@@ "))
        ids = Ragged.from_arrow(block[f"{side}_ids"])
        return spaced(ids.to_arrow(self._names.take(ids.values)))

    def lines(self, block: pa.RecordBatch, side: str) -> pa.StringArray:
        """Return the original lines, or else what a line model decodes, or else the words."""
        if self._shards.manifest.keep_text:
            return block[f"{side}_text"]
        if not self._vocabulary.cuts_lines:
            return spaced(self.words(block, side))
        rows = Ragged.from_arrow(block[f"{side}_ids"]).to_arrow(self._pieces(block, side))
        return pa.array([self._codec.join(row, "") for row in rows.to_pylist()], pa.string())

    @cached_property
    def _names(self) -> pa.StringArray:
        return pa.array(map(_visible, self._vocabulary.texts), pa.string())

    @cached_property
    def _codec(self) -> "Codec":
        return codec_of(self._shards)

    def _pieces(self, block: pa.RecordBatch, side: str) -> pa.StringArray:
        """Return the text of every id on one side, with the spelling of unknown pieces."""
        ids, unknown = block[f"{side}_ids"].flatten().to_numpy(), block[f"{side}_unknown"].flatten()
        is_unknown = ids == self._vocabulary.roles.unk
        return pc.replace_with_mask(self._texts.take(ids), is_unknown, unknown)

    def _joined(self, block: pa.RecordBatch, side: str, between: str) -> pa.ListArray:
        lengths = Ragged.from_arrow(block[f"{side}_word_lengths"])
        words = Ragged.from_lengths(np.empty(0), lengths.values).to_arrow(self._pieces(block, side))
        return lengths.to_arrow(pc.binary_join(words, between))


def link_pairs(block: pa.RecordBatch, level: Literal["word", "subword"]) -> Ragged:
    """Expand each row's links into sorted pairs [n, 2] of word or subword positions.

    Every position in a link's source span is paired with every one in its target span.
    """
    links = links_from_arrow(block["links"])
    spans, rows = links.values[:, :4].astype(np.int64), links.rows
    for side, name in enumerate(SIDES if level == "subword" else ()):
        own = spans[:, 2 * side : 2 * side + 2]
        own[:] = spans_of_words(words_in_subwords(block, name), rows, own)
    height, width = (spans[:, 1::2] - spans[:, ::2]).T
    link = np.arange(len(spans)).repeat(height * width)
    down, across = np.divmod(Ragged.from_lengths(link, height * width).positions, width[link])
    pairs = np.column_stack([spans[link, 0] + down, spans[link, 2] + across])
    order = np.lexsort((pairs[:, 1], pairs[:, 0], rows[link]))
    return Ragged.from_rows(pairs[order], rows[link], len(block))


def pharaoh(pairs: Ragged) -> pa.StringArray:
    """Format each row's pairs of positions as a Pharaoh line, such as `0-0 1-2`."""
    places = (pa.array(column).cast(pa.string()) for column in pairs.values.T)
    return spaced(pairs.to_arrow(pc.binary_join_element_wise(*places, "-")))


def spaced(lists: pa.ListArray) -> pa.StringArray:
    """Join each list of strings with spaces."""
    return pc.binary_join(lists, " ")


def append_lines(path: Path, lines: pa.StringArray) -> None:
    """Append lines to a UTF-8 file."""
    with path.open("a", encoding="utf-8", newline="\n") as file:
        file.writelines(f"{line}\n" for line in lines.to_numpy(zero_copy_only=False))
