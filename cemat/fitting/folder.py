"""The folder of `cemat fit`: a recipe and configs that the user may edit, and their results."""

import json
import shutil
import textwrap
import warnings
from collections.abc import Callable, Sequence
from dataclasses import asdict
from itertools import takewhile
from pathlib import Path

import yaml

from cemat.common.errors import CematError
from cemat.common.files import checksum, read_json, write_bytes, write_json
from cemat.common.locks import staging_folder
from cemat.common.secrets import without_secrets
from cemat.common.yaml_files import read_yaml
from cemat.fitting.inputs import Data, FitRequest
from cemat.fitting.rules import Stage
from cemat.fitting.synthetic import made_corpora
from cemat.fitting.versions import Versions, changed_files
from cemat.pipeline.recipe import load_recipe
from cemat.schemas.manifest import MANIFEST_FILE
from cemat.schemas.model_files import MODEL_FOLDER, TUNING_FILE, WEIGHTS_FILE
from cemat.trainer.run import record

# Version 2 adds the versions of the inputs, and of the recipe that was prepared. Version 3 adds a
# stage's `bridge`. Version 2 of the scores adds baselines and round trips.
FORMAT_VERSION, SCORES_VERSION = 3, 2
RECORD_FILE, SCORES_FILE = "fit.json", "scores.json"
_FLAGS = {"files": "input", "word_lists": "--word-list"}


def write_yaml(path: Path, data: Data, reasons: Sequence[str] = ()) -> None:
    """Write a recipe or a config, with the reasons for it as comments at its top."""
    comments = "".join(f"# {line}\n" for each in reasons for line in textwrap.wrap(each, 98))
    text = yaml.safe_dump(json.loads(json.dumps(data)), sort_keys=False, allow_unicode=True)
    write_bytes(path, (comments + text).encode())


def _as_given(key: str, value: object) -> str:
    """Name a field of the request by its flag, with its value."""
    flag = _FLAGS.get(key, f"--{key.replace('_', '-')}")
    return f"{flag} ({'none' if value is None else json.dumps(value, ensure_ascii=False)})"


class FitFolder:
    """The `--out` of `cemat fit`, which is either new or was begun with the same request."""

    def __init__(self, path: Path, request: FitRequest) -> None:
        self.path, self.recipe, self.shards = path, path / "recipe.yaml", path / "shards"
        now = without_secrets(json.loads(json.dumps(asdict(request))))
        self._record: Data = {"request": now, "stages": []}
        if not (path / RECORD_FILE).exists():
            if any(path.glob("[!.]*")):
                raise CematError(f"{path} is not empty. Give --out a new folder.")
            return
        before = without_secrets(read_json(path / RECORD_FILE, FORMAT_VERSION))
        if not (changed := [key for key in now if before["request"].get(key) != now[key]]):
            self._record = before
        elif before["stages"]:
            flags = (_as_given(key, before["request"].get(key)) for key in changed)
            raise CematError(
                f"{path} was begun with another {' and '.join(flags)}. Repeat that command to "
                "resume it, edit the YAML files in it, or give --out a new folder."
            )
        else:
            self._set_plan_aside("The command has changed")

    def _set_plan_aside(self, cause: str) -> None:
        paths = (path for path in (self.recipe, *map(self.config, self.stages)) if path.exists())
        if old := ", ".join(str(path.replace(path.with_suffix(".old.yaml"))) for path in paths):
            warnings.warn(f"{cause}, so the plan is made anew. The old is in {old}.", stacklevel=3)
        self._record |= {"inputs": {}, "stages": []}

    def follow_inputs(self, versions: Versions) -> None:
        """Record the inputs' versions. If one has changed, give the plan up or refuse to go on."""
        if changed := ", ".join(changed_files(self._record.get("inputs", {}), versions)):
            if any(self.run(stage).exists() for stage in self.stages):
                raise CematError(
                    f"{changed} changed after training began in {self.path}. Put it back to "
                    "resume, or give --out a new folder."
                )
            self._set_plan_aside(f"{changed} changed")
        else:
            self._record["inputs"] = versions
        write_json(self.path / RECORD_FILE, FORMAT_VERSION, self._record)

    @property
    def stages(self) -> list[Stage]:
        """The stages as they were chosen, or none before that. Their files may differ by now."""
        return [Stage(**each) for each in self._record["stages"]]

    def is_in_use(self, shards: Path, stages: Sequence[Stage]) -> bool:
        """Say whether these stages have begun to train on some shards, whose recipe is unedited.

        Those are not prepared again: a later release may clean otherwise, and no run would resume.
        """
        has_begun = any(self.run(stage).exists() for stage in stages)
        is_edited = self._record.get("prepared") not in (None, checksum(self.recipe))
        return has_begun and (shards / MANIFEST_FILE).exists() and not is_edited

    def note_prepared(self) -> None:
        """Record that the shards are those of the recipe as it is now."""
        self._record["prepared"] = checksum(self.recipe)
        write_json(self.path / RECORD_FILE, FORMAT_VERSION, self._record)

    def write_recipe(self, recipe: Data, reasons: Sequence[str]) -> None:
        write_json(self.path / RECORD_FILE, FORMAT_VERSION, self._record)
        write_yaml(self.recipe, recipe, reasons)

    def revise_recipe(self, recipe: Data, reasons: Sequence[str]) -> None:
        """Replace the recipe, and keep the comments at its top."""
        top = takewhile(lambda line: line[:1] == "#", self.recipe.read_text("utf-8").splitlines())
        write_yaml(self.recipe, recipe, [*(line[2:] for line in top), *reasons])

    def write_stages(self, stages: Sequence[Stage]) -> None:
        self._record["stages"] = list(map(asdict, stages))
        write_json(self.path / RECORD_FILE, FORMAT_VERSION, self._record)

    def revise_last(self, stage: Stage) -> None:
        """Replace the last stage and its config, unless the user has edited that."""
        *earlier, last = self.stages
        if read_yaml(self.config(last)) == last.config:
            write_yaml(self.config(stage), stage.config, stage.reasons)
            self.write_stages([*earlier, stage])

    def write_missing_configs(self) -> None:
        for stage in self.stages:
            if not self.config(stage).exists():
                write_yaml(self.config(stage), stage.config, stage.reasons)

    def refuse_outdated(self) -> None:
        """Refuse to train a stage again, while what was made from it remains."""
        for number, stage in enumerate(stages := self.stages, 1):
            kinds = self.made_for, self.shards_of, self.run
            made = (kind(later) for later in stages[number:] for kind in kinds)
            if not (remaining := [str(p) for p in made if p.exists() and p != self.shards]):
                return
            saved, config = self.run(stage) / record.RUN_FILE, read_yaml(self.config(stage))
            ran = read_json(saved, record.FORMAT_VERSION) if saved.exists() else {}
            limits = (key for key in ("max_minutes", "max_steps") if key in config)
            if not ran or any(config[key] != ran[key] for key in limits):
                raise CematError(
                    f"{self.run(stage)} would be trained anew or further, but later work was made "
                    f"from it. To redo that too, delete {', '.join(remaining)}."
                )

    def run(self, stage: Stage) -> Path:
        return self.path / stage.name

    def config(self, stage: Stage) -> Path:
        return self.path / f"{stage.name}.yaml"

    def made_for(self, stage: Stage) -> Path:
        """Return the folder of the translations that are made for a stage."""
        return self.path / (f"for-{stage.name}" if stage.bridge else "back-translated")

    def shards_of(self, stage: Stage) -> Path:
        made = self.path / f"shards-{self.made_for(stage).name}"
        return made if stage.back_translated else self.shards

    def recipe_of(self, stage: Stage) -> Path:
        """Write the recipe that has a stage's translations in place of monolingual text."""
        recipe, shards = dict(read_yaml(self.recipe)), str(self.shards.absolute())
        parsed, made = load_recipe(self.recipe).corpora, self.made_for(stage)
        corpora = [
            written
            for written, entry in zip(recipe["corpora"], parsed, strict=True)
            if not (entry.key == "monolingual" or entry.is_crawl or len(entry.asked) == 1)
        ]
        corpora += made_corpora(stage, made)
        # A model's own pairs repeat its faults, which those made word by word do not have.
        if stage.bridge and stage != (first := self.stages[0]):
            corpora += made_corpora(first, self.made_for(first), stage)
        recipe |= {"corpora": corpora, "vocabulary": {"reuse": shards}}
        # The first shards have no aligner for a bridge's pairs.
        if not stage.bridge and recipe.get("alignment", {}).pop("statistical", False):
            recipe["alignment"]["reuse"] = shards
        path = self.path / f"recipe-{made.name}.yaml"
        write_yaml(path, recipe, ["Made from recipe.yaml on each run. Edit that one."])
        return path

    def publish(self, run: Path, tune: Callable[[Path], None]) -> None:
        """Make a run's model this folder's own, once it is tuned, unless it already is.

        The tuning of a model that it replaces may have been edited, and so is set aside.
        """
        model, trained = self.path / MODEL_FOLDER, run / MODEL_FOLDER
        if (own := model / WEIGHTS_FILE).exists() and checksum(own) == checksum(trained / own.name):
            return
        with staging_folder(self.path) as hidden:
            tune(shutil.copytree(trained, hidden / "new"))
            if (old := model / TUNING_FILE).exists():
                shutil.copy(old, self.path / old.with_suffix(".old.json").name)
            if model.exists():
                model.rename(hidden / "old")
            (hidden / "new").rename(model)
