"""Bibles in USFM and in eBible's layout."""

import gzip
import io
import random
from itertools import pairwise

import pytest
import usfmtc

from cemat.pipeline.inputs.usfm import Book, verses_in
from cemat.pipeline.inputs.verse_pairs import Verse, passages
from cemat.pipeline.inputs.versification import in_one_numbering
from tests.helpers import column, prepare, refused, sentences, stats, succeeded, write
from tests.pipeline.test_tables import flat

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def texts(markup):
    return [verse.text for verse in verses_in(Book(markup, 1), "b.usfm")]


def usfm(book, *verses, chapter=1):
    return [f"\\id {book} A test", f"\\c {chapter}", "\\p", *(f"\\v {verse}" for verse in verses)]


def bibles(folder, en, zu):
    for code, files in {"en": en, "zu": zu}.items():
        (folder / code).mkdir()
        for name, content in files.items():
            write(folder / code / name, content)
    return prepare(folder, [{"name": "b", "verses": {"zu": "zu/*", "en": "en/*"}}])


def rows(folder, *names):
    columns = (column(folder / "shards", name) for name in (*names, "src_text", "tgt_text"))
    return sorted(zip(*columns, strict=True))


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        (r"a\f + \fr 1:1 \ft or \+nd b\+nd*\f*, c\x - \xo 1 \xt Jn 1\x* d", "a, c d"),
        (r'\w a|strong="H1"\w* \wj \+w b|lemma\+w*’s\wj* \add c\add*', "a b’s c"),
        (r'\zaln-s |x-a="1"\*\w a|x-b="1"\w*\zaln-e\*, \qt-s |Eve\*b\qt-e\*', "a, b"),
        ("\\va 2\\va* \\vp 1b\\vp* a\n\\q1 b\n\\b\n\\q2 \\qs c\\qs*", "a b c"),
        ("a\n\\s1 Heading\n\\r (Mk 1)\n\\p b\n\\rem check\nc\n\\d Title", "a b c"),
        (r'a \fig A map|src="m.png" ref="1"\fig* b \rq Is 1\rq*', "a b"),
        ("a\n\\esb \\ms Box\n\\p aside\n\\esbe\n\\p b", "a b"),
        (r"a~b // c | d \wj e |\wj*", "a\xa0b c | d e |"),
        (r"\tr \tc1 a\tcr2 b \li1 c", "a b c"),
    ],
)
def test_only_scripture_is_kept(markup, text):
    assert texts(f"\\id GEN\n\\mt T\n\\c 1\n\\s H\n\\v 1 {markup}\n\\c 2\n\\cl Two") == [text]


def test_the_text_is_that_of_the_reference_parser():
    rng, words = random.Random(0), iter(sentences(1_000, words=3))
    shapes = [
        "{} ", "\\nd {}\\nd* ", '\\w {}|strong="G1"\\w*, ', "\\f + \\ft {}\\f* ", "\n\\q2 {} ",
        "\\x - \\xt {}\\x*", "\n\\s1 {}\n\\p ", "\\wj a \\+add {}\\+add*\\wj*", "\n\\li1 {}\n",
    ]  # fmt: skip
    markup = "\\id GEN\n\\c 1\n\\p\n" + "".join(
        f"\n\\v {n} " + "".join(shape.format(next(words)) for shape in rng.choices(shapes, k=5))
        for n in range(1, 150)
    )

    def walk(element):
        if element.tag != "note" and element.get("style") != "s1":
            yield {"verse": "\0", "para": " "}.get(element.tag, "") + (element.text or "")
            for child in element:
                yield from walk(child)
        yield element.tail or ""

    expected = "".join(walk(usfmtc.USX.fromUsfm(io.StringIO(markup)).xml)).split("\0")[1:]
    assert texts(markup) == [" ".join(text.split()) for text in expected]


def test_a_passage_is_the_smallest_span_that_both_sides_have():
    for rng in map(random.Random, range(200)):
        cuts = [sorted({0, 20, *rng.sample(range(20), 13)}) for _ in "ab"]
        spans = [[range(a, b) for a, b in pairwise(own) if rng.random() < 0.9] for own in cuts]
        sides = [[Verse(tuple((1, n) for n in s), str([*s]), 0) for s in own] for own in spans]
        shared = sorted(set(cuts[0]) & set(cuts[1]))
        common = [range(a, b) for a, b in pairwise(shared)]
        held = set.intersection(*({n for span in own for n in span} for own in spans))
        found = [[n for _, n in p.places] for p in passages(*sides) if p.is_whole]
        assert found == [list(span) for span in common if held.issuperset(span)]


def test_books_are_matched_by_id_and_verses_by_number(tmp_path):
    en = {
        "1.usfm": usfm("FRT"),
        "2.usfm": usfm("GEN", "1 one", "2-3 two three", "4 four", "5a fi", "5b ve", "6 six", "7 x"),
        "3.usfm": usfm("EXO", "1 alone"),
        "4.usfm": usfm("MAT", "1 a \\f + open", "2 bee", "3 sea", "3 dee", "4 ee"),
    }
    genesis = usfm("gen", "1 kunye", "2 bili", "3\u200f-4 thathu ne", "5 hlanu", "6")
    both = "\r\n".join(usfm("MAT", "1 aa", "2 nyosi", "3 cc", "4 dd")[:-1] + genesis)
    said = flat(
        succeeded(bibles(tmp_path, en, {"a.SFM.gz": gzip.compress(both.encode("utf-8-sig"))}))
    )
    assert rows(tmp_path, "url", "file", "line") == [
        ("GEN.1.1", "2.usfm", 4, "one", "kunye"),
        ("GEN.1.2-4", "2.usfm", 5, "two three four", "bili thathu ne"),
        ("GEN.1.5", "2.usfm", 7, "fi ve", "hlanu"),
        ("MAT.1.2", "4.usfm", 5, "bee", "nyosi"),
    ]
    assert stats(tmp_path / "shards")["dropped"] == {"missing_verse": 3, "malformed": 2}
    assert "Only 'en' has EXO." in said
    assert "4.usfm:4: \\f* is missing" in said


def test_lines_are_joined_across_ranges(tmp_path):
    en = ["one two", "<range>", "three", "four", "", "six seven", "<range>", "end", "", ""]
    zu = ["kunye", "bili thathu", "<range>", "ne", "hlanu", "thupha", "", "phela"]
    succeeded(bibles(tmp_path, {"eng.txt": en}, {"zul.txt": zu}))
    assert rows(tmp_path, "line") == [
        (1, "one two three", "kunye bili thathu"),
        (4, "four", "ne"),
        (8, "end", "phela"),
    ]
    assert stats(tmp_path / "shards")["dropped"] == {"missing_verse": 2}


def test_usfm_is_joined_with_ebibles_lines(tmp_path):
    # In eBible's vref.txt, line 23,214 is MAT 1:1, and the one before it is MAL 3:24.
    lines, words = [""] * 41_899, sentences(25)
    lines[23_189:23_214] = [word.upper() for word in words]
    numbered = [f"{n} {word}" for n, word in enumerate(words[:18], 1)]
    last = ["\\c 4", *(f"\\v {n} {word}" for n, word in enumerate(words[18:24], 1))]
    en = {"a.usfm": usfm("MAL", *numbered, chapter=3) + last, "b": usfm("MAT", f"1 {words[24]}")}
    succeeded(bibles(tmp_path, en, {"zul.txt": lines}))
    assert rows(tmp_path) == sorted((word, word.upper()) for word in words)


def chapters(ends):
    return [Verse(((c, v),), f"{c}:{v}", 0) for c, end in ends.items() for v in range(1, end + 1)]


def joined(book, first, second):
    sides, doubtful = in_one_numbering(book, (chapters(first), chapters(second)))
    whole = (p for p in passages(*sides) if p.is_whole and p.places[0][0] not in doubtful)
    return dict(passage.texts for passage in whole)


@pytest.mark.parametrize(
    ("book", "english", "hebrew", "count", "some"),
    [
        ("MAL", {2: 17, 3: 18, 4: 6}, {2: 17, 3: 24}, 41, {"3:18": "3:18", "4:1": "3:19"}),
        ("JOL", {2: 32, 3: 21}, {2: 27, 3: 5, 4: 21}, 53, {"2:28": "3:1", "3:1": "4:1"}),
        ("PSA", {3: 8, 13: 6, 51: 19}, {3: 9, 13: 6, 51: 21}, 27, {"3:1": "3:2", "51:1": "51:3"}),
    ],
)
def test_english_and_hebrew_numbers_are_matched(book, english, hebrew, count, some):
    pairs = joined(book, english, hebrew)
    assert len(pairs) == count
    assert pairs.items() >= some.items()
    assert joined(book, hebrew, english) == {b: a for a, b in pairs.items()}
    assert all(a == b for a, b in joined(book, english, english).items())


@pytest.mark.parametrize(
    ("book", "first", "second", "kept"),
    [
        ("MAT", {16: 28, 17: 27}, {16: 28, 17: 26}, {16}),
        ("MRK", {16: 20}, {16: 8}, {16}),
        ("PSA", {3: 2}, {3: 3}, set()),
        ("JOB", {38: 41, 39: 30, 40: 24, 41: 34}, {38: 41, 39: 35, 40: 24, 41: 29}, {38}),
        (
            "PSA",
            dict.fromkeys(range(1, 9), 30),
            dict(enumerate([30, 30, *range(31, 37)], 1)),
            set(),
        ),
    ],
)
def test_chapters_of_other_numberings_are_left_out(book, first, second, kept):
    assert {int(place.split(":")[0]) for place in joined(book, first, second)} == kept


def test_chapters_that_are_left_out_are_counted_and_named(tmp_path):
    en = [*usfm("PSA", "1 one"), "\\c 3", "\\d Title", "\\q \\v 1 help"]
    zu = [*usfm("PSA", "1 kunye"), "\\c 3", "\\v 1 Ihubo", "\\v 2 siza"]
    assert "were left out: 3." in flat(succeeded(bibles(tmp_path, {"a": en}, {"a": zu})))
    assert rows(tmp_path) == [("one", "kunye")]
    assert stats(tmp_path / "shards")["dropped"] == {"versification": 2}


GENESIS = {"a.usfm": usfm("GEN", "1 one")}


@pytest.mark.parametrize(
    ("en", "zu", "said"),
    [
        (GENESIS, {"a.usfm": usfm("EXO", "1 a")}, "share no book"),
        (GENESIS, GENESIS | {"b.usfm": usfm("GEN", "1 a")}, "both hold GEN"),
        (GENESIS, {"a.usfm": ["\\c 1", "\\v 1 a"]}, "a.usfm:1: no book is named"),
        (GENESIS, {"a.usfm": usfm("GEN", "1 a", "two b")}, "a.usfm:5: \\v lacks its number"),
        (GENESIS, {"a.usfm": b"\\id GEN\n\\v 1 \xe9"}, "a.usfm:2: not valid utf-8"),
        (GENESIS, {"a.txt": ["a"]}, "41,899"),
        ({"a.txt": ["a", "", "b", ""]}, {"a.txt": ["a", "b", ""]}, "has 4 lines but"),
        ({"a.txt": ["GEN 1:1 a"]}, {"a.txt": ["GEN 1:1 b"]}, "its verse's reference"),
    ],
)
def test_what_cannot_be_joined_is_refused(tmp_path, en, zu, said):
    refused(result := bibles(tmp_path, en, zu))
    assert said in flat(result)
