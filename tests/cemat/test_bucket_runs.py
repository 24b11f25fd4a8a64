"""Runs and models in the stand-ins for S3 and GCS."""

import os
import random
import shutil
import signal
import threading
import time
from itertools import count
from pathlib import Path
from unittest import mock

import pytest
from safetensors.torch import load

import cemat as package
from cemat.common import lease, storage
from cemat.common.errors import CematError
from cemat.trainer.run import bucket as bucket_module
from cemat.trainer.step import Stepper
from tests.forked import Training
from tests.helpers import cemat, cemat_train, metrics, refused, succeeded, write, write_yaml
from tests.trainer.test_ranks import finish, wait_for

EN_DE = "-s", "en", "-t", "de"
QUICK_LEASE = """
from cemat.common import lease

lease.BEAT_SECONDS = 0.1
"""


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CEMAT_CACHE", str(tmp_path / "cache"))
    yield
    assert not list(tmp_path.glob("*:"))


@pytest.fixture
def flags(shards, small_config, tmp_path):
    def make(out, steps, **settings):
        settings = {"checkpoint": {"every": 2, "keep": 3}, "validation": {"rows": 5}} | settings
        files = "--config", small_config, "--config", write_yaml(tmp_path / "c.yaml", settings)
        run = "--objective", "at", "--pairs", "en-de", "--max-steps", steps
        return shards.folder, "--out", out, *run, *files

    return make


def steps_in(url):
    return sorted(int(name[5:14]) for name in storage.names_in(f"{url}/checkpoints"))


def copied(url, folder):
    for name in storage.files_under(url):
        write(folder / name, storage.read_bytes(f"{url}/{name}"))
    return folder


def uploaded(folder, url):
    for path in filter(Path.is_file, folder.rglob("*")):
        storage.upload(f"{url}/{path.relative_to(folder)}", path)
    return url


def test_killed_jobs_on_empty_disks_end_with_the_weights_of_a_local_run(
    flags, s3, tmp_path, monkeypatch
):
    bucket = f"{s3}/killed"
    settings = {"validation": {"rows": 5, "every": 20}, "log_every": 1}
    local, rng = Training(1, *flags(tmp_path / "local", 90, **settings)), random.Random(0)
    for number, ending in enumerate((signal.SIGKILL, signal.SIGTERM, signal.SIGKILL, None)):
        monkeypatch.setenv("CEMAT_CACHE", str(tmp_path / f"disk-{number}"))
        before = max(steps_in(bucket), default=0)
        job = Training(1, *flags(bucket, 90, **settings), set_up=QUICK_LEASE)
        if ending:
            wait_for(lambda known=before: max(steps_in(bucket), default=0) > known, job)
            time.sleep(rng.uniform(0, 0.1))
            job.send_signal(ending)
        said = finish(job, {signal.SIGKILL: -9, signal.SIGTERM: 130, None: 0}[ending])
        assert not before or f"Resuming from step {before}." in said
        assert ending != signal.SIGTERM or f"Stopped at step {max(steps_in(bucket))}." in said
    finish(local)
    assert f"Model: {bucket}/model" in said
    runs = tmp_path / "local", copied(bucket, tmp_path / "copy")
    for name in ("model/model.safetensors", "model/model.json", "run.json"):
        assert (runs[0] / name).read_bytes() == (runs[1] / name).read_bytes()
    first, second = ([(r["step"], r["loss"]) for r in metrics(run)] for run in runs)
    assert first == second
    assert steps_in(bucket) == [86, 88, 90]
    assert set(os.listdir(runs[0])) == set(os.listdir(runs[1]))
    assert not list((tmp_path / "disk-3").glob("runs/*"))


def test_training_goes_on_while_an_upload_hangs(flags, s3, monkeypatch):
    steps, is_done, step, upload = [], threading.Event(), Stepper.__call__, storage.upload

    def counted(*arguments):
        steps.append(step(*arguments))
        if len(steps) == 12:
            is_done.set()

    def hanging(*arguments):
        assert is_done.wait(60)
        upload(*arguments)

    monkeypatch.setattr(Stepper, "__call__", counted)
    monkeypatch.setattr(storage, "upload", hanging)
    succeeded(cemat_train(*flags(url := f"{s3}/hanging", 12)))
    assert steps_in(url) == [8, 10, 12]


@pytest.mark.parametrize("failures", [1, 1_000])
def test_a_failed_upload_is_made_up_by_the_next_save_or_the_next_job(
    flags, s3, tmp_path, monkeypatch, failures
):
    left, upload, url = [failures], storage.upload, f"{s3}/failing-{failures}"

    def failing(address, path):
        left[0] -= 1
        if left[0] >= 0:
            raise CematError(f"{address}: HTTP 503.")
        upload(address, path)

    monkeypatch.setattr(storage, "upload", failing)
    result = cemat_train(*flags(url, 6))
    assert "An upload failed" in result.err
    if failures == 1:
        assert (result.code, steps_in(url)) == (0, [2, 4, 6])
    else:
        (kept,) = tmp_path.glob("cache/runs/*")
        assert not refused(result, "HTTP 503", kept).out
        left[0] = 0
        assert "ended at step 6" in succeeded(cemat_train(*flags(url, 6))).err
        assert (steps_in(url), list(tmp_path.glob("cache/runs/*"))) == ([2, 4, 6], [])
        assert storage.is_file(f"{url}/model/model.json")


def test_a_long_outage_stops_the_run_and_its_files_outlive_the_bucket(
    flags, s3, tmp_path, monkeypatch
):
    url = f"{s3}/outage"
    with monkeypatch.context() as patch:
        patch.setattr(storage, "upload", mock.Mock(side_effect=CematError("HTTP 400.")))
        patch.setattr(bucket_module, "MAX_OUTAGE_SECONDS", 0)
        refused(cemat_train(*flags(url, 10_000)), "so the run stops", "HTTP 400")
    for name in storage.files_under(url):
        storage.remove(f"{url}/{name}")
    said = succeeded(cemat_train(*flags(url, 2))).err
    (kept,) = tmp_path.glob("cache/runs/unsent-*")
    assert str(kept) in said
    assert "Resuming" not in said
    assert list(kept.glob("checkpoints/*"))


def test_a_run_cut_off_after_any_upload_goes_on_with_an_empty_disk(flags, s3, monkeypatch):
    send = bucket_module.BucketRun._upload
    for sent in (1, 2, 4, 7):
        url, calls = f"{s3}/cut-{sent}", count()

        def cut_off(*arguments, calls=calls, sent=sent, **keywords):
            if next(calls) >= sent:
                raise CematError("The machine is gone.")
            send(*arguments, **keywords)

        with monkeypatch.context() as patch:
            patch.setattr(bucket_module.BucketRun, "_upload", cut_off)
            refused(cemat_train(*flags(url, 1)), "is gone")
        shutil.rmtree("cache")
        succeeded(cemat_train(*flags(url, 1)))
        assert storage.is_file(f"{url}/model/model.json")


def test_a_model_that_was_half_uploaded_is_replaced(translator, s3, monkeypatch):
    command, upload = ("average", translator, "--out", f"{s3}/half"), storage.upload

    def failing(url, path):
        if path.name == "model.json":
            raise CematError("HTTP 503.")
        upload(url, path)

    with monkeypatch.context() as patch:
        patch.setattr(storage, "upload", failing)
        refused(cemat(*command), "503")
    succeeded(cemat(*command))
    refused(cemat(*command), "not empty")
    refused(cemat("average", translator, "--out", "s3://no-such-bucket/m"), "bucket exists")


def test_a_mistyped_place_is_refused_and_no_local_folder_is_made(flags, translator, generated, s3):
    refused(cemat_train(*flags("s3:/bucket/run", 2)), "Write s3://bucket/run")
    refused(cemat("average", translator, "--out", "gs:/bucket/m"), "Write gs://bucket/m")
    refused(cemat("prepare", generated / "recipe.yaml", "--out", "gs:/bucket/s"), "lacks a slash")
    refused(cemat_train(*flags(f"{s3}//run", 2)), "empty name")
    assert cemat_train(*flags("", 2)).code == cemat_train(*flags("run", 2), "--init", "").code == 2


def test_shards_do_not_push_the_starting_model_out_of_the_cache(flags, translator, s3, monkeypatch):
    shards, *rest = flags("run", 1)
    urls = uploaded(shards, f"{s3}/small-cache"), uploaded(translator / "model", f"{s3}/start")
    monkeypatch.setenv("CEMAT_CACHE_GB", "0")
    succeeded(cemat_train(urls[0], *rest, "--init", urls[1]))


def test_a_damaged_checkpoint_in_a_bucket_gives_way_to_the_one_before(flags, bucket):
    succeeded(cemat_train(*flags(bucket, 4)))
    last = f"{bucket}/checkpoints/step-000000004.safetensors"
    whole = storage.read_bytes(last)
    storage.write_bytes(last, whole[: len(whole) // 2])
    said = succeeded(cemat_train(*flags(bucket, 4))).err
    assert f"{last} is damaged" in said
    assert "Resuming from step 2" in said
    assert load(storage.read_bytes(last))["step/tables.tied"] == 4


def test_a_bucket_is_guarded_as_a_folder_is(flags, s3, monkeypatch):
    monkeypatch.setattr(lease, "BEAT_SECONDS", 0.1)
    succeeded(cemat_train(*flags(url := f"{s3}/guarded", 2)))
    refused(cemat_train(*flags(url, 2), "--seed", 2), url, "seed was 1")
    with lease.leased(f"{url}/.lease", "other"):
        refused(cemat_train(*flags(url, 4)), "Another job")
    refused(cemat_train(*flags(f"{url}/model", 2)), "not a run's")
    refused(cemat_train(*flags("s3://no-such-bucket/run", 2)), "bucket exists")
    refused(cemat_train(*flags("https://127.0.0.1/run", 2)), "s3:// or gs://")
    assert steps_in(url) == [2]


def test_a_job_that_has_lost_its_lease_writes_nothing_more(flags, s3, monkeypatch):
    url, step = f"{s3}/taken", Stepper.__call__

    def overtaken(*arguments):
        storage.write_bytes(f"{url}/.lease", b"other")
        step(*arguments)

    monkeypatch.setattr(Stepper, "__call__", overtaken)
    refused(cemat_train(*flags(url, 1_000)), "Another job")
    assert storage.files_under(url) == [".lease"]


def test_every_command_takes_a_run_in_a_bucket(flags, translator, bucket, generated, tmp_path):
    run, text = uploaded(translator, f"{bucket}/run"), generated / "corpus/test.en"
    wanted = cemat("translate", translator, *EN_DE, stdin=text.read_bytes()).out
    succeeded(cemat("export", run, "--format", "ctranslate2", "--out", f"{bucket}/ct2"))
    succeeded(cemat("extend", run, "-l", "fr", "--text", text, "--out", f"{bucket}/wider"))
    for model in (run, f"{run}/model/", f"{bucket}/wider"):
        assert succeeded(cemat("translate", model, *EN_DE, stdin=text.read_bytes())).out == wanted
    assert package.Translator(f"{bucket}/ct2").directions == ("en-de",)
    files = "--input", text, "--reference", text.with_suffix(".de")
    assert "p = " in succeeded(cemat("evaluate", run, *EN_DE, *files, "--against", run)).out
    succeeded(cemat("distill", run, *EN_DE, "--input", text, "--out", "distilled"))
    assert (tmp_path / "distilled/corpus.de").read_text("utf-8") == wanted
    for source, out in ((run, f"{bucket}/mean"), (translator, "mean")):
        succeeded(cemat("average", source, "--last", 2, "--out", out))
    mean = storage.read_bytes(f"{bucket}/mean/model.safetensors")
    assert mean == (tmp_path / "mean/model.safetensors").read_bytes()
    succeeded(cemat_train(*flags("tuned", 1), "--init", run))
    assert "ended" in succeeded(cemat_train(*flags("tuned", 1), "--init", translator)).err
    refused(cemat("average", run, "--out", f"{bucket}/mean"), "not empty")
    refused(cemat("translate", f"{bucket}/none", *EN_DE), f"{bucket}/none holds no model")
    refused(cemat("translate", run, "-s", "de", "-t", "en"), f"{run} was trained on")
    refused(cemat("distill", run, *EN_DE, "--input", text, "--out", f"{bucket}/d"), "local path")
    refused(cemat("evaluate", run, *EN_DE, *files, "--output", f"{bucket}/o"), "local path")


def test_a_model_is_fetched_again_only_when_it_has_changed(translator, nat, web):
    shutil.copytree(translator / "model", web.folder / "model")
    assert all(package.Translator(web.url).is_autoregressive for _ in range(2))
    assert web.gets["model.safetensors"] == 1
    shutil.copytree(nat / "model", web.folder / "model", dirs_exist_ok=True)
    for path in (web.folder / "model").iterdir():
        os.utime(path, (1e9, 1e9))
    assert not package.Translator(web.url).is_autoregressive


def test_a_damaged_copy_is_refused_by_its_url_and_then_fetched_anew(translator, s3, tmp_path):
    url = uploaded(translator / "model", f"{s3}/damaged")
    package.Translator(url)
    (copy,) = tmp_path.glob("cache/*/run/model/model.safetensors")
    copy.write_bytes(copy.read_bytes()[:-4] + bytes(4))
    refused(cemat("translate", url, *EN_DE), f"{url}/model.safetensors", "checksum")
    succeeded(cemat("translate", url, *EN_DE))
