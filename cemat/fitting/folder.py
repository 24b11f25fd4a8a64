"""The folder of `cemat fit`: a recipe and configs that the user may edit, and their results."""

import json
import shutil
import textwrap
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import yaml

from cemat.common.errors import CematError
from cemat.common.files import read_json, write_bytes, write_json
from cemat.common.locks import staging_folder
from cemat.common.yaml_files import read_yaml
from cemat.fitting.inputs import Data, FitRequest
from cemat.fitting.rules import Stage
from cemat.models import distillation
from cemat.schemas.model_files import MODEL_FOLDER

FORMAT_VERSION = 1
RECORD_FILE, SCORES_FILE = "fit.json", "scores.json"
_FLAGS = {"files": "input", "word_lists": "--word-list"}


def write_yaml(path: Path, data: Data, reasons: Sequence[str] = ()) -> None:
    """Write a recipe or a config, with the reasons for it as comments at its top."""
    comments = "".join(f"# {line}\n" for each in reasons for line in textwrap.wrap(each, 98))
    text = yaml.safe_dump(json.loads(json.dumps(data)), sort_keys=False, allow_unicode=True)
    write_bytes(path, (comments + text).encode())


class FitFolder:
    """The `--out` of `cemat fit`, which is either new or was begun with the same request."""

    def __init__(self, path: Path, request: FitRequest) -> None:
        self.path, self.recipe, self.shards = path, path / "recipe.yaml", path / "shards"
        self._record: Data = {"request": json.loads(json.dumps(asdict(request))), "stages": []}
        if not (path / RECORD_FILE).exists():
            if any(path.glob("[!.]*")):
                raise CematError(f"{path} is not empty. Give --out a new folder.")
            return
        before, now = read_json(path / RECORD_FILE, FORMAT_VERSION), self._record["request"]
        if not (changed := [key for key in now if before["request"].get(key) != now[key]]):
            self._record = before
        elif before["stages"]:
            flags = (_FLAGS.get(key, f"--{key.replace('_', '-')}") for key in changed)
            raise CematError(
                f"{path} was begun with another {' and '.join(flags)}. Repeat that command to "
                "resume it, edit the YAML files in it, or give --out a new folder."
            )
        elif self.recipe.exists():
            # That command failed before it had a plan, and this one corrects it.
            self.recipe.replace(self.recipe.with_suffix(".old.yaml"))

    @property
    def stages(self) -> list[Stage]:
        """The stages as they were chosen, or none before that. Their files may differ by now."""
        return [Stage(**each) for each in self._record["stages"]]

    def write_recipe(self, recipe: Data, reasons: Sequence[str]) -> None:
        write_json(self.path / RECORD_FILE, FORMAT_VERSION, self._record)
        write_yaml(self.recipe, recipe, reasons)

    def write_stages(self, stages: Sequence[Stage]) -> None:
        for stage in stages:
            write_yaml(self.config(stage), stage.config, stage.reasons)
        self._record["stages"] = list(map(asdict, stages))
        write_json(self.path / RECORD_FILE, FORMAT_VERSION, self._record)

    def config(self, stage: Stage) -> Path:
        return self.path / f"{stage.name}.yaml"

    def with_back_translations(self, folders: Sequence[Path]) -> Path:
        """Write the recipe that adds the corpora of `cemat distill` to this one's, and name it."""
        recipe, shards = dict(read_yaml(self.recipe)), str(self.shards.absolute())
        corpora = [entry for entry in recipe["corpora"] if "monolingual" not in entry]
        for folder in folders:
            for entry in read_yaml(folder / distillation.RECIPE_FILE)["corpora"]:
                files = {c: str(folder.absolute() / name) for c, name in entry["parallel"].items()}
                corpora.append(entry | {"parallel": files, "check_content": False})
        recipe |= {"corpora": corpora, "vocabulary": {"reuse": shards}}
        if recipe.get("alignment", {}).get("statistical"):
            recipe["alignment"] = {"reuse": shards}
        path = self.path / "recipe-back-translated.yaml"
        write_yaml(path, recipe, ["Made from recipe.yaml on each run. Edit that one."])
        return path

    def publish(self, run: Path) -> None:
        """Make a run's model this folder's own."""
        model = self.path / MODEL_FOLDER
        with staging_folder(self.path) as hidden:
            shutil.copytree(run / MODEL_FOLDER, hidden / "new")
            if model.exists():
                model.rename(hidden / "old")
            (hidden / "new").rename(model)
