import contextlib
import json
import os
import re
import shutil
import signal
import sys
import time
from unittest import mock

import psutil
import pytest
import sacrebleu
import yaml

import cemat as package
from cemat.cli import fitting
from cemat.common.errors import CematError
from cemat.fitting.machine import TimedMachine
from cemat.trainer.presets import resolve_config
from cemat.trainer.timing import Speed
from tests.helpers import (
    cemat,
    cemat_train,
    contents,
    parallel,
    prepare,
    refused,
    sentences,
    succeeded,
    write,
    write_yaml,
)
from tests.test_released import RELEASED

LANGUAGES = "-s", "en", "-t", "de"
ENGLISH, GERMAN = sentences(300), sentences(300, seed=1)


@pytest.fixture(autouse=True)
def commands(monkeypatch):
    """The commands that `fit` runs. They run in this process, and no step is timed."""
    ran = []

    def run_command(program, *arguments):
        ran.append(program if program != "cemat" else arguments[0])
        workers = ("--workers", 1) * (arguments[0] == "prepare")
        result = (cemat if program == "cemat" else cemat_train)(*arguments, *workers)
        if result.code:
            raise CematError(result.err)

    monkeypatch.setattr(fitting, "run_command", run_command)
    monkeypatch.setattr(TimedMachine, "time_stage", lambda *_: Speed(10_000, 0))
    return ran


def files(folder):
    return write(folder / "a.en", ENGLISH), write(folder / "a.de", GERMAN)


def read(path):
    return yaml.safe_load(path.read_text())


def shorten(out, steps=3):
    """Edit the configs as a user may."""
    for stage in json.loads((out / "fit.json").read_text())["stages"]:
        config = out / f"{stage['name']}.yaml"
        write_yaml(config, read(config) | {"max_steps": steps, "validation": {"rows": 2}})


def test_two_files_become_a_translator_by_the_real_commands(tmp_path, monkeypatch):
    monkeypatch.undo()
    test = write(tmp_path / "t.tsv", ["English\tGerman", *(f"{e}\t{e}" for e in sentences(3, 5))])
    out = tmp_path / "my [fit]"
    flags = *LANGUAGES, "--test", test, "--out", out, "--max-minutes", 0.1, "--workers", 1
    result = succeeded(cemat("fit", *files(tmp_path), *flags))
    scores, translator = json.loads((out / "scores.json").read_text()), package.Translator(out)
    assert translator.directions == ("en-de",)
    assert "prepare --workers=1" in result.err
    found = translator.translate(sentences(3, 5), "en", "de")
    expected = sacrebleu.corpus_chrf(found, [sentences(3, 5)]).score
    assert scores["test"]["en-de"]["chrf"] == pytest.approx(expected, abs=0.01)
    assert 30 < scores["valid"]["en-de"]["sentences"] < 70
    for phrase in (
        "are held out",
        "dropout is",
        "timed steps",
        "en-de valid",
        "reference  ",
        "cemat export",
    ):
        assert phrase in result.out
    assert re.search(r"en-de: In \d+ of \d+ sentences, ", result.err)
    assert not re.search(r"Lines? \d", result.err)


def test_edited_configs_are_obeyed_and_the_same_command_resumes(tmp_path, commands):
    out, valid = tmp_path / "fit", write(tmp_path / "v.tsv", ["aa bb\tcc dd"])
    text = write(tmp_path / "text.de", sentences(20, seed=2))
    flags = *LANGUAGES, "--valid", valid, "--monolingual", text, "--out", out
    flags += "--monolingual", write(tmp_path / "more.jsonl", ['{"de": "Ein Satz steht hier."}'])
    command = "fit", *files(tmp_path), *flags
    assert "you have edited" not in succeeded(cemat(*command, "--check")).out
    assert commands == ["prepare"]
    assert "held_out" not in (out / "recipe.yaml").read_text()
    shorten(out)
    assert succeeded(cemat(*command)).out.count("As you have edited it.") == 2
    assert commands[2:] == ["cemat-train", "distill", "prepare", "cemat-train"]
    rows = package.Shards(out / "shards-back-translated")._files.manifest.corpora
    assert [(c.direction, c.read) for c in rows if c.tagged] == [("en-de", 21)]
    assert {c.pair for c in rows} == {"de-en"}
    assert json.loads((out / "model/model.json").read_text())["step"] == 3
    weights = (out / "model/model.safetensors").read_bytes()
    edited = '{"format_version": 1, "directions": {"en-de": {"words": {"kite": "Drachen"}}}}'
    (out / "model/tuning.json").write_text(edited)
    succeeded(cemat(*command))
    assert (out / "model/tuning.json").read_text() == edited
    assert commands[6:] == ["cemat-train"] * 2
    assert (out / "model/model.safetensors").read_bytes() == weights
    refused(cemat(*command, "--max-minutes", 5), "another --max-minutes (none)")
    moved = shutil.copy(command[1], tmp_path / "moved.en")
    refused(cemat("fit", moved, *command[2:]), str(command[1]))
    write_yaml(first := out / "pretrained.yaml", read(first) | {"max_steps": 5})
    later = [
        str(out / name) for name in ("back-translated", "shards-back-translated", "translator")
    ]
    refused(cemat(*command), f"delete {', '.join(later)}.")
    for folder in later:
        shutil.rmtree(folder)
    succeeded(cemat(*command))
    assert json.loads((out / "pretrained/model/model.json").read_text())["step"] == 5
    assert (out / "model/model.safetensors").read_bytes() != weights
    assert (
        (out / "tuning.old.json").read_text() == edited != (out / "model/tuning.json").read_text()
    )
    shutil.rmtree(out / "pretrained")
    refused(cemat(*command), "trained anew")

    again = tmp_path / "again"
    command = "fit", *files(tmp_path), *LANGUAGES, "--both", "--valid", valid, "--init", out
    succeeded(cemat(*command, "--out", again, "--check"))
    shorten(again, 1)
    succeeded(cemat(*command, "--out", again))
    assert package.Translator(again).directions == ("de-en", "en-de")
    assert json.loads((again / "translator/run.json").read_text())["init"]

    def translated(model, *languages):
        return cemat("translate", model, *languages, stdin=ENGLISH[0].encode())

    assert succeeded(translated(out)).out == succeeded(translated(out, *LANGUAGES)).out
    assert succeeded(translated(again, "-t", "deu")).out == translated(again, *LANGUAGES).out
    refused(translated(again), "-s and -t", "de-en")
    refused(translated(out, "-s", "de"), "-s and -t", "en-de")

    entries = {"corpora": [parallel(tmp_path, en=ENGLISH, de=GERMAN)], "vocabulary": {"merges": 9}}
    recipe, flags = write_yaml(tmp_path / "r.yaml", entries), ("--init", out, "--check")
    assert "in place of the" in succeeded(cemat("fit", recipe, *flags, "--out", again / "r")).err


def test_a_changed_input_gets_a_new_plan_or_after_training_a_refusal(tmp_path):
    english, german = write(tmp_path / "a.en", ENGLISH[:60]), write(tmp_path / "a.de", GERMAN[:60])
    command = "fit", english, german, *LANGUAGES, "--out", (out := tmp_path / "fit")
    succeeded(cemat(*command, "--check"))
    before = read(out / "recipe.yaml")
    files(tmp_path)
    assert f"{german}, {english} changed" in succeeded(cemat(*command, "--check")).err
    assert read(out / "recipe.old.yaml") == before
    assert read(out / "recipe.yaml")["corpora"][0]["held_out"] < before["corpora"][0]["held_out"]
    shorten(out, 1)
    succeeded(cemat(*command))
    write(german, GERMAN[::-1])
    before = contents(out)
    assert str(english) not in refused(cemat(*command), f"{german} changed").err
    assert contents(out) == before


def test_no_output_has_a_urls_secrets(tmp_path, web):
    write(web.folder / "c.json", [json.dumps({"en": e, "de": e[::-1]}) for e in ENGLISH])
    url, out = f"{web.url.replace('//', '//me:hunter2@')}/c.json?token=hunter2", tmp_path / "fit"
    command = "fit", url, *LANGUAGES, "--out", out
    with mock.patch.dict(os.environ):
        said = [refused(cemat("fit", url.replace("c.json", "d.json"), *command[2:]), "d.json")]
        said += [succeeded(cemat(*command, "--check"))]
    shorten(out, 1)
    with mock.patch.dict(os.environ):
        said += [succeeded(cemat(*command)), refused(cemat(*command[:-2], "--both", "--out", out))]
    assert all(name.endswith("hunter2") and own["Authorization"] for _, name, own in web.requests)
    assert "hunter2" not in f"{said} {contents(out)}"


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_signal_stops_fit_and_its_children(tmp_path, number):
    command = "fit", *files(tmp_path), *LANGUAGES, "--out", (out := tmp_path / "fit")
    succeeded(cemat(*command, "--check"))
    write_yaml(path := out / "pretrained.yaml", read(path) | {"max_minutes": 10, "log_every": 1})
    with psutil.Popen([sys.executable, "-m", "cemat", *command, "--workers", "1"]) as job:
        while not (out / "pretrained/metrics.jsonl").exists():
            assert job.poll() is None
            time.sleep(0.1)
        (child,) = job.children()
        job.send_signal(number)
        assert job.wait(60) == (130 if number == signal.SIGINT else -number)
    for _ in range(100):
        with contextlib.suppress(psutil.NoSuchProcess):
            if child.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.1)
                continue
        break
    else:
        child.kill()
        pytest.fail("The child goes on.")
    assert any(out.glob("pretrained/checkpoints/*")) == (number == signal.SIGINT)


def test_a_recipe_keeps_its_own_settings_and_relative_paths(tmp_path):
    folder, out = tmp_path / "corpus", tmp_path / "elsewhere/fit"
    corpora = [
        parallel(folder, en=ENGLISH, de=GERMAN),
        parallel(folder, "v", {"split": "valid"}, en=["aa"], de=["bb"]),
        parallel(folder, "f", en=sentences(300, 3), fr=sentences(300, 4)),
    ]
    recipe = write_yaml(folder / "r.yaml", {"corpora": corpora, "vocabulary": {"merges": 40}})
    words = write(tmp_path / "words.en-de.tsv", ["aa\tbb"])
    succeeded(cemat("fit", recipe, "-s", "eng", "--word-list", words, "--out", out, "--check"))
    written = read(out / "recipe.yaml")
    assert (written["vocabulary"], written["word_lists"]) == ({"merges": 40}, [str(words)])
    assert ["held_out" in entry for entry in written["corpora"]] == [False, False, True]
    assert read(out / "translator.yaml")["pairs"] == ["en-de", "en-fr"]
    refused(cemat("fit", recipe, "-t", "cs", "--out", tmp_path / "o"), "to cs", "en-fr")
    corrected = "fit", recipe, "-t", "fr", "--out", tmp_path / "o", "--check"
    assert "recipe.old.yaml" in succeeded(cemat(*corrected)).err
    (tmp_path / "o/translator.yaml").unlink()
    succeeded(cemat(*corrected))
    assert read(tmp_path / "o/translator.yaml")["pairs"] == ["en-fr"]


def test_bad_requests_name_the_cause_and_leave_the_folder_free(tmp_path):
    (english, german), out = files(tmp_path), tmp_path / "fit"
    short = write(tmp_path / "short.de", GERMAN[:-5])
    alone = write_yaml(tmp_path / "r.yaml", {"corpora": [parallel(tmp_path, de=GERMAN)]})
    for arguments, phrase in (
        ((english, german), "-s en -t de"),
        ((english, *LANGUAGES), "Give the de file too"),
        ((english, german, "-s", "en", "-t", "en"), "one language"),
        ((english, german, *LANGUAGES, "--valid", english, german), "Repeat --valid"),
        ((english, tmp_path / "none.de", *LANGUAGES), "none.de"),
        ((english, short, *LANGUAGES), "295"),
        ((alone,), "no sentence pairs"),
        ((alone, "--monolingual", german), "LANGUAGE=FILE"),
    ):
        assert "recipe.yaml" not in refused(cemat("fit", *arguments, "--out", out), phrase).err
        assert not list(out.iterdir())
    refused(cemat("fit", english, german, *LANGUAGES, "--out", tmp_path), "not empty")
    refused(cemat("fit", english, german, *LANGUAGES, "--out", out.as_uri()), out.as_uri())


def test_back_translations_are_aligned_as_the_recipe_says(tmp_path):
    out = shutil.copytree(RELEASED / "fit-1", tmp_path / "fit")
    request = fitting.FitRequest(**json.loads((out / "fit.json").read_text())["request"])
    corpora = [parallel(tmp_path, en=ENGLISH, de=GERMAN)]
    alignment = {"statistical": True, "induce": True}
    write_yaml(out / "recipe.yaml", {"corpora": corpora, "alignment": alignment})
    folder = fitting.FitFolder(out, request)
    made = read(folder.recipe_of(folder.stages[1]))
    assert made["alignment"] == {"induce": True, "reuse": str(out / "shards")}


@pytest.mark.parametrize(
    ("name", "made", "pair"),
    [
        ("fit-1", [[], ["de-en"]], "en-de"),
        ("fit-2", [[], ["de-en"]], "en-de"),
        ("fit-3", [["fr-en", "en-fr"], ["fr-en", "en-fr"], ["en-fr"]], "fr-de"),
    ],
)
def test_a_released_folder_is_known_by_its_request(tmp_path, name, made, pair):
    out = shutil.copytree(RELEASED / name, tmp_path / "fit")
    request = fitting.FitRequest(**json.loads((out / "fit.json").read_text())["request"])
    folder = fitting.FitFolder(out, request)
    assert [list(stage.back_translated) for stage in folder.stages] == made
    assert resolve_config({}, folder.config(folder.stages[-1])).pairs == (pair,)


def test_the_last_stage_gets_the_time_that_is_left_and_a_resumed_job_keeps_it(
    tmp_path, monkeypatch
):
    out, limits = tmp_path / "fit", []

    def run_command(program, *arguments, run=fitting.run_command):
        if program != "cemat-train":
            return run(program, *arguments)
        limits.append(read(arguments[arguments.index("--config") + 1])["max_minutes"])
        monkeypatch.setattr(TimedMachine, "spent", TimedMachine.spent + 200)
        if len(limits) % 2 == 0:
            raise CematError("Stopped.")
        return None

    monkeypatch.setattr(fitting, "run_command", run_command)
    monkeypatch.setattr(TimedMachine, "spent", 0)
    command = "fit", *files(tmp_path), *LANGUAGES, "--out", out, "--max-minutes", 5
    refused(cemat(*command), "Stopped.")
    assert limits[0] > 2.3
    assert 1.3 < limits[1] < 5 - 200 / 60
    monkeypatch.delattr(TimedMachine, "time_stage")
    assert f"It was cut to {limits[1]:.1f} minutes" in refused(cemat(*command), "Stopped.").out
    assert limits[2:] == limits[:2]


def test_prepare_and_training_warn_early_with_the_value_to_set(tmp_path):
    sides = {
        code: [f"{line} {line}" for line in sentences(60, seed, 1)]
        for seed, code in enumerate(("en", "de"))
    }
    many = [line for seed in range(8) for line in sentences(150, seed + 2) * 2]
    corpora = [parallel(tmp_path, **sides), parallel(tmp_path, "m", en=many)]
    said = succeeded(prepare(tmp_path, corpora, vocabulary={"sentencepiece": 25_000})).err
    assert "sentencepiece: 1000" in said
    assert "statistical: true" in said
    config = write_yaml(tmp_path / "c.yaml", {"model": {"width": 16}, "log_every": 5})
    flags = "--objective", "at", "--max-steps", 100, "--config", config
    said = succeeded(cemat_train(tmp_path / "shards", "--out", tmp_path / "run", *flags)).err
    for phrase in (
        "sentencepiece: 1000",
        "statistical: true",
        "by heart. Set `model: {dropout: 0.",
    ):
        assert said.count(phrase) == 1, said


def test_a_run_on_links_that_will_overfit_is_told_to_recombine_until_it_does(tmp_path):
    corpora = [parallel(tmp_path, en=ENGLISH[:40], de=ENGLISH[:40])]
    settings = {"alignment": {"statistical": True}, "vocabulary": {"sentencepiece": 340}}
    succeeded(prepare(tmp_path, corpora, **settings))

    def warned(name, at):
        config = write_yaml(tmp_path / name, {"model": {"width": 16}, "log_every": 5, "at": at})
        flags = "--objective", "at", "--max-steps", 60, "--config", config
        said = succeeded(cemat_train(tmp_path / "shards", "--out", f"{config}.run", *flags)).err
        return re.findall("by heart. Set `(.*?)`", said)

    (remedy,) = warned("first.yaml", {})
    assert not warned("second.yaml", yaml.safe_load(remedy)["at"])


def test_a_large_alphabet_is_no_vocabulary_that_is_too_large(tmp_path):
    lines = ["".join(map(chr, range(start, start + 20))) for start in range(0x4E00, 0x5C00, 20)]
    corpora = [parallel(tmp_path, zh=lines)]
    said = succeeded(prepare(tmp_path, corpora, vocabulary={"sentencepiece": 7_000})).err
    assert len(package.Shards(tmp_path / "shards").symbols) > 3_500
    assert "too many" not in said
