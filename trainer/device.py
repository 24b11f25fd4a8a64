"""Choosing the device."""

import torch

from cemat.schemas.errors import CematError


def choose_device(name: str | None) -> torch.device:
    """The named device; without a name, CUDA if it is there and else the CPU."""
    name = name or ("cuda" if torch.cuda.is_available() else "cpu")
    available = ["cpu", *(f"cuda:{i}" for i in range(torch.cuda.device_count()))]
    if (f"{name}:0" if name == "cuda" else name) not in available:
        raise CematError(f"There is no device {name!r}. This machine has: {', '.join(available)}.")
    return torch.device(name)
