"""`shards:` as a corpus. The sets are compared through `cemat.Shards`, as a user reads them."""

import json
import random
import shutil
from pathlib import Path

import numpy as np
import pytest

import cemat as package
from cemat.common import storage
from cemat.common.ragged import Ragged
from cemat.fitting.corpora import sample_corpora
from cemat.pipeline.work.carried_links import onto_words
from cemat.schemas.manifest import Manifest
from cemat.schemas.shards import ShardFolder
from cemat.schemas.verify import find_faults
from tests.helpers import (
    altered,
    cemat,
    column,
    contents,
    parallel,
    prepare,
    refused,
    sentences,
    stats,
    succeeded,
    write,
    write_yaml,
)

RELEASED = Path(__file__).parents[1] / "released"
LOSSLESS = {"sentencepiece": 320}
ENGLISH = ["The “well-known” dog isn't here…", "Tom's cafe\u0301 & the  dog.", *sentences(20)]
GERMAN = ["Der „bekannte“ Hund ist nicht hier…", "Toms Café & der Hund.", *sentences(20, 1)]


def described(folder):
    """All that each row must keep, by its split."""
    shards, splits = package.Shards(folder), {c.split for c in Manifest.load(folder).corpora}
    return [
        (
            (
                split,
                row.corpus.split("/")[-1],
                row.file,
                row.line,
                row.url,
                row.document,
                row.scores,
            ),
            (row.source.text, row.target and row.target.text),
            row.links("character"),
        )
        for split in sorted(splits)
        for row in shards.rows(split)
    ]


def linked_texts(row):
    source, target = row.source.text, row.target.text
    return [
        (source[k.source.start : k.source.stop], target[k.target.start : k.target.stop])
        for k in row.links("character")
    ]


def remade(folder, corpora, out="new", **recipe):
    succeeded(prepare(folder, corpora, out=out, **recipe))
    assert find_faults(ShardFolder(folder / out)) == []
    return folder / out


def entry(shards, name="theirs", **keys):
    return {"name": name, "shards": str(shards), **keys}


def first_corpora(folder):
    words = ["dog hund", "well bekannte", "known der", "here hier", "café café"]
    write(folder / "muse/en-de.txt", words)
    write(folder / "quality", ["0.5", "", *["0.25"] * 20])
    keys = {"scores": {"quality": "quality"}, "licence": "CC BY 4.0, by Tom", "weight": 2}
    back = {"direction": "de-en", "tagged": True}
    return [
        parallel(folder, "main", keys, en=ENGLISH, de=GERMAN),
        parallel(folder, "back", back, en=sentences(11, 2), de=sentences(11, 3)),
        parallel(folder, "exam", {"split": "test"}, en=sentences(2, 4), de=sentences(2, 5)),
        parallel(folder, "alone", de=sentences(6, 6)),
        {"name": "task", "paired": {"language": "en", "source": "back.en", "target": "back.en"}},
    ]


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    """A set in Moses and BPE, and in tars."""
    folder = tmp_path_factory.mktemp("first")
    settings = {"formats": "webdataset", "tar_sample": "pair", "shard_lines": 8}
    return remade(folder, first_corpora(folder), dictionaries="muse", **settings)


@pytest.mark.parametrize("release", range(1, 7))
def test_shards_of_every_release_keep_their_rows_under_another_tokenizer(tmp_path, release):
    old = RELEASED / f"shards-{release}"
    vocabulary = {"merges": 20} if release == 4 else LOSSLESS
    assert described(remade(tmp_path, [entry(old)], vocabulary=vocabulary)) == described(old)


def test_under_the_same_vocabulary_all_is_kept_and_links_are_not_found_again(first, tmp_path):
    write(tmp_path / "muse/en-de.txt", ["dog nicht"])
    recipe = {"vocabulary": {"reuse": str(first)}, "dictionaries": "muse", "shard_lines": 5}
    new = remade(tmp_path, [entry(first, weight=3, licence="CC0")], **recipe)
    assert described(new) == described(first)
    before, after = (
        [(row.source.ids, row.links()) for row in package.Shards(folder).rows()]
        for folder in (first, new)
    )
    assert after == before
    main, back, exam, *_ = Manifest.load(new).corpora
    assert (main.name, main.weight, back.weight, exam.weight) == ("theirs/main", 6, 3, 1)
    assert (back.direction, back.tagged) == ("de-en", True)
    assert stats(new)["licences"]["CC BY 4.0, by Tom"] == ["theirs/main"]
    assert main.licences == ("CC BY 4.0, by Tom", "CC0")
    succeeded(cemat("shards", "export", new, "--format", "parquet", "--out", tmp_path / "hub"))
    assert "by Tom" in (tmp_path / "hub/README.md").read_text()
    anew = remade(tmp_path, [entry(first, keep_links=False)], out="anew", **recipe)
    assert ("nicht", "dog") in linked_texts(package.Shards(anew).rows()[0])


def test_links_that_fall_on_one_new_word_share_it(first, tmp_path):
    tokenizers = {"en": {"name": "spaces"}}
    result = succeeded(prepare(tmp_path, [entry(first)], tokenizers=tokenizers))
    assert "not its lexicon" in result.err
    assert find_faults(ShardFolder(tmp_path / "shards")) == []
    linked = linked_texts(package.Shards(tmp_path / "shards").rows()[0])
    assert {("Der", "“well-known”"), ("bekannte", "“well-known”"), ("Hund", "dog")} <= set(linked)


def test_links_go_to_the_words_that_share_a_character_with_them():
    rng, links, words, expected = random.Random(0), [], ([], []), []
    for _ in range(200):
        for side in words:
            edges = sorted(rng.sample(range(12), 2 * rng.randrange(5)))
            side.append(list(zip(edges[::2], edges[1::2], strict=True)))
        links.append([])
        best = {}
        for percent in rng.sample(range(100), rng.randrange(6)):
            spans = [sorted(rng.sample(range(12), 2)) for _ in words]
            links[-1].append([*spans[0], *spans[1], percent % 9, percent])
            source, target = (
                [n for n, word in enumerate(side[-1]) if set(range(*word)) & set(range(*span))]
                for side, span in zip(words, spans, strict=True)
            )
            if source and target:
                key = source[0], target[0], source[-1] + 1, target[-1] + 1
                best[key] = max(best.get(key, 0), percent)
        expected.append([[a, c, b, d, p % 9, p] for (a, b, c, d), p in sorted(best.items())])

    def ragged(rows):
        values = np.array([value for row in rows for value in row], np.int32)
        return Ragged.from_lengths(values, list(map(len, rows)))

    assert onto_words(ragged(links), *map(ragged, words)).tolist() == expected


def test_a_quote_that_moses_moves_keeps_its_link(tmp_path):
    write(tmp_path / "muse/en-de.txt", ["dog hund"])
    corpus = parallel(tmp_path, en=['A "dog", he said.'], de=['Ein "Hund" sagte er.'])
    old = remade(tmp_path, [corpus], out="old", dictionaries="muse")
    new = remade(tmp_path, [entry(old)])
    (before,), (after,) = (package.Shards(folder).rows() for folder in (old, new))
    assert ('"', "") in linked_texts(before)
    assert after.links() == before.links()


def test_merging_removes_duplicates_and_test_sentences_across_the_sets(first, tmp_path):
    english, german = [ENGLISH[5], *sentences(3, 4)], [GERMAN[5], *sentences(3, 7)]
    corpora = [
        parallel(tmp_path, "main", en=english, de=german),
        parallel(tmp_path, "dev", {"split": "valid"}, en=ENGLISH[7:8], de=["Etwas anderes."]),
    ]
    second = remade(tmp_path, corpora, out="second", vocabulary=LOSSLESS)
    merged = [entry(first, "a"), entry(second, "b"), entry(RELEASED / "shards-5", "c")]
    new = remade(tmp_path, merged)
    dropped = {row["name"]: row["dropped"] for row in stats(new)["corpora"]}
    assert dropped["a/main"] == {"valid_or_test": 1}
    assert dropped["b/main"] == {"duplicate": 1, "valid_or_test": 2}
    rows = package.Shards(new).rows(pairs="de-en")
    licences = {corpus.name: corpus.licences for corpus in Manifest.load(new).corpora}
    assert {(row.corpus, licences[row.corpus]) for row in rows if row.file == "main.de"} == {
        ("a/main", ("CC BY 4.0, by Tom",)),
        ("b/main", ()),
    }
    assert {link.confidence for link in rows[0].links()} == {1}
    assert rows[-1].links() == package.Shards(RELEASED / "shards-5").rows()[-1].links()


def test_valid_rows_that_sets_share_are_kept_once_and_a_sets_own_repeats_stay(tmp_path):
    def rows(name, split, numbers):
        sides = {"en": [ENGLISH[n] for n in numbers], "de": [GERMAN[n] for n in numbers]}
        return parallel(tmp_path, name, {"split": split}, **sides)

    shared = rows("main", "train", [9]), rows("exam", "test", [5])
    ours = remade(tmp_path, [*shared, rows("x", "valid", [2, 3, 2])], out="ours")
    own = rows("y", "valid", [3, 4, 4, 5]), rows("z", "valid", [2])
    theirs = remade(tmp_path, [*shared, *own], out="theirs")
    new = remade(tmp_path, [entry(ours, "a"), entry(theirs, "b"), rows("file", "valid", [2])])
    assert [(row.corpus, row.line) for row in package.Shards(new).rows("valid")] == [
        *(("a/x", line) for line in (1, 2, 3)),
        *(("b/y", line) for line in (2, 3, 4)),
        ("file", 1),
    ]
    assert [row.corpus for row in package.Shards(new).rows("test")] == ["a/exam", "b/exam"]


def test_a_set_is_read_from_the_web_or_a_bucket_as_from_a_folder(tmp_path, web, bucket):
    old = shutil.copytree(RELEASED / "shards-2", web.folder / "old")
    for name, content in contents(old).items():
        storage.write_bytes(f"{bucket}/{name}", content)
    web.faults["manifest.json"] = ["short"]
    corpora = [entry(f"{web.url}/old", "a", pairs="de-en"), entry(bucket, "b", pairs="fr")]
    assert described(remade(tmp_path, corpora)) == described(old)


@pytest.mark.parametrize(
    ("keys", "kept"),
    [
        ({"pairs": "en-de", "max_sentences": 6}, {"main": 4, "back": 2, "exam": 2}),
        (
            {"pairs": ["de", "de-en"], "splits": "train", "max_sentences": {"en-de": 1}},
            {"back": 1, "alone": 6},
        ),
        ({"corpora": ["alone", "exam"]}, {"exam": 2, "alone": 6}),
    ],
)
def test_a_subset_has_the_rows_that_are_asked_for(first, tmp_path, keys, kept):
    corpora = Manifest.load(remade(tmp_path, [entry(first, **keys)])).corpora
    assert {corpus.name.removeprefix("theirs/"): corpus.kept for corpus in corpora} == kept


def test_a_cap_is_met_though_one_corpus_of_the_set_is_all_duplicates(first, tmp_path):
    corpora = [entry(first, "a", corpora="back"), entry(first, "b", pairs="en-de", max_sentences=9)]
    kept = {corpus.name: corpus.kept for corpus in Manifest.load(remade(tmp_path, corpora)).corpora}
    assert (kept["b/main"], kept["b/back"]) == (9, 0)


def test_held_out_rows_keep_their_origin_and_links(first, tmp_path):
    rows = described(remade(tmp_path, [entry(first, corpora="main", held_out=0.3)]))
    assert {place[0] for place, *_ in rows} == {"train", "valid"}
    by_line = {place[3]: (place[2:], *rest) for place, *rest in rows}
    before = [(place[2:], *rest) for place, *rest in described(first) if place[1] == "main"]
    assert [by_line[line] for line in sorted(by_line)] == before


def test_crawled_rows_keep_their_page(tmp_path):
    page = (
        "Die Kinder spielten den ganzen Nachmittag im Garten. Warum hast du mir das nicht gesagt?"
    )
    head = "WARC/1.0\r\nWARC-Type: conversion\r\nWARC-Target-URI: http://a.example/\r\n"
    write(tmp_path / "a.wet", f"{head}Content-Length: {len(page)}\r\n\r\n{page}\r\n\r\n")
    old = remade(tmp_path, [{"name": "web", "crawl": "a.wet", "languages": ["de"]}], out="old")
    assert column(old, "url") == ["http://a.example/"] * 2
    assert described(remade(tmp_path, [entry(old)])) == described(old)


def test_a_set_without_text_is_read_from_ids_that_spell_it(tmp_path):
    recipe = {"vocabulary": LOSSLESS, "dictionaries": "muse", "keep_text": False}
    old = remade(tmp_path, first_corpora(tmp_path)[:1], out="old", **recipe)
    rows = package.Shards(remade(tmp_path, [entry(old)])).rows(pairs="en-de")
    assert [row.source.text for row in rows] == [ENGLISH[0], "Tom's café & the dog.", *ENGLISH[2:]]
    assert {("café", "Café"), ("dog", "Hund")} <= set(linked_texts(rows[1]))


def test_ids_that_do_not_spell_the_text_are_refused_but_the_words_can_be_taken(tmp_path):
    import sentencepiece

    with (tmp_path / "lower.model").open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(ENGLISH + GERMAN),
            model_writer=file,
            vocab_size=80,
            normalization_rule_name="nmt_nfkc_cf",
            minloglevel=2,
        )
    corpora = first_corpora(tmp_path)[:1]
    for vocabulary, cause in (
        ({"sentencepiece": "lower.model"}, "main.de:1"),
        ({"merges": 20}, "cannot spell"),
    ):
        recipe = {"vocabulary": vocabulary, "dictionaries": "muse", "keep_text": False}
        old = remade(tmp_path, corpora, out="old", **recipe)
        refused(prepare(tmp_path, [entry(old)]), old, cause, "stage: tokenized")
    new = remade(tmp_path, [entry(old, stage="tokenized")], vocabulary=LOSSLESS)
    row = package.Shards(new).rows(pairs="en-de")[1]
    assert row.source.text == "Tom 's café & the dog ."
    assert ("dog", "Hund") in linked_texts(row)


@pytest.mark.parametrize(("stage", "dog"), [("tokenized", "dog"), ("bpe", "d@@ og")])
def test_processed_text_is_known_in_an_older_manifest(tmp_path, stage, dog):
    write(tmp_path / "muse/en-de.txt", ["dog hund"])
    sides = {"en": [f"Tom &apos;s {dog} ."], "de": ["Toms Hund ."]}
    corpus = parallel(tmp_path, "c", {"stage": stage}, **sides)
    old = remade(tmp_path, [corpus], out="old", dictionaries="muse")
    manifest = json.loads((old / "manifest.json").read_text())
    del manifest["corpora"][0]["stage"]
    write(old / "manifest.json", json.dumps(manifest | {"format_version": 3}))
    (row,) = package.Shards(remade(tmp_path, [entry(old)], vocabulary=LOSSLESS)).rows(pairs="en-de")
    assert (row.source.text, linked_texts(row)) == ("Tom 's dog .", [("dog", "Hund"), (".", ".")])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"shards": "nowhere"}, "no finished shards"),
        ({"pairs": "en-fr"}, "main (train, de-en)"),
        ({"corpora": "exam", "splits": "train"}, "no chosen rows"),
        ({"max_sentences": {"fr": 1}}, "names fr"),
        ({"split": "test"}, "splits: [test]"),
        ({"unescape": True}, "keep_links: false"),
    ],
)
def test_a_wrong_entry_is_refused(first, tmp_path, keys, message):
    refused(prepare(tmp_path, [entry(first) | keys]), message)


def test_a_damaged_set_is_refused_and_a_set_is_never_its_own_output(first, tmp_path):
    old = shutil.copytree(first, tmp_path / "old")
    (tmp_path / "link").symlink_to(old)
    for out in ("old", "link"):
        refused(prepare(tmp_path, [entry("old", pairs="de")], out=out), "another folder")
    assert contents(old) == contents(first)
    with altered(shard := old / "train/de-en/main-00000-00001.tar", b"cut"):
        refused(prepare(tmp_path, [entry(old)]), shard, "checksum")


def test_fit_sizes_a_set_and_holds_out_of_its_entry(first, tmp_path):
    corpora = [parallel(tmp_path, fr=sentences(3)), entry(first, pairs="de-en")]
    sample = sample_corpora(write_yaml(tmp_path / "r.yaml", {"corpora": corpora}), tmp_path / "out")
    assert sample.unvalidated == {1: pytest.approx(33, abs=1)}
