"""Finding the files that a recipe names, and pairing those of two sides."""

import os
import re
from collections.abc import Iterable, Mapping
from glob import glob
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from cemat.common import storage
from cemat.common.errors import CematError
from cemat.common.files import is_remote
from cemat.common.lines import without_compression

# In a recipe: a path, a URL, a glob, or a list of them.
Paths = str | tuple[str, ...]

_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")
_AROUND_WILDCARDS = re.compile(r"([^*?\[]*).*?([^*?\]]*)")


class _Match(NamedTuple):
    """A file that a pattern matched.

    part: what the wildcards stood for, less any language code; "" without wildcards.
    """

    part: str
    path: str


def expand_variables(path: str) -> str:
    """Fill in `~`, `${NAME}` and `${NAME:-default}`."""

    def value(match: re.Match[str]) -> str:
        if (found := os.environ.get(match[1]) or match[2]) is None:
            raise CematError(f"{path!r} uses the variable {match[1]}, which is not set. Set it.")
        return found

    path = os.path.expanduser(_VARIABLE.sub(value, path))
    return unquote(path.removeprefix("file://")) if path.startswith("file://") else path


def locate(path: str, base: Path) -> str:
    """Resolve a recipe's path to a URL or an absolute path, with its variables filled in."""
    return path if is_remote(path := expand_variables(path)) else str(base / path)


def _names(pattern: str, base: Path) -> list[str]:
    """List the files that match a glob, locally or at a URL."""
    if not storage.is_url(pattern):
        return [n for n in glob(pattern, root_dir=base, recursive=True) if (base / n).is_file()]
    # In a web address, a question mark begins the query.
    wildcards = r"^[^?]*\*" if storage.is_web(pattern) else r"[*?\[]"
    return storage.matching(pattern) if re.search(wildcards, pattern) else []


def _find(pattern: str, base: Path, codes: str) -> list[_Match]:
    """Find the files of one path or glob, sorted by `_Match.part`.

    codes: a regular expression for the language codes to leave out of `part`.
    """
    path, pattern = locate(pattern, base), expand_variables(pattern)
    if not (storage.is_web(path) and "*" in storage.file_name(path)) and storage.is_file(path):
        return [_Match("", path)]
    names = _names(pattern, base)
    literal = _AROUND_WILDCARDS.fullmatch(pattern)
    before, after = literal.groups() if literal else ("", "")
    parts = (name.removeprefix(before).removesuffix(after) for name in names)
    return sorted(
        _Match(
            re.sub(rf"(?<![a-z])({codes})(?![a-z])", "", part, flags=re.I),
            name if storage.is_url(name) else str(base / name),
        )
        for part, name in zip(parts, names, strict=True)
    )


def _find_all(groups: Iterable[tuple[Paths, str]], base: Path) -> list[list[_Match]]:
    """Find each group's files, or raise an error that names every pattern without a match.

    groups: each group's paths, and its `codes` for `_find`.
    """
    found, missing = list[list[_Match]](), []
    for paths, codes in groups:
        found.append([])
        for pattern in [paths] if isinstance(paths, str) else paths:
            found[-1] += (matches := _find(pattern, base, codes))
            missing += [] if matches else [locate(pattern, base)]
    if missing:
        raise CematError(
            f"no file matches {' or '.join(missing)}. Paths are relative to the recipe; "
            "for the files of a folder, write FOLDER/*."
        )
    return found


def find_files(paths: Paths, base: Path) -> list[str]:
    """List the files that a recipe's paths, URLs and globs name. Each must match at least one."""
    return [match.path for match in _find_all([(paths, "")], base)[0]]


def files_by_language(files: Mapping[str, Paths], base: Path) -> list[tuple[str, str]]:
    """List the files of several languages, each as its language and its path."""
    found = _find_all(((paths, code) for code, paths in files.items()), base)
    return [(code, m.path) for code, matches in zip(files, found, strict=True) for m in matches]


def _spellings(languages: Iterable[str]) -> str:
    """Return a pattern for these languages in file names, where `zh_TW` may be `zh-tw` or `zh`."""
    return "|".join(re.sub(r"_(\w+)", r"(?:[-_]\1)?", name) for name in languages)


def pair_files(sides: Mapping[str, Paths], base: Path) -> list[tuple[str, ...]]:
    """Pair the files of the sides, in the order of a list and by name within a glob.

    Names are compared without their language codes. Sorting whole names would not do: news.de sorts
    before news.dev.de, but news.en after news.dev.en.
    """
    found = _find_all(((paths, _spellings(sides)) for paths in sides.values()), base)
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


def suffix_of(path: str) -> str:
    """Return a file's suffix in lower case, without the dot and without that of its compression."""
    return without_compression(storage.file_name(path)).lower().rpartition(".")[2]
