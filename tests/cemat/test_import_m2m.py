"""Importing small models of the M2M-100 class, held to transformers itself."""

import json
import shutil

import pytest
import sentencepiece
import torch
import transformers
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

from cemat import Shards, Translator
from cemat.text.codec import load_codec
from cemat.text.variants import language_among
from cemat.trainer.run.model_folder import ModelFolder
from tests.cemat.test_deploy import card_code, export
from tests.cemat.test_extend import ETHIOPIC
from tests.helpers import (
    cemat,
    cemat_train,
    metrics,
    parallel,
    prepare,
    refused,
    sentences,
    succeeded,
    write,
    write_yaml,
)

ENGLISH, GERMAN = sentences(200, 1), sentences(200, 2)
OTHER = [line.upper() for line in sentences(200, 3)]
LINES = ENGLISH[:12]
CODES = {"nllb": ("eng_Latn", "deu_Latn"), "m2m": ("en", "de")}
LONGEST = 8


def nllb_tokenizer(folder):
    core = Tokenizer(models.BPE(unk_token="<unk>"))
    core.pre_tokenizer = pre_tokenizers.Metaspace()
    specials = ["<s>", "<pad>", "</s>", "<unk>"]
    trainer = trainers.BpeTrainer(vocab_size=400, special_tokens=specials, show_progress=False)
    core.train_from_iterator(ENGLISH + GERMAN + OTHER, trainer)
    model = json.loads(core.to_str())["model"]
    return transformers.NllbTokenizer(model["vocab"], list(map(tuple, model["merges"])))


def m2m_tokenizer(folder):
    """As in the published model, `vocab.json` has the pieces in an order of its own."""
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(ENGLISH + GERMAN + OTHER),
        model_prefix=folder / "spm",
        vocab_size=400,
        model_type="bpe",
        minloglevel=2,
    )
    model = sentencepiece.SentencePieceProcessor(str(folder / "spm.model"))
    pieces = ["<s>", "<pad>", "</s>", "<unk>", *sorted(map(model.id_to_piece, range(3, 400))), "Ж"]
    ids = write(folder / "ids.json", json.dumps({piece: i for i, piece in enumerate(pieces)}))
    return transformers.M2M100Tokenizer(str(ids), str(folder / "spm.model"))


def save_random(folder, kind, **settings):
    tokenizer = (nllb_tokenizer if kind == "nllb" else m2m_tokenizer)(folder)
    sizes = {"layers": 2, "attention_heads": 2, "ffn_dim": 24}
    shape = {f"{side}_{k}": v for side in ("encoder", "decoder") for k, v in sizes.items()}
    ids = 501 if kind == "m2m" else len(tokenizer)
    config = transformers.M2M100Config(vocab_size=ids + 2, d_model=16, **shape | settings)
    torch.manual_seed(0)
    model = transformers.M2M100ForConditionalGeneration(config)
    for name, weight in model.named_parameters():
        weight.data += torch.randn_like(weight) * (0.1 if "shared" in name else 0.5)
    model.save_pretrained(folder / "hf")
    tokenizer.save_pretrained(folder / "hf")
    return folder / "hf"


@pytest.fixture(scope="module", params=list(CODES))
def imported(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    succeeded(cemat("import", save_random(folder, request.param), "--out", folder / "model"))
    return folder, CODES[request.param]


def load(folder, codes):
    tokenizer = transformers.AutoTokenizer.from_pretrained(
        folder / "hf", src_lang=codes[0], tgt_lang=codes[1]
    )
    return tokenizer, transformers.AutoModelForSeq2SeqLM.from_pretrained(folder / "hf")


def their_translations(folder, codes, beam):
    tokenizer, model = load(folder, codes)
    tag = tokenizer(text_target="a").input_ids[0]
    banned = [[i] for i in load_codec(folder / "model").vocabulary.suppressed_ids]

    def end_at_the_limit(ids, scores):
        """Unlike `forced_eos_token_id`, this leaves `</s>` its own probability."""
        is_allowed = (torch.arange(scores.shape[1]) == 2) | (ids.shape[1] < LONGEST + 2)
        return scores.where(is_allowed, -torch.inf)

    said = model.generate(
        **tokenizer(LINES, return_tensors="pt", padding=True),
        forced_bos_token_id=tag,
        logits_processor=[end_at_the_limit],
        bad_words_ids=banned,
        num_beams=beam,
        min_length=3,
        max_length=LONGEST + 3,
    )
    return [tokenizer.decode(row[2:], skip_special_tokens=True).strip() for row in said]


def test_ids_and_logits_are_those_of_transformers(imported):
    folder, codes = imported
    tokenizer, theirs = load(folder, codes)
    codec, ours = load_codec(folder / "model"), ModelFolder.open(folder / "model").load("cpu")
    lines = [*LINES, "Ж and 你好  ﬁ"]
    batch = tokenizer(lines, text_target=GERMAN[:13], return_tensors="pt", padding=True)
    tag = codec.vocabulary.tags["en"]
    assert [[tag, *row, 2] for row in codec.encode(lines, "en").tolist()] == tokenizer(
        lines
    ).input_ids
    assert batch.labels[0, 0] == codec.vocabulary.tags["de"]
    logits = ours.logits(ours(batch.input_ids, batch.labels[:, :-1], True)[1])
    is_token = batch.labels[:, :-1] != 1
    wanted = theirs(**batch).logits[:, 1:]
    torch.testing.assert_close(logits[is_token], wanted[is_token], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("beam", [1, 4])
def test_translations_are_those_of_transformers(imported, beam):
    folder, codes = imported
    ours = Translator(folder / "model").translate(
        LINES, *codes, beam=beam, max_length=LONGEST, raw=True
    )
    assert ours == their_translations(folder, codes, beam)
    assert len(set(ours)) > 3


def test_each_of_nllbs_languages_has_its_own_tag(tmp_path):
    succeeded(cemat("import", hf := save_random(tmp_path, "nllb"), "--out", tmp_path / "model"))
    tokenizer = transformers.AutoTokenizer.from_pretrained(hf)
    tags = load_codec(tmp_path / "model").vocabulary.tags
    codes = transformers.models.nllb.tokenization_nllb.FAIRSEQ_LANGUAGE_CODES
    assert [tags[language_among(c, tags)] for c in codes] == tokenizer.convert_tokens_to_ids(codes)
    spellings = {
        "zh": "zh",
        "zh-TW": "zh_Hant",
        "ar": "ar",
        "tw": "tw",
        "prs": "fa_AF",
        "pes": "fa",
    }
    spellings |= {"qu": "quy", "pus": "pbt", "ff": "fuv", "no": "nb", "nn": "nn"}
    assert {code: language_among(code, tags) for code in spellings} == spellings
    translate = "translate", tmp_path / "model", "--max-length", 2, "-s", "en", "-t"
    refused(cemat(*translate, "qaa", stdin=b"a\n"), "any two of 202 languages")
    assert "no tag for the script" in succeeded(cemat(*translate, "sr-Latn", stdin=b"a\n")).err
    corpus = parallel(tmp_path, qu=LINES, zho_Hant=GERMAN[:12])
    said = succeeded(prepare(tmp_path, [corpus], vocabulary={"reuse": "model"}))
    assert "If its 'quy' is that language" in " ".join(said.err.split())
    assert Shards(tmp_path / "shards").rows(pairs="qu-zh_Hant")
    flags = "-l", "sr-Latn", "--keep-apart", "--text", tmp_path / "c.qu"
    succeeded(cemat("extend", tmp_path / "model", *flags, "--out", tmp_path / "wider"))
    assert set(load_codec(tmp_path / "wider").vocabulary.tags) == {*tags, "sr_Latn"}


def test_what_a_user_added_to_m2m_100_is_kept_or_refused(tmp_path):
    tokenizer = transformers.AutoTokenizer.from_pretrained(hf := save_random(tmp_path, "m2m"))
    tokenizer.add_tokens([*tokenizer.lang_token_to_id, "__gn__"], special_tokens=True)
    tokenizer.save_pretrained(hf)
    succeeded(cemat("import", hf, "--out", tmp_path / "model"))
    tags = load_codec(tmp_path / "model").vocabulary.tags
    assert tags["gn"] == tokenizer.convert_tokens_to_ids("__gn__")
    tokenizer.add_tokens(["jajoecha"])
    tokenizer.save_pretrained(hf)
    refused(cemat("import", hf, "--out", tmp_path / "other"), "'jajoecha' was added")


def test_both_exports_translate_as_we_do(imported, tmp_path, monkeypatch):
    folder, codes = imported
    model, search = tmp_path / "model", {"beam": 1, "max_length": LONGEST, "raw": True}
    succeeded(cemat("import", folder / "hf", "--out", model, "--languages", "en,deu_Latn"))
    ours = Translator(model).candidates(LINES, "en", "de", **search)
    texts = [best.text for (best,) in ours]
    fast = Translator(export(model, "ctranslate2", tmp_path / "ct2"))
    assert fast.translate(LINES, "en", "de", **search) == texts
    assert fast.perplexity(LINES, texts, "en", "de") == pytest.approx(
        Translator(model).perplexity(LINES, texts, "en", "de"), rel=1e-3
    )
    out = export(model, "huggingface", tmp_path / "hf")
    settings = json.loads((out / "generation_config.json").read_text())
    settings |= {"num_beams": 1, "max_length": LONGEST + 3}
    write(out / "generation_config.json", json.dumps(settings))
    card = card_code(out, monkeypatch)
    assert type(card["model"]).__name__ == "M2M100ForConditionalGeneration"
    assert card["translate"](LINES) == texts
    assert "imported from hf" in (out / "README.md").read_text()
    if codes[0] == "eng_Latn":
        back = Translator(model).translate(LINES, "de", "en", **search)
        assert card["translate"](LINES, *codes[::-1]) == back
        succeeded(cemat("import", out, "--out", tmp_path / "again"))
        assert Translator(tmp_path / "again").translate(LINES, *codes, **search) == texts


def test_trimming_keeps_the_corpus_cut_and_scored_as_it_was(imported, tmp_path):
    folder, _ = imported
    corpus = [f"--trim={write(tmp_path / n, text)}" for n, text in (("a", LINES), ("b", GERMAN))]
    succeeded(cemat("import", folder / "hf", "--out", tmp_path / "m", *corpus, "--languages=en,de"))
    whole, cut = load_codec(folder / "model"), load_codec(tmp_path / "m")
    assert cut.vocabulary.is_piece.sum() < 0.8 * whole.vocabulary.is_piece.sum()
    assert list(cut.vocabulary.tags) in (["de", "en"], ["en", "de"])
    logits = []
    for codec, path in ((whole, folder / "model"), (cut, tmp_path / "m")):
        names, model = codec.vocabulary.unique_names, ModelFolder.open(path).load("cpu")
        ids = torch.tensor([[codec.vocabulary.tags["en"], *codec.encode(LINES, "en").values]])
        columns = [names.index(name) for name in cut.vocabulary.unique_names]
        logits.append(model.logits(model(ids, ids, True)[1])[..., columns])
    torch.testing.assert_close(*logits)
    assert [cut.decode(row, "en") for row in cut.encode(OTHER, "en").tolist()] == OTHER
    export(tmp_path / "m", "huggingface", tmp_path / "hf")


def test_it_takes_a_language_continues_and_is_fine_tuned(imported, tmp_path):
    folder, _ = imported
    new = [line.translate(ETHIOPIC) for line in ENGLISH]
    flags = "-l", "gez", "--like", "am", "--text", write(tmp_path / "text", new), "--merges", 50
    said = succeeded(cemat("extend", folder / "model", *flags, "--out", wider := tmp_path / "wide"))
    assert "After:  0.0% unknown" in said.out
    assert "50 more merges" in said.err
    tags = load_codec(wider).vocabulary.tags
    table = load_file(wider / "model.safetensors")["tables.tied"]
    assert torch.equal(table[tags["gez"]], table[tags["am"]])
    before, after = (Translator(m).candidates(LINES, "en", "de") for m in (folder / "model", wider))
    assert before == after

    corpora = [parallel(tmp_path, "c", {"held_out": 0.1}, en=ENGLISH, gez=new)]
    recipe = {"vocabulary": {"reuse": str(wider)}, "alignment": {"induce": True}}
    succeeded(prepare(tmp_path, corpora, **recipe))
    row = (shards := Shards(tmp_path / "shards")).rows(pairs="en-gez")[0]
    assert shards.text(row.target.ids, "gez") == row.target.text
    start, config = wider, write_yaml(tmp_path / "c.yaml", {"log_every": 1})
    for objective in ("cemat", "mass", "nat", "at"):
        flags = "--objective", objective, "--max-steps", 12, "--init", start, "--config", config
        succeeded(cemat_train(tmp_path / "shards", "--out", tmp_path / objective, *flags))
        losses = [row["loss"] for row in metrics(tmp_path / objective) if "loss" in row]
        assert sum(losses[-3:]) < sum(losses[:3])
        start = tmp_path / "cemat"
    assert Translator(tmp_path / "nat").translate(LINES[0], "en", "gez")
    export(tmp_path / "at", "huggingface", tmp_path / "hf")
    export(tmp_path / "at", "ctranslate2", tmp_path / "ct2")


def test_training_starts_from_the_loss_of_transformers(imported, tmp_path):
    folder, codes = imported
    corpora = [parallel(tmp_path, en=LINES, de=GERMAN[:12])]
    recipe = {"vocabulary": {"reuse": str(folder / "model")}, "cleaning": {"max_ratio": None}}
    succeeded(prepare(tmp_path, corpora, **recipe))
    config = write_yaml(tmp_path / "c.yaml", {"log_every": 1, "optimizer": {"label_smoothing": 0}})
    flags = "--objective", "at", "--pairs", "en-de", "--max-steps", 1, "--config", config
    run = tmp_path / "run"
    succeeded(cemat_train(tmp_path / "shards", "--out", run, "--init", folder / "model", *flags))
    tokenizer, theirs = load(folder, codes)
    batch = tokenizer(LINES, text_target=GERMAN[:12], return_tensors="pt", padding=True)
    logits = theirs(**batch).logits[:, 1:].flatten(0, 1)
    loss = torch.nn.functional.cross_entropy(logits, batch.labels[:, 1:].flatten(), ignore_index=1)
    assert metrics(run)[0]["loss"] == pytest.approx(loss.item(), rel=0.01)


def test_what_cannot_be_imported_is_refused_with_its_cause(tmp_path):
    hf, out = save_random(tmp_path, "nllb"), ("--out", tmp_path / "model")
    refused(cemat("import", hf, *out, "--languages", "en,qaa"), "no tag for 'qaa'", "cemat extend")
    refused(cemat("import", hf, *out, "--trim", write(tmp_path / "blank", "\n")), "no words")
    refused(cemat("import", hf / "model.safetensors", *out), "give its folder")
    refused(cemat("import", tmp_path / "nowhere", *out), "No model can be loaded")
    config = json.loads((hf / "config.json").read_text())
    for change, phrase in (
        ({"activation_function": "gelu"}, "activation_function is 'gelu'"),
        ({"model_type": "mbart"}, "Only m2m_100"),
        ({"vocab_size": 100}, "more pieces"),
    ):
        other = shutil.copytree(hf, tmp_path / "other", dirs_exist_ok=True)
        write(other / "config.json", json.dumps(config | change))
        refused(cemat("import", other, *out), phrase)
    weights = load_file(hf / "model.safetensors")
    del weights["model.encoder.layer_norm.bias"]
    save_file(weights, hf / "model.safetensors")
    refused(cemat("import", hf, *out), "lacks the weight model.encoder.layer_norm.bias")
    assert not (tmp_path / "model").exists()
