"""A step's results are kept until its version changes, so its output may not change before.

`step_versions.json` records what each step makes of a fixed job, for each set of libraries that it
was run with. `python -m tests.pipeline.test_step_versions` brings it up to date.
"""

import json
import re
import sys
import tempfile
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import pytest

from cemat.common import storage
from cemat.common.files import digest
from cemat.common.tables import open_table
from cemat.pipeline.steps import tokenize
from cemat.pipeline.store import Store, to_json
from cemat.pipeline.versions import STEP_VERSIONS, program_versions, step_key
from tests.helpers import contents, parallel, prepare, succeeded, write
from tests.pipeline.test_split import in_parts
from tests.text.test_taught_languages import made_up

GOLDEN = Path(__file__).with_name("step_versions.json")
REGENERATE = f"run `python -m tests.pipeline.test_step_versions`, and commit {GOLDEN.name}."

NOUNS = [("dog", "Hund", "chien"), ("garden", "Garten", "jardin"), ("train", "Zug", "convoi")]
NOUNS += [("teacher", "Lehrer", "maître"), ("bird", "Vogel", "oiseau"), ("king", "König", "roi")]
VERBS = [("sees", "sieht", "voit"), ("seeks", "sucht", "cherche"), ("paints", "malt", "peint")]
ODD = ["“It's 3.5 % — e.g. a well-known café…”", "Cafe\u0301\xa0 &\xadco\t<b>", "", "a " * 300]
PAGE = (
    "Start | Kontakt\nDie Kinder spielten den ganzen Nachmittag im Garten. Mehr dazu\n"
    "Am 3. Oktober kam z.B. Dr. Müller in die kleine Stadt. Warum hast du mir das nicht gesagt?\n"
    "This website uses cookies to improve your experience.\n我们明天早上一起去图书馆看书。"
)


def write_job(folder):
    """Write the fixed job's files, and return its corpora and its other settings."""
    rows = [(a, verb, b) for a in NOUNS for verb in VERBS for b in NOUNS]
    en, de, fr = (
        [form.format(*(word[side] for word in row)) for row in rows]
        for side, form in enumerate(("The {} {} a {}.", "Der {} {} den {}.", "Le {} {} un {}."))
    )
    write(folder / "muse/en-de.txt", [f"{a} {b.lower()}" for a, b, _ in NOUNS + VERBS])
    write(folder / "a.tsv", ["fr\ten", *map("\t".join, zip(fr, en, strict=True)), "no tab"])
    write(folder / "a.jsonl", [json.dumps({"text": line}) for line in ODD + fr[:3]])
    head = "WARC/1.0\r\nWARC-Type: conversion\r\nWARC-Target-URI: http://a.example/\r\n"
    write(folder / "a.wet", f"{head}Content-Length: {len(PAGE.encode())}\r\n\r\n{PAGE}\r\n\r\n")
    corpora = [
        parallel(folder, settings={"held_out": 0.05}, en=ODD + en + en[:3], de=ODD + de + de[:3]),
        parallel(folder, "t", {"split": "test"}, en=en[7:9], de=de[7:9]),
        parallel(folder, "m", {"stage": "bpe", "max_sentences": 1}, de=["Hun@@ de", "Zü@@ ge"]),
        {"name": "tsv", "tsv": "a.tsv", "languages": ["en", "fr"]},
        {"name": "json", "jsonl": "a.jsonl", "languages": ["fr"]},
        {"name": "web", "crawl": "a.wet", "languages": ["de", "zh"]},
    ]
    recipe = {"dictionaries": "muse", "alignment": {"induce": True}, "shard_lines": 60}
    return corpora, recipe | {"cleaning": {"filters": ["copy", "wrong_script"]}}


def portable(value, store, folder):
    """Hash a value, apart from the job's folder and from how Arrow lays out the files it names."""

    def content(match):
        path = Path(store.path(match[0]))
        if not (path.exists() and (data := path.read_bytes()).startswith(b"ARROW1")):
            return match[0]
        table = open_table(data).read_all()
        return digest(to_json([table.schema.types, table.to_pydict()]))

    text = to_json(value).decode().replace(json.dumps(str(folder))[1:-1], "")
    return digest(re.sub("[0-9a-f]{64}", content, text).encode())[:16]


@contextmanager
def computing(folder):
    """Yield what each step computes and does not reuse, as hashes of results by those of inputs."""
    cached, found = Store.cached, defaultdict(dict)

    def spy(store, step, kind, inputs, compute, *rest):
        def recorded():
            result = compute()
            found[step][portable(inputs, store, folder)] = portable(result, store, folder)
            return result

        return cached(store, step, kind, inputs, recorded, *rest)

    with mock.patch.object(Store, "cached", spy):
        yield found


def run_job(folder):
    """Run the fixed job, and return what its steps computed."""
    corpora, recipe = write_job(folder)
    # Only a file with a version, as in a bucket, has its index kept.
    versioned = mock.patch.object(storage, "version_of", return_value=["version"])
    with in_parts(256, 6), versioned, computing(folder) as found:
        succeeded(prepare(folder, corpora, **recipe))
        lossless = recipe | {"vocabulary": {"sentencepiece": 400}}
        succeeded(prepare(folder, corpora[:2], out="lossless", **lossless))
        cleaning = {
            "filters": ["near_duplicate", "tests.length_filter:Length"],
            "keep_dropped": True,
        }
        statistical = recipe | {"alignment": {"statistical": True}, "cleaning": cleaning}
        succeeded(prepare(folder, corpora[:2], out="statistical", **statistical))
        taught = parallel(folder, "q", qaa=made_up("qaa", 150), qab=made_up("qab", 150))
        succeeded(prepare(folder, [taught], out="taught", cleaning={"filters": ["wrong_language"]}))
        documents = {"name": "d", "documents": {"en": "c.en", "de": "c.de"}, "presplit": True}
        succeeded(prepare(folder, [documents, corpora[-1] | {"match": "name"}], out="paired"))
    return dict(found)


def record_of(results):
    """Describe a run as the golden file does."""
    libraries = {name: version for name, version in program_versions().items() if name != "cemat"}
    steps = {s: {"number": STEP_VERSIONS[s].number, "results": r} for s, r in results.items()}
    return {"libraries": libraries, "steps": steps}


def comparable(new, golden):
    """Yield each step that a golden record has under today's version, its results and today's."""
    for old in golden:
        for step in sorted(new["steps"].keys() & old["steps"].keys()):
            before, now = old["steps"][step], new["steps"][step]
            is_same = step_key(step, old["libraries"]) == step_key(step, new["libraries"])
            if is_same and now["number"] <= before["number"]:
                yield step, before["results"], now["results"], old["libraries"] == new["libraries"]


def complaint(new, golden):
    """Say which steps need a higher number, or return ""."""
    causes = {}
    for step, before, now, has_same_libraries in comparable(new, golden):
        if any(before[inputs] != now[inputs] for inputs in before.keys() & now.keys()):
            causes[step] = f"{step!r} gives another result for the same inputs."
        elif has_same_libraries and before.keys() - now.keys():
            causes.setdefault(step, f"{step!r} has other inputs, which could hide a change.")
    remedy = f"Raise each one's number in STEP_VERSIONS (pipeline/versions.py), then {REGENERATE}"
    return " ".join([*causes.values(), remedy]) if causes else ""


def regenerate(path, new):
    """Write a run's record to the golden file, unless a step needs a higher number."""
    if message := complaint(new, golden := json.loads(path.read_text())):
        sys.exit(message)
    others = [old for old in golden if old["libraries"] != new["libraries"]]
    write(path, json.dumps([*others, new], indent=1, sort_keys=True) + "\n")


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """The folder of a finished job, and its record."""
    folder = tmp_path_factory.mktemp("job")
    return folder, record_of(run_job(folder))


def test_the_fixed_job_runs_every_step(finished):
    assert finished[1]["steps"].keys() == STEP_VERSIONS.keys()


def test_no_step_changes_its_results_under_the_same_number(finished):
    new, golden = finished[1], json.loads(GOLDEN.read_text())
    if message := complaint(new, golden):
        pytest.fail(message)
    if any(old["libraries"] == new["libraries"] for old in golden):
        if new not in golden:
            pytest.fail(f"The record of the steps' results is out of date: {REGENERATE}")
    elif not any(before.keys() & now.keys() for _, before, now, _ in comparable(new, golden)):
        pytest.skip(f"{GOLDEN.name} has no results for these versions of Unicode and the libraries")


def raised(*steps):
    higher = {s: STEP_VERSIONS[s]._replace(number=STEP_VERSIONS[s].number + 1) for s in steps}
    return mock.patch.dict(STEP_VERSIONS, higher)


def test_a_changed_step_cannot_be_recorded_until_its_number_is_raised(finished, tmp_path):
    golden = write(tmp_path / "golden.json", before := json.dumps([finished[1]]))
    result_of = tokenize.TokenizeResult

    def changed(words, sizes):
        return result_of(words, tuple(size + 1 for size in sizes))

    with mock.patch.object(tokenize, "TokenizeResult", changed):
        results = run_job(tmp_path / "elsewhere")
    with pytest.raises(SystemExit, match=r"^'find_words' [^']*'tokenize' gives [^']* Raise"):
        regenerate(golden, record_of(results))
    assert golden.read_text() == before
    with raised("find_words", "tokenize"):
        regenerate(golden, new := record_of(results))
    assert json.loads(golden.read_text()) == [new]


def test_other_inputs_are_excused_only_by_other_libraries(finished):
    old = finished[1]
    new = old | {"steps": old["steps"] | {"encode": old["steps"]["encode"] | {"results": {}}}}
    assert complaint(new, [old]).startswith("'encode' has other inputs")
    assert not complaint(new | {"libraries": old["libraries"] | {"jieba": "0"}}, [old])


def test_an_edit_to_a_comment_keeps_every_result(finished):
    with mock.patch.dict(program_versions(), cemat="edited"):
        assert run_job(finished[0]) == {}


@pytest.mark.parametrize("step", ["index", "deduplicate"])
def test_a_higher_number_redoes_only_its_step(finished, step):
    folder, record = finished
    before = contents(folder / "shards")
    with raised(step):
        assert run_job(folder) == {step: record["steps"][step]["results"]}
    assert run_job(folder).keys() == {step}
    assert contents(folder / "shards") == before


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        regenerate(GOLDEN, record_of(run_job(Path(name))))
