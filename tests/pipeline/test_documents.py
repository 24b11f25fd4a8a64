"""From documents to pairs: `cemat pair`, `documents:`, a crawl's `match:`, and `cemat fit`."""

import gzip
import json
import shutil
from unittest import mock

import pyarrow as pa
import pytest
import yaml

from cemat import Shards
from cemat.pipeline.steps import pair as step
from cemat.pipeline.work import shuffle
from cemat.pipeline.work.sites import site_of
from tests.helpers import (
    cemat,
    column,
    contents,
    parallel,
    prepare,
    refused,
    stats,
    succeeded,
    write,
)
from tests.made_documents import WORDS, translated

ENTRY = {"name": "d", "documents": {"qab": "b", "qaa": "a/*"}}
PAIRS = {name: translated(40, seed) for seed, name in enumerate(("one", "two", "<i>three"))}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Three documents in running text and HTML, one with no partner, and one that is damaged."""
    for name, pairs in PAIRS.items():
        ours, theirs = zip(*pairs, strict=True)
        write(tmp_path / f"a/{name}_qaa.txt", f"{' '.join(ours[:9])}\n\n{' '.join(ours[9:])}\n")
        write(tmp_path / f"b/{name}.html", "".join(f"<p>{text}</p>" for text in theirs))
    write(tmp_path / "a/alone.txt", [pair[0] for pair in translated(7, 9)])
    write(tmp_path / "b/broken.docx", "not a zip")
    write(tmp_path / "b/logo.png", b"\x89PNG")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def pair(*arguments, source="qaa", target="qab"):
    return cemat("pair", *arguments, "-s", source, "-t", target, "--out", "pairs.jsonl")


def rows(folder):
    return list(map(json.loads, (folder / "pairs.jsonl").read_bytes().splitlines()))


def records(shards):
    return pa.ipc.open_file(shards / "documents.arrow").read_all().to_pylist()


def test_the_command_writes_each_pair_with_its_places_and_names_the_rest(folder):
    done = succeeded(pair("b", "a", source="qab", target="qaa"))
    found = rows(folder)
    assert len(found) > 110
    for row in found:
        name, (number,) = row["src_document"][2:-5], row["src_sentences"]
        assert [row["qaa"], row["qab"]] == PAIRS[name][number]
        assert (row["tgt_document"], row["tgt_sentences"]) == (f"a/{name}_qaa.txt", [number])
        assert 0.97 <= row["score"] <= 1
    assert "b/one.html (40)  a/one_qaa.txt (40)" in done.out
    assert "1 of 8 documents have no partner that could be read: a/alone.txt" in done.err
    assert "damaged, or not what their suffix says: b/broken.docx" in done.err
    succeeded(prepare(folder, [{"name": "p", "jsonl": "pairs.jsonl", "languages": ["qaa", "qab"]}]))
    assert column(folder / "shards", "src_text") == [row["qaa"] for row in found]


def test_two_presplit_files_match_whatever_their_names_and_count_blank_lines(folder):
    ours, theirs = map(list, zip(*PAIRS["one"], strict=True))
    write(folder / "x", "\ufeff" + "\r\n".join(["", *ours[:5], " ", *ours[5:]]))
    write(
        folder / "y.txt.gz", gzip.compress("\n".join([" ".join(theirs[:2]), *theirs[2:]]).encode())
    )
    succeeded(pair("x", "y.txt.gz", "--presplit", "--min-score", 0))
    places = [(row["src_sentences"], row["tgt_sentences"]) for row in rows(folder)]
    assert places == [([1, 2], [0]), *(([n + 1 + (n >= 5)], [n - 1]) for n in range(2, 40))]


def test_documents_that_give_nothing_are_an_error_with_a_remedy(folder):
    for number, path in enumerate(sorted(folder.glob("b/*.html"))):
        path.rename(folder / f"b/{number}.html")
    refused(pair("a", "b"), "no pair", "--match content")
    refused(prepare(folder, [ENTRY]), "no pair", "`match: content`")
    refused(pair("a", folder / "b/../a"), "both languages")
    refused(pair("a", "c"), "c is no file or folder")
    refused(pair("a", "b/*.png"), "holds no document")
    write(folder / "pairs.jsonl", '{"mine": 1}\n')
    refused(pair("a", "b"), "is not from `cemat pair`")


@pytest.mark.parametrize("start", ["--dictionary", "--aligner"])
def test_content_matches_from_a_word_list_or_an_aligner(folder, start):
    for number, path in enumerate(sorted(folder.glob("b/*.html"))):
        path.rename(folder / f"b/{number}.html")
    known = write(folder / "words.qab-qaa.txt", [f"{b} {a}" for a, b in WORDS])
    if start == "--aligner":
        seed = write(folder / "seed", list(map(" ||| ".join, translated(300, 50))))
        succeeded(cemat("align", seed, "-s", "qaa", "-t", "qab", "--save", known := folder / "m"))
    succeeded(pair("a", "b", "--match", "content", start, known))
    found = {(row["src_document"][2:-8], row["tgt_document"][2]) for row in rows(folder)}
    assert found == {("<i>three", "0"), ("one", "1"), ("two", "2")}


def test_prepare_gives_the_commands_pairs_and_the_rest_as_monolingual_text(folder):
    succeeded(pair("a", "b"))
    done = succeeded(prepare(folder, [ENTRY], cleaning={"max_ratio": 9, "max_length": 999}))
    shards, found = folder / "shards", rows(folder)
    assert [
        (row.source.text, row.target.text, row.file, row.line, round(row.scores["pairing"], 4))
        for row in Shards(shards).rows("train", "qaa-qab")
    ] == [
        (r["qaa"], r["qab"], f"qa{r['src_document']}", r["src_sentences"][0] + 1, r["score"])
        for r in found
    ]
    assert column(shards, "file", "train/qaa") == ["qaa/alone.txt"] * 7
    places = [place for record in records(shards) for place in record["pairs"]]
    assert places == [{"src": r["src_sentences"], "tgt": r["tgt_sentences"]} for r in found]
    assert "b/broken.docx" in done.err
    assert stats(shards)["read"] == 127
    succeeded(cemat("shards", "report", shards, "--out", folder / "report.html"))
    page = (folder / "report.html").read_text()
    assert all(text in page for text in ("a/&lt;i&gt;three_qaa.txt", "no_partner", "damaged"))
    succeeded(prepare(folder, [ENTRY], "--check"))


def test_holding_out_takes_from_the_pairs_and_leaves_the_documents_whole(folder):
    succeeded(prepare(folder, [ENTRY]))
    succeeded(prepare(folder, [ENTRY | {"held_out": 0.2}], out="held"))
    assert records(folder / "held") == records(folder / "shards")
    assert 10 < len(column(folder / "held", "line", "valid/qaa-qab")) < 40


def test_an_untranslated_copy_gives_no_pairs_and_swapped_sides_a_warning(folder):
    shutil.copy(folder / "a/alone.txt", folder / "b")
    assert "not translated: a/alone.txt with b/alone.txt" in succeeded(pair("a", "b")).err
    assert all(row["qaa"] != row["qab"] for row in rows(folder))
    files = "a/one_qaa.txt", "b/one.html"
    assert "one_qaa.txt" in succeeded(pair(*files, source="el", target="en")).err


def test_many_tasks_give_each_document_once_on_any_runner(folder):
    entry = ENTRY | {"min_score": 0}
    with mock.patch.object(step, "TASK_CHARACTERS", 8_000):
        succeeded(prepare(folder, [entry]))
        succeeded(prepare(folder, [entry], "--runner", "FnApiRunner", out="beam"))
    assert len(list(folder.glob("shards/train/qaa-qab/*"))) > 1
    assert sorted(column(folder / "shards", "src_text", "train/qaa-qab")) == sorted(
        source for pairs in PAIRS.values() for source, _ in pairs
    )
    assert contents(folder / "beam") == contents(folder / "shards")


def test_fit_takes_two_folders(folder):
    flags = "-s", "qaa", "-t", "qab", "--out", folder / "fit", "--workers", 1, "--check"
    succeeded(cemat("fit", "a", "b", *flags))
    (entry,) = yaml.safe_load((folder / "fit/recipe.yaml").read_text())["corpora"]
    assert entry["documents"] == {"qaa": str(folder / "a"), "qab": str(folder / "b")}
    assert Shards(folder / "fit/shards").pairs("train") == ["qaa", "qaa-qab"]


@pytest.mark.parametrize(("match", "found"), [("name", 4), ("content", 8)])
def test_a_crawl_pairs_the_pages_of_each_site(tmp_path, match, found):
    pages = [list(map("\n".join, zip(*translated(9, seed), strict=True))) for seed in range(9)]
    addresses = [(f"http://qaa.s{n}.example/x", f"http://qab.s{n}.example/x") for n in range(4)]
    addresses += [(f"http://s{n}.example/{n}a", f"http://www.s{n}.example/{n}b") for n in range(4)]
    addresses += [("http://s0.example/p", "http://elsewhere.example/p")]
    head = "WARC/1.0\r\nWARC-Type: conversion\r\nWARC-Target-URI: {}\r\nContent-Length: {}\r\n\r\n"
    for side in (0, 1):
        own = [(urls[side], texts[side]) for urls, texts in zip(addresses, pages, strict=True)]
        text = "".join(f"{head.format(url, len(page.encode()))}{page}\r\n\r\n" for url, page in own)
        write(tmp_path / f"{side}.wet", text)
    ours, theirs = map(list, zip(*translated(400, 77), strict=True))
    web = {"name": "web", "crawl": "*.wet", "languages": ["qaa", "qab"], "match": match}
    web["held_out"] = 0.1
    with mock.patch.object(shuffle, "BUNDLE_BYTES", 6_000):
        succeeded(prepare(tmp_path, [parallel(tmp_path, qaa=ours, qab=theirs), web]))
    assert {tuple(r["paths"]) for r in records(tmp_path / "shards")} == set(addresses[:found])
    shards, true = Shards(tmp_path / "shards"), [p for s in range(found) for p in translated(9, s)]
    pairs = [[r.source.text, r.target.text] for r in shards.rows("train", "qaa-qab") if r.url]
    assert all(r["sentences"] == [9, 9] for r in records(tmp_path / "shards"))
    assert len(pairs) > 0.5 * len(true)
    assert all(pair in true for pair in pairs)
    assert shards.pairs("train") == ["qaa", "qaa-qab", "qab"]


def test_a_site_is_a_host_without_its_language():
    urls = "https://WWW.a.org:80/x", "http://zu.a.org/x", "http://u@en.a.org?y", "http://en.org/"
    assert [site_of(url, ["en", "zu"]) for url in urls] == ["a.org", "a.org", "a.org", "en.org"]


def test_text_and_berg(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with gzip.open(data / "documents/textberg-dev.de-fr.jsonl.gz") as file:
        document = json.load(file)
    files = [write(tmp_path / code, document[code]) for code in ("de", "fr")]
    succeeded(pair(*files, "--presplit", "--min-score", 0, source="de", target="fr"))
    found = [[row["src_sentences"], row["tgt_sentences"]] for row in rows(tmp_path)]
    gold = list(filter(all, document["gold"]))
    assert 2 * sum(group in gold for group in found) / (len(found) + len(gold)) > 0.91
