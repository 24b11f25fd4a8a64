"""Jobs run as on a cluster: on separate hosts that have only the wheel, and share only S3."""

import importlib
import operator
import sys
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pytest

from cemat.common.errors import CematError
from cemat.pipeline.runners.dask import dask_pool
from tests.cluster import ADDRESSES, Network, why_unavailable
from tests.helpers import column, contents, parallel, prepare, sentences, succeeded, write
from tests.test_layout import FOLDERS, ROOT
from tests.test_package import install, wheel  # noqa: F401

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("cluster")]

SOURCE = [ROOT / name for name in FOLDERS]
SCHEDULER = f"tcp://{ADDRESSES['scheduler']}:8786"
OUT = "s3://bucket/shards"
UPLOAD = """
import s3fs, sys
s3fs.S3FileSystem().mkdir("bucket")
s3fs.S3FileSystem().put(sys.argv[1], "bucket/corpora", recursive=True)
"""
DOWNLOAD = "import s3fs, sys; s3fs.S3FileSystem().get(*sys.argv[1:], recursive=True)"


@dataclass
class Site:
    """A venv with the wheel, and a folder with a recipe, its files and the local run's shards."""

    python: Path
    folder: Path

    def launch(self, network, *flags):
        """Upload the corpora, and start `cemat prepare` on a host that cannot see them on disk."""
        network.run("s3", sys.executable, "-c", UPLOAD, self.folder / "corpora")
        network.add_host("launcher", hidden=[*SOURCE, self.folder / "corpora"])
        command = self.python.with_name("cemat"), "prepare", self.folder / "remote.yaml"
        return network.start("launcher", *command, "--out", OUT, *flags)

    def check_output(self, network, copy):
        """Check that the bucket holds the local run's bytes."""
        network.run("s3", sys.executable, "-c", DOWNLOAD, OUT, copy)
        assert contents(copy) == contents(self.folder / "shards")


@pytest.fixture(scope="module")
def _namespaces():
    if reason := why_unavailable():
        pytest.skip(reason)


@pytest.fixture(scope="module")
def site(_namespaces, wheel, tmp_path_factory):  # noqa: F811
    folder = tmp_path_factory.mktemp("site")
    english, german = sentences(500, 1), sentences(500, 2)
    pairs = [
        f"{en.split()[0]} {de.split()[0]}" for en, de in zip(english[:50], german, strict=False)
    ]
    write(folder / "dictionaries/en-de.txt", pairs)
    parallel(folder / "corpora", "pairs", en=english + english[:50], de=german + german[:50])
    parallel(folder / "corpora", "news", de=sentences(200, 3))
    corpora = [
        {"name": "pairs", "parallel": {code: f"corpora/pairs.{code}" for code in ("en", "de")}},
        {"name": "news", "monolingual": {"de": "corpora/news.de"}},
    ]
    succeeded(prepare(folder, corpora, dictionaries="dictionaries", shard_lines=100))
    assert any(column(folder / "shards", "links", "train/*-*"))
    recipe = (folder / "recipe.yaml").read_text()
    write(folder / "remote.yaml", recipe.replace("corpora/", "s3://bucket/corpora/"))
    return Site(install(wheel, "pipeline,dask,s3", tmp_path_factory.mktemp("venv")), folder)


@pytest.fixture
def network(_namespaces, tmp_path, request):
    failures = request.session.testsfailed
    with Network(tmp_path) as network:
        yield network
        if request.session.testsfailed > failures:
            network.show_stacks()


def test_beams_worker_processes_give_the_local_runs_bytes(site, network, tmp_path):
    network.start_s3()
    options = "--direct_running_mode", "multi_processing", "--direct_num_workers", 2
    job = site.launch(network, "--runner", "FnApiRunner", "--", *options)
    assert job.wait() == 0, job.output
    assert job.output.count("Python sdk harness starting") == 2
    site.check_output(network, tmp_path / "copy")


def start_dask(site, network):
    """Start a scheduler that lacks cemat and two workers that lack the recipe, each on its host."""
    dask, hidden = (site.python, "-m", "dask"), [*SOURCE, site.folder]
    timeout = "DASK_DISTRIBUTED__COMM__TIMEOUTS__TCP"

    def start(host, *command, **variables):
        place = "--host", ADDRESSES[host], "--dashboard-address", "127.0.0.1:0", "--no-dashboard"
        return network.start(host, *dask, *command, *place, **variables)

    package = site.python.parents[1].glob("lib/*/site-packages/cemat")
    network.add_host("scheduler", hidden=[*hidden, *package])
    # The kernel answers these keep-alives, so unlike a short `worker-ttl` they spare a slow worker.
    # Dask allows no shorter time.
    scheduler = start("scheduler", "scheduler", **{timeout: "11s"})
    workers = []
    for host in ("worker1", "worker2"):
        network.add_host(host, hidden=hidden)
        options = "--name", host, "--nthreads", 1, "--no-nanny"
        # A worker that is cut off must not give up before its link is back.
        workers.append(start(host, "worker", SCHEDULER, *options, **{timeout: "600s"}))
    return scheduler, workers


def test_dask_outlives_a_worker_that_is_cut_off_and_comes_back(site, network, tmp_path):
    scheduler, workers = start_dask(site, network)
    s3 = network.start_s3(stalled="worker2")
    scheduler.wait_for("Register worker", *workers, times=2)
    job = site.launch(network, "--runner", "dask", "--", "--dask_client_address", SCHEDULER)
    s3.wait_for("worker2 is stalled", job)
    network.cut("worker2")
    assert job.wait() == 0, job.output
    assert f"Remove worker addr: tcp://{ADDRESSES['worker2']}" in scheduler.output
    assert "worker2 encoded" not in s3.output
    site.check_output(network, tmp_path / "before")

    network.mend("worker2")
    s3.wait_for("worker2 encoded", workers[1])
    site.check_output(network, tmp_path / "after")


@pytest.fixture
def loopback_dask():
    """A cluster on loopback that has no workers yet, and a pool on it."""
    import dask
    import distributed

    settings = {
        "n_workers": 0,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "worker_dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
    }
    with dask.config.set({"distributed.scheduler.no-workers-timeout": "1s"}):
        cluster = distributed.LocalCluster(**settings)
    options = f"--dask_client_address={cluster.scheduler_address}", "--dask_connection_timeout=3"
    with cluster, dask_pool(options, 1) as pool:
        yield cluster, pool


class NeedsAMissingModule:
    def __reduce__(self):
        return importlib.import_module, ("not_installed",)


def test_a_dask_worker_that_lacks_a_module_says_so_and_lives(loopback_dask):
    cluster, pool = loopback_dask
    cluster.scale(1)
    cluster.wait_for_workers(1)
    workers = set(cluster.scheduler.workers)
    with pytest.raises(CematError, match=r"'not_installed'\. Install cemat on every worker"):
        list(pool(str, [NeedsAMissingModule()]))
    with pytest.raises(ZeroDivisionError):
        list(pool(partial(operator.truediv, 1), [0]))
    assert set(cluster.scheduler.workers) == workers


def test_dask_without_workers_is_one_line_if_its_scheduler_gives_up(loopback_dask):
    _, pool = loopback_dask
    with pytest.raises(CematError, match="has no workers"):
        list(pool(str, [1]))


def test_a_lost_dask_scheduler_is_one_line(loopback_dask):
    cluster, pool = loopback_dask
    cluster.scale(1)
    cluster.wait_for_workers(1)
    results = pool(time.sleep, [0.2] * 100)
    next(results)
    cluster.close()
    with pytest.raises(CematError, match="scheduler was lost"):
        list(results)
    with pytest.raises(CematError, match="scheduler was lost"):
        list(pool(str, [1]))
