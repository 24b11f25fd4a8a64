"""Shards as line-aligned text files, in input order."""

from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from typing import TextIO

import pyarrow as pa

from cemat.schemas.files import atomic
from cemat.schemas.manifest import Corpus
from cemat.schemas.rows import SIDES, links_from_arrow, read_words
from cemat.schemas.shards import Shards


def export_text(shards: Shards, out: Path) -> list[Path]:
    """Write one set of files per split and pair. Returns their paths."""
    groups: defaultdict[str, list[Corpus]] = defaultdict(list)
    for corpus in shards.manifest.corpora:
        groups[
            f"{corpus.split}.{corpus.pair}" if len(corpus.languages) == 2 else corpus.split
        ].append(corpus)
    written: list[Path] = []
    for prefix, corpora in groups.items():
        with ExitStack() as stack:
            files: dict[Path, TextIO] = {}
            for corpus, block in ((c, b) for c in corpora for b in shards.blocks(*c.shards)):
                for suffix, lines in _lines(block, corpus, shards).items():
                    if (path := out / f"{prefix}.{suffix}") not in files:
                        partial = stack.enter_context(atomic(path))
                        files[path] = stack.enter_context(partial.open("w", encoding="utf-8"))
                    files[path].writelines(f"{line}\n" for line in lines)
        written += files
    return written


def _lines(block: pa.RecordBatch, corpus: Corpus, shards: Shards) -> dict[str, list[str]]:
    """A block's lines for each file, by the file's suffix."""
    lines = {}
    for side, language in zip(SIDES, corpus.languages, strict=False):
        if shards.manifest.keep_text:
            lines[language] = block[f"{side}_text"].to_pylist()
        sentences = list(read_words(block, side, shards.vocabulary))
        lines[f"tok.{language}"] = [" ".join(sentence.words) for sentence in sentences]
        lines[f"bpe.{language}"] = [" ".join(sentence.marked_words) for sentence in sentences]
    if len(corpus.languages) == 2:
        lines["align"] = [pharaoh(links) for links in links_from_arrow(block["links"]).tolist()]
    return lines


def pharaoh(links: list[list[int]]) -> str:
    """`i-j` for each source word i and target word j of each link, counting words from 0."""
    return " ".join(
        f"{i}-{j}"
        for source_start, source_end, target_start, target_end, _ in links
        for i in range(source_start, source_end)
        for j in range(target_start, target_end)
    )
