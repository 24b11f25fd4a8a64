"""This checkout beside an earlier commit: are the shards and weights the same, and as soon?

A job's start-up is the same recipe on one line of each file. Times are the best of the rounds.
"""

import argparse
import json
import shutil
import tempfile
from pathlib import Path

from harness import (
    CEMAT,
    CEMAT_TRAIN,
    ROOT,
    checked_out,
    data_folder,
    first_lines,
    importing_from,
    last_row,
    multi30k,
    multi30k_recipe,
    run,
    wmt,
    write_lines,
    write_recipe,
)

LOSSLESS = {"vocabulary": {"sentencepiece": 8_000}}
JOBS = {
    "Moses and BPE": {},
    "with dictionaries, and limits in subwords": {
        "dictionaries": "${CEMAT_DATA}/muse",
        "cleaning": {"max_length": 250, "max_ratio": 3},
    },
    "lossless, misaligned": LOSSLESS | {"cleaning": {"filters": ["misaligned"]}},
    "induce": {"alignment": {"induce": True}},
}
RUNS = {
    "cemat": {"objective": "cemat", "model": {"dropout": 0.1, "attention_dropout": 0.1}},
    "at": {
        "objective": "at",
        "at": {"substitution": 0.2, "crossover": 0.5, "recombine_until": 0.5},
    },
    "at, in parts": {"objective": "at", "compute": {"micro_batch_tokens": 256}},
    "at, m2m_100": {"objective": "at", "model": {"architecture": "m2m_100"}},
    "nat": {"objective": "nat", "optimizer": {"accumulate": 2}},
    "mass": {"objective": "mass"},
    "mrasp": {"objective": "mrasp"},
    "mbart": {"objective": "mbart"},
}


def shard_checksums(out: Path) -> list[str]:
    corpora = json.loads((out / "manifest.json").read_text())["corpora"]
    return [shard["sha256"] for corpus in corpora for shard in corpus["shards"]]


def prepare_both(recipe: Path, roots: list[Path], rounds: int, workers: int) -> tuple:
    """Return each checkout's best time, and whether their shards are the same."""
    seconds, checksums = {root: [] for root in roots}, {}
    for root in roots * rounds:
        with tempfile.TemporaryDirectory() as folder, importing_from(root):
            out = Path(folder, "shards")
            job = run(*CEMAT, "prepare", recipe, "--out", out, "--workers", workers)
            seconds[root].append(job.seconds)
            checksums[root] = shard_checksums(out)
    return *map(min, seconds.values()), checksums[roots[0]] == checksums[roots[1]]


def jobs(data: Path, folder: Path, roots: list[Path], rounds: int) -> None:
    corpora = [multi30k(data, "train", code) for code in ("de", "fr")]
    corpora += [wmt(data, "train", code) for code in ("de", "cs")]
    tiny = write_recipe(folder / "tiny.yaml", first_lines(corpora, folder))
    before, now, _ = prepare_both(tiny, roots, rounds + 1, 2)
    print(f"Start-up: {before:.1f} s before, {now:.1f} s now")
    added = now - before
    for name, settings in JOBS.items():
        recipe = write_recipe(folder / "job.yaml", corpora, **settings)
        before, now, is_same = prepare_both(recipe, roots, rounds, 2)
        ratio = f"{(now - added) / before:.2f}x without the added start-up"
        print(f"{name}: {before:.1f} s before, {now:.1f} s now, {ratio}; same shards: {is_same}")


def runs(folder: Path, roots: list[Path], rounds: int, steps: int) -> None:
    shards = folder / "shards"
    run(*CEMAT, "prepare", multi30k_recipe(folder / "multi30k.yaml"), "--out", shards)
    for name, settings in RUNS.items():
        settings = settings | {"max_steps": steps, "validation": {"rows": 10}}
        config = write_lines(folder / "run.yaml", [json.dumps(settings)])
        seconds, weights = {root: [] for root in roots}, {}
        for root in roots * rounds:
            with importing_from(root):
                run(*CEMAT_TRAIN, shards, "--out", out := folder / "run", "--config", config)
            seconds[root].append(last_row(out)["seconds"])
            weights[root] = (out / "model/model.safetensors").read_bytes()
            shutil.rmtree(out)
        before, now = map(min, seconds.values())
        is_same = weights[roots[0]] == weights[roots[1]]
        print(f"{name}: {now / before:.2f}x the time; same weights: {is_same}", flush=True)


def main(options: argparse.Namespace) -> None:
    data = data_folder("multi30k", "muse", "wmt")
    with tempfile.TemporaryDirectory() as name:
        roots = [checked_out(options.commit, folder := Path(name)), ROOT]
        if options.only != "runs":
            jobs(data, folder, roots, options.rounds)
        if options.only != "jobs":
            runs(folder, roots, options.rounds, options.steps)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit")
    parser.add_argument("--only", choices=["jobs", "runs"])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=60)
    main(parser.parse_args())
