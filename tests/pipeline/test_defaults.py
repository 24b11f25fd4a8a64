"""The settings that a recipe gets when it says nothing."""

import json
import re

import numpy as np
import pytest

from cemat import Shards
from cemat.pipeline.inputs.web_text import page_sentences
from cemat.text.language_id import check_identifiable
from cemat.text.numbers import different_numbers
from harness import lines, ntrex
from tests.helpers import (
    cemat,
    column,
    parallel,
    prepare,
    refused,
    sentences,
    stats,
    succeeded,
    write,
    write_yaml,
)


def default_shards(folder, corpus, **recipe):
    recipe = write_yaml(folder / "r.yaml", {"corpora": [corpus], **recipe})
    succeeded(cemat("prepare", recipe, "--out", folder / "shards", "--workers", 1))
    return Shards(folder / "shards")


@pytest.mark.parametrize("recipe", [{}, {"vocabulary": {"temperature": 2}}])
def test_the_vocabulary_is_lossless_and_suits_the_corpus(tmp_path, recipe):
    import sentencepiece

    text = ["Che amba'apo heta.", "“日本語”", *sentences(3_000)]
    shards = default_shards(tmp_path, parallel(tmp_path, gn=text), **recipe)
    model = sentencepiece.SentencePieceProcessor(str(tmp_path / "shards/sentencepiece.model"))
    assert [model.decode(list(row.source.ids)) for row in shards.rows()[:50]] == text[:50]
    assert len(model) == 1_000


@pytest.mark.parametrize(
    ("settings", "recipe"), [({"stage": "tokenized"}, {}), ({}, {"tokenizers": {"en": "moses"}})]
)
def test_tokenizers_and_tokenized_text_keep_bpe(tmp_path, settings, recipe):
    default_shards(tmp_path, parallel(tmp_path, "c", settings, en=["a dog .", "a cat ."]), **recipe)
    manifest = json.loads((tmp_path / "shards/manifest.json").read_text())
    assert manifest["settings"]["vocabulary"]["merges"] == 32_000


def test_a_line_model_does_not_spell_moses_escapes(tmp_path):
    corpus = parallel(tmp_path, "c", {"stage": "tokenized"}, fr=["l&apos; Assemblée @-@ ci ."])
    shards = default_shards(tmp_path, corpus, vocabulary={"sentencepiece": 400})
    assert shards.rows()[0].source.text == "l' Assemblée - ci ."


@pytest.mark.parametrize("code", ["zh", "ko", "my"])
def test_the_same_news_survives_with_any_tokenizer(data, tmp_path, code):
    files = next(corpus for corpus in ntrex(data) if code in corpus)
    text = {c: [*lines(path)[:300]] for c, path in files.items()}
    text["en"] += [text["en"][1] * 4, "word " * 300]
    text[code] += [text[code][1][:9], text[code][1] * 9]
    kept, corpora = [], [parallel(tmp_path, **text)]
    for vocabulary in ({"sentencepiece": 300}, {"sentencepiece": 4_000}, {"merges": 500}):
        succeeded(prepare(tmp_path, corpora, vocabulary=vocabulary))
        kept.append(column(tmp_path / "shards", "line"))
    assert kept[0] == kept[1] == kept[2]
    assert (len(kept[0]) >= 298, kept[0][-1]) == (True, 300)


def test_an_explicit_ratio_counts_subwords(tmp_path):
    corpora = [parallel(tmp_path, en=["a b c d", "a b"], de=["z", "y"])]
    for cleaning, kept in (({}, [1, 2]), ({"max_ratio": 3}, [2])):
        succeeded(prepare(tmp_path, corpora, cleaning=cleaning))
        assert column(tmp_path / "shards", "line") == kept


@pytest.mark.parametrize("code", ["ar", "ko", "my"])
def test_misaligned_keeps_clean_news(data, tmp_path, code):
    files = next(corpus for corpus in ntrex(data) if code in corpus)
    corpus = {"name": "c", "parallel": {c: str(path) for c, path in files.items()}}
    settings = {"cleaning": {"filters": ["misaligned"]}, "vocabulary": {"sentencepiece": 400}}
    succeeded(prepare(tmp_path, [corpus], **settings))
    assert stats(tmp_path / "shards")["dropped"].get("misaligned", 0) <= 15


def test_misaligned_keeps_the_share_that_is_asked_for_and_the_report_names_its_cut(tmp_path):
    from tests.dictionaries.test_statistical import made_up

    corpora, shards = [parallel(tmp_path, **made_up(400, 1)[0])], tmp_path / "shards"

    def scores(**rule):
        cleaning = {"filters": [{"name": "misaligned", **rule}], "max_ratio": None}
        succeeded(prepare(tmp_path, corpora, cleaning=cleaning, shard_lines=150))
        succeeded(cemat("shards", "report", shards, "--out", tmp_path))
        cuts = re.findall(r"<td>(\d+)%</td><td>([\d.]+)", (tmp_path / "report.html").read_text())
        return sorted(each["misaligned"] for each in column(shards, "scores")), dict(cuts)

    (every, cuts), (best, later) = scores(keep=1), scores(keep=0.7)
    assert best == every[-len(best) :]
    assert len(best) == pytest.approx(280, abs=2)
    assert float(cuts["70"]) == pytest.approx(best[0], abs=0.003)
    assert "80" not in later
    assert float(later["50"]) == pytest.approx(np.median(every), abs=0.003)
    both = {"filters": [{"name": "misaligned", "keep": 0.5, "min_score": 0}]}
    refused(prepare(tmp_path, corpora, cleaning=both), "only one of")


@pytest.mark.parametrize("code", ["nb", "no"])
def test_the_identifiers_own_codes_are_mapped(code):
    check_identifiable(["gn", "nb", "ki"])
    text = "Regjeringen har besluttet å øke bevilgningene til sykehusene, men ikke før neste høst."
    assert list(page_sentences(text, [code])) == [(text, code, None)]


def test_numbers_are_compared_by_value():
    assert different_numbers(["2.5 billion", "2.500 millones"], ["en", "es"]) == [[], []]
    assert different_numbers(["2.5 mg", "25 mg"], ["en", "es"]) == [["2.5"], ["25"]]


def test_advice_names_the_real_cause(tmp_path):
    text = {"en": sentences(20), "de": sentences(20, 1)}
    test = parallel(tmp_path, "t", {"split": "test"}, **{c: own[:9] for c, own in text.items()})
    long = parallel(tmp_path, "long", en=["word " * 300, "yes"], fr=["mot " * 300, "oui"])
    said = succeeded(prepare(tmp_path, [parallel(tmp_path, **text), long, test])).err
    assert ("loosen" in said, "larger vocabulary" in said) == (False, False)
    assert "would make its scores too high" in said
    assert "split them into sentences" in said
    flags = "--format", "arrow", "--pair", "de-en", "--out", tmp_path / "one"
    succeeded(cemat("shards", "export", tmp_path / "shards", *flags))
    said = succeeded(cemat("shards", "stats", tmp_path / "one")).err
    assert ("de-en" in said, "en-fr" in said) == (True, False)


def test_a_tokenizer_with_only_a_sentencepiece_file_loads(tmp_path):
    import sentencepiece

    (folder := tmp_path / "t5").mkdir()
    options = {"vocab_size": 60, "pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1}
    text, prefix = sentences(200), str(folder / "spiece")
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(text), model_prefix=prefix, **options
    )
    write(folder / "tokenizer_config.json", json.dumps({"tokenizer_class": "T5Tokenizer"}))
    shards = default_shards(tmp_path, parallel(tmp_path, en=text), vocabulary={"huggingface": "t5"})
    model = sentencepiece.SentencePieceProcessor(f"{prefix}.model")
    assert list(shards.rows()[0].source.ids) == model.encode(text[0])
