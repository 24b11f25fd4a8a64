"""What links and word lists add to `cemat fit` on a few thousand pairs, at equal time.

The row `word-list` also gives the aligner a word list.

Scores are on the validation sets. A rare listed word is a source word that the pairs have at most
twice, and whose listed translation is in the reference. It counts as right if the output has one.
"""

import argparse
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import yaml

from harness import CEMAT, ROOT, Corpus, data_folder, evaluate, lines, multi30k, run, write_lines

LISTED = 10_000


@dataclass(frozen=True)
class Job:
    """The first `rows` of `training` are used. `entries` is a word list in the same direction."""

    training: Corpus
    rows: int
    dev: Corpus
    entries: list[tuple[str, ...]]


def sorbian(data: Path) -> Job:
    train, dev = (
        {c: data / f"sorbian/{s}.{c}.gz" for c in ("de", "hsb")} for s in ("train", "devel")
    )
    return Job(train, 2_500, dev, [])


def captions(data: Path) -> Job:
    entries = [tuple(line.split()) for line in lines(data / "muse/en-de.txt.gz")[:LISTED]]
    return Job(multi30k(data, "train", "de"), 3_000, multi30k(data, "val", "de"), entries)


def guarani(data: Path) -> Job:
    """GATITOS lists English words, through which Spanish ones are matched."""
    train, dev = (
        {c: data / f"americasnlp/{s}.es-gn.{c}.gz" for c in ("es", "gn")} for s in ("train", "dev")
    )
    spanish, own = (
        dict(line.split("\t") for line in lines(data / f"gatitos/en-{c}.tsv.gz")) for c in train
    )
    return Job(train, 3_000, dev, [(spanish[word], own[word]) for word in own if word in spanish])


JOBS = {"sorbian": sorbian, "captions": captions, "guarani": guarani}


def words(text: str) -> list[str]:
    return re.findall(r"[\w'’\u0303]+", text.lower())


def rare_words_right(job: Job, output: list[str]) -> list[bool]:
    source, listed = next(iter(job.training.values())), defaultdict(set)
    counts = Counter(words(" ".join(lines(source)[: job.rows])))
    for word, translation in job.entries:
        listed[word.lower()].add(translation.lower())
    return [
        not listed[word].isdisjoint(words(ours))
        for text, reference, ours in zip(*map(lines, job.dev.values()), output, strict=True)
        for word in words(text)
        if counts[word] <= 2 and not listed[word].isdisjoint(words(reference))
    ]


def recipes(job: Job, folder: Path) -> dict[str, Path]:
    """Write each row's recipe, and the files that it names."""
    pairs = {c: lines(path)[: job.rows] for c, path in job.training.items()}

    def corpus(name: str, texts: Iterable[Iterable[str]]) -> dict[str, Any]:
        own = zip(pairs, texts, strict=True)
        files = {c: str(write_lines(folder / f"{name}.{c}", text)) for c, text in own}
        return {"name": name, "parallel": files}

    valid = corpus("valid", map(lines, job.dev.values())) | {"split": "valid"}
    linked: dict[str, Any] = {"corpora": [corpus("train", pairs.values()), valid]}
    rows = {"no-links": linked | {"alignment": {"statistical": False}}, "links": linked}
    if job.entries:
        path = write_lines(folder / f"words.{'-'.join(pairs)}.tsv", map("\t".join, job.entries))
        rows["word-list"] = linked | {"word_lists": str(path)}
    return {row: write_lines(folder / f"{row}.yaml", [yaml.safe_dump(rows[row])]) for row in rows}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=list(JOBS), metavar="|".join(JOBS))
    parser.add_argument("--out", type=Path, default=ROOT / "out/alignment-gain")
    parser.add_argument("--minutes", type=float, default=5)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2])
    options = parser.parse_args()
    data = data_folder("multi30k", "muse", "sorbian", "americasnlp", "gatitos")
    for name in options.jobs:
        job, out = JOBS[name](data), options.out.resolve() / name
        source, target = job.dev
        for seed in options.seeds:
            chrf = {}
            for row, recipe in recipes(job, out / str(seed)).items():
                model, output = out / f"{seed}/{row}", out / f"{seed}/{row}.txt"
                flags = "-s", source, "-t", target, "--max-minutes", options.minutes, "--seed", seed
                run(*CEMAT, "fit", recipe, *flags, "--out", model)
                found = evaluate(model, f"{source}-{target}", job.dev.values(), "--output", output)
                chrf[row] = found["chrf"]
                right = rare_words_right(job, output.read_text("utf-8").split("\n")[:-1])
                print(
                    f"{name:9} seed {seed}  {row:10} BLEU {found['bleu']:4.1f}  "
                    f"chrF {chrf[row]:4.1f} ({chrf[row] / chrf['no-links']:.2f}x)",
                    f" {fmean(right):.0%} of {len(right)} rare listed words" if right else "",
                    flush=True,
                )


if __name__ == "__main__":
    main()
