"""Exported translators in their real runtimes, and corpora that a translator writes."""

import gzip
import re
from dataclasses import replace

import ctranslate2
import pytest
import transformers

import cemat as package
from cemat.models import names, to_huggingface
from cemat.schemas.vocabulary import EOS, UNK
from cemat.text.encoder import SubwordEncoder
from cemat.text.tokenizers.registry import load_tokenizers
from cemat.text.words import Words
from tests.helpers import (
    altered,
    cemat,
    cemat_train,
    contents,
    exported,
    parallel,
    prepare,
    refused,
    stats,
    succeeded,
    write,
    write_yaml,
)
from tests.trainer.test_objectives import SMALL

EN_DE = "-s", "en", "-t", "de"


def export(run, kind, out, *flags):
    assert (
        "Checked against"
        in succeeded(cemat("export", run, "--format", kind, "--out", out, *flags)).err
    )
    return out


def card_code(folder, monkeypatch):
    monkeypatch.chdir(folder)
    exec(
        re.search("```python\n(.*?)```", (folder / "README.md").read_text("utf-8"), re.S)[1],
        found := {},
    )
    return found


def share_alike(first, second):
    return sum(a == b for a, b in zip(first, second, strict=True)) / len(first)


@pytest.mark.parametrize(
    ("quantization", "alike", "error"),
    [("float32", 0.95, 0.002), ("float16", 0.95, 0.02), ("int8", 0.8, 0.1)],
)
def test_ctranslate2_translates_as_we_do(
    translator, test_set, tmp_path, quantization, alike, error
):
    folder = export(translator, "ctranslate2", tmp_path, "--quantization", quantization)
    ours, theirs = map(package.Translator, (translator, folder))
    lines = [*test_set[0], ""]
    assert share_alike(*(model.translate(lines, "en", "de") for model in (ours, theirs))) >= alike
    assert theirs.perplexity(*test_set, "en", "de") == pytest.approx(
        ours.perplexity(*test_set, "en", "de"), rel=error
    )
    runtime = ctranslate2.Translator(str(folder))
    assert runtime.compute_type.startswith("int8") == (quantization == "int8")
    source = [
        "[en]",
        *package.Shards(translator.parent / "shards").rows("test", "en-de")[0].source.subwords,
    ]
    said = runtime.translate_batch([[*source, "</s>"]], [["[de]"]], beam_size=5)[0].hypotheses[0]
    assert (
        " ".join(said).replace("@@ ", "").split()
        == theirs.candidates(lines[0], "en", "de")[0][0].words
    )


def test_an_export_warns_if_rounding_changed_most_translations(translator, tmp_path, monkeypatch):
    from cemat.models import export as exporting

    def said(name):
        flags = "--format", "ctranslate2", "--quantization", "int8", "--out", tmp_path / name
        return succeeded(cemat("export", translator, *flags)).err

    for same in (0.9, 0.04):
        monkeypatch.setattr(exporting, "agreement", lambda *_, s=same: exporting.Agreement(0.1, s))
        assert ("export float32" in said(str(same))) == (same < 0.5)


def test_ctranslate2_takes_the_flags_of_a_search(translator, test_set, tmp_path):
    check = write(tmp_path / "check", test_set[0])
    folder = export(translator, "ctranslate2", tmp_path / "ct2", "--check", check)
    model, line = package.Translator(folder), test_set[0][0]
    ours, theirs = (
        m.candidates(line, "en", "de", n_best=3)[0] for m in (package.Translator(translator), model)
    )
    assert len(theirs) == 3
    assert theirs[0].score == pytest.approx(ours[0].score, abs=0.05)
    assert len(model.translate(line, "en", "de", max_length=2).split()) <= 2
    assert len(model.translate(line, "en", "de", min_length=30)) > 1.5 * len(theirs[0].text)
    drawn = model.candidates(line, "en", "de", sample=True, temperature=5.0, n_best=5)[0]
    assert len({each.text for each in drawn}) > 1
    assert len(model.candidates(line, "en", "de", sample=True, top_k=1, n_best=2)[0]) == 2
    assert model.translate(line, "en", "de", mbr=4, sample=True, top_k=1, beam=1) == (
        model.translate(line, "en", "de", beam=1)
    )
    # The short line reaches or passes its own limit, which the long one's must not lift.
    for least in range(10, 25):
        (alone,), (beside, _) = (
            model.candidates(x, "en", "de", n_best=3, min_length=least)
            for x in ("A", ["A", 4 * line])
        )
        assert [each.text for each in alone] == [each.text for each in beside]
        assert [each.score for each in alone] == pytest.approx(
            [each.score for each in beside], abs=1e-3
        )
    refused(
        cemat("export", folder, "--format", "huggingface", "--out", tmp_path / "hf"),
        "another runtime",
    )
    with altered(folder / "model.bin", b"\0" * 9):
        refused(cemat("translate", folder, *EN_DE), "model.bin is damaged")
    refused(cemat("translate", folder, *EN_DE, "--device", "tpu"), "cannot load")


def test_the_model_cards_code_goes_from_raw_text_to_our_translation(
    translator, test_set, tmp_path, monkeypatch
):
    code = card_code(export(translator, "huggingface", tmp_path), monkeypatch)
    assert type(code["model"]) is transformers.MBartForConditionalGeneration
    wanted = package.Translator(translator).translate(test_set[0], "en", "de")
    assert share_alike(code["translate"](test_set[0]), wanted) >= 0.95


def test_untied_weights_many_scripts_and_a_pruned_vocabulary_survive(tmp_path, monkeypatch):
    texts = {
        "ro": ["„Țara” mea-i\xad mare, e\u0301 [de] <mask>\x07x", "aaa ab abc abcd ☃"],
        "zh": ["我们 今天去北京，OK。", "ab 上海"],
        "ja": ["今日は東京へ行く。", "ab"],
    }
    write(
        tmp_path / "codes",
        ["#version: 0.2", "a b", "a b</w>", "ab c</w>", "ab c", "a a", "a b", "北 京</w>"],
    )
    write(
        tmp_path / "symbols",
        [f"{s} 1" for s in ("a", "a@@", "abc", "ab", "北京", "<mask>", "[ro]", "ab")],
    )
    corpora = [parallel(tmp_path, c, ro=texts["ro"], **{c: texts[c]}) for c in ("zh", "ja")]
    tokenizers = {"ro": {"strip_diacritics": True}, "ja": {"name": "fugashi"}}
    vocabulary = {"codes": "codes", "symbols": "symbols"}
    succeeded(
        prepare(
            tmp_path,
            corpora,
            vocabulary=vocabulary,
            tokenizers=tokenizers,
            cleaning={"max_ratio": None},
        )
    )
    config = write_yaml(tmp_path / "untied.yaml", {"model": SMALL | {"tied": False}})
    flags = "--objective", "at", "--max-steps", 2, "--config", config
    succeeded(cemat_train(tmp_path / "shards", "--out", run := tmp_path / "run", *flags))
    export(run, "ctranslate2", tmp_path / "ct2")
    code = card_code(export(run, "huggingface", tmp_path / "hf"), monkeypatch)
    ours, encoder = package.Translator(run), SubwordEncoder.load(run / "model")
    for language, lines in texts.items():
        for line, words in zip(lines, ours.tokenize(lines, language), strict=True):
            ids = code["tokenizer"](f"[{language}] {code['CUT'][language](line)}").input_ids
            wanted = [
                encoder.vocabulary.tags[language],
                *encoder(Words.from_lists([words])).ids.values,
                EOS,
            ]
            assert [i if i < len(encoder.vocabulary) else UNK for i in ids] == wanted
            settings = load_tokenizers(run / "model")[language]
            assert code["JOIN"][language](" ".join(words)) == settings.join(words, language)


def test_an_export_that_differs_is_not_written(translator, nat, pretrained, tmp_path, monkeypatch):
    swapped = "self_attn.k_proj self_attn.q_proj self_attn.v_proj"
    monkeypatch.setitem(names._ENCODER_LAYER, "attention.qkv", swapped)
    flags = "--format", "huggingface", "--out", tmp_path / "out"
    refused(cemat("export", translator, *flags), "fails its check")
    monkeypatch.undo()
    make = to_huggingface.make_tokenizer
    monkeypatch.setattr(
        to_huggingface, "make_tokenizer", lambda v, codes, s: make(v, replace(codes, merges=()), s)
    )
    refused(cemat("export", translator, *flags), "its tokenizer cuts")
    refused(cemat("export", nat, *flags), "non-autoregressive")
    refused(cemat("export", pretrained, *flags), "does not translate yet")
    refused(cemat("export", translator, *flags, "--quantization", "int8"), "ctranslate2")
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(("flags", "direction"), [((), "en-de"), (("--back-translate",), "de-en")])
def test_a_teachers_translations_become_training_data(
    translator, test_set, tmp_path, flags, direction
):
    text = write(tmp_path / "text.gz", gzip.compress("\r\n".join(["", *test_set[0]]).encode()))
    command = "distill", translator, *EN_DE, "--input", text, "--out", tmp_path / "made", *flags
    recipe = succeeded(cemat(*command)).out.strip()
    succeeded(cemat("prepare", recipe, "--out", tmp_path / "shards", "--workers", 1))
    files = exported(tmp_path / "shards")
    assert files["train.de-en.en"] == test_set[0]
    assert files["train.de-en.de"] == package.Translator(translator).translate(
        test_set[0], "en", "de"
    )
    assert stats(tmp_path / "shards")["dropped"] == {"empty": 1}
    shown = cemat("shards", "show", tmp_path / "shards", "--objective", "at").out
    assert f"input  [{direction[:2]}]" in shown
    assert ("] <s> " in shown) == bool(flags)
    student = "--objective", "nat", "--init", translator, "--max-steps", 1
    assert (
        direction
        in succeeded(cemat_train(tmp_path / "shards", "--out", tmp_path / "run", *student)).err
    )


def test_distillation_resumes_inside_a_line_and_only_as_it_began(translator, test_set, tmp_path):
    text, out = write(tmp_path / "text", test_set[0]), tmp_path / "made"
    command = "distill", translator, *EN_DE, "--input", text, "--out"
    succeeded(cemat(*command, out))
    whole = contents(out)
    lines = (out / "corpus.de").read_bytes().splitlines(keepends=True)
    write(out / "corpus.de", b"kept\n" + lines[1] + lines[2][:5])
    write(out / "recipe.yaml", b"# Mine")
    succeeded(cemat(*command, out))
    assert (out / "recipe.yaml").read_bytes() == b"# Mine"
    assert (out / "corpus.de").read_bytes() == b"".join([b"kept\n", *lines[1:]])
    assert contents(out).keys() == whole.keys()
    refused(cemat(*command, out, "--beam", 2), "another beam")
    refused(cemat(*command, tmp_path), "not empty")
    write(out / "corpus.de", b"".join(2 * lines))
    refused(cemat(*command, out), "more lines")
    write(text, ["", " "])
    refused(cemat(*command, tmp_path / "other"), "is empty")
