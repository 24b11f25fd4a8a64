"""Matching documents by name."""

import random

import pytest

from cemat.pipeline.inputs.documents.names import match_by_name


def matched(first, second, languages=("en", "zu")):
    return [(first[i], second[j]) for i, j in match_by_name((first, second), languages)]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("report_en.docx", "report_zu.pdf"),
        ("en/2020/a.txt", "zu/2020/a.txt"),
        ("/data/source/a.eng.txt", "/other/deep/target/a.zul.txt.gz"),
        ("a-EN-gb.html", "a_zu_ZA.html"),
        ("speech.en", "speech.zu"),
        ("Speech (English).docx", "speech (isiZulu).odt"),
        ("Annual Report.docx", "ZU-annual_report.docx"),
        ("AnnualReportEN2020.pdf", "annual report zulu 2020.pdf"),
        ("en_my_story.txt", "zu_my_story.txt"),
        ("Café.txt", "Cafe\u0301.txt"),
        ("speech/en.txt", "speech/zu.txt"),
        ("C:\\en\\a.txt", "C:\\zu\\a.txt"),
        ("https://en.host.org/x", "http://zu.host.org/x/"),
        ("https://www.host.org/", "https://host.org/zu/index.html"),
        ("https://host/page?id=3&lang=en", "https://host/page?lang=zu&id=3#top"),
        ("https://host/en/page", "https://host/en/page?lang=zu"),
        ("https://host/en/caf%C3%A9.php", "https://host/zu/café"),
    ],
)
def test_names_that_differ_only_in_language_match(first, second):
    assert matched([first], [second]) == [(first, second)]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("en/2019/report.txt", "zu/2020/report.txt"),
        ("vote_no_en.txt", "vote_it_zu.txt"),
        ("about-it_en.txt", "about_zu.txt"),
        ("act_1_11.txt", "act_11_1.txt"),
        ("https://host/en/page?id=3", "https://host/zu/page?id=4"),
        ("a.txt", "a.txt"),
    ],
)
def test_other_names_do_not(first, second):
    assert matched([first], [second]) == []


def test_subfolders_count_even_if_one_side_has_only_one():
    first = ["src/news/a.txt", "src/laws/a.txt", "src/laws/b.txt"]
    assert matched(first, ["tgt/laws/a.txt"]) == [("src/laws/a.txt", "tgt/laws/a.txt")]


def test_a_word_that_is_the_languages_own_code_stays_where_it_tells_documents_apart():
    english = ["en/do.txt", "en/do-it.txt"]
    for italian in (["it/do.txt", "it/do-it.txt"], ["it/do_it.txt", "it/do-it_it.txt"]):
        assert match_by_name((english, italian), ("en", "it")) == [(0, 0), (1, 1)]


def test_an_ambiguous_match_is_none():
    assert matched(["a_en_GB.txt", "a_en_US.txt"], ["a_zu.txt"]) == []
    assert matched(["a_en.txt", "a.txt"], ["a_zu.txt"]) == []


def test_a_document_in_two_formats_matches_once_by_the_better():
    assert matched(["a.pdf", "a.docx"], ["z/a.doc", "z/a.pdf"]) == [("a.docx", "z/a.pdf")]


def test_both_sides_may_list_one_folder():
    files = ["a_en.txt", "a_zu.txt", "b_en.txt"]
    assert matched(files, files) == [("a_en.txt", "a_zu.txt")]


def test_shuffled_pages_of_a_host_find_their_partners():
    rng = random.Random(0)
    pages = [f"{rng.choice(['news', 'no', 'it/de'])}/story-{number}" for number in range(400)]
    english, zulu = rng.sample(pages, 300), rng.sample(pages, 300)
    urls = [f"https://h.org/{p}" for p in english], [f"https://h.org/zu/{p}" for p in zulu]
    true = [(i, zulu.index(page)) for i, page in enumerate(english) if page in zulu]
    assert match_by_name(urls, ("en", "zu")) == true
