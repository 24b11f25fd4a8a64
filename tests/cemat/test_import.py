"""`cemat import`, on files in the official layout."""

import argparse
import os
import pickle
import zipfile
from collections import defaultdict, deque

import numpy as np
import pytest
import torch

from cemat.models.names import TABLES, body_to_fairseq
from cemat.schemas.vocabulary import PAD, Vocabulary
from cemat.text.languages import PC32_LANGUAGES
from cemat.text.tokenizers.registry import load_tokenizers
from cemat.trainer.model import Transformer
from cemat.trainer.run.model_folder import ModelFolder
from tests.helpers import (
    cemat,
    cemat_train,
    consumer,
    exported,
    parallel,
    prepare,
    refused,
    run,
    succeeded,
    write,
)
from tests.trainer.test_model import CONFIG

SYMBOLS = [f"{letter}{mark}" for letter in "arstu" for mark in ("", "@@")] + ["ar@@", "LANG_TOK_EN"]
SIZE, CPU = 4 + len(SYMBOLS) + 34, torch.device("cpu")
FAIRSEQ = """
import argparse, sys, torch
from fairseq.data import Dictionary
from fairseq.dataclass.utils import convert_namespace_to_omegaconf
from fairseq.logging.meters import AverageMeter
from fairseq.models.transformer import TransformerModel

folder, languages = sys.argv[1], sys.argv[2].split()
words = Dictionary.load(f"{folder}/dict.txt")
for symbol in [*(f"[{code}]" for code in languages), "<mask>"]:
    words.add_symbol(symbol)
args = argparse.Namespace(arch="transformer", activation_fn="relu", layernorm_embedding=True)
for stack, layers in (("encoder", 2), ("decoder", 3)):
    shape = dict(layers=layers, embed_dim=32, ffn_embed_dim=48, attention_heads=4)
    shape["normalize_before"] = True
    vars(args).update({f"{stack}_{key}": value for key, value in shape.items()})
torch.manual_seed(0)
task = argparse.Namespace(source_dictionary=words, target_dictionary=words)
model = TransformerModel.build_model(args, task).eval()
model.encoder.encoder_output_projection = torch.nn.Linear(32, len(words), bias=False)
for weight in model.parameters():
    weight.data = (weight + 0.2 * torch.randn_like(weight)).half().float()
source, target = (
    torch.tensor([[words.index(symbol) for symbol in row.split()] for row in rows])
    for rows in (
        ["[ro] ar@@ t <mask> u </s>", "[vi] s </s> <pad> <pad> <pad>"],
        ["[en] <mask> a </s> <pad>", "[ar] t@@ u <mask> </s>"],
    )
)
with torch.no_grad():
    encoded = model.encoder(source, (source != 1).sum(1))
    found = [model.decoder(target, encoded, full_context_alignment=n)[0] for n in (True, False)]
    found.append(model.encoder.encoder_output_projection(encoded["encoder_out"][0].transpose(0, 1)))
torch.save([source, target, *found], f"{folder}/logits.pt")
saved = {"args": None, "cfg": convert_namespace_to_omegaconf(args), "extra_state": [AverageMeter()]}
saved["extra_state"].append(__import__("collections").defaultdict(list, seen=[1]))
torch.save(saved | {"model": model.half().state_dict()}, f"{folder}/cemat.pt")
"""


def imported(folder, *flags, merges=("a r",)):
    if not (folder / "dict.txt").exists():
        write(folder / "dict.txt", [f"{symbol}\t9" for symbol in SYMBOLS])
    write(folder / "codes", ["#version: 0.2", *merges])
    files = "--vocabulary", folder / "dict.txt", "--codes", folder / "codes"
    return cemat("import", folder / "cemat.pt", *files, "--out", folder / "model", *flags)


def checkpoint(**settings):
    torch.manual_seed(0)
    body = body_to_fairseq(Transformer(CONFIG, SIZE, True).state_dict(), CONFIG)
    tables = {name: torch.randn(SIZE, CONFIG.width) for name in TABLES.values()}
    model = argparse.Namespace(**{"encoder_attention_heads": 2, "activation_fn": "relu"} | settings)
    return {"cfg": {"model": model}, "model": body | tables | {"encoder.version": torch.ones(1)}}


@pytest.mark.slow
def test_logits_equal_those_of_fairseqs_own_transformer(tmp_path):
    write(tmp_path / "dict.txt", [f"{symbol} 9" for symbol in SYMBOLS])
    run(consumer("fairseq") / "bin/python", "-c", FAIRSEQ, tmp_path, " ".join(PC32_LANGUAGES))
    succeeded(imported(tmp_path))
    model = ModelFolder.open(tmp_path / "model").load(CPU)
    source, target, full, causal, encoder = torch.load(tmp_path / "logits.pt")
    for wanted, ids, states, head in (
        (full, target, model(source, target, False)[1], "decoder_head"),
        (causal, target, model(source, target, True)[1], "decoder_head"),
        (encoder, source, model(source, target, True)[0], "encoder_head"),
    ):
        found = states @ model.table(head).T
        torch.testing.assert_close(found[ids != PAD], wanted[ids != PAD], atol=1e-4, rtol=0)


def test_the_released_vocabulary_would_get_the_official_ids():
    vocabulary = Vocabulary.build(((str(n), True) for n in range(64_867)), PC32_LANGUAGES)
    ids = [vocabulary.tags[code] for code in ("ar", "en", "de", "ro", "vi")]
    assert [*ids, vocabulary.mask] == [64_871, 64_872, 64_875, 64_887, 64_903, 64_904]


@pytest.mark.parametrize("objective", ["cemat", "at", "nat"])
def test_the_folder_brings_the_official_text_settings_and_starts_a_run(tmp_path, objective):
    torch.save(
        checkpoint(), tmp_path / "cemat.pt", _use_new_zipfile_serialization=objective != "at"
    )
    assert "--kytea-model" in succeeded(imported(tmp_path)).err
    assert load_tokenizers(tmp_path / "model")["zh"].name == "jieba"
    corpus = parallel(tmp_path, en=["a rat"], ro=["țară şa"])
    succeeded(prepare(tmp_path, [corpus], vocabulary={"reuse": "model"}))
    assert exported(tmp_path / "shards")["train.en-ro.bpe.ro"] == ["t@@ ar@@ a s@@ a"]
    flags = "--init", tmp_path / "model", "--objective", objective, "--max-steps", 1
    succeeded(cemat_train(tmp_path / "shards", "--out", tmp_path / "run", *flags))
    assert not ModelFolder.open(tmp_path / "run").card.model.tied


@pytest.mark.parametrize(("quote", "name"), [('"', "moses_unescaped"), ("&quot;", "moses")])
def test_moses_escapes_only_if_the_vocabulary_has_escapes(tmp_path, quote, name):
    torch.save(checkpoint(), tmp_path / "cemat.pt")
    write(tmp_path / "dict.txt", [f"{symbol}\t9" for symbol in (quote, *SYMBOLS[1:])])
    succeeded(imported(tmp_path))
    assert {load_tokenizers(tmp_path / "model")[code].name for code in ("en", "ro")} == {name}


def test_equal_tables_are_tied(tmp_path):
    saved = checkpoint()
    saved["model"] |= dict.fromkeys(TABLES.values(), saved["model"][TABLES["source"]])
    torch.save(saved, tmp_path / "cemat.pt")
    succeeded(imported(tmp_path))
    assert ModelFolder.open(tmp_path / "model").card.model.tied


class MakesAFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize("is_zip", [True, False])
def test_no_code_in_the_file_runs(tmp_path, is_zip):
    others = deque([1]), defaultdict(list, seen=[1]), np.float64(1)
    saved = checkpoint() | {"extra_state": [MakesAFolder(tmp_path / "ran"), *others]}
    torch.save(saved, tmp_path / "cemat.pt", _use_new_zipfile_serialization=is_zip)
    succeeded(imported(tmp_path))
    assert not (tmp_path / "ran").exists()
    torch.load(tmp_path / "cemat.pt", weights_only=False)
    assert (tmp_path / "ran").exists()


def test_another_file_is_refused_and_leaves_nothing(tmp_path):
    path, whole = tmp_path / "cemat.pt", checkpoint()
    extra = {"model": whole["model"] | {"encoder.embed_positions.weight": torch.ones(9, 16)}}
    for saved, phrase in (
        (checkpoint(activation_fn="gelu"), "activation_fn = 'gelu'"),
        (checkpoint(no_scale_embedding=True), "no_scale_embedding"),
        (whole["model"], "has no weight"),
        ({"model": whole["model"]}, "no model settings"),
        (whole | extra, "has no encoder.embed_positions.weight"),
        (whole, "--languages"),
    ):
        torch.save(saved, path)
        refused(imported(tmp_path, *["--languages", "en,de"] * (saved is whole)), path, phrase)
    for content in (path.read_bytes()[:-999], b"", pickle.dumps(MakesAFolder(tmp_path / "ran"))):
        write(path, content)
        refused(imported(tmp_path), path, "not a PyTorch checkpoint")
    # This record is what makes `torch.load` take an archive for TorchScript.
    torch.save(whole, path)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr(f"{archive.namelist()[0].partition('/')[0]}/constants.pkl", b"")
    refused(imported(tmp_path), "TorchScript")
    assert {each.name for each in tmp_path.iterdir()} == {"cemat.pt", "codes", "dict.txt"}


def test_the_codes_of_another_model_are_noticed(tmp_path):
    torch.save(checkpoint(), tmp_path / "cemat.pt")
    assert "of one model" in succeeded(imported(tmp_path, merges=["x y", "xy z"])).err
