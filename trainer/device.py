"""Choosing the device, setting the process up for it, and what it can do."""

import ctypes
import platform
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from math import inf
from typing import Literal

import torch

from cemat.schemas.errors import CematError
from cemat.schemas.settings import check_range

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_CPU_PASS_TOKENS = 2048
# NVIDIA's dense bfloat16 rates in TFLOP/s, by a part of the device's name. The first match counts.
_RATED_TERAFLOPS = {"H100 PCIe": 756, "H100 NVL": 835, "H100": 989, "H200": 989, "A100": 312}


@dataclass(frozen=True, kw_only=True, slots=True)
class ComputeConfig:
    """How an update is worked out, which does not change its rows or its noise.

    pass_tokens: a batch with more tokens a side goes through the model in parts. By default that
        is 2,048 on a CPU, where more is no faster, and any number on a GPU.
    compile: by default, on a GPU.
    """

    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    compile: bool | None = None
    pass_tokens: int | None = None
    peak_teraflops: float | None = None

    def __post_init__(self) -> None:
        check_range(self, 1, inf, "pass_tokens")
        check_range(self, 0.001, inf, "peak_teraflops")

    def on(self, device: torch.device) -> "ComputeConfig":
        most = self.pass_tokens or (_CPU_PASS_TOKENS if device.type == "cpu" else None)
        return replace(self, pass_tokens=most)

    def dtype(self, device: torch.device) -> torch.dtype:
        is_fast = device.type == "cuda" and torch.cuda.get_device_capability(device)[0] >= 8
        is_half = self.precision == "bfloat16" or (self.precision == "auto" and is_fast)
        return torch.bfloat16 if is_half else torch.float32

    def autocast(self, device: torch.device) -> torch.autocast:
        """Weights, gradients and the optimizer stay in float32."""
        return torch.autocast(device.type, torch.bfloat16, self.dtype(device) == torch.bfloat16)

    def compiles(self, device: torch.device) -> bool:
        return device.type == "cuda" if self.compile is None else self.compile

    def peak_flops(self, device: torch.device) -> float:
        """The setting, or else the maker's figure, or else the rate of a large matrix product."""
        dtype, name = self.dtype(device), ""
        if device.type == "cuda" and dtype == torch.bfloat16:
            name = torch.cuda.get_device_name(device)
        rated = next((rate for part, rate in _RATED_TERAFLOPS.items() if part in name), 0)
        return 1e12 * (self.peak_teraflops or rated) or matrix_product_flops(device, dtype)


def choose_device(name: str | None) -> torch.device:
    """The named device; without a name, CUDA if it is there and else the CPU."""
    name = name or ("cuda" if torch.cuda.is_available() else "cpu")
    available = ["cpu", *(f"cuda:{i}" for i in range(torch.cuda.device_count()))]
    if (f"{name}:0" if name == "cuda" else name) not in available:
        raise CematError(f"There is no device {name!r}. This machine has: {', '.join(available)}.")
    return torch.device(name)


def synchronize(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)


@cache
def matrix_product_flops(device: torch.device, dtype: torch.dtype, size: int = 0) -> float:
    """The best of a few rounds."""
    size = size or (640 if device.type == "cpu" else 8192)
    matrix = torch.rand(size, size, generator=torch.Generator()).to(device, dtype)
    product, seconds = torch.empty_like(matrix), []
    for _ in range(8):
        started = time.perf_counter()
        torch.mm(matrix, matrix, out=product)
        synchronize(device)
        seconds.append(time.perf_counter() - started)
    return 2 * size**3 / min(seconds)


@contextmanager
def explaining_memory(remedy: str) -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        is_named = isinstance(error, MemoryError | torch.OutOfMemoryError)
        if is_named or "allocate memory" in str(error):
            raise CematError(f"Out of memory. {remedy}") from None
        raise


def tune_process() -> None:
    """Settings for speed. They last for the process, so only commands apply them.

    glibc hands freed tensors back to the kernel, and each step then faults the same pages in
    again. Denormal numbers, which a confident softmax makes, are very slow on some processors.
    cuDNN's attention makes a plan for each new shape, and batches come in hundreds of shapes.
    """
    torch.set_flush_denormal(True)
    torch.backends.cuda.enable_cudnn_sdp(False)
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 2**25)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**30)
