"""The choice of device, why torch may be unable to use a GPU, and the settings of the process."""

import ctypes
import gc
import mmap
import os
import platform
import subprocess
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import NamedTuple

import torch

from cemat.common.errors import CematError
from cemat.trainer.hardware.cores import keep_to_quota, yield_when_crowded

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD = -1, -2, -3
_MADV_HUGEPAGE, _HUGE_HEAP = 14, 2**30
_DEVICE_FILES = Path("/dev")
# The oldest driver for each major version of CUDA.
_DRIVERS = {12: 525, 13: 580}
# CUDA 13 starts at Turing, and the CUDA 12.6 wheels, the last for torch 2.14, end before Blackwell.
_TURING, _BLACKWELL, _LAST_CUDA_12 = (7, 5), (10, 0), "2.14.0"


def choose_device(name: str | None) -> torch.device:
    """Return the named device or, without a name, CUDA if it is there and else the CPU.

    A GPU that torch cannot use is an error if it was asked for, and else a warning.
    """
    kind, _, index = (name or "cuda").partition(":")
    if kind == "cuda" and (fault := why_gpu_is_unusable(int(index) if index.isdecimal() else 0)):
        if name:
            raise CematError(fault)
        warnings.warn(f"Using the CPU, not the GPU. {fault}", stacklevel=2)
        name = "cpu"
    gpus = torch.cuda.device_count() if name != "cpu" and torch.cuda.is_available() else 0
    name, available = (
        name or ("cuda" if gpus else "cpu"),
        ["cpu", *(f"cuda:{i}" for i in range(gpus))],
    )
    if (f"{name}:0" if name == "cuda" else name) not in available:
        raise CematError(f"There is no device {name!r}. This machine has: {', '.join(available)}.")
    return torch.device(name)


def synchronize(device: torch.device) -> None:
    """Wait for a GPU to finish its queued work. On a CPU, do nothing."""
    if device.type == "cuda":
        torch.cuda.synchronize(device)


def release_memory() -> None:
    """Give the memory of freed tensors back to the system, so that another process can have it."""
    gc.collect()
    torch.cuda.empty_cache()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


@contextmanager
def explaining_memory(remedy: str) -> Iterator[None]:
    """Turn an out-of-memory error inside the block into a `CematError` that gives `remedy`."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        is_named = isinstance(error, MemoryError | torch.OutOfMemoryError)
        if is_named or "allocate memory" in str(error):
            raise CematError(f"Out of memory. {remedy}") from None
        raise


@cache
def tune_process() -> None:
    """Apply settings for speed. They last for the process, so only commands apply them."""
    keep_to_quota()
    yield_when_crowded()
    # The collector need not walk torch's modules again and again.
    gc.freeze()
    # Denormal numbers, which a confident softmax makes, are very slow on some processors.
    torch.set_flush_denormal(True)
    if platform.libc_ver()[0] == "glibc":
        _keep_heap_in_huge_pages(ctypes.CDLL(None))


def _keep_heap_in_huge_pages(libc: ctypes.CDLL) -> None:
    """Have malloc serve tensors from a stretch of huge pages, which it keeps.

    It would hand freed tensors back to the kernel, and each step would fault the same pages in
    again. The stretch takes no memory until it is used.
    """
    libc.mallopt(_M_MMAP_THRESHOLD, 2**25)
    libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
    libc.mallopt(_M_TOP_PAD, _HUGE_HEAP)
    libc.malloc.restype = ctypes.c_void_p
    if block := libc.malloc(2**25 - 2**20):
        start = ctypes.c_void_p(block - block % mmap.PAGESIZE)
        libc.madvise(start, _HUGE_HEAP, _MADV_HUGEPAGE)
        libc.free(ctypes.c_void_p(block))
    libc.mallopt(_M_TOP_PAD, 2**17)


class Gpu(NamedTuple):
    """A GPU's name and, where known, its driver's major version and its compute capability."""

    name: str
    driver: int | None
    capability: tuple[int, ...] | None


def why_gpu_is_unusable(index: int = 0) -> str | None:
    """Return why torch cannot use the GPU and the remedy; None if it can, or there is no GPU."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        if torch.cuda.is_available():
            return _why_no_kernels(index) if index < torch.cuda.device_count() else None
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return None
    if not ((gpu := _ask_the_driver()) or caught):
        return _why_no_driver()
    gpu, cuda = gpu or Gpu("GPU", None, None), torch.version.cuda
    if gpu.driver and not cuda:
        return (
            f"This torch is built for CPUs only, so it cannot use the {gpu.name}. {wheel_for(gpu)}"
        )
    needed = _DRIVERS.get(int((cuda or "0").split(".")[0]), 0)
    if gpu.driver and gpu.driver < needed:
        return (
            f"This torch is built for CUDA {cuda}, which needs NVIDIA driver {needed} or later, "
            f"and the {gpu.name} has driver {gpu.driver}. {wheel_for(gpu)}"
        )
    cause = str(caught[0].message).split(". ")[0] if caught else "it finds no device"
    remedy = "Check CUDA_VISIBLE_DEVICES and the driver." if gpu.driver else wheel_for(gpu)
    return f"torch cannot start CUDA on the {gpu.name} ({cause}). {remedy}"


def _why_no_driver() -> str | None:
    """Return a message if there is a GPU whose driver neither torch nor `nvidia-smi` has found."""
    if not (files := sorted(_DEVICE_FILES.glob("nvidia[0-9]*"))):
        return None
    return (
        f"{files[0]} is a GPU, but its driver was not found. Add the driver's folders to "
        "LD_LIBRARY_PATH and PATH: on GKE, /usr/local/nvidia/lib64 and /usr/local/nvidia/bin."
    )


def _why_no_kernels(index: int) -> str | None:
    """Return a message if this torch has no kernels for the GPU's architecture, and else None.

    Machine code runs within its major version, and PTX on any later GPU.
    """
    capability = torch.cuda.get_device_capability(index)
    for name in (built := torch.cuda.get_arch_list()):
        kind, _, number = name.partition("_")
        built_for = divmod(int(number.rstrip("af")), 10) if number else capability
        if built_for <= capability and (kind != "sm" or built_for[0] == capability[0]):
            return None
    gpu = Gpu(torch.cuda.get_device_name(index), None, capability)
    return (
        f"This torch has no kernels for the {gpu.name} (sm_{capability[0]}{capability[1]}), only "
        f"for {', '.join(built)}. {wheel_for(gpu)}"
    )


def _ask_the_driver() -> Gpu | None:
    """Return the first GPU that `nvidia-smi` reports, or None if that fails."""
    query = "nvidia-smi", "--query-gpu=name,driver_version,compute_cap", "--format=csv,noheader"
    try:
        line = subprocess.run(query, capture_output=True, text=True, timeout=20, check=True).stdout
        name, driver, capability = line.splitlines()[0].rsplit(", ", 2)
        return Gpu(name, int(driver.split(".")[0]), tuple(map(int, capability.split("."))))
    except (OSError, subprocess.SubprocessError, ValueError, IndexError):
        return None


def wheel_for(gpu: Gpu) -> str:
    """Return a sentence with the command that installs a torch for this GPU and its driver."""
    version = torch.__version__.partition("+")[0]
    is_new = gpu.capability is not None and gpu.capability >= _BLACKWELL
    suits_13 = (gpu.capability or _TURING) >= _TURING and (gpu.driver or 0) >= _DRIVERS[13]
    cuda, driver = ("cu130", _DRIVERS[13]) if is_new or suits_13 else ("cu126", _DRIVERS[12])
    if cuda == "cu126" and torch.__version__ >= "2.15":
        version = _LAST_CUDA_12
    first = (
        f"Update the driver to {driver} or later, and run"
        if 0 < (gpu.driver or 0) < driver
        else "Run"
    )
    index = f"https://download.pytorch.org/whl/{cuda}"
    return f"{first}: pip install torch=={version}+{cuda} --index-url {index}"
