"""The fast paths that judge web text, each against a plain reference."""

import gzip
import tracemalloc
from functools import cache

import numpy as np
import pytest
import regex
from hypothesis import example, given, settings
from hypothesis import strategies as st
from py3langid.langid import MODEL_FILE, LanguageIdentifier

from cemat.pipeline.inputs import warc, web_text
from cemat.pipeline.inputs.web_text import page_sentences, sentences_by_page
from cemat.text import language_id
from cemat.text.language_id import identify
from cemat.text.languages import canonical_code
from tests.helpers import column, stats, succeeded, write
from tests.pipeline.test_crawl import CHINESE, ENGLISH, GERMAN, crawl, wet

SERBIAN = ["Деца су се цело поподне играла у башти.", "Deca su se celo popodne igrala u bašti."]


@cache
def library():
    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


def assert_as_the_library(texts):
    for text, guess in zip(texts, identify(texts), strict=True):
        expected = {canonical_code(code): p for code, p in library().rank(text[:400])}
        top = max(expected.values())
        assert guess.probability == pytest.approx(top, rel=1e-3)
        assert expected[guess.language] == pytest.approx(top, rel=1e-3)
        clear = {code: p for code, p in expected.items() if abs(20 * p / top - 1) > 1e-3}
        assert [code for code, p in clear.items() if guess.could_be(code) != (20 * p > top)] == []


def made_of(*pieces):
    return st.lists(st.sampled_from(pieces), max_size=6).map("".join)


@given(st.lists(st.text() | st.sampled_from([*GERMAN, *CHINESE, *SERBIAN]), max_size=8))
@example(["", "\0", ENGLISH.upper(), "Mu\u0308ller", "\ud800", ENGLISH * 9 + GERMAN[0] * 99, ""])
@example(SERBIAN * 300)
def test_guesses_are_those_of_py3langid(texts):
    assert_as_the_library(texts)


def test_guesses_on_real_text_are_those_of_py3langid(data):
    for path in sorted((data / "ntrex").glob("*.gz")):
        assert_as_the_library(gzip.decompress(path.read_bytes()).decode().split("\n")[:60])


def test_no_feature_of_the_model_is_longer_than_our_walk_or_holds_the_separator():
    model = library()
    moves, rows = np.asarray(model.tk_nextmove).reshape(-1, 256), np.asarray(model.tk_row)
    reached = np.arange(len(rows)) == 0
    for _ in range(language_id._LONGEST_FEATURE):
        reached[moves[rows[reached]]] = True
    assert reached.all()
    assert not moves[:, ord(language_id._SEPARATOR)].any()
    assert model.tk_output[0] < 0


def test_a_guess_does_not_depend_on_the_rest_of_its_batch():
    texts = [*GERMAN, "", *CHINESE, *SERBIAN, "Ja", "hr"]
    assert list(identify(texts)) == [next(identify([text])) for text in texts]


def test_any_text_could_be_in_a_language_that_the_model_lacks():
    assert next(identify([ENGLISH])).could_be("qaa")


def test_identifying_many_texts_takes_the_memory_of_one_batch():
    next(identify([ENGLISH]))
    tracemalloc.start()
    try:
        assert sum(1 for _ in identify([ENGLISH * 20] * 5_000)) == 5_000
        assert tracemalloc.get_traced_memory()[1] < 2**23
    finally:
        tracemalloc.stop()


PLAIN_JUNK = regex.compile(
    r"[|{}<>\\^_=\ufffd\p{Co}\p{Cc}]|://|www\.|\w@\w|&#?\w+;|\[/?[a-z]+\]|[ÃÂÐÑ][\x80-\xbf]|â€"
    r"|(\D)\1{4}|[\p{So}--[°№™®]]| › | \.\.\. \d|\p{Ll}{2}[.:]\p{Lu}\p{Ll}| \[[^\]]*\]$",
    regex.V1,
)


@settings(max_examples=1_000)
@given(
    made_of(*"aя1 .:@_]›°★©Ã", "Ab", "Яя", "www", "//", "&#", "a;", " [", "[/", " ...", "â€", "aaa")
)
def test_debris_is_what_a_plain_pattern_finds(text):
    sentence = ENGLISH * 2 + text
    assert web_text.junk(sentence, "en") == bool(PLAIN_JUNK.search(sentence))


@pytest.mark.parametrize(
    ("sentence", "expected"),
    [
        ("COPYRIGHT 2020 by the council.", True),
        ("Noncopyright 2020 works are free.", False),
        ("Log in to reply.", True),
        ("They put a blog in to the list.", False),
        ("Cookies help this Site work.", True),
    ],
)
def test_stock_phrases_are_whole_words_in_any_case(sentence, expected):
    assert web_text.boilerplate(sentence, "en") == expected


def test_the_shortcuts_hold_for_every_character():
    characters = "".join(map(chr, range(0x110000)))
    unspaced = "".join(web_text._UNSPACED.findall(characters))
    assert web_text._MAYBE_UNSPACED.sub("", unspaced) == ""
    assert [c for c in characters if c.isspace() and c.isprintable()] == [" "]
    for c in characters[:128]:
        assert web_text.is_prose(f"Some words{c}") == web_text.is_prose(f"Söme words{c}")


@given(made_of("a", " ", "  ", "\n", "\r", "\t", "\xa0", "\u3000", "\u200b"))
def test_lines_have_single_spaces(text):
    expected = [" ".join(line.split()) for line in text.split("\n") if line.split()]
    assert [found.text for found in page_sentences(text, ["en"])] == expected


@given(st.lists(made_of(*GERMAN, *CHINESE, ENGLISH, "Hotel Berlin. ", "Menu", " ", "\n")))
def test_a_page_does_not_depend_on_the_rest_of_its_batch(texts):
    together = list(sentences_by_page(texts, ["de", "zh"]))
    assert list(map(list, together)) == [list(page_sentences(t, ["de", "zh"])) for t in texts]


def test_pages_keep_their_numbers_across_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(warc, "_BATCH_PAGES", 2)
    urls = [f"http://{host}.example/" for host in ("a", "spam", "b", "spam", "c")]
    write(tmp_path / "a.gz", wet(*zip(urls, GERMAN, strict=True)))
    write(tmp_path / "block.txt", ["spam.example"])
    succeeded(crawl(tmp_path, blocklist="block.txt"))
    assert column(tmp_path / "shards", "src_text") == GERMAN[::2]
    assert column(tmp_path / "shards", "document") == [0, 2, 4]
    assert stats(tmp_path / "shards")["dropped"] == {"blocked_domain": 2}
