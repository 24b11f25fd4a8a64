"""Training and translation on a CPU, beside an earlier commit of this checkout, on Multi30k.

    python benchmarks/cpu_speed.py [train] [older] [busy] [translate] [bleu] [--against COMMIT]

train: tokens/s with default settings, but that `base` has two batches an update.
older: the same with torch and oneDNN held to AVX2, as on a CPU without bfloat16 units.
busy: the share of its idle speed that `tiny` keeps beside one busy process.
translate: sentences/s with beam 5, with one model.
bleu: validation BLEU after equal steps, for three seeds.

Each side stays loaded in a process of its own, and they take turns, so both meet the same machine.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from itertools import islice
from pathlib import Path
from statistics import median

from harness import (
    CEMAT,
    ROOT,
    checked_out,
    data_folder,
    importing_from,
    last_row,
    lines,
    multi30k,
    multi30k_recipe,
    run,
    train,
)

# For each model and objective: the steps of warming up, the steps of a turn, and the turns.
CASES = {
    ("tiny", "cemat"): (40, 15, 12),
    ("tiny", "at"): (80, 30, 12),
    ("small", "cemat"): (4, 2, 10),
    ("small", "at"): (8, 4, 10),
    ("base", "cemat"): (1, 1, 4),
    ("base", "at"): (1, 1, 4),
}
AVX2 = {"ATEN_CPU_CAPABILITY": "avx2", "ONEDNN_MAX_CPU_ISA": "AVX2"}
# Before each turn, so that a side does not take the other's last turn for a busy machine.
QUIET_SECONDS = 1.2
BLEU_STEPS = 3_000
Turn = Callable[[int], float]


def serve(job: str, folder: str, first: str, second: str) -> None:
    """For each number that is read, do so much work and print its rate."""
    import torch

    from cemat import Translator
    from cemat.schemas import shards
    from cemat.trainer.assemble import resolve_config
    from cemat.trainer.loop import Trainer

    # This also runs on earlier commits, which have no `hardware` package.
    package = "cemat.trainer.hardware" if hasattr(shards, "ShardFolder") else "cemat.trainer"
    open_shards = getattr(shards, "ShardFolder", None) or shards.Shards
    device, ranks = (import_module(f"{package}.{name}") for name in ("device", "world"))

    def translating(count: int) -> int:
        return len(translator.translate(text[:count], "en", "de", batch_size=int(second)))

    def training(count: int) -> int:
        before = trainer.state.tokens
        list(islice(steps, count))
        return trainer.state.tokens - before

    device.tune_process()
    with tempfile.TemporaryDirectory() as out:
        if job == "translate":
            work, translator, text = translating, Translator(folder), lines(Path(first))
        else:
            flags = {"preset": first, "objective": second, "max_steps": 10**5}
            flags |= {"optimizer": {"accumulate": 2}} if first == "base" else {}
            world = ranks.World(torch.device("cpu"))
            trainer = Trainer(open_shards(Path(folder)), Path(out), resolve_config(flags), world)
            work, steps = training, trainer.run()
        for line in sys.stdin:
            started = time.perf_counter()
            print(work(int(line)) / (time.perf_counter() - started), flush=True)
    os._exit(0)


@contextmanager
def both_sides(old: Path, *arguments: object, **environment: str) -> Iterator[list[Turn]]:
    def turn_of(process: subprocess.Popen[str]) -> Turn:
        def turn(count: int) -> float:
            time.sleep(QUIET_SECONDS)
            print(count, file=process.stdin, flush=True)
            return float(process.stdout.readline())

        return turn

    command = [sys.executable, __file__, "--serve", *map(str, arguments)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with ExitStack() as stack:
        settings = (os.environ | environment | {"PYTHONPATH": str(root)} for root in (old, ROOT))
        yield [
            turn_of(stack.enter_context(subprocess.Popen(command, env=e, **pipes)))
            for e in settings
        ]


def compare(name: str, sides: list[Turn], warm_up: int, count: int, turns: int) -> None:
    rates = [[side(n) for side in sides] for n in (warm_up, *[count] * turns)][1:]
    then, now = map(median, zip(*rates, strict=True))
    ratios = sorted(new / old for old, new in rates)
    spread = f"{ratios[0]:.2f} to {ratios[-1]:.2f}"
    print(
        f"{name:24}{then:9,.0f} then{now:9,.0f} now  {median(ratios):.2f}× ({spread})", flush=True
    )


def beside_a_busy_process(side: Turn, count: int) -> float:
    idle = side(count)
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
        try:
            return side(count) / idle
        finally:
            busy.kill()


def trained(root: Path, shards: Path, out: Path, *flags: object) -> Path:
    with importing_from(root):
        return train(shards, out, "--objective", "at", "--pairs", "en-de", *flags)


def main(jobs: list[str], commit: str, folder: Path) -> None:
    data, shards = data_folder("multi30k", "muse"), folder / "shards"
    old = checked_out(commit, folder)
    run(*CEMAT, "prepare", multi30k_recipe(shards.parent / "recipe.yaml"), "--out", shards)
    for job, limits in (("train", {}), ("older", AVX2)):
        for case, sizes in CASES.items() if job in jobs else ():
            with both_sides(old, "train", shards, *case, **limits) as sides:
                compare(f"{job} {' '.join(case)}", sides, *sizes)
    for objective, count in (("cemat", 60), ("at", 120)) if "busy" in jobs else ():
        with both_sides(old, "train", shards, "tiny", objective) as sides:
            kept = [[beside_a_busy_process(side, count) for side in sides] for _ in range(4)][1:]
        print(
            "busy tiny {}: keeps {:.0%} then, {:.0%} now".format(
                objective, *map(median, zip(*kept, strict=True))
            )
        )
    for model, steps in (("tiny", 1_000), ("small", 300)) if "translate" in jobs else ():
        made = trained(old, shards, folder / model, "--model", model, "--max-steps", steps)
        for size, count in ((64, 512), (1, 30)):
            with both_sides(
                old, "translate", made, multi30k(data, "val", "de")["en"], size
            ) as sides:
                compare(f"translate {model}, batch {size}", sides, count, count, 7)
    for name, root in (("then", old), ("now", ROOT)) if "bleu" in jobs else ():
        flags = "--max-steps", BLEU_STEPS, "--seed"
        runs = [
            trained(root, shards, folder / f"{name}-{seed}", *flags, seed) for seed in (1, 2, 3)
        ]
        print(f"BLEU {name}:", *(f"{last_row(each)['valid_bleu']:.1f}" for each in runs))


if __name__ == "__main__":
    if sys.argv[1:2] == ["--serve"]:
        serve(*sys.argv[2:])
    parser = argparse.ArgumentParser()
    parser.add_argument("jobs", nargs="*", default=["train", "busy", "translate"])
    parser.add_argument("--against", default="335613e")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(given.jobs, given.against, Path(scratch))
