"""Checkpoints: weights, optimizer and position in one safetensors file, which holds no code."""

import json
import zlib
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from torch import Tensor

from cemat.common.errors import CematError, DamagedError
from cemat.common.files import check_version
from cemat.trainer.network.model import Transformer
from cemat.trainer.run.folder import RunFolder, checkpoint_file
from cemat.trainer.run.model_folder import crc32, save_tensors

# Version 1 has no checksum, and one lane's `window` and `batch` in the place of `positions`.
# Versions 1 and 2 have no `loss_scale`. Versions 1 to 3 have no `momentum/`, which is Muon's.
FORMAT_VERSION = 4
Tensors = dict[str, Tensor]


@dataclass(slots=True)
class State:
    """All that a run needs to resume, besides its tensors.

    positions: each lane's `Position`.
    skips: the skipped updates in all and in a row, as in `Stepper`.
    stale: the number of validations since the best one.
    unvalidated: this step's row of the log, while its validation is still to come.
    """

    step: int = 0
    seconds: float = 0.0
    tokens: int = 0
    positions: list[tuple[int, int]] = field(default_factory=list)
    skips: list[int] = field(default_factory=lambda: [0, 0])
    loss_scale: float | None = None
    validated_step: int = 0
    best_step: int = 0
    best_bleu: float | None = None
    best_loss: float | None = None
    stale: int = 0
    unvalidated: dict[str, Any] = field(default_factory=dict)


def live_tensors(model: Transformer, optimizer: dict[Tensor, Tensors]) -> Tensors:
    """Return the model's and the optimizer's own tensors, not copies, by their checkpoint names."""
    tensors = {f"model/{name}": tensor for name, tensor in model.state_dict().items()}
    for name, parameter in model.named_parameters():
        tensors |= {f"{kind}/{name}": moment for kind, moment in optimizer[parameter].items()}
    return tensors


def save_checkpoint(run: Path, tensors: Tensors, state: State) -> None:
    """Write the checkpoint of `state.step` into a run's folder, with a checksum."""
    record = json.dumps(asdict(state))
    on_host = {name: tensor.cpu() for name, tensor in tensors.items()}
    checksum = crc32(on_host, zlib.crc32(record.encode()))
    metadata = {"format_version": str(FORMAT_VERSION), "state": record, "crc32": str(checksum)}
    save_tensors(run / checkpoint_file(state.step), on_host, metadata)


def read_checkpoint(path: Path, take: Callable[[str, Tensor], object]) -> State:
    """Pass each of a checkpoint's tensors to `take`, and return its state.

    The checksum is verified last, so the tensors can be trusted only if this returns.
    """
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata()
            check_version(path, version := int(metadata["format_version"]), FORMAT_VERSION)
            checksum = zlib.crc32(metadata["state"].encode())
            for name in sorted(file.keys()):
                checksum = crc32({name: (tensor := file.get_tensor(name))}, checksum)
                take(name, tensor)
        state = json.loads(metadata["state"])
        if version == 1:
            state["positions"] = [(state.pop("window"), state.pop("batch"))]
        elif checksum != int(metadata["crc32"]):
            raise ValueError("its checksum is wrong")
        return State(**state)
    except (SafetensorError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise DamagedError(f"{path} is damaged ({error}).") from None


def load_latest(run: RunFolder, tensors: Tensors) -> tuple[State | None, list[str]]:
    """Fill `tensors` from the last good checkpoint, and return its state and any warnings.

    The state is None if the run has no checkpoints. Each later, damaged checkpoint gets a warning
    and is renamed to `.damaged`.
    """
    damaged: dict[str, str] = {}
    for file in reversed(run.checkpoints()):
        try:
            with run.fetched(file) as path:
                state = read_checkpoint(path, lambda name, tensor: tensors[name].copy_(tensor))
        except DamagedError as error:
            damaged[file] = str(error)
            continue
        for later in damaged:
            run.rename(later, later.replace(".safetensors", ".damaged"))
        return state, [f"{fault} Going on from {Path(file).name}." for fault in damaged.values()]
    if damaged:
        raise CematError(
            f"{' '.join(damaged.values())} No good checkpoint is left. Restore one, or choose a "
            f"new --out (--init {run.name} starts from its model)."
        )
    return None, []
