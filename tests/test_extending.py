"""The examples of docs/contributing.md: each is one file, and one line in a table."""

import importlib
import sys

import pytest

import cemat as package
from cemat.pipeline.cleaning.filters.registry import FILTERS
from cemat.pipeline.inputs.registry import INPUT_FORMATS
from cemat.text.subwords.registry import VOCABULARIES
from cemat.text.tokenizers.registry import TOKENIZERS, load_tokenizers
from tests.helpers import (
    cemat,
    cemat_train,
    parallel,
    prepare,
    refused,
    stats,
    succeeded,
    write,
)
from tests.test_docs import examples


@pytest.fixture
def add(tmp_path, monkeypatch):
    """Save the example that defines a class as a module, and list the class in a table."""

    def add(name, table, key):
        (code,) = (
            code for code in examples("docs/contributing.md", "python") if f"class {name}(" in code
        )
        write(tmp_path / f"example_{key}.py", code)
        monkeypatch.syspath_prepend(tmp_path)
        monkeypatch.delitem(sys.modules, f"example_{key}", raising=False)
        monkeypatch.setitem(table, key, getattr(importlib.import_module(f"example_{key}"), name))

    return add


def test_a_new_input_format(add, tmp_path):
    add("FastAlignEntry", INPUT_FORMATS, "fast_align")
    write(tmp_path / "pairs", ["a dog || ein Hund", "a cat || eine Katze"])
    corpus = {"name": "c", "fast_align": "pairs", "languages": ["en", "de"]}
    refused(prepare(tmp_path, [corpus]), "pairs:1", "|||")
    refused(prepare(tmp_path, [corpus | {"quoted": True}]), "does not go with `fast_align:`")
    succeeded(prepare(tmp_path, [corpus | {"separator": " || "}]))
    rows = package.Shards(tmp_path / "shards").rows("train", "en-de")
    assert [(row.source.text, row.target.text) for row in rows] == [
        ("a dog", "ein Hund"),
        ("a cat", "eine Katze"),
    ]


def test_a_new_filter(add, tmp_path):
    add("OtherDigits", FILTERS, "other_digits")
    corpus = parallel(
        tmp_path, en=["2 of 3", "2 of 4", "2 of 60"], de=["2 von 3", "2 von 5", "2 von 70"]
    )
    for entry, count in (
        ("other_digits", 2),
        ({"name": "other_digits", "min_digits": 2}, 1),
    ):
        succeeded(prepare(tmp_path, [corpus], cleaning={"filters": [entry]}))
        assert stats(tmp_path / "shards")["dropped"] == {"other_digits": count}
    assert '"other_digits.min_digits": "2"' in (tmp_path / "shards/manifest.json").read_text()


def test_a_new_tokenizer(add, tmp_path):
    add("Characters", TOKENIZERS, "characters")
    corpus = parallel(tmp_path, en=["hi all"], zh=["早上好"])
    succeeded(prepare(tmp_path, [corpus], tokenizers={"zh": {"name": "characters"}}))
    (row,) = package.Shards(tmp_path / "shards").rows("train", "zh-en")
    assert row.source.words == ["早", "上", "好"]
    assert load_tokenizers(tmp_path / "shards")["zh"].join(row.source.words, "zh") == "早上好"


def test_a_new_subword_model_is_learned_reused_trained_on_and_translated_with(add, tmp_path):
    add("WholeWords", VOCABULARIES, "whole_words")
    corpus = parallel(tmp_path, en=["the dog", "the cat"], de=["das Tier", "das Kind"])
    succeeded(prepare(tmp_path, [corpus], vocabulary={"whole_words": 2}))
    run = "--out", tmp_path / "run", "--objective", "at", "--max-steps", 1
    succeeded(cemat_train(tmp_path / "shards", *run))
    succeeded(prepare(tmp_path, [corpus], out="again", vocabulary={"reuse": "run"}))
    for name in ("shards", "again"):
        row = package.Shards(tmp_path / name).rows("train", "en-de")[0]
        assert row.source.subwords == ["the", "d@@", "o@@", "g"]
        succeeded(cemat("shards", "verify", tmp_path / name))
    assert package.Translator(tmp_path / "run").translate("the dog", "en", "de")
    succeeded(
        cemat(
            "shards", "export", tmp_path / "shards", "--format", "marian", "--out", tmp_path / "m"
        )
    )
    assert (tmp_path / "m/words.txt").is_file()
    refused(cemat("extend", tmp_path / "run", "-l", "fr", "--text", tmp_path / "c.en"), "only BPE")
