import json
import shutil
import subprocess
import sys
import zipfile
from collections import Counter

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from cemat import Shards
from cemat.pipeline.cleaning.filters.embeddings import Embeddings
from tests.helpers import (
    cemat,
    column,
    contents,
    fetch_from_hub,
    parallel,
    prepare,
    refused,
    sentences,
    stats,
    succeeded,
    write,
)
from tests.pipeline.test_crawl import GERMAN, pages

EN = ["The dog sleeps.", "I like coffee.", "Prices rose last year.", "Good morning!"]
DE = ["Der Hund schläft.", "Ich mag Kaffee.", "Wo ist der Bahnhof?", "Guten Morgen!"]
SCORES = [0.75, 0.5, 0.25, None]
ROWS = [["en", "de", "q"], *map(list, zip(EN, DE, SCORES, strict=True))]
SMALL_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


def cells(separator, decimal="."):
    return [separator.join([en, de, str(q or "").replace(".", decimal)]) for en, de, q in ROWS]


def scored_entry(kind, folder):
    """Write the rows in one format, and return its entry and where that has the score."""
    entry, path = {"name": "c", kind: "file", "languages": ["en", "de"]}, folder / "file"
    numbers = [str(q or "") for q in SCORES]
    if kind == "parallel":
        return parallel(folder, en=EN, de=DE), {"file": write(folder / "q", numbers).name}
    if kind == "opus":
        with zipfile.ZipFile(path, "w") as archive:
            for suffix, lines in (("en", EN), ("de", DE), ("scores", numbers)):
                archive.writestr(f"C.de-en.{suffix}", "\r\n".join(lines) + "\r\n")
        return entry, {"file": "scores"}
    if kind == "tsv":
        write(path, cells("\t")[1:])
        return entry | {"columns": {"en": 1, "de": 2}}, {"column": 3}
    if kind == "jsonl":
        write(path, [json.dumps({"en": e, "de": d, "m": {"q": q}}) for e, d, q in ROWS[1:]])
        return entry, {"column": "m.q"}
    if kind == "csv":
        write(path, cells(";", ","))
    elif kind == "parquet":
        pq.write_table(pa.table({"en": EN, "q": SCORES, "de": DE}), path)
    else:
        book = openpyxl.Workbook()
        for row in ROWS:
            book.active.append(row)
        book.save(path)
    return entry, {"column": "q"}


def dropped(shards, *flags):
    printed = succeeded(cemat("shards", "dropped", shards, "--json", *flags)).out
    return list(map(json.loads, printed.splitlines()))


@pytest.mark.parametrize("kind", ["tsv", "csv", "xlsx", "jsonl", "parquet", "parallel", "opus"])
def test_scores_that_came_with_the_input_are_kept_and_cut_on(tmp_path, kind):
    (entry, place), shards = scored_entry(kind, tmp_path), tmp_path / "shards"
    succeeded(prepare(tmp_path, [entry | {"scores": {"mined": next(iter(place.values()))}}]))
    assert column(shards, "scores") == [{"mined": q} for q in SCORES]
    entry |= {"scores": {"mined": place | {"min_score": 0.5, "max_score": 0.7}}}
    test = entry | {"name": "t", "split": "test"}
    cleaning = {"remove_valid_and_test": False, "keep_dropped": True}
    succeeded(prepare(tmp_path, [entry, test], cleaning=cleaning))
    assert len(dropped(shards, "--all")) == sum(stats(shards)["dropped"].values())
    assert column(shards, "tgt_text") == [EN[1], EN[3]]
    assert column(shards, "tgt_text", "test/*") == EN
    cut = dropped(shards, "--all", "--reason", "mined_score")
    assert [row["scores"] for row in cut] == [{"mined": 0.75}, {"mined": 0.25}]
    wrong = dict.fromkeys(place, "quality")
    refused(prepare(tmp_path, [entry | {"scores": {"mined": wrong}}]), "quality")


def test_what_is_no_score_is_named(tmp_path):
    entry = parallel(tmp_path, en=EN, de=DE) | {"scores": {"mined": "q"}}
    for lines, message in (
        (["1", "1,250", "1", "1"], "q:2: the comma"),
        (["1"] * 3, "has no line 4"),
        (["1"] * 5, "only 4 lines"),
    ):
        write(tmp_path / "q", lines)
        refused(prepare(tmp_path, [entry]), message)
    write(tmp_path / "q", ["1,250", "#N/A", "0,5", "inf"])
    succeeded(prepare(tmp_path, [entry | {"scores": {"q": {"file": "q", "decimal_comma": True}}}]))
    rows = Shards(tmp_path / "shards").rows()
    assert [row.scores for row in rows][:3] == [{"q": 1.25}, {}, {"q": 0.5}]
    write(tmp_path / "q", [""] * 4)
    assert "no row has the score" in succeeded(prepare(tmp_path, [entry])).err
    refused(prepare(tmp_path, [entry | {"scores": {"Q": "q"}}]), "lower-case")
    write(tmp_path / "q2", [""] * 4)
    two = {"parallel": {"en": ["c.en", "c.en"], "de": ["c.de", "c.de"]}, "scores": {"q": "q*"}}
    refused(prepare(tmp_path, [entry | two]), "scores")
    entry, _ = scored_entry("tsv", tmp_path)
    refused(prepare(tmp_path, [entry | {"scores": {"mined": 2}}]), "file:1", "is not a score")
    clash = entry | {"scores": {"misaligned": 3}}
    refused(prepare(tmp_path, [clash], cleaning={"filters": ["misaligned"]}), "Rename")


def test_corpora_with_and_without_a_score_share_their_columns(tmp_path):
    import datasets

    en, de, shards = sentences(200, 1), sentences(200, 2), tmp_path / "shards"
    write(tmp_path / "q", [str(n - 50) for n in range(200)])
    mined = parallel(tmp_path, en=en, de=de) | {"scores": {"margin": "q"}, "held_out": 0.2}
    corpora = [mined, parallel(tmp_path, "plain", en=EN, de=DE)]
    succeeded(prepare(tmp_path, corpora, formats="webdataset", tar_sample="pair", shard_lines=70))
    succeeded(cemat("shards", "verify", shards))
    succeeded(cemat("shards", "export", shards, "--format", "parquet", "--out", tmp_path / "p"))
    loaded = datasets.load_dataset(str(tmp_path / "p"), cache_dir=tmp_path / "cache")
    found = {row["tgt_text"]: row["scores"]["margin"] for split in loaded.values() for row in split}
    assert found == {line: n - 50 for n, line in enumerate(en)} | dict.fromkeys(EN)
    succeeded(cemat("shards", "report", shards, "--out", tmp_path / "report.html"))
    page = (tmp_path / "report.html").read_text()
    assert page.count("de-en, margin") == 1
    assert "a cut at 1" in page
    assert "<span>-4" in page


def test_every_dropped_row_is_kept_on_request(tmp_path):
    en, de, shards = sentences(30, 1), sentences(30, 2), tmp_path / "shards"
    long = " ".join(sentences(60, 3))
    write(tmp_path / "1.warc.wet.gz", pages("\n".join(["Start", *GERMAN]), "a\nb\nc"))
    corpora = [
        parallel(tmp_path, en=[*en, *en, long], de=[*de, *de, long]),
        {"name": "web", "crawl": "*.gz", "languages": ["de"], "max_sentences": 1},
    ]
    succeeded(prepare(tmp_path, corpora, cleaning={"keep_dropped": True}, shard_lines=20))
    rows, whole = dropped(shards, "--all"), contents(shards)
    ledger = {
        (c["name"], c["pair"], reason): count
        for c in stats(shards)["corpora"]
        for reason, count in c["dropped"].items()
    }
    assert Counter((row["corpus"], row["pair"], row["reason"]) for row in rows) == ledger
    assert len(ledger) >= 4
    copies = [(row["line"], row["text"]) for row in rows if row["reason"] == "duplicate"]
    assert copies == [(31 + n, [de[n], en[n]]) for n in range(30)]
    assert dropped(shards, "--all", "--reason", "too_long")[0]["text"] == [long, long]
    succeeded(cemat("shards", "verify", shards))
    succeeded(prepare(tmp_path, corpora, shard_lines=20))
    assert not (shards / "dropped").exists()
    assert set(contents(shards).items()) - set(whole.items()) == {
        item for item in contents(shards).items() if item[0].name == "manifest.json"
    }
    refused(cemat("shards", "dropped", shards, "--all"), "keep_dropped: true")


@pytest.fixture(scope="module")
def encoder():
    from sentence_transformers import SentenceTransformer

    code = "import sys, sentence_transformers as s; s.SentenceTransformer(sys.argv[1])"
    fetch_from_hub(code, SMALL_MODEL)
    return SentenceTransformer(SMALL_MODEL)


@pytest.mark.slow
@pytest.mark.xdist_group("embeddings")
def test_embeddings_give_the_librarys_cosines_and_a_new_cut_scores_nothing(
    tmp_path, encoder, monkeypatch
):
    corpora, shards = (
        [parallel(tmp_path, en=EN, de=DE), parallel(tmp_path, "m", de=DE)],
        tmp_path / "shards",
    )
    rule = {"name": "embeddings", "model": SMALL_MODEL}
    succeeded(prepare(tmp_path, corpora, cleaning={"filters": [rule | {"min_score": None}]}))
    cosines = encoder.similarity_pairwise(encoder.encode(EN), encoder.encode(DE)).tolist()
    found = [row["embeddings"] for row in column(shards, "scores", "train/de-en")]
    assert found == pytest.approx(cosines, abs=1e-5)
    monkeypatch.setattr(Embeddings, "scores", None)
    succeeded(prepare(tmp_path, corpora, cleaning={"filters": [rule]}))
    (row,) = dropped(shards)
    assert (row["reason"], row["line"]) == ("embeddings", 3)
    assert row["scores"]["embeddings"] == pytest.approx(cosines[2], abs=1e-5)


@pytest.mark.slow
@pytest.mark.xdist_group("embeddings")
def test_a_folder_serves_on_beam_and_its_own_code_is_never_run(tmp_path, encoder):
    encoder.save(str(folder := tmp_path / "model"), create_model_card=False)
    corpus = parallel(tmp_path, en=EN, de=DE)
    cleaning = {"filters": [{"name": "embeddings", "model": "model"}]}
    succeeded(prepare(tmp_path, [corpus], "--runner", "FnApiRunner", cleaning=cleaning))
    assert stats(tmp_path / "shards")["dropped"] == {"embeddings": 1}
    write(folder / "own.py", f"open({str(tmp_path / 'ran')!r}, 'w')")
    write(folder / "modules.json", '[{"idx": 0, "name": "0", "path": "", "type": "own.Model"}]')
    refused(prepare(tmp_path, [corpus], cleaning=cleaning), "cannot be loaded", "no code")
    assert not (tmp_path / "ran").exists()
    shutil.rmtree(folder)


@pytest.mark.slow
def test_workers_without_embeddings_import_no_torch():
    modules = "cemat.pipeline.runners.local"
    code = f"import sys, {modules}; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
