"""What each step of the pipeline costs at one size and at ten times that size.

    python benchmarks/step_scaling.py [rows] [files] [hashes] [words] [largest] [--scale FACTOR]

rows: a whole job on two plain files of generated pairs, which learns merges and has dictionaries.
files: a whole job on a crawl of tiny files, each of which gives a shard, as a real one about does.
hashes: deduplication alone, on the made-up hashes of rows of which a tenth repeat.
words: counting alone, on made-up words of which each shard shares half with the others.
largest: the memory of the largest tasks that a job of any size can have.

Each job runs in a process of its own, with one worker. An element is one result of a step, as
pickled. A call is a read, write, move, removal, listing or test for a file.
"""

import argparse
import gzip
import json
import pickle
import re
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import yaml

from cemat.common import storage
from cemat.common.ragged import Ragged
from cemat.pipeline.planning.plan import plan_job
from cemat.pipeline.runners import direct
from cemat.pipeline.runners.launch import launched
from cemat.pipeline.runners.workers import collect_garbage_rarely
from cemat.pipeline.steps import shuffle
from cemat.pipeline.steps.count import count_bytes
from cemat.pipeline.steps.job import Job
from cemat.pipeline.steps.pending import Chunk, PendingShard
from cemat.text.words import Words
from harness import data_folder, generate, lines, run, wmt, write_lines, write_recipe

SIZES = {"rows": 400_000, "files": 900, "hashes": 10_000_000, "words": 1_000_000}
CALLS = (
    *("describe", "files_under", "is_file", "move", "names_in"),
    *("read_bytes", "read_range", "remove", "write_bytes"),
)
SHARD_ROWS = 20_000


@dataclass
class Cost:
    """A step's totals, and the most that any one of its tasks needed."""

    tasks: int = 0
    seconds: float = 0
    calls: int = 0
    longest: float = 0
    element: int = 0
    memory: int = 0


@contextmanager
def measured() -> Iterator[dict[str, Cost]]:
    """Record the cost of each task that is done within, by the name of its step."""
    costs: dict[str, Cost] = defaultdict(Cost)
    do_task, calls = direct.do_task, [0]

    def counted(function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            calls[0] += 1
            return function(*arguments)

        return call

    def timed(task: Any, step: Any, job: Job, sides: Sequence[Any]) -> direct.TaskResult:
        Path("/proc/self/clear_refs").write_text("5")  # Resets the peak of memory.
        calls[0], started = 0, time.process_time()
        done = do_task(task, step, job, sides)
        seconds, cost = time.process_time() - started, costs[step.__name__]
        cost.tasks += 1
        cost.seconds += seconds
        cost.calls += calls[0]
        cost.longest = max(cost.longest, seconds)
        cost.element = max([cost.element, *map(len, map(pickle.dumps, done.results))])
        peak = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
        cost.memory = max(cost.memory, 1024 * int(peak))
        return done

    with ExitStack() as stack:
        stack.enter_context(mock.patch.object(direct, "do_task", timed))
        for name in CALLS:
            stack.enter_context(mock.patch.object(storage, name, counted(getattr(storage, name))))
        yield costs


def unobserved(step: str, tasks: int, results: Iterator[Any]) -> Iterator[Any]:
    return results


def whole_job(recipe: Path) -> dict[str, Cost]:
    with launched(plan_job(recipe, str(recipe.with_name("shards")))) as job, measured() as costs:
        direct.run_directly(job, map, unobserved)
    return costs


def rows(count: int, data: Path, folder: Path) -> dict[str, Cost]:
    corpus, test_set = generate(data, count, folder, compressed=False), wmt(data, "dev", "de")
    recipe = write_recipe(folder / "recipe.yaml", [corpus, test_set], dictionaries=f"{data}/muse")
    settings = yaml.safe_load(recipe.read_text())
    settings["corpora"][1]["split"] = "valid"
    recipe.write_text(yaml.safe_dump(settings))
    costs = whole_job(recipe)
    text, work = sum(map(size, corpus.values())), size(folder / ".shards.cemat-work")
    sizes = text, size(folder / "shards") - work, work
    print("Bytes a pair: text {:.0f}, shards {:.0f}, work {:.0f}".format(*np.divide(sizes, count)))
    return costs


def size(path: Path) -> int:
    return sum(each.stat().st_size for each in (path, *path.rglob("*")) if each.is_file())


def files(count: int, data: Path, folder: Path) -> dict[str, Cost]:
    text = [line for line in lines(wmt(data, "train", "de")["de"]) if 60 < len(line) < 160]
    for number in range(count):
        page = "\n".join(f"Am {number} {text[(4 * number + i) % len(text)]}" for i in range(4))
        head = f"WARC/1.0\r\nWARC-Type: conversion\r\nWARC-Target-URI: http://example.org/{number}"
        record = f"{head}\r\nContent-Length: {len(page.encode())}\r\n\r\n{page}\r\n\r\n"
        (folder / f"{number:05d}.warc.wet.gz").write_bytes(gzip.compress(record.encode()))
    corpus = {"name": "web", "crawl": "*.wet.gz", "languages": ["de"]}
    settings = {"corpora": [corpus], "shard_lines": 4, "vocabulary": {"merges": 2_000}}
    (folder / "recipe.yaml").write_text(yaml.safe_dump(settings))
    return whole_job(folder / "recipe.yaml")


@contextmanager
def made_up_shards(count: int, folder: Path) -> Iterator[tuple[Any, list[PendingShard]]]:
    """Yield the caller of a job's steps, and shards of one language that have no files yet."""
    recipe = write_recipe(folder / "recipe.yaml", [{"de": write_lines(folder / "a.de", ["a"])}])
    with launched(plan_job(recipe, str(folder / "shards"))) as job:
        corpus, chunks = job.corpus(job.examples[0], ("de",)), (Chunk("", SHARD_ROWS, 0, "", ()),)
        shards = [PendingShard(corpus, (0, number), chunks) for number in range(count)]
        yield direct._Steps(job, map, unobserved), shards


def hashes(count: int, data: Path, folder: Path) -> dict[str, Cost]:
    rng = np.random.default_rng(0)
    with made_up_shards(count // SHARD_ROWS, folder) as (do, shards):
        for number, shard in enumerate(shards):
            numbers = np.arange(SHARD_ROWS) + number * SHARD_ROWS
            numbers[::10] = rng.integers(count // 10, size=SHARD_ROWS // 10) * 10 + 1
            mixed = numbers.astype(np.uint64)[:, None] * np.array(
                [0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F], np.uint64
            )
            mixed ^= mixed >> np.uint64(32)
            checks = {"src": mixed[:, 0], "reason": pa.nulls(SHARD_ROWS, pa.string())}
            store = do.job.store()
            names = {"hashes": store.put(mixed.tobytes()), "row_checks": store.put_table(checks)}
            shards[number] = replace(shard, **names)
        with measured() as costs:
            kept = sum(shard.kept for shard in direct._deduplicate(shards, do))
    assert kept == 0.9 * count
    return costs


def words(count: int, data: Path, folder: Path) -> dict[str, Cost]:
    own = np.arange(SHARD_ROWS)
    with made_up_shards(count // SHARD_ROWS - 1, folder) as (do, shards):
        for number, shard in enumerate(shards):
            numbers = pa.array(np.append(own, own + (number + 1) * SHARD_ROWS)).cast(pa.string())
            distinct = pc.binary_join_element_wise("wort", numbers, "")
            text = Words(distinct, Ragged.from_lengths(np.arange(2 * SHARD_ROWS), own * 0 + 2))
            name = do.job.store().put_table({"src": text.to_arrow()})
            shards[number] = replace(
                shard, kept=SHARD_ROWS, words=name, word_bytes=(count_bytes(text),)
            )
        with measured() as costs:
            direct._count_words(shards, do)
    return costs


def largest_shards(count: int, data: Path, folder: Path) -> dict[str, Cost]:
    corpora = [generate(data, count, folder, compressed=False)]
    settings = {"shard_lines": count, "dictionaries": f"{data}/muse"}
    return whole_job(write_recipe(folder / "recipe.yaml", corpora, **settings))


def largest_shuffles(count: int, data: Path, folder: Path) -> dict[str, Cost]:
    with mock.patch.object(shuffle, "BUNDLE_BYTES", shuffle.MAX_TASK_BYTES):
        return hashes(count, data, folder / "hashes") | words(count // 2, data, folder / "words")


def in_own_process(case: str, size: int) -> Any:
    _, *said, costs = run(sys.executable, __file__, "--measure", case, size).stdout.splitlines()
    sys.stdout.writelines(f"{line}\n" for line in said)
    return json.loads(costs)


def largest() -> None:
    print("\nPeak memory with shards of the most characters, and shuffles of the largest bundles")
    costs = in_own_process("largest_shards", 200_000)
    costs |= in_own_process("largest_shuffles", 26_000_000)
    for step, cost in costs.items():
        if cost["longest"] > 0.2:
            print(f"{step:20}{cost['memory'] / 1e6:6,.0f} MB{cost['longest']:6.1f} s")


def compare(case: str, size: int) -> None:
    small, large = in_own_process(case, size), in_own_process(case, 10 * size)
    print(f"\n{size:,} → {10 * size:,} {case}")
    titles = "tasks", "CPU s", "calls", "longest task, s", "element, kB", "memory, MB"
    print(f"{'':20}{'CPU grows':>9}", *(f"{title:>17}" for title in titles))
    for costs in (small, large):
        totals = (sum, sum, sum, max, max, max)
        columns = zip(asdict(Cost()), totals, strict=True)
        costs["all"] = {key: add(cost[key] for cost in costs.values()) for key, add in columns}
    for step, cost in large.items():
        before = small.get(step, asdict(Cost()))
        # A shorter time is mostly noise.
        growth = f"{cost['seconds'] / before['seconds']:.1f}×" if before["seconds"] > 0.02 else ""
        forms = zip(cost, (1, 1, 1, 1, 1e3, 1e6), (0, 2, 0, 2, 1, 0), strict=True)
        cells = (f"{before[k] / unit:,.{d}f} → {cost[k] / unit:,.{d}f}" for k, unit, d in forms)
        print(f"{step:20}{growth:>9}", *(f"{cell:>17}" for cell in cells), flush=True)


if __name__ == "__main__":
    data = data_folder("wmt", "muse")
    if sys.argv[1:2] == ["--measure"]:
        collect_garbage_rarely()
        with tempfile.TemporaryDirectory() as scratch:
            costs = globals()[sys.argv[2]](int(sys.argv[3]), data, Path(scratch))
        print(json.dumps({step: asdict(cost) for step, cost in costs.items()}))
        sys.exit()
    parser = argparse.ArgumentParser()
    parser.add_argument("cases", nargs="*")
    parser.add_argument("--scale", type=float, default=1, help="multiplies both sizes")
    given = parser.parse_args()
    for case in given.cases or [*SIZES, "largest"]:
        largest() if case == "largest" else compare(case, round(SIZES[case] * given.scale))
