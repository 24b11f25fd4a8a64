"""`cemat.beam.Clean` and `cemat.beam.Align`, on `FnApiRunner`."""

import json
import pickle
import random
import sys
import tempfile
from collections import Counter, UserDict
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise, permutations
from pathlib import Path
from unittest import mock

import apache_beam as beam
import numpy as np
import pytest
from apache_beam.testing.test_stream import TestStream as Stream
from apache_beam.transforms import trigger, window

from cemat import CematError, Shards
from cemat.beam import Align, Clean
from cemat.dictionaries.aligner import Aligner
from cemat.pipeline.cleaning.filters.applying import set_up_once
from cemat.pipeline.rows.clean import judge_rows, keep_one
from cemat.pipeline.rows.fields import TextRow, read_row
from cemat.pipeline.rows.rules import row_rules
from tests.helpers import cemat, parallel, prepare, sentences, succeeded, write_yaml
from tests.pipeline.test_beam import (
    DaskRunner,
    Pair,
    counters,
    finished,
    manifests_counts,
    new_pipeline,
)
from tests.pipeline.test_cluster import _namespaces, network  # noqa: F401
from tests.row_filters import Shouting
from tests.test_layout import ROOT

pytestmark = pytest.mark.slow

LANGUAGES = ["en", "de"]
ENGLISH = sentences(60, 1)
GERMAN = [" ".join(word[::-1] for word in line[:-1].split()) + "." for line in ENGLISH]
PAIRS = list(zip(ENGLISH, GERMAN, strict=True))
FAULTY = [
    ("", "leer"),
    ("\u200b", "unsichtbar"),
    ("a" * 60, "ein viel zu langes Wort steht hier auf der anderen Seite"),
    ("word " * 900, "Zeile"),
    ("so " * 260, "ja " * 260),
    ("No.", "Nein, das ist ganz und gar nicht so gemeint gewesen."),
    ("Berlin 2020", "berlin"),
    ("A <b>bold</b> word here.", "Ein fettes Wort steht hier."),
    ("Go away now!!", "Geh jetzt bitte weg!"),
    ("Too few words.", "Zu wenige Wörter."),
    ("Too few words.", "Zu wenige Wörter."),
    ("No score?", "Kein Wert?"),
    (f" {ENGLISH[0]}", GERMAN[0].replace(" ", "\t")),
    ('He said "yes" to it.', 'Er hat dazu "ja" gesagt.'),
    ("He said “yes” to it.", "Er hat dazu „ja“ gesagt."),
]
ODD_CHARACTERS = "ab 1,.\0\t\r\n\x1f\x85\xa0\u0301\u2028\u202e\ufeff\uffff²½٣Ã©<>“猫😀\U0010ffff"
GOOD = {"en": "A dog.", "de": "Ein Hund."}
# Each with the reason that Clean gives. A UserDict is pickled, so Beam can carry half a character.
BAD = [
    ({"en": "No German."}, "malformed"),
    ({"en": "Bytes.", "de": b"Bytes."}, "malformed"),
    ({"en": "NaN.", "de": float("nan")}, "malformed"),
    ("just text", "malformed"),
    (None, "malformed"),
    (("A dog.", "Ein Hund."), "malformed"),
    ({"en": "None.", "de": None}, "empty"),
    ({"en": "Long.", "de": "a " * 500_001}, "long_line"),
    (UserDict(en="Half \ud83d.", de="Halb."), "encoding"),
    (UserDict(GOOD, tags=[{"title": "\udc80"}]), "encoding"),
]


def note_element(row, path, time=beam.DoFn.TimestampParam, span=beam.DoFn.WindowParam):
    with open(path, "ab") as file:
        pickle.dump((row, time, span), file)


def run(*outputs, with_times=False):
    """Run the pipeline, and return its counters and the elements of each of these collections."""
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, str(number)) for number in range(len(outputs))]
        for output, path in zip(outputs, paths, strict=True):
            path.touch()
            output | f"Note{path.name}" >> beam.Map(note_element, path)
        counts, lists = counters(finished(outputs[0])), []
        for path in paths:
            with path.open("rb") as file:
                lists.append([pickle.load(file) for _ in iter(file.peek, b"")])
    return counts, *(noted if with_times else [row for row, *_ in noted] for noted in lists)


def created(rows):
    return new_pipeline() | beam.Create(rows, reshuffle=False).with_output_types(beam.typehints.Any)


def numbered(pairs):
    return [{"id": f"{n:04d}", "en": en, "de": de} for n, (en, de) in enumerate(pairs, 1)]


def logging_filters(log):
    return [
        {"name": "tests.row_filters:Shouting", "log": str(log)},
        {"name": "tests.row_filters:GermanWords", "log": str(log), "min_score": 0.4},
    ]


def events(log):
    return [line.split(" ", 1) for line in log.read_text().splitlines()]


@pytest.fixture(scope="module")
def aligner(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rows") / "aligner"
    Aligner.learn(PAIRS, "en", "de").save(folder)
    return folder


@pytest.mark.parametrize(
    ("vocabulary", "quotes_are_alike"), [({"merges": 50}, True), ({"sentencepiece": 400}, False)]
)
def test_the_verdicts_scores_and_counters_are_prepares(tmp_path, vocabulary, quotes_are_alike):
    english, german = zip(*PAIRS, *FAULTY, strict=True)
    corpus = parallel(tmp_path, "c", {"check_content": False}, en=list(english), de=list(german))
    filters = ["copy", "markup", *logging_filters(tmp_path / "log")]
    recipe = {
        "vocabulary": vocabulary,
        "cleaning": {"filters": filters, "keep_dropped": True},
        "limits": {"word_characters": 50, "line_characters": 2_000},
    }
    succeeded(prepare(tmp_path, [corpus], **recipe))
    shards = tmp_path / "shards"
    listed = succeeded(cemat("shards", "dropped", shards, "--all", "--json")).out.splitlines()
    reasons = {row["line"]: row["reason"] for row in map(json.loads, listed)}
    scores = {row.line: row.scores.get("german_words") for row in Shards(shards).rows()}

    rows = numbered(PAIRS + FAULTY)
    counts, kept, dropped = run(*created(rows[::-1]) | Clean(LANGUAGES, tmp_path / "recipe.yaml"))
    assert counts == manifests_counts(shards)
    assert {int(row["id"]): row["scores"]["german_words"] for row in kept} == scores
    # Rows have no order, so of two copies the one with the lesser fields is kept.
    assert Counter(row["reason"] for row in dropped) == Counter(reasons.values())
    for row in dropped:
        assert row["reason"] in (reasons.get(int(row["id"])), "duplicate")
    assert len(set(reasons.values())) == 10
    assert list(reasons.values()).count("duplicate") == 2 + quotes_are_alike
    assert all(rows[int(row["id"]) - 1].items() <= row.items() for row in kept + dropped)


def test_any_kind_of_row_passes_and_a_bad_one_is_dropped(caplog):
    others = {"vector": np.arange(3), 7: float("nan"), "scores": "mine"}
    good = [GOOD | others, Pair("A cat.", "Eine Katze."), beam.Row(en="A\r\nb.", de="C d.", n=1)]
    counts, kept, dropped = run(*created(good + [row for row, _ in BAD]) | Clean(LANGUAGES))
    first, *rest = sorted(kept, key=lambda row: row["en"], reverse=True)
    assert rest == [{"en": "A cat.", "de": "Eine Katze."}, {"en": "A\r\nb.", "de": "C d.", "n": 1}]
    assert repr(first) == repr(GOOD | others)
    assert Counter(row["reason"] for row in dropped) == Counter(reason for _, reason in BAD)
    assert {"row": "just text", "reason": "malformed"} in dropped
    assert {"en": "Half \ufffd.", "de": "Halb.", "reason": "encoding"} in dropped
    assert GOOD | {"tags": [{"title": "\ufffd"}], "reason": "encoding"} in dropped
    assert (counts["rows_read"], counts["dropped/malformed/de-en"]) == (13, 6)
    assert "type hint" not in caplog.text


def test_a_row_of_a_hugging_face_data_set_is_read_and_keeps_its_shape():
    rows = [{"id": 1, "translation": GOOD}, GOOD | {"translation": "literal"}]
    rows.append({"translation": {"en": "No German."}})
    _, kept, dropped = run(*created(rows) | Clean(LANGUAGES))
    assert kept == rows[1:2]
    assert sorted(row["reason"] for row in dropped) == ["duplicate", "malformed"]


def test_no_text_fails_a_batch_or_changes_anothers_verdict(tmp_path):
    filters = ["copy", "wrong_script", "different_numbers", "truncated", "markup", "mojibake"]
    recipe = {"vocabulary": {"merges": 9}, "cleaning": {"filters": filters}}
    rules, rng = row_rules(LANGUAGES, write_yaml(tmp_path / "r.yaml", recipe)), random.Random(1)
    texts = ["".join(rng.choices(ODD_CHARACTERS, k=rng.randrange(9))) for _ in range(300)]
    rows = [read_row(Pair(*pair), rules.keys, 99) for pair in pairwise(texts)]
    assert judge_rows(rows, rules) == [judge_rows([row], rules)[0] for row in rows]


def test_one_language_is_cleaned_under_any_of_its_codes(tmp_path):
    recipe = write_yaml(tmp_path / "r.yaml", {"cleaning": {"max_ratio": 1.5, "filters": ["copy"]}})
    rows = [{"deu_Latn": text} for text in ("Ja.", "Ja. ", " ", "so " * 300)]
    counts, kept, _ = run(*created(rows) | Clean(["deu_Latn"], recipe))
    assert len(kept) == counts["kept/de"] == 2
    assert counts["dropped/duplicate/de"] == counts["dropped/empty/de"] == 1


def test_the_same_copy_is_kept_in_any_order():
    copies = [(5, {"id": 1}), (2, {"id": 4, "by": "b"}), (2, {"by": "b", "id": 3}), (9, {"id": 0})]
    for order in permutations(copies):
        verdicts = list(keep_one((time, TextRow(fields)) for time, fields in order))
        assert [row.fields["id"] for _, row in verdicts if not row.reason] == [3]
        assert sorted(row.fields["id"] for _, row in verdicts) == [0, 1, 3, 4]


def test_filters_get_batches_and_load_once(tmp_path):
    cleaning = {"filters": logging_filters(log := tmp_path / "log"), "deduplicate": False}
    recipe = write_yaml(tmp_path / "r.yaml", {"cleaning": cleaning})
    rows = [row | {"scores": {"mine": 1}} for row in numbered(PAIRS * 20)]
    _, kept, _ = run(*created(rows) | Clean(LANGUAGES, recipe))
    assert [row["scores"] for row in kept] == [{"mine": 1, "german_words": np.float32(0.7)}] * 1_200
    expected = ["shouting loads", "batch 1000", "german_words loads", "batch 200"]
    assert [event for _, event in events(log)] == expected


def test_a_workers_threads_load_a_filter_once(tmp_path):
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(set_up_once, [Shouting(log=str(tmp_path / "log"))] * 4))
    assert len(events(tmp_path / "log")) == 1


def test_rows_keep_their_times_and_are_deduplicated_in_each_window(aligner):
    rows = [GOOD | {"time": time} for time in (12, 3)] + [GOOD | {"time": 4, "de": None}]
    timed = created(rows) | beam.Map(lambda row: window.TimestampedValue(row, row["time"]))
    cleaned = timed | beam.WindowInto(window.SlidingWindows(20, 10)) | Clean(LANGUAGES)
    _, *outputs = run(cleaned.kept | Align(aligner, LANGUAGES), cleaned.dropped, with_times=True)
    assert all(row["time"] == time for rows in outputs for row, time, _ in rows)
    linked, dropped = (
        sorted((row["time"], span.start, row.get("reason")) for row, _, span in rows)
        for rows in outputs
    )
    assert linked == [(3, -10, None), (3, 0, None), (12, 10, None)]
    assert dropped == [(4, -10, "empty"), (4, 0, "empty"), (12, 0, "duplicate")]


def test_windows_that_cannot_be_deduplicated_are_refused(tmp_path):
    recipe = write_yaml(tmp_path / "r.yaml", {"cleaning": {"deduplicate": False}})
    fixed = window.FixedWindows(5)
    early = {
        "trigger": trigger.AfterWatermark(early=trigger.AfterCount(1)),
        "accumulation_mode": trigger.AccumulationMode.ACCUMULATING,
    }
    for cause, windows in [
        ("has no windows", beam.WindowInto(window.GlobalWindows())),
        ("merge", beam.WindowInto(window.Sessions(5))),
        ("have a trigger", beam.WindowInto(fixed, **early)),
        ("allow late rows", beam.WindowInto(fixed, allowed_lateness=5)),
    ]:
        stream = new_pipeline() | Stream() | windows
        stream | "Without" >> Clean(LANGUAGES, recipe)
        with pytest.raises(CematError, match=f"{cause}.*deduplicate: false"):
            stream | Clean(LANGUAGES)
    new_pipeline() | Stream() | beam.WindowInto(fixed) | Clean(LANGUAGES)


@pytest.mark.parametrize(
    ("recipe", "setting"),
    [
        ({"cleaning": {"max_ratio": 1.5}}, "max_ratio: 1.5"),
        ({"cleaning": {"min_length": 2, "max_length": 80}}, "min_length: 2.*nor `max_length: 80"),
        ({"cleaning": {"filters": ["misaligned"]}}, "misaligned"),
        ({"cleaning": {"filters": ["near_duplicate"]}}, "near_duplicate"),
        ({"corpora": [{"name": "t", "monolingual": {"de": "t"}, "split": "test"}]}, "remove_valid"),
        ({"corpora": [{"name": "t", "monolingual": {"de": "t"}, "held_out": 0.1}]}, "remove_valid"),
    ],
)
def test_what_needs_a_whole_job_is_refused(tmp_path, recipe, setting):
    with pytest.raises(CematError, match=f"r.yaml: Clean cannot apply `{setting}.*WriteToShards"):
        Clean(LANGUAGES, write_yaml(tmp_path / "r.yaml", recipe))


def test_other_mistakes_show_as_the_graph_is_built(aligner, tmp_path):
    recipe = write_yaml(tmp_path / "r.yaml", {"cleaning": {"filters": ["wrong_language"]}})
    mistakes = {
        "one language or two.*not 'en'": lambda: Clean("en"),
        "two languages, source first": lambda: Align(aligner, ["en"]),
        "'english' is not a language code": lambda: Clean(["english", "de"]),
        "one language twice": lambda: Align(aligner, ["en", "eng"]),
        "missing.yaml": lambda: Clean(LANGUAGES, tmp_path / "missing.yaml"),
        "qaa": lambda: Clean(["en", "qaa"], recipe),
        "nowhere": lambda: created([GOOD]) | Align(tmp_path / "nowhere", LANGUAGES),
        "fr": lambda: created([GOOD]) | Align(aligner, ["en", "fr"]),
        "Clean takes a collection": lambda: new_pipeline() | Clean(LANGUAGES),
        "DaskRunner": lambda: new_pipeline(runner=DaskRunner()) | Stream() | Clean(LANGUAGES),
    }
    for message, build in mistakes.items():
        with pytest.raises(CematError, match=message):
            build()


@pytest.mark.parametrize(("languages", "tokenized"), [(LANGUAGES, False), (["de", "en"], True)])
def test_the_links_are_the_aligners_and_a_bad_row_has_none(aligner, languages, tokenized):
    rows = numbered([*PAIRS, (ENGLISH[0].replace(" ", "\r\n"), GERMAN[0])])
    pairs = [tuple(row[code] for code in languages) for row in rows]
    expected = Aligner.load(aligner, *languages).align(pairs, tokenized=tokenized)
    unusable = [{"en": "so " * 5_000, "de": "ja"}, *(row for row, _ in BAD)]
    linked = created(rows + unusable) | Align(aligner, languages, tokenized=tokenized)
    with mock.patch.object(Aligner, "load", wraps=Aligner.load) as load:
        counts, results = run(linked)
    assert load.call_count == 1
    added = "links", "confidences", "character_links", "source_words", "target_words"
    good = sorted((row for row in results if "id" in row), key=lambda row: row["id"])
    for row, result, pair in zip(rows, good, expected, strict=True):
        assert result == row | {name: getattr(pair, name) for name in added}
        for (i, _), ((start, end), _) in zip(pair.links, result["character_links"], strict=True):
            assert row[languages[0]][start:end] == result["source_words"][i]
    bad = [row for row in results if "id" not in row]
    assert [row["links"] for row in bad] == [[]] * len(unusable)
    assert all(set(added) <= set(row) for row in bad)
    assert (counts["rows_aligned"], counts["rows_unaligned"]) == (len(rows), len(unusable))
    assert {counts[f"unaligned/{why}/de-en"] for why in ("empty", "too_long", "long_line")} == {1}


USERS_PIPELINE = """
import json, sys
from pathlib import Path
import apache_beam as beam
import cemat.beam
from apache_beam.options.pipeline_options import PipelineOptions
from tests.row_filters import note

folder = Path(sys.argv[1])
options = PipelineOptions(direct_running_mode="multi_processing", direct_num_workers=2, flags=[])
pipeline = beam.Pipeline("FnApiRunner", options)
rows = pipeline | beam.Create(json.loads((folder / "rows.json").read_text()))
cleaned = rows | cemat.beam.Clean(["en", "de"], folder / "r.yaml")
linked = cleaned.kept | cemat.beam.Align(sys.argv[2], ["en", "de"])
(linked, cleaned.dropped) | beam.Flatten() | beam.Map(lambda r: note(folder / "out", json.dumps(r)))
(result := pipeline.run()).wait_until_finish()
for counter in result.metrics().query()["counters"]:
    note(folder / "counters", f"{counter.key.metric.name} {counter.committed}")
"""


def test_the_sdk_harness_gives_the_same_rows(aligner, network, tmp_path):  # noqa: F811
    rows = [*numbered(PAIRS * 2 + FAULTY), {"en": 7}, "just text"]
    (tmp_path / "rows.json").write_text(json.dumps(rows))
    log = tmp_path / "log"
    recipe = write_yaml(tmp_path / "r.yaml", {"cleaning": {"filters": logging_filters(log)}})
    network.add_host("launcher")
    command = sys.executable, "-c", USERS_PIPELINE, tmp_path, aligner
    job = network.start("launcher", *command, PYTHONPATH=f"{ROOT / 'tests/offline'}:{ROOT}")
    assert job.wait() == 0, job.output
    loads = Counter((pid, event) for pid, event in events(log) if event.endswith("loads"))
    assert set(loads.values()) == {1}
    assert len({pid for pid, _ in loads}) == 2

    cleaned = created(rows) | Clean(LANGUAGES, recipe)
    counts, linked, dropped = run(cleaned.kept | Align(aligner, LANGUAGES), cleaned.dropped)
    written = sorted(row for _, row in events(tmp_path / "out"))
    assert written == sorted(map(json.dumps, linked + dropped))
    theirs = Counter()
    for name, amount in (event.split() for _, event in events(tmp_path / "counters")):
        theirs[name] += int(amount)
    assert +theirs == counts
