"""What is chosen and said on machines other than this one."""

import os
import re
import subprocess
import sys
import warnings
from dataclasses import replace
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F

from cemat.common.errors import CematError
from cemat.trainer.assemble import fit_to_machine, tokens_that_fit
from cemat.trainer.hardware import cores, device
from cemat.trainer.hardware.device import choose_device
from cemat.trainer.hardware.world import World
from cemat.trainer.kernels import choice, cpu
from cemat.trainer.kernels.choice import ComputeConfig, Kernels, choose_kernels
from cemat.trainer.kernels.operations import linear
from cemat.trainer.presets import resolve_config
from cemat.trainer.run.metrics import Speedometer
from tests.helpers import cemat_train, metrics, refused, succeeded, write, write_yaml

pytestmark = pytest.mark.slow

CPU, GPU = torch.device("cpu"), torch.device("cuda")
CUDA_13 = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120"]
CUDA_12 = ["sm_50", "sm_60", "sm_70", "sm_75", "sm_80", "sm_86", "sm_90"]


@pytest.mark.parametrize(
    ("features", "has_avx512", "bfloat16", "onednn"),
    [
        ("sse4a avx512_bf16", True, True, True),  # Zen 4
        ("sse4a avx512_bf16", False, False, False),  # The same, held back to AVX2
        ("sse4a", False, False, False),  # Zen 3
        ("amx_bf16 avx512_bf16", True, True, False),  # Sapphire Rapids
        ("avx512_bf16", True, False, False),  # Cooper Lake
        ("", True, False, False),  # Skylake
    ],
)
def test_a_cpus_kernels_follow_from_its_features(
    monkeypatch, features, has_avx512, bfloat16, onednn
):
    monkeypatch.setattr(
        torch.cpu, "get_capabilities", lambda: dict.fromkeys(features.split(), True)
    )
    monkeypatch.setattr(choice, "_onednn_has_avx512", lambda: has_avx512)
    assert choice.has_bfloat16_units.__wrapped__() == bfloat16
    assert choice.prefers_onednn.__wrapped__() == onednn


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
@pytest.mark.parametrize("relu", [False, True])
@pytest.mark.parametrize("outputs", [24, 72])
def test_onednns_linear_layer_is_torchs(monkeypatch, relu, outputs):
    monkeypatch.setattr(cpu, "suits_onednn", lambda *_: True)
    torch.manual_seed(0)
    inputs = [
        torch.randn(shape, requires_grad=True) for shape in ((50, 40), (outputs, 40), outputs)
    ]
    ours, theirs = linear(*inputs, relu), F.linear(*inputs).clamp(min=0 if relu else -1e9)
    assert "Linear" in type(ours.grad_fn).__name__
    direction = torch.randn_like(ours)
    found = ([y, *torch.autograd.grad(y, inputs, direction)] for y in (ours, theirs))
    torch.testing.assert_close(*found, atol=1e-4, rtol=1e-4)


def test_dropout_masks_differ_and_follow_from_the_seed():
    torch.manual_seed(0)
    first, second = (cpu.dropout_mask(torch.empty(500, 128), 0.5) for _ in range(2))
    assert (first == second).float().mean() == pytest.approx(0.5, abs=0.01)
    cpu._pool.cache_clear()
    torch.manual_seed(0)
    assert torch.equal(cpu.dropout_mask(first, 0.5), first)


@pytest.mark.parametrize(
    ("capability", "dtype", "packed"),
    [
        ((6, 1), torch.float32, False),
        ((7, 5), torch.float16, False),
        ((8, 0), torch.bfloat16, True),
    ],
)
def test_a_gpus_kernels_follow_from_its_generation(monkeypatch, capability, dtype, packed):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    assert choose_kernels(ComputeConfig(), GPU, 256, 4) == Kernels(GPU, dtype, False, packed)
    assert choose_kernels(ComputeConfig(), GPU, 512, 8) == Kernels(GPU, dtype, packed, packed)
    assert choice.translation_dtype(GPU) == dtype
    plain = ComputeConfig(compile=False, varlen_attention=False)
    assert choose_kernels(plain, GPU, 512, 8) == Kernels(GPU, dtype)
    assert not choose_kernels(ComputeConfig(), GPU, 80, 4).packed


def test_bfloat16_on_a_t4_is_refused(machine):
    machine("Tesla T4", 580, (7, 5))
    with pytest.raises(CematError, match=r"Tesla T4 cannot.*float16"):
        choose_kernels(ComputeConfig(precision="bfloat16"), GPU, 256, 4)


@pytest.mark.parametrize(
    ("compute", "graphed", "ignored"),
    [
        ({}, False, 0),
        ({"cuda_graphs": True}, True, 0),
        ({"cuda_graphs": True, "recompute": True}, False, 1),
        ({"cuda_graphs": True, "varlen_attention": False}, False, 1),
    ],
)
def test_graphs_are_used_on_request_or_said_to_be_ignored(
    machine, monkeypatch, compute, graphed, ignored
):
    machine("H100", 580, (9, 0))
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (8e10, 8e10))
    config = resolve_config({"objective": "at", "compute": compute})
    _, kernels, said = fit_to_machine(config.for_its_objective(), 8_000, World(GPU))
    assert (kernels.graphed, kernels.compiled, len(said)) == (graphed, False, ignored)


@pytest.mark.parametrize(("gigabytes", "passes"), [(80, 1), (24, 3), (11, 8)])
def test_an_update_takes_as_few_passes_as_memory_allows(gigabytes, passes):
    config = resolve_config({"objective": "cemat", "preset": "big"})
    kernels = Kernels(GPU, torch.bfloat16, True, True)
    tokens = tokens_that_fit(config, 64_905, kernels, 0.85 * gigabytes * 10**9)
    config = replace(config, compute=ComputeConfig(micro_batch_tokens=tokens))
    assert config.tokens_per_micro_batch(kernels, 1) <= tokens
    assert -(-32_768 // config.tokens_per_micro_batch(kernels, 1)) == pytest.approx(passes, rel=0.4)


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """Stands in for a GPU, its driver, and a build of torch."""

    def make(name, driver, capability, cuda="13.0", built=CUDA_13):
        def is_available():
            if cuda == "13.0" and driver < 580:
                warnings.warn("CUDA initialization: The NVIDIA driver is too old.", stacklevel=1)
                return False
            return bool(cuda)

        answer = f"#!/bin/sh\necho '{name}, {driver}.104.05, {capability[0]}.{capability[1]}'\n"
        write(tmp_path / "bin/nvidia-smi", answer).chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        monkeypatch.setattr(torch.version, "cuda", cuda)
        monkeypatch.setattr(torch.cuda, "is_available", is_available)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: built)
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: name)
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)

    return make


@pytest.mark.parametrize(
    ("gpu", "said"),
    [
        (("NVIDIA A100", 535, (8, 0)), r"CUDA 13.0.*driver 580.*has driver 535\. Run.*whl/cu126"),
        (("Tesla T4", 470, (7, 5)), "Update the driver to 525.*whl/cu126"),
        (("NVIDIA B200", 570, (10, 0)), "Update the driver to 580.*whl/cu130"),
        (("Tesla V100", 580, (7, 0)), r"no kernels for the Tesla V100 \(sm_70\).*whl/cu126"),
        (("RTX 5090", 580, (12, 0), "12.6", CUDA_12), "no kernels.*whl/cu130"),
        (("NVIDIA L4", 580, (8, 9), None), "CPUs only.*whl/cu130"),
    ],
)
def test_an_unusable_gpu_is_explained_with_the_wheel_to_install(machine, gpu, said):
    machine(*gpu)
    with pytest.warns(UserWarning, match=f"Using the CPU.*{said}"):
        assert choose_device(None) == CPU
    with pytest.raises(CematError, match=said):
        choose_device("cuda")


@pytest.mark.filterwarnings("error")
def test_a_usable_or_hidden_gpu_needs_no_words(machine, monkeypatch):
    for gpu in (("T4", 580, (7, 5)), ("L4", 580, (8, 9)), ("V100", 535, (7, 0), "12.6", CUDA_12)):
        machine(*gpu)
        assert choose_device(None) == GPU
    machine("T4", 580, (7, 5), None)
    assert choose_device("cpu") == CPU
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert choose_device(None) == CPU


def test_a_gpu_whose_driver_is_not_on_the_paths_is_said(monkeypatch, tmp_path):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(device, "_DEVICE_FILES", tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    write(tmp_path / "nvidiactl", "")
    assert device.why_gpu_is_unusable() is None
    write(tmp_path / "nvidia3", "")
    with pytest.warns(UserWarning, match="Using the CPU.*nvidia3.*LD_LIBRARY_PATH") as caught:
        assert choose_device(None) == CPU
    image = (Path(__file__).parents[2] / "docker/train.Dockerfile").read_text()
    libraries, programs = re.findall(r"/usr/local/nvidia/\w+", str(caught[0].message))
    assert f"ENV LD_LIBRARY_PATH={libraries} PATH=$PATH:{programs}\n" in image


def test_the_command_shows_that_warning(machine, shards, tmp_path):
    machine("NVIDIA A100", 535, (8, 0))
    flags = shards.folder, "--out", tmp_path / "run", "--objective", "cemat", "--pairs", "en-fr"
    refused(cemat_train(*flags), "warning: Using the CPU", "cu126")


def test_without_a_compiler_a_run_says_so_and_trains(shards, small_config, tmp_path):
    settings = write_yaml(tmp_path / "c.yaml", {"compute": {"compile": True}, "max_steps": 2})
    flags = "--out", tmp_path / "run", "--objective", "cemat", "--config", small_config
    command = [sys.executable, "-m", "cemat", "train", shards.folder, *flags, "--config", settings]
    bare = {"CC": "/none", "CXX": "/none", "TORCHINDUCTOR_CACHE_DIR": str(tmp_path / "cache")}
    done = subprocess.run(
        command, env=os.environ | bare, capture_output=True, text=True, check=True
    )
    assert "Compiling does not work here" in done.stderr
    assert metrics(tmp_path / "run")[-1]["step"] == 2


@pytest.mark.parametrize(
    ("own", "files", "quota"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, 1.5),
        ("0::/", {"cpu.max": "max 100000"}, float("inf")),
        ("0::/pods/a", {"pods/cpu.max": "200000 100000", "pods/a/cpu.max": "max 100000"}, 2),
        ("2:cpuset:/\n1:cpu,cpuacct:/docker/a", {"cpu,cpuacct/cpu.cfs_quota_us": "50000"}, 0.5),
        ("1:cpu,cpuacct:/", {"cpu,cpuacct/cpu.cfs_quota_us": "-1"}, float("inf")),
    ],
)
def test_threads_keep_to_a_containers_quota(tmp_path, monkeypatch, own, files, quota):
    for name, text in (files | {"cpu,cpuacct/cpu.cfs_period_us": "100000"}).items():
        write(tmp_path / name, f"{text}\n")
    monkeypatch.setattr(cores, "_CGROUPS", tmp_path)
    monkeypatch.setattr(cores, "_OWN_CGROUPS", write(tmp_path / "own", own))
    monkeypatch.setattr(torch, "get_num_threads", lambda: 8)
    monkeypatch.setattr(cores, "set_threads", (chosen := []).append)
    assert cores.cpu_quota() == quota
    monkeypatch.setenv("OMP_NUM_THREADS", "8")
    cores.keep_to_quota()
    monkeypatch.delenv("OMP_NUM_THREADS")
    monkeypatch.delenv("MKL_NUM_THREADS", raising=False)
    cores.keep_to_quota()
    assert chosen == [{0.5: 1, 1.5: 1, 2: 2}.get(quota, 8)]


CROWDED = """
import itertools, os, threading, time, torch
from cemat.trainer.hardware import cores

def sleeps(is_crowded):
    load[0] = 100 * is_crowded
    while (threading.active_count() > 2) != is_crowded:
        time.sleep(0.01)
    time.sleep(0.2)
    return len(os.listdir("/proc/self/task"))

load, total = [0], [0]
def others_seconds(_):
    total[0] += load[0]
    return total[0]

cores._LOOK_SECONDS, cores.others_seconds = 0.01, others_seconds
torch.set_num_threads(2)
torch.ones(2**18)
cores.yield_when_crowded()
before, crowded, after = map(sleeps, (False, True, False))
print(2 + crowded - before > len(os.sched_getaffinity(0)), after == before, torch.get_num_threads())
"""


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")
def test_on_crowded_cores_there_are_more_threads_than_cores_until_they_are_free():
    """That is when libgomp stops spinning. What it gains is for benchmarks/cpu_speed.py."""
    environment = os.environ | {"OMP_NUM_THREADS": "2"}
    said = subprocess.check_output([sys.executable, "-c", CROWDED], env=environment, timeout=100)
    assert said.split() == [b"True", b"True", b"2"]


def test_other_processes_time_is_the_cores_less_our_own(tmp_path, monkeypatch):
    times = ["cpu 9 9 9 9", "cpu0 100 20 30 7000", "cpu1 900 0 0 0", "cpu2 50 0 0 7000"]
    monkeypatch.setattr(cores, "_CPU_TIMES", write(tmp_path / "stat", times))
    monkeypatch.setattr(cores.time, "process_time", lambda: 0.5)
    assert cores.others_seconds({0, 2}) == 200 / os.sysconf("SC_CLK_TCK") - 0.5


def test_mfu_is_never_over_one(shards, small_config, tmp_path):
    speed = Speedometer(Kernels(CPU), 1e3, 0, World(CPU))
    row = speed.read(100, 1e3)
    assert row["mfu"] == pytest.approx(row["flops_per_second"] / 1e15)
    low = write_yaml(tmp_path / "c.yaml", {"compute": {"peak_teraflops": 0.001}, "log_every": 1})
    flags = "--objective", "cemat", "--max-steps", 5, "--config", small_config, "--config", low
    succeeded(cemat_train(shards.folder, "--out", tmp_path / "run", *flags))
    assert max(row["mfu"] for row in metrics(tmp_path / "run")) <= 1
