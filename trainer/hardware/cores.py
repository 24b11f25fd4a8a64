"""The use of a Linux machine's cores: keeping to a container's quota, and yielding to others."""

import ctypes
import os
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from math import inf
from pathlib import Path

import torch

_CGROUPS, _OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
_CPU_TIMES = Path("/proc/stat")
_LOOK_SECONDS = 0.5
# The cores are crowded if other processes take this much of one that our threads need.
_CROWDED = 0.3


def cpu_quota() -> float:
    """Return how many cores' worth of time this process's cgroups allow, or infinity."""
    quotas = [inf]
    for folder in cgroup_folders("cpu"):
        # Version 2 has both numbers in one file. No limit reads "max" there, and -1 in version 1.
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with suppress(OSError, ValueError):
                allowed, period = " ".join((folder / name).read_text() for name in names).split()
                quotas.append(int(allowed) / int(period))
    return min(quota for quota in quotas if quota > 0)


def cgroup_folders(controller: str) -> Iterator[Path]:
    """Yield a controller's cgroup folders, from the process's own up to the root."""
    for line in _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else []:
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            cgroup = Path(path.lstrip("/"))
            yield from (_CGROUPS / controllers / folder for folder in (cgroup, *cgroup.parents))


def set_threads(count: int) -> None:
    """Set how many threads the calling thread's operations use.

    It asks OpenMP itself. `torch.set_num_threads` would also make MKL thread its smallest products
    for good, and attention over a few queries four times as slow.
    """
    torch.get_num_threads()  # The first call sets torch's own default.
    with suppress(OSError, AttributeError):
        ctypes.CDLL(f"{torch.__path__[0]}/lib/libtorch_cpu.so").omp_set_num_threads(count)
    if torch.get_num_threads() != count:
        torch.set_num_threads(count)


def keep_to_quota() -> None:
    """Use no more threads than the quota has whole cores, unless the user has set their number."""
    if not {"OMP_NUM_THREADS", "MKL_NUM_THREADS"} & os.environ.keys():
        set_threads(max(1, int(min(cpu_quota(), torch.get_num_threads()))))


def yield_when_crowded() -> None:
    """While other processes want the cores, have torch's threads sleep between operations.

    They usually spin, which is twice as fast on an idle machine. But on a busy one they spin
    through the time that the thread they wait for needs. Fewer threads would change the order of
    sums, and with it the weights, so their number stays.
    """
    if torch.get_num_threads() > 1 and _CPU_TIMES.exists():
        arguments = torch.get_num_threads(), os.sched_getaffinity(0)
        threading.Thread(target=_watch, args=arguments, name="cemat-cores", daemon=True).start()


def _watch(threads: int, cores: set[int]) -> None:
    """Poll the cores' load, and hold idle OpenMP teams for as long as the cores are crowded."""
    before, is_free = (time.monotonic(), others_seconds(cores)), threading.Event()
    is_free.set()
    while True:
        time.sleep(_LOOK_SECONDS)
        now = time.monotonic(), others_seconds(cores)
        taken, before = (now[1] - before[1]) / (now[0] - before[0]), now
        if taken < len(cores) - threads + _CROWDED:
            is_free.set()
        elif is_free.is_set():
            is_free = threading.Event()
            for _ in range(-(-(len(cores) - threads + 1) // (threads - 1))):
                threading.Thread(target=_hold_team, args=[is_free], daemon=True).start()


def others_seconds(cores: set[int]) -> float:
    """Return the seconds that these cores have worked, less this process's own CPU time."""
    names = {f"cpu{core}" for core in cores}
    rows = (line.split() for line in _CPU_TIMES.read_text().splitlines())
    ticks = sum(sum(map(int, row[1:4])) for row in rows if row[0] in names)
    return ticks / os.sysconf("SC_CLK_TCK") - time.process_time()


def _hold_team(until: threading.Event) -> None:
    """Keep an idle team of OpenMP threads. With more threads than cores, libgomp stops spinning.

    Its other switch, GOMP_SPINCOUNT, is read only when the library is loaded.
    """
    torch.ones(2**18)
    until.wait()
