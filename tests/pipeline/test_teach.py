"""Jobs whose corpora teach the language identifier."""

from types import SimpleNamespace

import apache_beam as beam
import pyarrow as pa
import pytest
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from cemat.beam import Prepare
from cemat.pipeline.job import CorpusPlan
from cemat.pipeline.plan import plan_job
from cemat.pipeline.work.pending import Chunk
from cemat.pipeline.work.samples import sample_rows
from cemat.schemas.rows import SIDES
from tests.helpers import (
    column,
    contents,
    parallel,
    prepare,
    refused,
    stats,
    succeeded,
    write,
    write_yaml,
)
from tests.pipeline.test_crawl import ENGLISH, GERMAN, record
from tests.text.test_taught_languages import made_up

CRAWLED = {code: made_up(code, 20, 1) for code in ("qaa", "qab", "qac")}


def web(folder, **keys):
    header = "WARC-Identified-Content-Language: swa,eng\r\n"
    pages = [record(f"http://{code}/", "\n".join(t), more=header) for code, t in CRAWLED.items()]
    write(folder / "a.wet", b"".join(pages))
    return {"name": "web", "crawl": "a.wet", "languages": ["qaa"], **keys}


def test_a_crawl_waits_for_its_teachers_and_is_read_again_when_they_change(tmp_path):
    crawl = web(tmp_path, trust_header=True)
    for first, second in ("qaa", "qab"), ("qab", "qaa"):
        teachers = parallel(tmp_path, qaa=made_up(first, 150), qab=made_up(second, 150))
        succeeded(prepare(tmp_path, [crawl, teachers]))
        assert column(tmp_path / "shards", "src_text", "train/qaa") == CRAWLED[first]
    checked = succeeded(prepare(tmp_path, [crawl, teachers], "--check"))
    assert checked.out.index("web") < checked.out.index("qaa-qab")


@pytest.mark.slow
def test_beams_own_runner_teaches_alike(tmp_path):
    teachers = parallel(tmp_path, qaa=made_up("qaa", 150), qab=made_up("qab", 150))
    cleaning = {"filters": ["wrong_language"]}
    succeeded(prepare(tmp_path, [web(tmp_path), teachers], cleaning=cleaning))
    with beam.Pipeline(FnApiRunner()) as pipeline:
        pipeline | Prepare(tmp_path / "recipe.yaml", tmp_path / "by_beam")
    assert contents(tmp_path / "by_beam") == contents(tmp_path / "shards")


def test_only_enough_training_text_teaches(tmp_path):
    test_set = parallel(tmp_path, "t", {"split": "test"}, qaa=made_up("qaa", 150))
    little = parallel(tmp_path, qaa=made_up("qaa", 10))
    remedy = "does not know qaa, which 'web' asks for", "add a training corpus"
    refused(prepare(tmp_path, [web(tmp_path), test_set]), *remedy)
    refused(prepare(tmp_path, [web(tmp_path), test_set, little]), *remedy)
    refused(prepare(tmp_path, [web(tmp_path), test_set, little], "--check"), *remedy)


def test_wrong_language_learns_from_the_rows_that_it_judges(tmp_path):
    first, second = made_up("qaa", 150), made_up("qac", 150)
    first[3], first[5], second[7] = CRAWLED["qac"][0], ENGLISH, CRAWLED["qaa"][0]
    few = parallel(tmp_path, "few", de=GERMAN, qab=CRAWLED["qab"][:5])
    corpora = [parallel(tmp_path, qaa=first, qac=second), few]
    result = succeeded(prepare(tmp_path, corpora, cleaning={"filters": ["wrong_language"]}))
    assert set(range(1, 151)) - set(column(tmp_path / "shards", "line")) <= {4, 6, 8}
    assert stats(tmp_path / "shards")["dropped"] == {"wrong_language": 3}
    assert "keeps any text as 'qab'" in result.err


def test_a_job_teaches_only_if_it_must(tmp_path):
    def teaches(*corpora):
        recipe = write_yaml(tmp_path / "r.yaml", {"corpora": list(corpora)})
        return plan_job(recipe, tmp_path / "shards").job.teaches_languages

    crawl = web(tmp_path, languages=["de", "zu"])
    known, lesser = (parallel(tmp_path, c, en=["a"], **{c: ["b"]}) for c in ("de", "hsb"))
    assert [teaches(crawl), teaches(crawl, known), teaches(lesser)] == [False] * 3
    assert teaches(crawl, lesser)


def test_a_sample_is_bounded_shared_out_and_the_same_in_any_order():
    def chunks(entry, count, rows):
        kind = {"split": "train", "stage": "raw", "crawled": False, "cap": None}
        corpus = CorpusPlan(entry=entry, languages=("de",), held_out=False, name="c", **kind)
        spans = (range(n * rows, (n + 1) * rows) for n in range(count))
        return [(corpus, Chunk(span, rows, 0, "f", (0, span[0], 0))) for span in spans]

    def each(load, spans):
        opened.extend(spans)
        return [pa.table({SIDES[0]: list(span)}) for span in spans]

    def sample(given):
        found = sample_rows(given, 2_000, SimpleNamespace(each=each, get_table=None))
        return {corpus.entry: rows[SIDES[0]].to_pylist() for corpus, rows in found}

    opened, given = [], chunks(0, 100, 1_000) + chunks(1, 1, 20) + chunks(2, 1, 5_000)
    rows = sample(given)
    assert [len(set(rows[entry])) for entry in range(3)] == [990, 20, 990]
    assert len(opened) == 6
    assert (max(rows[0]) > 75_000, max(rows[2]) > 4_900) == (True, True)
    assert sample(given[::-1]) == rows
