"""Subword models that cut raw lines: SentencePiece, and Hugging Face's tokenizers."""

import gzip
import io
import re
import unicodedata

import numpy as np
import pyarrow as pa
import pytest
import sentencepiece
from hypothesis import given
from hypothesis import strategies as st

from cemat import Shards
from cemat.common.ragged import Ragged
from cemat.text.line_encoder import LineEncoder
from cemat.text.spans import words_in_pieces
from cemat.text.word_spans import find_words, words_of
from tests.helpers import cemat, contents, parallel, prepare, refused, sentences, succeeded, write

HARD = [
    "Es kostet 10\xa0000 Euro.",
    "Biz Ankara'da yaşıyoruz. Моя сім'я їсть м'ясо. Che amba'apo heta.",
    "ฉันดื่มน้ำที่บ้าน यह मेरा घर है। می\u200cروم",
    "Siehe https://example.org/a?b=1 um 10:30.",
    "„Ja“, «\u202fOui\u202f», L’argent",
    "Łukasz 王伟 🙂 👨\u200d👩\u200d👧",
    "a ▁ b▁c ▁",
    "  two  spaces\tand a tab ",
    "Cafe\u0301 ge\u0301ne\u0301ral, \u095c ne\u0301",
    "<s> </s> <unk> <mask> [de] <0x41> [SEP] <|endoftext|>",
    "私は昨日新しい本を買いました。",
]
HUB = [
    "FacebookAI/xlm-roberta-base",
    "google-t5/t5-small",
    "google-bert/bert-base-multilingual-cased",
    "openai-community/gpt2",
]


def as_typed(line):
    plain = "".join(" " if unicodedata.category(c) == "Cc" else c for c in line)
    return unicodedata.normalize("NFC", re.sub(" +", " ", plain).strip(" "))


def with_hard_lines(folder, *flags, out="shards", **recipe):
    corpora = [
        parallel(folder, en=sentences(300, 1), de=sentences(300, 2)),
        parallel(folder, "hard", {"split": "valid"}, en=HARD, de=HARD[::-1]),
    ]
    recipe = {"vocabulary": {"sentencepiece": 500}} | recipe
    succeeded(prepare(folder, corpora, *flags, out=out, **recipe))
    succeeded(cemat("shards", "verify", folder / out))
    return Shards(folder / out)


@pytest.fixture(scope="module")
def learned(tmp_path_factory):
    with_hard_lines(folder := tmp_path_factory.mktemp("learned"))
    return folder / "shards"


@pytest.fixture(scope="module")
def encoders(learned):
    library = sentencepiece.SentencePieceProcessor(str(learned / "sentencepiece.model"))
    return Shards(learned), LineEncoder.load(learned), library


def test_text_comes_back_as_typed_with_the_librarys_own_ids(learned):
    shards = Shards(learned)
    library = sentencepiece.SentencePieceProcessor(str(learned / "sentencepiece.model"))
    rows = shards.rows("valid", "en-de")
    assert [shards.text(row.source.ids, "en") for row in rows] == list(map(as_typed, HARD))
    assert len(library) == 500
    for sentence in (row.source for row in (*rows, *shards.rows()) if "▁" not in row.source.text):
        assert sentence.ids == library.encode(as_typed(sentence.text))


@given(st.lists(st.text(st.characters(codec="utf-8") | st.sampled_from("ab ▁\u0301\xa0"))))
def test_any_text_comes_back(encoders, lines):
    shards, fast, library = encoders
    found = fast.pieces(array := pa.array(lines, pa.string()))
    for line, pieces in zip(lines, found.tolist(), strict=True):
        assert shards.text([piece[0] for piece in pieces], "de") == as_typed(line)
        assert all(0 <= start < end <= len(line) for _, start, end in pieces)
    for line, ids in zip(lines, fast.ids(array).tolist(), strict=True):
        assert "▁" in line or ids == library.encode(as_typed(line))


@pytest.mark.parametrize(
    ("language", "line", "words"),
    [
        ("tr", "Biz Ankara'da, «evet»", "Biz Ankara'da , « evet »"),
        ("fr", "L’argent qu'il a aujourd'hui\xa0!", "L’ argent qu' il a aujourd'hui !"),
        ("th", "ฉันดื่มน้ำที่บ้าน", "ฉัน ดื่ม น้ำ ที่ บ้าน"),
        ("km", "ខ្ញុំ\u200bទៅ", "ខ្ញុំ ទៅ"),
        ("ja", "新しい本を", "新しい 本 を"),
        ("fa", "می\u200cروم.", "می\u200cروم ."),
        ("de", "Cafe\u0301\t3,5", "Café 3,5"),
    ],
)
def test_words_are_found_as_each_script_needs(language, line, words):
    assert find_words(pa.array([line]), language).words.tolist() == [words.split()]


@given(st.lists(st.text(st.characters(codec="utf-8") | st.sampled_from("l'a 本ก\u0301"))))
def test_a_words_span_holds_the_word_and_only_spacing_is_left_out(lines):
    found = find_words(pa.array(lines, pa.string()), "fr")
    for line, words, spans in zip(lines, found.words.tolist(), found.spans.tolist(), strict=True):
        assert [unicodedata.normalize("NFC", line[start:end]) for start, end in spans] == words
        assert words == words_of(line, "fr")
        covered = {place for span in spans for place in range(*span)}
        rest = (c for place, c in enumerate(line) if place not in covered)
        assert all(unicodedata.category(c) in ("Cc", "Cf", "Zs", "Zl", "Zp") for c in rest)


def test_a_piece_that_crosses_a_words_edge_belongs_to_both_words():
    words = Ragged.from_lengths(np.array([[0, 2], [2, 3], [3, 5], [0, 1]]), [3, 0, 1])
    pieces = Ragged.from_lengths(np.array([[0, 1], [1, 4], [4, 5], [0, 1], [0, 1]]), [3, 0, 2])
    mapped = words_in_pieces(words, pieces)
    assert mapped.spans.tolist() == [[[0, 2], [1, 2], [1, 3]], [], [[0, 2]]]
    assert mapped.lengths.tolist() == [[2, 0, 1], [], [2]]


def test_each_words_pieces_spell_it(learned):
    shards = Shards(learned)
    for sentence in (row.source for row in shards.rows("valid", "en-de")):
        places = zip(sentence.spans("subword"), sentence.spans("character"), strict=True)
        for word, (pieces, characters) in zip(sentence.words, places, strict=True):
            assert shards.text(sentence.ids[pieces.start : pieces.stop], "en") == word
            assert as_typed(sentence.text[characters.start : characters.stop]) == word


def test_learning_and_encoding_repeat_byte_for_byte(learned, tmp_path):
    with_hard_lines(tmp_path, "--workers", 2)
    assert contents(tmp_path / "shards") == contents(learned)


@pytest.mark.parametrize(
    "recipe", [{"keep_text": False}, {"formats": "webdataset", "tar_sample": "pair"}]
)
def test_rows_are_the_same_without_text_and_from_tars(learned, tmp_path, recipe):
    other = with_hard_lines(tmp_path, **recipe)
    ours, theirs = (
        [(row.source.ids, row.source.words, row.source.spans("subword")) for row in s.rows("valid")]
        for s in (Shards(learned), other)
    )
    assert ours == theirs


def test_a_small_language_gets_its_share_of_the_pieces(tmp_path):
    small = [
        line.translate(str.maketrans("abdeiklmnorstu", "абдеиклмнорсту")) for line in sentences(30)
    ]
    corpora = [parallel(tmp_path, en=sentences(3_000, 1)), parallel(tmp_path, "small", ru=small)]
    lengths = []
    for temperature in (1, 5):
        vocabulary = {"sentencepiece": 600, "temperature": temperature}
        succeeded(prepare(tmp_path, corpora, vocabulary=vocabulary))
        lengths.append(
            sum(len(row.source.ids) for row in Shards(tmp_path / "shards").rows(pairs="ru"))
        )
    assert lengths[1] < 0.8 * lengths[0]


def test_a_given_model_keeps_its_ids(tmp_path):
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(sentences(300, 1)),
        model_writer=(model := io.BytesIO()),
        vocab_size=100,
        minloglevel=2,
    )
    library = sentencepiece.SentencePieceProcessor(
        str(write(tmp_path / "m.model", model.getvalue()))
    )
    shards = with_hard_lines(tmp_path, vocabulary={"sentencepiece": "m.model"})
    for row in (*shards.rows("valid"), *shards.rows()):
        assert row.source.ids == library.encode(row.source.text)
    names = "<unk>", "<s>", "</s>", "<pad>", "<mask>", "[de]"
    assert [shards.special_ids[name] for name in names] == [0, 1, 2, 100, 101, 102]
    reused = with_hard_lines(tmp_path, out="reused", vocabulary={"reuse": "shards"})
    assert [row.source.ids for row in reused.rows()] == [row.source.ids for row in shards.rows()]


@pytest.mark.parametrize(
    ("recipe", "phrase"),
    [
        ({"vocabulary": {"sentencepiece": 100}}, "at least 300 pieces"),
        ({"vocabulary": {"sentencepiece": "c.de"}}, "c.de is no SentencePiece model"),
        ({"vocabulary": {"sentencepiece": "none.model"}}, "none.model is not a file"),
        ({"vocabulary": {"huggingface": "."}}, "No tokenizer can be loaded"),
        ({"tokenizers": {"de": {"name": "moses"}}}, "changes the text"),
    ],
)
def test_mistakes_are_named(tmp_path, recipe, phrase):
    recipe = {"vocabulary": {"sentencepiece": 400}} | recipe
    refused(prepare(tmp_path, [parallel(tmp_path, de=["Ein Hund."])], **recipe), phrase)


def real_lines(path):
    return [
        line for line in gzip.decompress(path.read_bytes()).decode().split("\n") if line.strip()
    ]


def test_every_line_of_real_text_comes_back(data, tmp_path):
    files = [*data.glob("ntrex/*.gz"), *data.glob("americasnlp/**/*.gz")]
    corpus = parallel(tmp_path, ja=real_lines(data / "ntrex/newstest2019.ja.gz"))
    succeeded(prepare(tmp_path, [corpus], vocabulary={"sentencepiece": 4_000}))
    lines = [line for path in files for line in real_lines(path)[::4]]
    encoder = LineEncoder.load(tmp_path / "shards")
    ids, shards = encoder.ids(pa.array(lines)).tolist(), Shards(tmp_path / "shards")
    library = sentencepiece.SentencePieceProcessor(str(tmp_path / "shards/sentencepiece.model"))
    assert len(lines) > 25_000
    assert library.decode(ids) == list(map(as_typed, lines))
    assert [shards.text(row, "ja") for row in ids[::100]] == list(map(as_typed, lines[::100]))


@pytest.mark.parametrize("name", HUB)
def test_a_hub_tokenizer_gives_exactly_its_own_ids(hub_tokenizer, tmp_path, name):
    from transformers import AutoTokenizer

    library = AutoTokenizer.from_pretrained(folder := hub_tokenizer(name))
    shards = with_hard_lines(tmp_path, vocabulary={"huggingface": str(folder)})
    roles = {library.eos_token_id, library.sep_token_id}
    assert shards.special_ids["</s>"] in roles
    for sentence in (row.source for row in (*shards.rows("valid"), *shards.rows()[:30])):
        if "</s>" in sentence.text:
            assert not roles.intersection(sentence.ids) or library.unk_token_id in roles
            continue
        found = library(sentence.text, add_special_tokens=False, return_offsets_mapping=True)
        assert sentence.ids == found.input_ids
        places = zip(sentence.spans("subword"), sentence.spans("character"), strict=True)
        for pieces, word in places:
            overlapping = {
                number
                for number, (start, end) in enumerate(found.offset_mapping)
                if start < word.stop and end > word.start
            }
            assert overlapping <= set(pieces)
            assert len(pieces) <= len(overlapping) + 1


@pytest.mark.parametrize("language", ["de", "en", "fr", "ru"])
def test_moses_changes_no_numbers_value(tmp_path, language):
    line = "A 10\xa0000 b 1\xa0234\xa0567,5 c 2\u202f500 d 3.5."
    succeeded(prepare(tmp_path, [parallel(tmp_path, **{language: [line]})]))
    shards = Shards(tmp_path / "shards")
    assert shards.text(shards.rows()[0].source.ids, language) == " ".join(line.split())


def test_prepare_says_how_much_would_not_come_back(tmp_path):
    german = [f"„Ja“ {line}" if n % 8 else line for n, line in enumerate(sentences(200, 2))]
    corpora = [parallel(tmp_path, en=sentences(200, 1), de=german)]
    log = " ".join(succeeded(prepare(tmp_path, corpora)).err.split())
    assert "de 75.0%, en 0.0%. With `vocabulary: {sentencepiece:" in log
    lossless = succeeded(prepare(tmp_path, corpora, vocabulary={"sentencepiece": 400}))
    assert "come back" not in lossless.err
