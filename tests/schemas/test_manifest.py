"""The manifest's file, and its sums."""

import json

import pytest

from cemat.common.errors import CematError
from cemat.schemas.manifest import Corpus, Manifest, Shard, SideCounts
from cemat.schemas.statistics import summarize


def corpus(name, languages, **settings):
    def shard(number):
        sides = tuple(
            SideCounts(words=words, subwords=words + 1, unknown=0, linked_words=words // 4)
            for words in (400 + 4 * number, 800)[: len(languages)]
        )
        links = {"identical": 9 + number} if len(languages) == 2 else {}
        return Shard(path=f"train/{number}", rows=19, sha256="0" * 64, sides=sides, links=links)

    shards, counts = tuple(map(shard, range(2))), {"read": 45, "dropped": {"duplicate": 7}}
    return Corpus(
        name=name, split="train", languages=languages, shards=shards, **counts, **settings
    )


def varied(name='新闻 "a"\n\x7f\x1f\u2028'):
    return Manifest(
        written_by="cemat",
        vocabulary="0" * 16,
        block_rows=1_000,
        keep_text=True,
        settings={"corpora": {"small": 1e-7, "large": 1e22}},
        assets={"vocabulary.json": "1" * 64},
        corpora=(corpus(name, ("en", "qaa"), direction="en-qaa"), corpus("alone", ("en",))),
        warnings=("新闻.zh has lines that do not decode.",),
    )


@pytest.mark.parametrize("manifest", [varied(), varied("\udcff")])
def test_a_manifest_comes_back_in_any_layout(manifest):
    assert Manifest.from_bytes(manifest.to_bytes(), "m") == manifest
    assert (
        Manifest.from_bytes(json.dumps(json.loads(manifest.to_bytes())).encode(), "m") == manifest
    )


def test_a_manifest_that_is_cut_short_or_leads_out_of_its_folder_is_refused():
    lines = (whole := varied().to_bytes()).splitlines(keepends=True)
    for number in range(len(lines)):
        with pytest.raises(CematError, match="damaged"):
            Manifest.from_bytes(b"".join(lines[:number]), "m")
    with pytest.raises(CematError, match="leads out"):
        Manifest.from_bytes(whole.replace(b"train/1", b"../a"), "m")


def test_the_summary_adds_up_every_side():
    manifest = varied()
    pair, alone = manifest.corpora
    parallel, other = ([shard.sides[0].words for shard in c.shards] for c in (pair, alone))
    summary = summarize(manifest)
    assert list(summary["languages"]) == ["en", "qaa"]
    english, (coverage,) = summary["languages"]["en"], summary["pairs"].values()
    assert (english["words"], english["parallel_words"]) == (sum(parallel + other), sum(parallel))
    assert english["sentences"] == summary["kept"] == pair.kept + alone.kept
    assert coverage["coverage"] == pytest.approx(0.25, abs=1e-5)
    assert coverage["links"]["identical"] == sum(s.links["identical"] for s in pair.shards)
