"""The job as a Beam graph, and the public transforms of `cemat.beam`.

Every pipeline runs on `FnApiRunner` in this process, since Beam's default runner is a download.
"""

import functools
import json
import random
import re
import shutil
import traceback
from collections import Counter, UserDict
from pathlib import Path
from typing import NamedTuple

import apache_beam as beam
import pyarrow as pa
import pytest
from apache_beam.metrics.metric import MetricsFilter
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.testing.test_stream import TestStream as Stream
from apache_beam.testing.util import assert_that, equal_to

from cemat import CematError, Shards
from cemat.beam import Prepare, ReadFromShards, WriteToShards
from cemat.common import streams
from cemat.pipeline.inputs import given_rows, parts
from cemat.pipeline.plan import plan_job
from cemat.pipeline.runners.beam_runner import run_on_beam
from cemat.pipeline.runners.launch import launched
from cemat.pipeline.runners.local import PoolRunner, run_on_pool
from cemat.pipeline.steps import clean, tokenize
from cemat.pipeline.transforms import users_error
from tests.helpers import (
    altered,
    column,
    contents,
    parallel,
    prepare,
    refused,
    sentences,
    stats,
    succeeded,
    work_of,
    write,
    write_yaml,
)
from tests.pipeline.test_crawl import ENGLISH, GERMAN, pages

pytestmark = pytest.mark.slow

EN, DE = sentences(120, 1), sentences(120, 2)
WORDS = [f"{en.split()[0]} {de.split()[0]}" for en, de in zip(EN, DE, strict=True)]
SETTINGS = {"vocabulary": {"merges": 50}, "dictionaries": "muse", "shard_lines": 50}


def new_pipeline(*options, runner=None):
    return beam.Pipeline(runner or FnApiRunner(), PipelineOptions(list(options)))


def finished(output):
    """Run the pipeline of a collection, and return its result."""
    (result := output.pipeline.run()).wait_until_finish()
    return result


def counters(result):
    found = Counter()
    for each in result.metrics().query(MetricsFilter().with_namespace("cemat"))["counters"]:
        found[each.key.metric.name] += each.committed
    return +found


def manifests_counts(shards):
    """What the counters should be, by the manifest."""
    counts = Counter()
    for corpus in stats(shards)["corpora"]:
        pair, dropped = corpus["pair"], corpus["dropped"]
        for kind in ("read", "kept"):
            counts.update({f"rows_{kind}": corpus[kind], f"{kind}/{pair}": corpus[kind]})
        counts.update({f"dropped/{reason}/{pair}": count for reason, count in dropped.items()})
        counts["rows_dropped"] += sum(dropped.values())
    return +counts


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    """A recipe that needs every step, with the command's output in `shards/`."""
    folder = tmp_path_factory.mktemp("prepared")
    write(folder / "muse/en-de.txt", WORDS)
    write(folder / "1.warc.wet.gz", pages("\n".join(["Start", *GERMAN, GERMAN[0]]), ENGLISH))
    corpora = [
        parallel(folder, en=[*EN, "", *EN[:5]], de=[*DE, "leer", *DE[:5]]),
        parallel(
            folder,
            "induced",
            {"held_out": 0.1, "check_content": False},
            en=EN,
            fr=sentences(120, 3),
        ),
        parallel(folder, "test", {"split": "test"}, en=EN[-3:], de=DE[-3:]),
        {"name": "web", "crawl": "*.gz", "languages": ["de"], "max_sentences": 3},
        parallel(folder, "mono", de=[*GERMAN, *sentences(60, 4)]),
    ]
    alignment = {"induce": True, "statistical": True}
    cleaning = {"filters": ["near_duplicate", "tests.length_filter:Length"], "keep_dropped": True}
    succeeded(prepare(folder, corpora, alignment=alignment, cleaning=cleaning, **SETTINGS))
    return folder


def test_our_runner_and_beams_give_the_same_files_and_counters(prepared, tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "PART_BLOCKS", 2)
    monkeypatch.setattr(streams, "BLOCK_BYTES", 1_000)
    tasks = {}

    def observe(step, count, results):
        tasks[step] = count
        return results

    with launched(plan := plan_job(prepared / "recipe.yaml", ours := tmp_path / "ours")) as job:
        result = run_on_pool(job, map, observe)
    assert counters(result) == manifests_counts(ours)
    assert tasks["Read"] > len(plan.sources)
    with launched(plan_job(prepared / "recipe.yaml", theirs := tmp_path / "theirs")) as job:
        run_on_beam("FnApiRunner", [], job)
    assert contents(ours) == contents(prepared / "shards")
    assert contents(ours, work=True) == contents(theirs, work=True)


class OwnFn(beam.DoFn):
    def process(self, element):
        yield element


@pytest.mark.parametrize(
    "wire",
    [
        lambda numbers: numbers | beam.WindowInto(beam.window.FixedWindows(1)),
        lambda numbers: numbers | beam.ParDo(OwnFn()),
        lambda numbers: numbers | beam.Map(max, beam.pvalue.AsSingleton(numbers)),
    ],
)
def test_our_runner_refuses_a_transform_that_it_does_not_know(wire):
    wire((pipeline := new_pipeline(runner=PoolRunner(map))) | beam.Create([1]))
    with pytest.raises(NotImplementedError, match="this runner has no"):
        pipeline.run(test_runner_api=False)


@pytest.mark.parametrize(
    ("runner", "cause"),
    [("DirectRunner", "would download"), (f"{__name__}.DaskRunner", "skips parts")],
)
def test_the_command_refuses_the_runners_that_would_do_harm(tmp_path, runner, cause):
    refused(prepare(tmp_path, [parallel(tmp_path, en=EN)], "--runner", runner), cause)


def has_manifest(out):
    with open(f"{out}/manifest.json") as file:
        return out, bool(json.load(file)["corpora"])


def test_prepare_publishes_the_commands_bytes_and_counts_as_the_manifest(prepared, tmp_path):
    shutil.copytree(prepared / "shards", cached := tmp_path / "cached")
    shutil.copytree(work_of(prepared / "shards"), work_of(cached))
    stamps = {path: path.stat().st_mtime_ns for path in work_of(cached).rglob("*.receipt")}
    pipeline, outs = new_pipeline(), {"Fresh": tmp_path / "fresh", "Cached": cached}
    for label, out in outs.items():
        done = pipeline | label >> Prepare(prepared / "recipe.yaml", out)
        seen = done | f"After{label}" >> beam.Map(has_manifest)
        assert_that(seen, equal_to([(str(out), True)]), label=f"Check{label}")
    metrics = finished(done).metrics()
    expected = manifests_counts(prepared / "shards")
    reasons = {name.split("/")[1] for name in expected if name.startswith("dropped/")}
    assert reasons >= {"duplicate", "empty", "not_prose", "other_language", "over_cap"}
    for label, out in outs.items():
        assert contents(out, work=True) == contents(prepared / "shards", work=True)
        found = metrics.query(MetricsFilter().with_namespace("cemat").with_step(label))["counters"]
        names, totals = [each.key.metric.name for each in found], Counter()
        for name, each in zip(names, found, strict=True):
            totals[name] += each.committed
        assert totals == expected
        assert names.count("rows_read") == names.count("rows_kept") == 1
    assert stamps
    assert stamps == {path: path.stat().st_mtime_ns for path in stamps}


def test_bundles_that_are_run_twice_change_nothing(prepared, tmp_path):
    pipeline = new_pipeline(runner=FnApiRunner(bundle_repeat=1))
    finished(pipeline | Prepare(prepared / "recipe.yaml", tmp_path))
    assert contents(tmp_path, work=True) == contents(prepared / "shards", work=True)


def applied(node):
    yield node
    for part in node.parts:
        yield from applied(part)


def test_the_graph_reads_as_the_steps_and_its_elements_are_typed(prepared, tmp_path):
    pipeline, recipe = new_pipeline("--type_check_additional=all"), prepared / "recipe.yaml"
    rows = pipeline | beam.Create([{"en": "Hi"}])
    outs = [
        pipeline | Prepare(recipe, tmp_path / "a"),
        rows | "Alone" >> WriteToShards(tmp_path / "b"),
        rows | WriteToShards(tmp_path / "c", recipe),
        pipeline | ReadFromShards(prepared / "shards"),
    ]
    assert [out.element_type for out in outs] == [str, str, str, pa.RecordBatch]
    _, *ours = pipeline.transforms_stack[0].parts
    labels = {top.full_label: [p.full_label.split("/")[1] for p in top.parts] for top in ours}
    boxes = labels["Prepare"]
    steps = {path.stem for path in Path(clean.__file__).parent.glob("[!_]*.py")}
    within_boxes = {"teach", "pair", "read_summary", "manifest"}
    assert {name.lower() for name in boxes} == steps - within_boxes
    for page in ("README.md", "docs/architecture.md"):
        text = (Path(__file__).parents[2] / page).read_text("utf-8")
        assert re.findall(r"[A-Z]\w+", re.search(r"^recipe ─(.*)►", text, re.M)[1]) == boxes
    assert labels["Alone"] == [name for name in boxes if name != "Score"]
    assert labels["WriteToShards"] == boxes

    def our_parts(node):
        """The transforms that cemat applies, without the insides of Beam's own."""
        is_ours = type(node.transform).__module__.startswith("cemat.")
        return [node, *(n for part in node.parts if is_ours for n in our_parts(part))]

    nodes = [node for top in ours for node in our_parts(top)]
    types = {n.full_label: repr(out.element_type) for n in nodes for out in n.outputs.values()}
    assert len(types) > 200
    assert {label: kind for label, kind in types.items() if "Any" in kind or kind == "None"} == {}


def pickled(rows, *options):
    """A collection of rows that Beam pickles, so that their strings may hold half a character."""
    return new_pipeline(*options) | beam.Create(map(UserDict, rows))


class Pair(NamedTuple):
    en: str
    de: str


def prepared_rows(shards):
    """Each row's split, text, ids and links, without its place."""
    return sorted(
        (name, [(s.language, s.text, s.ids) for s in (r.source, r.target) if s], repr(r.links()))
        for name in ("train", "valid")
        for r in Shards(shards).rows(name)
    )


def test_rows_are_prepared_as_they_are_from_files_in_any_order(tmp_path):
    pairs = [*zip(EN + EN[:5], DE + DE[:5], strict=True), ("alone", None), ("a " * 300, "b")]
    pairs += [("x" * 2_001, "long"), ("a  line\nbreak", "ein\r\nUmbruch")]
    french, mono = sentences(120, 3), sentences(30, 4)
    rows = [{"en": en, "deu": de} for en, de in pairs[:60]] + [Pair(*p) for p in pairs[60:]]
    rows += [{"fr": fr, "EN": en} for en, fr in zip(EN, french, strict=True)]
    rows += [beam.Row(de=line) for line in mono]
    en, de = ([" ".join((t or "").splitlines()) for t in side] for side in zip(*pairs, strict=True))
    held, settings = {"held_out": 0.1}, SETTINGS | {"limits": {"line_characters": 2_000}}
    write(tmp_path / "muse/en-de.txt", WORDS)
    corpora = [
        parallel(tmp_path, "a", held, en=en, de=de),
        parallel(tmp_path, "b", held, en=EN, fr=french),
        parallel(tmp_path, "c", held, de=mono),
    ]
    succeeded(prepare(tmp_path, corpora, **settings))
    recipe, pipeline = write_yaml(tmp_path / "rows.yaml", settings), new_pipeline()
    for name, order in {"one": rows, "two": random.Random(1).sample(rows, len(rows))}.items():
        given = pipeline | f"Rows {name}" >> beam.Create(order, reshuffle=False)
        if name == "two":
            given |= beam.Map(lambda row: beam.window.TimestampedValue(row, len(repr(row))))
            given |= beam.WindowInto(beam.window.FixedWindows(5))
        done = given | name >> WriteToShards(tmp_path / name, recipe=recipe, held_out=0.1)
    counts, expected = counters(finished(done)), manifests_counts(tmp_path / "shards")
    assert contents(tmp_path / "one") == contents(tmp_path / "two")
    assert prepared_rows(tmp_path / "one") == prepared_rows(tmp_path / "shards")
    assert any(column(tmp_path / "one", "links", "train/de-en"))
    assert len(list(tmp_path.glob("one/train/de-en/*.arrow"))) > 1
    assert manifests_counts(tmp_path / "one") == expected
    assert counts == expected + expected
    assert {f"dropped/{r}/de-en" for r in ("duplicate", "empty", "long_line")} < set(counts)


@pytest.mark.parametrize(
    "options",
    [
        ("--runtime_type_check", "--type_check_additional=all", "--direct_num_workers=3"),
        ("--no_pipeline_type_check", "--pickle_library=dill_unsafe"),
    ],
    ids=["checked", "unchecked"],
)
def test_rows_need_no_recipe_under_a_callers_own_options(tmp_path, options, monkeypatch):
    # Beam keeps the choice of a pickler for the whole process.
    pickler = beam.internal.pickler
    monkeypatch.setattr(pickler, "desired_pickle_lib", pickler.desired_pickle_lib)
    rows = [{"en": en, "de": de} for en, de in zip(EN, DE, strict=True)]
    rows += [{"en": "half a pair \ud83d", "de": "kaputt"}]
    given = pickled(rows, *options)
    counts = counters(finished(given | WriteToShards(tmp_path)))
    assert sorted(column(tmp_path, "tgt_text")) == sorted(EN)
    assert (counts["rows_read"], counts["dropped/encoding/de-en"]) == (121, 1)


def test_an_id_is_not_indonesian_and_rows_get_the_warnings_of_files(tmp_path, caplog):
    with pytest.raises(Exception, match="key 'id' holds no text"):
        finished(pickled([{"id": "48213", "en": ENGLISH}]) | WriteToShards(tmp_path / "a"))
    finished(pickled([{"id": "Anjing itu tidur.", "en": ENGLISH}]) | WriteToShards(tmp_path / "a"))
    assert Shards(tmp_path / "a").pairs() == ["en-id"]
    swapped = [{"en": text, "de": f"{ENGLISH} {'Yes. ' * n}"} for n, text in enumerate(GERMAN)]
    finished(pickled(swapped * 9) | WriteToShards(tmp_path / "b"))
    assert "the sides seem swapped" in caplog.text
    assert "were dropped as 'duplicate'" in caplog.text


def test_rows_join_a_recipes_corpora_and_are_not_judged_by_those_that_sort_first(tmp_path):
    escaped = [f"&quot; {line} &quot; so" for line in sentences(30, 5)]
    lines = [*sentences(3_000, 6, words=2), *escaped]
    corpora = [parallel(tmp_path, "test", {"split": "test"}, en=lines[:2], de=DE[:2])]
    recipe = write_yaml(tmp_path / "r.yaml", {"corpora": corpora, "vocabulary": {"merges": 50}})
    rows = new_pipeline() | beam.Create([{"en": line} for line in lines])
    finished(rows | WriteToShards(tmp_path / "out", recipe, name="mine"))
    kept = column(tmp_path / "out", "src_text")
    assert sorted(kept) == sorted(lines[2:])
    assert {line[0] for line in kept[:500]} == {line[0] for line in lines}
    assert {c["name"] for c in stats(tmp_path / "out")["corpora"]} == {"test", "mine"}


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("Hi\tHallo", "cannot be used"),
        (("Hi", "Hallo"), "cannot be used"),
        ({}, "cannot be used"),
        ({"en": "Hi", "de": "Hallo", "id": "7"}, "cannot be used"),
        ({"en": "Hi", "de": b"Hallo"}, "not text"),
        ({"en": "Hi", "de": float("nan")}, "not text"),
        ({"source": "Hi", "target": "Hallo"}, "'source' is not a language code"),
        ({"src": "Hi", "tgt": "Hallo"}, "'src' looks like a column's name"),
        ({"en": "Hi", "URL": "https://example.org"}, "'url' looks like a column's name"),
        ({"en": "Hi", "eng": "Hello"}, "one language twice"),
    ],
)
def test_a_bad_row_is_refused_with_an_example(row, cause):
    with pytest.raises(CematError, match=f"{cause}.*as in {{'en': 'Hi', 'de': 'Hallo'}}"):
        list(given_rows.parse_row(row))


@pytest.mark.parametrize(
    ("rows", "keys", "message"),
    [
        ([{"en": "Hi", "de": 7}], {}, r"The row \{'en': 'Hi', 'de': 7\} has a value that is not"),
        ([], {}, "No row with text reached the corpus 'rows'"),
        ([{"en": None, "de": None}], {}, "hold no text once they are cleaned"),
        ([{"en": "\ud83d"}], {"split": "test"}, "ud83d.* is not valid Unicode"),
    ],
    ids=["bad", "none", "all empty", "broken test row"],
)
def test_unusable_rows_fail_the_pipeline_with_a_message(prepared, tmp_path, rows, keys, message):
    reuse = {"vocabulary": {"reuse": str(prepared / "shards")}}
    recipe = write_yaml(tmp_path / "r.yaml", reuse) if keys else None
    done = pickled(rows) | WriteToShards(tmp_path / "out", recipe, **keys)
    with pytest.raises(Exception, match=message) as caught:
        finished(done)
    assert users_error(caught.value)
    assert not (tmp_path / "out/manifest.json").exists()


class DaskRunner(FnApiRunner):
    pass


class StandInForDataflow(FnApiRunner):
    pass


def test_mistakes_show_as_the_graph_is_built(prepared, tmp_path):
    def rows(runner=None):
        return new_pipeline(runner=runner) | beam.Create([{"en": "Hi"}])

    out, recipe, shards = tmp_path / "out", prepared / "recipe.yaml", prepared / "shards"
    mistakes = {
        "missing.yaml": lambda: new_pipeline() | Prepare(tmp_path / "missing.yaml", out),
        "holds files that are not shards": lambda: rows() | WriteToShards(prepared),
        "held_out": lambda: WriteToShards(out, held_out=2),
        "cannot end a stream": lambda: new_pipeline() | Stream() | WriteToShards(out),
        "DaskRunner skips": lambda: rows(DaskRunner()) | WriteToShards(out),
        "workers cannot reach": lambda: rows(StandInForDataflow()) | WriteToShards(out),
        "Prepare starts from the pipeline": lambda: rows() | Prepare(recipe, out),
        "WriteToShards takes a collection": lambda: new_pipeline() | WriteToShards(out),
        "No such rows: en-ja": lambda: new_pipeline() | ReadFromShards(shards, pairs="en-ja"),
        "'dev' is not a split": lambda: new_pipeline() | ReadFromShards(shards, "dev"),
    }
    for message, build in mistakes.items():
        with pytest.raises(CematError, match=message):
            build()
    assert not out.exists()


def test_of_two_jobs_on_one_folder_only_the_later_may_publish(tmp_path):
    earlier, _ = (pickled([{"en": line} for line in EN]) | WriteToShards(tmp_path) for _ in "12")
    with pytest.raises(Exception, match="another job was started on that folder"):
        finished(earlier)
    assert not (tmp_path / "manifest.json").exists()


def test_only_dataflow_has_dry_runs(prepared, tmp_path):
    recipe = prepared / "recipe.yaml"
    new_pipeline("--dry_run=1", runner=StandInForDataflow()) | Prepare(recipe, tmp_path / "dry")
    new_pipeline("--dry_run=1") | Prepare(recipe, tmp_path / "real")
    assert {path.name for path in tmp_path.iterdir()} == {"real", ".real.cemat-work"}


def check_read(place, expected, *arguments, columns=None):
    """Check that `ReadFromShards` gives these rows, or these columns of them."""

    def rows(batch):
        return (batch.select(columns) if columns else batch).to_pylist()

    assert expected
    read = new_pipeline() | ReadFromShards(place, *arguments) | beam.FlatMap(rows)
    assert_that(read | beam.Map(repr), equal_to(list(map(repr, expected))))
    finished(read)


def arrow_rows(shards, pattern):
    paths = shards.glob(f"{pattern}/*.arrow")
    return [row for path in paths for row in pa.ipc.open_file(path).read_all().to_pylist()]


def test_shards_are_read_as_pyarrow_reads_them(prepared):
    shards = prepared / "shards"
    check_read(shards, arrow_rows(shards, "train/*"))
    check_read(shards, arrow_rows(shards, "test/*"), "test")
    check_read(shards, arrow_rows(shards, "train/de"), "train", ["de"])


def test_a_reversed_pair_has_its_sides_and_links_swapped(prepared):
    rows = arrow_rows(prepared / "shards", "train/de-en")

    def swapped(link):
        values = list(link.values())
        return dict(zip(link, [*values[2:4], *values[:2], values[4]], strict=True))

    expected = [
        {
            "src_text": row["tgt_text"],
            "tgt_ids": row["src_ids"],
            "links": sorted(map(swapped, row["links"]), key=lambda link: list(link.values())),
        }
        for row in rows
    ]
    assert any(row["links"] for row in rows)
    check_read(prepared / "shards", expected, "train", "en-de", columns=list(expected[0]))


@pytest.mark.parametrize("sample", ["block", "pair"])
def test_tars_of_several_blocks_are_read_as_arrow_shards_are(tmp_path, sample):
    corpora = [parallel(tmp_path, de=sentences(1_100, 1, words=1))]
    succeeded(prepare(tmp_path, corpora))
    succeeded(prepare(tmp_path, corpora, out="tars", formats="webdataset", tar_sample=sample))
    assert not list(tmp_path.glob("tars/train/*/*.arrow"))
    check_read(tmp_path / "tars", arrow_rows(tmp_path / "shards", "train/*"))


def test_rows_are_written_to_a_bucket_and_read_from_it(s3):
    rows = new_pipeline() | beam.Create([{"en": line} for line in EN])
    finished(rows | WriteToShards(place := f"{s3}/from-beam"))
    check_read(place, [{"src_text": line} for line in EN], columns=["src_text"])


def test_a_damaged_or_missing_shard_is_named(prepared, tmp_path):
    shards = shutil.copytree(prepared / "shards", tmp_path / "shards")
    path = min(shards.glob("train/de-en/*.arrow"))
    flipped = bytearray(path.read_bytes())
    flipped[len(flipped) // 2] ^= 1
    with altered(path, flipped), pytest.raises(Exception, match=f"{path}: its checksum is not"):
        finished(new_pipeline() | ReadFromShards(shards))
    path.unlink()
    with pytest.raises(Exception, match=f"{path}") as caught:
        finished(new_pipeline() | ReadFromShards(shards))
    assert users_error(caught.value)


def test_a_users_mistake_on_a_worker_is_one_plain_message(tmp_path):
    corpora = [parallel(tmp_path, en=EN, de=DE[:-1])]
    local = refused(prepare(tmp_path, corpora), "119 lines", "120 lines")
    on_beam = refused(prepare(tmp_path, corpora, "--runner", "FnApiRunner"))
    assert on_beam.err.splitlines()[-1] == local.err.splitlines()[-1]


class RetryingRunner(FnApiRunner):
    """Tries twice, and then reports the tracebacks of both failures, as a cluster's runner does."""

    def run_via_runner_api(self, graph, options):
        reports = []
        for _ in range(2):
            try:
                copy = type(graph).FromString(graph.SerializeToString())
                return FnApiRunner().run_via_runner_api(copy, options)
            except Exception:
                reports.append(f"Root cause: {traceback.format_exc()}")
        raise RuntimeError(f"The job failed. {''.join(reports)}")


@pytest.mark.parametrize(
    "real", [CematError("The disk is full."), MemoryError("The heap is full.")]
)
def test_an_error_that_a_retry_got_past_is_not_the_one_reported(tmp_path, monkeypatch, real):
    def failing_once(module, name, error):
        errors, function = [error], getattr(module, name)

        @functools.wraps(function)
        def step(*arguments):
            if errors:
                raise errors.pop()
            return function(*arguments)

        monkeypatch.setattr(module, name, step)

    failing_once(clean, "clean", CematError("The server hung up."))
    failing_once(tokenize, "tokenize", real)
    recipe = write_yaml(tmp_path / "r.yaml", {"corpora": [parallel(tmp_path, en=EN)]})
    with launched(plan_job(recipe, tmp_path / "out")) as job, pytest.raises(Exception) as caught:  # noqa: PT011
        run_on_beam(f"{__name__}.RetryingRunner", [], job)
    if isinstance(real, CematError):
        assert repr(caught.value) == repr(real)
    else:
        assert not isinstance(caught.value, CematError)
        assert f"MemoryError: {real}" in str(caught.value)
