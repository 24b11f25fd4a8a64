"""Recipes and configs: their messages, the keys of earlier releases, and their JSON Schemas."""

import json

import jsonschema
import pytest

from cemat.common.errors import CematError
from cemat.common.yaml_files import read_yaml
from cemat.pipeline.recipe import load_recipe
from cemat.trainer.presets import ignored_settings, resolve_config
from tests.helpers import cemat, succeeded, write
from tests.test_docs import ROOT, examples

CEMAT = {"objective": "cemat"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "seed: 1\nmodel:\n  heads: 4\n  widht: 8",
            "4: model.widht: unknown key. Did you mean 'width'?",
        ),
        ("seed: 1\nmodel.width: 8", "2: model.width: unknown key. Put `width:` under `model:`."),
        ("noise:\n  source:\n    low: a", "3: noise.source.low: expected a number, found 'a'."),
        ("seed: 1\nnoise: {source: {low: 0.5}}", "2: noise.source: 0.5 to 0.2 is not a range"),
        ("seed: 1\nmax_steps: 0", "2: max_steps: is 0, but must be at least 1."),
        ("max_steps: 1.5", "1: max_steps: expected a whole number, found 1.5."),
        ("max_steps: true", "1: max_steps: takes a value, and not true."),
        ("model: {dropout: 1}", "1: model.dropout: is 1, but must be at most 0.99."),
        ("optimizer: {learning_rate: .nan}", "1: optimizer.learning_rate: is nan"),
        (
            "optimizer:\n  decay: lineal",
            "2: optimizer.decay: 'lineal' is not known. Did you mean 'linear'?",
        ),
        ("seed: 1\nmodel:", "2: model: expected keys and values, found nothing."),
        ("pairs: en-de", "1: pairs: expected a list, found 'en-de'."),
        ("compute: {micro_batch_tokens: 0}", "1: compute.micro_batch_tokens: is 0"),
    ],
)
def test_a_fault_in_a_config_is_named_with_its_file_line_and_key(tmp_path, text, message):
    with pytest.raises(CematError) as caught:
        resolve_config(CEMAT, path := write(tmp_path / "c.yaml", text))
    assert str(caught.value).startswith(f"{path}:{message}")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("    languages: [en, de]\n    tsv: {a: b}", "5: corpora.tsv: expected text or a list"),
        (
            "    tmx: a\n    languages: [en, de]\n    quoted: true",
            "6: corpora.quoted: `quoted:` does not go",
        ),
        (
            "    paralel: {en: a, de: a}",
            "4: corpora.paralel: unknown key. Did you mean 'parallel'?",
        ),
        (
            "    pc32: a\nvocabulary: {resue: x}",
            "5: vocabulary.resue: unknown key. Did you mean 'reuse'?",
        ),
        ("    monolingual: {english: a}", "3: corpora: 'english' is not a language code."),
        ("    monolingual: {de: 2019.10}", "4: corpora.monolingual: expected text, found 2019.1."),
        ("    tsv: a\n    columns: {en: true, de: 2}", "5: corpora.columns: takes a value"),
        (
            "    crawl: a\n    max_sentences: {de: 10k}",
            "5: corpora.max_sentences.de: expected a whole",
        ),
        ("    pc32: a\ntokenizers: {de: }", "5: tokenizers.de: give a tokenizer a `name:`."),
        ("    tmx: a", "3: corpora: say what to take from 'b'"),
        ("    tmx: a\n    tsv: a", "3: corpora: give exactly one of `tsv:`, `tmx:`"),
        ("    pc32: a\nformats: [arrow, tar]", "5: formats: 'tar' is not known."),
        (
            "    pc32: a\ntokenizers:\n  ja:\n    name: mecab",
            "7: tokenizers.ja.name: 'mecab' is not a tokenizer.",
        ),
        (
            "    pc32: a\ncleaning:\n  filters: [copi]",
            "6: cleaning.filters: 'copi' is not a filter. Did you mean 'copy'?",
        ),
    ],
)
def test_a_fault_in_a_recipe_is_named_with_its_file_line_and_key(tmp_path, text, message):
    path = write(tmp_path / "r.yaml", f"corpora:\n  - {{name: a, pc32: a}}\n  - name: b\n{text}")
    with pytest.raises(CematError) as caught:
        load_recipe(path)
    assert str(caught.value).startswith(f"{path}:{message}")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "files", "page", "wrong"),
    [
        (
            "recipe",
            "*.yaml",
            "docs/inputs.md",
            {"corpora": [{"name": "a", "tmx": "a", "quoted": True}]},
        ),
        ("training", "training/**/*.yaml", "docs/training.md", {"model": {"width": 1}}),
    ],
)
def test_the_published_schemas_are_current_and_take_the_shipped_files(
    tmp_path, kind, files, page, wrong
):
    published = json.loads((ROOT / f"docs/schemas/{kind}.json").read_text("utf-8"))
    assert json.loads(succeeded(cemat("schema", kind)).out) == published, "Run: make schemas"
    shown = write(tmp_path / "shown.yaml", examples(page, "yaml")[0])
    for path in (shown, *(ROOT / "recipes").glob(files)):
        jsonschema.validate(read_yaml(path), published)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(wrong, published)


@pytest.mark.parametrize(
    ("settings", "ignored"),
    [
        (
            {"objective": "at", "noise": {"switch_bilingual": 0.3}, "mass": {"ratio": 0.5}},
            "noise.switch_bilingual",
        ),
        (
            {"objective": "cemat", "noise": {"switch_bilingual": 0.3}, "mass": {"ratio": 1}},
            "mass.ratio",
        ),
        ({"objective": "mass", "validation": {"beam": 3}}, "validation.beam"),
        ({"objective": "nat", "data": {"monolingual": False}}, "data.monolingual"),
    ],
)
def test_settings_that_the_objective_ignores_are_named(settings, ignored):
    (warning,) = ignored_settings(resolve_config(settings))
    assert warning.endswith(f"ignores {ignored}.")
    assert ignored_settings(resolve_config({"objective": settings["objective"]})) == []
