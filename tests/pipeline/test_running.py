"""Workers, runners and the output folder."""

import contextlib
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from cemat.schemas.files import locked
from tests.helpers import cemat, contents, parallel, prepare, refused, succeeded, write, write_yaml


@pytest.mark.parametrize(
    "flags",
    [("--workers", 3), ("--workers", 1, "--reference"), ("--runner", "FnApiRunner")],
    ids=["workers", "reference", "plain Beam"],
)
def test_the_output_is_the_same_byte_for_byte(generated, tmp_path, flags):
    succeeded(cemat("prepare", generated / "recipe.yaml", "--out", tmp_path, *flags))
    assert contents(tmp_path) == contents(generated / "shards")


def test_a_second_job_replaces_only_our_files_and_a_failed_one_nothing(tmp_path):
    shards = tmp_path / "shards"
    succeeded(prepare(tmp_path, [parallel(tmp_path, "old", fr=["un chien"])]))
    notes = [write(shards / name, "mine") for name in ("notes.txt", "train/fr/notes.txt")]
    before = contents(shards)
    refused(prepare(tmp_path, [parallel(tmp_path, en=["a", "b"], de=["a"])]))
    assert contents(shards) == before
    succeeded(prepare(tmp_path, [parallel(tmp_path, "new", de=["ein Hund"])]))
    assert [path.name for path in shards.glob("train/*/*.arrow")] == ["new-00000-00000.arrow"]
    assert all(path.read_text() == "mine" for path in notes)


@pytest.mark.parametrize("moves", range(6))
def test_a_job_cut_short_while_publishing_leaves_nothing_stale(tmp_path, monkeypatch, moves):
    shards, replace = tmp_path / "shards", Path.replace
    succeeded(prepare(tmp_path, [parallel(tmp_path, "first", fr=["un chien"])]))
    allowed = iter(range(moves))

    def failing(path, target):
        if ".cemat-work" not in target.parts and next(allowed, None) is None:
            raise OSError(28, "No space left on device")
        return replace(path, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", failing)
        refused(prepare(tmp_path, [parallel(tmp_path, "second", es=["un perro"])]), "No space")
    assert not (shards / "manifest.json").exists()
    succeeded(prepare(tmp_path, [parallel(tmp_path, "third", de=["ein Hund"])]))
    succeeded(cemat("shards", "verify", shards))


def test_a_folder_that_is_foreign_or_in_use_is_refused(tmp_path):
    corpora = [parallel(tmp_path, de=["ein Hund"])]
    refused(prepare(tmp_path, corpora, out="."), "not shards")
    with locked(tmp_path / "shards", writing=True):
        refused(prepare(tmp_path, corpora), "Another job")


@pytest.fixture
def running(generated, tmp_path):
    """A job with two workers, caught in the middle of its work."""
    text = (generated / "corpus/mono.de").read_bytes() * 300
    recipe = {"corpora": [parallel(tmp_path, de=text)], "shard_lines": 1_000}
    arguments = write_yaml(tmp_path / "recipe.yaml", recipe), "--out", tmp_path / "shards"
    command = [sys.executable, "-m", "cemat", "prepare", *arguments, "--workers", "2"]
    with psutil.Popen(command, stderr=subprocess.PIPE, text=True) as job:
        while not any(tmp_path.glob("shards/.cemat-work/words/*/*/*.arrow")):
            assert job.poll() is None
            time.sleep(0.02)
        workers = [p for p in job.children() if "spawn_main" in " ".join(p.cmdline())]
        yield job, workers
        with contextlib.suppress(psutil.NoSuchProcess):
            job.kill()


def test_no_port_is_opened_and_a_dead_worker_is_an_error(running):
    job, workers = running
    assert [c for process in (job, *workers) for c in process.net_connections("inet")] == []
    workers[0].kill()
    assert "A worker process died" in job.communicate(timeout=60)[1]
    assert job.returncode == 1


def test_workers_end_with_a_killed_job(running):
    job, workers = running
    job.kill()
    _, alive = psutil.wait_procs(workers, timeout=5)
    assert all(worker.status() == psutil.STATUS_ZOMBIE for worker in alive)
