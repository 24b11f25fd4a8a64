import json
from collections import Counter
from itertools import product

import numpy as np
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

import cemat as package
from cemat.common.lines import read_lines
from cemat.common.ragged import Ragged
from cemat.demo.corpus import write_corpus
from cemat.dictionaries.statistical.counts import ROWS
from cemat.dictionaries.statistical.table import look_up, make_table
from cemat.pipeline.work import aligner as pair_aligner
from cemat.schemas.rows import SURE, are_unshared
from tests.dictionaries.made_up import made_up
from tests.helpers import (
    cemat,
    consumer,
    contents,
    parallel,
    prepare,
    refused,
    run,
    succeeded,
    write,
)

pytestmark = pytest.mark.slow
STATISTICAL = {"alignment": {"statistical": True}, "vocabulary": {"merges": 300}}


def links(folder, split="train", pair="en-tr"):
    rows = enumerate(package.Shards(folder).rows(split, pair))
    return {(n, *p): link.confidence for n, row in rows for link in row.links() for p in link.pairs}


def error_rate(found, gold):
    return 1 - 2 * len(found.keys() & gold) / (len(found) + len(gold))


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    folder = tmp_path_factory.mktemp("statistical")
    corpora = [
        parallel(folder, **made_up(600, 1)[0]),
        parallel(folder, "t", {"split": "test"}, **made_up(30, 2)[0]),
    ]
    succeeded(prepare(folder, corpora, formats=["arrow", "webdataset"], **STATISTICAL))
    return folder / "shards"


def test_the_links_and_the_dictionary_are_learned_from_the_text_alone(shards):
    _, gold, entries = made_up(600, 1)
    assert error_rate(links(shards), gold) < 0.02
    assert error_rate(links(shards, "test"), made_up(30, 2)[1]) < 0.02
    assert {tuple(line.split("\t")) for line in read_lines(shards / "induced.en-tr.txt")} == entries
    succeeded(cemat("shards", "verify", shards))


def test_confidences_follow_their_links_into_the_other_direction(shards):
    found = links(shards)
    assert len(set(found.values())) > 2
    assert links(shards, pair="tr-en") == {(n, j, i): c for (n, i, j), c in found.items()}


def test_an_export_keeps_the_links_from_a_confidence_up(shards, tmp_path):
    found = links(shards)
    least = sorted(found.values())[len(found) // 2]
    flags = "--format", "parquet", "--min-confidence", least, "--out", tmp_path
    succeeded(cemat("shards", "export", shards, *flags))
    rows = pq.read_table(tmp_path / "en-tr/train-00000.parquet").to_pylist()
    written = {
        (n, link["src_start"], link["tgt_start"]): percent / 100
        for n, row in enumerate(rows)
        for link, percent in zip(row["links"], row["link_confidences"], strict=True)
    }
    assert written == {link: c for link, c in found.items() if c >= least} != found
    refused(cemat("shards", "export", shards, "--format", "arrow", *flags[2:]), "whole")


def test_a_saved_model_links_text_too_short_to_learn_from(shards, tmp_path):
    text, gold, _ = made_up(8, 3)
    corpora, settings = [parallel(tmp_path, **text)], {"vocabulary": {"merges": 50}}
    succeeded(prepare(tmp_path, corpora, alignment={"statistical": True}, **settings))
    assert error_rate(links(tmp_path / "shards"), gold) > 0.15
    succeeded(prepare(tmp_path, corpora, alignment={"reuse": str(shards)}, **settings))
    assert error_rate(links(tmp_path / "shards"), gold) < 0.03
    write(tmp_path / "shards/aligner.en-tr.arrow", "damaged")
    refused(prepare(tmp_path, corpora, alignment={"reuse": "shards"}), "checksum")
    refused(prepare(tmp_path, corpora, alignment={"reuse": "."}), "has no aligner")
    refused(prepare(tmp_path, corpora, alignment={"statistical": True, "strict": True}), "strict")


def test_later_rounds_count_each_row_once_and_the_result_repeats(tmp_path, monkeypatch):
    monkeypatch.setattr(pair_aligner, "ROUNDS", (200, 400, 1_000))
    text, gold, _ = made_up(600, 1)
    corpora, results = [parallel(tmp_path, **text)], []
    for name in ("one", "two"):
        succeeded(prepare(tmp_path, corpora, shard_lines=250, **STATISTICAL))
        results.append((tmp_path / "shards").rename(tmp_path / name))
    assert contents(results[0]) == contents(results[1])
    assert error_rate(links(results[0]), gold) < 0.02
    counts = pyarrow.feather.read_table(results[0] / "aligner.en-tr.arrow").to_pydict()
    assert counts["count"][counts["key"].index(ROWS)] == 600


def test_a_stopped_job_resumes_after_its_last_round(tmp_path, monkeypatch):
    monkeypatch.setattr(pair_aligner, "ROUNDS", (200, 400, 1_000))
    corpora, count = [parallel(tmp_path, **made_up(600, 1)[0])], pair_aligner.online_round
    succeeded(prepare(tmp_path, corpora, out="unbroken", **STATISTICAL))
    rounds = []

    def stopping_once(*arguments):
        rounds.append(len(rounds))
        if len(rounds) == 2:
            raise package.CematError("stopped")
        return count(*arguments)

    monkeypatch.setattr(pair_aligner, "online_round", stopping_once)
    refused(prepare(tmp_path, corpora, **STATISTICAL), "stopped")
    monkeypatch.setattr(pair_aligner, "train", None)
    succeeded(prepare(tmp_path, corpora, **STATISTICAL))
    assert len(rounds) == 3
    assert contents(tmp_path / "shards") == contents(tmp_path / "unbroken")


def test_only_sure_links_are_code_switched(tmp_path):
    write_corpus(tmp_path, pairs=300, held_out=5)
    german = read_lines(path := tmp_path / "corpus/train.en-de.de")
    # Words out of order make some links doubtful.
    write(path, [" ".join(sorted(s.split())) if n % 5 == 0 else s for n, s in enumerate(german)])
    corpora = [
        {"name": "c", "parallel": {c: f"corpus/train.en-{code}.{c}" for c in ("en", code)}}
        for code in ("de", "tr")
    ]
    settings = STATISTICAL | {"vocabulary": {"sentencepiece": 600}, "formats": "webdataset"}
    succeeded(prepare(tmp_path, corpora, tar_sample="pair", **settings))
    opened, quiet = package.Shards(tmp_path / "shards"), {"low": 0, "high": 0}
    batch = next(iter(batches := package.Batches(opened, pairs=["en-de"])))
    noised = package.Noise(opened, source=quiet, target=quiet, switch_bilingual=1)(batch)
    masked = unsure = 0
    for row, labels in zip(batches.rows(batch), noised.target_labels, strict=True):
        places = {int(p) - 1 for p in np.flatnonzero(labels != -100)}
        own = row.links("subword")
        assert places <= {p for link in own if link.confidence >= SURE / 100 for p in link.target}
        masked, unsure = masked + len(places), unsure + sum(k.confidence < SURE / 100 for k in own)
    assert masked > 0
    assert unsure > 0


def test_misaligned_drops_pairs_out_of_step_and_scores_a_test_set_without_cutting_it(tmp_path):
    text, other = made_up(400, 1)[0], made_up(40, 2)[0]
    text["tr"][:40] = other["tr"]
    other["tr"] = made_up(40, 3)[0]["tr"]
    corpora = [parallel(tmp_path, **text), parallel(tmp_path, "t", {"split": "test"}, **other)]
    settings = {"formats": "webdataset", "tar_sample": "pair", "vocabulary": {"merges": 300}}
    kept = {}
    for least in (0, 0.45):
        cleaning = {"filters": [{"name": "misaligned", "min_score": least}], "max_ratio": None}
        succeeded(prepare(tmp_path, corpora, cleaning=cleaning, **settings))
        succeeded(cemat("shards", "verify", tmp_path / "shards"))
        out = tmp_path / str(least)
        succeeded(cemat("shards", "export", tmp_path / "shards", "--format", "jsonl", "--out", out))
        rows = map(json.loads, read_lines(out / "train.en-tr.jsonl"))
        kept[least] = {row["line"]: row["scores"]["misaligned"] for row in rows}
        assert len(read_lines(out / "test.en-tr.jsonl")) == 40
        succeeded(cemat("shards", "report", tmp_path / "shards", "--out", out))
        share = np.mean([score < 0.5 for score in kept[least].values()])
        assert f"a cut at 0.5 drops {share:.1%}" in (out / "report.html").read_text("utf-8")
    assert len(kept[0]) == 400
    assert kept[0.45] == {line: score for line, score in kept[0].items() if score >= 0.45}
    assert len(kept[0.45].keys() ^ set(range(41, 401))) <= 8


def test_a_link_that_only_its_place_speaks_for_is_not_sure(tmp_path):
    text = made_up(300, 1)[0]
    text["en"] += ["Home", "Contact us"]
    text["tr"] += ["Künye", "İki köpek"]
    succeeded(prepare(tmp_path, [parallel(tmp_path, **text)], **STATISTICAL))
    *_, usual, one, two = package.Shards(tmp_path / "shards").rows()
    assert [one.source.text, two.source.text] == text["en"][-2:]
    assert max(link.confidence for link in one.links() + two.links()) < SURE / 100
    assert max(link.confidence for link in usual.links()) >= SURE / 100
    flags = "--format", "shortlist", "--min-confidence", 1, "--out", tmp_path / "out"
    refused(cemat("shards", "export", tmp_path / "shards", *flags), "--min-confidence")


def test_a_pair_without_training_rows_or_words_is_no_error(tmp_path):
    corpora = [
        parallel(tmp_path, en=["A dog runs."]),
        parallel(tmp_path, "t", {"split": "test"}, en=["Paris, 1999", ""], de=["Paris, 1999", ""]),
        parallel(tmp_path, "s", en=["one"], fr=["un"]),
    ]
    succeeded(prepare(tmp_path, corpora, **STATISTICAL))
    assert set(links(tmp_path / "shards", "test", "en-de")) == {(0, n, n) for n in range(3)}
    assert [path.name for path in tmp_path.glob("shards/aligner.*")] == ["aligner.en-fr.arrow"]


def test_the_shortlist_holds_the_share_of_each_pieces_links(shards, tmp_path):
    succeeded(cemat("shards", "export", shards, "--format", "shortlist", "--out", tmp_path))
    opened, counts = package.Shards(shards), Counter()
    for row in opened.rows("train", "tr-en"):
        for i, j in (pair for link in row.links("subword") for pair in link.pairs):
            counts[row.target.subwords[j], row.source.subwords[i]] += 1
    totals = Counter(source for (_, source), n in counts.items() for _ in range(n))
    written = {(t, s): float(p) for t, s, p in map(str.split, read_lines(tmp_path / "lex.tr-en"))}
    assert max(Counter(source for _, source in written).values()) <= 100
    assert {source for _, source in written} == set(totals)
    assert written == pytest.approx({k: counts[k] / totals[k[1]] for k in written}, abs=1e-6)


@pytest.mark.parametrize("vocabulary", [{"merges": 300}, {"sentencepiece": 400}])
def test_marian_trains_on_the_links_and_keeps_to_the_shortlist(tmp_path, vocabulary):
    marian, out = consumer("marian/bin/pymarian"), tmp_path / "out"
    text = made_up(200, 1)[0]
    corpora = [parallel(tmp_path, **text)]
    succeeded(prepare(tmp_path, corpora, **STATISTICAL | {"vocabulary": vocabulary}))
    for kind in ("marian", "shortlist"):
        flags = "--format", kind, "--pair", "en-tr", "--out", out, "--overwrite"
        succeeded(cemat("shards", "export", tmp_path / "shards", *flags))
    common = "--vocabs", *[next(out.glob("vocab.*"))] * 2, "--cpu-threads", 1, "--workspace", 200
    files = "--train-sets", out / "train.en-tr.en", out / "train.en-tr.tr"
    files += "--guided-alignment", out / "train.en-tr.align", "--model", out / "model.npz"
    flags = "--type transformer --dim-emb 16 --transformer-dim-ffn 16 --enc-depth 1 --dec-depth 1"
    log = run(marian, "train", *files, *common, *flags.split(), "--after", "1e").stderr
    assert "Using word alignments" in log
    opened = package.Shards(tmp_path / "shards")
    source = set(opened.rows()[0].source.subwords)
    write(tmp_path / "input", read_lines(out / "train.en-tr.en")[:1] * 20)
    files = "--models", out / "model.npz", "--input", tmp_path / "input", "--beam-size", 1
    files += "--output-sampling", "full", "--seed", 1, "--no-spm-decode"
    free, listed = (
        set(run(marian, "decode", *files, *common, *more).stdout.split())
        for more in ((), ("--shortlist", out / "lex.en-tr", 0, 100, 0))
    )
    entries = map(str.split, read_lines(out / "lex.en-tr"))
    targets = {target for target, piece, _ in entries if piece in source}
    # Marian adds the source's own pieces, and the first ids up to a multiple of eight.
    assert len(listed - targets - source) <= 8 < len(free - targets - source)
    assert len(listed & targets) > len(targets) / 2


def test_the_table_adds_up_as_a_counter_does():
    rng = np.random.default_rng(1)
    keys = rng.choice(rng.integers(-(2**63), 2**63 - 1, 3_000), 10_000)
    table, distinct = make_table(keys, np.ones(len(keys), np.float32))
    found = dict(zip(distinct.tolist(), look_up(table, distinct).tolist(), strict=True))
    assert found == Counter(keys.tolist())
    assert not look_up(table, distinct + 1).any()


def test_a_link_is_unshared_if_no_other_overlaps_it():
    rng = np.random.default_rng(1)
    starts, lengths = rng.integers(0, 8, (300, 2)), rng.integers(1, 3, (300, 2))
    spans = np.stack([starts, starts + lengths], 2).reshape(-1, 4)
    own = Ragged.from_lengths(spans, np.tile([0, 1, 2, 3], 50))
    expected = [
        sum(a[s] < b[s + 1] and b[s] < a[s + 1] for b, s in product(row, (0, 2))) == 2
        for row in own.tolist()
        for a in row
    ]
    assert are_unshared(own).tolist() == expected
