"""Pre-training speed and memory beside the baseline, on the same batches of generated shards.

    python benchmarks/train_speed.py [tiny] [base] [big]    # by default, what suits the device

Each side runs in a process of its own, turn about. Ours is the whole training loop, loading
included; the baseline is handed its clean batches. Useful FLOPs count no padding, and logits only
where there is a label. The baseline is left out if `transformers` is not installed.
"""

import json
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import torch

from cemat.schemas.shards import Shards
from cemat.trainer.assemble import resolve_config, training_streams
from cemat.trainer.config import TrainConfig
from cemat.trainer.data.batch import Batch
from cemat.trainer.data.examples import Examples
from cemat.trainer.data.loader import Loader, Position
from cemat.trainer.data.reader import Reader
from cemat.trainer.device import choose_device, matrix_product_flops, synchronize, tune_process
from cemat.trainer.loop import Trainer
from cemat.trainer.objectives.cemat import Cemat
from cemat.trainer.world import World
from common import run
from synthetic import write_shards


class Case(NamedTuple):
    symbols: int
    settings: dict[str, Any]
    warm_up: int
    updates: int
    rounds: int


UNTIED = {"model": {"tied": False}}
CASES = {
    "tiny": Case(8_000, {}, 10, 50, 3),
    "base": Case(64_905, UNTIED | {"optimizer": {"accumulate": 2}}, 1, 1, 1),
    "big": Case(
        64_905,
        UNTIED | {"data": {"batch_tokens": 32_768}, "optimizer": {"accumulate": 4}},
        40,
        40,
        1,
    ),
}


def settings(name: str) -> TrainConfig:
    case = CASES[name]
    quiet = {"log_every": case.warm_up, "validation": {"rounds": 1}, "max_steps": 100_000}
    return resolve_config({"objective": "cemat", "preset": name, **quiet, **case.settings})


def clean_batches(shards: Shards, config: TrainConfig, count: int) -> list[Examples]:
    loader = Loader(
        shards,
        training_streams(shards, config),
        config.data,
        config.seed,
        Reader(lexicon=shards.lexicon),
    )
    return [examples for examples, _ in islice(loader.batches(Position()), count)]


def our_updates(shards: Shards, config: TrainConfig, device: torch.device) -> Iterator[float]:
    with tempfile.TemporaryDirectory() as out:
        trainer = Trainer(shards, Path(out), config, World(device))
        tokens = 0
        for row in trainer.run():
            yield (
                row["flops_per_second"] / row["tokens_per_second"] * (row["tokens"] - tokens)
                if row
                else 0
            )
            tokens = row["tokens"] if row else tokens


def measure(side: str, name: str, shards: Shards) -> dict[str, float]:
    case, config, device = CASES[name], settings(name), choose_device(None)
    size = config.plan(1).batches
    batches = clean_batches(shards, config, (case.warm_up + case.updates) * size)
    if side == "ours":
        updates = our_updates(shards, config, device)
    else:
        import baseline

        updates = baseline.updates(shards, config, device, batches)
    list(islice(updates, case.warm_up))
    synchronize(device)
    started = time.perf_counter()
    flops = float(sum(islice(updates, case.updates)))
    synchronize(device)
    seconds = time.perf_counter() - started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    updates.close()
    dtype, sizes = config.compute.dtype(device), (1024, 2048) if device.type == "cpu" else (8192,)
    return {
        "tokens": sum(batch.tokens for batch in batches[case.warm_up * size :]) / seconds,
        "flops": flops / seconds,
        "batch_seconds": seconds / case.updates / size,
        "memory": torch.cuda.max_memory_allocated() if device.type == "cuda" else peak,
        "best": max(matrix_product_flops(device, dtype, size) for size in sizes),
    }


def padding_and_noise(name: str, shards: Shards) -> tuple[float, float]:
    """The share of padding in clean batches, and the seconds that one batch's noise takes."""
    config, device = settings(name), choose_device(None)
    batches, objective = clean_batches(shards, config, 200), Cemat(shards, config.noise, device)
    ready = [(Batch.of(examples, device), objective.shapes(examples)) for examples in batches]
    slots = sum(batch.source.numel() + batch.target.numel() for batch, _ in ready)
    rng = torch.Generator(device)
    for _ in range(2):
        started = time.perf_counter()
        for batch, shapes in ready:
            objective(batch.to(device), shapes, rng)
        synchronize(device)
    return 1 - sum(b.tokens for b in batches) / slots, (time.perf_counter() - started) / len(ready)


def compare(name: str, folder: Path) -> None:
    case, config, device = CASES[name], settings(name), choose_device(None)
    shards = Shards(write_shards(folder, case.symbols, 10))
    sides = ["ours", *["baseline"] * bool(find_spec("transformers"))]
    rounds = [
        {
            side: json.loads(run(sys.executable, __file__, "--one", side, name, folder).stdout)
            for side in sides
        }
        for _ in range(case.rounds)
    ]
    best = max(found["best"] for each in rounds for found in each.values())
    print(f"\n{name}, {case.symbols:,} symbols, {config.data.batch_tokens:,} tokens a side")
    print(f"The best matrix product: {best / 1e9:,.0f} GFLOP/s")
    medians = {
        s: {k: statistics.median(r[s][k] for r in rounds) for k in rounds[0][s]} for s in sides
    }
    for side, found in medians.items():
        rated = f", MFU {found['flops'] / config.compute.peak_flops(device):.0%}"
        print(
            f"{side:8} {found['tokens']:9,.0f} tokens/s, {found['flops'] / 1e9:,.0f} useful "
            f"GFLOP/s ({found['flops'] / best:.0%} of the best{rated * (device.type == 'cuda')}), "
            f"peak {found['memory'] / 1e9:.1f} GB"
        )
    if "baseline" in sides:
        ratios = [each["ours"]["tokens"] / each["baseline"]["tokens"] for each in rounds]
        print(f"Ours is {statistics.median(ratios):.2f}× as fast:", *(f"{r:.2f}" for r in ratios))
    padding, seconds = padding_and_noise(name, shards)
    share = seconds / medians["ours"]["batch_seconds"]
    print(f"Padding is {padding:.1%} of a clean batch, and noise {share:.2%} of a step", flush=True)


if __name__ == "__main__":
    tune_process()
    if sys.argv[1:2] == ["--one"]:
        print(json.dumps(measure(*sys.argv[2:4], Shards(Path(sys.argv[4])))))
        sys.exit()
    on_gpu = torch.cuda.is_available()
    print(torch.cuda.get_device_name() if on_gpu else f"{torch.get_num_threads()} CPU threads")
    for name in sys.argv[1:] or (["big"] if on_gpu else ["tiny", "base"]):
        with tempfile.TemporaryDirectory() as folder:
            compare(name, Path(folder))
