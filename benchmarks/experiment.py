"""Does pre-training pay? Train, score and compare the rows of an experiment's config.

The same command resumes. Rows that share a pre-training run train it once. Each row's translations
are saved in --scores, and a row that is there is not trained again, so the work can be spread over
machines of one kind. Choose settings with `--split val`.
"""

import argparse
import gzip
import json
from dataclasses import dataclass, field
from functools import cache
from itertools import takewhile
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

    def stages(self, key: str, seed: int) -> list[Stage]:
        row = self.rows[key]
        tuning = {"objective": "at", "pairs": [self.direction]} | self.tuning | row.tuning
        before = [self.pretraining | row.pretraining] if row.pretraining else []
        return [stage | {"seed": seed} for stage in (*before, tuning)]


class Runner:
    """A run's folder, and a row's file of translations, are named after their settings."""

    def __init__(self, config: Path, out: Path, scores: Path, split: str) -> None:
        self.experiment, self.base = Experiment.load(config), config.absolute().parent
        self.out, self.scores, self.split = out, scores, split
        self.files = [Path(locate(file, self.base)) for file in self.experiment.splits[split]]
        self.shards = cache(self._prepare)

    def _prepare(self, name: str) -> Path:
        for part, (file, first, last) in self.experiment.slices.items():
            lines = read_lines(Path(locate(file, self.base)))
            write_lines(self.out / part, lines[first - 1 : last])
        recipe, shards = self.experiment.recipes[name], self.out / "shards" / name
        if isinstance(recipe, dict):
            recipe = write_lines(self.out / f"{name}.yaml", [yaml.safe_dump(recipe)])
        run(*CEMAT, "prepare", self.base / recipe, "--out", shards)
        return shards

    def _train(self, stages: list[Stage]) -> list[Path]:
        *earlier, stage = stages
        before = self._train(earlier) if earlier else []
        folder = self.out / "runs" / f"{stage['objective']}-{fingerprint(stages)}"
        settings = {key: value for key, value in stage.items() if key != "recipe"}
        config = write_lines(folder.with_suffix(".yaml"), [yaml.safe_dump(settings)])
        flags = "--out", folder, "--config", config, *(("--init", before[-1]) if before else ())
        run(*self.experiment.launcher, self.shards(stage["recipe"]), *flags)
        return [*before, folder]

    def _saved(self, key: str, seed: int) -> Path:
        stages = self.experiment.stages(key, seed)
        recipes = [self.experiment.recipes[stage["recipe"]] for stage in stages]
        settings = fingerprint([stages, recipes, self.experiment.slices])
        return self.scores / f"{self.split}.{key}.{seed}.{settings[:8]}.json.gz"

    def score(self, key: str, seed: int) -> None:
        if (saved := self._saved(key, seed)).exists():
            return
        runs = self._train(self.experiment.stages(key, seed))
        said = runs[-1].with_suffix(f".{self.split}.txt")
        evaluate(runs[-1], self.experiment.direction, self.files, "--output", said)
        scored = Scored([last_row(each)["step"] for each in runs], read_lines(said))
        write_bytes(saved, gzip.compress(json.dumps(scored._asdict()).encode()))

    def report(self) -> list[str]:
        """Write the table and the plot of all that has been scored. Returns the table."""
        rows, scored = self.experiment.rows, {}
        for key, row in rows.items():
            files = (self._saved(key, seed) for seed in range(1, row.seeds + 1))
            for file in takewhile(Path.exists, files):
                found = json.loads(gzip.decompress(file.read_bytes()))
                scored.setdefault(key, []).append(Scored(**found))
        language = self.experiment.direction.partition("-")[2]
        results = compare(rows, scored, read_lines(self.files[1]), language)
        write_lines(self.out / f"{self.split}.md", lines := list(table(results)))
        plot(results, self.out / f"{self.split}.svg")
        return lines


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", type=Path, nargs="?", default=CONFIG)
    parser.add_argument("--out", type=Path, default=ROOT / "out/experiment")
    parser.add_argument("--scores", type=Path, help="By default, scores/ in --out.")
    parser.add_argument("--split", default="test")
    parser.add_argument("--rows", help="Train only these, between commas.")
    parser.add_argument("--seeds", type=int, help="Train at most so many for a row.")
    options = parser.parse_args()
    data_folder()
    out = options.out.absolute()
    runner = Runner(options.config, out, options.scores or out / "scores", options.split)
    rows = runner.experiment.rows
    keys = options.rows.split(",") if options.rows else list(rows)
    if unknown := set(keys) - set(rows):
        parser.error(f"no row {min(unknown)!r}; there are {', '.join(rows)}")
    for key in keys:
        for seed in range(1, rows[key].seeds + 1)[: options.seeds]:
            print(f"{rows[key].name}, seed {seed}", flush=True)
            runner.score(key, seed)
    print(*runner.report(), sep="\n")


if __name__ == "__main__":
    main()
