"""The public API over shards."""

import subprocess
import sys
import unicodedata
from dataclasses import astuple
from itertools import islice
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import cemat as package
from cemat.common.lines import read_lines
from cemat.schemas.characters import character_spans
from cemat.schemas.escapes import unescaped
from cemat.text.tokenizers.moses import Moses
from cemat.text.tokenizers.registry import TOKENIZERS
from cemat.text.tokenizers.tokenizer import load_tokenizer
from cemat.trainer.data.examples import Examples
from tests.helpers import column, parallel, prepare, succeeded, write


def test_links_at_each_level_point_at_the_same_words(tmp_path):
    english, german = (
        "“The  doghouse” isn’t a well-known dog…",
        "Die Hundehu\u0308tte ist kein Hund",
    )
    write(tmp_path / "muse/en-de.txt", ["dog hund", "doghouse hundehütte"])
    corpora = [parallel(tmp_path, en=[english], de=[german])]
    succeeded(prepare(tmp_path, corpora, dictionaries="muse"))
    (row,) = package.Shards(tmp_path / "shards").rows(pairs="en-de")
    assert (row.source.language, row.source.text, row.file, row.line) == ("en", english, "c.de", 1)

    def cut(level, name):
        sides = getattr(row.source, name), getattr(row.target, name)
        links = (zip(sides, (link.source, link.target), strict=True) for link in row.links(level))
        return [
            ["".join(s[span.start : span.stop]).replace("@@", "") for s, span in link]
            for link in links
        ]

    wanted = [["doghouse", "Hundehütte"], ["dog", "Hund"]]
    assert cut("word", "words") == cut("subword", "subwords") == wanted
    assert cut("character", "text") == [["doghouse", "Hundehu\u0308tte"], wanted[1]]
    assert len(row.links("subword")[0].target) > 1
    found = [english[span.start : span.stop] for span in row.source.spans("character")]
    assert found == [
        "“",
        "The",
        "doghouse",
        "”",
        "isn",
        "’t",
        "a",
        "well",
        "-",
        "known",
        "dog",
        "…",
    ]
    with pytest.raises(package.CematError, match="character"):
        row.links("char")


def test_rows_are_a_sequence_in_input_order(shards):
    opened = package.Shards(str(shards.folder))
    assert opened.pairs() == ["de", "de-en", "en-es", "en-tr", "tr"]
    rows = opened.rows("train", "de-en")
    assert [row.source.ids for row in rows] == column(shards.folder, "src_ids", "train/de-en")
    listed = list(rows)
    assert [rows[1_000], rows[-1], *rows[998:1_002]] == [
        listed[1_000],
        listed[-1],
        *listed[998:1_002],
    ]
    assert opened.words(rows[0].source.ids) == rows[0].source.words
    assert [opened.symbols[i] for i in rows[0].source.ids] == rows[0].source.subwords
    assert len(opened.rows()) == 10_000
    assert (opened.rows(pairs="tr")[0].target, opened.rows(pairs="tr")[0].links()) == (None, [])
    with pytest.raises(IndexError):
        rows[len(rows)]
    with pytest.raises(package.CematError, match="train de-en"):
        opened.rows(pairs="en-fr")


def test_reading_imports_neither_beam_nor_torch(shards):
    code = (
        "import cemat, sys; cemat.Shards(sys.argv[1]).rows()[0].links('character');"
        "assert not {'torch', 'apache_beam', 'sacremoses'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, shards.folder], check=True)


@given(st.text("ab é\u0301\u00ad\t\"“”«».,-&'…<ß", max_size=500))
def test_character_spans_are_in_order_and_inside_the_text(text):
    (words,) = load_tokenizer("en", Moses())([text]).tolist()
    spans = character_spans(words, text)
    assert len(spans) == len(words)
    assert all(0 <= span.start <= span.stop <= len(text) for span in spans)
    assert [span.stop for span in spans] == sorted(span.stop for span in spans)


@pytest.mark.parametrize("code", ["en", "fr", "ar", "hi", "zh", "my"])
def test_words_are_found_again_in_real_text(data, code):
    lines = read_lines(data / f"ntrex/newstest2019.{code}.gz")[:300]
    lines.append(" ".join(lines[:100]))
    tokenize = load_tokenizer(code, TOKENIZERS["jieba" if code == "zh" else "moses"]())
    for line, words in zip(lines, tokenize(lines).tolist(), strict=True):
        for word, span in zip(words, character_spans(words, line), strict=True):
            found = unicodedata.normalize("NFC", line[span.start : span.stop])
            assert not word.isalpha() or found.replace("\u200b", "") == unescaped(word)


def sources(batches):
    return [tuple(i for i in row if i != 1) for batch in batches for row in batch.source.tolist()]


def test_one_pass_has_each_row_once_however_many_workers_share_it(shards):
    opened = package.Shards(shards.folder)
    batches = package.Batches(opened, "train", ["en-de", "tr"], batch_tokens=500, endless=False)
    rows = [row.source for pair in ("en-de", "tr") for row in opened.rows(pairs=pair)]
    wanted = sorted((opened.special_ids[f"[{s.language}]"], *s.ids, 2) for s in rows)
    loader = torch.utils.data.DataLoader(batches, batch_size=None, num_workers=2)
    assert sorted(sources(batches)) == sorted(sources(loader)) == wanted
    assert len(sources(package.Batches(opened, "valid"))) == 2 * len(opened.rows("valid"))


def test_ranks_share_one_endless_order(shards, monkeypatch):
    opened = package.Shards(shards.folder)
    whole = list(islice(package.Batches(opened), 80))
    assert all(max(batch.source.numel(), batch.target.numel()) <= 4096 for batch in whole)
    (batches := package.Batches(shards.folder)).set_epoch(1)
    assert sources(islice(batches, 3)) != sources(whole[:3])
    for name, value in {"is_initialized": True, "get_rank": 1, "get_world_size": 2}.items():
        monkeypatch.setattr(torch.distributed, name, lambda value=value: value)
    assert sources(islice(package.Batches(opened), 40)) == sources(whole[1::2])


@pytest.mark.parametrize("endless", [True, False])
def test_each_line_of_a_batch_leads_to_its_row(shards, endless):
    opened = package.Shards(shards.folder)
    batches = package.Batches(opened, batch_tokens=200, endless=endless)
    for batch in islice(batches, 0, 200, 20):
        rows = batches.rows(batch)
        for row, source, target in zip(rows, batch.source, batch.target, strict=True):
            for sentence, ids in ((row.source, source), (row.target or row.source, target)):
                tag = opened.special_ids[f"[{sentence.language}]"]
                assert ids[ids != 1].tolist() == [tag, *sentence.ids, 2]


@pytest.mark.parametrize("endless", [True, False])
def test_a_worker_builds_only_its_own_batches(shards, monkeypatch, endless):
    found, take = [], Examples.take
    for number in range(2):
        worker, built = SimpleNamespace(id=number, num_workers=2), []
        monkeypatch.setattr("cemat.shards.batches.get_worker_info", lambda own=worker: own)
        monkeypatch.setattr(
            Examples, "take", lambda self, rows, built=built: built.append(rows) or take(self, rows)
        )
        batches = package.Batches(shards.folder, pairs="en-de", batch_tokens=200, endless=endless)
        found.append(sources(islice(batches, 20)))
        assert 20 <= len(built) < 25
    assert found[0] != found[1]


def test_noise_is_seeded_fresh_and_labelled_with_the_clean_ids(shards):
    opened = package.Shards(shards.folder)
    batch, noise = next(iter(package.Batches(opened))), package.Noise(opened, seed=3)
    first, second, again = noise(batch), noise(batch), package.Noise(opened, seed=3)(batch)
    assert all(map(torch.equal, astuple(first), astuple(again)))
    assert not torch.equal(first.target, second.target)
    labelled = first.target_labels != -100
    assert 0.3 < labelled.sum() / (batch.target != 1).sum() < 0.5
    assert torch.equal(first.target_labels.where(labelled, first.target), batch.target)
    assert "<mask>" in "".join(opened.words(first.target[0]))
    assert opened.words(torch.tensor([-100, 1, 2])) == []
    with pytest.raises(package.CematError, match="one row"):
        opened.words(first.target)
    with pytest.raises(package.CematError, match="same shards"):
        package.Noise(Path(__file__).parents[1] / "released/shards-2")(batch)
    assert first.source_labels.shape == first.source.shape
    with pytest.raises(package.CematError, match="switch_bilingual"):
        package.Noise(opened, switch_bilingal=0.2)
