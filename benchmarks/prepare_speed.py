"""CPU time of `cemat prepare --workers 1`, beside an earlier commit and the plain libraries.

    python benchmarks/prepare_speed.py [--against COMMIT]

cemat is timed as a whole command, from an empty folder, with default cleaning. Its start-up is the
time of the same recipe on the first line of each file. sacremoses and subword-nmt are timed on
their calls alone, line by line, with the text already in memory and nothing written.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from sacremoses import MosesPunctNormalizer, MosesTokenizer
from subword_nmt.apply_bpe import BPE

from cemat.text.tokenizers.fugashi import Fugashi
from cemat.text.tokenizers.jieba import Jieba
from harness import (
    ROOT,
    Corpus,
    checked_out,
    data_folder,
    first_lines,
    importing_from,
    lines,
    multi30k,
    ntrex,
    prepare,
    wmt,
)

REPEATS = 3


def all_corpora(data: Path) -> list[Corpus]:
    """Each file of the Multi30k and WMT samples once, so no text is repeated."""
    splits = "train", "val", "test_2016_flickr"
    return [
        *(multi30k(data, split, "de") for split in splits),
        *(
            {code: data / f"multi30k/{split}.{code}.gz" for code in ("cs", "fr")}
            for split in splits
        ),
        *(wmt(data, "train", code) for code in ("de", "cs")),
        *(wmt(data, "dev", code) for code in ("de", "cs", "ro")),
        *({code: data / f"wmt/mono.{code}.gz"} for code in ("en", "de", "cs")),
    ]


def many_scripts(data: Path) -> list[Corpus]:
    """NTREX's 32 files, two by two. With 1,500 lines a language, no cache gets warm."""
    files = sorted({code: path for corpus in ntrex(data) for code, path in corpus.items()}.items())
    return [dict(files[i : i + 2]) for i in range(0, len(files), 2)]


def plain_tokenizer(code: str) -> Callable[[str], list[str]]:
    if code in ("ja", "zh"):
        return Fugashi.segmenter("ja", b"") if code == "ja" else Jieba.segmenter("zh", b"")
    return partial(MosesTokenizer(code).tokenize, aggressive_dash_splits=True)


def line_by_line(texts: list[tuple[str, list[str]]], codes: Path) -> float:
    with codes.open(encoding="utf-8") as file:
        bpe = BPE(file)
    tools = {code: (MosesPunctNormalizer(code), plain_tokenizer(code)) for code, _ in texts}
    started = time.process_time()
    for code, text in texts:
        normalizer, tokenize = tools[code]
        for line in text:
            bpe.segment_tokens(tokenize(normalizer.normalize(line)))
    return time.process_time() - started


def compare(
    title: str, corpora: list[Corpus], muse: Path, roots: dict[str, Path], scratch: Path
) -> None:
    """roots: the checkout of each side, with the earlier commit first."""
    texts = [(code, lines(path)) for corpus in corpora for code, path in corpus.items()]
    learned, tiny = scratch / "learned", first_lines(corpora, scratch)
    with importing_from(next(iter(roots.values()))):
        settings = {"vocabulary": {"merges": 32_000}, "tokenizers": {"ja": {"name": "fugashi"}}}
        prepare(corpora, out=learned, **settings)
    given = {"vocabulary": {"reuse": str(learned)}}

    def times(root: Path) -> list[float]:
        with importing_from(root):
            return [
                prepare(part, "--workers", 1, **given, **more).cpu_seconds
                for more in ({}, {"dictionaries": str(muse)})
                for part in (corpora, tiny)
            ]

    for root in roots.values():
        with importing_from(root):
            prepare(tiny, "--workers", 1, **given)  # Compiles the source, as an install would.
    rounds = [list(map(times, roots.values())) for _ in range(REPEATS)]
    theirs = line_by_line(texts, learned / "bpe.codes")
    print(f"\n{title}: {sum(len(text) for _, text in texts):,} lines; line by line {theirs:.1f} s")
    for name, runs in zip(roots, zip(*rounds, strict=True), strict=True):
        whole, start, linked, linked_start = map(statistics.median, zip(*runs, strict=True))
        added = sorted((c - d) / (a - b) - 1 for a, b, c, d in runs)
        print(
            f"{name:8} {whole:.1f} s (start-up {start:.2f}), with dictionaries {linked:.1f} s "
            f"({linked_start:.2f}); {theirs / whole:.1f}× line by line, and "
            f"{theirs / (whole - start):.1f}× without start-up; without start-up dictionaries add "
            f"{statistics.median(added):.0%} ({added[0]:.0%} to {added[-1]:.0%})",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--against", default="335613e")
    commit, data = parser.parse_args().against, data_folder("multi30k", "wmt", "ntrex", "muse")
    for title, corpora in (("Multi30k and WMT", all_corpora(data)), ("NTREX", many_scripts(data))):
        with tempfile.TemporaryDirectory() as folder:
            roots = {commit: checked_out(commit, Path(folder)), "now": ROOT}
            compare(title, corpora, data / "muse", roots, Path(folder))
