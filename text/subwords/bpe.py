"""Joint BPE as a subword model: learned from the corpora, or from another tool's codes."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from cemat.common.errors import CematError
from cemat.common.settings import Count
from cemat.schemas.text_setup import CODES_FILE, subword_file
from cemat.schemas.vocabulary import Piece, Vocabulary
from cemat.text.bpe.apply import Bpe
from cemat.text.bpe.codes import Codes, parse_symbols
from cemat.text.bpe.learn import learn_bpe
from cemat.text.subwords.model import CutWords, RecipeFiles, VocabularySettings, WordModel

DEFAULT_MERGES = 32_000


@dataclass(frozen=True, kw_only=True)
class BpeModel(WordModel):
    """The BPE subword model, with exactly subword-nmt's merges.

    merges: how many to learn.
    codes: a file of merges to use as they are.
    symbols: a file of the ids that go with `codes`, such as fairseq's `dict.txt`.
    """

    merges: Count | None = None
    codes: str | None = None
    symbols: str | None = None

    key: ClassVar[str] = "merges"
    file: ClassVar[str] = CODES_FILE

    def __post_init__(self) -> None:
        if self.merges and self.codes:
            raise CematError("give only one of `merges:` and `codes:`.")
        if self.symbols and not self.codes:
            raise CematError("`symbols:` needs the `codes:` that it was made with.")

    def recorded(self) -> dict[str, Any]:
        merges = None if self.codes else self.merges or DEFAULT_MERGES
        return VocabularySettings.recorded(self) | {"merges": merges}

    def import_files(self, files: RecipeFiles, folder: Path) -> None:
        if self.codes:
            Codes.parse(*files.lines(self.codes)).save(folder / self.file)
        if self.symbols:
            Vocabulary.of_pieces(parse_symbols(*files.lines(self.symbols))).save(folder)

    def learn(self, words: Mapping[str, int], path: Path) -> None:
        learn_bpe(words, self.merges or DEFAULT_MERGES).save(path)

    @staticmethod
    def pieces(path: Path, alphabet: set[str]) -> list[Piece]:
        """List the characters and all that the merges make, so only a new character is unknown."""
        characters = [(character, ends) for character in sorted(alphabet) for ends in (False, True)]
        return list(dict.fromkeys([*characters, *Codes.load(path).pieces()]))

    @staticmethod
    def load(path: Path) -> CutWords:
        return Bpe(Codes.load(path))


def bpe_codes(model: Path, action: str) -> Codes:
    """Read a model folder's codes, for an `action` that only BPE supports."""
    if (path := subword_file(model)).name != CODES_FILE:
        raise CematError(f"{model} has the subwords of {path.name}, and only BPE can {action}.")
    return Codes.load(path)
