"""Sides that have slipped against each other are found, and paired anew or dropped."""

import re
from unittest import mock

import numpy as np
import pytest

from cemat.pipeline.inputs import slips
from cemat.pipeline.inputs.line_pairs import read_pairs
from cemat.pipeline.inputs.offsets import find_slips
from cemat.pipeline.inputs.reading import Rows
from tests.helpers import (
    column,
    parallel,
    prepare,
    refused,
    stats,
    succeeded,
    write,
    write_yaml,
)
from tests.pipeline.test_split import BAD, changed, in_parts, read_step, text


def true_lengths(count, seed=0):
    """The second side is a third as long, as Chinese is, give or take a tenth."""
    rng = np.random.default_rng(seed)
    first = rng.gamma(4, 25, count) + 20
    return first.astype(int), (first / 3 * rng.lognormal(0, 0.1, count)).astype(int) + 1


def translations(count):
    """Two sides whose lines begin with their numbers."""
    return [
        [f"{n} {word * size}"[: size + 8].strip() for n, size in enumerate(side, 1)]
        for word, side in zip(("das ", "the "), true_lengths(count), strict=True)
    ]


GERMAN, ENGLISH = translations(600)
# Line 101 is lost, and line 400 makes up for it.
SLIPPED = [*ENGLISH[:100], *ENGLISH[101:400], "0 the end", *ENGLISH[400:]]


def flat(result):
    return " ".join(result.err.split())


def assert_places(message, *expected):
    found = re.findall(r"from about line ([\d,]+) to ([\d,]+)", " ".join(message.split()))
    lines = [int(number.replace(",", "")) for place in found for number in place]
    assert lines == pytest.approx(expected, abs=4)


def kept_numbers(shards):
    """The numbers of the pairs in the shards, all of which must be true ones."""
    first, second = ([t.split()[0] for t in column(shards, f"{s}_text")] for s in ("src", "tgt"))
    assert first == second
    return list(map(int, first))


@pytest.mark.parametrize("lost", [1, 2, 30, 700])
@pytest.mark.parametrize("at", [0, 10, 900])
@pytest.mark.parametrize("side", [0, 1])
def test_lost_lines_that_are_made_up_at_the_end(lost, at, side):
    lengths, rows = true_lengths(3_000 + lost, seed=at + lost), [np.arange(3_000)] * 2
    rows[side] = np.delete(np.arange(3_000 + lost), slice(at, at + lost))
    found = find_slips(lengths[0][rows[0]], lengths[1][rows[1]])
    ((start, stop, offset),) = found.slips
    assert (start, stop) == pytest.approx((at, 3_000), abs=5)
    assert offset == (-lost if side else lost)
    is_kept = found.partners >= 0
    assert (rows[0] != rows[1][found.partners])[is_kept].sum() <= 2
    assert is_kept.sum() > 3_000 - lost - 25


def test_sides_that_drift_further_and_further_apart():
    first, second = true_lengths(5_000)
    rows = np.delete(np.arange(5_000), slice(70, None, 70))
    found = find_slips(first[: len(rows)], second[rows])
    kept = np.flatnonzero(found.partners >= 0)
    assert (rows[found.partners[kept]] == kept).mean() > 0.995
    assert len(kept) > 0.8 * len(rows)
    assert (np.diff(found.partners[kept]) > 0).all()


def test_noise_far_from_a_slip_is_left_alone():
    first, second = true_lengths(3_000)
    second[200:300] = np.roll(second[200:300], 1)
    second[300:] = second[:299:-1]
    found = find_slips(first, second)
    assert [slip[:2] for slip in found.slips] == [pytest.approx((200, 300), abs=8)]
    assert (found.partners[420:] == np.arange(420, 3_000)).all()


ODD = {
    "true": lambda a, b: (a, b),
    "sorted": lambda a, b: (a[a.argsort()], b[a.argsort()]),
    "sorted by the sum": lambda a, b: (a[(a + b).argsort()], b[(a + b).argsort()]),
    "repeated": lambda a, b: (a[:500].repeat(4), b[:500].repeat(4)),
    "unrelated": lambda a, b: (a, b[::-1]),
    "blank in other places": lambda a, b: (a * (np.arange(2_000) > 300), b * (b.cumsum() < 5e4)),
    "a conjugation table": lambda a, b: (np.tile(a[:12], 99), np.tile(np.roll(a[:12], 5), 99) + 3),
    "all blank": lambda a, b: (a * 0, b * 0),
    "one row": lambda a, b: (a[:1], b[:1]),
}


@pytest.mark.parametrize("form", ODD)
def test_no_false_alarm(form):
    for seed in range(5):
        assert find_slips(*ODD[form](*true_lengths(2_000, seed))) is None


@pytest.mark.parametrize("kind", ["parallel", "tsv"])
def test_prepare_pairs_the_lines_anew_and_says_where(tmp_path, kind):
    corpus = parallel(tmp_path, de=text(changed(GERMAN, {250: BAD})), en=SLIPPED)
    if kind == "tsv":
        rows = changed(list(map("\t".join, zip(GERMAN, SLIPPED, strict=True))), {250: "no tab"})
        corpus = {"name": "c", "tsv": str(write(tmp_path / "c", rows)), "languages": ["de", "en"]}
    assert_places(succeeded(prepare(tmp_path, [corpus], "--check")).err, 101, 400)
    result = succeeded(prepare(tmp_path, [corpus], shard_lines=50, cleaning={"max_ratio": None}))
    assert_places(result.err, 101, 400)
    assert "goes with line n-1 of" in flat(result)
    kept, ledger = kept_numbers(tmp_path / "shards"), stats(tmp_path / "shards")
    assert kept == column(tmp_path / "shards", "line")
    assert ledger["read"] == 600
    assert ledger["dropped"]["slipped"] == 599 - len(kept) < 25
    assert f"Dropped {599 - len(kept)} doubtful" in flat(result)


def test_rows_with_scores_are_dropped_and_not_paired_anew(tmp_path):
    scores = {"scores": {"given": write(tmp_path / "scores", ["1"] * 600).name}}
    succeeded(prepare(tmp_path, [parallel(tmp_path, settings=scores, de=GERMAN, en=SLIPPED)]))
    kept = kept_numbers(tmp_path / "shards")
    assert len(kept) > 280
    assert not set(kept) & set(range(101, 401))


@pytest.mark.parametrize("flags", [(), ("--check",)])
def test_a_test_set_that_slips_is_refused(tmp_path, flags):
    test_set = parallel(tmp_path, "t", {"split": "test"}, de=GERMAN, en=SLIPPED)
    corpora = [parallel(tmp_path, de=GERMAN, en=ENGLISH), test_set]
    assert_places(refused(prepare(tmp_path, corpora, *flags), "Mend this test set").err, 101, 400)


def read_corpus(folder, corpus, out="out", **recipe):
    return read_step(write_yaml(folder / "r.yaml", {"corpora": [corpus]} | recipe), folder / out)


def test_what_is_not_checked_stays_line_for_line(tmp_path):
    unchecked = parallel(tmp_path, settings={"check_content": False}, de=GERMAN, en=SLIPPED)
    paired = {"name": "p", "paired": {"language": "de", "source": "c.de", "target": "c.en"}}
    for corpus in (unchecked, paired):
        assert read_corpus(tmp_path, corpus)[1] == [(600, {})]
    files, keys = [tmp_path / "c.de", tmp_path / "c.en"], {"encoding": "ascii"}
    pairs = read_pairs(files, ["de", "en"], keys | {"check_content": False}, None)
    assert list(pairs) == list(zip(GERMAN, SLIPPED, strict=True))


def test_stray_spaces_change_nothing(tmp_path):
    padded = [line + " " * (len(line) % 9) for line in SLIPPED]
    clean, stray = (
        read_corpus(tmp_path, parallel(tmp_path, de=GERMAN, en=side)) for side in (SLIPPED, padded)
    )
    assert stray[1:] == clean[1:]


def test_parts_give_what_the_whole_file_gives(tmp_path):
    german, english = translations(3_000)
    corpus = parallel(tmp_path, de=german, en=[*english[:700], *english[703:], "a", "b", "c"])
    with mock.patch.object(slips, "WINDOW_LINES", 500):
        whole = read_corpus(tmp_path, corpus, "whole", shard_lines=70)
    with in_parts(2_000, 20, window=500) as spy:
        assert read_corpus(tmp_path, corpus, "parts", shard_lines=70) == whole
    assert spy.call_count > 3
    assert_places(whole[2][-1], 701, 3_000)


@pytest.mark.parametrize("batch", [1, 7, 256])
def test_windows_do_not_depend_on_batches(batch):
    rows = Rows(("de", "en"), [["abc"] * 600, ["d"] * 600], range(1, 601))
    batches = [rows.select(slice(start, start + batch)) for start in range(0, 600, batch)]
    with mock.patch.object(slips, "_WINDOW_CHARACTERS", 100 * (4 + slips._ROW_CHARACTERS)):
        ends = [w.lines()[-1] for w in slips._windows(batches, 250) if w.batches]
    assert ends == [100, 200, 250, 350, 450, 500, 600]


@pytest.mark.parametrize("lost", [100, 500])
def test_unequal_files_are_told_where_they_part(tmp_path, lost):
    corpus = parallel(tmp_path, de=GERMAN, en=ENGLISH[:lost] + ENGLISH[lost + 1 :])
    with mock.patch.object(slips, "WINDOW_LINES", 200):
        error = read_corpus(tmp_path, corpus)
    line = re.search(r"part at about line (\d+), .* c\.de goes with line n-1 of c\.en", error)[1]
    assert int(line) == pytest.approx(lost + 1, abs=3)
    assert re.search(r"cemat pair \S+c\.de \S+c\.en -s de -t en --presplit --out pairs", error)
    with in_parts(2_000, 5, window=200):
        assert read_corpus(tmp_path, corpus, "parts", shard_lines=50) == error


def test_files_that_differ_only_at_the_end(tmp_path):
    error = read_corpus(tmp_path, parallel(tmp_path, de=GERMAN, en=ENGLISH[:-1]))
    assert "it may be near the end" in error
