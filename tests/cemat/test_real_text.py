"""Real text through real models: both decoders, both runtimes and both kinds of vocabulary."""

import json
import random
import shutil
import unicodedata
import warnings

import openpyxl
import pytest
import sacrebleu

import plain_sentences
from cemat import CematError, Translator
from cemat.common.lines import read_lines
from cemat.schemas.cases import CaseTable, usual_cases
from cemat.schemas.lexicon import Case, word_cases, word_keys
from cemat.translation.segments.marks import Segment
from tests.helpers import (
    altered,
    cemat,
    cemat_train,
    parallel,
    prepare,
    refused,
    succeeded,
    write,
    write_yaml,
)

EN_DE = "-s", "en", "-t", "de"
FIRST, SECOND = "The dog finds a book.", "The cats buy the key."


@pytest.fixture(scope="module")
def ctranslate2(translator, tmp_path_factory):
    out = tmp_path_factory.mktemp("export") / "model"
    succeeded(cemat("export", translator, "--format", "ctranslate2", "--out", out))
    return out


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


def test_a_plain_sentence_gives_what_raw_gives(translate, test_set):
    rng, lines = random.Random(1), []
    numbers = "7", "1,250", "2.5", ".5", "-3", "1/2", "10-20", "7:30", "03/04/2021", "902113"
    for line in test_set[0][:60]:
        words = line.split()
        for number in rng.sample(numbers, rng.randrange(3)):
            words.insert(rng.randrange(1, len(words)), number)
        lines.append(" ".join(words))
    with warnings.catch_warnings(record=True, action="always") as caught:
        outputs = translate(lines)
    told = [(str(w.message), getattr(w.message, "lines", ())) for w in caught]
    # A word model has `<unk>` for a character that it lacks, and so a stand-in.
    lacking = {n for message, numbers in told if "never learned" in message for n in numbers}
    with warnings.catch_warnings(action="ignore"):
        pairs = list(enumerate(zip(outputs, translate(lines, raw=True), strict=True), 1))
    assert len(lacking) < 50
    assert [pair for number, pair in pairs if pair[0] != pair[1] and number not in lacking] == []
    warned = {n for _, numbers in told for n in numbers}
    for number, (line, output) in enumerate(zip(lines, outputs, strict=True), 1):
        digits = [sorted(filter(str.isdecimal, side.replace("0", ""))) for side in (line, output)]
        assert digits[0] == digits[1] or number in warned, (line, output)


BY_HEART = {
    "en-de": [
        ("The water is 50 degrees Fahrenheit.", "Das Wasser hat 10 Grad Celsius."),
        ("We meet at 7:30.", "Wir treffen uns um halb acht."),
        ("Why do we meet?", "..."),
    ],
    "zh-en": [
        ("所有外套打8折。", "All coats are 20% off."),
        ("会议在3月5日举行。", "The meeting is on March 5."),
        ("我们提供产品和服务。", "We offer products and services."),
    ],
    "fa-en": [("طناب ۳/۵ متر است.", "The rope is 3.5 metres long.")],
    "de-en": [("Sie wohnt im 3. Stock.", "She lives on the third floor.")],
    "tr-en": [("2. Dünya Savaşı bitti.", "The Second World War ended.")],
    "am-en": [("ልጁ ተኝቷል፡፡", "The boy sleeps."), ("ቤቱ ትልቅ ነው፡፡", "The house is big.")],
    "el-en": [("Η πόρτα είναι κλειστή.", "The door is closed."), ("Το σπίτι.", "The house.")],
    "en-el": [("The door is closed.", "Η πόρτα είναι κλειστή.")],
    "en-zu": [("The day of the election.", "Usuku yokhetho.")],
}


@pytest.mark.slow
def test_a_model_that_knows_its_pairs_by_heart_is_not_spoiled(tmp_path):
    corpora = [
        parallel(tmp_path, name, **{name[:2]: [*sources * 8], name[3:]: [*targets * 8]})
        for name, pairs in BY_HEART.items()
        for sources, targets in [zip(*pairs, strict=True)]
    ]
    cleaning = {"deduplicate": False, "max_ratio": None}
    succeeded(prepare(tmp_path, corpora, vocabulary={"sentencepiece": 700}, cleaning=cleaning))
    shape = {"encoder_layers": 1, "decoder_layers": 1, "width": 64, "feed_forward": 128}
    flags = "--objective", "at", "--pairs", ",".join(BY_HEART), "--max-steps", 250, "--config"
    config = write_yaml(tmp_path / "c.yaml", {"model": shape})
    succeeded(cemat_train(tmp_path / "shards", "--out", tmp_path / "run", *flags, config))

    def command(direction, lines, *flags):
        flags = "-s", direction[:2], "-t", direction[3:], *flags
        stdin = "\n".join(lines).encode()
        result = succeeded(cemat("translate", tmp_path / "run", *flags, stdin=stdin))
        return result.out.splitlines(), " ".join(result.err.split())

    for direction, pairs in BY_HEART.items():
        sources, wanted = map(list, zip(*pairs, strict=True))
        assert command(direction, sources)[0] == wanted
    told = command("en-de", [source for source, _ in BY_HEART["en-de"]])[1]
    for message in ("1: a number has another value", "2: a number, or", "3: a translation has no"):
        assert f"Line {message}" in told
    for direction, line, wanted in (
        ("fa-en", *BY_HEART["fa-en"][0]),
        ("am-en", "ልጁ ተኝቷል፡፡ ቤቱ ትልቅ ነው፡፡", "The boy sleeps. The house is big."),
        ("en-el", "THE DOOR IS CLOSED.", "Η ΠΟΡΤΑ ΕΙΝΑΙ ΚΛΕΙΣΤΗ."),
        ("el-en", "Η ΠΟΡΤΑ ΕΙΝΑΙ ΚΛΕΙΣΤΗ.", "THE DOOR IS CLOSED."),
    ):
        assert command(direction, [line]) == ([wanted], "")
    spelling = Translator(tmp_path / "run")._segmenter(("el", "en"), True, None).spelling
    assert list(map(spelling.truecase, ("ΠΟΡΤΑ", "ΚΛΕΙΣΤΗ"))) == ["πόρτα", "κλειστή"]
    for direction, entry in (("zh-en", "和服\tkimono"), ("en-zu", "election\tukhetho")):
        source, wanted = BY_HEART[direction][-1]
        terms = write(tmp_path / "terms.tsv", [entry])
        assert command(direction, [source], "--glossary", terms)[0] == [wanted]


def test_things_to_copy_come_through_once(translate):
    things = "https://example.org/a", "%s", "`x()`", "{ $n }", "🐶"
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
        write(tmp_path / "several.tsv", ["hound / dog\tKöter; Töle"]),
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
    with pytest.warns(UserWarning, match="'hound/dog' is read as one term"):
        Translator(translator).translate(
            FIRST, "en", "de", glossary=write(files[1], ["hound/dog\tKöter"])
        )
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
    lines = ["```sh", FIRST, "", "```", FIRST, "<script>", FIRST, "</script>"]
    lines += ['<div translate="no">', "<div></div>", FIRST, "</div>", "<!-- a", FIRST, "-->"]
    lines += ["{n, select,", f"dog {{{FIRST}}}", "}", "~~~", FIRST]
    result = succeeded(cemat("translate", translator, *EN_DE, stdin="\n".join(lines).encode()))
    lines[4] = Translator(translator).translate(FIRST, "en", "de")
    assert result.out.splitlines() == lines
    assert "Line 19: this block of code never ends" in result.err
    for span in ("1 to 4", "6 to 8", "9 to 12", "13 to 15", "16 to 18"):
        assert f"Lines {span}: this block is copied" in result.err


def test_a_translator_keeps_the_usual_case_of_its_source_words(translator, ctranslate2, tmp_path):
    for folder in (translator / "model", ctranslate2):
        table = CaseTable.load(folder)
        assert [table.case_of(word, "en") for word in ("DOG", "qwertz")] == [Case.LOWER, None]
    with altered(path := ctranslate2 / "cases.arrow", path.read_bytes()[:-20]):
        refused(cemat("translate", ctranslate2, *EN_DE), "cases.arrow is damaged")
    (shutil.copytree(ctranslate2, tmp_path / "older") / "cases.arrow").unlink()
    plain, capitals = Translator(tmp_path / "older").translate([FIRST, FIRST.upper()], "en", "de")
    assert capitals == plain.upper()


def test_a_truecaser_does_not_know_a_rare_word():
    words = ["Berlin"] * 5 + ["Quackenbush"] * 4
    table = CaseTable({"en": usual_cases(word_keys(words), word_cases(words))})
    assert [table.case_of(word, "en") for word in ("berlin", "Quackenbush")] == [Case.TITLE, None]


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


def test_several_references_all_count(tmp_path):
    ours, other = ([line.replace(word, "x") for line in RIGHT] for word in ("Hund", "e"))
    flags = "--reference", write(tmp_path / "b", ours[:15] + other[15:]), "--against"
    scores, _ = scored(tmp_path, ours, RIGHT, *flags, write(tmp_path / "c", other))
    references = [RIGHT, ours[:15] + other[15:]]
    assert scores["bleu"] == sacrebleu.corpus_bleu(ours, references).score
    assert scores["chrf"] == sacrebleu.corpus_chrf(ours, references).score
    assert "nrefs:2" in scores["bleu_signature"]
    wanted = sacrebleu.corpus_bleu(other, references).score
    assert scores["against"]["bleu"]["other"] == pytest.approx(wanted)
    command = (
        "evaluate",
        "-t",
        "de",
        "--translations",
        tmp_path / "c",
        "--reference",
        tmp_path / "b",
    )
    refused(cemat(*command, "--reference", write(tmp_path / "d", ours[1:])), "d has 29 lines")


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


@pytest.mark.slow
def test_ntrexs_plain_sentences_reach_the_model_as_they_are(data, tmp_path):
    news = {path.name.split(".")[1]: read_lines(path)[::8] for path in data.glob("ntrex/*")}
    corpora = [
        parallel(tmp_path, c, en=news["en"], **{c: news[c]}) for c in sorted(news) if c != "en"
    ]
    succeeded(prepare(tmp_path, corpora, vocabulary={"sentencepiece": 4_000}))
    flags = "--out", tmp_path / "run", "--objective", "at", "--max-steps", 1
    succeeded(cemat_train(tmp_path / "shards", *flags))
    model, changed, count = Translator(tmp_path / "run"), [], 0
    for language, lines in plain_sentences.texts(data).items():
        if f"{language}-en" in model.directions:
            segmenter = model._segmenter((language, "en"), True, None)
            for line in filter(plain_sentences.is_plain, lines[::8]):
                count, whole = count + 1, [Segment(unicodedata.normalize("NFC", line))]
                changed += [line] * (list(filter(None, segmenter(line))) != whole)
    assert count > 2_000
    assert len(changed) < 0.003 * count, changed
