"""Shards for other people's models: chats with a user's own prompts, and WebDataset's loader."""

import json
import runpy
import sys

import pytest

from cemat.shards.exports.chat import question
from tests.cemat.test_exports import export, lines
from tests.helpers import cemat, column, parallel, prepare, refused, sentences, succeeded, write
from tests.test_layout import ROOT

ENGLISH = [
    "The dog has a cat.",
    r"Use {text}, {0}, {{ bos_token }} and \1 \g<0> {",
    "Yes, {target}.",
]
GERMAN = ["Der Hund hat eine Katze.", "Nimm {terms}, {% raw %} und %s dazu }", "Ja, {source}."]
PLAIN, HINTED = "Put this {source} into {target}: {text}", "{target}, with {terms}:\n{text}"
EXAMPLE = str(ROOT / "examples/webdataset_loader.py")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("other")
    corpora = [
        parallel(folder, en=ENGLISH, de=GERMAN),
        parallel(folder, "back", {"direction": "en-de"}, en=["Made up."], de=["Erfunden."]),
        parallel(folder, "many", {"check_content": False}, en=sentences(230), fr=sentences(230, 1)),
        parallel(folder, "mono", de=["Allein."]),
    ]
    write(folder / "muse/en-de.txt", ["dog hund", "cat katze"])
    succeeded(prepare(folder, corpora, dictionaries="muse", shard_lines=50))
    return folder / "shards"


def chats(out, pair):
    return [json.loads(line)["messages"] for line in lines(out / f"train.{pair}.jsonl")]


@pytest.fixture(scope="module")
def prompted(folder):
    flags = "--both-directions", "--prompt", PLAIN, "--prompt", HINTED
    return export(folder, "jsonl", folder.with_name("chats"), *flags)


def test_a_users_prompts_are_filled_in_both_directions_with_hints(prompted):
    there, back = (
        [[message["content"] for message in chat] for chat in chats(prompted, pair)]
        for pair in ("en-de", "de-en")
    )
    assert there == [
        [f"German, with dog = Hund; cat = Katze:\n{ENGLISH[0]}", GERMAN[0]],
        [f"Put this English into German: {ENGLISH[1]}", GERMAN[1]],
        [f"Put this English into German: {ENGLISH[2]}", GERMAN[2]],
        ["Put this English into German: Made up.", "Erfunden."],
    ]
    assert back == [
        [f"English, with Hund = dog; Katze = cat:\n{GERMAN[0]}", ENGLISH[0]],
        [f"Put this German into English: {GERMAN[1]}", ENGLISH[1]],
        [f"Put this German into English: {GERMAN[2]}", ENGLISH[2]],
    ]
    assert len(lines(prompted / "train.de.jsonl")) == 1


def test_a_direction_that_is_named_too_is_written_once(folder, tmp_path):
    export(folder, "marian", tmp_path, "--pair", "en-de,de-en", "--both-directions")
    for pair, rows in (("en-de", 4), ("de-en", 3)):
        assert {len(lines(path)) for path in tmp_path.glob(f"train.{pair}.*")} == {rows}


def test_only_the_placeholders_of_a_prompt_are_filled_in():
    prompt = r'As {"de": "…"} \1 {0} {text.__class__} {text!r} { {{text}} [{terms}]'
    asked = question("{terms}", ("en", "de"), [("{text}", r"\g<0>")], [prompt], 1)
    assert asked == r'As {"de": "…"} \1 {0} {text.__class__} {text!r} { {{terms}} [{text} = \g<0>]'
    assert (
        question("Hi", ("en", "de"), [], [HINTED], 1) == "Translate from English to German.\n\nHi"
    )
    assert question("Hi", ("en", "de"), [("a", "b")], ["Say {text}"], 1) == "Say Hi"
    assert question("Why?", ("en", "en"), [], ["Answer: {text}"], 1) == "Answer: Why?"


def test_the_seed_draws_among_the_prompts_that_fit():
    def drawn(seed):
        prompts = "A {text}", "B {text}", "C {terms} {text}"
        return [question(text, ("en", "de"), [], prompts, seed)[0] for text in sentences(40)]

    assert set(drawn(1)) == {"A", "B"}
    assert drawn(1) == drawn(1) != drawn(2)


def test_mistaken_prompts_are_told(folder, tmp_path):
    command = "shards", "export", folder, "--out", tmp_path, "--pair", "en-de", "--format"
    refused(cemat(*command, "jsonl", "--prompt", "Translate {txt}"), "Add {text}")
    refused(cemat(*command, "jsonl", "--prompt", "\udcfcbersetze {text}"), "UTF-8")
    refused(cemat(*command, "tsv", "--prompt", PLAIN), "--format jsonl")
    refused(cemat(*command, "arrow", "--both-directions"), "Leave out --both-directions")
    warned = succeeded(cemat(*command, "jsonl", "--prompt", "In {language}: {text}"))
    assert "{language} stays as it is" in warned.err
    assert chats(tmp_path, "en-de")[0][0]["content"] == f"In {{language}}: {ENGLISH[0]}"


def test_a_chat_models_own_template_takes_the_messages(prompted, hub_tokenizer):
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(hub_tokenizer("HuggingFaceTB/SmolLM2-135M-Instruct"))
    for request, answer in chats(prompted, "en-de") + chats(prompted, "de-en"):
        whole = tokenizer.apply_chat_template([request, answer])["input_ids"]
        asked = tokenizer.apply_chat_template([request], add_generation_prompt=True)["input_ids"]
        # So a trainer can mask the prompt, and the model learns the translation and its end.
        assert whole[: len(asked)] == asked
        assert tokenizer.decode(whole[len(asked) :]) == f"{answer['content']}<|im_end|>\n"
        assert f"user\n{request['content']}<|im_end|>" in tokenizer.decode(asked)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:This DataLoader will create")
@pytest.mark.parametrize(
    ("sample", "workers", "ranks"), [("block", 3, 1), ("pair", 2, 1), ("block", 3, 2)]
)
def test_the_webdataset_example_gives_each_row_once_an_epoch(
    folder, tmp_path, monkeypatch, sample, workers, ranks
):
    export(folder, "webdataset", tmp_path, "--sample", sample, "--pair", "en-fr")
    tars = [str(path) for path in tmp_path.rglob("*.tar")]
    assert len(tars) == 5  # So one of six workers has none.
    epoch_loader = runpy.run_path(EXAMPLE)["epoch_loader"]

    def read(epoch):
        for rank in range(ranks):
            monkeypatch.setenv("RANK", str(rank))
            monkeypatch.setenv("WORLD_SIZE", str(ranks))
            for batch in epoch_loader(tars, epoch, workers, 16):
                yield from (row["src_text"] for row in batch)

    first, again, second = (list(read(epoch)) for epoch in (0, 0, 1))
    assert sorted(first) == sorted(second) == sorted(column(folder, "src_text", "train/en-fr"))
    assert first == again != second


@pytest.mark.slow
def test_the_webdataset_example_runs(folder, tmp_path, monkeypatch, capsys):
    export(folder, "webdataset", tmp_path)
    monkeypatch.setattr(sys, "argv", [EXAMPLE, str(tmp_path / "train")])
    runpy.run_path(EXAMPLE, run_name="__main__")
    assert capsys.readouterr().out.count(": 235 rows") == 2
