"""The memory that a run plans to use on its device."""

import os
from collections.abc import Iterator
from contextlib import suppress

import torch

from cemat.trainer.hardware.cores import cgroup_folders

# The share of a GPU's or a container's memory. The rest is for the allocator's gaps.
_OF_OWN_MEMORY = 0.85
# The share of a whole machine's, which has other programs to run.
_OF_SHARED_MEMORY = 0.5


def memory_budget(device: torch.device) -> float:
    """Return the bytes to plan for. On a CPU they do not depend on what else is running."""
    if device.type == "cuda":
        return _OF_OWN_MEMORY * torch.cuda.mem_get_info(device)[0]
    installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    whole = min([_OF_SHARED_MEMORY * installed, *(_OF_OWN_MEMORY * n for n in _cgroup_limits())])
    return whole / int(os.environ.get("LOCAL_WORLD_SIZE", 1))


def _cgroup_limits() -> Iterator[int]:
    for folder in cgroup_folders("memory"):
        # These are the names in versions 2 and 1. No limit reads "max" in the first.
        for name in ("memory.max", "memory.limit_in_bytes"):
            with suppress(OSError, ValueError):
                yield int((folder / name).read_text())
