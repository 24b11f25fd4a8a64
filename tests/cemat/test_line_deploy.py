"""Exporting, extending and reusing models whose subwords cut raw lines."""

import json
import re

import ctranslate2
import pyarrow as pa
import pytest
import sentencepiece
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

from cemat import Shards, Translator
from cemat.models import line_tokenizer
from cemat.schemas.text_setup import vocabulary_fingerprint
from cemat.schemas.vocabulary import Vocabulary
from cemat.text.codec import load_codec
from cemat.text.line_encoder import LineEncoder
from cemat.trainer.model import ModelConfig
from cemat.trainer.run.model_folder import ModelCard, ModelFolder, save_model
from tests.cemat.test_deploy import card_code, export
from tests.cemat.test_extend import ETHIOPIC
from tests.helpers import (
    cemat,
    cemat_train,
    parallel,
    prepare,
    refused,
    sentences,
    succeeded,
    write,
    write_yaml,
)
from tests.pipeline.test_line_models import HARD, as_typed
from tests.trainer.test_line_models import given_model

SHAPE = {"encoder_layers": 1, "decoder_layers": 1, "width": 16, "feed_forward": 16, "heads": 2}
ENGLISH, GERMAN = sentences(200, 1), sentences(200, 2)
AMHARIC = [line.translate(ETHIOPIC) for line in ENGLISH]
GIVEN = {
    "unigram": {},
    "bpe": {"model_type": "bpe", "user_defined_symbols": ["ab"], "byte_fallback": True},
    "word": {"model_type": "word"},
}
HUB = {"bert": "google-bert/bert-base-cased", "gpt2": "openai-community/gpt2"}


def random_model(folder, vocabulary, directions=("en-de",)):
    succeeded(prepare(folder, [parallel(folder, en=ENGLISH, de=GERMAN)], vocabulary=vocabulary))
    card = ModelCard(
        objective="at",
        decoding="autoregressive",
        directions=directions,
        preset="tiny",
        model=ModelConfig(**SHAPE, tied=False),
        encoder_head=False,
        vocabulary=vocabulary_fingerprint(folder / "shards"),
        step=1,
    )
    torch.manual_seed(0)
    model = card.build(len(texts := Vocabulary.load(folder / "shards").in_model_order().texts))
    # It says no bytes, since each library has its own way with those that are no UTF-8.
    model.table("decoder_head").data[torch.tensor([text[:3] == "<0x" for text in texts])] = 0
    save_model(folder / "model", model, card, folder / "shards")
    return folder / "model"


@pytest.fixture(scope="module")
def models(tmp_path_factory, request):
    """Gives a model with random weights, by its kind of vocabulary."""
    made = {}

    def model(kind):
        if kind not in made:
            folder = tmp_path_factory.mktemp(kind)
            if kind in GIVEN:
                vocabulary = given_model(folder / "m.model", ENGLISH + GERMAN, 400, **GIVEN[kind])
            elif kind in HUB:
                fetch = request.getfixturevalue("hub_tokenizer")
                vocabulary = {"huggingface": str(fetch(HUB[kind]))}
            else:
                vocabulary = {"sentencepiece": 500}
            directions = ("en-de", "de-en") if kind == "bpe" else ("en-de",)
            made[kind] = random_model(folder, vocabulary, directions)
        return made[kind]

    return model


def hub(kind):
    return pytest.param(kind, marks=pytest.mark.slow)


def check_file(folder):
    return "--check", write(folder / "check.en", ENGLISH[:2])


@pytest.mark.parametrize("kind", ["learned", "unigram", "bpe", hub("bert"), hub("gpt2")])
def test_transformers_alone_goes_from_raw_text_to_raw_text(models, kind, tmp_path, monkeypatch):
    out = export(model := models(kind), "huggingface", tmp_path / "hf", *check_file(tmp_path))
    settings = json.loads((out / "generation_config.json").read_text())
    write(out / "generation_config.json", json.dumps(settings | {"num_beams": 1, "max_length": 10}))
    card, lines = card_code(out, monkeypatch), [*HARD, *ENGLISH[:20]]
    vocabulary = (encoder := LineEncoder.load(model)).vocabulary
    tag = [vocabulary.tags["en"]] * (kind != "bpe")
    wanted = [[*tag, *ids, vocabulary.roles.eos] for ids in encoder.ids(pa.array(lines)).tolist()]
    assert card["tokenizer"](lines).input_ids == wanted
    ours = Translator(model).translate(lines, "en", "de", beam=1, max_length=8, raw=True)
    assert card["translate"](lines) == ours


@pytest.fixture(scope="module")
def converted(models, tmp_path_factory):
    out = export(models("learned"), "huggingface", tmp_path_factory.mktemp("hf"))
    return transformers.AutoTokenizer.from_pretrained(out), LineEncoder.load(models("learned"))


@given(st.text(st.characters(max_codepoint=0x52F) | st.sampled_from("abd  ▁\u0301\t王🙂")))
def test_the_converted_tokenizer_has_our_ids_and_loses_nothing(converted, line):
    tokenizer, encoder = converted
    ids = tokenizer.encode(line, add_special_tokens=False)
    assert [ids] == encoder.ids(pa.array([line])).tolist()
    assert tokenizer.decode(ids) == as_typed(line)


def test_a_tokenizer_that_cannot_be_reproduced_is_refused(models, tmp_path, monkeypatch):
    flags = "--format", "huggingface", "--out", tmp_path / "hf"
    refused(cemat("export", models("word"), *flags), "unigram and BPE", "ctranslate2")
    monkeypatch.setattr(line_tokenizer, "_merges", lambda _: [])
    refused(cemat("export", models("learned"), *flags), "differently", "ctranslate2")
    assert not (tmp_path / "hf").exists()


@pytest.mark.slow
def test_ctranslate2_takes_a_hub_tokenizers_special_names(models, tmp_path):
    out = export(models("bert"), "ctranslate2", tmp_path / "ct2", *check_file(tmp_path))
    ours, theirs = (Translator(path) for path in (models("bert"), out))
    pairs = HARD, HARD[::-1], "en", "de"
    assert theirs.perplexity(*pairs) == pytest.approx(ours.perplexity(*pairs), rel=1e-4)
    (scored,) = ctranslate2.Translator(str(out)).score_batch([["[en]", "[SEP]"]], [["[de]", "?!x"]])
    assert scored.tokens == ["[UNK]", "[SEP]"]
    assert "exported to CTranslate2 in float32" in (out / "README.md").read_text("utf-8")


def extend(model, out, language="am", lines=AMHARIC):
    text = write(out.with_suffix(".txt"), lines)
    return succeeded(cemat("extend", model, "-l", language, "--text", text, "--out", out))


@pytest.mark.parametrize("kind", ["learned", "unigram", "bpe"])
def test_a_new_script_gets_pieces_and_old_text_keeps_its_ids(models, kind, tmp_path):
    report = extend(model := models(kind), wide := tmp_path / "wide").out
    assert "After:  0.0% unknown, 1." in report
    greek = [line.translate({ord("a") + n: 0x3B1 + n for n in range(26)}) for line in GERMAN]
    extend(wide, wider := tmp_path / "wider", "el", greek)
    old, new = load_codec(model), load_codec(wider)
    assert new.vocabulary.symbols[: len(old.vocabulary)] == old.vocabulary.symbols
    assert new.encode(HARD + ENGLISH, "en").tolist() == old.encode(HARD + ENGLISH, "en").tolist()
    lines = AMHARIC + greek
    assert [new.decode(ids, "am") for ids in new.encode(lines, "am").tolist()] == lines
    library = sentencepiece.SentencePieceProcessor(str(wider / "sentencepiece.model"))
    assert library.encode(lines) == new.encoder.ids(pa.array(lines)).tolist()
    assert new.tokenizers["am"].name == "icu"
    found, wanted = (
        Translator(path).candidates([ENGLISH[0], AMHARIC[0]], "en", "de", max_length=5)
        for path in (wider, model)
    )
    assert found == wanted


@pytest.mark.slow
def test_a_hub_tokenizer_gets_only_the_tag(models, tmp_path):
    model, wide = models("bert"), tmp_path / "wide"
    assert "only the tag" in extend(model, wide).err
    old, new = (Vocabulary.load(path) for path in (model, wide))
    assert new == old.with_languages(["am"])
    found, wanted = (
        Translator(path).candidates(ENGLISH[:2], "en", "de", max_length=5) for path in (wide, model)
    )
    assert found == wanted


@pytest.mark.parametrize("kind", ["learned", "unigram"])
def test_an_extended_model_is_trained_averaged_and_distilled(models, kind, tmp_path):
    extend(models(kind), wide := tmp_path / "wide")
    corpus = parallel(tmp_path, en=ENGLISH[:30], am=AMHARIC[:30])
    succeeded(prepare(tmp_path, [corpus], vocabulary={"reuse": "wide"}))
    shards = Shards(tmp_path / "shards")
    row = shards.rows(pairs="am-en")[0].source
    assert shards.text(row.ids, "am") == row.text
    config = {"checkpoint": {"every": 1, "keep": 2}, "data": {"batch_tokens": 100}}
    flags = "--objective", "at", "--pairs", "en-am", "--max-steps", 2, "--init", wide
    flags += "--config", write_yaml(tmp_path / "c.yaml", config)
    succeeded(cemat_train(tmp_path / "shards", "--out", tmp_path / "run", *flags))
    succeeded(cemat("average", tmp_path / "run", "--out", mean := tmp_path / "mean"))
    before, after = (ModelFolder.open(p).load(torch.device("cpu")) for p in (wide, mean))
    assert 0 < (before.table("source") - after.table("source")).abs().max() < 0.02
    flags = "-s", "en", "-t", "am", "--beam", 1, "--max-length", 6, "--out", tmp_path / "distilled"
    succeeded(cemat("distill", mean, "--input", check_file(tmp_path)[1], *flags))
    said = Translator(mean).translate(ENGLISH[:2], "en", "am", beam=1, max_length=6)
    assert (tmp_path / "distilled/corpus.am").read_text("utf-8").split("\n")[:-1] == said
    assert vocabulary_fingerprint(tmp_path / "distilled") == vocabulary_fingerprint(wide)
    export(mean, "huggingface", tmp_path / "hf", "--check", write(tmp_path / "t", AMHARIC[:9]))


def test_the_commands_in_a_models_readme_run(models, capsys):
    page = (models("bpe") / "README.md").read_text("utf-8")
    assert page.startswith("# A translator for en-de, de-en\n")
    shell, python = re.findall("```\\w+\n(.*?)```", page.replace("MODEL", str(models("bpe"))), re.S)
    said = succeeded(cemat(*shell.partition("<")[0].split()[1:], stdin="…".encode())).out
    exec(python, {})
    assert capsys.readouterr().out == f"{[said[:-1]]}\n"
