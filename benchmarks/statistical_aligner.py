"""The statistical aligner beside eflomal: error rates on human links, and then time and memory.

Both get the same words. eflomal gets them lower-cased, and its error rate is the lowest over two
lengths of prefix and six symmetrizations, chosen on the scored rows. It needs `eflomal-align`.
"""

import argparse
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

import cemat
from cemat.shards.reading import sure_links
from harness import CEMAT, Finished, data_folder, generate, run, write_lines
from human_links import CHOSEN_ON, SCORED, Sentences, error_rate, half, human_sets
from link_quality import Gold, Links

Pairs = set[tuple[int, int]]
UNCLEANED = {"max_ratio": 1_000, "max_length": 1_000}


def eflomal(files: list[Path], prefix: int, folder: Path) -> Finished:
    flags = "--source-prefix", prefix, "--target-prefix", prefix, "--overwrite"
    outputs = "-f", folder / "forward", "-r", folder / "reverse"
    return run("eflomal-align", "-s", files[0], "-t", files[1], *outputs, *flags)


def lower_cased(path: Path) -> Path:
    copy = path.with_name(f"{path.name}.lower")
    with path.open(encoding="utf-8") as old, copy.open("w", encoding="utf-8") as new:
        new.writelines(map(str.lower, old))
    return copy


def grow_diag(forward: Pairs, reverse: Pairs, final_and: bool) -> Pairs:
    """Koehn's symmetrization: add to the intersection the neighbouring links of unlinked words."""
    links, size = forward & reverse, -1

    def free(i: int, j: int) -> list[bool]:
        return [all(a != i for a, _ in links), all(b != j for _, b in links)]

    while size < (size := len(links)):
        for i, j in sorted((forward | reverse) - links):
            if any(free(i, j)) and any(abs(a - i) < 2 and abs(b - j) < 2 for a, b in links):
                links.add((i, j))
    for i, j in sorted((forward | reverse) - links) if final_and else ():
        if all(free(i, j)):
            links.add((i, j))
    return links


def symmetrized(folder: Path, rows: int) -> Iterator[Links]:
    forward, reverse = (
        [{tuple(map(int, link.split("-"))) for link in line.split()} for line in text[:rows]]
        for text in ((folder / name).read_text().split("\n") for name in ("forward", "reverse"))
    )
    ways = (
        (f, r, f & r, f | r, grow_diag(f, r, False), grow_diag(f, r, True))
        for f, r in zip(forward, reverse, strict=True)
    )
    for way in zip(*ways, strict=True):
        yield {(row, *link) for row, links in enumerate(way) for link in links}


def ours(files: dict[str, Path], out: Path, **settings: Any) -> Finished:
    settings |= {"cleaning": UNCLEANED, "vocabulary": {"merges": 1_000}}
    corpus = {"name": "c", "parallel": {c: str(p) for c, p in files.items()}, "stage": "tokenized"}
    (recipe := out.with_suffix(".yaml")).write_text(
        yaml.safe_dump({"corpora": [corpus]} | settings)
    )
    return run(*CEMAT, "prepare", recipe, "--out", out, "--workers", 1)


def our_links(out: Path, gold: Gold) -> tuple[Links, Links]:
    """Return all the links of a set's sentences, and the sure ones."""
    rows = cemat.Shards(out).rows("train", "-".join(gold.languages))
    # A repeated pair is stored once.
    by_words = {(tuple(row.source.words), tuple(row.target.words)): row for row in rows}
    own = [by_words.get((tuple(source), tuple(target))) for source, target in gold.sentences]
    every, sure = (
        {(n, *p) for n, row in enumerate(own) if row for link in links(row) for p in link.pairs}
        for links in (cemat.Row.links, sure_links)
    )
    return every, sure


def precision(found: Links, gold: Gold, which: int) -> float:
    found = half(found, gold, which)
    return len(found & (gold.sure | gold.possible)) / len(found)


def compare_links(gold: Gold, text: Sentences, muse: Path, folder: Path) -> None:
    sides = [[" ".join(words) for words in side] for side in zip(*text, strict=True)]
    files = {c: write_lines(folder / c, s) for c, s in zip(gold.languages, sides, strict=True)}
    lower, theirs = list(map(lower_cased, files.values())), 1.0
    for prefix in (4, 5):
        eflomal(lower, prefix, folder)
        theirs = min(
            theirs, *(error_rate(f, gold) for f in symmetrized(folder, len(gold.sentences)))
        )
    cells = ["-".join(gold.languages), f"{theirs:.3f}"]
    for settings in ({}, {"dictionaries": str(muse)}):
        ours(
            files,
            out := folder / f"out{len(settings)}",
            alignment={"statistical": True},
            **settings,
        )
        every, sure = our_links(out, gold)
        rate, shares = (
            error_rate(every, gold),
            [precision(sure, gold, w) for w in (CHOSEN_ON, SCORED)],
        )
        cells += [f"{rate:.3f} ({rate / theirs:.2f}×)"]
        cells += ["{:.3f}, {:.3f}; {:.0%}".format(*shares, len(sure) / len(every))]
    print(*cells, sep=" | ", flush=True)


def compare_cost(data: Path, pairs: int, folder: Path) -> None:
    files = generate(data, pairs, folder, compressed=False)
    lower = list(map(lower_cased, files.values()))
    without = ours(files, folder / "plain")
    whole = ours(files, folder / "linked", alignment={"statistical": True})
    theirs, added = eflomal(lower, 4, folder), whole.cpu_seconds - without.cpu_seconds
    print(
        f"{pairs:,} pairs. CPU seconds: eflomal {theirs.cpu_seconds:.0f}; all of prepare "
        f"{whole.cpu_seconds:.0f} ({theirs.cpu_seconds / whole.cpu_seconds:.1f}× as fast); what "
        f"aligning adds {added:.0f} ({theirs.cpu_seconds / added:.1f}×). Peak MB: eflomal "
        f"{theirs.peak_bytes / 1e6:.0f}; prepare {whole.peak_bytes / 1e6:.0f} "
        f"({whole.peak_bytes / theirs.peak_bytes:.2f}×), "
        f"without links {without.peak_bytes / 1e6:.0f}",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, nargs="*", default=[100_000, 1_000_000])
    parser.add_argument("--only-cost", action="store_true")
    arguments = parser.parse_args()
    if not shutil.which("eflomal-align"):
        sys.exit("eflomal is not installed: pip install eflomal")
    data = data_folder("alignment", "muse", "ntrex", "multi30k", "wmt")
    if not arguments.only_cost:
        print("Error rate on the scored half; sure links: precision on each half, and their share")
        print("pair | eflomal | ours | sure | ours with MUSE | sure")
    for gold, text in () if arguments.only_cost else human_sets(data):
        with tempfile.TemporaryDirectory() as scratch:
            compare_links(gold, text, data / "muse", Path(scratch))
    for pairs in arguments.pairs:
        with tempfile.TemporaryDirectory() as scratch:
            compare_cost(data, pairs, Path(scratch))
