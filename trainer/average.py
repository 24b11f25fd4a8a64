"""Checkpoint averaging."""

from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

from cemat.schemas.errors import CematError
from cemat.schemas.files import new_folder
from cemat.trainer.checkpoint import list_checkpoints, read_checkpoint
from cemat.trainer.model_folder import ModelFolder, save_model


def average_checkpoints(run: Path, last: int | None, out: Path) -> list[int]:
    """Write a model folder with the mean weights of the last checkpoints. Returns their steps."""
    paths = list_checkpoints(run)[-(last or 0) :]
    if not paths:
        raise CematError(f"{run} has no checkpoints. Give the --out folder of `cemat-train`.")
    if last and len(paths) < last:
        raise CematError(
            f"{run} has {len(paths)} checkpoint(s). Lower --last, or train with a higher "
            "checkpoint.keep or a lower checkpoint.every."
        )
    folder = ModelFolder.open(run)
    model = folder.load(torch.device("cpu"))
    sums = {f"model/{name}": weight.zero_() for name, weight in model.state_dict().items()}

    def add(name: str, tensor: Tensor) -> None:
        if name in sums:
            sums[name].add_(tensor, alpha=1 / len(paths))

    with new_folder(out) as staged:
        steps = [read_checkpoint(path, add).step for path in paths]
        save_model(staged, model, replace(folder.card, step=steps[-1]), folder.path)
    return steps
