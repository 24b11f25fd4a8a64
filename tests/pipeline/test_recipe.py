from pathlib import Path

import pytest

from cemat.pipeline.plan import plan_job
from cemat.text.languages import canonical_code
from tests.helpers import cemat, refused, write

CORPUS = "corpora:\n  - name: c\n    parallel: {en: a, de: b}\n"


@pytest.fixture
def folder(tmp_path):
    for name in ("a", "b", "parts/1.de", "parts/2.de", "parts/1.en", "parts/2.en"):
        write(tmp_path / name, ["text"])
    return tmp_path


@pytest.mark.parametrize(
    ("recipe", "phrases"),
    [
        (CORPUS + "vocabluary: {}", ["recipe.yaml:4", "Did you mean 'vocabulary'"]),
        (CORPUS + "    splitt: test", ["recipe.yaml:4", "Did you mean 'split'"]),
        (CORPUS + "    split: dev", ["recipe.yaml:4", "test, train, valid"]),
        (CORPUS + "    encoding: klingon", ["not an encoding"]),
        (CORPUS + "    encoding: base64", ["not an encoding"]),
        (CORPUS + "    split: test", ["no training corpus"]),
        (CORPUS + "    name: d", ["recipe.yaml:4", "given twice"]),
        (CORPUS + "vocabulary: {merges: lots}", ["recipe.yaml:4", "a whole number"]),
        (CORPUS + "vocabulary: {merges: 0}", ["at least 1"]),
        (CORPUS + "vocabulary: {merges: 5, reuse: x}", ["exactly one of `reuse:`, `merges:`"]),
        (CORPUS + "vocabulary: {reuse: parts}", ["no vocabulary.json"]),
        (CORPUS + "cleaning: {max_ratio: 0.5}", ["max_ratio", "at least 1"]),
        (CORPUS + "dictionaries: mues", ["mues is not a folder"]),
        (CORPUS + "dictionaries: parts", ["holds no dictionary"]),
        (CORPUS + "\tkeep_text: true", ["recipe.yaml:4", "not valid YAML"]),
        (CORPUS.replace("name: c", "name:\xa0c") + "x", ["not valid YAML", "plain spaces"]),
        (CORPUS + "x: !!python/object/apply:os.getcwd []", ["not valid YAML"]),
        (CORPUS + CORPUS.removeprefix("corpora:\n"), ["Rename one"]),
        (CORPUS.replace("de: b", "de: missing"), ["no file matches", "missing"]),
        (CORPUS.replace("de: b", "de: parts/*.de"), ["2 for de and 1 for en"]),
        (CORPUS.replace("de: b", "de: '${UNSET_VARIABLE}/b'"), ["UNSET_VARIABLE"]),
        (CORPUS.replace("de: b", "de: 'ftp://host/b'"), ["ftp:// is not read"]),
        (CORPUS.replace("de: b", "de: b, fr: b"), ["two languages"]),
        (CORPUS.replace("de:", "eng:"), ["one language twice"]),
        (CORPUS.replace("de:", "german:"), ["'german' is not a language code"]),
        (
            CORPUS.replace("de:", "ja:") + "vocabulary: {merges: 9}",
            ["Japanese needs a segmenter", "fugashi"],
        ),
        (CORPUS.replace("de:", "ja:") + "tokenizers: {ja: {name: kytea}}", ["needs `model:`"]),
        (
            CORPUS.replace("de:", "ja:") + "tokenizers: {ja: {name: kytea, model: ja.mod}}",
            ["ja.mod does not exist"],
        ),
        ("corpora:\n  - parallel: {en: a, de: b}", ["recipe.yaml:2", "'name' is missing"]),
        ("", ["expected keys and values"]),
    ],
)
def test_a_faulty_recipe_is_refused_before_any_work(folder, recipe, phrases):
    result = cemat("prepare", write(folder / "recipe.yaml", recipe), "--out", folder / "shards")
    refused(result, *phrases)
    assert not (folder / "shards").exists()


def test_languages_get_one_code_and_norwegian_is_not_false(folder):
    recipe = "corpora:\n  - name: 2016\n    monolingual: {no: a, deu: a, zh_CN: a, FR: a}"
    plan = plan_job(write(folder / "recipe.yaml", recipe), folder / "shards")
    assert [source.languages for source in plan.sources] == [("de",), ("fr",), ("no",), ("zh",)]


def paired_names(recipe):
    sources = plan_job(recipe, recipe.with_name("shards")).sources
    return [[Path(path).name for path in source.paths] for source in sources]


def test_globs_pair_up_in_order_and_variables_have_defaults(folder, monkeypatch):
    monkeypatch.setenv("PARTS", str(folder / "parts"))
    sides = "{en: '${PARTS}/*.en', de: ['${UNSET_VARIABLE:-parts}/*.de']}"
    recipe = write(folder / "recipe.yaml", CORPUS.replace("{en: a, de: b}", sides))
    assert paired_names(recipe) == [["1.de", "1.en"], ["2.de", "2.en"]]


def test_globs_pair_files_by_name_and_refuse_to_guess(folder):
    for name in ("news.de", "news.dev.de", "news.en", "news.dev.en"):
        write(folder / "g" / name, ["text"])
    recipe = write(folder / "r.yaml", CORPUS.replace("en: a, de: b", "en: g/*.en, de: g/*.de"))
    assert paired_names(recipe) == [["news.de", "news.en"], ["news.dev.de", "news.dev.en"]]
    (folder / "g/news.de").rename(folder / "g/other.de")
    refused(cemat("prepare", recipe, "--out", folder / "s"), "their names differ")


@pytest.mark.parametrize(
    ("code", "canonical"),
    [("cmn", "zh"), ("arb_Arab", "ar"), ("khk", "mn"), ("iw", "he"), ("tl", "tl"), ("tgl", "tl")],
)
def test_other_names_of_a_language_get_its_usual_code(code, canonical):
    assert canonical_code(code) == canonical
