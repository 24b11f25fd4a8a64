"""The docs' examples run, and what they point to exists."""

import re
import shutil
from pathlib import Path

import pytest

from cemat.pipeline.recipe import load_recipe
from cemat.trainer.assemble import resolve_config
from tests.helpers import write

ROOT = Path(__file__).parent.parent


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", ["docs/shards.md", "docs/translation.md"])
def test_python_examples_run(page, shards, translator, tmp_path, monkeypatch, capsys):
    shutil.copytree(shards.folder, tmp_path / "cemat-demo/shards")
    shutil.copytree(translator, tmp_path / "cemat-demo/translator")
    monkeypatch.chdir(tmp_path)
    (code,) = examples(page, "python")
    exec(code, {})
    assert capsys.readouterr().out


def test_the_example_recipe_loads(tmp_path):
    (text,) = examples("docs/recipe.md", "yaml")
    assert len(load_recipe(write(tmp_path / "recipe.yaml", text)).corpora) == 3


def test_the_settings_shown_are_the_defaults(tmp_path):
    (text,) = examples("docs/training.md", "yaml")
    shown = resolve_config({}, write(tmp_path / "config.yaml", text))
    assert shown == resolve_config({"objective": "cemat", "preset": "big"})


def test_the_method_page_names_functions_that_exist():
    rows = re.findall(r"`(\S+\.py)`: (.*) \|", (ROOT / "docs/method.md").read_text("utf-8"))
    assert len(rows) > 10
    for path, names in rows:
        for name in re.findall(r"\w+", names):
            assert re.search(rf"^(def|class) {name}\b", (ROOT / path).read_text("utf-8"), re.M)
