"""A run's folder: its record of settings, and the rule for when a command may resume it."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from cemat.schemas.errors import CematError
from cemat.schemas.files import read_json, write_json
from cemat.schemas.shards import Shards
from cemat.schemas.text_setup import MODEL_FOLDER
from cemat.trainer.checkpoint import list_checkpoints
from cemat.trainer.config import TrainConfig
from cemat.trainer.model_folder import ModelFolder

FORMAT_VERSION = 1
RUN_FILE = "run.json"
_FREE_TO_CHANGE = (
    "max_steps",
    "max_minutes",
    "log_every",
    "validation.every",
    "validation.rounds",
)


def claim_run_folder(
    out: Path, config: TrainConfig, shards: Shards, init: ModelFolder | None
) -> None:
    """Record the run's settings. A folder with checkpoints must have been given the same ones."""
    record = json.loads(json.dumps(asdict(config)))
    record |= {"shards": shards.manifest.fingerprint, "init": init and init.fingerprint}
    if not (out / RUN_FILE).exists() and any(out.glob("[!.]*")):
        raise CematError(f"{out} holds files that are not a run's. Give --out a new folder.")
    if (out / MODEL_FOLDER).exists() and not list_checkpoints(out):
        raise CematError(
            f"{out} holds a model, but no checkpoint to resume from. "
            f"Choose a new --out (--init {out} starts from its weights)."
        )
    if list_checkpoints(out):
        before, now = dict(_flatten(read_json(out / RUN_FILE, FORMAT_VERSION))), _flatten(record)
        if changes := [
            f"{key} was {before[key]}, and is now {value}"
            for key, value in now
            if key not in _FREE_TO_CHANGE and before.get(key, value) != value
        ]:
            raise CematError(
                f"{out} holds a run with other settings: {'; '.join(changes)}. Repeat its command "
                f"to resume it, or choose a new --out (--init {out} starts from its weights)."
            )
    write_json(out / RUN_FILE, FORMAT_VERSION, record)


def _flatten(data: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in data.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
