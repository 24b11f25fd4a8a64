"""Raw text for other models: character links, code-switching, terms, chat and OpusTrainer."""

import json
import random

import pytest

from cemat import Shards
from cemat.common.errors import CematError
from cemat.shards.exports.annotations import has_letters
from cemat.shards.switching import spliced, without_gaps
from tests.cemat.test_exports import export, lines
from tests.helpers import cemat, contents, parallel, prepare, refused, succeeded, write

ENGLISH = [
    "🙂  The dog & the cat.",
    'Dog, "house"\tand DOG\u2028in Paris',
    *(f"See the {n}." for n in range(8)),
]
GERMAN = [
    "Die Katze & der Hund.",
    "Ein „Haus“ in Paris, 10\xa0000 Hunde",
    *(f"Sieh die {n}." for n in range(8)),
]


@pytest.fixture(scope="module", params=[{"merges": 50}, {"sentencepiece": 400}], ids=["bpe", "spm"])
def folder(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("raw")
    corpora = [
        parallel(folder, en=ENGLISH, de=GERMAN),
        parallel(folder, "v", {"split": "valid"}, en=["my cat"], de=["meine Katze"]),
        parallel(folder, "z", en=["I like my cat."], zh=["我喜欢猫。"]),
        parallel(folder, "f", fr=["L'eau et le chien du chat."]),
    ]
    write(folder / "muse/en-de.txt", ["dog hund", "cat katze", "house haus", "the die"])
    write(folder / "muse/en-fr.txt", ["dog chien", "cat chat", "sea eau"])
    write(folder / "muse/en-zh.txt", ["cat 猫", "like 喜欢"])
    recipe = {"dictionaries": "muse", "vocabulary": request.param, "cleaning": {"max_ratio": None}}
    succeeded(prepare(folder, corpora, **recipe))
    return folder / "shards"


def loaded(folder, kind, out, *flags):
    """The English to German splits of an export, as `datasets` reads them."""
    from datasets import load_dataset

    export(folder, kind, out, "--pair", "en-de,fr", *flags)
    if kind == "parquet":
        return load_dataset(str(out), "en-de")
    names = {"train": "train", "validation": "valid"}
    return load_dataset(
        "json", data_files={split: str(out / f"{n}.en-de.jsonl") for split, n in names.items()}
    )


@pytest.mark.parametrize("kind", ["jsonl", "parquet"])
def test_datasets_loads_raw_text_with_links_terms_and_messages(folder, tmp_path, kind):
    rows = loaded(folder, kind, tmp_path, "--terms", "--chat")["train"]
    assert (list(rows["src_text"]), list(rows["tgt_text"])) == (ENGLISH, GERMAN)
    linked = {
        (ENGLISH[0][k["src_start"] : k["src_end"]], GERMAN[0][k["tgt_start"] : k["tgt_end"]])
        for k in rows[0]["character_links"]
    }
    assert {("the", "Die"), ("dog", "Hund"), ("cat", "Katze"), (".", ".")} <= linked
    assert rows[0]["terms"] == [{"src": "dog", "tgt": "Hund"}, {"src": "cat", "tgt": "Katze"}]
    assert "house" in (sources := [term["src"] for term in rows[1]["terms"]])
    assert "Paris" not in sources
    question = "Translate from English to German. Use these terms: dog = Hund; cat = Katze"
    assert rows[0]["messages"] == [
        {"role": "user", "content": f"{question}\n\n{ENGLISH[0]}"},
        {"role": "assistant", "content": GERMAN[0]},
    ]


def test_only_training_prompts_are_code_switched(folder, tmp_path):
    found = loaded(folder, "jsonl", tmp_path, "--switch", 1, "--into", "fr", "--chat", "--terms")
    row, held_out = found["train"][0], found["validation"][0]
    assert row["switched_text"] == "🙂  The chien & the chat."
    question = "Translate from English to German.\n\n🙂  The chien & the chat."
    assert row["messages"][0]["content"] == question
    assert held_out["messages"][0]["content"].endswith("cat = Katze\n\nmy cat")
    assert len((tmp_path / "train.en-de.jsonl").read_text("utf-8").splitlines()) == len(ENGLISH)


def test_the_seed_and_the_rate_choose_the_words_as_in_python(folder, tmp_path):
    shards = Shards(folder)
    rows = shards.rows(pairs="en-de")
    out = export(folder, "jsonl", tmp_path, "--pair", "en-de", "--switch", 0.3, "--seed", 7)
    found = [json.loads(line)["switched_text"] for line in lines(out / "train.en-de.jsonl")]
    assert found == [shards.code_switch(row, 0.3, 7) for row in rows]
    assert len({shards.code_switch(rows[0], 0.3, seed) for seed in range(20)}) > 1
    assert shards.code_switch(rows[0], 0) == ENGLISH[0]
    in_french = {shards.code_switch(rows[0], 1, seed, "fr") for seed in range(20)}
    assert {shards.code_switch(rows[0], 1, seed, "fr,de") for seed in range(20)} - in_french
    assert not any("Hund" in shards.code_switch(rows[0], 1, seed) for seed in range(20))
    assert {shards.code_switch(rows[0], 0.15, seed, "fr") for seed in range(20)} == {
        "🙂  The chien & the cat.",
        "🙂  The dog & the chat.",
    }
    with pytest.raises(CematError, match="from 0 to 1"):
        shards.code_switch(rows[0], 15)


def test_a_replacement_has_the_case_and_the_spacing_of_its_place(folder):
    shards = Shards(folder)
    assert shards.code_switch(shards.rows(pairs="de-en")[0], 1, into="en").endswith(" & der Dog.")
    assert shards.code_switch(shards.rows(pairs="zh-en")[0], 1, into="en") == "我like cat。"
    french = shards.rows(pairs="fr")[0]
    assert shards.code_switch(french, 1, into="en") == "L'sea et le dog du cat."
    assert spliced("L'eau", {range(2): "The", range(1, 3): "overlap"}) == "The eau"
    assert without_gaps("党 团 ice cream 猫") == "党团 ice cream 猫"


def test_a_words_translations_are_listed_by_language(folder):
    shards = Shards(folder)
    assert shards.translations("cat", "eng") == {"de": ["katze"], "fr": ["chat"], "zh": ["猫"]}
    assert shards.translations("Hund", "de")["en"] == ["Dog"]
    assert shards.translations("zebra", "en") == shards.translations("", "en") == {}


def test_a_term_has_letters_in_any_script():
    words = "猫", "घर", "물", "ox", "a", "10:30", "...", "3D"
    assert list(filter(has_letters, words)) == ["猫", "घर", "물", "ox"]


def test_options_that_cannot_be_met_write_nothing(folder, tmp_path):
    command = "shards", "export", folder, "--out", tmp_path, "--format"
    refused(cemat(*command, "tsv", "--switch", 0), "--format jsonl")
    refused(cemat(*command, "jsonl", "--into", "fr"), "--switch 0.15")
    refused(cemat(*command, "jsonl", "--switch", 0.1, "--into", "es"), "not es")
    refused(cemat(*command, "opustrainer", "--pair", "fr"), "all monolingual")
    assert not contents(tmp_path)


def test_raw_text_needs_shards_that_kept_it(tmp_path):
    succeeded(prepare(tmp_path, [parallel(tmp_path, en=["Yes."], de=["Ja."])], keep_text=False))
    command = "shards", "export", tmp_path / "shards", "--out", tmp_path / "out", "--format"
    for flags in (["jsonl"], ["opustrainer"], ["parquet", "--chat"]):
        refused(cemat(*command, *flags), "keep_text")


def test_a_task_in_one_language_is_not_called_a_translation(tmp_path):
    files = {"source": write(tmp_path / "q", ["Why?"]), "target": write(tmp_path / "a", ["So."])}
    paired = {"language": "en"} | {side: path.name for side, path in files.items()}
    succeeded(prepare(tmp_path, [{"name": "p", "paired": paired}]))
    out = export(tmp_path / "shards", "jsonl", tmp_path / "out", "--chat", "--terms", "--switch", 1)
    (row,) = map(json.loads, lines(out / "train.en-en.jsonl"))
    assert [message["content"] for message in row["messages"]] == ["Why?", "So."]


def linked_tokens(line):
    source, target, links = (column.split() for column in line.split("\t"))
    return {(source[int(i)], target[int(j)]) for i, j in (link.split("-") for link in links)}


def test_opustrainers_links_count_the_tokens_between_spaces(folder, tmp_path):
    out = export(folder, "opustrainer", tmp_path, "--pair", "en-de,en-zh,fr", "--split", "train")
    assert {path.name for path in out.iterdir()} == {"train.en-de.tsv", "train.en-zh.tsv"}
    first, second, *_ = lines(out / "train.en-de.tsv")
    assert first.startswith("🙂 The dog & the cat.\tDie Katze & der Hund.\t")
    assert {('"house"', "„Haus“"), ("Paris", "Paris,")} <= linked_tokens(second)
    (chinese,) = lines(out / "train.en-zh.tsv")
    assert chinese.split("\t")[1] == "我 喜欢 猫 。"
    assert {("like", "喜欢"), ("cat.", "猫")} <= linked_tokens(chinese)


def test_opustrainers_modifiers_follow_the_links(folder, tmp_path, monkeypatch):
    pytest.importorskip("opustrainer")
    from opustrainer.modifiers.merge import MergeModifier
    from opustrainer.modifiers.placeholders import PlaceholderTagModifier
    from opustrainer.modifiers.retokenize import RetokenizeModifier
    from opustrainer.modifiers.surface import UpperCaseModifier

    monkeypatch.setattr(random, "random", lambda: 0.0)
    out = export(folder, "opustrainer", tmp_path, "--pair", "en-de,en-zh")
    german, chinese = (lines(out / f"train.en-{code}.tsv") for code in ("de", "zh"))
    tagged = list(PlaceholderTagModifier(1.0)(german))
    assert len(tagged) == len(german)
    assert '__source__ "house" __target__ „Haus“ __done__' in tagged[1]
    (line,) = PlaceholderTagModifier(1.0, custom_detok_trg="zh")(chinese)
    assert "__source__ like __target__ 喜欢 __done__" in line
    assert line.split("\t")[1] == "我喜欢猫。"
    (merged,) = MergeModifier(1.0, min_lines=2, max_lines=2)(german[:2])
    assert ("PARIS", "PARIS,") in linked_tokens(*UpperCaseModifier(1.0)([merged]))
    assert list(RetokenizeModifier()(german)) == german
