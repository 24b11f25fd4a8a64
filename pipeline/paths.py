"""Finding the files that a recipe names, and pairing those of two sides."""

import os
import re
from collections.abc import Mapping
from glob import glob
from pathlib import Path
from typing import NamedTuple

from cemat.pipeline.recipe import Paths
from cemat.schemas.errors import CematError

_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")
_AROUND_WILDCARDS = re.compile(r"([^*?\[]*).*?([^*?\]]*)")


class _Match(NamedTuple):
    """`part` is what the wildcards stood for, less any language code; "" without wildcards."""

    part: str
    path: Path


def expand(path: str) -> str:
    """Fill in `~`, `${NAME}` and `${NAME:-default}`."""

    def value(match: re.Match[str]) -> str:
        if (found := os.environ.get(match[1]) or match[2]) is None:
            raise CematError(f"{path!r} uses the variable {match[1]}, which is not set. Set it.")
        return found

    path = os.path.expanduser(_VARIABLE.sub(value, path))
    if re.match(r"\w+://", path):
        raise CematError(f"{path} is a URL, and only files are read. Download it first.")
    return path


def _find(pattern: str, base: Path, codes: str) -> list[_Match]:
    if (base / pattern).is_file():
        return [_Match("", base / pattern)]
    names = [n for n in glob(pattern, root_dir=base, recursive=True) if (base / n).is_file()]
    if not names:
        raise CematError(
            f"no file matches {base / pattern}. Paths are relative to the recipe; "
            "for the files of a folder, write FOLDER/*."
        )
    literal = _AROUND_WILDCARDS.fullmatch(pattern)
    before, after = literal.groups() if literal else ("", "")
    parts = (name.removeprefix(before).removesuffix(after) for name in names)
    return sorted(
        _Match(re.sub(rf"(?<![a-z])({codes})(?![a-z])", "", part, flags=re.I), base / name)
        for part, name in zip(parts, names, strict=True)
    )


def pair_files(sides: Mapping[str, Paths], base: Path) -> list[tuple[Path, ...]]:
    """A file of each language at a time: in the order of a list, and by name within a glob.

    Sorting whole names would not do: news.de sorts before news.dev.de, but news.en after.
    """
    codes = "|".join(sides)
    found = [
        [
            match
            for pattern in ([paths] if isinstance(paths, str) else paths)
            for match in _find(expand(pattern), base, codes)
        ]
        for paths in sides.values()
    ]
    if len(found[0]) != len(found[-1]):
        counts = " and ".join(f"{len(f)} for {code}" for code, f in zip(sides, found, strict=True))
        raise CematError(f"a parallel corpus needs as many files on each side, but has {counts}.")
    for first, second in zip(found[0], found[-1], strict=True):
        if len(found[0]) > 1 and first.part and second.part and first.part != second.part:
            raise CematError(
                f"{first.path} and {second.path} would be paired, but their names differ. "
                "If they do belong together, list each side's files in order, without a glob."
            )
    return [tuple(match.path for match in row) for row in zip(*found, strict=True)]
