"""Holding files to what a recipe declares: their kind, their languages and variants, their text."""

import gzip
import io
import lzma
import tarfile

import pytest

from cemat import Shards, Translator
from cemat.common.errors import CematError
from cemat.common.lines import read_lines, stream_lines
from cemat.common.yaml_files import read_yaml
from tests import content_look, spellings
from tests.helpers import (
    cemat,
    cemat_train,
    column,
    parallel,
    prepare,
    refused,
    stats,
    succeeded,
    write,
)
from tests.pipeline.test_tables import flat

ENGLISH = [
    f"{n} children were playing in the garden for the whole of the afternoon." for n in range(9)
]
GERMAN = [
    f"{n} Kinder haben den ganzen Nachmittag über im schönen Garten gespielt." for n in range(9)
]
RUSSIAN = [f"{n} детей весь день играли в прекрасном саду возле нашего дома." for n in range(9)]
SPANISH = [f"{n} niños estuvieron jugando en el jardín durante toda la tarde." for n in range(9)]
MADE_UP = [f"{n} tiwerixi mepɨwaikaxɨa kiekari hetsie tukaripa naitɨ meta." for n in range(9)]


def tar_gz():
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("a.de"))
    return file.getvalue()


XML = spellings.xml_bodies(spellings.PAIRS, "en", "de")
FILES = {
    "a.jsonl": ('{"text": "Ein Hund."}\n{"text": "Eine Katze."}\n', "`jsonl:`"),
    "a.json": ('[\n {"de": "Ein Hund."}\n]', "`jsonl:`"),
    "b.json": ('{\n  "data": []\n}', "`jsonl:`"),
    "a.html": ("<html>\n<body>Hund</body>", "Extract its text"),
    "a.parquet": (spellings.parquet([{"de": "Hund"}]), "`parquet:`"),
    "a.xlsx": (spellings.workbook([["de"], ["Hund"]]), "`xlsx:`"),
    "a.zip": (spellings.zipped({"a.de": b"Hund"}), "`opus:`"),
    "a.tar.gz": (tar_gz(), "Unpack it"),
    "a.txt": (lzma.compress(b"Hund"), ".xz"),
    "a.tmx.gz": (gzip.compress(XML["tmx"].encode("utf-16")), "`tmx:`"),
    "a.xlf": (XML["xlf"], "`xliff:`"),
    "a.wmt": (XML["xml"], "End its name in .xml"),
    "a.seg": ('<srcset>\n<seg id="1">Hund</seg>', "End its name in .sgm or .xml"),
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_under_the_wrong_key_is_refused_with_the_right_one(tmp_path, name):
    content, remedy = FILES[name]
    write(tmp_path / name, content)
    others = (
        {key: name, "languages": ["de"]} for key in ("csv", "jsonl", "parquet", "tmx", "xlsx")
    )
    for keys in ({"monolingual": {"de": name}}, *others):
        if f"`{next(iter(keys))}:`" != remedy and (name, *keys)[:2] != ("a.html", "tmx"):
            assert remedy in flat(refused(prepare(tmp_path, [{"name": "c", **keys}]), f"{name}:1"))


def test_text_that_merely_begins_like_a_format_is_text(tmp_path):
    for first in ("<b>Hund</b>", "{0} Hunde", "[1] Hund", "PAR1 ist ein Gen", '{"a": 1}'):
        succeeded(prepare(tmp_path, [parallel(tmp_path, de=[first, *GERMAN])]))
        assert column(tmp_path / "shards", "src_text")[0] == first


def test_lines_that_end_in_cr_are_refused_wherever_they_begin(tmp_path):
    corpus = parallel(tmp_path, de="Eins\n" + "Ein Hund.\r" * 300)
    refused(prepare(tmp_path, [corpus]), "c.de:2", "end in CR")
    for read in (read_lines, stream_lines):
        with pytest.raises(CematError, match=r"c\.de:2: lines end in CR"):
            list(read(tmp_path / "c.de"))


@pytest.mark.parametrize(
    ("sides", "phrase"),
    [
        ({"en": RUSSIAN, "ru": ENGLISH}, "swapped"),
        ({"en": GERMAN, "de": ENGLISH}, "swapped"),
        ({"es": MADE_UP, "hch": SPANISH}, "swapped"),
        ({"en": ENGLISH, "fr": GERMAN}, "declared 'fr' seems to be in 'de'"),
        ({"sr-Latn": RUSSIAN}, "the script Cyrl"),
        ({"zh-TW": ["这个问题我们还没有讨论过，请说说你的看法。"] * 3}, "Simplified Chinese"),
        ({"cs": ["?lenové shromážd?ní"]}, "lost to mojibake"),
        ({"fr": ["C&#39;est bien."]}, "`unescape: true`"),
        ({"de": [line.encode().decode("cp1252") for line in GERMAN]}, "`fix_mojibake: true`"),
    ],
)
def test_content_that_is_not_as_declared_is_warned_of(tmp_path, sides, phrase):
    corpus = parallel(tmp_path, **sides)
    for flags in (["--check"], []):
        assert phrase in flat(succeeded(prepare(tmp_path, [corpus], *flags)))
    assert phrase not in flat(succeeded(prepare(tmp_path, [corpus | {"check_content": False}])))


def test_entities_and_mojibake_are_undone_on_request(tmp_path):
    lines = ["C&#39;est l&amp;#39;Ã©tÃ©.", "R&amp;D: a.org/?a=1&copy=2 &x; &eacute;"]
    corpus = parallel(tmp_path, settings={"unescape": True, "fix_mojibake": True}, fr=lines)
    assert "warning" not in succeeded(prepare(tmp_path, [corpus])).err
    assert column(tmp_path / "shards", "src_text") == [
        "C'est l'été.",
        "R&D: a.org/?a=1&copy=2 &x; é",
    ]


def test_no_real_corpus_gives_a_false_alarm_and_spoiled_ones_a_true_one(data):
    corpora = dict(content_look.corpora(data))
    assert len(corpora) > 100
    assert [name for name, text in corpora.items() if content_look.warnings_of(text)] == []
    pairs = [text for text in corpora.values() if len(text) == 2][::8]
    for kind, changed, phrase in (case for text in pairs for case in content_look.spoiled(text)):
        assert phrase in " ".join(content_look.warnings_of(changed)), (kind, list(changed))


@pytest.mark.parametrize("vocabulary", [{"merges": 50}, {"sentencepiece": 400}])
def test_variants_are_folded_with_a_warning_or_kept_apart(tmp_path, vocabulary):
    write(tmp_path / "muse/en-zh.txt", ["dog 狗", "door 門"])
    corpora = [
        parallel(tmp_path, "a", en=["the door"], **{"zh-CN": ["那扇 门"]}),
        parallel(tmp_path, "b", {"direction": "en-zh_TW"}, en=["a door"], **{"zh-TW": ["一扇 門"]}),
    ]
    recipe = {"vocabulary": vocabulary, "dictionaries": "muse", "cleaning": {"max_ratio": None}}
    assert "`variants: [zh-CN, zh-TW]`" in flat(succeeded(prepare(tmp_path, corpora, **recipe)))
    said = succeeded(prepare(tmp_path, corpora, variants=["zh-Hant"], **recipe))
    assert "`variants:" not in said.err
    assert [each["pair"] for each in stats(tmp_path / "shards")["corpora"]] == [
        "en-zh",
        "en-zh_Hant",
    ]
    shards = Shards(tmp_path / "shards")
    assert [[k.pairs for k in row.links()][-1][0][0] for row in shards.rows()] == [1, 1]
    assert shards.translations("door", "en")["zh_Hant"] == ["門"]
    flags = "--objective", "at", "--max-steps", 1, "--pairs", "en-zh_hant"
    succeeded(cemat_train(tmp_path / "shards", "--out", tmp_path / "run", *flags))
    translator = Translator(tmp_path / "run")
    assert translator.directions == ("en-zh_Hant",)
    found = [translator.candidates(["a door"], "en", c, max_length=2) for c in ("zh-TW", "zh_Hant")]
    assert found[0] == found[1]
    both = parallel(tmp_path, "c", **{"zh-CN": ["门"], "zh-TW": ["門"]})
    refused(prepare(tmp_path, [both]), "`variants:`")
    succeeded(prepare(tmp_path, [both], out="more", vocabulary={"reuse": "run"}))


ALIASES = [
    "a0: &a0 [x]",
    *(f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]" for n in range(12)),
]


@pytest.mark.parametrize("text", [["[" * 2_000], ALIASES, ["a: &a [*a]"], ["- " * 2_000]])
def test_deep_or_explosive_yaml_is_refused(tmp_path, text):
    with pytest.raises(CematError, match=r"r\.yaml:\d+: with its aliases expanded"):
        read_yaml(write(tmp_path / "r.yaml", text))


def test_a_placeholder_in_word_lists_is_no_pivot(tmp_path):
    for code, dog in (("de", "hund"), ("fr", "chien")):
        write(
            tmp_path / f"en-{code}.txt", [f"dog {dog}", *(f"TODO {code}{n}" for n in range(5_000))]
        )
    corpus = parallel(tmp_path, de=["hund de1"], fr=["fr2 chien"])
    assert "such as 'TODO'" in flat(succeeded(prepare(tmp_path, [corpus], word_lists="en-*.txt")))
    assert [link.pairs for link in Shards(tmp_path / "shards").rows()[0].links()] == [[(0, 1)]]


def test_commands_read_the_same_formats(translator, test_set, tmp_path):
    pairs, direction = list(zip(*test_set, strict=True))[:8], ("-s", "en", "-t", "de")
    plain = [
        write(tmp_path / name, [pair[side] for pair in pairs]) for side, name in enumerate("ab")
    ]

    def scores(*flags):
        return succeeded(cemat("evaluate", translator, *direction, "--json", "--input", *flags)).out

    wanted, files = (
        scores(plain[0], "--reference", plain[1]),
        spellings.xml_bodies(pairs, "en", "de"),
    )
    files["xlsx"] = spellings.workbook([["German", "English"], *(pair[::-1] for pair in pairs)])
    for suffix, content in files.items():
        assert scores(write(tmp_path / f"test.{suffix}", content)) == wanted
    table = write(
        tmp_path / "test.csv", spellings.delimited([(1, *p) for p in pairs], ";").encode("utf-16")
    )
    assert scores(table, "--read-as", "columns: {en: 2, de: 3}, encoding: utf-16") == wanted
    turned = write(
        tmp_path / "turned.tsv", spellings.delimited(zip(GERMAN, ENGLISH, strict=True), "\t")
    )
    assert "swapped" in succeeded(cemat("evaluate", translator, *direction, "--input", turned)).err
    source = write(tmp_path / "s.sgm", '<srcset><seg id="1">A dog.</seg>')
    refused(cemat("evaluate", translator, *direction, "--input", source), "one side")
    misnamed = write(tmp_path / "test.txt", files["tmx"])
    refused(
        cemat("evaluate", translator, *direction, "--input", misnamed, "--reference", plain[1]),
        "TMX",
    )
    refused(cemat("evaluate", translator, *direction, "--input", plain[0]), "--reference")
    flags = "--input", tmp_path / "test.tmx", "--out", tmp_path / "distilled"
    succeeded(cemat("distill", translator, *direction, *flags))
    assert read_lines(tmp_path / "distilled/corpus.en") == read_lines(plain[0])
    reports = (
        cemat("extend", translator, "-l", "de", "--text", p)
        for p in (plain[1], tmp_path / "test.xlsx")
    )
    assert len({succeeded(report).out for report in reports}) == 1
