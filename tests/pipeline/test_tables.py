"""Tables and objects: CSV, workbooks, Parquet, and the rule for which field is which language."""

import gzip
import io
import json
import zipfile
from unittest import mock

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from cemat import Shards
from cemat.common import streams
from cemat.common.errors import CematError
from cemat.pipeline.inputs import parts, xlsx
from cemat.pipeline.inputs.files import read_rows
from tests import spellings
from tests.helpers import column, prepare, refused, sentences, stats, succeeded, write
from tests.spellings import PAIRS, delimited, parquet, workbook, zipped

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
ROWS = [["Hund", "dog"], ["Katze", "cat"]]
EN_DE = [("dog", "Hund"), ("cat", "Katze")]


def read(folder, name, content, languages=("en", "de"), **keys):
    path = write(folder / name, content)
    return list(read_rows([path] * len(languages), languages, keys))


def flat(result):
    return " ".join(result.err.split())


@pytest.mark.slow
def test_every_spelling_is_read_right_or_refused_for_its_cause(tmp_path):
    tried = [*spellings.corpora(), *spellings.others()]
    found = {(each.format, each.name): spellings.outcome(each, tmp_path) for each in tried}
    assert {key: said for key, said in found.items() if said not in ("read", "refused")} == {}


@pytest.mark.parametrize("key", ["csv", "xlsx", "parquet", "xliff", "opus"])
def test_each_format_keeps_its_rows_provenance_and_counts(tmp_path, key):
    spelling = next(each for each in spellings.corpora() if each.format == key)
    ((name, content),) = spelling.files.items()
    write(tmp_path / name, content)
    succeeded(prepare(tmp_path, [{"name": "c", key: name, "languages": ["en", "de"]}]))
    shards = tmp_path / "shards"
    assert list(zip(column(shards, "tgt_text"), column(shards, "src_text"), strict=True)) == PAIRS
    assert column(shards, "line") == ([3, 5, 7, 9, 11] if key == "xliff" else [1, 2, 3, 4, 5])
    assert set(column(shards, "file")) == {name}
    assert stats(shards)["read"] == len(PAIRS)


@pytest.mark.parametrize(
    ("header", "languages"),
    [
        (["Hausa text", "id", "Indonesian"], ("ha", "id")),
        (["srcLang_hsb", "score", "tgt (deu)"], ("hsb", "de")),
        (["zh-TW", "zh-CN", "English"], ("zh-Hant", "en")),
        (["Chinese (Traditional)", "Chinese (Simplified)", "en"], ("zh-TW", "en")),
        (["Portuguese (Brazil)", "Portuguese (Portugal)", "en"], ("pt-BR", "en")),
        (["sr@latin", "Serbian (Cyrillic)", "en"], ("sr-Latn", "en")),
        (["Upper Sorbian", "de_comment", "de"], ("hsb", "de")),
    ],
)
def test_the_label_that_names_a_language_best_is_taken(tmp_path, header, languages):
    assert read(tmp_path, "c.csv", delimited([header, list("abc")], ","), languages) == [("a", "c")]


@pytest.mark.parametrize(
    ("header", "phrase"),
    [
        (["en", "fr"], "names en, fr, and not 'de'"),
        (["French", "Spanish"], "names fr, es, and not 'en'"),
        (["text_fr", "text_en"], "not 'de'"),
        (["German", "Whatever"], "may be a header"),
        (["de_a", "de_b", "en"], "may each be 'de'"),
        (["first", "second", "third"], "3 field"),
    ],
)
def test_an_unclear_header_is_shown_with_the_columns_to_write(tmp_path, header, phrase):
    table = [header, *([*row, "x"][: len(header)] for row in ROWS)]
    for name, content in (("c.tsv", delimited(table, "\t")), ("c.xlsx", workbook(table))):
        with pytest.raises(CematError, match=rf"(?s):1: .*{phrase}.*'Hund' \| 'dog'.*`columns: {{"):
            read(tmp_path, name, content)
    named = read(tmp_path, name, content, columns={"de": header[0], "en": header[1]})
    assert named == EN_DE


@pytest.mark.parametrize(
    "first", [("English", "Englisch"), ("No", "Ja"), ("I speak English.", "Ich spreche Deutsch.")]
)
def test_a_first_row_that_only_mentions_languages_is_text(tmp_path, first):
    assert read(tmp_path, "c.tsv", delimited([first, *EN_DE], "\t")) == [first, *EN_DE]


@given(
    st.lists(st.tuples(*[st.text('ab ,;|"\t\n', max_size=6).map("x{}y".format)] * 2), min_size=1),
    st.sampled_from(",;\t|"),
)
def test_whatever_the_csv_module_writes_is_read_back(tmp_path_factory, rows, separator):
    assume(separator in ",;" or not any(separator in t and "\n" in t for row in rows for t in row))
    found = read(
        tmp_path_factory.getbasetemp(), "c.csv", delimited([("en", "de"), *rows], separator)
    )
    assert found == [tuple(text.replace("\n", " ") for text in row) for row in rows]


TEXTS = [("A dog runs.", "Ein Hund rennt."), ("A cat.", "Eine Katze."), ("Go!", "Los!")]


def objects(make):
    return [json.dumps(make(n, *pair)) for n, pair in enumerate(TEXTS)]


def table(header, make, separator=","):
    return delimited(
        [*filter(None, [header]), *(make(n, *p) for n, p in enumerate(TEXTS))], separator
    )


@pytest.mark.parametrize(
    ("name", "content", "languages", "keys"),
    [
        (
            "c.csv",
            table(["en_id", "de_id", "source", "target"], lambda n, *p: [n, n, *p]),
            "en de",
            {},
        ),
        ("c.csv", table(["id", "english", "translation"], lambda n, *p: [n, *p]), "en id", {}),
        ("c.csv", table(["0", "1"], lambda n, *p: p), "en de", {}),
        ("c.csv", table(["en", "de", ""], lambda n, *p: [*p, "ok"]), "en de", {}),
        ("c.csv", table(["en", "de", "comment"], lambda n, *p: p), "en de", {}),
        ("c.csv", table(["title_de", "title_en"], lambda n, *p: p[::-1]), "en de", {}),
        (
            "c.csv",
            table(["en", "French", "French (Canadian)"], lambda n, a, b: [a, "x", b]),
            "en fr-CA",
            {},
        ),
        (
            "c.csv",
            table(["en", "Spanish", "Spanish (Latin America)"], lambda n, a, b: [a, "x", b]),
            "en es-419",
            {},
        ),
        ("c.csv", table(["en", "zh-CHS", "zh-CHT"], lambda n, a, b: [a, "x", b]), "en zh-TW", {}),
        ("c.csv", table(["en", "nb-NO"], lambda n, *p: p), "en no", {}),
        (
            "c.tsv",
            table([], lambda n, *p: ["eng", "deu", *p], "\t"),
            "en de",
            {"columns": {"en": 3, "de": 4}},
        ),
        (
            "c.jsonl",
            objects(lambda n, a, b: {"id": "a", "translation": {"en": a, "id": b}}),
            "en id",
            {},
        ),
        (
            "c.jsonl",
            objects(
                lambda n, a, b: {"text": a, "category_en": "Sport", "source": "web", "lang": "en"}
            ),
            "en",
            {},
        ),
        ("c.jsonl", objects(lambda n, a, b: {"id": f"doc{n}", "text": a}), "id", {}),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_fields_about_the_text_are_not_taken_for_it(tmp_path, name, content, languages, keys):
    codes = languages.split()
    assert read(tmp_path, name, content, codes, **keys) == [pair[: len(codes)] for pair in TEXTS]


@pytest.mark.parametrize(
    ("name", "content", "columns"),
    [
        (
            "c.csv",
            table(["src_lang", "tgt_lang", "src", "tgt"], lambda n, *p: ["en", "de", *p]),
            "en: 3, de: 4",
        ),
        (
            "c.csv",
            table(["source", "text", "translation"], lambda n, *p: ["web", *p]),
            "en: 2, de: 3",
        ),
        ("c.csv", table(["en", "fr", "source"], lambda n, *p: [*p, "web"]), "en: 1, de: 2"),
        ("c.csv", table([], lambda n, a, b: [n, a, n, b]), "en: 2, de: 4"),
        *(
            ("c.csv", table(h.split(","), lambda n, *p: p), "en: 1")
            for h in ("English text,French text", "En,Fr", "Source,fr")
        ),
        ("c.jsonl", objects(lambda n, a, b: {"en": a, "fr": b, "source": "web"}), 'en: "en"'),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_doubt_is_refused_and_the_fields_with_text_are_suggested(
    tmp_path, name, content, columns
):
    with pytest.raises(CematError, match=f"`columns: {{{columns}"):
        read(tmp_path, name, content)


def test_a_menu_that_names_languages_is_no_header(tmp_path):
    menu = ("Log in Imprint Contact German", "Anmelden Impressum Kontakt English")
    for rows in ([menu, *TEXTS], [*TEXTS, menu, ("Speak German", "Sprich English")]):
        assert read(tmp_path, "c.tsv", delimited(rows, "\t")) == rows


def test_rs_quotes_are_undone_and_a_lone_quote_swallows_no_rows(tmp_path):
    export = '"Say \\"hi\\"."\t"Sag es."\n"Yes"\t"Ja"\n'
    with pytest.raises(CematError, match="`quoted: true`"):
        read(tmp_path, "c.tsv", export)
    assert read(tmp_path, "c.tsv", export, quoted=True) == [('Say "hi".', "Sag es."), ("Yes", "Ja")]
    rows = [('"It begins.', "Es beginnt."), *TEXTS, ('It ends."', "Es endet.")]
    assert read(tmp_path, "c.csv", list(map("|".join, rows))) == rows


def test_a_separator_that_the_rows_do_not_show_is_asked_for(tmp_path):
    with pytest.raises(CematError, match="`separator:"):
        read(tmp_path, "c.csv", "a,b;c\nd,e;f\n")
    assert read(tmp_path, "c.csv", "a,b;c\n", separator=";") == [("a,b", "c")]
    assert read(tmp_path, "c.csv", "Yes, sir;Ja\nNo, sir;Nein\n")[0] == ("Yes, sir", "Ja")
    assert read(tmp_path, "c.csv", "Ja, Herr\nNein\n", ["de"]) == [("Ja, Herr",), ("Nein",)]


def test_a_spreadsheets_quotes_are_named_and_dialogue_keeps_its_own(tmp_path):
    export = 'Good day.\tGuten Tag.\n"Yes, sir."\t"Ja, mein Herr."\n'
    with pytest.raises(CematError, match=r"c\.tsv:2: .*`quoted: true`"):
        read(tmp_path, "c.tsv", export)
    assert read(tmp_path, "c.tsv", export, quoted=True)[1] == ("Yes, sir.", "Ja, mein Herr.")
    assert read(tmp_path, "c.tsv", export, quoted=False)[1][0] == '"Yes, sir."'
    dialogue = ('"Tea?" "Yes."', '"喝茶吗？""好。"')
    for keys in ({}, {"quoted": True}):
        assert (
            read(tmp_path, "c.tsv", ["\t".join(dialogue)] * 2, ("en", "zh"), **keys)[0] == dialogue
        )


def test_sheets_are_chosen_by_their_headers_or_by_name(tmp_path):
    book = workbook([["Notes"], ["read", "me"]], [["de", "en"], ROWS[0]], [["en", "de"], EN_DE[1]])
    assert read(tmp_path, "c.xlsx", book) == EN_DE
    assert read(tmp_path, "c.xlsx", book, sheet="Part 2") == read(tmp_path, "c.xlsx", book, sheet=3)
    said = succeeded(
        prepare(tmp_path, [{"name": "c", "xlsx": "c.xlsx", "languages": ["en", "de"]}])
    )
    assert "left out the sheet(s) 'Part 0'" in flat(said)
    with pytest.raises(CematError, match="`sheet:`"):
        read(tmp_path, "c.xlsx", workbook(*[[["Source", "Target"], *ROWS]] * 2))


def test_cells_are_read_as_they_are_shown(tmp_path):
    book = openpyxl.Workbook()
    for row in (
        ["en", "de"],
        [12, 0.1 + 0.2],
        ["a\nb", "c_x000D_\nd"],
        [None, "leer"],
        ["#NAME?", "x"],
    ):
        book.active.append(row)
    book.save(tmp_path / "c.xlsx")
    rows = read_rows([tmp_path / "c.xlsx"] * 2, ("en", "de"), {"check_content": False})
    assert [next(rows) for _ in range(3)] == [("12", "0.3"), ("a b", "c d"), ("", "leer")]
    with pytest.raises(CematError, match=r"c\.xlsx:5: has the error #NAME\?"):
        next(rows)


def with_sheet(change):
    with zipfile.ZipFile(io.BytesIO(workbook([["en", "de"], *EN_DE]))) as book:
        files = {name: book.read(name) for name in book.namelist()}
    return zipped(files | {(name := "xl/worksheets/sheet1.xml"): change(files[name])})


LAUGHS = b'<!DOCTYPE a [<!ENTITY a "aaaaaaaaaa"><!ENTITY b "&a;&a;&a;&a;&a;&a;">]>'
BOMBS = {
    "a.zip": (lambda: zipped(dict.fromkeys(("c.en", "c.de"), b"a\n" * 2**26)), "expansion"),
    "b.xlsx": (lambda: with_sheet(lambda xml: xml + b" " * 2**27), "expansion"),
    "c.xlsx": (lambda: with_sheet(lambda xml: LAUGHS + xml), "EntitiesForbidden"),
    "d.xlsx": (lambda: with_sheet(lambda x: x.replace(b'r="3"', b'r="999999999"')), "more rows"),
    "e.xlsx": (lambda: workbook(ROWS)[:-30], "cut short"),
    "f.parquet": (
        lambda: parquet([{"en": "a" * 900_000, "de": "b"}] * 300, compression="zstd"),
        "expansion",
    ),
    "g.parquet": (lambda: parquet([{"en": "a", "de": "b"}])[:-9], "cut short"),
    "h.zip": (lambda: zipped({"c.en": b"a", "c.fr": b"b"}), "suffix is 'de', among: c.en, c.fr"),
    "i.zip": (lambda: zipped({"c.en": b"a\nb", "c.de": b"b"}), r"i\.zip/c\.de has 1 lines"),
    "j.parquet": (lambda: parquet([{"x": "Hund", "y": "dog"}]), "'Hund'.*`columns: {en: \"x\""),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", BOMBS)
def test_a_broken_or_explosive_file_is_refused(tmp_path, name):
    make, phrase = BOMBS[name]
    with pytest.raises(CematError, match=phrase):
        read(tmp_path, name, make())


def test_parquet_takes_nulls_large_strings_dictionaries_and_any_place(tmp_path, web):
    columns = {
        "deu": pa.array(["Hund", None, "Katze"], pa.large_string()),
        "eng": pa.array(["dog", "none", "cat"]).dictionary_encode(),
        "tags": pa.array([["en"], [], None]),
    }
    pq.write_table(pa.table(columns), file := io.BytesIO())
    write(web.folder / "c.parquet.gz", gzip.compress(file.getvalue()))
    corpus = {"name": "c", "parquet": f"{web.url}/c.parquet.gz", "languages": ["en", "de"]}
    succeeded(prepare(tmp_path, [corpus]))
    assert column(tmp_path / "shards", "tgt_text") == ["dog", "cat"]
    assert stats(tmp_path / "shards")["dropped"] == {"empty": 1}


def test_a_large_parquet_file_is_shared_out_by_row_group(tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 4_096)
    monkeypatch.setattr(parts, "PART_BLOCKS", 8)
    english, german = sentences(4_000, 1), sentences(4_000, 2)
    rows = [{"translation": {"en": a, "de": b}} for a, b in zip(english, german, strict=True)]
    write(tmp_path / "c.parquet", parquet(rows, row_group_size=150))
    corpus = {"name": "c", "parquet": "c.parquet", "languages": ["en", "de"]}
    cleaning = {"max_ratio": None, "deduplicate": False}
    succeeded(prepare(tmp_path, [corpus], cleaning=cleaning))
    assert column(tmp_path / "shards", "tgt_text") == english
    assert column(tmp_path / "shards", "line") == list(range(1, 4_001))
    again = succeeded(prepare(tmp_path, [corpus], cleaning=cleaning))
    assert int(flat(again).partition("Read: ")[2].split()[0]) > 3, again.err


def test_json_that_names_its_languages_in_each_row_is_not_guessed(tmp_path):
    row = {"src_lang": "de", "src_text": "Hund", "tgt_lang": "en", "tgt_text": "dog"}
    with pytest.raises(CematError, match=r"'src_text'.*`columns:"):
        read(tmp_path, "c.jsonl", [json.dumps(row)])


def test_a_word_list_serves_each_variant_from_its_own_column(tmp_path):
    write(tmp_path / "terms.csv", "English;pt-PT;pt-BR\ntrain;comboio;trem\n")
    write(tmp_path / "c.csv", "en,pt-PT,pt-BR\na train,um comboio,um trem\n")
    corpora = [{"name": c, "csv": "c.csv", "languages": ["en", c]} for c in ("pt-PT", "pt-BR")]
    succeeded(prepare(tmp_path, corpora, word_lists="terms.csv", variants=["pt-PT", "pt-BR"]))
    found = Shards(tmp_path / "shards").translations("train", "en")
    assert found == {"pt_PT": ["comboio"], "pt_BR": ["trem"]}
    write(tmp_path / "en-pt.tsv", "en\tfr\ndog\tchien\n")
    refused(prepare(tmp_path, corpora, word_lists="en-pt.tsv"), "names en, fr")


def test_a_workbook_of_terms_links_each_pair_that_its_header_names(tmp_path):
    table = [["Glossary"], [], ["French", "English", "German"], ["chien", "dog", "Köter"]]
    write(tmp_path / "terms.xlsx", workbook(table))
    write(tmp_path / "c.csv", "en,de,fr\na dog,ein Köter,un chien\n")
    corpora = [{"name": c, "csv": "c.csv", "languages": ["en", c]} for c in ("de", "fr")]
    succeeded(prepare(tmp_path, corpora, word_lists="terms.xlsx"))
    for row in Shards(tmp_path / "shards").rows():
        assert [(1, 1)] in [link.pairs for link in row.links()]
    write(tmp_path / "terms.xlsx", workbook(ROWS))
    refused(prepare(tmp_path, corpora, word_lists="terms.xlsx"), "does not name its languages")


def rewritten(book, old, new):
    """A workbook's bytes, with a text replaced in all its parts."""
    book.save(saved := io.BytesIO())
    with zipfile.ZipFile(saved) as source, zipfile.ZipFile(out := io.BytesIO(), "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(old, new))
    return out.getvalue()


def test_a_strict_workbook_and_half_a_character_are_told(tmp_path):
    book = openpyxl.Workbook()
    for row in [("en", "de"), ("half", "halb"), *((line, line) for line in sentences(300))]:
        book.active.append(row)
    old = b"http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    strict = rewritten(book, old, b"http://purl.oclc.org/ooxml/officeDocument/relationships")
    with pytest.raises(CematError, match="Strict Open XML"):
        read(tmp_path, "c.xlsx", strict)
    write(tmp_path / "c.xlsx", rewritten(book, b"halb", b"_xD83D_"))
    said = succeeded(
        prepare(tmp_path, [{"name": "c", "xlsx": "c.xlsx", "languages": ["en", "de"]}])
    )
    assert "c.xlsx:2: has half of a character" in flat(said)
    assert stats(tmp_path / "shards")["dropped"] == {"header": 1, "malformed": 1}


def test_a_far_empty_cell_is_not_read(tmp_path):
    book = openpyxl.Workbook()
    for number, row in enumerate(EN_DE, 1):
        book.active.append(row)
        book.active.cell(number, 16_384).number_format = "0.0"
    with mock.patch.object(xlsx, "_text", wraps=xlsx._text) as spy:
        assert read(tmp_path, "c.xlsx", rewritten(book, b"", b"")) == EN_DE
    assert spy.call_count < 20


def test_long_quoted_fields_are_read(tmp_path):
    rows = [(f"{n}, " + "a b, " * 60_000 + "c", "d e " * 75_000 + "f") for n in range(3)]
    assert read(tmp_path, "c.csv", ["en,de", *('"{}","{}"'.format(*row) for row in rows)]) == rows
