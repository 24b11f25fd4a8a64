"""The exports of shards whose subword model cuts raw lines."""

import io
import json
import unicodedata

import pyarrow.parquet as pq
import pytest
import sentencepiece
import yaml

from cemat import Shards
from cemat.schemas.vocabulary import Symbol, Vocabulary
from cemat.shards.exports.columns import symbol_names
from tests.cemat.test_exports import IN_FAIRSEQ, export, lines, subword_pairs
from tests.helpers import (
    cemat,
    consumer,
    parallel,
    prepare,
    refused,
    run,
    sentences,
    stats,
    succeeded,
    write,
)

ENGLISH = ["The doghouse, again.", "Cafe\u0301\tΩ dog", "a▁b dog", *sentences(40, 1)]
GERMAN = ["Wieder die „Hundehütte“.", "Ein Hund für 10\xa0000", "Hund a b", *sentences(40, 2)]


def prepared(folder, vocabulary, **recipe):
    corpora = [
        parallel(folder, en=ENGLISH, de=GERMAN),
        parallel(folder, "v", {"split": "valid"}, en=["one dog"], de=["Hund eins"]),
        parallel(folder, "t", {"split": "test"}, en=["x"], de=["y"]),
        parallel(folder, "m", no=sentences(3, 3)),
    ]
    write(folder / "muse/en-de.txt", ["dog hund", "doghouse hundehütte", "the die"])
    succeeded(prepare(folder, corpora, dictionaries="muse", vocabulary=vocabulary, **recipe))
    return folder / "shards"


@pytest.fixture(scope="module")
def learned(tmp_path_factory):
    return prepared(tmp_path_factory.mktemp("learned"), {"sentencepiece": 400})


@pytest.fixture(scope="module")
def given(tmp_path_factory):
    """Shards without text, whose model has `<unk>` first, no bytes and no end mark."""
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([*GERMAN, ENGLISH[0]]),
        model_writer=(model := io.BytesIO()),
        vocab_size=90,
        character_coverage=1,
        eos_id=-1,
        minloglevel=2,
    )
    write((folder := tmp_path_factory.mktemp("given")) / "m.model", model.getvalue())
    return prepared(folder, {"sentencepiece": "m.model"}, keep_text=False)


@pytest.fixture(params=["learned", "given"])
def either(request):
    return request.getfixturevalue(request.param)


def pharaoh_line(row):
    return " ".join(f"{i}-{j}" for i, j in subword_pairs(row))


def test_text_has_the_words_and_the_models_own_pieces(either, tmp_path):
    out = export(either, "text", tmp_path, "--pair", "en-de")
    assert lines(out / "train.en-de.tok.de")[0] == "Wieder die „ Hundehütte “ ."
    assert lines(out / "train.en-de.tok.en")[1] == "Café Ω dog"
    assert "1-3" in lines(out / "train.en-de.align")[0].split()
    model = sentencepiece.SentencePieceProcessor(str(either / "sentencepiece.model"))
    assert lines(out / "train.en-de.bpe.de")[0].split() == model.encode(GERMAN[0], out_type=str)
    rows = Shards(either).rows(pairs="en-de")
    assert lines(out / "train.en-de.bpe.align") == list(map(pharaoh_line, rows))


def test_tsv_has_raw_text_even_where_none_was_kept(either, tmp_path):
    found = lines(export(either, "tsv", tmp_path, "--pair", "en-de") / "train.en-de.tsv")
    assert found[0] == f"{ENGLISH[0]}\t{GERMAN[0]}"
    assert unicodedata.normalize("NFC", found[1]).startswith("Café Ω dog\t")


def test_parquet_has_the_words_once(either, tmp_path):
    table = pq.read_table(export(either, "parquet", tmp_path) / "de-en/train-00000.parquet")
    assert table.column_names.count("tgt_words") == 1
    assert table["tgt_words"][0].as_py() == ["The", "doghouse", ",", "again", "."]


@pytest.mark.parametrize("flags", [("arrow",), ("webdataset", "--sample", "pair")])
def test_a_new_set_of_shards_has_the_same_rows(either, tmp_path, flags):
    out = export(either, flags[0], tmp_path, *flags[1:])
    succeeded(cemat("shards", "verify", out))
    assert list(Shards(out).rows()) == list(Shards(either).rows())


def test_stats_and_the_report_count_the_models_own_unknown(given, tmp_path):
    shards = Shards(given)
    english = [r.source for s in ("train", "valid", "test") for r in shards.rows(s, "en-de")]
    counted = stats(given)["languages"]["en"]
    assert counted["unknown"] == sum(sentence.ids.count(0) for sentence in english) > 0
    assert counted["words"] == sum(len(sentence.words) for sentence in english)
    assert counted["subwords"] == sum(len(sentence.ids) for sentence in english)
    warnings = succeeded(cemat("shards", "report", given, "--out", tmp_path)).err
    assert "The given tokenizer hardly knows" in " ".join(warnings.split())
    assert "merges" not in warnings


def test_a_name_holds_no_space_and_special_tokens_have_the_usual_ones():
    special = [Symbol(text, "special") for text in ("[UNK]", "[SEP]")]
    pieces = [Symbol(text, "piece") for text in (" a", "\n", "</s>")]
    vocabulary = Vocabulary.of_tokenizer([*special, *pieces], [None, None, 1, 0, None], " ")
    assert symbol_names(vocabulary)[:5] == ["<unk>", "</s>", "<U+0020>a", "<U+000A>", "</s>#4"]


@pytest.mark.slow
def test_fairseq_reads_the_same_pieces_with_its_own_special_ids(given, tmp_path):
    python, out = consumer("fairseq/bin/python"), export(given, "fairseq", tmp_path)
    found = json.loads(run(python, "-c", IN_FAIRSEQ, out).stdout.splitlines()[-1])
    rows = Shards(given).rows(pairs="en-de")
    assert "<unk>" in rows[1].source.subwords
    for row, (source, _, links) in zip(rows, found["train"], strict=True):
        assert [found["symbols"][i] for i in source] == [*row.source.subwords, "</s>"]
        assert links == [n for pair in subword_pairs(row) for n in pair]


def test_marians_links_count_the_pieces_that_the_library_cuts(learned, tmp_path):
    out = export(learned, "marian", tmp_path, "--pair", "en-de")
    model = sentencepiece.SentencePieceProcessor(str(out / "vocab.spm"))
    english, german, links = (lines(out / f"train.en-de.{s}") for s in ("en", "de", "align"))
    assert english[:3] == [ENGLISH[0], "Café Ω dog", "a▁b dog"]
    pairs = [map(int, link.split("-")) for link in links[1].split()]
    for text, places, word in zip(
        (english[1], german[1]), zip(*pairs, strict=True), ("dog", "Hund"), strict=True
    ):
        assert model.decode([model.encode(text)[i] for i in sorted(set(places))]) == word
    assert Shards(learned).rows(pairs="en-de")[2].links()
    assert links[2] == ""


def test_marian_gets_pieces_if_it_cannot_use_the_model(given, learned, tmp_path):
    out = export(given, "marian", tmp_path, "--pair", "en-de")
    ids = yaml.safe_load((out / "vocab.yml").read_text("utf-8"))
    assert ids["</s>"] == Shards(given).special_ids["</s>"]
    assert [[ids[piece] for piece in line.split()] for line in lines(out / "train.en-de.en")] == [
        row.source.ids for row in Shards(given).rows(pairs="en-de")
    ]
    flags = "--format", "fairseq", "--out", out, "--pair", "no"
    refused(cemat("shards", "export", learned, *flags), "another vocabulary")


@pytest.mark.slow
def test_marian_trains_on_raw_text_and_cuts_it_as_the_shards_do(learned, tmp_path):
    marian = consumer("marian/bin/pymarian")
    out = export(learned, "marian", tmp_path, "--pair", "en-de")
    files = "--train-sets", out / "train.en-de.en", out / "train.en-de.de"
    files += "--vocabs", out / "vocab.spm", out / "vocab.spm", "--model", out / "model.npz"
    files += "--guided-alignment", out / "train.en-de.align"
    flags = (
        "--type transformer --dim-emb 16 --transformer-dim-ffn 16 --enc-depth 1 --dec-depth 1 "
        "--max-length 200 --after 1e --cpu-threads 1 --workspace 200 --disp-freq 1 --mini-batch 64"
    )
    log = run(marian, "train", *files, *flags.split()).stderr
    rows = Shards(learned).rows(pairs="en-de")
    assert "Using word alignments" in log
    assert f"Seen {len(rows)} samples" in log
    assert f"after {sum(len(row.target.ids) + 1 for row in rows):,} " in log
