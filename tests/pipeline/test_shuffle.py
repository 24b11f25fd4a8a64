"""Deduplicating and counting in partitions, so that no task grows with the job."""

import random
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cemat.pipeline.steps import deduplicate, vocabulary
from cemat.pipeline.work import shuffle
from tests.helpers import contents, exported, parallel, prepare, sentences, succeeded, write


@given(st.lists(st.integers(1, 2**25), min_size=1, max_size=30), st.integers(1, 300))
def test_no_bundle_or_partition_outgrows_a_task(sizes, copies):
    shards = sizes * copies
    bundles, partitions = shuffle.bundles_and_partitions(shards, int)
    assert [size for bundle in bundles for size in bundle] == shards
    assert max(*map(sum, bundles), sum(shards) / partitions) <= shuffle.MAX_TASK_BYTES


def test_partitions_change_no_byte_of_the_output(tmp_path, monkeypatch):
    english, german = sentences(400, 1), sentences(400, 2)
    corpora = [
        parallel(tmp_path, en=english + english[:50], de=german + german[:50]),
        parallel(tmp_path, "mono", de=sentences(300, 3) * 2),
        parallel(tmp_path, "dev", {"split": "valid"}, en=english[::9], de=german[::9]),
    ]
    pairs = zip(english[0].split(), german[0].split(), strict=True)
    write(tmp_path / "words/en-de.txt", list(map(" ".join, pairs)))
    settings = {"shard_lines": 40, "dictionaries": "words", "vocabulary": {"merges": 300}}
    succeeded(prepare(tmp_path, corpora, out="whole", **settings))
    monkeypatch.setattr(shuffle, "BUNDLE_BYTES", 2_000)
    succeeded(prepare(tmp_path, corpora, out="parts", **settings))
    whole, parts = tmp_path / "whole", tmp_path / "parts"
    assert contents(parts) == contents(whole)
    assert len(contents(parts, work=True)) > len(contents(whole, work=True)) + 100


def test_a_partition_that_one_row_fills_is_read_in_runs(tmp_path, monkeypatch):
    monkeypatch.setattr(shuffle, "BUNDLE_BYTES", 400)
    monkeypatch.setattr(deduplicate, "MAX_TASK_BYTES", 400)
    lines = sentences(60) * 2 + ["All rights reserved."] * 300
    random.Random(0).shuffle(lines)
    succeeded(prepare(tmp_path, [parallel(tmp_path, en=lines)], shard_lines=20))
    assert exported(tmp_path / "shards")["train.en"] == list(dict.fromkeys(lines))


@pytest.mark.parametrize("bundle_bytes", [3_000, 2**25])
def test_the_commonest_words_are_kept_with_exact_counts_and_every_letter(
    tmp_path, monkeypatch, bundle_bytes
):
    monkeypatch.setattr(shuffle, "BUNDLE_BYTES", bundle_bytes)
    monkeypatch.setattr(vocabulary, "KEPT_WORDS", 100)
    monkeypatch.setattr(vocabulary, "_MARGIN", 10)
    found, read = {}, vocabulary.WordCounts.read

    def spy(self, store):
        table = read(self, store)
        found.update(zip(*table.to_pydict().values(), strict=True))
        return table

    monkeypatch.setattr(vocabulary.WordCounts, "read", spy)
    lines = [*sentences(600), "one last ж"]
    corpus = parallel(tmp_path, settings={"stage": "tokenized"}, en=lines)
    settings = {"merges": 50, "max_words": 100}
    succeeded(prepare(tmp_path, [corpus], shard_lines=50, vocabulary=settings))
    expected = Counter(" ".join(lines).split())
    assert found == {word: expected[word] for word in found}
    assert len(found) < len(expected) / 2
    assert {word for word, _ in expected.most_common(40)} <= set(found)
    assert "ж" not in found
    assert "ж" in "".join(path.read_text("utf-8") for path in tmp_path.glob("shards/*.json"))
