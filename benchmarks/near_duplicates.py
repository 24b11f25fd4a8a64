"""What `near_duplicate` drops of real corpora and of edited copies, and what it costs."""

import random
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import pyarrow.dataset

from harness import data_folder, generate, lines, multi30k, ntrex, prepare, wmt, write_lines

NEAR = {"cleaning": {"filters": ["near_duplicate"]}, "vocabulary": {"sentencepiece": 4_000}}
rng = random.Random(1)


def with_words_changed(line: str, count: int) -> str:
    words = line.split()
    for place in rng.sample(range(len(words)), min(count, len(words))):
        words[place] = words[place][::-1] + "x"
    return " ".join(words)


EDITS: dict[str, Callable[[str, str], tuple[str, str]]] = {
    "case, digits, punctuation": lambda a, b: (f"1. {a.upper()}", f"1. {b.lower()}!"),
    "a word on one side": lambda a, b: (with_words_changed(a, 1), b),
    "a word on each side": lambda a, b: (with_words_changed(a, 1), with_words_changed(b, 1)),
    "five words on each side": lambda a, b: (with_words_changed(a, 5), with_words_changed(b, 5)),
}


def dropped_shares(files: dict[str, Path], folder: Path) -> str:
    """Add edited copies of the first pairs to a corpus, and say how much of each kind goes."""
    pairs = list(dict.fromkeys(zip(*map(lines, files.values()), strict=True)))
    kinds = ["clean"] * len(pairs) + [*EDITS] * 250
    pairs += [EDITS[kind](*pairs[n]) for n, kind in enumerate(kinds[len(pairs) :])]
    sides = zip(files, zip(*pairs, strict=True), strict=True)
    corpus = {code: write_lines(folder / code, side) for code, side in sides}
    lenient = NEAR["cleaning"] | {"max_ratio": None, "max_length": 1_000}
    prepare([corpus], "--workers", 1, out=folder / "out", **NEAR | {"cleaning": lenient})
    kept = pyarrow.dataset.dataset(folder / "out/train", format="arrow").to_table()["line"]
    left = Counter(kinds[line - 1] for line in kept.to_pylist())
    return " | ".join(f"{1 - left[kind] / n:.1%}" for kind, n in Counter(kinds).items())


if __name__ == "__main__":
    data = data_folder("multi30k", "wmt", "ntrex")
    corpora = {"captions": multi30k(data, "train", "de"), "Europarl": wmt(data, "train", "de")}
    corpora |= {f"news, {c}": each for each in ntrex(data) for c in ("hi", "zh") if c in each}
    print("corpus | its own rows |", " | ".join(EDITS))
    for name, files in corpora.items():
        with tempfile.TemporaryDirectory() as folder:
            print(name, dropped_shares(files, Path(folder)), sep=" | ", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        large = [generate(data, 200_000, Path(folder))]
        plain = prepare(large, "--workers", 1, vocabulary=NEAR["vocabulary"]).cpu_seconds
        near = prepare(large, "--workers", 1, **NEAR).cpu_seconds
    print(f"200,000 pairs: {near:.0f} CPU seconds against {plain:.0f} ({near / plain:.2f}×)")
