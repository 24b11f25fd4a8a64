"""Does pre-training pay? Train, score and compare the rows of an experiment's config.

The same command resumes. Rows that share a pre-training run train it once. Each row's n-gram counts
are saved in --scores, and a row that is there is not trained again, so the work can be spread over
machines. Rows are compared seed by seed: keep a seed's rows with budgets in minutes to one machine.
Delete --out and --scores after a change in the code or data. Choose settings with `--split val`.
"""

import argparse
import json
import subprocess
import sys
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

from cemat.common.errors import CematError, suggest
from cemat.common.files import fingerprint
from cemat.common.lines import read_lines
from cemat.common.settings import Settings, parse
from cemat.common.yaml_files import read_yaml
from cemat.pipeline.inputs.paths import locate
from cemat.trainer.objectives.registry import OBJECTIVES
from cemat.trainer.presets import resolve_config
from experiment_report import Row, Scored, compare, noise_note, plot, table
from harness import CEMAT, CEMAT_TRAIN, ROOT, data_folder, evaluate, last_row, write_lines

CONFIG = ROOT / "benchmarks/experiments/multi30k.yaml"
# A stage is the settings of `cemat-train`, and the name of its `recipe`.
Stage = dict[str, Any]
Recipe = dict[str, Any]


def overlaid(base: Stage, changes: Stage) -> Stage:
    return base | {
        key: overlaid(base.get(key, {}), value) if isinstance(value, dict) else value
        for key, value in changes.items()
    }


def extended(recipe: Recipe, folder: Path) -> Recipe:
    if "extends" not in recipe:
        return recipe
    base = read_yaml(folder / recipe.pop("extends"))
    if "corpora" not in base:
        return overlaid(base, recipe)
    return base | recipe | {"corpora": base["corpora"] + recipe["corpora"]}


def require(kind: str, name: str, known: Collection[str]) -> None:
    if name not in known:
        raise CematError(f"there is no {kind} {name!r}. {suggest(name, known)}")


def check_row(row: Row, rows: dict[str, Row]) -> None:
    for key in filter(None, (row.against, row.steps_of)):
        require("row", key, rows)
    if row.pretraining == {}:
        raise CematError("`pretraining` is empty. Name its `objective`, or leave it out.")
    if row.steps_of:
        other = rows[row.steps_of]
        if other.steps_of or bool(other.pretraining) != bool(row.pretraining):
            raise CematError("`steps_of` needs a row with the same stages, and budgets of its own.")
        if {*row.seeds} - {*other.seeds}:
            raise CematError(f"add its seeds to row {row.steps_of}.")
    elif row.stretch != 1:
        raise CematError("`stretch` needs `steps_of`.")


def at_steps(stages: list[Stage], steps: list[int], stretch: float) -> list[Stage]:
    counts = round(steps[0] * stretch), *steps[1:]
    return [
        stage | {"max_minutes": None, "max_steps": count}
        for stage, count in zip(stages, counts, strict=True)
    ]


def write_settings(path: Path, settings: dict[str, Any]) -> Path:
    return write_lines(path, [json.dumps(settings, indent=2, ensure_ascii=False)])


def launch(*command: object) -> None:
    """Its progress and warnings are shown, and stdout is left to the table."""
    if status := subprocess.call(list(map(str, command)), stdout=sys.stderr):
        sys.exit(status)


@dataclass(frozen=True, kw_only=True)
class Experiment(Settings):
    """slices: files to cut from others, as [file, first line, last line].
    recipes: their paths are relative to --out, where the shards of each are `shards/NAME`.
        One with `extends: FILE` adds its corpora to those of that recipe.
    pretraining: it too may have `extends: FILE`, a config to lay its settings over.
    splits: the input and the reference of each. launcher: what starts `cemat-train`.

    Paths in `slices`, `splits` and `extends` are relative to the config. A row without
    `pretraining` starts from scratch.
    """

    direction: str
    recipes: dict[str, Recipe]
    splits: dict[str, tuple[str, ...]]
    pretraining: Stage = field(default_factory=dict)
    tuning: Stage
    rows: dict[str, Row]
    slices: dict[str, tuple[int | str, ...]] = field(default_factory=dict)
    launcher: tuple[str, ...] = CEMAT_TRAIN

    @classmethod
    def load(cls, path: Path) -> "Experiment":
        config = parse(cls, read_yaml(path), path)
        config = replace(config, pretraining=extended(config.pretraining, path.parent))
        for key in config.rows:
            try:
                config.check(key)
            except CematError as error:
                raise CematError(f"{path}, row {key}: {error}") from None
        recipes = {name: extended(each, path.parent) for name, each in config.recipes.items()}
        return replace(config, recipes=recipes)

    def check(self, key: str) -> None:
        """A slip in a row's last stage should not wait for its first to be trained."""
        check_row(self.rows[key], self.rows)
        for stage in self.stages(key, 1):
            require("recipe", stage.pop("recipe", ""), self.recipes)
            require("objective", stage.get("objective", ""), OBJECTIVES)
            resolve_config(stage, origin="")

    def stages(self, key: str, seed: int) -> list[Stage]:
        row = self.rows[key]
        tuning = {"objective": "at", "pairs": [self.direction]} | overlaid(self.tuning, row.tuning)
        before = [overlaid(self.pretraining, row.pretraining)] if row.pretraining else []
        return [stage | {"seed": seed} for stage in (*before, tuning)]

    def lineage(self, name: str) -> list[str]:
        """The recipes whose vocabulary this one reuses, and then itself."""
        reused = self.recipes[name].get("vocabulary", {}).get("reuse", "").removeprefix("shards/")
        return [*(self.lineage(reused) if reused in self.recipes else ()), name]

    def fingerprint(self, stages: list[Stage]) -> str:
        recipes = [self.recipes[name] for stage in stages for name in self.lineage(stage["recipe"])]
        return fingerprint([stages, recipes, self.slices, self.splits])[:8]


class Runner:
    """A run's folder, and a row's file of counts, are named after their settings."""

    def __init__(self, config: Path, out: Path, scores: Path, split: str) -> None:
        self.experiment, self.base = Experiment.load(config), config.absolute().parent
        self.out, self.scores, self.split = out, scores, split
        require("split", split, self.experiment.splits)
        self.files = [Path(locate(file, self.base)) for file in self.experiment.splits[split]]
        self.shards = cache(self._prepare)

    def _prepare(self, name: str) -> Path:
        for part, (file, first, last) in self.experiment.slices.items():
            lines = read_lines(Path(locate(file, self.base)))
            write_lines(self.out / part, lines[first - 1 : last])
        for reused in self.experiment.lineage(name)[:-1]:
            self.shards(reused)
        recipe = write_settings(self.out / f"{name}.yaml", self.experiment.recipes[name])
        launch(*CEMAT, "prepare", recipe, "--out", shards := self.out / "shards" / name)
        return shards

    def _train(self, stages: list[Stage]) -> list[Path]:
        *earlier, stage = stages
        before = self._train(earlier) if earlier else []
        folder = self.out / "runs" / f"{stage['objective']}-{self.experiment.fingerprint(stages)}"
        settings = {key: value for key, value in stage.items() if key != "recipe"}
        config = write_settings(folder.with_suffix(".yaml"), settings)
        flags = "--out", folder, "--config", config, *(("--init", before[-1]) if before else ())
        launch(*self.experiment.launcher, self.shards(stage["recipe"]), *flags)
        return [*before, folder]

    def stages(self, key: str, seed: int) -> list[Stage]:
        """A row's budgets are its own until the row that it takes its steps from is scored."""
        row, stages = self.experiment.rows[key], self.experiment.stages(key, seed)
        if row.steps_of and (other := self.saved(row.steps_of, seed)).exists():
            return at_steps(stages, Scored.load(other).steps, row.stretch)
        return stages

    def saved(self, key: str, seed: int) -> Path:
        settings = self.experiment.fingerprint(self.stages(key, seed))
        return self.scores / f"{self.split}.{key}.{seed}.{settings}.json.gz"

    def score(self, key: str, seed: int) -> None:
        row = self.experiment.rows[key]
        if row.steps_of:
            self.score(row.steps_of, seed)
        if (saved := self.saved(key, seed)).exists():
            return
        print(f"{row.name}, seed {seed}", file=sys.stderr)
        runs = self._train(self.stages(key, seed))
        said = runs[-1].with_suffix(f".{self.split}.txt")
        evaluate(runs[-1], self.experiment.direction, self.files, "--output", said)
        steps, language = (
            [last_row(each)["step"] for each in runs],
            self.experiment.direction.partition("-")[2],
        )
        Scored.of(steps, read_lines(said), read_lines(self.files[1]), language).save(saved)

    def report(self) -> list[str]:
        """Write the table and the plot of all that has been scored. Returns the table."""
        rows, scored = self.experiment.rows, {}
        for key, row in rows.items():
            for seed in row.seeds:
                if (file := self.saved(key, seed)).exists():
                    scored.setdefault(key, {})[seed] = Scored.load(file)
        if not scored:
            raise CematError(f"{self.scores} has no scores that match the config's rows.")
        results = compare(rows, scored)
        write_lines(
            self.out / f"{self.split}.md", lines := [*table(results), "", noise_note(results)]
        )
        plot(results, self.out / f"{self.split}.svg")
        return lines


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", type=Path, nargs="?", default=CONFIG)
    parser.add_argument("--out", type=Path, default=ROOT / "out/experiment")
    parser.add_argument("--scores", type=Path, help="By default, scores/ in --out.")
    parser.add_argument("--split", default="test")
    parser.add_argument("--rows", help="Train only these, between commas.")
    parser.add_argument("--seed", type=int, help="Train only this one of a row's seeds.")
    parser.add_argument("--report", action="store_true", help="Train nothing, and write the table.")
    options = parser.parse_args()
    data_folder()
    out = options.out.absolute()
    runner = Runner(options.config, out, options.scores or out / "scores", options.split)
    rows = runner.experiment.rows
    keys = options.rows.split(",") if options.rows else list(rows)
    for key in keys:
        require("row", key, rows)
    work = [(key, seed) for key in keys for seed in rows[key].seeds if options.seed in (None, seed)]
    if not work:
        raise CematError(f"none of these rows has seed {options.seed}. Add it to their `seeds`.")
    for key, seed in () if options.report else work:
        runner.score(key, seed)
    print(*runner.report(), sep="\n")


if __name__ == "__main__":
    try:
        main()
    except CematError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit("Interrupted. The same command resumes.")
