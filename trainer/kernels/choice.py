"""The one place where kernels are chosen.

The choice follows from what the processor is and never from a timing, so a resumed run repeats it.
"""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cache, wraps
from typing import Annotated, Literal, ParamSpec, TypeVar

import torch
from pydantic import Field
from torch import Tensor

from cemat.common.errors import CematError
from cemat.common.settings import Count, Settings
from cemat.trainer.kernels.torch_internals import mark_rows_dynamic, onednn_takes_bfloat16

# The widths of head that FlashAttention takes.
_FLASH_HEAD_WIDTHS = range(8, 257, 8)
# A narrower model waits for the host, and would only lose the time that compiling takes.
_COMPILED_WIDTH = 512
P = ParamSpec("P")
T = TypeVar("T")

BACKEND = "inductor"


@dataclass(frozen=True, kw_only=True, slots=True)
class ComputeConfig(Settings):
    """How an update is computed. These settings change neither its rows nor its noise.

    compile: whether to use `torch.compile`. By default a wide model does, from Ampere on.
    varlen_attention: whether to attend without padding. By default it does where it can.
    cuda_graphs: whether to replay micro-batches from CUDA graphs. It needs `varlen_attention`.
    micro_batch_tokens: the most tokens a side that go through the model at once.
    recompute: whether to checkpoint activations. By default they are if memory needs it.
    memory_gigabytes: the memory to plan for on each device, in place of `memory_budget`.
    peak_teraflops: the device's peak rate, against which the log's `mfu` is reckoned.
    """

    precision: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    compile: bool | None = None
    varlen_attention: bool | None = None
    cuda_graphs: bool = False
    micro_batch_tokens: Count | None = None
    recompute: bool | None = None
    memory_gigabytes: Annotated[float, Field(ge=0.001)] | None = None
    peak_teraflops: Annotated[float, Field(ge=0.001)] | None = None


@dataclass(frozen=True, slots=True)
class Kernels:
    """The precision and the kernels that a run uses on its device.

    dtype: that of states and products. Weights, gradients and the optimizer stay in float32.
    compiled: the work between attentions goes through `torch.compile`.
    packed: attention reads the packed row, so batches of any widths can be joined.
    graphed: micro-batches are replayed from a CUDA graph.
    recomputes: a layer keeps only its input, and runs again in the backward pass.
    """

    device: torch.device
    dtype: torch.dtype = torch.float32
    compiled: bool = False
    packed: bool = False
    graphed: bool = False
    recomputes: bool = False

    def autocast(self) -> torch.autocast:
        is_half = self.dtype != torch.float32
        return torch.autocast(self.device.type, self.dtype if is_half else None, is_half)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Make the model's operations use these kernels, under autocast, inside the block."""
        token = _IN_USE.set(self)
        try:
            with self.autocast():
                yield
        finally:
            _IN_USE.reset(token)

    def for_inference(self) -> "Kernels":
        """Return these kernels without compiling or graphs, and in float32 on a CPU.

        In inference the shapes keep changing, and a CPU spends longer on casts than they save.
        """
        dtype = torch.float32 if self.device.type == "cpu" else self.dtype
        return replace(self, dtype=dtype, compiled=False, graphed=False, recomputes=False)


_PLAIN = Kernels(torch.device("cpu"))
_IN_USE = ContextVar("kernels", default=_PLAIN)


def kernels_in_use() -> Kernels:
    """Return the kernels set by `Kernels.in_use`; outside it or while compiling, the plain ones."""
    return _PLAIN if torch.compiler.is_compiling() else _IN_USE.get()


def choose_kernels(config: ComputeConfig, device: torch.device, width: int, heads: int) -> Kernels:
    """Choose the precision and the kernels for a device, but for graphs and recomputing."""
    is_auto, on_gpu = config.precision == "auto", device.type == "cuda"
    dtype = fastest_dtype(device) if is_auto else getattr(torch, config.precision)
    # FlashAttention and bfloat16's products run from Ampere on.
    is_ampere = on_gpu and torch.cuda.get_device_capability(device) >= (8, 0)
    if on_gpu and dtype == torch.bfloat16 and not is_ampere:
        raise CematError(
            f"The {torch.cuda.get_device_name(device)} cannot multiply in bfloat16. Set "
            "compute.precision to auto or float16."
        )
    has_flash = is_ampere and dtype != torch.float32 and width // heads in _FLASH_HEAD_WIDTHS
    compiled = has_flash and width >= _COMPILED_WIDTH if config.compile is None else config.compile
    return Kernels(device, dtype, compiled, has_flash and config.varlen_attention is not False)


def translation_dtype(device: torch.device) -> torch.dtype:
    """Return the precision of a loaded translator's weights: half on a GPU that gains by it."""
    return fastest_dtype(device) if device.type == "cuda" else torch.float32


def fastest_dtype(device: torch.device) -> torch.dtype:
    """Return the precision in which the device multiplies matrices fastest.

    That is bfloat16 where the hardware has it, float16 on Volta and Turing, and else float32.
    """
    if device.type != "cuda":
        return torch.bfloat16 if has_bfloat16_units() else torch.float32
    capability = torch.cuda.get_device_capability(device)
    if capability >= (8, 0):
        return torch.bfloat16
    return torch.float16 if capability >= (7, 0) else torch.float32


@cache
def has_bfloat16_units() -> bool:
    """Say whether the CPU multiplies faster in bfloat16: AMD from Zen 4 on, or Intel with AMX.

    Elsewhere bfloat16 is emulated, or has instructions that are no faster than float32's.
    """
    features = torch.cpu.get_capabilities()
    has_units = features.get("amx_bf16") or (features.get("avx512_bf16") and _is_amd())
    return bool(has_units) and _onednn_has_avx512()


@cache
def prefers_onednn() -> bool:
    """Say whether float32 products should go through oneDNN.

    torch's MKL leaves AMD's AVX-512 unused.
    """
    return _is_amd() and _onednn_has_avx512()


def _is_amd() -> bool:
    """Say whether the CPU is AMD's, by SSE4a, which no other x86 processor has."""
    return bool(torch.cpu.get_capabilities().get("sse4a"))


def _onednn_has_avx512() -> bool:
    """Say whether oneDNN can use AVX-512.

    It cannot where ATEN_CPU_CAPABILITY or ONEDNN_MAX_CPU_ISA holds the libraries back.
    """
    return (
        torch.backends.mkldnn.is_available()
        and torch.backends.cpu.get_cpu_capability() == "AVX512"
        and onednn_takes_bfloat16()
    )


def fused(function: Callable[P, T]) -> Callable[P, T]:
    """Compile a function once for any number of tokens, if the kernels in use are compiled."""

    @cache
    def compiled(backend: str) -> Callable[P, T]:
        return torch.compile(function, backend=backend, dynamic=False)

    @wraps(function)
    def call(*arguments: P.args, **keywords: P.kwargs) -> T:
        if not kernels_in_use().compiled:
            return function(*arguments, **keywords)
        # With `dynamic=True` widths would be unknown too, and loads could not be vectorized.
        for argument in arguments:
            if isinstance(argument, Tensor) and argument.ndim:
                mark_rows_dynamic(argument)
        return compiled(BACKEND)(*arguments, **keywords)

    return call


@fused
def _doubled(x: Tensor) -> Tensor:
    return 2 * x


def why_compiling_fails(kernels: Kernels) -> str | None:
    """Try the compiler on one small function, and return its complaint if it has one."""
    try:
        with kernels.in_use(), warnings.catch_warnings(action="ignore"):
            _doubled(torch.ones(8, device=kernels.device))
    except Exception as error:  # Dynamo, Inductor, Triton and the C compiler each have their own.
        return (str(error).strip() or repr(error)).splitlines()[0].rstrip(".")
    return None
