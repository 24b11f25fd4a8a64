"""`cemat prepare --runner dataflow`, with Beam's own client and stand-ins for Google's services."""

import json
import re
import runpy
import signal
import sys
import threading
import uuid
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import apache_beam as beam
import pytest
from apache_beam.utils import retry

from cemat.common import storage
from cemat.pipeline.runners import beam_runner, dataflow, dataflow_options
from tests.dataflow_service import Service, serving
from tests.helpers import (
    _call,
    cemat,
    contents,
    parallel,
    prepare,
    refused,
    sentences,
    stats,
    succeeded,
    write,
    write_yaml,
)
from tests.test_layout import ROOT

PLACE = "--project=project", "--region=europe-west1", "--temp_location=gs://bucket/temp"
PYTHON, BEAM = "{}.{}".format(*sys.version_info), dataflow_options.version("apache-beam")
IMAGE = f"registry.example/cemat:py{PYTHON}-beam{BEAM}"
FIRST = "2026-01-01_00_00_00-1"
CANCEL = f"gcloud dataflow jobs cancel {FIRST} --project=project --region=europe-west1"
CONSOLE = f"https://console.cloud.google.com/dataflow/jobs/europe-west1/{FIRST}?project=project"


@pytest.fixture(scope="module")
def corpus(gcs, tmp_path_factory):
    """A recipe whose corpus is in the bucket, with a local run's shards beside it."""
    folder = tmp_path_factory.mktemp("dataflow")
    sides = {code: sentences(30, seed) for seed, code in enumerate(("en", "de"))}
    files = {code: f"{gcs}/dataflow/c.{code}" for code in sides}
    for code, lines in sides.items():
        storage.write_bytes(files[code], "\n".join([*lines, *lines[:3], ""]).encode())
    storage.write_bytes(f"{gcs}/dataflow/words/en-de.txt", b"dog hund\n")
    entry = {"name": "c", "parallel": files}
    succeeded(prepare(folder, [entry], dictionaries=f"{gcs}/dataflow/words"))
    return folder


@dataclass
class Cloud:
    """The service, and the commands that write the corpus to one new folder in the bucket."""

    service: Service
    recipe: Path
    out: str

    @property
    def options(self):
        mock = f"--dataflow_endpoint={self.service.endpoint}", "--no_auth"
        # Beam would spend seconds on `pip freeze`.
        return *PLACE, *mock, "--experiments=disable_logging_submission_environment"

    def launch(self, *options, flags=(), image=IMAGE):
        named = [f"--sdk_container_image={image}"] * bool(image)
        command = "prepare", self.recipe, "--out", self.out, "--runner", "dataflow", *flags
        return cemat(*command, "--", *self.options, *named, *options)

    def detach(self, *options, image=IMAGE):
        return self.launch(*options, flags=["--detach"], image=image)

    def run_locally(self):
        return cemat("prepare", self.recipe, "--out", self.out, "--workers", 1)

    def published(self):
        names = (name for name in storage.files_under(self.out) if ".cemat-" not in name)
        return {Path(name): storage.read_bytes(f"{self.out}/{name}") for name in names}


@pytest.fixture
def real_cloud(corpus, gcs, monkeypatch):
    monkeypatch.setattr(dataflow, "POLL_SECONDS", 0.001)
    monkeypatch.setattr(retry.Clock, "sleep", lambda *_: None)
    with serving() as service:
        yield Cloud(service, corpus / "recipe.yaml", f"{gcs}/{uuid.uuid4().hex}")


@pytest.fixture
def cloud(real_cloud, monkeypatch):
    """`real_cloud` with a graph of one step, which saves two seconds on each launch."""
    monkeypatch.setattr(beam_runner, "prepare", lambda p, _: p | beam.Impulse() | beam.Map(len))
    return real_cloud


def test_the_graph_is_as_small_for_90000_files_as_for_one(gcs, tmp_path):
    sizes = []
    for count in (1, 90_000):
        write(tmp_path / "wet.paths", [f"segments/{i}.warc.wet.gz" for i in range(count)])
        corpus = {"name": "web", "crawl": "wet.paths", "root": "gs://in", "languages": ["de"]}
        recipe = write_yaml(tmp_path / "recipe.yaml", {"corpora": [corpus]})
        options = *PLACE, f"--sdk_container_image={IMAGE}", "--dry_run=true"
        flags = "--out", f"{gcs}/dry", "--runner", "dataflow", "--", *options
        out = succeeded(cemat("prepare", recipe, *flags)).out
        found = re.search(r"for (.+) sources is (.+) bytes", out)
        assert found[1] == f"{count:,}"
        sizes.append(int(found[2].replace(",", "")))
    # Dataflow takes 10 MB.
    assert sizes[1] < min(1.01 * sizes[0], 500_000)
    assert storage.files_under(f"{gcs}/dry") == []


def test_places_that_the_cloud_cannot_use_are_refused(cloud, tmp_path):
    for location in ("", "/tmp", "gs://bucket", "gs://b/temp", "gs://Bucket/temp"):
        refused(cloud.launch(f"--temp_location={location}"), "--temp_location gs://")
    corpora, flags = [parallel(tmp_path, de=["a"])], ("--workers", 1, "--runner", "dataflow")
    refused(prepare(tmp_path, corpora, *flags, "--", *cloud.options), "cannot reach", "shards")
    cloud.recipe = tmp_path / "recipe.yaml"
    refused(cloud.launch(), "cannot reach", "c.de")
    refused(prepare(tmp_path, corpora, "--detach"), "--detach needs --runner dataflow")


def test_a_missing_image_or_one_of_other_versions_is_refused(cloud, monkeypatch):
    build = f"--build-arg PYTHON={PYTHON} --build-arg BEAM={BEAM}"
    refused(cloud.launch(image=""), "--sdk_container_image", build)
    refused(cloud.launch(image=f"r/cemat:py3.9-beam{BEAM}"), "Python 3.9 with", build)
    refused(cloud.launch(image=f"r/cemat:py{PYTHON}-beam2.60"), "with Beam 2.60.0", build)
    refused(cloud.launch(image="apache/beam_python3.9_sdk:2.61.0"), "3.9 with Beam 2.61.0")
    stock = "apache/beam_python{}.{}_sdk:{}".format(*sys.version_info[:2], version("apache-beam"))
    refused(cloud.launch(image=stock), "has Beam alone")
    monkeypatch.setattr(dataflow_options, "IMAGE_PYTHON", "3.8")
    refused(cloud.launch(image=f"py{PYTHON}/cemat:latest"), "Python 3.8 with")
    assert cloud.service.jobs == storage.files_under(cloud.out) == []


def test_a_missing_client_library_is_one_line_with_the_command(cloud, monkeypatch):
    monkeypatch.setitem(sys.modules, "google.cloud.dataflow_v1beta3", None)
    refused(cloud.launch(), "pip install 'cemat[dataflow]'")


@pytest.mark.parametrize(
    ("options", "machine", "disk", "most"),
    [
        ("", "n2-standard-8", 50, 32),
        ("--worker_machine_type e2-small --disk_size_gb=30 --max_num_workers 3", "e2-small", 30, 3),
        ("--num_workers=100", "n2-standard-8", 50, 100),
    ],
    ids=["defaults", "the user's own", "more workers than the default limit"],
)
def test_the_job_has_limits_on_its_workers(cloud, options, machine, disk, most):
    succeeded(cloud.detach(*options.split()))
    (job,) = cloud.service.jobs
    assert (job.pool["machineType"], job.pool["diskSizeGb"]) == (machine, disk)
    assert job.pool["autoscalingSettings"]["maxNumWorkers"] == most
    assert job.pool["workerHarnessContainerImage"] == IMAGE
    assert job.options["sdk_location"] == "container"


def test_a_job_is_watched_to_its_end(real_cloud, corpus):
    def start_reading(job):
        job.state = "RUNNING"
        job.count("Read", "cemat", "rows_read", 1_000)
        job.count("Read more", "cemat", "rows_read", 200, is_committed=False)
        job.count("Read", "other", "rows_read", 7)

    real_cloud.service.polls += ["PENDING", start_reading, "RUNNING", lambda job: job.run()]
    result, ledger = succeeded(real_cloud.launch()), stats(corpus / "shards")
    assert (ledger["read"], ledger["kept"]) == (33, 30)
    assert result.err.splitlines()[:4] == [
        f"Dataflow job {FIRST}: {CONSOLE}",
        "Pending: 0 rows read, 0 rows kept, 0 rows dropped",
        "Running: 1,200 rows read, 0 rows kept, 0 rows dropped",
        "Done: 33 rows read, 30 rows kept, 3 rows dropped",
    ]
    assert f"Wrote {real_cloud.out}" in result.err


def test_a_detached_job_keeps_others_out_and_publishes_the_local_runs_bytes(real_cloud, corpus):
    log = succeeded(real_cloud.detach()).err
    assert CONSOLE in log
    assert CANCEL in log
    (job,) = real_cloud.service.jobs
    for job.state in ("QUEUED", "RUNNING", "CANCELLING"):
        refused(real_cloud.detach("--job_name=another"), "is still writing", CANCEL)
    refused(real_cloud.run_locally(), FIRST, "has not finished")
    assert real_cloud.service.jobs == [job]
    assert real_cloud.published() == {}
    job.run()
    assert real_cloud.published() == contents(corpus / "shards")
    assert "already done" in succeeded(real_cloud.run_locally()).err


def test_ctrl_c_leaves_the_job_running_and_says_how_to_cancel_it(cloud):
    def press_ctrl_c(job):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    cloud.service.polls += ["RUNNING", press_ctrl_c, "FAILED"]
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        result = cloud.launch()
    finally:
        signal.signal(signal.SIGINT, before)
    assert result.code == 130
    assert "still running" in result.err
    assert CANCEL in result.err
    refused(cloud.run_locally(), FIRST)


def test_losing_touch_leaves_the_job_running_but_missing_counters_do_not_matter(cloud):
    cloud.service.faults["metrics"] = 403
    cloud.service.polls += ["PENDING", "RUNNING", lambda _: cloud.service.faults.update(get=503)]
    refused(cloud.launch(), "\nRunning\n", "Lost touch", "No get today", CANCEL)
    refused(cloud.detach(), "No get today", f"delete {cloud.out}/.cemat-claim")


def test_the_output_is_free_once_its_job_has_ended_or_is_forgotten(cloud):
    succeeded(cloud.detach())
    cloud.service.jobs[0].state = "CANCELLED"
    succeeded(cloud.detach())
    assert [job.state for job in cloud.service.jobs] == ["CANCELLED", "PENDING"]
    cloud.service.jobs.clear()
    succeeded(cloud.detach())
    claim = re.search(r"delete (\S+),", refused(cloud.run_locally()).err)[1]
    storage.remove(claim)
    succeeded(cloud.run_locally())


def test_a_job_that_is_not_accepted_leaves_the_output_free(cloud):
    cloud.service.faults["create"] = 403
    refused(cloud.launch(), "did not accept", "No create today")
    cloud.service.faults.clear()
    cloud.service.add({"name": "taken", "clientRequestId": "earlier"})
    refused(cloud.launch("--job_name=taken"), "already active job named taken")
    assert cloud.launch("--disk_size_gb=large").code == 2
    succeeded(cloud.run_locally())


def test_a_refused_job_gives_the_output_back_to_one_that_was_still_starting(cloud):
    succeeded(cloud.detach())
    cloud.service.faults["get"] = 404
    refused(cloud.detach(), "already active job named cemat-")
    refused(cloud.run_locally(), FIRST)


def test_a_job_whose_acceptance_was_not_heard_is_found_by_its_name(cloud):
    cloud.service.faults["create"] = 504
    refused(cloud.launch("--job_name=unheard"), "may have accepted the job unheard")
    cloud.service.faults.clear()
    cloud.service.add({"name": "unrelated"})
    job = cloud.service.add({"name": "unheard"})
    refused(cloud.detach(), "unheard", "is still writing")
    job.state = "FAILED"
    succeeded(cloud.detach())


def traceback_of(error):
    frames = 'Traceback (most recent call last):\n  File "step.py"\n    read()\n'
    return f"{frames}{error} [while running 'Read']"


RETRIED = traceback_of("cemat.common.errors.CematError: a.gz timed out.")
GAVE_UP = (
    "Workflow failed. Causes: S02 failed., The job failed because a work item has failed 4 times."
)


@pytest.mark.parametrize(
    ("state", "errors", "cause"),
    [
        (
            "FAILED",
            [traceback_of("CematError: c.en is short."), GAVE_UP],
            "FAILED. c.en is short. ",
        ),
        ("FAILED", [traceback_of("KeyError: 7"), "Workflow failed."], "FAILED. KeyError: 7"),
        ("FAILED", [f"{GAVE_UP} Root cause: The worker lost contact."], "worker lost contact"),
        ("FAILED", [GAVE_UP], "has failed 4 times"),
        ("CANCELLED", [], "CANCELLED. Its logs"),
    ],
    ids=["a user's mistake", "a bug", "a dead worker", "no cause", "cancelled"],
)
def test_a_failed_job_reports_its_last_error_and_not_a_retried_one(cloud, state, errors, cause):
    def end(job):
        job.log_error(0, RETRIED)
        for minute, text in enumerate(errors, 60):
            job.log_error(minute, text)
        job.state = state

    cloud.service.polls.append(end)
    assert "timed out" not in refused(cloud.launch(), cause, CONSOLE).err
    assert not storage.is_file(f"{cloud.out}/.cemat-claim")


def test_a_failed_job_whose_errors_cannot_be_read_points_to_its_logs(cloud):
    cloud.service.faults["messages"] = 403
    cloud.service.polls.append("FAILED")
    refused(cloud.launch(), "ended as FAILED", CONSOLE)


def launch_template(cloud, recipe, name):
    """Do as Dataflow does: queue a job, run the template's script, and read what it describes."""
    job, location = cloud.service.add({"name": name}), f"gs://bucket/launches/{uuid.uuid4().hex}"
    job.state = "QUEUED"
    parameters = f"--recipe={recipe}", f"--out={cloud.out}"
    added = "--runner=DataflowRunner", f"--job_name={name}", f"--template_location={location}"
    script = runpy.run_path(ROOT / "docker/flex_template.py")
    result = _call(script["main"], [*cloud.options, *parameters, *added])
    if result.code == 0:
        job.description = json.loads(storage.read_bytes(location))
    else:
        job.state = "FAILED"
    return result, job


def test_the_flex_template_describes_a_job_that_publishes(real_cloud, corpus, monkeypatch):
    monkeypatch.setenv("CEMAT_WORKER_IMAGE", IMAGE)
    url = f"{real_cloud.out}-recipe.yaml"
    refused(launch_template(real_cloud, url, "nightly")[0], url)
    storage.write_bytes(url, real_cloud.recipe.read_bytes())
    result, first = launch_template(real_cloud, real_cloud.recipe, "nightly")
    succeeded(result)
    refused(launch_template(real_cloud, url, "another")[0], "nightly", "is still writing")
    first.state = "FAILED"
    # The queued job of this name is the new one itself.
    result, job = launch_template(real_cloud, url, "nightly")
    succeeded(result)
    assert job.pool["workerHarnessContainerImage"] == IMAGE
    assert job.pool["diskSizeGb"] == 50
    job.run()
    assert real_cloud.published() == contents(corpus / "shards")


def test_the_flex_templates_parameters_are_options_that_are_read():
    parameters = json.loads((ROOT / "docker/metadata.json").read_text())["parameters"]
    names = [parameter["name"] for parameter in parameters]
    assert [p["name"] for p in parameters if not p.get("isOptional")] == names[:2]
    assert names[:3] == ["recipe", "out", "work"]
    parsed = dataflow_options.parse_options([f"--{name}=1" for name in names[3:]])
    assert sum(map(bool, vars(parsed).values())) == len(names[3:]) > 0
