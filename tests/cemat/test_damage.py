"""Damaged shards and models, full disks and oversized requests end in a message."""

import random
import resource
import shutil
import sys
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import pytest

import cemat as package
from cemat.schemas import shards as shards_module
from cemat.trainer.model import Transformer
from tests.helpers import altered, cemat, cemat_train, refused, succeeded

RELEASED = Path(__file__).parents[1] / "released"
EN_DE = "-s", "en", "-t", "de"


def flipped(path, rng):
    content = bytearray(path.read_bytes())
    content[rng.randrange(len(content))] ^= 1 << rng.randrange(8)
    return altered(path, bytes(content))


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(RELEASED / "shards-3", tmp_path / "shards")


def test_any_flipped_bit_in_a_shard_is_refused(copy):
    (path,), rng = copy.glob("train/de-en/*.arrow"), random.Random(0)
    for _ in range(150):
        with flipped(path, rng), pytest.raises(package.CematError, match=path.name):
            package.Shards(copy).rows("train", "en-de")[0]


@pytest.mark.parametrize("name", ["train/de-en/*.arrow", "lexicon.arrow", "tokenizers.json"])
def test_a_damaged_file_is_neither_trained_on_nor_given_a_new_checksum(copy, tmp_path, name):
    (path,) = copy.glob(name)
    with flipped(path, random.Random(1)):
        flags = "--out", tmp_path / "run", "--objective", "cemat", "--max-steps", 1
        refused(cemat_train(copy, *flags), path, "checksum")
        refused(cemat("shards", "export", copy, "--format", "arrow", "--out", tmp_path / "a"), path)
    assert not list(tmp_path.glob("a/*"))


def test_a_shard_is_hashed_when_first_read_and_again_only_if_it_changes(copy, monkeypatch):
    hashed, checksum = [], shards_module.checksum
    monkeypatch.setattr(shards_module, "checksum", lambda p: hashed.append(p) or checksum(p))
    shards = shards_module.ShardFolder(copy)
    (shard,) = shards.corpora("train")[0].shards
    assert shards.block(shard, 0) == shards.block(shard, 0)
    assert hashed == [copy / shard.path]
    with flipped(hashed[0], random.Random(0)), pytest.raises(package.CematError, match="checksum"):
        shards.block(shard, 0)


def test_a_flipped_bit_in_the_weights_is_refused(translator, shards, tmp_path):
    model, rng = shutil.copytree(translator / "model", tmp_path / "model"), random.Random(0)
    path, out = model / "model.safetensors", ("--out", tmp_path / "out")
    for _ in range(20):
        with flipped(path, rng), pytest.raises(package.CematError, match=path.name):
            package.Translator(model)
    with flipped(path, rng):
        refused(cemat_train(shards.folder, *out, "--objective", "at", "--init", model), path)
        refused(cemat("export", model, "--format", "ctranslate2", *out), path)


@pytest.mark.parametrize("name", ["run-2/model", "nat-2", "run-3/model", "ctranslate2-2"])
def test_weights_whose_second_half_is_zeroed_are_refused_with_or_without_a_checksum(name, tmp_path):
    model = shutil.copytree(RELEASED / name, tmp_path / "model")
    path = max(model.glob("model.*"), key=lambda path: path.stat().st_size)
    content = path.read_bytes()
    path.write_bytes(content[: len(content) // 2].ljust(len(content), b"\0"))
    refused(cemat("translate", model, *EN_DE, stdin=b"A dog."), path)


@contextmanager
def full_disk(limit):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limits[1]))
    try:
        # A module that is first imported here would have its bytecode saved cut short.
        with mock.patch.object(sys, "dont_write_bytecode", True):
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize(
    "kind", ["text", "tsv", "parquet", "fairseq", "marian", "webdataset", "arrow"]
)
def test_a_full_disk_in_a_shard_export_names_the_folder(shards, tmp_path, kind):
    with full_disk(10_000):
        result = cemat("shards", "export", shards.folder, "--format", kind, "--out", tmp_path / "o")
    refused(result, f"{tmp_path / 'o'}: File too large", "Make room")


@pytest.mark.parametrize("kind", ["ctranslate2", "huggingface", None])
def test_a_full_disk_in_a_model_export_names_the_folder(translator, tmp_path, kind):
    command = ("export", translator, "--format", kind) if kind else ("average", translator)
    with full_disk(200_000):
        result = cemat(*command, "--out", tmp_path / "o")
    refused(result, f"{tmp_path / 'o'}: File too large", "Make room")
    assert not list(tmp_path.iterdir())


def test_a_beam_too_wide_is_a_message(translator, monkeypatch):
    command, text = ("translate", translator, *EN_DE), b"The dog sleeps.\n" * 3
    refused(cemat(*command, "--beam", 100_000, stdin=text), "beam", "5000")
    assert succeeded(cemat(*command, "--beam", 1_000, "--max-length", 4, stdin=text)).out.strip()
    monkeypatch.setattr(Transformer, "decode_step", lambda _, last, __: last.new_empty(2**58))
    refused(cemat(*command, stdin=text), "Out of memory", "--batch-size")
