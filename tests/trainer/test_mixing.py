"""How often each corpus is drawn."""

import json
import re
from collections import Counter
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from cemat.fitting.corpora import count_tokens
from cemat.schemas.shards import ShardFolder
from cemat.shards.report.measures import sampling_shares
from cemat.trainer import estimate
from cemat.trainer.data.loader import DataConfig, Loader
from cemat.trainer.data.reader import Reader
from cemat.trainer.data.streams import select_streams
from cemat.trainer.hardware.world import World
from cemat.trainer.presets import resolve_config
from cemat.trainer.train import Trainer
from tests.helpers import (
    cemat_train,
    parallel,
    prepare,
    refused,
    sentences,
    stats,
    succeeded,
    write,
    write_yaml,
)

# de-en has 10 × 20 rows, and en-fr has 20 and 10 that count four times.
GERMAN = 200**0.7 / (200**0.7 + 60**0.7)
SHARES = {f"de{n}": GERMAN / 10 for n in range(10)}
SHARES |= {"plain": (1 - GERMAN) / 3, "heavy": (1 - GERMAN) * 2 / 3}


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mixed")
    corpora = [
        *(parallel(folder, f"de{n}", en=["a"] * 20, de=["b"] * 20) for n in range(10)),
        parallel(folder, "plain", en=["a"] * 20, fr=["c"] * 20),
        parallel(folder, "heavy", {"weight": 4, "max_sentences": 10}, en=["a"] * 30, fr=["d"] * 30),
    ]
    succeeded(prepare(folder, corpora, cleaning={"deduplicate": False}))
    return ShardFolder(folder / "shards")


def loader_of(shards, **settings):
    return Loader(shards, select_streams(shards, "train"), DataConfig(**settings), 1, Reader())


def test_a_pair_in_ten_corpora_is_drawn_as_one_and_a_weight_multiplies_rows(mixed):
    loader, drawn = loader_of(mixed), Counter()
    for stretch in (stretch for window in range(20) for stretch in loader.stretches(window)):
        drawn[stretch.stream.corpus.name] += len(stretch.rows)
    assert {n: rows / drawn.total() for n, rows in drawn.items()} == pytest.approx(SHARES, rel=0.01)


def test_the_report_and_fit_have_the_loaders_shares(mixed):
    assert sampling_shares(mixed.manifest, 1 / 0.7)["de"] == pytest.approx((100 / 230, GERMAN / 2))
    assert count_tokens(mixed, [("en", "de")]).wanted_share == pytest.approx(GERMAN)


def test_check_shows_each_share_and_its_passes(mixed, small_config, monkeypatch):
    monkeypatch.setattr(estimate, "WARM_UP_SECONDS", 0)
    monkeypatch.setattr(estimate, "TIMED_SECONDS", 0)
    flags = "--objective", "at", "--config", small_config, "--check"
    lines = re.findall(r"(\S+)% +(\S+)  (\w+) \(", succeeded(cemat_train(mixed.folder, *flags)).out)
    assert {name: float(share) / 100 for share, _, name in lines} == pytest.approx(SHARES, abs=1e-4)
    passes = {name: float(count.replace(",", "")) for _, count, name in lines}
    assert passes["heavy"] == pytest.approx(4 * passes["plain"], rel=1e-3)


def test_a_run_from_before_sampling_by_pair_resumes_on_its_own_draws(mixed, small_config, tmp_path):
    tempered = np.array([20.0] * 11 + [40.0]) ** (1 / (1 / 0.7))
    shares = loader_of(mixed, sample_by="corpus").shares
    assert shares.tolist() == (tempered / tempered.sum()).tolist()
    schedule = {"optimizer": {"decay": "inverse_sqrt", "warmup_steps": 1, "warmup_share": 1}}
    flags = mixed.folder, "--objective", "at", "--config", small_config
    flags += "--config", write_yaml(tmp_path / "schedule.yaml", schedule)
    by_corpus = "--config", write_yaml(tmp_path / "old.yaml", {"data": {"sample_by": "corpus"}})
    for name, steps in (("whole", 3), ("old", 1)):
        succeeded(cemat_train(*flags, *by_corpus, "--out", tmp_path / name, "--max-steps", steps))
    record = json.loads((path := tmp_path / "old/run.json").read_text())
    del record["data"]["sample_by"], record["earlier"]
    write(path, json.dumps(record | {"format_version": 1}))
    for steps in (2, 3):
        succeeded(cemat_train(*flags, "--out", tmp_path / "old", "--max-steps", steps))
    whole, resumed = (load_file(tmp_path / n / "model/model.safetensors") for n in ("whole", "old"))
    assert all(tensor.equal(resumed[name]) for name, tensor in whole.items())


def test_another_weight_makes_other_shards_to_a_run(mixed):
    lighter = tuple(replace(corpus, weight=1.0) for corpus in mixed.manifest.corpora)
    assert replace(mixed.manifest, corpora=lighter).fingerprint != mixed.manifest.fingerprint


def test_pairs_over_one_cap_are_left_to_a_later_corpus(tmp_path):
    sides = {"en": sentences(10), "de": sentences(10, 1)}
    capped = parallel(tmp_path, "a", {"max_sentences": {"en-de": 4}}, **sides)
    succeeded(prepare(tmp_path, [capped, parallel(tmp_path, "b", **sides)]))
    ledgers = stats(tmp_path / "shards")["corpora"]
    assert [ledger["dropped"] for ledger in ledgers] == [{"over_cap": 6}, {"duplicate": 4}]


@pytest.mark.parametrize(
    "keys", [{"weight": 0}, {"weight": 2, "split": "valid"}, {"max_sentences": {"en": 1}}]
)
def test_a_weight_or_cap_that_cannot_apply_is_refused(tmp_path, keys):
    refused(prepare(tmp_path, [parallel(tmp_path, "c", keys, en="a", de="b")]), next(iter(keys)))


def test_a_run_ends_on_each_pairs_heaviest_corpora(mixed, tmp_path):
    settings = {"objective": "at", "max_steps": 20, "model": {"width": 16}}
    config = resolve_config(settings | {"data": {"final_share": 0.25, "batch_tokens": 200}})
    trainer, drawn = Trainer(mixed, tmp_path, config, World(torch.device("cpu"))), []
    symbols = {text: number for number, text in enumerate(mixed.vocabulary.texts)}
    with closing(trainer.updates()) as feed:
        for trainer.state.step in range(20):
            (batch,), _ = next(feed)
            ids = {*batch.source.flatten().tolist(), *batch.target.flatten().tolist()}
            drawn.append({letter for letter in "bcd" if symbols[letter] in ids})
    assert set().union(*drawn[:15]) == {"b", "c", "d"}
    assert set().union(*drawn[15:]) == {"b", "d"}
    shares = Counter()
    for stretch in trainer.loader.ending().stretches(0):
        shares[stretch.stream.corpus.pair] += len(stretch.rows) / 230
    assert shares["de-en"] == pytest.approx(GERMAN, abs=0.05)


@pytest.mark.parametrize(("weighted", "winner"), [(False, "abcdefgh"), (True, "stuvwxyz")])
def test_a_weighted_vocabulary_suits_the_heavy_corpus(tmp_path, weighted, winner):
    corpora = [
        parallel(tmp_path, "large", en=["abcdefgh"] * 50),
        parallel(tmp_path, "heavy", {"weight": 20}, en=["stuvwxyz"] * 5),
    ]
    vocabulary, cleaning = {"merges": 7, "weighted": weighted}, {"deduplicate": False}
    succeeded(prepare(tmp_path, corpora, vocabulary=vocabulary, cleaning=cleaning))
    assert {"abcdefgh", "stuvwxyz"} & {*ShardFolder(tmp_path / "shards").vocabulary.texts} == {
        winner
    }
