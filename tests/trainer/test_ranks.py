"""Real ranks on gloo over loopback, and runs that are killed."""

import random
import signal
import sys
import time

import pytest
import torch
from safetensors.torch import load_file

from tests.forked import Training, free_port
from tests.helpers import cemat_train, parallel, prepare, sentences, succeeded, write_yaml
from tests.helpers import run as run_command
from tests.trainer.test_training import metrics, weights

pytestmark = pytest.mark.slow


def torchrun(*arguments):
    launcher = "-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port"
    run_command(sys.executable, *launcher.split(), free_port(), "-m", "cemat.cli.train", *arguments)


def finish(job, code=0):
    output = job.communicate(timeout=200)[0]
    assert job.returncode == code, output
    return output


def wait_for(condition, job):
    while not condition():
        assert job.poll() is None, job.communicate()[0]
        time.sleep(0.001)


def last_checkpoint(run):
    return load_file(max(run.glob("checkpoints/*.safetensors")))


@pytest.fixture
def flags(shards, small_config, tmp_path):
    def make(run, objective="cemat", folder=shards.folder, **settings):
        config = write_yaml(tmp_path / f"{run}.yaml", settings)
        files = "--config", small_config, "--config", config
        return folder, "--out", tmp_path / run, "--objective", objective, *files

    return make


@pytest.mark.parametrize(("batches", "lanes"), [(1, 1), (3, 3)])
def test_two_ranks_make_the_updates_of_one_and_one_resumes_their_run(
    flags, tmp_path, batches, lanes
):
    settings = {
        "model": {"dropout": 0},
        "compute": {"precision": "float32"},
        "data": {"lanes": lanes, "window_rows": 100},
        "optimizer": {"update_tokens": 400 * batches, "epsilon": 1e-3},
        "validation": {"every": 4},
        "max_steps": 8,
        "log_every": 1,
    }
    succeeded(cemat_train(*flags("one", **settings)))
    output = finish(Training(2, *flags("two", **settings)))
    assert output.count("Model:") == output.count("on 2 × cpu") == 1
    for _ in ("as it ran", "resumed by one"):
        for one, two in zip(*(metrics(tmp_path / run) for run in ("one", "two")), strict=True):
            timed = "tokens_per_second", "flops_per_second", "mfu", "data_wait", "seconds"
            assert two == pytest.approx(one | {key: two[key] for key in timed}, rel=1e-3)
        tensors = (last_checkpoint(tmp_path / run) for run in ("one", "two"))
        torch.testing.assert_close(*tensors, atol=1e-5, rtol=1e-3)
        (tmp_path / "two/checkpoints/step-000000008.safetensors").unlink()
        assert "Resuming from step 4" in succeeded(cemat_train(*flags("two", **settings))).err


def test_two_ranks_share_one_row_and_validate_one_sentence_once(flags, tmp_path):
    valid = parallel(tmp_path, "v", {"split": "valid"}, en=sentences(1, 1), de=sentences(1, 2))
    succeeded(prepare(tmp_path, [parallel(tmp_path, en=["a b"], de=["c d"]), valid]))
    torchrun(*flags("run", "at", tmp_path / "shards", max_steps=3, pairs=["en-de"]))
    last = metrics(tmp_path / "run")[-1]
    assert (last["step"], last["valid_sentences"], last["skipped_steps"]) == (3, 1, 0)
    assert "valid_bleu/en-de" in last


SPOILED = """
import os
from cemat.trainer.step import Stepper

calls, step = [], Stepper.__call__

def spoiled(self, *arguments):
    calls.append(None)
    is_bad = os.environ["RANK"] == "1" and (len(calls) == 2 or len(calls) > 4)
    hook = self.model.decoder_norm.bias.register_hook(lambda g: g / 0 if is_bad else g)
    step(self, *arguments)
    hook.remove()

Stepper.__call__ = spoiled
"""


def test_one_ranks_bad_gradient_is_skipped_by_all_and_a_run_of_them_stops_the_job(flags, tmp_path):
    settings = {"log_every": 1, "checkpoint": {"every": 2}, "optimizer": {"max_skipped": 3}}
    job = Training(2, *flags("run", **settings), set_up=SPOILED)
    assert "diverged by step 7" in finish(job, 1)
    assert [row["skipped_steps"] for row in metrics(tmp_path / "run")] == [0, 1, 1, 1, 2, 3]
    saved = last_checkpoint(tmp_path / "run")
    assert all(tensor.isfinite().all() for tensor in saved.values())
    assert saved["step/decoder_norm.bias"] == 3


def test_sigterm_to_one_rank_stops_both_and_they_resume_bit_for_bit(flags, tmp_path):
    settings = {"max_steps": 40, "log_every": 1, "optimizer": {"accumulate": 2}}
    unbroken, job = (Training(2, *flags(run, **settings)) for run in ("unbroken", "run"))
    log = tmp_path / "run/metrics.jsonl"
    wait_for(lambda: log.exists() and log.read_text().count("\n") > 3, job)
    second = job.ranks[1]
    second.terminate()
    second.terminate()
    assert "The same command resumes" in finish(job, 130)
    assert "Resuming from step" in finish(Training(2, *flags("run", **settings)))
    finish(unbroken)
    assert weights(tmp_path / "run") == weights(tmp_path / "unbroken")


def test_kills_at_random_moments_and_during_saves_lose_nothing(flags, tmp_path):
    settings = {
        "max_steps": 60,
        "data": {"window_rows": 300},
        "checkpoint": {"every": 3, "keep": 2},
        "validation": {"every": 9, "rows": 5, "patience": 50},
    }
    unbroken, run, rng = (
        Training(1, *flags("unbroken", **settings)),
        tmp_path / "run",
        random.Random(0),
    )
    for folder in ("checkpoints", None, "model", None):
        job, before = Training(1, *flags("run", **settings)), set(run.glob("checkpoints/step-*"))
        wait_for(lambda known=before: set(run.glob("checkpoints/step-*")) - known, job)
        if folder:
            wait_for(lambda name=folder: any(run.glob(f"{name}/.*partial")), job)
        else:
            time.sleep(rng.uniform(0, 0.15))
        job.send_signal(signal.SIGKILL)
        finish(job, -signal.SIGKILL)
    finish(Training(1, *flags("run", **settings)))
    finish(unbroken)
    assert weights(run) == weights(tmp_path / "unbroken")
    torch.testing.assert_close(*map(last_checkpoint, (run, tmp_path / "unbroken")), atol=0, rtol=0)
    logs = (
        [(r["step"], r["loss"]) for r in metrics(each)] for each in (run, tmp_path / "unbroken")
    )
    assert next(logs) == next(logs)
    assert not list(run.glob("*/.*"))
