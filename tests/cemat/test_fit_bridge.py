"""A language with no pairs. The languages here are ciphers of one made-up grammar."""

import json
import random
import shutil
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
import sacrebleu

import cemat as package
from cemat.fitting.baselines import ignores_source, remedy, untranslated_share
from cemat.fitting.bridge import Bridge
from cemat.fitting.corpora import evenly_spaced
from cemat.fitting.rules import Stage, choose_stages
from cemat.fitting.synthetic import made_corpora
from cemat.fitting.word_by_word import (
    Usage,
    WrittenWord,
    candidates,
    noisy_back_translation,
    sources_of,
    word_by_word,
    word_table,
)
from cemat.trainer.presets import resolve_config
from tests.cemat.test_fit import commands, read, shorten  # noqa: F401
from tests.cemat.test_fit_rules import counts, laptop
from tests.helpers import cemat, parallel, refused, succeeded, write, write_yaml

WORDS = 60
LETTERS = {"en": "bdgaou", "de": "lmneiy", "fr": "rstäöü"}


def spelled(word, language):
    letters = LETTERS[language]
    digits = np.base_repr(word + 81, 3)
    return "".join(letters[int(digit) + 3 * (n % 2)] for n, digit in enumerate(digits))


def thoughts(count, seed):
    """Lines of word numbers, in which each word has a few that follow it."""
    grammar, rng = random.Random(0), random.Random(seed)
    followers = [grammar.sample(range(WORDS), 4) for _ in range(WORDS)]
    lines = [[rng.randrange(WORDS)] for _ in range(count)]
    for line in lines:
        for _ in range(rng.randint(6, 10)):
            line.append(rng.choice(followers[line[-1]]))
    return lines


def text(lines, language):
    return [" ".join(spelled(word, language) for word in line).capitalize() + "." for line in lines]


def usage(lines, language):
    return Usage(
        [[WrittenWord(spelled(word, language)) for word in line] for line in lines], language
    )


def test_contexts_find_the_words_that_a_list_lacks_and_overrule_its_wrong_entries():
    french, english = usage(thoughts(1_000, 1), "fr"), usage(thoughts(1_000, 2), "en")
    truth = {spelled(word, "fr"): spelled(word, "en") for word in range(WORDS)}
    listed = {
        spelled(w, "fr"): [spelled(w, "en"), spelled(w + 1, "en")] for w in range(0, WORDS, 3)
    }
    table = word_table(french, english, listed)
    assert sum(table.get(word) == truth[word] for word in truth) >= 0.9 * WORDS


def test_an_unlisted_word_has_its_stems_translations_and_those_that_sound_like_it():
    french, english = (
        Usage([list(map(WrittenWord, line.split()))], code)
        for code, line in (
            ("fr", "chien chiens Philippe or ?"),
            ("en", "dog dog hound Filipe or ?"),
        )
    )
    listed = dict.fromkeys(french.numbers, ()) | {"chien": ["cur", "hound", "Dog"]}
    dogs = ["dog", "hound", "cur"]
    expected = {"chien": dogs, "chiens": dogs, "philippe": ["filipe"], "?": ["?"]}
    assert candidates(french, english, listed) == expected


@pytest.mark.parametrize(
    ("written", "wanted"),
    [
        ("Voici| l'|eau| de| Paris|.", "Paris de l'eau Xy 水."),
        ("Voici|l'|eau|de|Paris|水|.", "Paris de l'eau Xy水."),
    ],
)
def test_looked_up_words_are_cased_and_spaced_as_the_target_text_is(written, wanted):
    line = [WrittenWord(word.strip(), word[0] != " ") for word in written.split("|")]
    table = {"a": "paris", "b": "de", "c": "l'", "d": "eau"}
    source = [WrittenWord(word) for word in ("A", "b", "c", "d", "Xy", "水", ".")]
    assert word_by_word(source, table, Usage([line], "fr")) == wanted


def test_a_noisy_source_has_every_form_of_a_word_near_its_place():
    french = Usage([list(map(WrittenWord, ["un", "un", "un", "une"]))], "fr")
    sources = sources_of({"a": "un"}, {"un": "a", "une": "a"})
    line, rng = (
        [WrittenWord("a"), *(WrittenWord(str(n)) for n in range(20)), WrittenWord("?")],
        random.Random(0),
    )
    made = [noisy_back_translation(line, sources, french, rng).split() for _ in range(300)]
    counts = Counter(word for words in made for word in words)
    assert 1.5 < counts["un"] / counts["une"] < 2.7
    assert 270 < counts["un"] + counts["une"] < 300 == counts["7"]
    assert {words[-1] for words in made} == {"?"}
    assert 1 < len({words.index("7") for words in made}) <= 6


@pytest.mark.parametrize("near", ["en", "de"])
@pytest.mark.parametrize("wanted", [["fr-de"], ["de-fr"], ["de-fr", "fr-de"]])
def test_each_stage_learns_what_the_next_must_translate(near, wanted):
    bridge = Bridge("fr", near, "de")
    tokens = counts(30_000)._replace(wanted=wanted, bridge=bridge)
    stages, _ = choose_stages(tokens, 20, laptop(), None, 1)
    assert stages[-1].config["pairs"] == wanted
    assert 12 < sum(resolve_config(stage.config).max_minutes for stage in stages) < 20
    for before, stage in pairwise(stages):
        assert set(stage.back_translated) <= set(before.config["pairs"])
    for stage in stages:
        made = (tuple(name.split("-")) for name in stage.back_translated)
        taught = {"-".join(each) for direction in made for each in bridge.taught(direction)}
        assert set(stage.config["pairs"]) <= taught | ({"en-de"} if near == "en" else set())


def test_a_bridge_trains_true_pairs_only_in_their_direction_and_sets_time_aside_to_prepare():
    tokens = counts(3_000)._replace(wanted=["fr-de"], bridge=Bridge("fr", "en", "de"))
    device = laptop()
    device.spent = 60
    stages, _ = choose_stages(tokens._replace(offered=["de-en"]), 10, device, None, 1)
    assert not any("en-de" in stage.config["pairs"] for stage in stages)
    assert sum(stage.config["max_minutes"] for stage in stages) < 6
    assert "too little time" not in " ".join(stages[-1].reasons)
    assert "too little time" in " ".join(choose_stages(tokens, 3, device, None, 1)[0][-1].reasons)


def test_a_missing_word_list_and_unused_text_are_said(tmp_path):
    path = recipe(tmp_path, parallel(tmp_path, "more", cs=text(thoughts(9, 4), "en")), pairs=False)
    said = succeeded(cemat("fit", path, "-s", "fr", "-t", "de", "--out", tmp_path / "o", "--check"))
    assert "TOO LITTLE" in said.out
    assert "text in cs is not used" in said.out


def recipe(folder, *more, pairs=True, listed="en"):
    paired = thoughts(300, 1)
    sides = {"en": text(paired, "en"), "de": text(paired, "de")}
    corpora = [
        parallel(folder, "pairs", **sides) if pairs else parallel(folder, "de", de=sides["de"]),
        parallel(folder, "french", fr=text(thoughts(300, 2), "fr")),
    ]
    entries = [f"{spelled(w, listed)}\t{spelled(w, 'fr')}" for w in range(WORDS)]
    words = str(write(folder / f"words.{listed}-fr.tsv", entries))
    return write_yaml(folder / "r.yaml", {"corpora": [*corpora, *more], "word_lists": words})


def test_a_language_with_no_pairs_is_reached_through_its_word_list(tmp_path, commands):  # noqa: F811
    out = tmp_path / "fit"
    command = "fit", recipe(tmp_path), "-s", "fr", "-t", "de", "--out", out
    plan = succeeded(cemat(*command, "--check")).out
    assert "word by word" in plan
    assert "translate 100% of the fr text's words into en" in plan
    shorten(out, 1)
    result = succeeded(cemat(*command))
    made = package.Shards(out / "shards-for-word-by-word").rows("train", "fr-de")
    into_german = str.maketrans(LETTERS["fr"], LETTERS["de"])
    assert len(made) > 200
    for row in made:
        french, german = ([w.lower() for w in side.words] for side in (row.source, row.target))
        assert {word.translate(into_german) for word in french} <= set(german)
    assert sum(len(r.source.words) for r in made) > 0.9 * sum(len(r.target.words) for r in made)
    last = package.Shards(out / "shards-for-translator")
    assert {r.source.text for r in made} <= {r.source.text for r in last.rows("train", "fr-de")}
    written = {
        c["name"]: c.get("direction") for c in read(out / "recipe-for-translator.yaml")["corpora"]
    }
    assert written["for-word-by-word-en-fr"] == "fr-de"
    assert "for-translator-en-fr" in written
    assert package.Translator(out).directions == ("de-fr", "fr-de")
    assert result.out.index("fr-de and back") < result.out.index("-s fr -t de")
    held = {row.source.text for row in package.Shards(out / "shards").rows("valid", "fr")}
    trained = (out / "for-translator/fr-de/corpus.fr").read_text().splitlines()
    assert json.loads((out / "scores.json").read_text())["round_trip"]["fr-de"]["sentences"] > 20
    assert held.isdisjoint(trained)
    del commands[:]
    succeeded(cemat(*command))
    assert commands == ["cemat-train"] * 3
    shutil.rmtree(out / "pretrained")
    refused(cemat(*command), "trained anew", str(out / "for-translator"))


@pytest.mark.parametrize(
    ("pairs", "listed", "direct", "bridge"),
    [
        (True, "de", 0, ["fr", "de", "de"]),
        (False, "de", 0, ["de", "fr", "fr"]),
        (True, "en", 0, ["fr", "en", "de"]),
        (True, "en", 40, ["fr", "en", "de"]),
        (True, "en", 100, []),
    ],
)
def test_the_route_follows_from_the_pairs_and_the_list(tmp_path, pairs, listed, direct, bridge):
    few = thoughts(direct, 3)
    more = [parallel(tmp_path, "few", fr=text(few, "fr"), de=text(few, "de"))] if direct else []
    path, out = recipe(tmp_path, *more, pairs=pairs, listed=listed), tmp_path / "fit"
    succeeded(cemat("fit", path, "-s", "de", "-t", "fr", "--out", out, "--check"))
    found = json.loads((out / "fit.json").read_text())["stages"][-1]["bridge"]
    assert found == bridge or (not pairs and sorted(set(found)) == ["de", "fr"])
    assert read(out / "translator.yaml")["pairs"] == ["de-fr", "fr-de"][: 1 + (not direct)]


def test_a_bridge_draws_a_few_true_pairs_more_often_and_ends_on_them(tmp_path):
    few = thoughts(40, 3)
    true = parallel(tmp_path, "few", fr=text(few, "fr"), de=text(few, "de"))
    valid = {code: text(thoughts(30, 4), code) for code in ("fr", "de")}
    unlike = parallel(tmp_path, "unlike", fr=text(thoughts(300, 5), "en"))
    path = recipe(tmp_path, true, unlike, parallel(tmp_path, "v", {"split": "valid"}, **valid))
    out = tmp_path / "fit"
    succeeded(cemat("fit", path, "-s", "fr", "-t", "de", "--out", out, "--check"))
    *earlier, last = (
        Stage(**each) for each in json.loads((out / "fit.json").read_text())["stages"]
    )
    assert "weight" not in (out / "recipe.yaml").read_text()
    assert 0 < resolve_config(last.config).data.final_share <= 0.2
    assert all(entry["weight"] < 0.5 for entry in made_corpora(last, out))
    assert all(entry["weight"] < 0.5 for entry in made_corpora(earlier[0], out, last))
    assert not any("weight" in entry for stage in earlier for entry in made_corpora(stage, out))


def test_a_model_that_is_worse_than_a_baseline_is_said_to_be(tmp_path):
    lines, out = thoughts(300, 1), tmp_path / "fit"
    files = [write(tmp_path / f"a.{code}", text(lines, code)) for code in ("en", "de")]
    command = "fit", *files, "-s", "en", "-t", "de", "--out", out
    succeeded(cemat(*command, "--check"))
    shorten(out, 1)
    result = succeeded(cemat(*command))
    found = json.loads((out / "scores.json").read_text())["valid"]["en-de"]["baselines"]
    rows = package.Shards(out / "shards").rows("valid", "en-de")
    sources, references = [r.source.text for r in rows], [r.target.text for r in rows]
    copied = sacrebleu.corpus_chrf(sources, [references]).score
    assert found["copy"]["chrf"] == pytest.approx(copied, abs=0.01)
    assert found["look_up"]["bleu"] > 95
    assert "looking up each word. It read its pairs only 0." in " ".join(result.err.split())
    assert "More pairs" in remedy(50)


def test_translations_of_other_lines_are_told_from_weak_ones():
    references = text(thoughts(60, 1), "de")
    assert ignores_source(text(thoughts(60, 2), "de"), references, "de")
    assert not ignores_source([line[: len(line) // 2] for line in references], references, "de")


def test_words_that_a_translation_keeps_are_counted_in_any_script():
    assert untranslated_share(["Le chien a 3 os."], ["The Chien has 3 bones."], "fr") == 0.25
    assert untranslated_share(["我们喜欢音乐。"], ["We like 音乐."], "zh") == pytest.approx(1 / 3)


def test_scored_rows_come_from_all_over_a_set():
    assert evenly_spaced(range(10), 4) == [0, 2, 5, 7]
    assert evenly_spaced(range(3), 4) == evenly_spaced(range(3), None) == [0, 1, 2]
