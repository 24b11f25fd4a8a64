"""Checkpoints: weights, optimizer and position in one safetensors file, which holds no code."""

import json
import zlib
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from cemat.common.errors import CematError, DamagedError
from cemat.common.files import check_version, new_folder
from cemat.schemas.model_files import MODEL_FOLDER
from cemat.trainer.config import CheckpointConfig
from cemat.trainer.data.loader import Position
from cemat.trainer.hardware.world import World
from cemat.trainer.model import Transformer
from cemat.trainer.run.folder import RunFolder, checkpoint_file
from cemat.trainer.run.model_folder import ModelFolder, crc32, save_model, save_tensors

# Version 1 has no checksum, and one lane's `window` and `batch` in the place of `positions`.
# Versions 1 and 2 have no `loss_scale`. Versions 1 to 3 have no `momentum/`, which is Muon's.
# Versions 1 to 4 always have AdamW's moments, and never Adafactor's.
FORMAT_VERSION = 5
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


class Saver:
    """The writer of a run's checkpoints and its model folder. Only rank 0 writes.

    tensors: the `live_tensors`.
    write_model: writes the model to a folder, as it is at a step.
    keeps_latest: the model folder follows every checkpoint, and not only the best.
    """

    def __init__(
        self,
        out: RunFolder,
        tensors: Tensors,
        write_model: Callable[[Path, int], None],
        keeps_latest: bool,
        config: CheckpointConfig,
        world: World,
    ) -> None:
        self._out, self._config, self._world = out, config, world
        self._tensors, self._write_model = tensors, write_model
        self._keeps_latest = keeps_latest
        self._saved_at = 0.0

    def restore(self) -> tuple[State | None, list[str]]:
        """Load the last good checkpoint on all ranks, and return its state and any warnings."""
        state, warnings = self._world.on_first(lambda: load_latest(self._out, self._tensors))
        if state:
            self._world.broadcast(self._tensors.values())
            self._world.on_first(lambda: self._publish(state))
            self._saved_at = state.seconds
        return state, warnings

    def is_due(self, state: State) -> bool:
        """Say whether enough steps, or minutes, have passed for another checkpoint."""
        every, minutes = self._config.every, self._config.minutes
        is_late = minutes is not None and state.seconds - self._saved_at >= 60 * minutes
        return is_late or (every is not None and state.step % every == 0)

    def save(self, state: State, rank_positions: dict[int, Position]) -> None:
        """Write a checkpoint, and then the model folder, which can be made again from it."""
        for positions in self._world.gather(rank_positions):
            for lane, position in positions.items():
                state.positions[lane] = position
        self._world.on_first(lambda: save_checkpoint(self._out.path, self._tensors, state))
        self._world.on_first(lambda: self._publish(state))
        self._saved_at = state.seconds

    def _publish(self, state: State) -> None:
        """Write this step's model if it is the one to keep, and tell the run folder of the save."""
        if state.step == state.best_step or self._keeps_latest:
            self._write_model(self._out.path / MODEL_FOLDER, state.step)
        self._out.after_save(self._config.keep)


def last_checkpoints(run: RunFolder, last: int | None) -> list[str]:
    """Return a run's `last` newest checkpoints, or all of them, oldest first."""
    files = run.checkpoints()[-(last or 0) :]
    if not files:
        raise CematError(f"{run.name} has no checkpoints. Give the --out folder of `cemat-train`.")
    if last and len(files) < last:
        raise CematError(
            f"{run.name} has {len(files)} checkpoint(s). Lower --last, or train with a higher "
            "checkpoint.keep or a lower checkpoint.every."
        )
    return files


def average_checkpoints(
    run: RunFolder, files: list[str], folder: ModelFolder, out: Path
) -> list[int]:
    """Write a model like `folder` with the checkpoints' mean weights, and return their steps."""
    model = folder.load(torch.device("cpu"))
    sums = {f"model/{name}": weight.zero_() for name, weight in model.state_dict().items()}

    def add(name: str, tensor: Tensor) -> None:
        if name in sums:
            sums[name].add_(tensor, alpha=1 / len(files))

    steps = []
    with new_folder(out) as staged:
        for file in files:
            with run.fetched(file) as path:
                steps.append(read_checkpoint(path, add).step)
        save_model(staged, model, replace(folder.card, step=steps[-1]), folder.path)
    return steps
