"""Tasks within one language, and corpora that train one direction."""

import json
from itertools import islice
from math import exp

import pytest

import cemat as package
from cemat.schemas.vocabulary import BOS
from tests.helpers import (
    cemat,
    cemat_train,
    column,
    exported,
    metrics,
    parallel,
    prepare,
    refused,
    sentences,
    stats,
    succeeded,
    write,
    write_yaml,
)


def paired(folder, name, source, target, **settings):
    sides = {"source": source, "target": target}
    files = {side: write(folder / f"{name}.{side}", lines).name for side, lines in sides.items()}
    return {"name": name, "paired": {"language": "EN", **files}, **settings}


def test_a_paired_corpus_is_whole_unlinked_and_never_swapped(tmp_path):
    articles = [" ".join(sentences(12, seed)) for seed in range(3)]
    titles = ["Yes.", "Ωmega", articles[2]]
    corpora = [
        paired(tmp_path, "news", [*articles, "Held out."], [*titles, "No."]),
        paired(tmp_path, "dev", ["Held out."], ["Yes."], split="valid"),
    ]
    write(tmp_path / "muse/en-de.txt", ["yes ja"])
    settings = {"alignment": {"induce": True}, "cleaning": {"filters": ["copy"]}}
    result = succeeded(prepare(tmp_path, corpora, dictionaries="muse", **settings))
    shards, found = tmp_path / "shards", stats(tmp_path / "shards")
    assert "linked" not in result.err
    assert (found["dropped"], found["pairs"]) == ({"valid_or_test": 1}, {})
    assert len(column(shards, "src_ids", "train/en-en")[0]) > 250
    assert column(shards, "tgt_unknown") == column(shards, "links") == [[]] * 3
    files = exported(shards)
    assert (files["train.en-en.src"], files["train.en-en.tgt"]) == (articles, titles)
    assert files["train.en-en.tok.tgt"][0] == "Yes ."
    for command in (("verify",), ("show",), ("report", "--out", tmp_path / "report.html")):
        succeeded(cemat("shards", command[0], shards, *command[1:]))
    for kind, name in (("fairseq", "train.src-tgt.tgt.bin"), ("marian", "train.en-en.tgt")):
        succeeded(cemat("shards", "export", shards, "--format", kind, "--out", tmp_path / kind))
        assert (tmp_path / kind / name).exists()
    assert all(
        batch.source.shape[1] > 250 for batch in islice(package.Batches(shards, max_length=999), 5)
    )


def test_a_task_within_one_language_is_learned_and_scored(generated, small_config, tmp_path):
    lines = (generated / "corpus/train.en-de.en").read_text().splitlines()
    openings = [" ".join(line.split()[:2]) for line in lines]
    corpora = [
        paired(tmp_path, "train", lines[30:], openings[30:]),
        paired(tmp_path, "dev", lines[:30], openings[:30], split="valid"),
    ]
    succeeded(prepare(tmp_path, corpora, vocabulary={"merges": 200}))
    flags = "--objective", "at", "--max-steps", 200, "--config", small_config
    succeeded(cemat_train(tmp_path / "shards", "--out", tmp_path / "run", *flags))
    files = "--input", tmp_path / "dev.source", "--reference", tmp_path / "dev.target"
    command = tmp_path / "run", "-s", "en", "-t", "en"
    scores = json.loads(succeeded(cemat("evaluate", *command, *files, "--json")).out)
    assert scores["rouge1"] >= scores["rougeL"] >= scores["rouge2"] > 60
    assert scores["perplexity"] == pytest.approx(
        exp(metrics(tmp_path / "run")[-1]["valid_decoder_nll"]), rel=1e-3
    )
    assert "ROUGE-L" in succeeded(cemat("evaluate", *command, *files)).out
    long = cemat("translate", *command, "--max-length", 4, stdin=" ".join(lines[:300]).encode())
    assert len(succeeded(long).out.split()) <= 4
    assert "Line 1: only the first 1,021" in long.err


def test_a_directed_corpus_trains_one_way_and_can_be_tagged(tmp_path):
    sides = {"en": sentences(20), "de": sentences(20, 1)}
    succeeded(
        prepare(
            tmp_path, [parallel(tmp_path, "c", {"direction": "EN-deu", "tagged": True}, **sides)]
        )
    )
    shards = package.Shards(tmp_path / "shards")
    for batch in islice(package.Batches(shards), 3):
        assert batch.source[:, :2].unique(dim=0).tolist() == [[shards.special_ids["[en]"], BOS]]
    flags = "--objective", "at", "--pairs", "de-en", "--config", write_yaml(tmp_path / "c.yaml", {})
    refused(cemat_train(tmp_path / "shards", "--out", tmp_path / "run", *flags), "it has: en-de")
    with pytest.raises(package.CematError, match="only as en-de"):
        package.Batches(shards, pairs="de-en")


def test_fairseq_gets_one_task_at_a_time(tmp_path):
    english, german = (paired(tmp_path, name, sentences(5), sentences(5, 1)) for name in "ab")
    german["paired"]["language"] = "de"
    succeeded(prepare(tmp_path, [english, german]))
    export = "shards", "export", tmp_path / "shards", "--format", "fairseq", "--out", tmp_path / "f"
    refused(cemat(*export), "de-de and en-en", "--pair")
    succeeded(cemat(*export, "--pair", "de-de"))


def test_mistakes_in_these_keys_are_named(tmp_path):
    sides = {"en": ["a"], "de": ["b"]}
    refused(
        prepare(tmp_path, [parallel(tmp_path, "c", {"direction": "en-fr"}, **sides)]),
        "two languages",
    )
    refused(prepare(tmp_path, [parallel(tmp_path, "c", {"tagged": True}, **sides)]), "`direction:`")
    refused(
        prepare(tmp_path, [{"name": "c", "paired": {"language": "en", "source": "c.en"}}]),
        "'target'",
    )
    refused(
        prepare(tmp_path, [paired(tmp_path, "p", ["a", "b"], ["c"])]),
        "p.source",
        "p.target",
    )
