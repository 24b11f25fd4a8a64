"""A language that the model never saw."""

import io

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from subword_nmt.apply_bpe import BPE

from cemat import Translator
from cemat.schemas.vocabulary import Vocabulary
from cemat.text.bpe.codes import Codes
from cemat.text.bpe.extend import extend_codes, extend_vocabulary, new_characters
from cemat.text.bpe.learn import learn_bpe
from cemat.trainer.run.model_folder import ModelFolder
from tests.helpers import (
    cemat,
    cemat_train,
    metrics,
    parallel,
    prepare,
    refused,
    stats,
    succeeded,
    write,
)

ETHIOPIC = {ord("a") + n: 0x1200 + n for n in range(26)}


def counts(letters):
    return st.dictionaries(st.text(letters, min_size=1, max_size=6), st.integers(2, 9), min_size=1)


@given(counts("abw"), counts("abwሀለ"), st.booleans())
def test_old_words_are_cut_as_before_and_new_ones_have_ids(old, new, glued):
    before = (
        Codes((("a", "b"), *learn_bpe(old, 8).merges))
        if glued
        else Codes((("a", "b"), ("ab", "</w>")), False)
    )
    vocabulary = Vocabulary.build([(c, True) for c in "abw"], ["en"])
    after = extend_codes(before, new, new_characters(new, vocabulary, before), 1_000)
    grown = extend_vocabulary(vocabulary, before, after, new, "am")
    first, second = (BPE(io.StringIO(codes.text)).segment for codes in (before, after))
    plain = " ".join(word for word in (*old, *new) if word.isascii())
    assert first(plain) == second(plain)
    assert grown.symbols[: len(vocabulary)] == vocabulary.symbols
    assert set(second(" ".join(new)).split()) <= {symbol.marked for symbol in grown.symbols}
    assert all(second(word) == word for word in new if not word.isascii())


@pytest.fixture
def amharic(generated, tmp_path):
    """English in Ethiopic letters, which is as strange to the model."""
    lines = (generated / "corpus/train.en-es.en").read_text("utf-8").splitlines()[:350]
    return lines, write(tmp_path / "text.am", [line.lower().translate(ETHIOPIC) for line in lines])


def test_the_unknown_rate_comes_first_and_old_outputs_stay(translator, amharic, test_set, tmp_path):
    command = "extend", translator, "--language", "amh", "--text", amharic[1]
    report = succeeded(cemat(*command)).out
    assert float(report.removeprefix("Before: ").partition("%")[0]) > 90
    out = succeeded(cemat(*command, "--out", tmp_path / "wide")).out
    assert out.startswith(f"{report}After:  0.0% unknown, 1.")
    old, new = (ModelFolder.open(path) for path in (translator, tmp_path / "wide"))
    before, after = (each.load(torch.device("cpu")).table("source") for each in (old, new))
    assert torch.equal(after[: len(before)], before)
    assert new.vocabulary.tags["am"] == len(after) - 1
    lines = [*test_set[0], "The ሀለ dog."]
    found, wanted = (Translator(each.path).candidates(lines, "en", "de") for each in (new, old))
    assert found == wanted
    refused(cemat(*command, "--out", tmp_path / "wide"), "not empty")
    refused(
        cemat("export", new.path, "--format", "ctranslate2", "--out", tmp_path / "c"), "extended"
    )


def test_it_goes_on_to_pre_training_and_fine_tuning(pretrained, amharic, small_config, tmp_path):
    english, text = amharic[0], amharic[1].read_text("utf-8").splitlines()
    corpora = [
        parallel(tmp_path, "m", am=text[50:]),
        parallel(tmp_path, en=english[:50], am=text[:50]),
    ]
    assert (
        "cemat extend"
        in succeeded(prepare(tmp_path, corpora, vocabulary={"reuse": str(pretrained)})).err
    )
    succeeded(
        cemat("extend", pretrained, "-l", "am", "--text", amharic[1], "--out", tmp_path / "wide")
    )
    succeeded(prepare(tmp_path, corpora, vocabulary={"reuse": "wide"}))
    assert stats(tmp_path / "shards")["languages"]["am"]["unknown"] == 0
    for start, name in (("wide", "cemat"), ("cemat", "at")):
        flags = "--objective", name, "--init", tmp_path / start, "--config", small_config
        succeeded(
            cemat_train(tmp_path / "shards", "--out", tmp_path / name, *flags, "--max-steps", 80)
        )
        assert metrics(tmp_path / name)[-1]["loss"] < 0.8 * metrics(tmp_path / name)[0]["loss"]
    found = Translator(tmp_path / "at").translate(english[0], "en", "am")
    assert set(found) & set(map(chr, ETHIOPIC.values()))


def test_bad_requests_are_named(pretrained, tmp_path):
    command = "extend", pretrained, "--text", (path := write(tmp_path / "text", b"ok\ncaf\xe9\n"))
    refused(cemat(*command, "-l", "fr"), "text:2", "UTF-8")
    refused(cemat(*command, "-l", "ja"), "--kytea-model")
    refused(cemat(*command, "-l", "de", "--tokenizer", "jieba"), "cuts de with moses")
    refused(cemat(*command, "-l", "fr", "--tokenizer", "mose"), "'moses'")
    write(path, " \n")
    refused(cemat(*command, "-l", "fr"), "no words")
