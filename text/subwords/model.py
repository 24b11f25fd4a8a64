"""The base classes of subword models, each of which is one file.

A word model cuts a tokenizer's words into pieces. A line model cuts raw lines, spaces and all.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, ClassVar, Protocol, Self

import numpy as np
import pyarrow as pa
from pydantic import Field

from cemat.common.ragged import Ragged
from cemat.common.settings import Count, Settings
from cemat.schemas.vocabulary import Piece, Vocabulary
from cemat.text.spans import span_table
from cemat.text.words import Words

# From words to their pieces, as one line for each word.
CutWords = Callable[[list[str]], Words]


class RecipeFiles(Protocol):
    """The files that a recipe names. Each reader also returns the name that messages give one."""

    def locate(self, path: str) -> str: ...
    def read(self, path: str) -> tuple[bytes, str]: ...
    def lines(self, path: str) -> tuple[list[str], str]: ...


class LineCutter(Protocol):
    """A loaded line model."""

    def __call__(self, lines: pa.StringArray) -> Ragged:
        """Return a table of spans: each piece's id and characters, less any space before them."""

    def join(self, pieces: Sequence[str]) -> str:
        """Return the text that pieces spell."""


@dataclass(frozen=True, kw_only=True)
class VocabularySettings(Settings):
    """The settings that every kind of `vocabulary:` in a recipe takes.

    A subclass sets `key` to the recipe key that chooses it.

    temperature: how far the word counts of small languages are scaled up. 1 leaves them alone.
    max_words: a model is learned from at most this many words, the commonest ones.
    weighted: each corpus's words are counted `weight` times, as training draws them.
    """

    temperature: Annotated[float, Field(ge=1)] = 3.0
    max_words: Count | None = 2_000_000
    weighted: bool = False

    key: ClassVar[str]

    def recorded(self) -> dict[str, Any]:
        """Return the settings that the manifest shows."""
        learning = {"temperature": self.temperature, "max_words": self.max_words}
        return {"merges": None, **learning, "weighted": self.weighted}


@dataclass(frozen=True, kw_only=True)
class SubwordModel(VocabularySettings):
    """A kind of subword model, together with its settings. It is saved under the name `file`."""

    file: ClassVar[str]

    def recorded(self) -> dict[str, Any]:
        return {key: str(value) for key, value in asdict(self).items()} | super().recorded()

    def import_files(self, files: RecipeFiles, folder: Path) -> None:
        """Write into `folder` the model, and perhaps the vocabulary, if the recipe brings them."""

    def suited_to(self, words: int, characters: int) -> Self:
        """Fill in what was left open, for a text of so many words and different characters."""
        return self

    def learn(self, words: Mapping[str, int], path: Path) -> None:
        """Learn a model from word counts, and save it."""
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class WordModel(SubwordModel):
    """A subword model that cuts the words of a word tokenizer."""

    @staticmethod
    def pieces(path: Path, alphabet: set[str]) -> list[Piece]:
        """List every piece that a saved model can make of these characters."""
        raise NotImplementedError

    @staticmethod
    def load(path: Path) -> CutWords:
        """Load the function that cuts words with a saved model."""
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class LineModel(SubwordModel):
    """A subword model that cuts raw lines. It learns from words that keep the space before them."""

    @staticmethod
    def vocabulary(path: Path) -> Vocabulary:
        """Make the vocabulary of a model that was learned."""
        raise NotImplementedError

    @staticmethod
    def load(path: Path) -> LineCutter:
        """Load a saved model."""
        raise NotImplementedError


def pieces_of_offsets(
    texts: Sequence[str], ids: Sequence[Sequence[int]], offsets: Sequence[Sequence[tuple[int, int]]]
) -> Ragged:
    """Make a table of spans from a library's ids and offsets.

    A piece that is only a space, or only part of a character, gets the character that follows.
    """
    pieces = Ragged.from_lists(ids)
    starts, ends = np.fromiter(chain.from_iterable(chain(*offsets)), np.int32).reshape(-1, 2).T
    characters = np.frombuffer("\n".join([*texts, ""]).encode("utf-32-le"), "<u4")
    firsts = np.cumsum([0, *(len(text) + 1 for text in texts)])[pieces.rows]
    filled = np.flatnonzero(characters != ord(" "))
    starts = np.minimum(filled.take(filled.searchsorted(firsts + starts)) - firsts, ends)
    return span_table(pieces.values, starts, np.maximum(ends, starts + 1), pieces.lengths)
