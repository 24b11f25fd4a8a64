"""The files of each kind of entry, as the sources that workers read."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from cemat.pipeline import storage
from cemat.pipeline.inputs import pc32
from cemat.pipeline.job import Format, Source
from cemat.pipeline.paths import find_files, locate, pair_files
from cemat.pipeline.recipe import CorpusEntry
from cemat.pipeline.text.language_id import check_identifiable
from cemat.pipeline.text.languages import canonical_code
from cemat.schemas.errors import CematError, require_extra
from cemat.schemas.lines import read_stream, without_compression
from cemat.schemas.pairs import Languages

_CRAWL_FOLDER = "/crawl-data/"


class _Found(NamedTuple):
    format: Format
    paths: tuple[str, ...]
    languages: Languages
    listed: bool = False


def find_sources(
    entry: CorpusEntry, number: int, base: Path, warnings: list[str]
) -> Iterator[Source]:
    """Sources are numbered within their pair, so that another pair's files rename no shard."""
    counts: Counter[Languages] = Counter()
    for found in _find(entry, base, warnings):
        yield Source(entry=number, number=counts[found.languages], **found._asdict())
        counts[found.languages] += 1


def _find(entry: CorpusEntry, base: Path, warnings: list[str]) -> list[_Found]:
    languages = tuple(sorted(entry.codes))
    match entry.kind:
        case "parallel" | "monolingual":
            return _text_files(entry, base)
        case "paired" if entry.paired:
            sides = {"source": entry.paired.source, "target": entry.paired.target}
            return [_Found("lines", paths, languages) for paths in pair_files(sides, base)]
        case "pc32":
            found = pc32.find_pairs(
                locate(entry.pc32, base), entry.split, entry.stage, languages, warnings
            )
            return [_Found("lines" if p else "merged", paths, p or languages) for p, paths in found]
        case "crawl":
            require_extra("crawl")
            check_identifiable(languages)
            return _crawl_files(entry, base, languages)
    kind: Format = "tsv" if entry.tsv else "jsonl" if entry.jsonl else "tmx"
    return [_Found(kind, (path,), languages) for path in find_files(getattr(entry, kind), base)]


def _suffix(path: str) -> str:
    return without_compression(storage.file_name(path)).lower().rpartition(".")[2]


def _text_files(entry: CorpusEntry, base: Path) -> list[_Found]:
    named = (entry.parallel or entry.monolingual).items()
    sides = sorted((canonical_code(code), paths) for code, paths in named)
    corpora = [dict(sides)] if entry.parallel else [dict([side]) for side in sides]
    found = [
        _Found(_text_format(paths), paths, tuple(corpus))
        for corpus in corpora
        for paths in pair_files(corpus, base)
    ]
    return _with_links(found, entry, base) if entry.links else found


def _with_links(found: list[_Found], entry: CorpusEntry, base: Path) -> list[_Found]:
    links = find_files(entry.links, base)
    if len(links) != len(found) or any(text.format != "lines" for text in found):
        raise CematError(
            f"{entry.name!r} has {len(links)} file(s) of links for {len(found)} pair(s) of files. "
            "Give one for each pair of plain text files, in the same order."
        )
    return [t._replace(paths=(*t.paths, path)) for t, path in zip(found, links, strict=True)]


def _text_format(paths: tuple[str, ...]) -> Format:
    is_sgml = [_suffix(path) in ("sgm", "sgml") for path in paths]
    if any(is_sgml) != all(is_sgml):
        raise CematError(f"only one of {' and '.join(paths)} is SGML. Give both in one format.")
    return "sgml" if all(is_sgml) else "lines"


def _crawl_files(entry: CorpusEntry, base: Path, languages: Languages) -> list[_Found]:
    paths: dict[str, bool] = {}
    for path in find_files(entry.crawl, base):
        if _suffix(path) == "paths":
            root = locate(entry.root, base) if entry.root else _root_of(path)
            paths |= dict.fromkeys(_listed_paths(path, root), True)
        else:
            paths[path] = False
    chosen = seeded_slice(list(paths), entry.files, entry.seed) if entry.files else paths
    return [_Found("crawl", (path,), languages, paths[path]) for path in chosen]


def _root_of(listing: str) -> str:
    """Common Crawl's lists are relative to the folder that holds `crawl-data`."""
    return listing.rpartition(_CRAWL_FOLDER if _CRAWL_FOLDER in listing else "/")[0]


def _listed_paths(listing: str, root: str) -> list[str]:
    with storage.open_whole(listing) as file:
        names = [line.strip() for line in read_stream(file, listing, storage.file_name(listing))]
    for number, name in enumerate(names, 1):
        if storage.is_url(name) or re.search(r"(^|/)\.\.(/|$)", name):
            raise CematError(
                f"{listing}:{number}: {name!r} leads out of {root}. List paths below one place, "
                "and name that place with `root:`."
            )
    if not any(names):
        raise CematError(f"{listing} lists no files. Fetch it again.")
    return [storage.join(root, name.lstrip("/")) for name in names if name]


def seeded_slice(paths: list[str], count: int, seed: int) -> list[str]:
    """A random `count` of the files. A larger slice begins with the smaller, on any mirror."""

    def rank(path: str) -> bytes:
        return hashlib.sha256(ascii((seed, storage.file_name(path))).encode()).digest()

    return sorted(paths, key=rank)[:count]
