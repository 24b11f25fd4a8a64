"""TSV, JSON Lines, TMX, SGML and PC32."""

import gzip
import html
import json
import re
from xml.etree import ElementTree

import pytest

from cemat.schemas.vocabulary import UNK
from tests.helpers import (
    column,
    exported,
    parallel,
    prepare,
    refused,
    sentences,
    stats,
    succeeded,
    write,
)

PAIRS = [('"Stop", she said.', "„Halt“, sagte sie."), ("R&D is <big>.", "F&E ist groß.")]
BOTH = {"languages": ["en", "de"]}


def pairs(shards, pattern="train/de-en"):
    return list(
        zip(*(column(shards, f"{side}_text", pattern) for side in ("tgt", "src")), strict=True)
    )


def tmx(units, encoding="UTF-8"):
    body = "\n".join(
        "<tu>"
        + "".join(f'<tuv xml:lang="{c}"><seg>{s}</seg></tuv>' for c, s in unit.items())
        + "</tu>"
        for unit in units
    )
    head = f'<?xml version="1.0" encoding="{encoding}"?>\n<!DOCTYPE tmx SYSTEM "tmx14.dtd">\n'
    return f"{head}<tmx><body>\n{body}\n</body></tmx>".encode(encoding)


ESCAPED = [{"EN-GB": html.escape(en), "de_DE": html.escape(de)} for en, de in PAIRS]
SAME_ROWS = {
    "tsv": ("tsv", [f"{en}\t{de}" for en, de in PAIRS], BOTH),
    "tsv with a header in another order": (
        "tsv",
        "\ufeffid\tDE\teng\r\n\r\n" + "".join(f"1\t{de}\t{en}\r\n" for en, de in PAIRS),
        BOTH,
    ),
    "tsv with a usual header": ("tsv", ["source\ttarget", *map("\t".join, PAIRS)], BOTH),
    "tsv by number": (
        "tsv",
        [f"0.9\t{de}\t{en}" for en, de in PAIRS],
        {"columns": {"en": 3, "de": 2}},
    ),
    "tsv by name": (
        "tsv",
        ["A b\tC", *map("\t".join, PAIRS)],
        {"columns": {"en": "A b", "de": "C"}},
    ),
    "tsv from a spreadsheet": (
        "tsv",
        ['"{}"\t{}'.format(en.replace('"', '""').replace(" ", "\n"), de) for en, de in PAIRS],
        BOTH | {"quoted": True},
    ),
    "jsonl": ("jsonl", [json.dumps({"de": de, "en": en}) for en, de in PAIRS], BOTH),
    "jsonl as datasets writes it": (
        "jsonl",
        [json.dumps({"translation": {"de": de.replace(" ", "\n"), "en": en}}) for en, de in PAIRS],
        BOTH,
    ),
    "jsonl by name": (
        "jsonl",
        [json.dumps({"a.b": de, "c": {"d": en}}, ensure_ascii=False) for en, de in PAIRS],
        {"columns": {"de": "a.b", "en": "c.d"}},
    ),
    "tmx": ("tmx", tmx([{"en": "alone", "fr": "seul"}, *ESCAPED]), BOTH),
    "tmx in UTF-16 with formatting": (
        "tmx",
        tmx(
            [
                {
                    c: f"<bpt>&lt;b></bpt><hi>{s}</hi><ph/>".replace("ist ", "ist<ph>br</ph>")
                    for c, s in u.items()
                }
                for u in ESCAPED
            ],
            "UTF-16",
        ),
        BOTH,
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("form", SAME_ROWS)
def test_each_form_gives_the_same_rows(tmp_path, form):
    kind, content, keys = SAME_ROWS[form]
    write(tmp_path / "file", content)
    succeeded(prepare(tmp_path, [{"name": "c", kind: "file", **keys}]))
    assert pairs(tmp_path / "shards") == PAIRS
    assert set(stats(tmp_path / "shards")["dropped"]) <= {"header", "empty", "other_language"}


ENTITY = b'<!DOCTYPE tmx [\n<!ENTITY a SYSTEM "file:///etc/hostname">]><tmx>&a;</tmx>'


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "content", "phrases"),
    [
        ("tsv", ["a,b"], ["file:1", "1 tab-separated", "`csv:`"]),
        ("tsv", ["a\tb\tc"], ["file:1", "columns:"]),
        ("tsv", ["a\tb", "a\tb\tc"], ["file:2", "3 fields"]),
        ("tsv", ["a\tb", '"say ""hi"""\tb'], ["file:2", "quoted: true"]),
        ("tsv", ['"a"\t"b"', '"c"\t"d"'], ["file:1", "quoted: true"]),
        ("jsonl", ["[", '{"en": "a", "de": "b"}', "]"], ["file:1", "not JSON"]),
        ("jsonl", ['{"en": "a", "de": null}'], ["file:1", "no text under 'de'"]),
        ("jsonl", ['{"en": "a", "de": "\\ud83d"}'], ["file:1", "surrogate"]),
        ("jsonl", ["[" * 100_000], ["file:1", "not JSON"]),
        ("tmx", tmx(ESCAPED)[:-20], ["file:5", "not valid XML"]),
        ("tmx", tmx([{"en": "a", "fr": "b"}]), ["no unit in 'de'", "en, fr"]),
        ("tmx", ENTITY, ["file:2", "entities are not expanded"]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_file_is_refused_with_its_line(tmp_path, kind, content, phrases):
    write(tmp_path / "file", content)
    refused(prepare(tmp_path, [{"name": "c", kind: "file", **BOTH}]), *phrases)


def test_a_rare_malformed_line_is_dropped_from_training_data_alone(tmp_path):
    write(tmp_path / "file", [*(json.dumps({"text": line}) for line in sentences(200)), "{"])
    corpus = {"name": "c", "jsonl": "file", "languages": ["de"]}
    assert "file:201" in succeeded(prepare(tmp_path, [corpus])).err
    assert stats(tmp_path / "shards")["dropped"] == {"malformed": 1}
    refused(prepare(tmp_path, [corpus, corpus | {"split": "test"}]), "file:201")


def test_sgml_pairs_segments_by_document_and_number(tmp_path):
    def sgml(*documents):
        return "".join(
            f'<DOC sysid="{system}" docid="{name}">\n<p>\n<seg id={1}>{text}</seg>\n</p></DOC>\n'
            for system, name, text in documents
        )

    write(
        tmp_path / "en.sgm",
        sgml(("", "b", "R&D is\n<big>."), ("", "a", "&quot;Stop&quot;, she said.")),
    )
    german = [
        ("ref", "a", PAIRS[0][1]),
        ("ref", "b", "F&amp;E ist gro&#223;."),
        ("ref2", "a", "Halt."),
    ]
    write(tmp_path / "de.SGM", sgml(*german))
    corpus = {"name": "c", "parallel": {"en": "en.sgm", "de": "de.SGM"}}
    succeeded(prepare(tmp_path, [corpus]))
    assert pairs(tmp_path / "shards") == PAIRS
    assert column(tmp_path / "shards", "document") == [0, 1]
    assert stats(tmp_path / "shards")["dropped"] == {"other_reference": 1}

    write(tmp_path / "de.SGM", sgml(german[0]))
    refused(prepare(tmp_path, [corpus]), "en.sgm:3", "document 'b' is not in")
    write(tmp_path / "de.SGM", sgml(*german).replace("</seg>", "", 1))
    refused(prepare(tmp_path, [corpus]), "de.SGM:3", "do not pair")


def test_real_tmx_and_sgml_agree_with_other_parsers(data, tmp_path):
    memory = data / "formats/tico19.en-fr.tmx.gz"
    sides = {"en": "src.en", "fi": "ref.fi"}
    files = {
        code: data / f"formats/newstest2016-enfi-{name}.sgm.gz" for code, name in sides.items()
    }
    corpora = [
        {"name": "tico", "tmx": str(memory), "languages": ["fr", "en"], "split": "valid"},
        {"name": "wmt", "parallel": {code: str(p) for code, p in files.items()}, "split": "test"},
        parallel(tmp_path, en=["Something to learn from."]),
    ]
    succeeded(prepare(tmp_path, corpora))
    units = ElementTree.fromstring(gzip.decompress(memory.read_bytes())).iter("tu")
    expected = [tuple(seg.text.strip() for seg in unit.iter("seg"))[::-1] for unit in units]
    assert pairs(tmp_path / "shards", "valid/*") == expected
    texts = (gzip.decompress(files[code].read_bytes()).decode() for code in ("fi", "en"))
    segments = ([s.strip() for s in re.findall(r'<seg id="\d+">(.*)</seg>', t)] for t in texts)
    assert pairs(tmp_path / "shards", "test/*") == list(zip(*segments, strict=True))
    assert [corpus["kept"] for corpus in stats(tmp_path / "shards")["corpora"]] == [3_071, 3_000, 1]


PC32 = {"de": ("a dog", "ein Hund"), "fr": ("a cat", "un chat")}


@pytest.mark.slow
@pytest.mark.parametrize(
    "layout", ["en_{x}/train.{side}", "deep/{x}-en/train.{side}.gz", "train.en-{x}.{side}"]
)
def test_pc32_is_found_in_each_layout(tmp_path, layout):
    for language, texts in PC32.items():
        for side, text in zip(("en", language), texts, strict=True):
            path = tmp_path / "pc32" / layout.format(x=language, side=side)
            write(path, gzip.compress(text.encode()) if path.suffix == ".gz" else text)
            write(path.with_name(path.name.replace("train", "dev")), "not this")
    write(tmp_path / "pc32/README.md", "notes")
    write(tmp_path / "pc32/encs/train.cs", "pes")
    assert "encs/train.cs" in succeeded(prepare(tmp_path, [{"name": "pc32", "pc32": "pc32"}])).err
    text = exported(tmp_path / "shards")
    assert [text[f"train.{n}"] for n in ("de-en.de", "en-fr.en")] == [["ein Hund"], ["a cat"]]

    succeeded(prepare(tmp_path, [{"name": "pc32", "pc32": "pc32", "languages": ["en", "fr"]}]))
    assert [corpus["pair"] for corpus in stats(tmp_path / "shards")["corpora"]] == ["en-fr"]
    refused(prepare(tmp_path, [{"name": "c", "pc32": "pc32", "languages": ["en", "kk"]}]), "kk")
    path.unlink()
    refused(prepare(tmp_path, [{"name": "pc32", "pc32": "pc32"}]), "lacks its other side")


@pytest.fixture
def merged(tmp_path):
    """mRASP's files. The codes would join `do` and `or`, but the text has them apart."""
    rows = [
        ("EN the do@@ or &apos;s", "DE Haus@@ tür"),
        ("ZH 门", "EN do@@ or"),
        ("DE Haus@@ tür", "EN the do@@ or &apos;s"),
        ("EN @@ the", "JA a\xa0b 新"),
    ]
    for side, name in enumerate(("src", "trg")):
        write(tmp_path / f"pc32/train.{name}", [f"LANG_TOK_{row[side]}" for row in rows])
    symbols = ["the", "do@@", "or", "&apos;s", "Haus@@", "tür", "门", "@@", "a\xa0b", "LANG_TOK_EN"]
    write(tmp_path / "vocab.bpe.32000", [f"{s}\t{-1 if 'LANG' in s else 7}" for s in symbols])
    write(tmp_path / "codes.bpe.32000", ["#version: 0.2", "d o", "o r</w>", "do or</w>"])
    write(tmp_path / "muse/en-de.txt", ["door haustür"])
    given = {"codes": "codes.bpe.32000", "symbols": "vocab.bpe.32000"}
    return {"name": "pc32", "pc32": "pc32", "stage": "bpe"}, given


def test_merged_pc32_keeps_its_pieces_and_ids(tmp_path, merged):
    corpus, given = merged
    succeeded(prepare(tmp_path, [corpus], vocabulary=given, dictionaries="muse"))
    shards = tmp_path / "shards"
    assert column(shards, "src_ids") == [[8, 9], [11, 4], [5, 6]]
    assert column(shards, "tgt_ids") == [[4, 5, 6, 7], [12, UNK], [10]]
    assert column(shards, "tgt_word_lengths")[0] == [1, 2, 1]
    assert column(shards, "line") == [1, 4, 2]
    assert stats(shards)["dropped"] == {"duplicate": 1}
    text = exported(shards)
    assert text["train.de-en.bpe.en"] == ["the do@@ or &apos;s"]
    assert text["train.de-en.align"] == ["0-1"]


def test_merged_pc32_can_be_cut_anew_and_loses_its_test_sentences(tmp_path, merged):
    test = parallel(tmp_path, "t", {"split": "test"}, en=["door"])
    corpora = [merged[0] | {"languages": ["de", "en", "zh"]}, test]
    succeeded(prepare(tmp_path, corpora, cleaning={"max_ratio": None}))
    assert exported(tmp_path / "shards")["train.de-en.tok.de"] == ["Haustür"]
    dropped = {"duplicate": 1, "other_language": 1, "valid_or_test": 1}
    assert stats(tmp_path / "shards")["dropped"] == dropped


def test_merged_files_need_their_stage_their_entry_and_their_tags(tmp_path, merged):
    refused(prepare(tmp_path, [merged[0] | {"stage": "raw"}]), "stage: bpe")
    sides = {"en": "pc32/train.src", "de": "pc32/train.trg"}
    corpus = {"name": "c", "parallel": sides, "stage": "bpe"}
    refused(prepare(tmp_path, [corpus]), "train.trg:2", "tagged en", "pc32:")
    write(tmp_path / "pc32/train.src", ["LANG_TOK_EN a", "b", "c", "d"])
    refused(prepare(tmp_path, [merged[0]]), "train.src:2", "LANG_TOK_EN")


def test_text_without_any_mark_is_doubted_as_bpe(tmp_path):
    corpus = parallel(tmp_path, settings={"stage": "bpe"}, de=sentences(200))
    assert "have no `@@ `" in succeeded(prepare(tmp_path, [corpus])).err


@pytest.mark.slow
@pytest.mark.parametrize(
    ("lines", "declared", "right"),
    [
        (["LANG_TOK_DE Haus@@ tür &apos;s"], "raw", "bpe"),
        (["LANG_TOK_DE Haus"], "tokenized", "bpe"),
        ([f"Haus@@ tür {line}" for line in sentences(12)] + sentences(99), "raw", "bpe"),
        ([f"a @-@ b {line}" for line in sentences(12)] + sentences(99), "raw", "tokenized"),
    ],
    ids=["tagged", "tagged as tokenized", "bpe", "moses"],
)
def test_processed_text_is_not_processed_again(tmp_path, lines, declared, right):
    corpus = parallel(tmp_path, settings={"stage": declared}, de=lines)
    refused(prepare(tmp_path, [corpus]), "c.de:1", f"`stage: {right}`")
    succeeded(prepare(tmp_path, [corpus | {"stage": right}]))
    assert "LANG_TOK" not in exported(tmp_path / "shards")["train.tok.de"][0]


def test_a_header_that_contradicts_the_recipe_is_refused(tmp_path):
    write(tmp_path / "file", ["de\ten", "a\tb"])
    corpus = {"name": "c", "tsv": "file", "columns": {"en": 1, "de": 2}}
    refused(prepare(tmp_path, [corpus]), "file:1", "the other way")
