import io
import json
import shutil

import pytest
from subword_nmt import apply_bpe, learn_bpe

from cemat.common.lines import read_lines
from cemat.schemas.shards import ShardFolder
from cemat.schemas.vocabulary import UNK
from tests.helpers import cemat, column, exported, parallel, prepare, refused, succeeded, write
from tests.text.definition import moses_tokens

TOKENIZED = {"stage": "tokenized"}
KEEP_ALL = {"deduplicate": False, "remove_valid_and_test": False}


def test_exported_text_equals_the_libraries_run_by_hand(generated, tmp_path):
    lines = {c: list(read_lines(generated / f"corpus/train.en-de.{c}"))[:300] for c in ("en", "de")}
    test = {"en": ["Ünknown 中 & [so]-on", ""], "de": ["", "z.B. „Ja“"]}
    test = {code: [*text, "x"] for code, text in test.items()}
    corpora = [parallel(tmp_path, **lines), parallel(tmp_path, "t", {"split": "test"}, **test)]
    succeeded(prepare(tmp_path, corpora, shard_lines=70, cleaning={"max_ratio": None}))
    text, codes = exported(tmp_path / "shards"), io.StringIO()
    learn_bpe.learn_bpe(text["train.de-en.tok.en"] + text["train.de-en.tok.de"], codes, 50)
    assert (tmp_path / "shards/bpe.codes").read_text("utf-8") == codes.getvalue()
    bpe = apply_bpe.BPE(codes)
    for split, sides in (("train", lines), ("test", test)):
        for code, raw in sides.items():
            tokens = [" ".join(moses_tokens(line, code)) for line in raw]
            assert text[f"{split}.de-en.{code}"] == raw
            assert text[f"{split}.de-en.tok.{code}"] == tokens
            assert text[f"{split}.de-en.bpe.{code}"] == list(map(bpe.segment, tokens))
        assert text[f"{split}.de-en.align"] == [""] * len(raw)
    assert UNK in column(tmp_path / "shards", "tgt_ids", "test/*")[0]


def test_each_drop_is_counted_once_and_only_in_parallel_training_data(tmp_path):
    lengths = [(2, 3), (0, 9), (1, 1), (7, 6), (2, 4), (6, 4), (6, 6)]
    sides = {code: [" ".join("x" * n[i]) for n in lengths] for i, code in enumerate(("en", "de"))}
    corpora = [
        parallel(tmp_path, **sides),
        parallel(tmp_path, "v", {"split": "valid"}, **sides),
        parallel(tmp_path, "m", en=sides["en"]),
    ]
    cleaning = {"min_length": 2, "max_length": 6, "max_ratio": 1.5, **KEEP_ALL}
    assert "dropped as 'ratio'" in succeeded(prepare(tmp_path, corpora, cleaning=cleaning)).err
    stats = json.loads(cemat("shards", "stats", tmp_path / "shards", "--json").out)
    assert [corpus["dropped"] for corpus in stats["corpora"]] == [
        {"empty": 1, "too_short": 1, "too_long": 1, "ratio": 1},
        {},
        {"empty": 1},
    ]
    assert (stats["read"], stats["kept"]) == (21, 16)
    assert column(tmp_path / "shards", "line", "train/de-en") == [1, 6, 7]


def test_a_corpus_may_lose_every_row(tmp_path):
    corpora = [parallel(tmp_path, en=["a"], de=["b " * 9]), parallel(tmp_path, "m", de=["b"])]
    assert "100% of its lines" in succeeded(prepare(tmp_path, corpora)).err
    succeeded(cemat("shards", "verify", tmp_path / "shards"))


def test_text_never_becomes_a_control_token(tmp_path):
    lines = ["write <pad> or <mask> or </s> or <unk> or [de] here to@@ do @@"] * 5
    corpora = [
        parallel(tmp_path, "raw", zh=lines, en=lines),
        parallel(tmp_path, "tokenized", TOKENIZED, de=lines),
    ]
    succeeded(prepare(tmp_path, corpora, vocabulary={"merges": 200}, cleaning=KEEP_ALL))
    shards = tmp_path / "shards"
    rows = column(shards, "src_ids") + column(shards, "tgt_ids", "train/en-zh")
    vocabulary = ShardFolder(shards).vocabulary
    assert all(vocabulary.is_piece[row].all() for row in rows)
    assert ("<mask>", True) in vocabulary.piece_ids
    assert " ".join(vocabulary.words(rows[0])) == lines[0] == exported(shards)["train.tok.de"][0]


def test_reuse_keeps_ids_and_appends_new_tags(generated, shards, pretrained, tmp_path):
    sides = {code: (generated / f"corpus/test.{code}").read_bytes() for code in ("en", "de")}
    corpora = [parallel(tmp_path, settings={"split": "test"}, **sides)]
    for source in (shards.folder, pretrained):
        succeeded(prepare(tmp_path, corpora, vocabulary={"reuse": str(source)}))
        assert ShardFolder(tmp_path / "shards").manifest.vocabulary == shards.manifest.vocabulary
        ids = column(tmp_path / "shards", "src_ids", "test/*")
        assert ids == column(shards.folder, "src_ids", "test/*")
    corpora.append(parallel(tmp_path, "new", ru=["новый"]))
    result = succeeded(prepare(tmp_path, corpora, vocabulary={"reuse": "shards"}))
    assert "are <unk>" in result.err
    grown = ShardFolder(tmp_path / "shards").vocabulary
    assert grown.symbols[:-1] == shards.vocabulary.symbols
    assert (grown.mask, grown.tags["ru"]) == (shards.vocabulary.mask, len(grown) - 1)


def test_given_codes_and_symbols_keep_their_ids(tmp_path):
    write(tmp_path / "codes", ["#version: 0.2", "a b", "c d</w>"])
    write(tmp_path / "dict.txt", ["cd 9", "ab@@ 8", "madeupword0000 0"])
    given = {"codes": "codes", "symbols": "dict.txt"}
    succeeded(prepare(tmp_path, [parallel(tmp_path, de=["abcd cd z"])], vocabulary=given))
    assert column(tmp_path / "shards", "src_ids") == [[5, 4, 4, UNK]]


def test_text_can_be_left_out(tmp_path):
    succeeded(prepare(tmp_path, [parallel(tmp_path, de=["Ein Hund."])], keep_text=False))
    assert sorted(exported(tmp_path / "shards")) == ["train.bpe.de", "train.tok.de"]
    succeeded(cemat("shards", "show", tmp_path / "shards"))


def test_all_32_languages_of_real_news(data, tmp_path):
    files = {path.name.split(".")[1]: path for path in (data / "ntrex").iterdir()}
    lines = {code: list(read_lines(path))[:150] for code, path in files.items()}
    corpora = [parallel(tmp_path, c, en=lines["en"], **{c: lines[c]}) for c in lines if c != "en"]
    model = shutil.copy(data / "kytea/ja-wiki-ws.mod", tmp_path)
    recipe = {"vocabulary": {"merges": 8_000}, "dictionaries": str(data / "muse")}
    recipe["tokenizers"] = {"ja": {"name": "kytea", "model": str(model)}}
    succeeded(prepare(tmp_path, corpora, "--workers", 2, **recipe))
    succeeded(cemat("shards", "verify", tmp_path / "shards"))
    languages = json.loads(cemat("shards", "stats", tmp_path / "shards", "--json").out)["languages"]
    assert len(languages) == 32
    assert all(row["sentences"] > 100 and not row["unknown"] for row in languages.values())
    linked = {code for code, row in languages.items() if row["linked_words"]}
    assert " ".join(sorted(linked)) == "ar cs de en es fr hi ja ro ru tr vi zh"
    assert (tmp_path / "shards/kytea.ja.mod").exists()


@pytest.mark.parametrize("lines", [["a"], ["\u200b"]], ids=["no pair to merge", "no word"])
def test_the_smallest_corpora_end_cleanly(tmp_path, lines):
    result = prepare(tmp_path, [parallel(tmp_path, de=lines)])
    assert (result.code == 0) if lines == ["a"] else "hold no text" in result.err


def test_exporting_does_not_overwrite_the_users_corpus(tmp_path):
    succeeded(prepare(tmp_path, [parallel(tmp_path, "train", de=["a", "", "b"])]))
    command = "shards", "export", tmp_path / "shards", "--out", tmp_path
    refused(cemat(*command), "train.de exists", "--overwrite")
    assert (tmp_path / "train.de").read_text() == "a\n\nb\n"
    succeeded(cemat(*command, "--overwrite"))
    succeeded(cemat(*command))
