"""The aligner's kinds of evidence, one at a time."""

import tracemalloc

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cemat.common.ragged import Ragged
from cemat.dictionaries.align import align_words
from cemat.dictionaries.candidates import EntryIndex
from cemat.dictionaries.forms import Text, hashes, word_traits
from cemat.dictionaries.matching import find_in_rows
from cemat.dictionaries.muse import parse_dictionary
from cemat.dictionaries.word_pairs import WordPairs
from cemat.schemas.rows import Origin
from cemat.text.words import Words


def align(language, entries, english, other):
    lists = [parse_dictionary(["zebra zebra", *entries], "list", ("en", language))]
    known = EntryIndex.of(WordPairs(lists, lambda _, words: words).entries("en", language))
    sides = []
    for code, lines in (("en", english), (language, other)):
        words = Words.from_lists([line.split() for line in lines])
        sides.append(Text(code, words.lines, word_traits(words.distinct, code)))
    return align_words(*sides, known).tolist()


def linked(language, entries, english, other):
    (links,) = align(language, entries, [english], [other])
    return [
        f"{' '.join(english.split()[i:k])}={' '.join(other.split()[j:m])} {Origin(o).name.lower()}"
        for i, k, j, m, o in links
    ]


@pytest.mark.parametrize(
    ("language", "entries", "english", "other", "links"),
    [
        ("de", ["dog hund"], "a DOG", "ein Hund", ["DOG=Hund dictionary"]),
        ("de", ["house haus"], "two houses", "zwei Häusern", ["houses=Häusern stem"]),
        ("ru", ["book книга"], "of books", "из книгами", ["books=книгами stem"]),
        ("kk", ["teacher мұғалім"], "teachers", "мұғалімдер", ["teachers=мұғалімдер stem"]),
        ("ro", ["country ţară"], "country", "Țară", ["country=Țară dictionary"]),
        ("ro", ["country țară"], "country", "tara", ["country=tara stem"]),
        ("tr", ["light ışık"], "light", "IŞIK", ["light=IŞIK dictionary"]),
        ("ar", ["book كتاب"], "book", "كِتَاب", ["book=كِتَاب stem"]),
        ("vi", ["ghost ma"], "ghost", "mà", []),
        ("zh", ["country 國家"], "country", "国家", ["country=国家 dictionary"]),
        ("zh", ["student 学生"], "students", "学生们", ["students=学生们 stem"]),
        ("ja", ["eat 食べる"], "eat", "パン を 食べ", ["eat=食べ stem"]),
        (
            "ja",
            ["researcher 研究者"],
            "researcher",
            "研究 者 が",
            ["researcher=研究 者 dictionary"],
        ),
        ("vi", ["ice\tnước đá"], "ice", "có nước đá", ["ice=nước đá dictionary"]),
        ("de", ["ice cream\teis"], "an ice cream", "ein Eis", ["ice cream=Eis dictionary"]),
        (
            "fr",
            ["rainbow arc-en-ciel"],
            "rainbow",
            "arc - en - ciel",
            ["rainbow=arc - en - ciel dictionary"],
        ),
        ("fr", ["aside\tà part"], "aside", "àpart", []),
        ("fr", ["today aujourd’hui"], "today", "aujourd' hui", ["today=aujourd' hui dictionary"]),
        ("de", ["is, ist"], "is ,", "ist", []),
        ("zh", [], "Rangers", "让", []),
        ("ja", ["swim 泳ぐ"], "swim", "泳い", ["swim=泳い stem"]),
        (
            "de",
            [],
            "Obama won 2008",
            "2008 siegte Obama",
            ["Obama=Obama same_spelling", "2008=2008 same_spelling"],
        ),
        (
            "ja",
            [],
            "in 1868 .",
            "１８６８ 年 。",
            ["1868=１８６８ same_spelling", ".=。 same_spelling"],
        ),
        ("de", [], "100001 cars", "100002 Autos", []),
        ("ru", [], "to Moscow", "в Москва", ["Moscow=Москва cognate"]),
        ("de", [], "international", "Integer", []),
        ("de", ["end ende"], "the end", "am Wochenende", []),
        # A short word that is merely spelled alike counts only in its very place.
        ("fr", [], "x a y y y y", "w w w w a w", []),
    ],
)
def test_evidence(language, entries, english, other, links):
    assert linked(language, entries, english, other) == links


def test_a_repeated_word_follows_its_neighbour_and_not_the_diagonal():
    entries = ["the der", "dog hund", "cat kater"]
    english, german = "x the dog is chased by the cat x", "y y y der Kater jagt y der Hund y y y"
    (links,) = align("de", entries, [english], [german])
    assert [(i, j) for i, _, j, _, _ in links] == [(1, 7), (2, 8), (6, 3), (7, 4)]


def test_a_repeated_word_far_from_all_evidence_is_left_alone():
    assert (
        linked(
            "de", ["the der"], "x x x x the x x x x x x the x x x x", "y " * 8 + "der" + " y" * 8
        )
        == []
    )


def test_a_row_past_the_limit_gets_no_links_and_spoils_no_other():
    english = [" ".join(map(str, range(count))) for count in (1_001, *[1_000] * 5)]
    links = align("de", [], english, english)
    assert links == [[], *[[[i, i + 1, i, i + 1, Origin.SAME_SPELLING] for i in range(1_000)]] * 5]


@pytest.mark.slow
@pytest.mark.parametrize("repeats", [30, 240])
def test_rows_of_dots_take_little_memory(repeats):
    lines = ["dog " + ". , " * repeats] * (90_000 // repeats)
    tracemalloc.start()
    links = align("de", ["dog dog"], lines, lines)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 300e6
    assert len(links[-1]) == (61 if repeats == 30 else 1)


def rows_of(words):
    return st.lists(st.sampled_from(words), max_size=8).map(" ".join)


@pytest.mark.slow
@given(
    st.lists(
        st.tuples(
            rows_of(["dog", "dogs", "ice", "cream", "the", ",", "7"]),
            rows_of(["Hund", "Hunde", "Eis", "am", "Stiel", "der", ",", "7"]),
        ),
        min_size=1,
        max_size=5,
    )
)
def test_links_are_apart_and_depend_on_their_own_row_alone(pairs):
    entries = [
        "dog hund",
        "the der",
        "ice eis",
        "ice cream\teis",
        "cream\teis am stiel",
        "the\tam stiel",
    ]
    together = align("de", entries, *zip(*pairs, strict=True))
    for (english, german), links in zip(pairs, together, strict=True):
        assert [links] == align("de", entries, [english], [german])
        for side, line in ((0, english), (2, german)):
            words = [word for link in links for word in range(link[side], link[side + 1])]
            assert len(set(words)) == len(words)
            assert set(words) <= set(range(len(line.split())))


@given(st.text(), st.text())
def test_the_hash_of_two_words_in_a_row_follows_from_theirs(first, second):
    values, factors = hashes(pa.array(["", first, second, first + second])[1:])
    assert (values[:1] + factors[:1] * values[1:2])[0] == values[2]


@pytest.mark.slow
@given(st.lists(st.text(st.characters(exclude_categories=["Cc", "Cs"]), min_size=1), max_size=5))
def test_any_word_is_described_as_it_is_alone(words):
    for language in ("en", "zh", "ja", "kk"):
        alone = [word_traits(pa.array([word]), language)[0].tolist() for word in words]
        assert word_traits(pa.array(words, pa.string()), language).tolist() == alone


@given(st.lists(st.lists(st.sampled_from([0, 1, 256, 257, 70_000])), min_size=1), st.data())
def test_the_join_equals_two_loops(rows, data):
    asked = data.draw(
        st.lists(st.tuples(st.integers(0, len(rows) - 1), st.sampled_from([0, 1, 256, 512])))
    )
    among = Ragged.from_lists(rows)
    found = find_in_rows(*np.array(asked, np.int64).reshape(-1, 2).T, among)
    places = list(enumerate(zip(among.rows.tolist(), among.values.tolist(), strict=True)))
    wanted = [(k, place) for k, pair in enumerate(asked) for place, held in places if held == pair]
    assert list(zip(*found, strict=True)) == wanted
