"""The docs' examples run, and what they point to exists."""

import re
import shutil
from pathlib import Path

import pytest

from cemat.pipeline import filters
from cemat.pipeline.recipe import load_recipe
from cemat.trainer.assemble import resolve_config
from tests.helpers import parallel, prepare, stats, succeeded, write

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


@pytest.mark.parametrize(("page", "corpora"), [("docs/recipe.md", 3), ("docs/inputs.md", 7)])
def test_the_example_recipes_load(tmp_path, page, corpora):
    (text,) = examples(page, "yaml")
    assert len(load_recipe(write(tmp_path / "recipe.yaml", text)).corpora) == corpora


def test_the_cleaning_shown_is_the_default(tmp_path):
    (text,) = examples("docs/cleaning.md", "yaml")
    corpora = "corpora: [{name: c, monolingual: {de: a}}]\n"
    shown, plain = (load_recipe(write(tmp_path / "r.yaml", t)) for t in (corpora + text, corpora))
    assert shown == plain


def test_the_example_filter_works(tmp_path, monkeypatch):
    (code,) = examples("docs/cleaning.md", "python")
    exec(code, names := dict(vars(filters)))
    monkeypatch.setitem(filters.FILTERS, "different_numbers", names["different_numbers"])
    corpus = parallel(tmp_path, en=["2 of 3", "2 of 4"], de=["2 von 3", "2 von 5"])
    succeeded(prepare(tmp_path, [corpus], cleaning={"filters": ["different_numbers"]}))
    assert stats(tmp_path / "shards")["dropped"] == {"different_numbers": 1}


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
