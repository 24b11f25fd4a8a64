import shutil
import threading
from collections import Counter
from itertools import islice, takewhile

import pytest

from cemat.common.errors import CematError
from cemat.schemas.shards import ShardFolder
from cemat.shards.remote import load_shards
from cemat.trainer.data.loader import DataConfig, Loader, Position, prefetched
from cemat.trainer.data.reader import Reader
from cemat.trainer.data.streams import select_streams
from synthetic import FIRST_ID, write_shards
from tests.helpers import column, parallel, prepare, succeeded


def make_loader(shards, pairs=(), seed=1, **settings):
    streams = select_streams(shards, "train", pairs, bilingual=True, monolingual=not pairs)
    return Loader(shards, streams, DataConfig(**settings), seed, Reader(lexicon=shards.lexicon))


def windows(loader, count):
    stream = takewhile(lambda item: item[1].window < count, loader.batches(Position()))
    return [examples for examples, _ in stream]


def test_an_epoch_holds_each_pair_once_the_right_way_round(shards):
    batches = windows(make_loader(shards, ["en-de"], window_rows=500), 5)
    found = [p for b in batches for p in zip(b.source.tolist(), b.target.tolist(), strict=True)]
    german, english = (
        column(shards.folder, f"{side}_ids", "train/de-en") for side in ("src", "tgt")
    )
    assert sorted(found) == sorted(zip(english, german, strict=True))


def test_corpora_follow_the_temperature_and_directions_are_even(tmp_path):
    corpora = [
        parallel(tmp_path, "large", en=["a"] * 8_000, de=["b"] * 8_000),
        parallel(tmp_path, "small", fr=["c"] * 80),
    ]
    succeeded(prepare(tmp_path, corpora, cleaning={"deduplicate": False}))
    shards = ShardFolder(tmp_path / "shards")
    names = {tag: language for language, tag in shards.vocabulary.tags.items()}
    seen = Counter(names[tag] for b in windows(make_loader(shards), 2) for tag in b.tags[:, 0])
    assert seen["fr"] / seen.total() == pytest.approx(80**0.7 / (80**0.7 + 8_000**0.7), rel=0.01)
    assert seen["en"] / seen["de"] == pytest.approx(1, abs=0.05)


def test_batches_respect_the_token_limit_mix_languages_and_pad_little(shards):
    batches = windows(make_loader(shards, batch_tokens=600), 1)
    assert all(len(batch) * batch.widths.max() <= 600 for batch in batches)
    assert sum(len(set(batch.tags[:, 0])) > 1 for batch in batches) > 0.9 * len(batches)
    slots = sum(len(b) * (b.source.lengths.max() + b.target.lengths.max() + 4) for b in batches)
    assert sum(batch.tokens for batch in batches) / slots > 0.95


def test_any_position_continues_the_same_sequence_and_seeds_differ(shards):
    def take(start, count, seed=1):
        stream = make_loader(shards, seed=seed, window_rows=300, batch_tokens=500).batches(start)
        return [(b.source.tolist(), b.links.tolist(), at) for b, at in islice(stream, count)]

    unbroken = take(Position(), 40)
    assert unbroken[-1][2].window > 2
    for stop in (1, 8, 9, 10, 25):
        assert take(unbroken[stop - 1][2], 40 - stop) == unbroken[stop:]
    assert take(Position(), 40, seed=2) != unbroken


def test_a_window_anywhere_reads_only_its_own_blocks(shards):
    assert len(make_loader(shards, ["en-de"], window_rows=100).stretches(10**6)) == 1


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    """Each row begins with the number of its shard."""
    return ShardFolder(
        write_shards(tmp_path_factory.mktemp("many"), 200, 50, 1_200, 50, marked=True)
    )


def test_an_epoch_in_groups_has_each_row_once_and_few_shards_open_across_the_corpus(many):
    loader, names = (
        make_loader(many, window_rows=3_000, open_shards=10),
        list(many.manifest.checksums),
    )
    stretches = [each for window in range(20) for each in loader.stretches(window)]
    rows = [(each.shard.path, each.block, row) for each in stretches for row in each.rows.tolist()]
    assert len(set(rows)) == len(rows) == 60_000
    for group in range(5):
        paths = {path for path, _, _ in rows[12_000 * group :][:12_000]}
        first = names.index(many.manifest.corpora[0].shards[0].path)
        assert sorted((names.index(path) - first) // 5 for path in paths) == list(range(10))


def test_batches_of_a_sorted_corpus_span_it(many):
    for batch in windows(make_loader(many, ["de-en"], window_rows=20_000), 1):
        places = batch.source.values[batch.source.offsets[:-1]] - FIRST_ID
        assert len(batch) < 50 or len(set(places // 10)) == 5


def test_lanes_share_out_the_windows(shards):
    def take(lane, lanes):
        batches = make_loader(shards, window_rows=20, lanes=lanes).batches(Position(lane))
        return [(batch.source.tolist(), at) for batch, at in islice(batches, 12 // lanes)]

    assert [take(lane, 3) for lane in range(3)] == [take(0, 1)[lane::3] for lane in range(3)]


@pytest.mark.slow
@pytest.mark.parametrize("open_shards", [5, 0])
def test_remote_shards_stream_through_a_bounded_cache(
    many, web, tmp_path, monkeypatch, open_shards
):
    """With room for a few groups each shard is fetched once. With none, it still works."""
    shutil.copytree(many.folder, web.folder, dirs_exist_ok=True)
    size = max(path.stat().st_size for path in web.folder.glob("train/*/*"))
    monkeypatch.setenv("CEMAT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("CEMAT_CACHE_GB", str(3 * open_shards * size / 1e9))
    settings = {"window_rows": 3_000, "open_shards": 5}
    remote, local = (windows(make_loader(s, **settings), 12) for s in (load_shards(web.url), many))
    assert [batch.source.tolist() for batch in remote] == [batch.source.tolist() for batch in local]
    assert len(list(tmp_path.glob("cache/*/train/*/*"))) <= 3 * open_shards + 5
    fetched = [count for name, count in web.gets.items() if name.startswith("synthetic")]
    assert 30 <= len(fetched) <= 40
    assert not open_shards or set(fetched) == {1}


def test_items_are_made_ahead_and_an_error_comes_in_its_turn():
    made = threading.Event()

    def items():
        yield from range(3)
        made.set()
        raise CematError("the fourth")

    ahead = prefetched(items(), 3)
    assert next(ahead) == 0
    assert made.wait(10)
    assert list(islice(ahead, 2)) == [1, 2]
    with pytest.raises(CematError, match="fourth"):
        next(ahead)


def test_rows_that_are_too_long_are_skipped_and_counted(shards):
    loader = make_loader(shards, ["en-de"], max_length=8)
    kept = sum(len(batch) for batch in windows(loader, 1))
    assert 0 < kept < 2_500
    assert loader.too_long.total() == 2 * (2_500 - kept)  # The second window has been opened too.
    with pytest.raises(CematError, match="max_length"):
        next(make_loader(shards, ["en-de"], max_length=1, window_rows=10).batches(Position()))
