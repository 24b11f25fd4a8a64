"""Training at the shapes that `cemat fit` chooses, beside an earlier commit, on this processor.

Both get the same shards and config, turn about, and each figure is the median of the rounds. Two
separate one-core runs show what a second core can give here. With --loss, it compares the
validation loss after equal steps instead, on two seeds.
"""

import argparse
import json
import os
import platform
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from statistics import median

from harness import (
    CEMAT,
    CEMAT_TRAIN,
    ROOT,
    checked_out,
    data_folder,
    importing_from,
    run,
    write_lines,
)

# By width: the corpus, its direction, the encoder's layers, feed-forward, batch and timed steps.
SHAPES = {
    128: ("multi30k", "en-de", 4, 256, 896, 60),
    192: ("multi30k", "en-de", 3, 512, 1_152, 30),
    256: ("sorbian", "de-hsb", 4, 768, 2_048, 10),
}
VALID = {"multi30k": "val", "sorbian": "devel"}
CORES = len(os.sched_getaffinity(0))


def processor() -> str:
    with suppress(OSError, IndexError):
        text = Path("/proc/cpuinfo").read_text()
        name, family = (re.findall(rf"{k}\s*: (.*)", text)[0] for k in ("model name", "cpu family"))
        return f"{name}, family {family}, {'with' if 'bf16' in text else 'no'} bfloat16 units"
    return platform.processor()


def prepare(width: int, data: Path, old: Path) -> Path:
    """The earlier commit writes the shards, so that both can read them."""
    corpus, direction, *_ = SHAPES[width]
    corpora = [
        {
            "name": split,
            "split": split,
            "parallel": {c: str(data / f"{corpus}/{name}.{c}.gz") for c in direction.split("-")},
        }
        for split, name in (("train", "train"), ("valid", VALID[corpus]))
    ]
    recipe = {"vocabulary": {"sentencepiece": 32 * width}, "alignment": {"statistical": True}}
    path = write_lines(old.parent / "recipe.yaml", [json.dumps(recipe | {"corpora": corpora})])
    with importing_from(old):
        run(*CEMAT, "prepare", path, "--out", out := old.parent / f"shards-{width}")
    return out


def train(root: Path, shards: Path, width: int, threads: int, **settings: object) -> list[dict]:
    """Return the rows of a run's log."""
    _, direction, layers, hidden, batch, _ = SHAPES[width]
    shape = {"encoder_layers": layers, "decoder_layers": 2, "width": width, "feed_forward": hidden}
    config = {
        "objective": "at",
        "pairs": [direction],
        "model": shape | {"dropout": 0.1},
        "data": {"batch_tokens": batch},
        "optimizer": {"learning_rate": round(6e-3 * (128 / width) ** 0.5, 4)},
        "at": {"substitution": 0.2, "crossover": 0.5},
    }
    variables = [f"PYTHONPATH={root}", "PYTHONSAFEPATH=1", f"OMP_NUM_THREADS={threads}"]
    with tempfile.TemporaryDirectory() as name:
        path, out = (
            write_lines(Path(name, "run.yaml"), [json.dumps(config | settings)]),
            Path(name, "run"),
        )
        run("env", *variables, *CEMAT_TRAIN, shards, "--out", out, "--config", path)
        return list(map(json.loads, (out / "metrics.jsonl").read_text().splitlines()))


def speed(root: Path, shards: Path, width: int, threads: int) -> float:
    """Return the tokens a second, after a third of the steps have warmed the run up."""
    third = SHAPES[width][-1] // 2
    limits = {"max_steps": 3 * third, "log_every": third, "validation": {"rows": 1, "rounds": 1}}
    first, *_, last = train(root, shards, width, threads, **limits)[1:]
    return (last["tokens"] - first["tokens"]) / (last["seconds"] - first["seconds"])


def beside_a_busy_process(shards: Path, width: int) -> float:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
        try:
            return speed(ROOT, shards, width, CORES)
        finally:
            busy.kill()


def compare_speeds(old: Path, shards: Path, width: int, rounds: int, is_full: bool) -> None:
    ratios: dict[str, list[float]] = {}
    for _ in range(rounds):
        before, now = (speed(root, shards, width, CORES) for root in (old, ROOT))
        found = {"tokens/s": now, "× the earlier commit": now / before}
        if is_full:
            one = speed(ROOT, shards, width, 1)
            with ThreadPoolExecutor(CORES) as pool:
                apart = sum(pool.map(lambda _: speed(ROOT, shards, width, 1), range(CORES)))
            found |= {"× one core": now / one, "× one core, as separate runs": apart / one}
            found["× idle, beside a busy process"] = beside_a_busy_process(shards, width) / now
        for name, value in found.items():
            ratios.setdefault(name, []).append(value)
    for name, values in ratios.items():
        each = ", ".join(f"{value:,.2f}" for value in values)
        print(f"width {width}: {median(values):,.2f} {name} ({each})", flush=True)


def compare_losses(old: Path, shards: Path, width: int, steps: int) -> None:
    def validated(root: Path, seed: int) -> str:
        limits = {"max_steps": steps, "seed": seed, "validation": {"rows": 1_000, "rounds": 1}}
        last = train(root, shards, width, 1, **limits)[-1]
        return f"loss {last['valid_loss']:.3f}, BLEU {last['valid_bleu']:.1f}"

    for seed in (1, 2):
        with ThreadPoolExecutor(2) as pool:
            before, now = pool.map(validated, (old, ROOT), (seed, seed))
        print(f"width {width}, seed {seed}: before {before}; now {now}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit")
    parser.add_argument("--widths", type=int, nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--cores", action="store_true", help="Also on one core, and when busy.")
    parser.add_argument("--loss", type=int, metavar="STEPS")
    options = parser.parse_args()
    data = data_folder("multi30k", "sorbian")
    print(processor())
    with tempfile.TemporaryDirectory() as name:
        old = checked_out(options.commit, Path(name))
        for width in options.widths:
            shards = prepare(width, data, old)
            if options.loss:
                compare_losses(old, shards, width, options.loss)
            else:
                compare_speeds(old, shards, width, options.rounds, options.cores)
