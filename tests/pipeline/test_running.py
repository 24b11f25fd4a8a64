"""Workers and runners."""

import contextlib
import re
import subprocess
import sys
import time

import psutil
import pytest

from tests.helpers import (
    cemat,
    contents,
    parallel,
    prepare,
    refused,
    run,
    sentences,
    succeeded,
    work_of,
    write_yaml,
)

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    "flags",
    [("--workers", 3), ("--runner", "FnApiRunner")],
    ids=["workers", "plain Beam"],
)
def test_the_output_is_the_same_byte_for_byte(generated, tmp_path, flags):
    succeeded(cemat("prepare", generated / "recipe.yaml", "--out", tmp_path, *flags))
    assert contents(tmp_path) == contents(generated / "shards")
    assert contents(tmp_path, work=True) == contents(generated / "shards", work=True)


@pytest.fixture(scope="module")
def long_job(tmp_path_factory):
    """A recipe of 60 shards, with its shards from an unbroken run."""
    folder = tmp_path_factory.mktemp("long")
    sides = {"en": sentences(29_000, 1) + sentences(1_000, 1), "de": sentences(29_000, 2)}
    sides["de"] += sides["de"][:1_000]
    succeeded(prepare(folder, [parallel(folder, **sides)], shard_lines=500))
    return folder


@contextlib.contextmanager
def running(long_job, out, *flags, files=300):
    """The job in a process of its own, caught once it has written this many work files."""
    command = [sys.executable, "-m", "cemat", "prepare", long_job / "recipe.yaml", "--out", out]
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    with psutil.Popen([*command, *flags], **pipes) as job:
        try:
            while len(list(work_of(out).glob("store/*/[!.]*"))) < files:
                assert job.poll() is None, job.stderr.read()
                time.sleep(0.01)
            yield job, [p for p in job.children() if "spawn_main" in " ".join(p.cmdline())]
        finally:
            with contextlib.suppress(psutil.NoSuchProcess):
                job.kill()


def addresses(*processes):
    connections = (c for process in processes for c in process.net_connections("inet"))
    return {end.ip for c in connections for end in (c.laddr, c.raddr) if end}


def test_no_port_is_opened_and_a_dead_worker_is_an_error(long_job, tmp_path):
    with running(long_job, tmp_path, "--workers", "2", files=100) as (job, workers):
        assert addresses(job, *workers) == set()
        workers[0].kill()
        assert "A worker process died" in job.communicate(timeout=60)[1]
        assert job.returncode == 1


def test_a_job_killed_again_and_again_goes_on_where_it_was(long_job, tmp_path):
    for files in (200, 480):
        with running(long_job, tmp_path, "--workers", "2", files=files) as (job, workers):
            job.kill()
            _, alive = psutil.wait_procs(workers, timeout=1.5)
            assert all(worker.status() == psutil.STATUS_ZOMBIE for worker in alive)
        assert not (tmp_path / "manifest.json").exists()
    log = succeeded(
        cemat("prepare", long_job / "recipe.yaml", "--out", tmp_path, "--workers", 1)
    ).err
    assert "Tokenize: 60 of 60 tasks were already done" in log
    assert 0 < int(re.search(r"Encode: (\d+) of 60", log)[1]) < 60
    assert contents(tmp_path, work=True) == contents(long_job / "shards", work=True)


def test_dask_stays_on_loopback_and_outlives_a_worker(long_job, tmp_path):
    with running(long_job, tmp_path, "--runner", "dask", "--workers", "2") as (job, workers):
        assert addresses(job, *workers) == {"127.0.0.1"}
        workers[0].kill()
        errors = job.communicate(timeout=120)[1]
        assert job.returncode == 0, errors
    assert contents(tmp_path) == contents(long_job / "shards")


def test_dask_takes_a_schedulers_address_and_reports_a_users_mistake(generated, tmp_path):
    import distributed

    cluster = distributed.LocalCluster(
        n_workers=1,
        threads_per_worker=3,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
    )
    with cluster:
        flags = "--runner", "dask", "--", "--dask_client_address", cluster.scheduler_address
        succeeded(cemat("prepare", generated / "recipe.yaml", "--out", tmp_path / "a", *flags))
        corpus = parallel(tmp_path, en=["a", "b"], de=["a"])
        result = refused(prepare(tmp_path, [corpus], "--workers", 1, *flags), "c.en has 2 lines")
    assert "while running" not in result.err
    assert contents(tmp_path / "a") == contents(generated / "shards")


def test_only_the_launcher_imports_beam(tmp_path):
    recipe = write_yaml(
        tmp_path / "recipe.yaml", {"corpora": [parallel(tmp_path, de=["Ein Hund."])]}
    )
    job = "prepare", recipe, "--out", tmp_path / "shards", "--workers", 2
    imported = run(sys.executable, "-X", "importtime", "-m", "cemat", *job).stderr
    assert imported.count(" sacremoses\n") == 3
    assert imported.count(" apache_beam.pipeline\n") == imported.count(" pandas.core\n") == 1
