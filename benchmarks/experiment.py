"""Does pre-training pay? Train, score and compare the rows of an experiment's config.

The same command resumes. Rows that share a pre-training run train it once. The table and the plot
are rewritten after each row. Choose settings with `--split val`.
"""

import argparse
import gzip
import json
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from cemat.pipeline.paths import locate
from cemat.schemas.files import fingerprint, write_bytes
from cemat.schemas.lines import read_lines
from common import CEMAT, CEMAT_TRAIN, ROOT, data_folder, evaluate, last_row, run, write_lines
from experiment_report import Row, Scored, compare, plot, table

CONFIG = ROOT / "benchmarks/experiments/multi30k.yaml"
# A stage is the settings of `cemat-train`, and the name of its `recipe`.
Stage = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Experiment:
    """slices: files to cut from others, as [file, first line, last line].
    recipes: each a file's path, or the recipe itself, whose paths are relative to --out.
    splits: the input and the reference of each. launcher: what starts `cemat-train`.
    """

    direction: str
    recipes: dict[str, str | dict[str, Any]]
    splits: dict[str, list[str]]
    pretraining: Stage
    tuning: Stage
    rows: dict[str, Row]
    slices: dict[str, tuple[str, int, int]] = field(default_factory=dict)
    launcher: tuple[str, ...] = CEMAT_TRAIN

    @classmethod
    def load(cls, path: Path) -> "Experiment":
        config = yaml.safe_load(path.read_text("utf-8"))
        return cls(**config | {"rows": {key: Row(**row) for key, row in config["rows"].items()}})

    def stages(self, row: Row, seed: int) -> list[Stage]:
        tuning = {"objective": "at", "pairs": [self.direction]} | self.tuning | row.tuning
        before = [self.pretraining | row.pretraining] if row.pretraining else []
        return [stage | {"seed": seed} for stage in (*before, tuning)]


def prepare(experiment: Experiment, name: str, base: Path, out: Path) -> Path:
    recipe, shards = experiment.recipes[name], out / "shards" / name
    if isinstance(recipe, dict):
        recipe = write_lines(out / f"{name}.yaml", [yaml.safe_dump(recipe)])
    run(*CEMAT, "prepare", base / recipe, "--out", shards)
    return shards


def train(stage: Stage, shards: Path, start: Path | None, launcher: tuple, out: Path) -> Path:
    """A run's folder is named after all that it depends on."""
    folder = out / "runs" / f"{stage['objective']}-{fingerprint([stage, start and start.name])}"
    settings = {key: value for key, value in stage.items() if key != "recipe"}
    config = write_lines(folder.with_suffix(".yaml"), [yaml.safe_dump(settings)])
    run(
        *launcher,
        shards,
        "--out",
        folder,
        "--config",
        config,
        *(("--init", start) if start else ()),
    )
    return folder


def score(runs: list[Path], direction: str, files: list[Path]) -> Scored:
    """Each model is scored once on a split."""
    saved = runs[-1].with_suffix(f".{fingerprint([file.name for file in files])}.json.gz")
    if not saved.exists():
        evaluate(runs[-1], direction, files, "--output", said := runs[-1].with_suffix(".txt"))
        scored = Scored([last_row(each)["step"] for each in runs], read_lines(said))
        write_bytes(saved, gzip.compress(json.dumps(scored).encode()))
    return Scored(*json.loads(gzip.decompress(saved.read_bytes())))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", type=Path, nargs="?", default=CONFIG)
    parser.add_argument("--out", type=Path, default=ROOT / "out/experiment")
    parser.add_argument("--split", default="test")
    parser.add_argument("--rows", help="Only these, between commas.")
    parser.add_argument("--seeds", type=int, help="At most so many for a row.")
    options = parser.parse_args()
    data_folder()
    experiment, out = Experiment.load(options.config), options.out.absolute()
    base, keys = options.config.absolute().parent, (options.rows or "").split(",")
    if options.rows and (unknown := set(keys) - set(experiment.rows)):
        parser.error(f"no row {min(unknown)!r}; there are {', '.join(experiment.rows)}")
    for name, (file, first, last) in experiment.slices.items():
        write_lines(out / name, read_lines(Path(locate(file, base)))[first - 1 : last])
    files = [Path(locate(file, base)) for file in experiment.splits[options.split]]
    shards = cache(lambda name: prepare(experiment, name, base, out))

    scored: dict[str, list[Scored]] = {}
    for key in keys if options.rows else experiment.rows:
        row = experiment.rows[key]
        for seed in range(1, min(row.seeds, options.seeds or row.seeds) + 1):
            runs: list[Path] = []
            for stage in experiment.stages(row, seed):
                start = runs[-1] if runs else None
                runs.append(train(stage, shards(stage["recipe"]), start, experiment.launcher, out))
            scored.setdefault(key, []).append(score(runs, experiment.direction, files))
            print(f"{row.name}, seed {seed}: {runs[-1]}", flush=True)
        language = experiment.direction.partition("-")[2]
        results = compare(experiment.rows, scored, read_lines(files[1]), language)
        write_lines(out / f"{options.split}.md", table(results))
        plot(results, out / f"{options.split}.svg")
    print(*table(results), sep="\n")


if __name__ == "__main__":
    main()
