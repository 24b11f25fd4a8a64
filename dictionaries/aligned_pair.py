"""One sentence pair with its links, as `Aligner.align` returns it."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import pyarrow as pa

from cemat.common.ragged import Array, Ragged
from cemat.dictionaries.matching import MAX_WORDS
from cemat.dictionaries.pair_texts import Pair, side_spans

Span = tuple[int, int]


@dataclass
class AlignedChunk:
    """Pairs with their numbers of words [2, pairs], and their links as i, j and a percentage."""

    texts: pa.RecordBatch
    languages: Pair
    tokenized: bool
    lengths: Array
    links: Ragged

    @cached_property
    def spans(self) -> list[Ragged]:
        sides = zip(self.texts.columns, self.languages, strict=True)
        return [side_spans(lines, code, self.tokenized) for lines, code in sides]


@dataclass(slots=True, eq=False)
class AlignedPair:
    """A pair of texts and their links. Words and characters are counted from 0.

    pharaoh: the links as a line, such as `0-0 1-2`.
    score: how far the two texts are a translation, from 0 to 1, if that was asked for.
    """

    source: str
    target: str
    pharaoh: str
    score: float | None
    _chunk: AlignedChunk = field(repr=False)
    _row: int = field(repr=False)

    @property
    def source_words(self) -> list[str]:
        return [self.source[start:end] for start, end in self._own(self._chunk.spans[0])]

    @property
    def target_words(self) -> list[str]:
        return [self.target[start:end] for start, end in self._own(self._chunk.spans[1])]

    @property
    def links(self) -> list[tuple[int, int]]:
        """Each link's source word and target word."""
        return [(i, j) for i, j, _ in self._own(self._chunk.links)]

    @property
    def confidences(self) -> list[float]:
        """For each link, the probability that a person would make it."""
        return [percent / 100 for _, _, percent in self._own(self._chunk.links)]

    @property
    def character_links(self) -> list[tuple[Span, Span]]:
        """Each link's two words, as their start and end in the texts."""
        ours, theirs = map(self._own, self._chunk.spans)
        return [(tuple(ours[i]), tuple(theirs[j])) for i, j in self.links]

    @property
    def skipped(self) -> Literal["blank", "overlong"] | None:
        """Why the pair could have no links, if so."""
        lengths = self._chunk.lengths[:, self._row]
        return "blank" if not min(lengths) else "overlong" if max(lengths) > MAX_WORDS else None

    def _own(self, table: Ragged) -> Any:
        return table.values[table.offsets[self._row] : table.offsets[self._row + 1]].tolist()
