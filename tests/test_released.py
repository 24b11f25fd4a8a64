"""What releases wrote from the demo's corpus still opens, and gives what it gave then."""

import json
import shutil
from pathlib import Path

import pytest
from safetensors.torch import load_file

import cemat as package
from cemat.schemas.cases import CaseTable
from cemat.schemas.documents import read_documents, yields
from cemat.schemas.lexicon import word_keys
from cemat.translation.tuning import load_tunings
from tests.helpers import cemat, cemat_train, metrics, parallel, prepare, succeeded, write_yaml

RELEASED = Path(__file__).with_name("released")
EXPECTED = json.loads((RELEASED / "expected.json").read_text("utf-8"))


def test_shards_hold_the_same_rows_and_links():
    succeeded(cemat("shards", "verify", RELEASED / "shards-3"))
    shards = package.Shards(RELEASED / "shards-3")
    rows = [
        [r.source.text, r.source.ids, r.target and r.target.text, [k.pairs for k in r.links()]]
        for split in ("train", "valid", "test")
        for r in shards.rows(split)
    ]
    assert json.loads(json.dumps(rows)) == EXPECTED["rows"]


def test_a_line_models_shards_hold_the_same_words_and_spans():
    succeeded(cemat("shards", "verify", RELEASED / "shards-4"))
    shards = package.Shards(RELEASED / "shards-4")
    (row,) = shards.rows(pairs="en-de")
    assert shards.text(row.target.ids, "de") == row.target.text == "Ein („Hund“) rennt."
    assert row.target.words == ["Ein", "(", "„", "Hund", "“", ")", "rennt", "."]
    assert (range(2, 5), range(6, 10)) in [(k.source, k.target) for k in row.links("character")]
    batch = next(iter(package.Batches(shards, pairs="en-de")))
    noise = package.Noise(shards, switch_bilingual=1, source={"low": 0, "high": 0})
    assert shards.text(noise(batch).source[0], "en") == "A chien runs."


def test_statistical_shards_keep_their_confidences_and_their_aligner(
    tmp_path,
):
    succeeded(cemat("shards", "verify", RELEASED / "shards-5"))
    first = package.Shards(RELEASED / "shards-5").rows()[0]
    assert [(link.pairs, link.confidence) for link in first.links()] == [
        ([(0, 0)], 0.99),
        ([(1, 1)], 0.98),
        ([(2, 2)], 0.97),
        ([(4, 3)], 0.98),
    ]
    corpora = [parallel(tmp_path, en=["sleeps horse"], de=["Pferd schläft"])]
    succeeded(prepare(tmp_path, corpora, alignment={"reuse": str(RELEASED / "shards-5")}))
    (row,) = package.Shards(tmp_path / "shards").rows(pairs="en-de")
    assert [link.pairs for link in row.links()] == [[(0, 1)], [(1, 0)]]


def test_shards_of_documents_keep_their_places():
    succeeded(cemat("shards", "verify", RELEASED / "shards-7"))
    table = read_documents(RELEASED / "shards-7/documents.arrow")
    assert [(record.paths, record.fault) for record in yields(table)] == [
        (["de/a.txt", "en/a.txt"], None),
        (["en/b.txt"], "no_partner"),
    ]
    assert table["pairs"][0].as_py() == [{"src": [0], "tgt": [0]}, {"src": [1], "tgt": [1, 2]}]
    row = package.Shards(RELEASED / "shards-7").rows(pairs="en-de")[1]
    assert (row.file, row.line, list(row.scores)) == ("de/a.txt", 2, ["pairing"])


@pytest.mark.parametrize("name", ["shards-5", "aligner-1"])
def test_a_saved_aligner_gives_the_same_links(name):
    aligner = package.Aligner.load(RELEASED / name, "en", "de")
    pairs = [("sleeps horse", "Pferd schläft"), ("wombat yak", "Grunzochse Beuteltier")]
    first, second = aligner.align(pairs)
    assert first.pharaoh == "0-1 1-0"
    assert ((0, 1) in second.links) == (name == "aligner-1")  # It has a dictionary.


@pytest.mark.parametrize("name", EXPECTED["translations"])
def test_a_model_gives_the_same_translation_and_score(name):
    ((best,),) = package.Translator(RELEASED / name).candidates([EXPECTED["line"]], "en", "de")
    assert [best.text, best.score] == pytest.approx(EXPECTED["translations"][name], abs=1e-3)


@pytest.mark.parametrize(
    ("name", "shards", "flags"),
    [
        ("run-1", "shards-2", ("--objective", "cemat")),
        ("run-2", "shards-3", ("--objective", "at", "--pairs", "en-de")),
        ("run-3", "shards-3", ("--objective", "at", "--pairs", "en-de")),
        ("run-4", "shards-3", ("--objective", "at", "--pairs", "en-de")),
        ("run-5", "shards-3", ("--objective", "at", "--pairs", "en-de")),
    ],
)
def test_a_run_resumes_and_its_model_starts_another(name, shards, flags, tmp_path):
    run = shutil.copytree(RELEASED / name, tmp_path / "run")
    step, shape = metrics(run)[-1]["step"], json.loads((run / "run.json").read_text())["model"]
    flags = RELEASED / shards, *flags, "--max-steps"
    succeeded(cemat_train(*flags, 1, "--out", tmp_path / "new", "--init", run))
    settings = write_yaml(tmp_path / "c.yaml", {"model": shape})
    resumed = succeeded(cemat_train(*flags, step + 1, "--out", run, "--config", settings))
    assert f"from step {step}" in resumed.err
    saved = load_file(run / f"checkpoints/step-{step + 1:09d}.safetensors")
    assert saved["step/tables.tied"] == step + 1
    before, now = (json.loads((each / "run.json").read_text()) for each in (RELEASED / name, run))
    assert now["optimizer"] | before["optimizer"] == now["optimizer"]
    is_guided = bool(now.get("at", {}).get("guided_alignment"))
    assert bool(now["optimizer"]["muon_gain"]) == is_guided == ("at" in before)
    assert now["data"]["sample_by"] == "corpus"
    assert now["optimizer"]["muon_turns"] == now["optimizer"]["softmax_share"] == 1
    assert not now.get("copying", {}).get("names")
    assert not {"mass", "mbart", "mrasp", "unsupervised"} & now.keys()
    again = succeeded(cemat_train(*flags, step + 2, "--out", run, "--config", settings))
    assert f"from step {step + 1}" in again.err


def test_a_run_of_nat_from_before_muon_resumes_with_adamw(small_config, tmp_path):
    adamw = {"muon_gain": 0, "weight_decay": 1e-4, "warmup_share": 0.25}
    adamw |= {"muon_turns": 1, "softmax_share": 1}
    flags = RELEASED / "shards-3", "--objective", "nat", "--out", tmp_path / "run"
    flags += "--config", small_config
    earlier = write_yaml(tmp_path / "adamw.yaml", {"optimizer": adamw})
    succeeded(cemat_train(*flags, "--config", earlier, "--max-steps", 1))
    record = json.loads((path := tmp_path / "run/run.json").read_text())
    del record["optimizer"]["muon_turns"], record["optimizer"]["softmax_share"]
    path.write_text(json.dumps(record))
    for step in (1, 2):
        assert f"from step {step}" in succeeded(cemat_train(*flags, "--max-steps", step + 1)).err
        assert adamw.items() <= json.loads(path.read_text())["optimizer"].items()


def test_a_truecaser_knows_the_same_cases():
    table = CaseTable.load(RELEASED / "cases-1")
    assert [table.case_of(word, "de") for word in ("ROT", "HUND", "eu", "x")] == [0, 1, 2, None]


def test_a_tuning_has_the_same_search_and_words():
    tuning = load_tunings(RELEASED / "tuning-1", ("en", "de"))["en-de"]
    assert tuning.search == {"length_penalty": 1.5, "min_ratio": 0.9, "no_repeat_ngram": 4}
    assert (tuning.words, tuning.copied) == ({"kite": "Drachen"}, "names")
    assert list(tuning.known) == word_keys(["Dog"]).tolist()
