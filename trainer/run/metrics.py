"""A run's figures: sums that stay on the device until they are logged, its speed, and the log."""

import json
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import torch
from torch import Tensor

from cemat.common.files import explaining_full_disk, write_bytes
from cemat.trainer.hardware.cores import set_threads
from cemat.trainer.hardware.device import synchronize
from cemat.trainer.hardware.world import World
from cemat.trainer.kernels.choice import Kernels
from cemat.trainer.kernels.operations import linear
from cemat.trainer.kernels.torch_internals import compiling_seconds

METRICS_FILE, TENSORBOARD_FOLDER = "metrics.jsonl", "tensorboard"
WANDB_FILE = "wandb-id"
LogRow = dict[str, float]
# NVIDIA's dense half-precision rates in TFLOP/s, by a part of the name. The first match counts.
_RATED_TERAFLOPS = {"H100 PCIe": 756, "H100 NVL": 835, "H100": 989, "H200": 989, "A100": 312}


class Ratios:
    """Running sums of named numerators and denominators, which stay on the device.

    A figure whose denominator is 0 is read as a plain sum.
    """

    def __init__(self) -> None:
        self._sums: dict[tuple[str, ...], Tensor] = {}

    def add(self, terms: Mapping[str, tuple[Tensor, Tensor]]) -> None:
        if terms:
            values = [value for pair in terms.values() for value in pair]
            if len({value.dtype for value in values}) > 1:
                values = [value.double() for value in values]
            self._add(tuple(terms), torch.stack(values).double())

    def merge(self, other: "Ratios", unless: Tensor | None = None) -> None:
        """Add the sums of `other`, or zeros where the device-side flag `unless` is True."""
        for names, values in other._sums.items():
            self._add(names, values if unless is None else values.masked_fill(unless, 0))

    def _add(self, names: tuple[str, ...], values: Tensor) -> None:
        self._sums[names] = values + self._sums[names] if names in self._sums else values

    def read(self, world: World) -> LogRow:
        """Return each ratio over all ranks, and reset the sums. This waits for the device."""
        on_host = {names: values.tolist() for names, values in self._sums.items()}
        self._sums = {}
        sums: dict[str, list[float]] = {}
        for names, values in (item for part in world.gather(on_host) for item in part.items()):
            for name, top, bottom in zip(names, values[::2], values[1::2], strict=True):
                before = sums.get(name, [0, 0])
                sums[name] = [before[0] + top, before[1] + bottom]
        return {name: top / (bottom or 1) for name, (top, bottom) in sums.items()}


class Log:
    """The writer of `metrics.jsonl` and TensorBoard's events. Only rank 0 writes.

    Opening it discards whatever was logged after `step`.
    """

    def __init__(self, run: Path, step: int, world: World) -> None:
        self._path, self._curves, kept = run / METRICS_FILE, None, []
        self._writes = world.is_first
        if not self._writes:
            return
        for line in self._path.read_bytes().splitlines(True) if self._path.exists() else []:
            with suppress(ValueError):  # A kill may have cut the last line short.
                if line.endswith(b"\n") and json.loads(line)["step"] <= step:
                    kept.append(line)
        write_bytes(self._path, b"".join(kept))
        if find_spec("tensorboard"):
            from torch.utils.tensorboard import SummaryWriter

            self._curves = SummaryWriter(run / TENSORBOARD_FOLDER, purge_step=step + 1)

    def append(self, row: LogRow) -> None:
        if not self._writes:
            return
        rounded = {k: v if isinstance(v, int) else float(f"{v:.6g}") for k, v in row.items()}
        with explaining_full_disk(self._path), self._path.open("a", encoding="utf-8") as file:
            print(json.dumps(rounded), file=file)
        if self._curves:
            for name in row.keys() - {"step"}:
                self._curves.add_scalar(name, row[name], row["step"])
            self._curves.flush()

    def close(self) -> None:
        if self._curves:
            self._curves.close()


def peak_flops(kernels: Kernels) -> float:
    """Return the device's peak FLOP/s in the run's precision: as rated, or else as measured."""
    is_rated = kernels.device.type == "cuda" and kernels.dtype != torch.float32
    name = torch.cuda.get_device_name(kernels.device) if is_rated else ""
    rated = next((rate for part, rate in _RATED_TERAFLOPS.items() if part in name), 0)
    return 1e12 * rated or matrix_product_flops(kernels.device, kernels.dtype)


@cache
@torch.no_grad()
def matrix_product_flops(device: torch.device, dtype: torch.dtype) -> float:
    """Measure the FLOP/s of a matrix product by the fastest kernel, as the best of some rounds.

    On a CPU it is one thread's rate by that thread's own clock, times the number of threads. So
    other processes do not lower it.
    """
    on_cpu, threads = device.type == "cpu", torch.get_num_threads()
    size, clock = (512, time.thread_time) if on_cpu else (4096, time.perf_counter)
    matrix = torch.rand(size, size, generator=torch.Generator()).to(device, dtype)
    seconds: list[float] = []
    set_threads(1)
    try:
        while len(seconds) < 3 or (len(seconds) < 50 and sum(seconds) < 0.1):
            synchronize(device)
            started = clock()
            linear(matrix, matrix)
            synchronize(device)
            seconds.append(clock() - started)
    finally:
        set_threads(threads)
    # Some systems count a thread's time in ticks that are longer than a round.
    fastest = min(seconds) or sum(seconds) / len(seconds)
    return 2 * size**3 / fastest * (threads if on_cpu else 1)


class RunClock:
    """A run's seconds, counted on from `seconds`. It stands still while torch compiles.

    It starts at its first reading, which is after the first step: that one also starts the device.
    """

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._origin: float | None = None

    def read(self) -> float:
        now = time.monotonic() - compiling_seconds()
        if self._origin is None:
            self._origin = now
        return self._seconds + (now - self._origin)


class Speedometer:
    """A meter of a run's throughput, model FLOP utilization and time spent waiting for data."""

    def __init__(
        self, kernels: Kernels, peak_teraflops: float | None, tokens: int, world: World
    ) -> None:
        peak = 1e12 * peak_teraflops if peak_teraflops else peak_flops(kernels)
        self._world, self._peak, self._tokens = world, sum(world.gather(peak)), tokens
        self.restart()

    def restart(self) -> None:
        self._started, self._waited = time.monotonic(), 0.0

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """Count the time inside the block as spent waiting for data."""
        started = time.monotonic()
        yield
        self._waited += time.monotonic() - started

    def read(self, tokens: int, flops: float) -> LogRow:
        """Return the speeds since the last `restart`, as part of a log row.

        tokens: the tokens of the whole run so far.
        flops: the FLOPs since the last reading.
        """
        seconds, new, self._tokens = time.monotonic() - self._started, tokens - self._tokens, tokens
        # The run's own products are proof of a rate that the device can reach.
        self._peak = max(self._peak, flops / seconds)
        return {
            "tokens_per_second": new / seconds,
            "flops_per_second": flops / seconds,
            "mfu": flops / seconds / self._peak,
            "data_wait": max(self._world.gather(self._waited / seconds)),
        }
