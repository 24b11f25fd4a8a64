import pytest

import cemat as package
from cemat.common.lines import read_lines
from cemat.demo.corpus import write_corpus
from tests.helpers import column, contents, parallel, prepare, refused, stats, succeeded, write


@pytest.fixture
def corpora(tmp_path):
    write_corpus(tmp_path, pairs=800, held_out=20)
    (tmp_path / "dictionaries/en-tr.txt").rename(tmp_path / "hidden.txt")
    return [
        {"name": "c", "parallel": {c: f"corpus/train.en-{code}.{c}" for c in ("en", code)}}
        for code in ("de", "tr")
    ]


def switched_words(folder, pair):
    shards, quiet = package.Shards(folder), {"low": 0, "high": 0}
    batch = next(iter(package.Batches(shards, pairs=[pair])))
    noised = package.Noise(shards, source=quiet, target=quiet, switch_bilingual=0.5)(batch)
    return int((noised.target_labels != -100).sum())


@pytest.mark.slow
def test_a_hidden_dictionary_is_found_again_and_switches_words(tmp_path, corpora):
    shards = tmp_path / "shards"
    assert (
        "induce: [en-tr]" in succeeded(prepare(tmp_path, corpora, dictionaries="dictionaries")).err
    )
    ids = column(shards, "src_ids")
    assert switched_words(shards, "tr-en") == switched_words(shards, "en-de") == 0

    succeeded(prepare(tmp_path, corpora, dictionaries="dictionaries", alignment={"induce": True}))
    assert [path.name for path in shards.glob("induced.*")] == ["induced.en-tr.txt"]
    found = {tuple(line.split("\t")) for line in read_lines(shards / "induced.en-tr.txt")}
    hidden = {tuple(line.split(" ")) for line in read_lines(tmp_path / "hidden.txt")}
    judged = {entry for entry in found if entry[0] in dict(hidden)}
    assert len(judged & hidden) > max(0.8 * len(judged), 0.6 * len(hidden))
    assert column(shards, "src_ids") == ids
    assert stats(shards)["pairs"]["en-tr"]["links"]["induced"] > 2_000
    assert min(switched_words(shards, "tr-en"), switched_words(shards, "en-de")) > 50

    lists = "shards/induced.en-tr.txt"
    succeeded(
        prepare(tmp_path, corpora, dictionaries="dictionaries", word_lists=lists, out="again")
    )
    assert (tmp_path / "again/lexicon.arrow").read_bytes() == (
        shards / "lexicon.arrow"
    ).read_bytes()
    refused(prepare(tmp_path, corpora, word_lists=lists), "this job replaces")
    write(tmp_path / lists, ["corrected\tdüzeltildi"])
    refused(prepare(tmp_path, corpora), "induced.en-tr.txt was edited")
    assert read_lines(tmp_path / lists) == ["corrected\tdüzeltildi"]


@pytest.mark.slow
def test_only_training_pairs_are_counted_whatever_the_workers(tmp_path, corpora):
    settings = {"alignment": {"induce": "TR_en"}, "shard_lines": 300}
    succeeded(prepare(tmp_path, corpora, **settings))
    succeeded(prepare(tmp_path, corpora, "--workers", 2, out="two", **settings))
    assert contents(tmp_path / "two") == contents(tmp_path / "shards")
    test = parallel(tmp_path, "t", {"split": "test"}, en=["secret"] * 50, tr=["gizli"] * 50)
    succeeded(prepare(tmp_path, [*corpora, test], out="tested", **settings))
    first, second = ((tmp_path / f"{n}/induced.en-tr.txt").read_text() for n in ("two", "tested"))
    assert first == second


def test_too_little_text_is_a_warning_and_an_unknown_pair_an_error(tmp_path):
    corpora = [
        parallel(tmp_path, en=["a dog", "12"], kk=["ит", "12"]),
        parallel(tmp_path, "m", de=["ja"]),
    ]
    result = succeeded(prepare(tmp_path, corpora, alignment={"induce": True}))
    assert "hundreds of training pairs" in result.err
    write(tmp_path / "c.en", ["11", "12"])
    succeeded(prepare(tmp_path, corpora, alignment={"induce": True}))
    refused(prepare(tmp_path, corpora, alignment={"induce": ["en-ka"]}), "en-ka", "'en-kk'")
