"""Checkpoints: weights, optimizer and position in one safetensors file, which holds no code."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file

from cemat.schemas.errors import CematError
from cemat.schemas.files import check_version
from cemat.trainer.model import Transformer
from cemat.trainer.model_folder import save_tensors

FORMAT_VERSION = 1
CHECKPOINTS_FOLDER = "checkpoints"
_KEPT = 2


@dataclass(slots=True)
class State:
    """All that a run needs to go on, beside the tensors. `window` and `batch` are a `Position`."""

    step: int = 0
    seconds: float = 0.0
    tokens: int = 0
    window: int = 0
    batch: int = 0
    validated_step: int = 0
    best_step: int = 0
    best_bleu: float | None = None


def list_checkpoints(run: Path) -> list[Path]:
    """Oldest first."""
    return sorted((run / CHECKPOINTS_FOLDER).glob("step-*.safetensors"))


def save_checkpoint(
    run: Path, model: Transformer, optimizer: torch.optim.Optimizer, state: State
) -> None:
    tensors = {f"model/{name}": tensor for name, tensor in model.state_dict().items()}
    for name, parameter in model.named_parameters():
        tensors |= {f"{kind}/{name}": moment for kind, moment in optimizer.state[parameter].items()}
    metadata = {"format_version": str(FORMAT_VERSION), "state": json.dumps(asdict(state))}
    save_tensors(run / CHECKPOINTS_FOLDER / f"step-{state.step:09d}.safetensors", tensors, metadata)
    for old in list_checkpoints(run)[:-_KEPT]:
        old.unlink()


def load_checkpoint(path: Path, model: Transformer, optimizer: torch.optim.Optimizer) -> State:
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata()
        check_version(path, int(metadata["format_version"]), FORMAT_VERSION)
        tensors = load_file(path)
    except (SafetensorError, KeyError, TypeError) as error:
        raise CematError(
            f"{path} is damaged ({error}). Delete it to resume from the checkpoint before it."
        ) from None
    by_name: dict[str, dict[str, torch.Tensor]] = {}
    for key, tensor in tensors.items():
        kind, name = key.split("/")
        by_name.setdefault(name, {})[kind] = tensor
    model.load_state_dict({name: kinds.pop("model") for name, kinds in by_name.items()})
    moments = {i: by_name[name] for i, (name, _) in enumerate(model.named_parameters())}
    optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})
    return State(**json.loads(metadata["state"]))
