"""Reading and writing BPE codes, and reading lists of symbols, in other tools' formats."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from cemat.common.errors import CematError
from cemat.common.files import write_bytes
from cemat.common.lines import read_lines, without_final_blanks
from cemat.schemas.vocabulary import Piece

END = "</w>"
Merge = tuple[str, str]
_HEADER = "#version: 0.2"
# U+00A0 or U+2028 can be a symbol.
_BLANK = " \t"


@dataclass(frozen=True)
class Codes:
    """A list of BPE merges, best first.

    glued: `END` starts as part of a word's last character. In version 0.1 it is a symbol itself.
    """

    merges: tuple[Merge, ...]
    glued: bool = True

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls.parse(read_lines(path), path)

    @classmethod
    def parse(cls, text: Iterable[str], path: object) -> Self:
        """Parse subword-nmt's codes of either version, or fastBPE's."""
        lines = without_final_blanks(text, _BLANK)
        header = lines[0].strip() if lines and lines[0].startswith("#version:") else ""
        rows = [line.strip(" ").split(" ") for line in lines[bool(header) :]]
        counted = not header and bool(rows) and len(rows[0]) == 3
        for number, row in enumerate(rows, 1 + bool(header)):
            if len(row) != 2 + counted or (counted and not row[2].isdigit()):
                raise CematError(
                    f"{path}:{number}: expected a merge, `left right{' count' * counted}`, found "
                    f"{' '.join(row)!r}. Give the codes that subword-nmt or fastBPE wrote."
                )
        return cls(tuple((row[0], row[1]) for row in rows), counted or header.endswith("0.2"))

    def save(self, path: Path) -> None:
        write_bytes(path, self.text.encode())

    @property
    def text(self) -> str:
        """The codes in subword-nmt's file format."""
        lines = [_HEADER] * self.glued + [f"{left} {right}" for left, right in self.merges]
        return "".join(f"{line}\n" for line in lines)

    def pieces(self) -> Iterator[Piece]:
        """Yield every piece that a merge uses or makes, as (text, ends a word)."""
        for left, right in self.merges:
            for symbol in (left, right, left + right):
                if symbol != END:
                    yield symbol.removesuffix(END), symbol.endswith(END)
                if not self.glued and not symbol.endswith(END):
                    yield symbol, True


def parse_symbols(text: Iterable[str], path: object) -> Iterator[Piece]:
    """Yield in order the pieces of fairseq's `dict.txt`, or subword-nmt's or mRASP's vocabulary."""
    for number, line in enumerate(without_final_blanks(text, _BLANK), 1):
        entry = line.rstrip(" \t").removesuffix(" #fairseq:overwrite").replace("\t", " ")
        symbol, _, count = entry.rpartition(" ")
        if not symbol or not count.removeprefix("-").isdigit():
            raise CematError(
                f"{path}:{number}: expected `symbol count`, found {line!r}. "
                "Give a fairseq dict.txt or the output of `subword-nmt get-vocab`."
            )
        continues = symbol.endswith("@@") and symbol != "@@"
        yield symbol.removesuffix("@@") if continues else symbol, not continues
