"""`cemat align` beside eflomal and SimAlign: error rates, and then time and memory.

All get the same words. eflomal gets them lower-cased, and its error rate is the lowest over two
lengths of prefix and six symmetrizations, chosen on the scored rows. It needs `eflomal-align`.
SimAlign's links are the mutual nearest subwords in multilingual BERT's eighth layer. For languages
with no human links at hand, those serve as model-labelled ones.
"""

import argparse
import random
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from cemat.common.lines import read_lines
from harness import CEMAT, Finished, data_folder, generate, run, write_lines
from human_links import Sentences, error_rate, human_sets
from link_quality import Gold, Links

Pairs = set[tuple[int, int]]
MODEL_LABELLED, FEW_PAIRS, FEW_LABELLED = ("zh", "ja", "ar", "tr"), 1_300, 200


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


def parsed(text: str, rows: int) -> list[Pairs]:
    lines = text.split("\n")[:rows]
    return [{tuple(map(int, link.split("-"))) for link in line.split()} for line in lines]


def numbered(rows: list[Pairs]) -> Links:
    return {(row, *link) for row, links in enumerate(rows) for link in links}


def symmetrized(folder: Path, rows: int) -> Iterator[Links]:
    forward, reverse = (
        parsed((folder / name).read_text(), rows) for name in ("forward", "reverse")
    )
    ways = (
        (f, r, f & r, f | r, grow_diag(f, r, False), grow_diag(f, r, True))
        for f, r in zip(forward, reverse, strict=True)
    )
    return map(numbered, zip(*ways, strict=True))


def align(files: dict[str, Path], *flags: object) -> list[object]:
    source, target = files
    return [*CEMAT, "align", *files.values(), "-s", source, "-t", target, "--tokenized", *flags]


def simalign(gold: Gold) -> Gold:
    """Return a set's sentences with multilingual BERT's links."""
    from link_agreement import embed, label

    found = Gold(gold.languages, gold.sentences, set(), set())
    label(found, *(embed(list(side)) for side in zip(*gold.sentences, strict=True)))
    return found


def model_labelled_sets(data: Path) -> Iterator[tuple[Gold, Sentences]]:
    from link_agreement import words_of

    for code in MODEL_LABELLED:
        sides = (words_of(data, own, slice(FEW_PAIRS)) for own in ("en", code))
        text = list(zip(*sides, strict=True))
        random.Random(0).shuffle(text)
        yield simalign(Gold(("en", code), text[:FEW_LABELLED], set(), set())), text


def compare_links(gold: Gold, text: Sentences, muse: Path, folder: Path) -> list[str]:
    sides = [[" ".join(words) for words in side] for side in zip(*text, strict=True)]
    files = {c: write_lines(folder / c, s) for c, s in zip(gold.languages, sides, strict=True)}
    lower, rows, theirs = list(map(lower_cased, files.values())), len(gold.sentences), 1.0
    for prefix in (4, 5):
        eflomal(lower, prefix, folder)
        theirs = min(theirs, *(error_rate(found, gold) for found in symmetrized(folder, rows)))
    listed = [p for p in sorted(muse.iterdir()) if set(p.name[:5].split("-")) == set(files)]
    cells = ["-".join(gold.languages), f"{theirs:.3f}"]
    for flags in ([], [flag for path in listed for flag in ("--dictionary", path)]):
        rate = error_rate(numbered(parsed(run(*align(files, *flags)).stdout, rows)), gold)
        cells.append(f"{rate:.3f} ({rate / theirs:.2f}×)")
    return cells


def cost(finished: Finished) -> str:
    seconds = f"{finished.cpu_seconds:.0f} CPU s, {finished.seconds:.0f} s"
    return f"{seconds}, {finished.peak_bytes / 1e6:.0f} MB"


def compare_cost(data: Path, pairs: int, is_beside_eflomal: bool, folder: Path) -> None:
    files = generate(data, pairs, folder, compressed=False)
    quietly = "sh", "-c", 'exec "$@" > /dev/null', "sh"
    ours = run(*quietly, *align(files, "--save", folder / "saved"))
    print(f"{pairs:,} pairs: ours {cost(ours)}", flush=True)
    for code, path in files.items():
        with path.open(encoding="utf-8") as file:
            write_lines(folder / code, [line.rstrip("\n") for line in islice(file, 1_000)])
    few = run(*align({code: folder / code for code in files}, "--aligner", folder / "saved"))
    print(f"1,000 lines with that model: {few.seconds:.1f} s", flush=True)
    if is_beside_eflomal:
        theirs = eflomal(list(map(lower_cased, files.values())), 4, folder)
        print(f"eflomal {cost(theirs)}: {theirs.cpu_seconds / ours.cpu_seconds:.1f}× our CPU time")
        sides = ([line.split() for line in read_lines(folder / code)] for code in files)
        sample, started = list(zip(*sides, strict=True))[:500], time.process_time()
        simalign(Gold(("en", "de"), sample, set(), set()))
        seconds = (time.process_time() - started) / len(sample) * pairs
        print(f"SimAlign, scaled from {len(sample)} pairs: {seconds:,.0f} CPU s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, nargs="*", default=[1_000_000])
    parser.add_argument(
        "--alone", type=int, nargs="*", default=[10_000_000], help="Time only ours."
    )
    parser.add_argument("--only-cost", action="store_true")
    arguments = parser.parse_args()
    if (arguments.pairs or not arguments.only_cost) and not shutil.which("eflomal-align"):
        sys.exit("eflomal is not installed: pip install eflomal")
    data = data_folder("alignment", "muse", "ntrex", "wmt")
    if not arguments.only_cost:
        print("Error rate on the scored half: pair | eflomal | ours | with MUSE | SimAlign")
        for gold, text in human_sets(data):
            with tempfile.TemporaryDirectory() as scratch:
                cells = compare_links(gold, text, data / "muse", Path(scratch))
            print(*cells, f"{error_rate(simalign(gold).sure, gold):.3f}", sep=" | ", flush=True)
        print(f"Against model-labelled links, from {FEW_PAIRS:,} pairs")
        for gold, text in model_labelled_sets(data):
            with tempfile.TemporaryDirectory() as scratch:
                print(
                    *compare_links(gold, text, data / "muse", Path(scratch)), sep=" | ", flush=True
                )
    for pairs in (*arguments.pairs, *arguments.alone):
        with tempfile.TemporaryDirectory() as scratch:
            compare_cost(data, pairs, pairs in arguments.pairs, Path(scratch))
