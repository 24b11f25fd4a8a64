"""Pre-training speed and memory beside the baseline, on the same batches of generated shards.

    python benchmarks/train_speed.py [tiny] [base] [big] [paper]    # by default, what suits here

The presets are as shipped, but that on a CPU `base` has two batches an update; `paper` is `big`
with the paper's untied embeddings. Each side runs in a process of its own, turn about. Ours is the
whole training loop, loading included; the baseline is handed its clean batches. On a GPU it also
gets the same tokens in batches four times as large, and its faster way counts. Useful FLOPs count
no padding, and logits only where there is a label. The baseline needs `transformers`.

On a GPU each side is timed for about 8 seconds, and one that runs out of memory is left out.
`plain` is ours without compiling and variable-length attention. `tiny-graphs` adds CUDA graphs.
"""

import json
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from importlib.util import find_spec
from itertools import islice
from math import inf
from pathlib import Path
from typing import Any, NamedTuple

import torch

from cemat.schemas.shards import ShardFolder
from cemat.trainer.assemble import training_streams
from cemat.trainer.config import TrainConfig
from cemat.trainer.data.examples import Examples
from cemat.trainer.data.loader import Loader, Position
from cemat.trainer.data.reader import Reader
from cemat.trainer.estimate import peak_memory
from cemat.trainer.hardware.device import choose_device, synchronize, tune_process
from cemat.trainer.hardware.world import World
from cemat.trainer.kernels.choice import choose_kernels
from cemat.trainer.presets import resolve_config
from cemat.trainer.run.metrics import peak_flops
from cemat.trainer.train import Trainer
from harness import run
from synthetic import write_shards


class Case(NamedTuple):
    symbols: int
    settings: dict[str, Any]
    warm_up: int
    updates: int
    rounds: int
    seconds: float = inf


UNTIED = {"model": {"tied": False}}
PLAIN = {"compute": {"compile": False, "varlen_attention": False}}
ON_CPU = {
    "tiny": Case(8_000, {}, 30, 60, 3),
    "base": Case(64_905, UNTIED | {"preset": "base", "optimizer": {"accumulate": 2}}, 1, 1, 1),
}
ON_GPU = {
    "big": Case(64_905, {"preset": "big"}, 3, 48, 1, 8),
    "paper": Case(64_905, UNTIED | {"preset": "big"}, 3, 48, 1, 8),
    "base": Case(64_905, {"preset": "base"}, 3, 48, 1, 8),
    "tiny": Case(8_000, {}, 200, 600, 1, 8),
    "tiny-graphs": Case(8_000, {"compute": {"cuda_graphs": True}}, 200, 600, 1, 8),
}
DEVICE = choose_device(None)
CASES = ON_CPU if DEVICE.type == "cpu" else ON_GPU
LARGER = 4


def settings(name: str, side: str = "ours") -> TrainConfig:
    case = CASES[name]
    quiet = {"log_every": case.warm_up, "validation": {"rounds": 1}, "max_steps": 100_000}
    kernels = PLAIN if side == "plain" else {}
    config = resolve_config({"objective": "cemat", **quiet, **case.settings, **kernels})
    if side != "larger":
        return config
    data = replace(config.data, batch_tokens=config.data.batch_tokens * LARGER)
    optimizer = replace(config.optimizer, accumulate=config.optimizer.accumulate // LARGER)
    return replace(config, data=data, optimizer=optimizer)


def clean_batches(shards: ShardFolder, config: TrainConfig, count: int) -> list[Examples]:
    loader = Loader(
        shards,
        training_streams(shards, config),
        config.data,
        config.seed,
        Reader(lexicon=shards.lexicon),
    )
    return [examples for examples, _ in islice(loader.batches(Position()), count)]


def our_updates(trainer: Trainer) -> Iterator[float]:
    """Yields the useful FLOPs since the last row of the log, with each update that has one."""
    tokens = 0
    for row in trainer.run():
        new, tokens = (row["tokens"] - tokens, row["tokens"]) if row else (0, tokens)
        yield row["flops_per_second"] / row["tokens_per_second"] * new if row else 0


def noise_share(trainer: Trainer, count: int) -> float:
    """The share of a step that is saved if its noise was drawn beforehand."""
    with closing(trainer.updates()) as feed:
        updates = [batches for batches, _ in islice(feed, count)]
    drawing = trainer.step.micro_batches
    ready = {id(shares): list(drawing(shares)) for shares in updates}
    seconds: dict[bool, list[float]] = {False: [], True: []}
    for is_drawn in (False, True) * 3:
        trainer.step.micro_batches = drawing if is_drawn else lambda shares: ready[id(shares)]
        trainer.step(updates[0], 0.0)
        synchronize(DEVICE)
        started = time.perf_counter()
        for shares in updates:
            trainer.step(shares, 0.0)
        synchronize(DEVICE)
        seconds[is_drawn].append(time.perf_counter() - started)
    return 1 - statistics.median(a / b for a, b in zip(*seconds.values(), strict=True))


def measure(side: str, name: str, shards: ShardFolder, out: Path) -> dict[str, float]:
    case, config = CASES[name], settings(name, side)
    size = config.plan(1).batches
    batches = clean_batches(shards, config, (case.warm_up + case.updates) * size)
    kernels = choose_kernels(config.compute, DEVICE, config.model.width, config.model.heads)
    if side in ("ours", "plain"):
        updates = our_updates(trainer := Trainer(shards, out, config, World(DEVICE)))
    else:
        import baseline

        updates = baseline.updates(shards, config, kernels, batches)
    list(islice(updates, case.warm_up))
    synchronize(DEVICE)
    started = time.perf_counter()
    flops, count = 0.0, 0
    while count < case.updates and time.perf_counter() - started < case.seconds:
        flops += float(sum(islice(updates, case.warm_up)))
        count += case.warm_up
    synchronize(DEVICE)
    seconds, memory = time.perf_counter() - started, peak_memory(DEVICE)
    updates.close()
    timed = batches[case.warm_up * size :][: count * size]
    # Timing the noise takes six rounds of so many updates.
    noised = min(20, int(case.seconds / 6 * count / seconds)) if DEVICE.type == "cuda" else 0
    return {
        "tokens": sum(batch.tokens for batch in timed) / seconds,
        "flops": flops / seconds,
        "memory": memory,
        "peak": peak_flops(kernels),
        "noise": noise_share(trainer, noised) if side == "ours" and noised else 0,
    }


def compare(name: str, folder: Path) -> None:
    case, config = CASES[name], settings(name)
    write_shards(folder, case.symbols, 4)
    sides = ["ours", *["plain"] * (DEVICE.type == "cuda")]
    if find_spec("transformers"):
        sides += ["baseline", *["larger"] * (config.optimizer.accumulate >= LARGER)]
    rounds = [
        {
            side: json.loads(run(sys.executable, __file__, "--one", side, name, folder).stdout)
            for side in sides
        }
        for _ in range(case.rounds)
    ]
    for side in [side for side in sides if not rounds[0][side]]:
        print(f"{side} ran out of memory.")
        sides.remove(side)
    peak = max(found["peak"] for each in rounds for found in each.values() if found)
    update = f"{config.plan(1).batches} × {config.data.batch_tokens:,} tokens"
    print(f"\n{name}, {case.symbols:,} symbols, {update}; the peak is {peak / 1e9:,.0f} GFLOP/s")
    for side in sides:
        found = {k: statistics.median(r[side][k] for r in rounds) for k in rounds[0][side]}
        noise = f", noise {found['noise']:.1%} of a step" if found["noise"] else ""
        print(
            f"{side:8} {found['tokens']:9,.0f} tokens/s, MFU {found['flops'] / peak:.1%}, "
            f"{found['memory'] / 1e9:.1f} GB{noise}"
        )
    if theirs := {"baseline", "larger"}.intersection(sides):
        ratios = [r["ours"]["tokens"] / max(r[s]["tokens"] for s in theirs) for r in rounds]
        each = " ".join(f"{ratio:.2f}" for ratio in ratios)
        print(f"Ours is {statistics.median(ratios):.2f}× as fast: {each}", flush=True)


if __name__ == "__main__":
    tune_process()
    if sys.argv[1:2] == ["--one"]:
        with tempfile.TemporaryDirectory() as out:
            try:
                found = measure(*sys.argv[2:4], ShardFolder(Path(sys.argv[4])), Path(out))
            except torch.OutOfMemoryError:  # Only a baseline's: ours is a CematError.
                found = {}
        print(json.dumps(found))
        sys.exit()
    on_gpu = DEVICE.type == "cuda"
    print(torch.cuda.get_device_name() if on_gpu else f"{torch.get_num_threads()} CPU threads")
    for name in sys.argv[1:] or (["big"] if on_gpu else CASES):
        with tempfile.TemporaryDirectory() as folder:
            compare(name, Path(folder))
