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
from cemat.trainer.checkpoint import CHECKPOINTS_FOLDER, list_checkpoints
from cemat.trainer.config import TrainConfig
from cemat.trainer.model_folder import ModelCard, ModelFolder
from cemat.trainer.objectives.task import Objective

FORMAT_VERSION = 1
RUN_FILE = "run.json"
_FREE_TO_CHANGE = (
    *("max_steps", "max_minutes", "log_every", "checkpoint.", "compute.", "optimizer.max_skipped"),
    *("validation.every", "validation.rounds", "validation.patience"),
)
# What a run was given, in effect, if its record is older than these settings.
_UNRECORDED = {"data.lanes": 1, "optimizer.update_tokens": None}
Record = dict[str, Any]


def run_record(config: TrainConfig, shards: Shards, init: ModelFolder | None) -> Record:
    record: Record = json.loads(json.dumps(asdict(config)))
    return record | {"shards": shards.manifest.fingerprint, "init": init and init.fingerprint}


def claim_run_folder(out: Path, records: list[Record]) -> None:
    """Save the ranks' one record. A folder with checkpoints must have been given the same."""
    record = records[0]
    for rank, other in enumerate(records):
        if changes := _changes(record, other, ("compute.",)):
            raise CematError(f"Rank {rank} differs from rank 0: {changes}. Give all one command.")
    if not (out / RUN_FILE).exists() and any(out.glob("[!.]*")):
        raise CematError(f"{out} holds files that are not a run's. Give --out a new folder.")
    if (out / MODEL_FOLDER).exists() and not list_checkpoints(out):
        raise CematError(
            f"{out} holds a model, but no checkpoint to resume from. "
            f"Choose a new --out (--init {out} starts from its weights)."
        )
    before = read_json(out / RUN_FILE, FORMAT_VERSION) if list_checkpoints(out) else record
    if changes := _changes(before, record, _FREE_TO_CHANGE):
        raise CematError(
            f"{out} holds a run with other settings: {changes}. Repeat its command to resume it, "
            f"or choose a new --out (--init {out} starts from its weights)."
        )
    write_json(out / RUN_FILE, FORMAT_VERSION, record)
    # What a kill has left of a save.
    for folder in (CHECKPOINTS_FOLDER, MODEL_FOLDER):
        for path in (*out.glob(f"{folder}/.*.partial"), *out.glob(f"{folder}/.tmp*")):
            path.unlink()


def _changes(before: Record, now: Record, free: tuple[str, ...]) -> str:
    old = _UNRECORDED | dict(_flatten(before))
    return "; ".join(
        f"{key} was {old[key]}, and is now {value}"
        for key, value in _flatten(now)
        if not key.startswith(free) and old.get(key, value) != value
    )


def model_card(
    config: TrainConfig, objective: Objective, directions: list[str], shards: Shards, step: int
) -> ModelCard:
    return ModelCard(
        objective=config.objective,
        decoding=objective.decoding,
        directions=tuple(directions),
        preset=config.preset,
        model=config.model,
        encoder_head=objective.has_encoder_head,
        vocabulary=shards.manifest.vocabulary,
        step=step,
    )


def _flatten(data: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in data.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
