"""One sentence pair with its links, as `Aligner.align` returns it."""

from dataclasses import dataclass, field
from typing import Literal

from cemat.common.ragged import Array
from cemat.dictionaries.matching import MAX_WORDS

Span = tuple[int, int]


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
    _source_spans: Array = field(repr=False)
    _target_spans: Array = field(repr=False)
    _links: Array = field(repr=False)

    @property
    def source_words(self) -> list[str]:
        return [self.source[start:end] for start, end in self._source_spans.tolist()]

    @property
    def target_words(self) -> list[str]:
        return [self.target[start:end] for start, end in self._target_spans.tolist()]

    @property
    def links(self) -> list[tuple[int, int]]:
        """Each link's source word and target word."""
        return [(i, j) for i, j, _ in self._links.tolist()]

    @property
    def confidences(self) -> list[float]:
        """For each link, the probability that a person would make it."""
        return [percent / 100 for _, _, percent in self._links.tolist()]

    @property
    def character_links(self) -> list[tuple[Span, Span]]:
        """Each link's two words, as their start and end in the texts."""
        ours, theirs = self._source_spans.tolist(), self._target_spans.tolist()
        return [(tuple(ours[i]), tuple(theirs[j])) for i, j in self.links]

    @property
    def skipped(self) -> Literal["blank", "overlong"] | None:
        """Why the pair could have no links, if so."""
        lengths = len(self._source_spans), len(self._target_spans)
        return "blank" if not min(lengths) else "overlong" if max(lengths) > MAX_WORDS else None
