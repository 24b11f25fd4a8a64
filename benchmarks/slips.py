"""Slips planted in real corpora, false alarms on corpora without any, and the cost of looking.

The constants of `pipeline/inputs/offsets.py` were chosen on the corpora that --tuning scores.
One rule, that offset 0 must fit clearly worse, was added after false alarms on the others.
The baseline, "before", is to pair line n with line n.
"""

import argparse
import tempfile
import time
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from unittest import mock

import numpy as np

from cemat.common.ragged import Array
from cemat.pipeline.inputs.offsets import find_slips
from cemat.pipeline.plan import plan_job
from cemat.pipeline.steps import read
from cemat.pipeline.work import chunks
from harness import (
    Corpus,
    data_folder,
    generate,
    lines,
    multi30k,
    ntrex,
    prepare,
    wmt,
    write_recipe,
)

Lengths = tuple[Array, Array]
# Each fault's lines that are lost (or, below 0, gained), and how many lines later it is made up.
FAULTS = {
    "a line lost, made up at the end": (1, None),
    "two lines joined, made up 300 later": (1, 300),
    "a line split, made up 100 later": (-1, 100),
    "a line lost, made up 40 later": (1, 40),
    "10 lines lost, made up 300 later": (10, 300),
    "300 lines lost, made up at the end": (300, None),
}
MOST_ROWS, COST_PAIRS = 3_000, 300_000


def lengths(corpus: Corpus) -> Lengths:
    first, second = (np.array(list(map(len, lines(path)))) for path in corpus.values())
    return first, second


def corpora(data: Path, is_tuning: bool) -> dict[str, Lengths]:
    def americas(split: str, codes: str) -> dict[str, Corpus]:
        name = f"americasnlp/{split}.es-{{}}.{{}}.gz".format
        return {f"{split} {c}": {s: data / name(c, s) for s in ("es", c)} for c in codes.split()}

    news = {f"NTREX {min(set(corpus) - {'en'})}": corpus for corpus in ntrex(data)}
    if is_tuning:
        found = {"Multi30k de": multi30k(data, "train", "de"), "WMT de": wmt(data, "train", "de")}
        found |= americas("train", "aym bzd hch tar") | {"NTREX ja": news["NTREX ja"]}
    else:
        found = {f"Multi30k {code}": multi30k(data, "train", code) for code in ("cs", "fr")}
        found |= {"WMT cs": wmt(data, "train", "cs"), "WMT ro": wmt(data, "dev", "ro")}
        found |= {"Sorbian": {code: data / f"sorbian/train.{code}.gz" for code in ("de", "hsb")}}
        found |= americas("train", "cni gn nah oto shp") | americas("dev", "aym cni gn hch shp")
        found |= {f"NTREX {code}": news[f"NTREX {code}"] for code in ("ar", "hi", "ko", "my", "zh")}
    return {name: lengths(corpus) for name, corpus in found.items()}


def planted(second: Array, fault: str, at: int, rng: np.random.Generator) -> Lengths:
    """Return the second side with a fault, and each line's true row, or -1 if it has none."""
    (lost, later), rows = FAULTS[fault], np.arange(len(second))
    end = at + abs(lost) + later if later else len(second)
    if lost > 0:
        rows = np.concatenate([rows[:at], rows[at + lost : end], [-1] * lost, rows[end:]])
    else:
        rows = np.concatenate([rows[:at], [-1, -1], rows[at + 1 : end], rows[end + 1 :]])
    slipped = np.where(rows < 0, rng.choice(second, len(rows)), second[rows])
    if "joined" in fault:
        slipped[at], rows[at] = second[at] + 1 + second[at + 1], -1
    if "split" in fault:
        slipped[at : at + 2] = second[at] // 2, second[at] - second[at] // 2
    return slipped, rows


def trial(first: Array, second: Array, fault: str, rng: np.random.Generator) -> list[float]:
    """Return the error in the line, the wrong pairs before and after, and the right ones lost."""
    start = rng.integers(max(1, len(first) - MOST_ROWS))
    first, second = first[start : start + MOST_ROWS], second[start : start + MOST_ROWS]
    at, own = int(rng.integers(5, len(first) // 3)), np.arange(len(first))
    slipped, truth = planted(second, fault, at, rng)
    found = find_slips(first, slipped)
    partners = found.partners if found else own
    right = (truth[partners] == own)[partners >= 0]
    error = min(abs(slip.start - at) for slip in found.slips) if found else np.nan
    return [error, (truth != own).sum(), (~right).sum(), (truth >= 0).sum() - right.sum()]


def summary(trials: list[list[float]]) -> str:
    errors, before, after, lost = np.transpose(trials)
    is_found = ~np.isnan(errors)
    median, high = np.quantile(errors[is_found], [0.5, 0.9])
    return (
        f"{is_found.mean():.1%} | {median:.0f} / {high:.0f} | {before.mean():,.0f} | "
        f"{after.mean():.1f} | {lost[is_found].mean():.0f}"
    )


def without_slips(first: Array, second: Array) -> Iterator[tuple[str, Lengths]]:
    """Yield a corpus in forms that are odd, but in which no run of lines has slipped."""
    rng, rows = np.random.default_rng(1), np.arange(len(first))
    yield "as published", (first, second)
    for name, key in ("one side's length", first), ("both sides' length", first + second):
        order = key.argsort(kind="stable")
        yield f"sorted by {name}", (first[order], second[order])
    repeated = rows.repeat(rng.integers(1, 6, len(rows)))[: len(rows)]
    yield "lines repeated", (first[repeated], second[repeated])
    yield "one side shuffled", (first, rng.permutation(second))
    for name, run in ("half the pairs wrong", 1), ("half the runs of 50 wrong", 50):
        is_wrong = (rng.random(len(rows)) < 0.5)[rows // run]
        yield name, (first, np.where(is_wrong, rng.permutation(second), second))


def word_lists(data: Path, is_tuning: bool) -> Iterator[tuple[str, Lengths]]:
    for path in sorted([*(data / "muse").glob("*.gz"), *(data / "gatitos").glob("*.gz")]):
        if is_tuning == (path.parent.name == "gatitos" or path.name[3:5] in ("cs", "ja")):
            entries = [line.split("\t" if "\t" in line else " ", 1) for line in lines(path)]
            first, second = np.array([list(map(len, e)) for e in entries if len(e) == 2]).T
            yield "word lists", (first, second)


def false_alarms(cases: list[tuple[str, Lengths]]) -> Iterator[str]:
    for form in dict(cases):
        own, started = [sides for name, sides in cases if name == form], time.process_time()
        alarms = sum(len(found.slips) for sides in own if (found := find_slips(*sides)))
        rows, seconds = sum(len(first) for first, _ in own), time.process_time() - started
        yield f"{form} | {rows:,} | {alarms} | {seconds / rows * 1e6:.1f}"


def reading_seconds(corpus: Corpus, is_checked: bool) -> float:
    """Return the CPU seconds of the Read step alone."""
    unchecked = mock.patch.object(chunks, "without_slips", lambda batches, *_: batches)
    with tempfile.TemporaryDirectory() as folder, nullcontext() if is_checked else unchecked:
        plan = plan_job(write_recipe(Path(folder, "recipe.yaml"), [corpus]), Path(folder, "out"))
        started = time.process_time()
        list(read.read(plan.sources[0], plan.job, plan.job.store()))
        return time.process_time() - started


def reading_cost(data: Path) -> str:
    with tempfile.TemporaryDirectory() as folder:
        corpus = generate(data, COST_PAIRS, Path(folder), compressed=False)
        runs = [[reading_seconds(corpus, way) for way in (False, True)] for _ in range(5)]
        whole = prepare([corpus], "--workers", 1).cpu_seconds
    without, checked = np.min(runs, axis=0)
    return (
        f"{COST_PAIRS:,} clean pairs: Read takes {checked:.2f} CPU-s, and {without:.2f} unchecked. "
        f"The check is {(checked - without) / whole:.1%} of all of `prepare` ({whole:.0f} s)."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tuning", action="store_true")
    parser.add_argument("--trials", type=int, default=10, help="for each corpus and fault")
    parser.add_argument("--no-cost", action="store_true", help="do not time `prepare`")
    options = parser.parse_args()
    data = data_folder("multi30k", "wmt", "ntrex", "americasnlp", "sorbian", "muse", "gatitos")
    real, rng = corpora(data, options.tuning), np.random.default_rng(1)
    results = {
        (name, fault): [trial(*sides, fault, rng) for _ in range(options.trials)]
        for name, sides in real.items()
        for fault in FAULTS
    }
    print("| found | lines off, median / 90% | wrong pairs before | after | right pairs lost")
    for group in (*FAULTS, *real):
        trials = [each for key, own in results.items() if group in key for each in own]
        print(f"{group} | {summary(trials)}")
    print("no slip | rows | false alarms | CPU µs a row")
    cases = [case for sides in real.values() for case in without_slips(*sides)]
    print(*false_alarms([*cases, *word_lists(data, options.tuning)]), sep="\n")
    if not options.no_cost:
        print(reading_cost(data))
