"""Inputs and outputs by URL."""

import gzip
from pathlib import Path

import pytest

from cemat.common import lease, storage
from cemat.common.errors import CematError
from cemat.pipeline.store import Store, Workspace
from tests.helpers import cemat, contents, prepare, refused, sentences, succeeded, write, write_yaml

FILES = {
    "parts/1.en.gz": gzip.compress("\n".join(["the dog", *sentences(30, 1)]).encode()),
    "parts/1.de.gz": gzip.compress("\n".join(["der Hund", *sentences(30, 2)]).encode()),
    "mono (2).de": "\n".join(sentences(30, 3)).encode(),
    "muse/en-de.txt": b"dog hund\n",
}


def recipe(base):
    sides = {code: f"{base}/parts/*.{code}.gz" for code in ("en", "de")}
    corpora = [
        {"name": "c", "parallel": sides},
        {"name": "m", "monolingual": {"de": f"{base}/mono (2).de"}},
    ]
    return {"corpora": corpora, "dictionaries": f"{base}/muse", "vocabulary": {"merges": 30}}


def run(folder, settings, out, *flags):
    path = write_yaml(folder / "recipe.yaml", settings)
    return cemat("prepare", path, "--out", out, *(flags or ("--workers", 1)))


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    folder = tmp_path_factory.mktemp("local")
    for name, content in FILES.items():
        write(folder / name, content)
    succeeded(run(folder, recipe(folder), folder / "shards"))
    return contents(folder / "shards")


@pytest.fixture
def served(web):
    for name, content in FILES.items():
        write(web.folder / name, content)
    return web


def downloaded(folder):
    names = (name for name in storage.files_under(folder) if not name.startswith("."))
    return {Path(name): storage.read_bytes(f"{folder}/{name}") for name in names}


def test_a_server_that_fails_or_sends_too_little_is_asked_again(served, tmp_path, expected):
    served.faults |= {"1.en.gz": [503, 503, "short"], "en-de.txt": [500, "hang up"]}
    served.faults["mono%20(2).de"] = ["short", "short"]
    succeeded(run(tmp_path, recipe(served.url), tmp_path / "shards"))
    assert contents(tmp_path / "shards") == expected
    assert not any(served.faults.values())

    served.gets.clear()
    succeeded(run(tmp_path, recipe(served.url), tmp_path / "shards"))
    assert served.gets["1.en.gz"] == 0


@pytest.mark.parametrize(
    ("fault", "phrase", "tries"),
    [("short", "connection broke", 5), (503, "HTTP 503", 8), (401, "401", 1)],
)
def test_a_server_that_never_delivers_is_an_error(web, tmp_path, fault, phrase, tries):
    write(web.folder / "a.de", sentences(30))
    web.faults["a.de"] = [fault] * 20
    corpus = {"name": "c", "monolingual": {"de": f"{web.url}/a.de?key=1"}}
    web.faults["a.de?key=1"] = web.faults.pop("a.de")
    refused(prepare(tmp_path, [corpus]), "a.de", phrase)
    assert web.gets["a.de?key=1"] == tries


def test_a_missing_address_is_refused_before_any_work(web, tmp_path):
    corpus = {"name": "c", "monolingual": {"de": f"{web.url}/a.de"}}
    refused(prepare(tmp_path, [corpus]), "no file matches", f"{web.url}/a.de")
    assert not (tmp_path / "shards").exists()


def test_a_bucket_serves_as_input_and_output(bucket, tmp_path, expected):
    for name, content in FILES.items():
        storage.write_bytes(f"{bucket}/in/{name}", content)
    settings, out = recipe(f"{bucket}/in"), f"{bucket}/out"
    assert "Ready" in succeeded(run(tmp_path, settings, out, "--check")).out
    assert storage.files_under(out) == []
    succeeded(run(tmp_path, settings, out))
    assert downloaded(out) == expected

    storage.write_bytes(f"{out}/notes.txt", b"mine")
    storage.write_bytes(f"{bucket}/in/mono (2).de", b"anders\n")
    settings |= {"vocabulary": {"reuse": out}, "corpora": settings["corpora"][1:]}
    succeeded(run(tmp_path, settings, out))
    for name, content in downloaded(out).items():
        write(tmp_path / "copy" / name, content)
    assert "1 rows" in succeeded(cemat("shards", "verify", tmp_path / "copy")).out
    assert (tmp_path / "copy/notes.txt").exists()
    refused(run(tmp_path, settings, f"{bucket}/in"), "not shards")


def test_a_lease_keeps_a_second_job_out_until_its_holder_is_dead(bucket, monkeypatch):
    monkeypatch.setattr(lease, "BEAT_SECONDS", 0.2)
    url = f"{bucket}/lease"
    with lease.leased(url, "first") as check:
        with pytest.raises(CematError, match="Another job"), lease.leased(url, "second"):
            pass
        check()
    assert not storage.is_file(url)

    storage.write_bytes(url, b"killed 7")
    monkeypatch.setattr(lease, "BEAT_SECONDS", 0.3)
    with lease.leased(url, "third") as check:
        check()
        storage.write_bytes(url, b"fourth")
        with pytest.raises(CematError, match="Another job"):
            check()
    assert storage.read_bytes(url) == b"fourth"


def test_an_upload_to_s3_does_not_wait_for_the_servers_go_ahead(s3):
    client, expected = storage._filesystem(s3).s3, []

    def note(request, **_):
        expected.append(request.headers.get("Expect"))

    client.meta.events.register("before-send.s3.PutObject", note)
    storage.write_bytes(f"{s3}/upload", b"x" * 2**21)
    client.meta.events.unregister("before-send.s3.PutObject", note)
    assert expected == [None]


def test_notes_come_back_from_a_bucket_whatever_bytes_they_are_encrypted_to(gcs):
    # Under this key, note 49 ends in a carriage return.
    store = Store(Workspace(f"{gcs}/out", f"{gcs}/work", "notes", {}, key="c"))
    names = [str(number) for number in range(100)]
    store.each(lambda name: store.write_note(name, [name]), names)
    assert store.each(store.read_note, names) == [[name] for name in names]
