"""A job's result is that of its real inputs, whatever servers and files do meanwhile."""

import gzip
import re
import tempfile
from collections import Counter
from importlib.metadata import version
from pathlib import Path
from unittest import mock

import pytest

from cemat.common import storage, streams
from cemat.pipeline.steps import clean, tokenize
from tests.helpers import (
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
)
from tests.pipeline.test_crawl import ENGLISH, GERMAN, pages
from tests.pipeline.test_split import in_parts

LINES = sentences(200)


def served(web, name="a.de"):
    """Serve `LINES`, and return the recipe's corpora."""
    path = write(web.folder / name, LINES)
    if name.endswith(".gz"):
        write(path, gzip.compress(path.read_bytes()))
    return [{"name": "c", "monolingual": {"de": f"{web.url}/{name}"}}]


def served_crawl(web, count=1, **keys):
    """Serve a list of crawl files `0.gz`, `1.gz` and so on, and return the recipe's corpora."""
    names = [write(web.folder / f"{i}.gz", pages(*GERMAN)).name for i in range(count)]
    write(web.folder / "wet.paths", names)
    return [{"name": "web", "crawl": f"{web.url}/wet.paths", "languages": ["de"], **keys}]


def kept(folder):
    return column(folder / "shards", "src_text")


@pytest.mark.parametrize("name", ["a.de", "a.de.gz"])
def test_a_short_download_or_an_error_page_is_fetched_again(web, tmp_path, name):
    web.faults[name] = ["half", "error page", "sized error page"]
    succeeded(prepare(tmp_path, served(web, name)))
    assert (kept(tmp_path), web.gets[name]) == (LINES, 4)


@pytest.mark.parametrize("fault", ["half", "error page"])
def test_a_download_that_is_always_wrong_leaves_nothing_for_a_rerun_to_keep(web, tmp_path, fault):
    web.faults["a.de"] = [fault] * 5
    refused(prepare(tmp_path, corpora := served(web)), "a.de", "the server sent", "bytes of")
    succeeded(prepare(tmp_path, corpora))
    assert kept(tmp_path) == LINES


def test_a_crawl_file_and_its_list_are_checked_against_their_sizes(web, tmp_path):
    web.faults |= {name: ["half", "error page"] for name in ("wet.paths", "1.gz")}
    succeeded(prepare(tmp_path, served_crawl(web, 2, max_bad_files=0.5)))
    ledger = stats(tmp_path / "shards")
    assert (ledger["read"], ledger["bad_files"]) == (2 * len(GERMAN), [])


def test_a_dictionary_is_checked_against_its_size(web, tmp_path):
    words = [line.split()[0] for line in LINES[:20]]
    write(web.folder / "en-de.txt", [f"{word} {word}" for word in words])
    corpora = [parallel(tmp_path, en=LINES[:20], de=[f"{line} ja" for line in LINES[:20]])]
    succeeded(prepare(tmp_path, corpora, out="whole", dictionaries=web.url))
    web.faults["en-de.txt"] = ["half", "error page"]
    succeeded(prepare(tmp_path, corpora, dictionaries=web.url))
    assert not web.faults["en-de.txt"]
    assert contents(tmp_path / "shards") == contents(tmp_path / "whole")


def ranges_asked(web):
    return [headers["Range"] for method, _, headers in web.requests if method == "GET"]


def test_a_broken_download_goes_on_where_it_broke(web, tmp_path):
    web.takes_ranges, web.faults["a.de"] = True, ["short", 503]
    succeeded(prepare(tmp_path, served(web)))
    rest = f"bytes={(web.folder / 'a.de').stat().st_size - 20}-"
    assert (kept(tmp_path), ranges_asked(web)) == (LINES, [None, rest, rest])


@pytest.mark.parametrize("change", ["the file", "the server"])
def test_a_download_that_cannot_go_on_starts_again(web, tmp_path, change):
    lines = LINES[::-1] if change == "the file" else LINES

    def meanwhile():
        write(web.folder / "a.de", lines)
        web.takes_ranges = change == "the file"

    web.takes_ranges, web.faults["a.de"] = True, ["short", meanwhile]
    succeeded(prepare(tmp_path, served(web)))
    assert kept(tmp_path) == lines
    assert list(map(bool, ranges_asked(web))) == [False, True, False]


def truncating(path, before_read, content):
    """Cut a file to half of `content` just before its read with this number, from 0."""
    read_range, reads = storage.read_range, Counter()

    def read(name, start, end):
        if name == path and reads[name] == before_read:
            storage.write_bytes(path, content[: len(content) // 2])
        reads[name] += 1
        return read_range(name, start, end)

    return mock.patch.object(storage, "read_range", read)


@pytest.mark.parametrize(("blocks", "before_read"), [(999, 0), (40, 0), (40, 2), (40, 4)])
@pytest.mark.parametrize("place", ["tmp_path", pytest.param("s3", marks=pytest.mark.slow)])
def test_a_file_that_is_truncated_and_restored_gives_all_its_rows(
    request, tmp_path, place, blocks, before_read
):
    path = f"{request.getfixturevalue(place)}/{tmp_path.name}.de"
    storage.write_bytes(path, content := "\n".join(LINES).encode())
    corpora = [{"name": "c", "monolingual": {"de": path}}]
    with in_parts(blocks=blocks):
        with truncating(path, before_read, content):
            first = prepare(tmp_path, corpora, shard_lines=50)
        if blocks == 40:
            refused(first, path, "changed while it was read")
        assert len(storage.read_bytes(path)) < len(content)
        storage.write_bytes(path, content)
        succeeded(prepare(tmp_path, corpora, shard_lines=50))
    assert kept(tmp_path) == LINES


def test_the_preflight_refuses_a_crawl_whose_sample_gives_no_row(tmp_path):
    corpora = [{"name": "web", "crawl": "*.gz", "languages": ["de"]}]
    write(tmp_path / "0.gz", pages(ENGLISH))
    refused(prepare(tmp_path, corpora, "--check"), "'web' holds no text in 'de'")
    for number in range(1, 9):
        write(tmp_path / f"{number}.gz", pages(ENGLISH))
    assert "Ready" not in refused(prepare(tmp_path, corpora, "--check"), "gives 0 rows").out


def test_the_preflight_names_everything_that_is_missing_at_once(tmp_path):
    write(tmp_path / "a.gz", pages(*GERMAN))
    corpora = [
        {"name": "p", "parallel": {"en": "gone.en", "de": "gone.de"}},
        {"name": "m", "monolingual": {"fr": ["gone1.fr", "gone2.fr"], "es": "gone.es"}},
        {"name": "web", "crawl": "a.gz", "languages": ["de"], "blocklist": "gone.domains"},
    ]
    recipe = {"dictionaries": "gone.muse", "vocabulary": {"codes": "gone.codes"}}
    result = refused(prepare(tmp_path, corpora, "--check", word_lists="gone.list", **recipe))
    names = "gone.en gone.de gone1.fr gone2.fr gone.es gone.domains gone.muse gone.codes gone.list"
    assert set(re.findall(r"gone\d?\.\w+", result.err)) == set(names.split())


def test_the_preflight_does_not_judge_a_file_by_a_bad_download(web, tmp_path):
    web.faults["a.de.gz"] = ["error page", "half", "short"]
    assert " 200 " in succeeded(prepare(tmp_path, served(web, "a.de.gz"), "--check")).out


def test_a_crawls_403_is_a_rate_limit_that_is_waited_out(web, tmp_path, caplog):
    web.faults |= {"0.gz": [403] * 12, "wet.paths": [403] * 2}
    succeeded(prepare(tmp_path, served_crawl(web)))
    assert (kept(tmp_path), web.gets["0.gz"]) == (GERMAN, 13)
    assert "limits the rate" in caplog.text
    assert {headers["User-Agent"] for *_, headers in web.requests} == {f"cemat/{version('cemat')}"}


def test_retries_bounds_the_wait_and_only_a_crawl_takes_403_for_a_rate_limit(web, tmp_path):
    web.faults |= {"0.gz": [403] * 9, "a.de": [403] * 9}
    result = refused(
        prepare(tmp_path, served_crawl(web, retries=2)), "HTTP 403", "limits your rate"
    )
    assert "no such file" not in result.err
    refused(prepare(tmp_path, served(web)), "no such file (HTTP 403)")
    assert (web.gets["0.gz"], web.gets["a.de"]) == (3, 1)


def test_a_signed_address_that_refuses_head_is_not_taken_for_a_rate_limit(web, tmp_path):
    (corpus,) = served_crawl(web, retries=2)
    web.head_status = 403
    succeeded(prepare(tmp_path, [corpus | {"crawl": f"{web.url}/0.gz?signature=1"}]))
    assert kept(tmp_path) == GERMAN


def test_a_job_stops_once_its_budget_of_bad_files_is_spent(web, tmp_path):
    corpora = served_crawl(web, 40, max_bad_files=0.05)
    web.faults |= {f"{number}.gz": [404] for number in range(40)}
    refused(prepare(tmp_path, corpora), "3 of the 40 files", "max_bad_files")
    assert sum(count for name, count in web.gets.items() if name.endswith(".gz")) == 3


@pytest.fixture
def store_reads(monkeypatch):
    """The names of the files that are read from the store, apart from receipts."""
    read_bytes, names = storage.read_bytes, []

    def read(path):
        if "/store/" in path and not path.endswith(".receipt"):
            names.append(Path(path).name)
        return read_bytes(path)

    monkeypatch.setattr(storage, "read_bytes", read)
    return names


def test_a_missing_work_file_is_made_anew_without_reading_the_others(tmp_path, store_reads):
    corpora, shards = [parallel(tmp_path, de=LINES)], tmp_path / "shards"
    with mock.patch.object(tokenize, "read_normalized", wraps=tokenize.read_normalized) as spy:
        succeeded(prepare(tmp_path, corpora, shard_lines=10))
    before, (shard, store) = contents(shards, work=True), spy.call_args.args
    for name in (shard.chunks[0].text, shard.hashes, shard.row_checks):
        Path(store.path(name)).unlink()
        store_reads.clear()
        succeeded(prepare(tmp_path, corpora, shard_lines=10))
        assert len(store_reads) < 5
        assert contents(shards, work=True) == before


def test_a_work_file_that_vanishes_midway_is_named_without_reading_the_others(
    tmp_path, store_reads
):
    corpora, read_text = [parallel(tmp_path, de=LINES)], clean.read_text

    def losing(shard, store):
        Path(store.path(shard.chunks[0].text)).unlink()
        return read_text(shard, store)

    with mock.patch.object(clean, "read_text", losing):
        result = prepare(tmp_path, corpora, shard_lines=10)
    (name,) = store_reads
    refused(result, name, "Run the same command again")
    assert not (work_of(tmp_path / "shards") / "damaged").exists()
    succeeded(prepare(tmp_path, corpora, shard_lines=10))
    assert kept(tmp_path) == LINES


@pytest.mark.parametrize("place", ["web", pytest.param("s3", marks=pytest.mark.slow)])
def test_an_input_is_streamed_and_never_lies_on_the_local_disk(request, web, tmp_path, place):
    (local := tmp_path / "local").mkdir()
    lines = sentences(4_000)
    content = gzip.compress("\n".join(lines).encode())
    write(web.folder / "streamed.gz", content)
    url = f"{web.url if place == 'web' else request.getfixturevalue(place)}/streamed.gz"
    if place != "web":
        storage.write_bytes(url, content)
    next_piece, copies = streams.InputStream._next_piece, []

    def watched(stream):
        copies.append([data for data in contents(local, True).values() if content[:99] in data])
        return next_piece(stream)

    with (
        mock.patch.dict("os.environ", CEMAT_CACHE=str(local), TMPDIR=str(local)),
        mock.patch.object(tempfile, "tempdir", str(local)),
        mock.patch.object(streams.InputStream, "_next_piece", watched),
    ):
        succeeded(prepare(local, [{"name": "c", "monolingual": {"de": url}}]))
    assert (kept(local), any(copies)) == (lines, False)
    assert len(copies) > 1
