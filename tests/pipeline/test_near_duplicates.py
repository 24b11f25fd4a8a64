import random

import numpy as np
import pyarrow as pa
import pytest

from cemat.pipeline.cleaning.duplicates import near_duplicate_indices
from cemat.pipeline.cleaning.minhash import bands_and_sketches
from cemat.pipeline.steps import deduplicate
from cemat.pipeline.work import shuffle
from tests.helpers import column, contents, parallel, prepare, sentences, stats, succeeded, write
from tests.pipeline.test_crawl import GERMAN, pages

NEAR = {"filters": ["near_duplicate"]}


def jaccard(first, second):
    """The similarity by its definition."""
    texts = ("".join(filter(str.isalpha, text)) for text in (first, second))
    ours, theirs = ({text[i : i + 4] for i in range(len(text) - 3)} for text in texts)
    return len(ours & theirs) / len(ours | theirs)


@pytest.mark.parametrize("least", [0.6, 0.8, 0.9])
def test_rows_are_found_as_their_exact_similarity_says(least):
    rng, originals = random.Random(1), sentences(2_000, words=30)
    edited = []
    for line in originals:
        words = line.split()
        for place in rng.sample(range(30), rng.randrange(13)):
            words[place] = "xyz"
        edited.append(" ".join(words))
    bands, sketches = bands_and_sketches([pa.array(originals + edited)], least)
    rows = np.arange(len(bands)).repeat(bands.shape[1])
    found = np.zeros(len(bands), bool)
    found[rows[near_duplicate_indices(bands.ravel(), sketches[rows], least)]] = True
    exact = np.array(list(map(jaccard, originals, edited)))
    assert not found[:2_000].any()
    assert found[2_000:][exact == 1].all()
    assert found[2_000:][exact > least + 0.07].mean() > 0.97
    assert found[2_000:][exact < least - 0.1].mean() < 0.01


def test_the_first_is_kept_across_corpora_however_they_are_partitioned(tmp_path, monkeypatch):
    en, de = sentences(300, 1, 25), sentences(300, 2, 25)
    changes = str.upper, "{} (2024)!".format, lambda s: s.replace(" ", ", "), "{} so".format
    again = [[changes[n % 4](line) for n, line in enumerate(side[:100])] for side in (en, de)]
    other = sentences(20, 3, 25)
    corpora = [
        parallel(tmp_path, "a", en=en, de=de),
        parallel(tmp_path, "b", en=[*again[0], *en[:21]], de=[*again[1], *other, de[20]]),
        parallel(tmp_path, "test", {"split": "test"}, en=["One 1", "One 2"], de=["Eins"] * 2),
    ]
    settings = {"cleaning": NEAR, "shard_lines": 50}
    succeeded(prepare(tmp_path, corpora, **settings))
    assert stats(tmp_path / "shards")["dropped"] == {"duplicate": 1, "near_duplicate": 100}
    assert column(tmp_path / "shards", "src_text") == de + other
    monkeypatch.setattr(shuffle, "BUNDLE_BYTES", 20_000)
    monkeypatch.setattr(deduplicate, "MAX_TASK_BYTES", 5_000)
    succeeded(prepare(tmp_path, corpora, out="parts", **settings))
    assert contents(tmp_path / "parts") == contents(tmp_path / "shards")


def test_a_row_that_a_filter_drops_leaves_its_sound_twin(tmp_path):
    corpus = parallel(
        tmp_path, en=["In 2019", "In 2018", "7", "8"], de=["Im Jahr 2018"] * 2 + [*"78"]
    )
    filters = ["near_duplicate", "different_numbers"]
    succeeded(prepare(tmp_path, [corpus], cleaning={"filters": filters, "deduplicate": False}))
    assert column(tmp_path / "shards", "tgt_text") == ["In 2018", "7", "8"]


def test_a_crawl_has_its_near_duplicates_dropped_before_its_cap(tmp_path):
    german = GERMAN[1:]
    dated = [german[0].replace(".", f" {year}.") for year in (2001, 2002)]
    write(tmp_path / "1.warc.wet.gz", pages("\n".join([german[0], *dated, *german[1:]])))
    crawl = {"name": "web", "crawl": "*.gz", "languages": ["de"], "max_sentences": 2}
    later = parallel(tmp_path, de=[line.upper() for line in german[:3]])
    succeeded(prepare(tmp_path, [crawl, later], cleaning=NEAR))
    assert stats(tmp_path / "shards")["dropped"]["near_duplicate"] == 4
    assert sorted(column(tmp_path / "shards", "src_text")) == sorted(
        [*german[:2], german[2].upper()]
    )
