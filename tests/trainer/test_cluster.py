"""What a cluster run needs: an estimate, tracking, messages from ranks, and the job scripts."""

import os
import re
import signal
import subprocess
import sys
from collections import Counter
from itertools import islice
from pathlib import Path

import psutil
import pytest
import torch
import typer
import yaml
from safetensors.torch import load_file

from cemat.cli import train
from cemat.trainer import estimate
from cemat.trainer.data.loader import Position
from cemat.trainer.hardware.world import World
from cemat.trainer.presets import resolve_config
from cemat.trainer.train import Trainer
from tests.forked import Training, free_port
from tests.helpers import cemat, cemat_train, contents, metrics, refused, succeeded, write
from tests.trainer.test_ranks import finish, wait_for

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def flags(shards, small_config, tmp_path):
    return (
        shards.folder,
        "--out",
        tmp_path / "run",
        "--objective",
        "cemat",
        "--config",
        small_config,
    )


@pytest.fixture(autouse=True)
def _quick_estimates(monkeypatch):
    monkeypatch.setattr(estimate, "WARM_UP_SECONDS", 0.1)
    monkeypatch.setattr(estimate, "TIMED_SECONDS", 0.2)


def test_check_says_what_a_run_takes_and_leaves_its_folder_alone(flags, tmp_path):
    said = succeeded(cemat("train", *flags, "--max-steps", 500, "--check")).out
    assert not (tmp_path / "run").exists()
    succeeded(cemat("train", *flags, "--max-steps", 3))
    weights = load_file(tmp_path / "run/model/model.safetensors").values()
    assert f"Parameters:  {sum(weight.numel() for weight in weights):,}\n" in said
    assert 0.1 < float(re.search(r"Memory: +(\S+) GB", said)[1]) < 20
    assert re.search(r"Likely time: \S+ \w+ for 500 steps", said)
    before = contents(tmp_path / "run")
    assert "497 steps, after the 3" in cemat_train(*flags, "--max-steps", 500, "--check").out
    assert "Likely time: 3.0 hours" in cemat_train(*flags, "--max-minutes", 180, "--check").out
    refused(cemat_train(*flags, "--seed", 2, "--check"), "seed was 1")
    assert contents(tmp_path / "run") == before
    succeeded(cemat_train(flags[0], *flags[3:], "--check"))
    assert cemat_train(flags[0], *flags[3:]).code == 2


def test_the_passes_over_each_corpus_are_those_that_the_loader_makes(
    shards, small_config, tmp_path
):
    config = resolve_config({"objective": "cemat", "max_steps": 1_500}, small_config)
    trainer = Trainer(shards, tmp_path, config, World(torch.device("cpu")))
    codes, rows = {tag: code for code, tag in shards.vocabulary.tags.items()}, Counter()
    for examples, _ in islice(trainer.loader.batches(Position()), 1_500):
        rows.update("-".join(sorted({codes[a], codes[b]})) for a, b in examples.tags.tolist())
    found = {corpus.pair: n * corpus.kept for corpus, n in estimate.estimate(trainer).epochs}
    assert found == pytest.approx(dict(rows), rel=0.05)


def test_weights_and_biases_gets_every_row_under_one_id_across_a_resume(
    flags, tmp_path, monkeypatch
):
    from wandb.proto.wandb_internal_pb2 import Record

    for name in ("WANDB_DIR", "WANDB_CACHE_DIR", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path))
    for steps in (2, 4):
        tracked = "--max-steps", steps, "--wandb", "team/project"
        finish(Training(1, *flags, *tracked))
    runs, losses = set(), {}
    for path in tmp_path.glob("wandb/offline-run-*/*.wandb"):
        for record in map(Record.FromString, leveldb_records(path.read_bytes())):
            if record.HasField("run"):
                runs.add((record.run.entity, record.run.project, record.run.run_id))
            if row := {i.key or i.nested_key[0]: i.value_json for i in record.history.item}:
                losses[int(row["step"])] = float(row["loss"])
    assert runs == {("team", "project", (tmp_path / "run/wandb-id").read_text())}
    wanted = {row["step"]: row["loss"] for row in metrics(tmp_path / "run")}
    assert losses == pytest.approx(wanted, rel=1e-5)


def leveldb_records(log):
    """W&B's file is a LevelDB log, in blocks of 32 KiB, after seven bytes of its own."""
    at, record = 7, b""
    while at < len(log):
        if -at % 32_768 < 7:
            at += -at % 32_768
        size, kind = int.from_bytes(log[at + 4 : at + 6], "little"), log[at + 6]
        record, at = record + log[at + 7 : at + 7 + size], at + 7 + size
        if kind in (1, 4):
            yield record
            record = b""


FAILING = """
import os, time, torch.distributed
from cemat.cli.train import main
from cemat.common.errors import CematError
from cemat.trainer.step import Stepper

def fail(*_):
    raise CematError("This rank has a fault.")

if os.environ["RANK"] == "1":
    Stepper.__call__ = fail
# As NCCL may, while another rank is inside an exchange.
torch.distributed.destroy_process_group = lambda: time.sleep(3600)
main()
"""


def started(*command, **environment):
    environment = os.environ | {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"} | environment
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.Popen(list(map(str, command)), env=environment, text=True, **pipes)


@pytest.mark.parametrize("is_killed", [False, True])
def test_when_a_rank_fails_or_is_killed_both_end_at_once_with_a_message(flags, tmp_path, is_killed):
    program = ["-m", "cemat.cli.train"] if is_killed else [write(tmp_path / "fail.py", FAILING)]
    world = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
    first, second = (started(sys.executable, *program, *flags, RANK=n, **world) for n in "01")
    if is_killed:
        wait_for((tmp_path / "run/metrics.jsonl").exists, first)
        second.kill()
    said = finish(first, 1), finish(second, -9 if is_killed else 1)
    assert "error: Rank 0 lost its connection" in said[0]
    assert is_killed or "error: This rank has a fault." in said[1]
    assert "Traceback" not in "".join(said)


SRUN = """#!/bin/bash
while [[ $1 = --* ]]; do shift; done
for rank in 0 1; do SLURM_PROCID=$rank SLURM_LOCALID=$rank "$@" & tasks+=($!); done
for task in "${tasks[@]}"; do wait "$task"; status=$(($? > status ? $? : status)); done
exit "$status"
"""
SCONTROL = '#!/bin/bash\nif [ "$1" = show ]; then echo 127.0.0.1; else echo "scontrol $*"; fi\n'


def test_the_slurm_script_queues_a_stopped_run_again_and_no_other(flags, tmp_path):
    for name, script in (("srun", SRUN), ("scontrol", SCONTROL)):
        write(tmp_path / "bin" / name, script).chmod(0o755)
    path = f"{tmp_path / 'bin'}:{Path(sys.executable).parent}:{os.environ['PATH']}"
    slurm = {"SLURM_JOB_ID": "7311", "SLURM_NTASKS": "2", "SLURM_JOB_NODELIST": "a", "PATH": path}
    job = started("bash", EXAMPLES / "slurm.sbatch", *flags, **slurm)
    log = tmp_path / "run/metrics.jsonl"
    wait_for(lambda: log.exists() and log.read_text(), job)
    for rank in psutil.Process(job.pid).children()[0].children():
        rank.send_signal(signal.SIGTERM)
    assert "scontrol requeue 7311" in finish(job)
    step = metrics(tmp_path / "run")[-1]["step"]
    said = finish(
        started("bash", EXAMPLES / "slurm.sbatch", *flags, "--max-steps", step + 1, **slurm)
    )
    assert f"Resuming from step {step}" in said
    assert "on 2 × cpu" in said
    assert "requeue" not in said


def test_the_kubernetes_job_has_a_valid_command_and_time_to_save():
    from torch.distributed.run import get_args_parser

    pod = yaml.safe_load((EXAMPLES / "kubernetes-job.yaml").read_text())["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    launch = get_args_parser().parse_args([*container["command"][1:], *container["args"]])
    assert launch.nproc_per_node == container["resources"]["limits"]["nvidia.com/gpu"]
    given = typer.main.get_command(train.app).make_context("train", launch.training_script_args)
    assert given.params["out"].startswith("gs://")
    environment = {entry["name"]: entry["value"] for entry in container["env"]}
    assert int(environment["TORCH_ELASTIC_SHUTDOWN_TIMEOUT"]) < pod["terminationGracePeriodSeconds"]
