"""The docs' examples run, and what they point to exists."""

import os
import re
import runpy
import shlex
import shutil
import sys
from importlib import import_module
from pathlib import Path
from unittest import mock

import pytest
import typer

import cemat as package
from cemat.cli import main, train
from cemat.pipeline.recipe import load_recipe
from cemat.trainer.presets import resolve_config
from tests.helpers import (
    cemat,
    cemat_train,
    column,
    metrics,
    succeeded,
    write,
)

ROOT = Path(__file__).parent.parent


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize(
    ("page", "count"),
    [("README.md", 1), ("docs/shards.md", 3), ("docs/python.md", 3), ("docs/translation.md", 1)],
)
def test_python_examples_run(page, count, shards, translator, tmp_path, monkeypatch, capsys):
    shutil.copytree(shards.folder, tmp_path / "cemat-demo/shards")
    shutil.copytree(translator, tmp_path / "cemat-demo/translator")
    monkeypatch.chdir(tmp_path)
    succeeded(cemat("shards", "export", shards.folder, "--format", "webdataset", "--out", "tars"))
    assert len(examples(page, "python")) == count
    for code in examples(page, "python"):
        exec(code, {})
        out = capsys.readouterr().out
        assert out
        assert (
            page != "docs/shards.md" or column(shards.folder, "src_text", "train/de-en")[0] in out
        )


@pytest.mark.slow
def test_the_beam_examples_run(generated, tmp_path, monkeypatch, capsys):
    for name in ("corpus", "dictionaries", "shards"):
        shutil.copytree(generated / name, tmp_path / "cemat-demo" / name)
    shutil.copy(generated / "recipe.yaml", tmp_path / "cemat-demo")
    monkeypatch.chdir(tmp_path)
    printed = [
        "3 empty",
        "['de', 'de-en', 'en-es', 'en-tr', 'tr']",
        "rows_kept 3",
        str(sorted(column(generated / "shards", "tgt_text", "valid/de-en"))[:3]),
    ]
    for code, line in zip(examples("docs/beam.md", "python"), printed, strict=True):
        exec(code, {})
        assert line in capsys.readouterr().out.splitlines()


def commands_shown():
    for page in ("README.md", *(f"docs/{path.name}" for path in sorted(ROOT.glob("docs/*.md")))):
        for block in examples(page, "sh"):
            for program, rest in re.findall(
                r"(?:^|[|] |python )(cemat(?:-train)?) (.*)", block.replace("\\\n", " "), re.M
            ):
                yield program, shlex.split(re.sub(r"[][]", "", rest), comments=True)


def test_the_commands_shown_have_the_flags_that_they_use():
    shown = list(commands_shown())
    assert len(shown) > 30
    for program, words in shown:
        command = typer.main.get_command({"cemat": main.app, "cemat-train": train.app}[program])
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        command.make_context(program, words)


def test_the_links_lead_to_pages_and_headings_that_exist():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
        return [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]

    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text("utf-8")):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            assert not anchor or anchor in anchors(target), (page, path, anchor)


@pytest.mark.slow
def test_the_hugging_face_example_learns(shards, hub_tokenizer, tmp_path, monkeypatch, capsys):
    """A small T5 with random weights stands in for the pre-trained one."""
    from transformers import AutoTokenizer, T5Config, T5ForConditionalGeneration, set_seed

    set_seed(1)
    AutoTokenizer.from_pretrained(hub_tokenizer("google-t5/t5-small")).save_pretrained(tmp_path)
    sizes = {"d_model": 64, "d_kv": 16, "d_ff": 64, "num_layers": 1, "num_heads": 2}
    T5ForConditionalGeneration(T5Config(decoder_start_token_id=0, **sizes)).save_pretrained(
        tmp_path
    )
    script = ROOT / "examples/huggingface_seq2seq.py"
    flags = "--model", tmp_path, "--steps", "40", "--valid-rows", "5", "--out", tmp_path / "tuned"
    monkeypatch.setattr(sys, "argv", list(map(str, [script, shards.folder, "en-de", *flags])))
    runpy.run_path(script, run_name="__main__")
    out = capsys.readouterr().out
    first, *_, last = map(float, re.findall(r"'loss': '?([\d.]+)", out))
    assert last < first - 0.3
    assert re.findall(r"(\w+): BLEU \d", out) == ["Before", "After"]
    assert (tmp_path / "tuned/model.safetensors").exists()


def test_the_api_page_names_the_whole_api():
    named = set(re.findall(r"`(?:cemat\.)?(\w+)", (ROOT / "docs/python.md").read_text("utf-8")))
    assert set(package.__all__) <= named
    page = (ROOT / "docs/python.md").read_text("utf-8")
    assert set(re.findall(r"`cemat\.beam\.(\w+)", page)) == set(import_module("cemat.beam").__all__)
    assert all(getattr(package, name) for name in package.__all__)


@pytest.mark.parametrize(
    ("page", "corpora"),
    [("docs/recipe.md", 3), ("docs/inputs.md", 5), ("docs/links.md", 1), ("docs/documents.md", 2)],
)
def test_the_example_recipes_load(tmp_path, page, corpora):
    recipes = [load_recipe(write(tmp_path / "r.yaml", text)) for text in examples(page, "yaml")]
    assert len(recipes[0].corpora) == corpora


def test_the_cleaning_shown_is_the_default(tmp_path):
    *others, text = examples("docs/cleaning.md", "yaml")
    for other in others:
        load_recipe(write(tmp_path / "other.yaml", other))
    corpora = "corpora: [{name: c, monolingual: {de: a}}]\n"
    shown, plain = (load_recipe(write(tmp_path / "r.yaml", t)) for t in (corpora + text, corpora))
    assert shown == plain


def test_the_example_objective_learns(shards, small_config, tmp_path, monkeypatch):
    (code,) = examples("docs/training.md", "python")
    write(tmp_path / "word_drop.py", code)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    named = "--objective", "word_drop:WordDrop"
    assert "<mask>" in succeeded(cemat("shards", "show", shards.folder, *named)).out
    flags = "--out", "run", "--max-steps", 60, "--config", small_config
    succeeded(cemat_train(shards.folder, *named, *flags))
    first, *_, last = metrics(tmp_path / "run")
    assert last["loss"] < 0.8 * first["loss"]
    assert last["masked"] == pytest.approx(0.2, abs=0.03)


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


def test_each_commands_summary_fits_in_the_help():
    for words in ((), ("shards",)):
        with mock.patch.dict(os.environ, COLUMNS="80"):
            listing = succeeded(cemat(*words, "--help")).out.partition("Commands:")[2]
        assert listing
        assert "..." not in listing
