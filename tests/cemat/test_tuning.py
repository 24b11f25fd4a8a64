"""What `cemat fit` stores with a model: its search, and listed words that it has not learned."""

import json
import shutil
from collections import Counter
from functools import partial
from types import SimpleNamespace

import pytest

import cemat as package
from cemat.common.errors import CematError
from cemat.fitting.tuning import tune
from cemat.fitting.unlearned import Entry, WordLists, entries, word_counts
from cemat.schemas.lexicon import word_keys
from cemat.schemas.shards import ShardFolder
from cemat.text.word_spans import words_of
from cemat.translation.segments.listed import ListedWords
from cemat.translation.tuning import Tuning, save_tunings
from tests.cemat.test_segments import WORDS, backwards, same, sentences, told, translated
from tests.helpers import cemat, parallel, prepare, refused, succeeded, write

LONGER, LONGEST = {"length_penalty": 1.5}, {"min_ratio": 1}
ENTRIES = [Entry("kite", "Drachen", 0), Entry("oar", "Ruder", 3), Entry("dog", "Köter", 9)]


def listed(table, languages=("en", "de"), copied="nothing"):
    known = word_keys([*WORDS, "see", "and"])
    spelling = SimpleNamespace(truecase=str.lower, known_case=str.lower)
    words = ListedWords(
        table, copied, known, languages, (spelling, SimpleNamespace(truecase=str.title))
    )
    return {"listed": words, "languages": languages}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Kite sees the kite.", "Drachen der sieht Drachen."),
        ("the kites", "kites der"),
        ("red kite oar", "Ruder drachen rot"),
        ("The red kite", "Drachen rot der"),
        ("KITE", "DRACHEN"),
        ("a <b>kite</b> `kite`", "`kite` <b>drachen</b> ein"),
    ],
)
def test_a_listed_word_is_placed_by_the_model_and_keeps_its_case(text, expected):
    assert translated(text, backwards, **listed({"kite": "drachen", "oar": "Ruder"})) == expected


def test_german_nouns_get_and_lose_their_capitals():
    assert translated("a kite", same, **listed({"kite": "drachen"})) == "a Drachen"
    back = listed({"drachen": "kite"}, ("de", "en"))
    assert translated("Drachen und Drachen.", same, **back) == "Kite und kite."


@pytest.mark.parametrize(
    ("copied", "text", "shown"),
    [
        (
            "names",
            "Oars see Ann, a kite and 3 cats. Bob sees.",
            ["Oars see X1, a X2 and 3 cats.", "Bob sees."],
        ),
        ("names", "The Dog Sees Yachts", ["The dog sees yachts"]),
        ("words", "The dog sees 300 cats in Oslo.", ["The dog sees 300 X1 in X2."]),
    ],
)
def test_rare_names_or_words_are_copied(copied, text, shown):
    assert sentences(text, **listed({"kite": "Drachen"}, copied=copied)) == shown


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Ann Kite finds Bob Kite Kite.", "Ann Kite finds Bob Kite Kite."),
        ("The Kite finds Bob, Kite and a Kite.", "The Drachen finds Bob, Drachen and a Drachen."),
        ("The dog sees Bob kite.", "The dog sees Bob Drachen."),
        ("The dog sees Dr. Kite and Mrs. Kite.", "The dog sees Dr. Kite and Mrs. Kite."),
        ("The dog sees Bob. Kite sees the dog.", "The dog sees Bob. Drachen sees the dog."),
    ],
)
def test_the_rest_of_a_name_is_not_looked_up(text, expected):
    assert translated(text, same, **listed({"kite": "Drachen"}, copied="names")) == expected


def test_a_glossary_comes_before_the_list():
    settings = listed({"kite": "Drachen", "oar": "Ruder"}) | {"terms": [("red kite", "Rotmilan")]}
    assert sentences("a red kite, a kite, an oar", **settings) == ["a red kite, a X1, an X2"]


def test_a_listed_word_that_the_model_drops_is_added_and_replaces_nothing():
    def forgetful(sentence):
        return "Ann sieht den Hund.", None

    text, doubts = told("Ann sees the kite dog.", forgetful, **listed({"kite": "Drachen"}))
    assert (text, doubts) == ("Ann sieht den Drachen Hund.", set())


def test_the_table_has_single_words_with_their_likeliest_translations(tmp_path):
    english, german = ["a dog runs", "the dog", "a Dog sleeps"], ["ein Hund", "der Hund", "Hund da"]
    rows = ["dog\tKöter", "dog\tHund", "Kite\tDrachen / Milan", "Oslo\tOslo", "hot dog\tWurst"]
    lists = [
        write(tmp_path / "a.en-de.tsv", [*rows, "12\tzwölf", *(f"?\tw{n}" for n in range(101))]),
        write(tmp_path / "b.fr-en.tsv", ["cerf-volant\tkite", "chien\tdog", "truc\t?"]),
    ]
    corpora = [
        parallel(tmp_path, en=english, de=german),
        parallel(tmp_path, "v", {"split": "valid"}, en=["my kite"], de=["mein Milan"]),
        parallel(tmp_path, "light", {"weight": 0.25}, en=["dog oar"], de=["Köter Ruder"]),
        parallel(tmp_path, "f", fr=["un chien"]),
    ]
    succeeded(prepare(tmp_path, corpora, word_lists=list(map(str, lists))))
    known = WordLists(tmp_path / "recipe.yaml", tmp_path / "shards")
    shards, direction = ShardFolder(tmp_path / "shards"), ("en", "de")
    table, counts = known.translations(*direction), partial(word_counts, shards, direction)
    found = entries(table, [words_of(term, "en") for term in table], *map(counts, direction))
    assert found == [Entry("dog", "Hund", 3.25), Entry("kite", "Drachen", 0)]
    assert known.translations("de", "en")["milan"] == ["Kite"]
    assert known.translations("fr", "de")["chien"] == ["Köter", "Hund"]
    assert "truc" not in known.translations("fr", "de")


@pytest.mark.parametrize(
    ("gains", "words", "search"),
    [
        ({}, ["kite"], {}),
        ({"kite": -1, "oar": 5, "min_ratio": 1}, [], LONGEST),
        ({"kite": -0.1, "oar": 1, "dog": -1, "length_penalty": 1}, ["kite", "oar"], LONGER),
        ({"oar": 0.1, "dog": 5, "length_penalty": 1, "min_ratio": 1.1}, ["kite"], LONGER),
    ],
)
def test_unseen_words_must_not_lose_and_all_else_must_gain(gains, words, search):
    def score(tried):
        return sum(gains.get(key, 0) for key in (*tried.words, *tried.search))

    chosen = tune(score, [{}, LONGER, LONGEST], ENTRIES, Counter())
    assert (list(chosen.words), chosen.search, chosen.copied) == (words, search, "nothing")


@pytest.mark.parametrize(("names", "words", "copied"), [(1, 2, "words"), (1, 0, "names")])
def test_more_is_copied_while_that_gains(names, words, copied):
    gains = {"nothing": 0, "names": names, "words": words}
    chosen = tune(lambda tried: gains[tried.copied], [{}, LONGER], [], Counter({7: 5, 8: 4}))
    assert chosen == Tuning(copied=copied, known=(7,))


def test_a_model_and_its_export_follow_the_tuning_unless_a_flag_is_given(translator, tmp_path):
    model, line = shutil.copytree(translator / "model", tmp_path / "model"), "The dog finds a book."
    plain = package.Translator(model).translate(line, "en", "de")
    save_tunings(model, {"en-de": Tuning(search={"min_ratio": 2.5}, words={"kite": "Drachen"})})
    succeeded(cemat("export", model, "--format", "ctranslate2", "--out", tmp_path / "ct2"))
    for folder in (model, tmp_path / "ct2"):

        def said(*flags, text=line, folder=folder):
            return succeeded(cemat("translate", folder, *flags, stdin=text.encode())).out.strip()

        assert len(said()) > 1.5 * len(plain)
        assert said() == package.Translator(folder).translate([line, "A"], "en", "de")[0]
        assert said("--min-ratio", 0) == plain
        assert "Drachen" in said("--min-ratio", 0, text="The dog finds a kite.")
        assert "Drachen" not in said("--raw", text="The dog finds a kite.")
    flags = "-s", "en", "-t", "de", "--input", write(tmp_path / "a.txt", [line])
    succeeded(cemat("distill", model, *flags, "--out", tmp_path / "distilled"))
    (model / "tuning.json").unlink()
    refused(cemat("distill", model, *flags, "--out", tmp_path / "distilled"), "teacher")


@pytest.mark.parametrize(
    ("edit", "phrase"),
    [
        ({"search": {"beam": 2}}, "not beam"),
        ({"search": {"min_ratio": 9}}, "at most 3"),
        ({"words": {"kite": " "}}, "no translation"),
        ({"words": {"Kite": "Drachen"}}, "'kite'"),
        ({"words": {"red kite": "Rotmilan"}}, "glossary"),
        ({"word": {}}, "unknown key"),
    ],
)
def test_a_wrong_edit_is_named(translator, tmp_path, edit, phrase):
    model = shutil.copytree(translator / "model", tmp_path / "model")
    write(model / "tuning.json", [json.dumps({"format_version": 1, "directions": {"en-de": edit}})])
    with pytest.raises(CematError, match=f"tuning.json.*{phrase}"):
        package.Translator(model)


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        ('{"format_version": 1, "directions": {"en-ger": {}}}', "no direction 'en-ger'"),
        ('{"format_version": 1\n"directions": {}}', "line 2"),
    ],
)
def test_a_mistyped_tuning_is_named(translator, tmp_path, text, phrase):
    model = shutil.copytree(translator / "model", tmp_path / "model")
    write(model / "tuning.json", [text])
    with pytest.raises(CematError, match=f"tuning.json.*{phrase}"):
        package.Translator(model)
