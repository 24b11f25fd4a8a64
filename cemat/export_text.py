"""Shards as line-aligned text files, in input order."""

import filecmp
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa

from cemat.schemas.errors import CematError
from cemat.schemas.manifest import Corpus
from cemat.schemas.rows import SIDES, links_from_arrow, read_words
from cemat.schemas.shards import Shards


def export_text(shards: Shards, out: Path, overwrite: bool) -> list[Path]:
    """Write one set of files per split and pair. Returns their paths."""
    out.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".", dir=out) as staged:
        for corpus in shards.manifest.corpora:
            _append_corpus(corpus, shards, Path(staged))
        moves = {path: out / path.name for path in sorted(Path(staged).iterdir())}
        # Names such as train.de are also the usual names of the corpora themselves.
        for new, old in moves.items():
            if not overwrite and old.exists() and not filecmp.cmp(new, old, shallow=False):
                raise CematError(f"{old} exists. Choose another --out, or add --overwrite.")
        return [new.replace(old) for new, old in moves.items()]


def _append_corpus(corpus: Corpus, shards: Shards, folder: Path) -> None:
    prefix = f"{corpus.split}.{corpus.pair}" if len(corpus.languages) == 2 else corpus.split
    for block in shards.blocks(*corpus.shards):
        for suffix, lines in _lines(block, corpus, shards).items():
            with (folder / f"{prefix}.{suffix}").open("a", encoding="utf-8") as file:
                file.writelines(f"{line}\n" for line in lines)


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
