from collections import Counter
from itertools import islice, takewhile

import pytest

from cemat.schemas.errors import CematError
from cemat.schemas.shards import Shards
from cemat.trainer.data.loader import DataConfig, Loader, Position
from cemat.trainer.data.streams import select_streams
from tests.helpers import column, parallel, prepare, succeeded


def make_loader(shards, pairs=(), seed=1, **settings):
    streams = select_streams(shards, "train", pairs, bilingual=True, monolingual=not pairs)
    return Loader(shards, streams, DataConfig(**settings), seed, shards.lexicon)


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
    shards = Shards(tmp_path / "shards")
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


def test_only_the_blocks_of_one_window_are_read(shards, monkeypatch):
    read, block = [], shards.block
    monkeypatch.setattr(shards, "block", lambda *place: read.append(place) or block(*place))
    next(make_loader(shards, ["en-de"], window_rows=100).batches(Position(window=10**6)))
    assert len(read) == 1


def test_rows_that_are_too_long_are_skipped_and_counted(shards):
    loader = make_loader(shards, ["en-de"], max_length=8)
    kept = sum(len(batch) for batch in windows(loader, 1))
    assert 0 < kept < 2_500
    assert loader.rows_skipped == 2 * (2_500 - kept)  # The second window has been opened too.
    with pytest.raises(CematError, match="max_length"):
        next(make_loader(shards, ["en-de"], max_length=1, window_rows=10).batches(Position()))
