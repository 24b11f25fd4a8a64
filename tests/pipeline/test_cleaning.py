"""Duplicates, test sentences, filters, the held-out share, and limits."""

import gzip
import random
import resource
import subprocess
import sys
import unicodedata

import numpy as np
import pytest
from sacremoses import MosesTokenizer

from cemat import Shards
from cemat.common.lines import read_lines
from cemat.pipeline.cleaning.duplicates import duplicate_indices
from cemat.pipeline.cleaning.filters.filter import Filter
from cemat.pipeline.cleaning.filters.registry import FILTERS
from cemat.pipeline.cleaning.filters.wrong_language import WrongLanguage
from cemat.pipeline.work import shuffle
from tests.helpers import (
    cemat,
    column,
    exported,
    parallel,
    prepare,
    refused,
    sentences,
    stats,
    succeeded,
    write,
    write_yaml,
)

NO_RATIO = {"max_ratio": None}


@pytest.mark.parametrize("bundle_bytes", [500, 2**25])
def test_the_first_of_equal_rows_is_kept_across_shards_and_corpora(
    tmp_path, monkeypatch, bundle_bytes
):
    monkeypatch.setattr(shuffle, "BUNDLE_BYTES", bundle_bytes)
    rng, english, german = random.Random(1), sentences(12, 1), sentences(12, 2)
    rows = [(rng.choice(english), rng.choice(german)) for _ in range(300)]
    corpora = [
        parallel(
            tmp_path,
            name,
            **dict(zip(("en", "de"), map(list, zip(*part, strict=True)), strict=True)),
        )
        for name, part in (("z", rows[:100]), ("a", rows[100:]))
    ]
    corpora.append(parallel(tmp_path, "m", en=english))
    succeeded(prepare(tmp_path, corpora, shard_lines=70))
    text = exported(tmp_path / "shards")
    kept = list(zip(text["train.de-en.en"], text["train.de-en.de"], strict=True))
    assert (kept, text["train.en"]) == (list(dict.fromkeys(rows)), english)
    assert stats(tmp_path / "shards")["dropped"] == {"duplicate": 300 - len(kept)}


def test_rows_are_equal_after_normalization_and_not_otherwise(tmp_path):
    line = 'Süß "so" 1 23'
    same = [
        f" {line}\t",
        unicodedata.normalize("NFD", line),
        "Süß „so“  1\xa023".replace("\xa0", "\u2009"),
    ]
    other = [line.lower(), line.replace("1 23", "12 3"), f"{line}."]
    succeeded(prepare(tmp_path, [parallel(tmp_path, de=[line, *same, *other])]))
    assert column(tmp_path / "shards", "src_text") == [line, *other]


def test_hashes_that_agree_in_one_half_are_told_apart():
    hashes = np.random.default_rng(1).integers(0, 6, (200, 2)).astype(np.uint64)
    rows = list(map(tuple, hashes.tolist()))
    assert sorted(duplicate_indices(hashes)) == [i for i, row in enumerate(rows) if row in rows[:i]]


def test_valid_and_test_sentences_leave_all_training_data(tmp_path):
    english, german = "It's a well-known test.", "Das ist ein Test."
    corpora = [
        parallel(
            tmp_path,
            en=[english, german, "Kept.", "x"],
            de=["Eins zwei.", english, "Bleibt.", german],
        ),
        parallel(tmp_path, "fr", en=["It’s a  well-known test ."], fr=["Un test."]),
        parallel(
            tmp_path, "tok", {"stage": "tokenized"}, en=["It &apos;s a well @-@ known test ."]
        ),
        parallel(tmp_path, "zh", zh=["这 是 测试 。", "这是别的。"]),
        parallel(
            tmp_path, "t", {"split": "test"}, en=[english, "", english], de=[german, "-", german]
        ),
        parallel(tmp_path, "v", {"split": "valid"}, zh=["这是测试。"], en=[english]),
    ]
    succeeded(prepare(tmp_path, corpora, cleaning=NO_RATIO))
    assert column(tmp_path / "shards", "src_text") == ["Bleibt.", "这是别的。"]
    assert stats(tmp_path / "shards")["dropped"] == {"valid_or_test": 6}
    assert len(column(tmp_path / "shards", "line", "test/*")) == 3


@pytest.mark.slow
def test_filters_are_opt_in_and_leave_samples_to_look_at(tmp_path):
    english = "The government has announced new rules for all schools in the country."
    russian = [
        "Правительство объявило о новых правилах для всех школ страны.",
        english.upper(),
        "Die Regierung hat neue Regeln für alle Schulen angekündigt.",
        "Уряд оголосив нові правила для всіх шкіл країни, які почнуть діяти восени.",
        "Компания Microsoft Corporation выпустила Windows.",
    ]
    corpora = [parallel(tmp_path, en=[english] * 5, ru=russian)]
    succeeded(prepare(tmp_path, corpora, cleaning=NO_RATIO))
    assert stats(tmp_path / "shards")["dropped"] == {}
    chosen = {"filters": ["copy", "wrong_script", "wrong_language"]}
    succeeded(prepare(tmp_path, corpora, cleaning=NO_RATIO | chosen))
    assert column(tmp_path / "shards", "line") == [1, 5]
    assert stats(tmp_path / "shards")["dropped"] == dict.fromkeys(chosen["filters"], 1)
    shown = succeeded(cemat("shards", "dropped", tmp_path / "shards", "--reason", "wrong_script"))
    assert shown.out == f"c (en-ru), wrong_script: c.en:3\n    {english}\n    {russian[2]}\n"
    refused(prepare(tmp_path, corpora, cleaning={"filters": ["cpy"]}), "Did you mean 'copy'")


def test_the_filters_spare_true_translations_in_every_script(data):
    files = {path.name.split(".")[1]: path for path in (data / "ntrex").iterdir()}
    lines = {code: list(read_lines(path))[:100] for code, path in files.items()}
    for code in sorted(set(lines) - {"en"}):
        rows = list(zip(lines["en"], lines[code], strict=True))
        for name, rule in ((n, rule) for n, rule in FILTERS.items() if issubclass(rule, Filter)):
            assert sum(rule().drops(row, ("en", code)) for row in rows) <= 2, (code, name)
        assert sum(WrongLanguage().drops(row, (code, "en")) for row in rows) >= 97, code


def test_a_held_out_share_becomes_a_valid_set_that_training_lacks(tmp_path):
    english = sentences(1_000, 1)
    corpora = [
        parallel(tmp_path, settings={"held_out": 0.1}, en=english * 2, de=sentences(1_000, 2) * 2),
        parallel(tmp_path, "m", en=english),
    ]
    succeeded(prepare(tmp_path, corpora, shard_lines=300))
    text, ledger = exported(tmp_path / "shards"), stats(tmp_path / "shards")
    held = text["valid.de-en.en"]
    assert 70 < len(held) < 130
    assert sorted(held + text["train.de-en.en"]) == sorted(english)
    assert text["train.en"] == text["train.de-en.en"]
    assert ledger["read"] == 3_000
    assert [c["name"] for c in ledger["corpora"]] == ["c", "c-held-out", "m"]


@pytest.mark.parametrize("language", ["en", "zh"])
def test_a_huge_word_or_line_is_dropped_and_counted(tmp_path, language):
    lines = ["a b", "x" * 100_000, "a " * 500_001, "y" * 10_000 + " z", "b c"]
    result = succeeded(prepare(tmp_path, [parallel(tmp_path, **{language: lines})]))
    assert f"c.{language}:3" in result.err
    assert column(tmp_path / "shards", "line") == [1, 4, 5]
    assert stats(tmp_path / "shards")["dropped"] == {"long_line": 1, "long_word": 1}


@pytest.mark.parametrize("limit", ["word_characters", "line_characters"])
def test_a_test_set_past_a_limit_is_refused(tmp_path, limit):
    test = parallel(tmp_path, "t", {"split": "test"}, de=["a" * 20, "a" * 21])
    refused(
        prepare(tmp_path, [parallel(tmp_path, de=["a"]), test], limits={limit: 20}), "t.de:2", limit
    )


def under_a_memory_cap(folder, files):
    """Run the command with 1 GB for its data, which is less than the input needs whole."""
    recipe = write_yaml(folder / "r.yaml", {"corpora": [{"name": "c", "parallel": files}]})
    command = [sys.executable, "-m", "cemat", "prepare", recipe, "--out", folder / "shards"]
    return subprocess.run(
        [*command, "--workers", "1"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (10**9, 10**9)),
        capture_output=True,
        text=True,
        check=False,
    )


@pytest.mark.slow
def test_a_line_of_a_gigabyte_is_skipped_in_little_memory(tmp_path):
    with (tmp_path / "de").open("wb") as file:
        file.write(b"eins\nlang")
        file.seek(2**30)
        file.write(b"\ndrei\n")
    write(tmp_path / "en", ["one", "two", "three"])
    done = under_a_memory_cap(tmp_path, {"de": "de", "en": "en"})
    assert done.returncode == 0, done.stderr
    assert column(tmp_path / "shards", "tgt_text") == ["one", "three"]
    assert stats(tmp_path / "shards")["dropped"] == {"long_line": 1}


@pytest.mark.slow
def test_a_gzip_bomb_is_refused_in_little_memory(tmp_path):
    write(tmp_path / "de.gz", gzip.compress(b"a" * 2**24) * 1_000)
    write(tmp_path / "en", ["one"])
    done = under_a_memory_cap(tmp_path, {"de": "de.gz", "en": "en"})
    assert done.returncode == 1
    assert "de.gz: unpacks to over 200 times its size" in done.stderr


def test_real_test_sentences_are_found_after_plain_moses(data, tmp_path):
    lines, moses = read_lines(data / "wmt/dev.en-de.de.gz"), MosesTokenizer("de")
    tokenized = [moses.tokenize(line, return_str=True) for line in lines]
    corpora = [
        parallel(tmp_path, settings={"stage": "tokenized"}, de=[*tokenized, "Bleibt"]),
        parallel(tmp_path, "t", {"split": "test"}, de=lines),
    ]
    succeeded(prepare(tmp_path, corpora))
    assert column(tmp_path / "shards", "src_text") == ["Bleibt"]


def test_an_overlong_test_row_gets_no_links(tmp_path):
    write(tmp_path / "muse/en-de.txt", ["dog hund"])
    test = parallel(
        tmp_path, "t", {"split": "test"}, en=["dog " * 20_000, "dog"], de=["Hund " * 20_000, "Hund"]
    )
    succeeded(prepare(tmp_path, [parallel(tmp_path, de=["a"]), test], dictionaries="muse"))
    assert list(map(len, column(tmp_path / "shards", "links", "test/*"))) == [0, 1]


@pytest.mark.parametrize(
    ("stage", "name"), [("raw", "moses"), ("raw", "spaces"), ("tokenized", "moses")]
)
def test_diacritics_are_stripped_however_the_words_are_cut(tmp_path, stage, name):
    corpus = parallel(tmp_path, "c", {"stage": stage}, ro=["Ţară și țară"])
    tokenizers = {"ro": {"name": name, "strip_diacritics": True}}
    succeeded(prepare(tmp_path, [corpus], tokenizers=tokenizers))
    assert Shards(tmp_path / "shards").rows()[0].source.words == ["Tara", "si", "tara"]
