"""Large plain files are read in parts, and give just what they would give whole."""

import gzip
import json
import re
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cemat.common import storage, streams
from cemat.common.errors import CematError
from cemat.pipeline.inputs import parts, slips
from cemat.pipeline.plan import plan_job
from cemat.pipeline.runners.local import grouped
from cemat.pipeline.steps import read, read_summary
from cemat.pipeline.work import chunks
from cemat.pipeline.work.ledger import add_ledgers
from tests.helpers import (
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
from tests.pipeline.test_output import redone

ENGLISH = sentences(300, 1, words=3)
GERMAN = [f"größer 中文 🐶 {line}" for line in sentences(300, 2, words=3)]
# What a surrogate escape writes as a byte that is not UTF-8.
BAD = "\udcff"


@contextmanager
def in_parts(block=61, blocks=40, window=1):
    """Split all but the tiniest files. Yields a spy that is called for each split source."""
    with (
        mock.patch.object(streams, "BLOCK_BYTES", block),
        mock.patch.object(parts, "PART_BLOCKS", blocks),
        mock.patch.object(slips, "WINDOW_LINES", window),
        mock.patch.object(parts, "SourcePart", wraps=parts.SourcePart) as spy,
    ):
        yield spy


def text(lines, end="\n", last=None):
    return (end.join(lines) + (end if last is None else last)).encode(errors="surrogateescape")


def changed(lines, changes):
    """The lines, with those of some numbers from 1 replaced."""
    return [changes.get(number, line) for number, line in enumerate(lines, 1)]


def both_ways(folder, corpus, **recipe):
    """Run a job whole and in parts, check that nothing differs, and return the second result."""
    recipe = {"shard_lines": 20, "vocabulary": {"merges": 10}} | recipe
    whole = prepare(folder, [corpus], out="whole", **recipe)
    with in_parts() as spy:
        parts = prepare(folder, [corpus], **recipe)
    assert spy.call_count > 2
    if whole.code:
        refused(parts, whole.err[whole.err.index("error: ") :])
    else:
        succeeded(parts)
        assert contents(folder / "shards") == contents(folder / "whole")
    return parts


SIDES = {
    "plain": (text(ENGLISH), text(GERMAN)),
    "BOM and CRLF": (text(ENGLISH, "\r\n"), "\ufeff".encode() + text(GERMAN, "\r\n")),
    "no final newline": (text(ENGLISH, last=""), text(GERMAN)),
    "blank lines at the end": (text(ENGLISH + [""] * 400), text(GERMAN + [" \xa0\u3000"] * 300)),
    "a lone CR and a long line": (
        text(changed(ENGLISH, {120: "one\rtwo three", 141: " ".join(ENGLISH[:9])})),
        text(changed(GERMAN, {141: " ".join(GERMAN[:9])})),
    ),
}


@pytest.mark.parametrize("kind", SIDES)
def test_parallel_text_keeps_its_pairs_and_line_numbers(tmp_path, kind):
    english, german = SIDES[kind]
    succeeded(both_ways(tmp_path, parallel(tmp_path, en=english, de=german)))
    shards = tmp_path / "shards"
    assert column(shards, "line") == list(range(1, 301))
    assert column(shards, "src_text")[150:] == GERMAN[150:]
    assert column(shards, "tgt_text")[150:] == ENGLISH[150:]
    assert stats(shards)["read"] == 300


def test_dropped_lines_move_no_shard_and_give_one_warning_of_each_kind(tmp_path):
    lines = changed(GERMAN, {3: BAD, 250: f"a{BAD}", 40: "", 130: "x " * 200, 290: "y " * 200})
    corpus = parallel(tmp_path, settings={"held_out": 0.1}, de=text(lines))
    result = succeeded(both_ways(tmp_path, corpus, limits={"line_characters": 200}))
    assert re.findall(r"c\.de:(\d+)", result.err) == ["130", "3"]
    assert "2 of 300 lines" in result.err
    assert stats(tmp_path / "shards")["dropped"] == {"encoding": 2, "long_line": 2, "empty": 1}


def test_a_tsv_header_orders_the_columns_of_every_part(tmp_path):
    rows = ["de\ten", *map("\t".join, zip(GERMAN, ENGLISH, strict=True))]
    write(tmp_path / "a.tsv", text(changed(rows, {200: "no tab"}), "\r\n"))
    result = both_ways(tmp_path, {"name": "c", "tsv": "a.tsv", "languages": ["en", "de"]})
    assert "a.tsv:200: has 1 fields" in result.err
    assert column(tmp_path / "shards", "src_text") == GERMAN[:198] + GERMAN[199:]
    assert stats(tmp_path / "shards")["dropped"] == {"header": 1, "malformed": 1}


@pytest.mark.parametrize("broken", [(150, 280), (150, 151, 220, 280)])
def test_malformed_json_lines_are_judged_by_their_share_of_the_whole_file(tmp_path, broken):
    rows = [json.dumps({"text": line}, ensure_ascii=False) for line in GERMAN]
    write(tmp_path / "a.jsonl", changed(rows, dict.fromkeys(broken, "{")))
    result = both_ways(tmp_path, {"name": "c", "jsonl": "a.jsonl", "languages": ["de"]})
    assert result.code == (len(broken) > 3)
    assert "a.jsonl:150: not JSON" in result.err
    assert f"{len(broken)} of 300 lines" in result.err


@pytest.mark.parametrize("is_merged", [False, True])
def test_pc32_is_split_in_both_its_forms(tmp_path, monkeypatch, is_merged):
    monkeypatch.setattr(chunks, "MIXED_SECTION_SHARDS", 3)
    tags = ["LANG_TOK_DE", "LANG_TOK_FR", "LANG_TOK_DE"] * 100
    if is_merged:
        write(tmp_path / "pc32/train.src", [f"LANG_TOK_EN a@@ {line}" for line in ENGLISH])
        write(
            tmp_path / "pc32/train.trg", [f"{t} b@@ {s}" for t, s in zip(tags, GERMAN, strict=True)]
        )
    else:
        write(tmp_path / "pc32/en_de/train.en", [f"a@@ {line}" for line in ENGLISH])
        write(tmp_path / "pc32/en_de/train.de", [f"b@@ {line}" for line in GERMAN])
    succeeded(both_ways(tmp_path, {"name": "c", "pc32": "pc32", "stage": "bpe"}))
    assert sorted(column(tmp_path / "shards", "line")) == list(range(1, 301))


WRONG = {
    "a short side": (ENGLISH[:130], GERMAN, "train", ["300 lines but", "c.en has 130 lines"]),
    "a side that ends blank": (ENGLISH, GERMAN[:99] + [""] * 201, "train", ["c.de has 99 lines"]),
    "a little damage everywhere": (
        ENGLISH,
        changed(GERMAN, dict.fromkeys(range(90, 300, 50), BAD)),
        "train",
        ["c.de:90: not valid utf-8: 5 of 300 lines"],
    ),
    "damage in a test set": (changed(ENGLISH, {222: BAD}), GERMAN, "test", ["c.en:222: not valid"]),
    "a long line in a test set": (
        changed(ENGLISH, {222: "a " * 500}),
        GERMAN,
        "test",
        ["c.en:222: this line is over"],
    ),
}


@pytest.mark.parametrize("kind", WRONG)
def test_an_error_names_the_same_file_and_line(tmp_path, generated, kind):
    english, german, part, phrases = WRONG[kind]
    corpus = parallel(tmp_path, settings={"split": part}, en=text(english), de=text(german))
    recipe = {"limits": {"line_characters": 200}, "vocabulary": {"reuse": f"{generated}/shards"}}
    refused(both_ways(tmp_path, corpus, **recipe), *phrases)


def test_a_wrong_encoding_is_told_from_the_non_ascii_lines_of_all_parts(tmp_path):
    lines = changed(sentences(2_200, words=1), dict.fromkeys(range(100, 2_200, 100), "süß"))
    corpus = parallel(tmp_path, de="\n".join(lines).encode("cp1252"))
    refused(both_ways(tmp_path, corpus), "c.de:100: not valid utf-8: 21 of 2,200 lines")


def test_long_lines_end_a_shard_at_the_same_row(tmp_path, monkeypatch):
    monkeypatch.setattr(chunks, "MAX_SHARD_CHARACTERS", 1_500)
    succeeded(both_ways(tmp_path, parallel(tmp_path, de=GERMAN), shard_lines=70))
    assert len(list(tmp_path.glob("shards/train/de/*"))) > 5


@pytest.mark.parametrize("kind", ["gzip", "utf-16", "quoted"])
def test_a_file_that_cannot_be_entered_midway_is_read_whole(tmp_path, kind):
    name, content, keys = {
        "gzip": ("a.gz", gzip.compress(text(GERMAN), 0), {}),
        "utf-16": ("a", "\n".join(GERMAN).encode("utf-16"), {"encoding": "utf-16"}),
        "quoted": ("a", [f'"{s}"'.replace(" ", "\n", 1) for s in GERMAN], {"quoted": True}),
    }[kind]
    corpus = {"name": "c", "tsv": write(tmp_path / name, content).name, "languages": ["de"]}
    with in_parts():
        succeeded(prepare(tmp_path, [corpus | keys], shard_lines=100))
    assert column(tmp_path / "shards", "src_text") == GERMAN


def test_files_in_a_bucket_are_split_and_not_fetched_again(bucket, tmp_path):
    for code, content in zip(("en", "de"), SIDES["BOM and CRLF"], strict=True):
        storage.write_bytes(f"{bucket}/c.{code}", content)
    corpus = {"name": "c", "parallel": {code: f"{bucket}/c.{code}" for code in ("en", "de")}}
    succeeded(both_ways(tmp_path, corpus, shard_lines=60))
    assert column(tmp_path / "shards", "src_text") == GERMAN
    with in_parts(), mock.patch.object(storage, "read_range", wraps=storage.read_range) as spy:
        succeeded(prepare(tmp_path, [corpus], shard_lines=60))
    assert spy.call_count == 0


def test_an_edit_redoes_only_the_parts_and_shards_that_it_touches(tmp_path, generated):
    recipe = {"vocabulary": {"reuse": f"{generated}/shards"}, "shard_lines": 20}

    def redone_for(lines):
        with in_parts():
            return redone(prepare(tmp_path, [parallel(tmp_path, de=text(lines))], **recipe))

    one_of_each = {"Read": 1, "Clean": 1, "Tokenize": 1, "Encode": 1}
    lines = list(GERMAN)
    redone_for(lines)
    assert redone_for(lines) == {}
    for number in (0, 150):
        lines[number] = lines[number].replace("größer", "grüßer")
        assert redone_for(lines) == one_of_each
    # The last part has grown enough to become two.
    lines.append("Noch eine Zeile.")
    assert redone_for(lines) == one_of_each | {"Read": 2}
    # This drops a line, and moves all later bytes.
    lines[210] = BAD
    assert redone_for(lines) | {"Read": 1} == one_of_each


def read_step(recipe, out):
    """The chunks, counts and warnings that Read gives, or their error."""
    plan = plan_job(recipe, out)
    store = plan.job.store()

    def do(step, tasks, *sides):
        return [result for task in tasks for result in step(task, plan.job, store, *sides)]

    try:
        sources = do(read.find_large_files, plan.sources)
        if isinstance(sources[0], parts.ByteRange):
            (indexed,) = grouped(do(read.index_lines, sources)).items()
            sources = list(read.split(indexed, plan.job))
        outcomes = do(read.read, sources)
        by_corpus = grouped(item for done in outcomes for item in read.read_ledgers(done, plan.job))
        ledgers = [(corpus, add_ledgers(each)) for corpus, each in by_corpus.items()]
        reports = [report for done in outcomes for report in read_summary.source_reports(done)]
        (summary,) = do(read_summary.summarize, [ledgers], reports)
    except CematError as error:
        return str(error)
    texts = [chunk.text for outcome in outcomes for chunk in outcome.result.chunks]
    return texts, [(each.read, each.dropped) for each in summary.ledgers], summary.warnings


LINES = st.text(st.sampled_from("ab é中🐶\r\xa0\u3000\ufeff\u2028"), max_size=12)
ENDS = st.lists(st.sampled_from(["\n", "\r\n", "\xa0\n", "\u3000", " "]), max_size=25).map("".join)


@settings(max_examples=100)
@given(
    rows=st.lists(st.tuples(LINES, LINES), min_size=4, max_size=30),
    ends=st.tuples(ENDS, ENDS),
    is_parallel=st.booleans(),
    sizes=st.tuples(st.integers(1, 12), st.integers(1, 4), st.integers(1, 4)),
)
def test_any_text_is_read_alike_however_it_is_cut(rows, ends, is_parallel, sizes):
    with tempfile.TemporaryDirectory() as name:
        folder, sides = Path(name), zip(("First", "Erste"), *rows, strict=True)
        files = dict(zip(("en", "de"), map(text, sides, "\n\n", ends), strict=True))
        corpus = parallel(folder, **(files if is_parallel else {"de": files["de"]}))
        limits = {"line_characters": 10}
        recipe = {"corpora": [corpus], "shard_lines": sizes[2], "limits": limits}
        recipe = write_yaml(folder / "recipe.yaml", recipe)
        whole = read_step(recipe, folder / "whole")
        with in_parts(*sizes[:2]):
            assert read_step(recipe, folder / "parts") == whole
