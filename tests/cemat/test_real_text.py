"""Real text through real models: both decoders, both runtimes and both kinds of vocabulary."""

import json
import shutil
import unicodedata

import openpyxl
import pytest
import sacrebleu

from cemat import CematError, Translator
from cemat.schemas.cases import CaseTable
from cemat.schemas.lexicon import Case
from tests.helpers import altered, cemat, cemat_train, refused, succeeded, write

EN_DE = "-s", "en", "-t", "de"
FIRST, SECOND = "The dog finds a book.", "The cats buy the key."


@pytest.fixture(scope="module")
def ctranslate2(translator, tmp_path_factory):
    out = tmp_path_factory.mktemp("export") / "model"
    succeeded(cemat("export", translator, "--format", "ctranslate2", "--out", out))
    return out


@pytest.fixture(scope="module")
def line_model(generated, small_config):
    recipe = (generated / "recipe.yaml").read_text().replace("merges: 500", "sentencepiece: 800")
    shards, run = generated / "line-shards", generated / "line-model"
    path = write(generated / "line.yaml", recipe)
    succeeded(cemat("prepare", path, "--out", shards, "--workers", 1))
    flags = "--objective", "at", "--pairs", "en-de", "--max-steps", 900, "--config", small_config
    succeeded(cemat_train(shards, "--out", run, *flags))
    return run


@pytest.fixture(params=["translator", "nat", "ctranslate2", "line_model"])
def translate(request, pretrained):
    loaded = Translator(request.getfixturevalue(request.param))
    return lambda text, **flags: loaded.translate(text, "en", "de", **flags)


def test_paragraphs_and_capitals_give_what_plain_sentences_do(translate):
    first, second = translate([FIRST, SECOND])
    assert translate(f" {FIRST}  {SECOND}\n\n- {FIRST}\n") == f" {first}  {second}\n\n- {first}\n"
    assert translate(f"{FIRST} {SECOND}", split=False) == translate(f"{FIRST} {SECOND}", raw=True)
    assert translate([FIRST.upper(), FIRST.title()]) == [first.upper(), first.title()]
    assert translate(["🙂", "...", "12345", " "]) == ["🙂", "...", "12345", ""]


def test_things_to_copy_come_through_once(translate):
    things = "https://example.org/a", "%s", "`x()`", "4096", "🐶"
    outputs = translate([f"The dog finds {thing} in the garden." for thing in things])
    assert [output.count(thing) for output, thing in zip(outputs, things, strict=True)] == [1] * 5
    with pytest.warns(UserWarning, match="Line 2: words in characters"):
        assert translate([FIRST, "The dog finds Москва."])[1].count("Москва") == 1


def test_tags_and_terms_go_to_the_words_that_translate_theirs(translate, test_set):
    nouns = {"dog": "Hund", "book": "Buch", "key": "Schlüssel", "cow": "Kuh", "bird": "Vogel"}
    rows = [
        (line, output, noun, own)
        for line, output in zip(test_set[0], translate(test_set[0]), strict=True)
        for noun, own in nouns.items()
        if line.count(noun) == line.count(f" {noun} ") == 1 == output.count(f" {own} ")
    ]
    assert len(rows) >= 5
    tagged = translate([line.replace(noun, f"<b>{noun}</b>") for line, _, noun, _ in rows])
    right = [output.replace(own, f"<b>{own}</b>") for _, output, _, own in rows]
    assert sum(map(str.__eq__, tagged, right)) >= 0.75 * len(rows)
    termed = [translate(line, glossary={noun: "Qwertz"}) for line, _, noun, _ in rows]
    right = [output.replace(own, "Qwertz") for _, output, _, own in rows]
    assert all("Qwertz" in output for output in termed)
    assert sum(map(str.__eq__, termed, right)) >= 0.75 * len(rows)


def test_a_glossary_is_read_as_people_save_it(translator, tmp_path):
    book = openpyxl.Workbook()
    for row in (["Note", "German", "English"], ["a pet", "Köter", "dog"]):
        book.active.append(row)
    book.save(tmp_path / "terms.xlsx")
    files = [
        tmp_path / "terms.xlsx",
        write(tmp_path / "terms.en-de.tsv", "\ufeffdog\tKöter\r\n\r\nred car\tFlitzer\r\n"),
        write(tmp_path / "terms.de-en.txt", [unicodedata.normalize("NFD", "Köter dog")]),
        write(tmp_path / "terms.csv", ["de;en", "Köter;Dog"]),
        write(tmp_path / "terms", ["dog\tKöter"]),
    ]
    wanted = Translator(translator, glossary={"dog": "Köter"}).translate(FIRST, "en", "de")
    assert "Köter" in wanted
    for path in files:
        result = cemat("translate", translator, *EN_DE, "--glossary", path, stdin=FIRST.encode())
        assert succeeded(result).out == f"{wanted}\n", path
    for path, message in (
        (write(tmp_path / "t.en-fr.tsv", ["dog\tchien"]), "named for en-fr"),
        (write(tmp_path / "t.tsv", ["dog"]), "t.tsv:1"),
        (tmp_path / "absent.tsv", "absent.tsv"),
    ):
        refused(cemat("translate", translator, *EN_DE, "--glossary", path), message)
    refused(cemat("translate", translator, *EN_DE, "--glossary", files[1], "--raw"), "`raw`")
    with pytest.raises(CematError, match="'dog'"):
        Translator(translator).translate(FIRST, "en", "de", glossary={"dog": None})


def test_warnings_count_lines_across_chunks_and_a_bad_line_does_not_end_a_pipe(translator):
    stdin = b"\n" * 2_100 + "The dog finds Ж.\n".encode() + b"caf\xe9\n" + FIRST.encode()
    result = cemat("translate", translator, *EN_DE, stdin=stdin)
    refused(result, "Line 2101: words in", "Line 2102: this is not UTF-8", "stdin:2102")
    assert result.out.split("\n")[2_101:] == [
        "",
        Translator(translator).translate(FIRST, "en", "de"),
        "",
    ]


def test_text_that_is_not_unicode_is_refused_with_its_line(translator):
    with pytest.raises(CematError, match="Line 2 holds a lone surrogate"):
        Translator(translator).translate([FIRST, "A \ud800 dog."], "en", "de")


def test_the_command_copies_blocks_of_code(translator):
    lines = ["```sh", FIRST, "", "```", FIRST, "<script>", FIRST, "</script>", "~~~", FIRST]
    result = succeeded(cemat("translate", translator, *EN_DE, stdin="\n".join(lines).encode()))
    lines[4] = Translator(translator).translate(FIRST, "en", "de")
    assert result.out.splitlines() == lines
    assert "Line 9: this block of code never ends" in result.err


def test_a_translator_keeps_the_usual_case_of_its_source_words(translator, ctranslate2, tmp_path):
    for folder in (translator / "model", ctranslate2):
        table = CaseTable.load(folder)
        assert [table.case_of(word, "en") for word in ("DOG", "qwertz")] == [Case.LOWER, None]
    with altered(path := ctranslate2 / "cases.arrow", path.read_bytes()[:-20]):
        refused(cemat("translate", ctranslate2, *EN_DE), "cases.arrow is damaged")
    (shutil.copytree(ctranslate2, tmp_path / "older") / "cases.arrow").unlink()
    plain, capitals = Translator(tmp_path / "older").translate([FIRST, FIRST.upper()], "en", "de")
    assert capitals == plain.upper()


def scored(folder, translations, references, *flags, language="de"):
    files = write(folder / "ours", translations), write(folder / "right", references)
    command = "evaluate", "--translations", files[0], "--reference", files[1], "-t", language
    result = succeeded(cemat(*command, "--json", *flags))
    return json.loads(result.out), " ".join(result.err.split())


RIGHT = [
    f"Der Hund Nummer {n} läuft {'sehr ' * (n % 5)}schnell zu {n * n} Häusern." for n in range(30)
]


def test_files_are_scored_and_compared_as_sacrebleu_does(tmp_path):
    ours, theirs = ([line.replace(word, "x") for line in RIGHT] for word in ("Hund", "e"))
    scores, warnings = scored(tmp_path, ours, RIGHT, "--against", write(tmp_path / "b", theirs))
    assert not warnings
    assert scores["bleu"] == sacrebleu.corpus_bleu(ours, [RIGHT]).score
    assert scores["chrf++"] == sacrebleu.corpus_chrf(ours, [RIGHT], word_order=2).score
    other = sacrebleu.corpus_chrf(theirs, [RIGHT], word_order=2).score
    assert scores["against"]["chrf++"]["other"] == pytest.approx(other)
    assert scores["against"]["bleu"]["p_value"] < 0.01
    command = "evaluate", "-t", "de", "--reference", tmp_path / "right"
    refused(cemat(*command, "--translations", write(tmp_path / "c", ours[1:])), "29 lines for 30")
    refused(cemat(*command, "--translations", tmp_path / "b", "--beam", 2), "--beam is for a model")
    refused(cemat(*command), "either a model")
    refused(cemat(*command, "run"), "needs --source and --input")


@pytest.mark.parametrize(
    ("references", "message"),
    [
        ([unicodedata.normalize("NFD", line) for line in RIGHT], "in NFC, BLEU is 100.0"),
        ([line * (n % 2) for n, line in enumerate(RIGHT)], "15 of the 30 references are blank"),
        ([line.replace(".", " .") for line in RIGHT], "references look tokenized"),
        ([line.lower() for line in RIGHT], "Ignoring case, BLEU is 100.0"),
        (["Собака бежит"] * 30, "Latin letters, and the references in Cyrillic"),
    ],
)
def test_a_misleading_score_is_sacrebleus_and_comes_with_a_warning(tmp_path, references, message):
    scores, warnings = scored(tmp_path, RIGHT, references)
    assert scores["bleu"] == sacrebleu.corpus_bleu(RIGHT, [references], force=True).score
    assert message in warnings
    assert len(scores["warnings"]) == 1


def test_lines_out_of_step_are_noticed(tmp_path, test_set):
    assert "in step?" in scored(tmp_path, test_set[1][1:], test_set[1][:-1])[1]


@pytest.mark.parametrize(
    ("language", "text", "flags", "name"),
    [
        ("yue", "我哋今日去香港", (), "zh"),
        ("bo", "ང་བོད་སྐད་ཤེས་ཀྱི་ཡོད", (), "char"),
        ("de", "Ja, gut", ("--tokenize", "intl"), "intl"),
        ("ja", "今日は東京へ行きます", (), "char"),
        ("ko", "오늘 서울에 갑니다", (), "13a"),
    ],
)
def test_bleus_tokenizer_suits_the_language(tmp_path, language, text, flags, name):
    scores, warnings = scored(tmp_path, [text], [text], *flags, language=language)
    try:
        own = sacrebleu.BLEU(trg_lang=language).tokenizer_signature
    except RuntimeError:
        assert f"sacrebleu[{language}]" in warnings
    else:
        name = own if language in ("ja", "ko") else name
    assert f"tok:{name}|" in scores["bleu_signature"]
