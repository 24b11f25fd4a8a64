"""A run's record of settings, and the rule for when a command may resume it."""

import json
from dataclasses import asdict, replace
from typing import Any

from cemat.common.errors import CematError
from cemat.common.files import read_json, write_json
from cemat.common.settings import flattened
from cemat.schemas.model_files import MODEL_FOLDER
from cemat.schemas.shards import ShardFolder
from cemat.trainer.config import TrainConfig
from cemat.trainer.hardware.world import World
from cemat.trainer.objectives.autoregressive import AutoregressiveConfig
from cemat.trainer.run.folder import CHECKPOINTS_FOLDER, RunFolder
from cemat.trainer.run.model_folder import ModelFolder

# Version 1 has the sections of every objective, and no `earlier` or `data.sample_by`.
FORMAT_VERSION = 2
RUN_FILE = "run.json"
_FREE_TO_CHANGE = (
    *("max_steps", "max_minutes", "log_every", "checkpoint.", "compute.", "optimizer.max_skipped"),
    *("validation.every", "validation.rounds", "validation.patience", "optimizer.decay_steps"),
)
_TEACH_COPYING = "at", "nat"
_WHOLE_STEPS = {"muon_turns": 1, "softmax_share": 1}
# The optimizer's other settings that a preset changed when it got cheaper steps.
_RETUNED = "learning_rate", "muon_gain", "weight_decay", "warmup_share"
# The values to assume for settings that an older record lacks.
_UNRECORDED = {
    "data.lanes": 1,
    "data.batch_rows": None,
    "data.sample_by": "corpus",
    "data.final_share": 0,
    "copying.names": 0,
    "optimizer.update_tokens": None,
    "optimizer.muon_gain": 0,
    "optimizer.state": "full",
    **dict(flattened({"optimizer": _WHOLE_STEPS})),
    **dict(flattened({"at": asdict(AutoregressiveConfig())})),
}
Record = dict[str, Any]
# Where the preset `nllb` of the releases without `data.batch_rows` differs from today's.
_FIRST_NLLB_STEPS = 10_000
_FIRST_NLLB_PRESET: dict[str, Record] = {
    "data": {"batch_tokens": 1_024, "batch_rows": None},
    "optimizer": {"learning_rate": 1e-4, "label_smoothing": 0.1, "warmup_share": 0.1},
}


def run_record(config: TrainConfig, shards: ShardFolder, init: ModelFolder | None) -> Record:
    """Return what identifies a run: its settings, and the fingerprints of its shards and `init`."""
    record: Record = json.loads(json.dumps(config.recorded()))
    return record | {"shards": shards.manifest.fingerprint, "init": init and init.fingerprint}


def earlier_settings(out: RunFolder) -> Record:
    """Return the settings of the run in `out` if an earlier release began it, and else none.

    They take the place of today's preset, which may differ. What that release lacked is turned off.
    """
    if not (before := _begun(out)):
        return {}
    earlier = dict(before["earlier"]) if "earlier" in before else _version_1_settings(before)
    if "sample_by" not in before["data"]:
        earlier["data"] = earlier.get("data", {}) | {"sample_by": "corpus"}
    if "softmax_share" not in before["optimizer"]:
        own = {k: v for k, v in before["optimizer"].items() if k in _RETUNED}
        earlier["optimizer"] = earlier.get("optimizer", {}) | own | _WHOLE_STEPS
    if before["objective"] in _TEACH_COPYING and "names" not in before.get("copying", {}):
        earlier["copying"] = earlier.get("copying", {}) | {"names": 0}
    if before["preset"] == "nllb" and "batch_rows" not in before["data"]:
        earlier |= {key: value | earlier.get(key, {}) for key, value in _FIRST_NLLB_PRESET.items()}
        if before["max_steps"] == _FIRST_NLLB_STEPS:
            earlier["max_steps"] = _FIRST_NLLB_STEPS
    return earlier


def with_begun_state(config: TrainConfig, out: RunFolder, world: World) -> TrainConfig:
    """Settle `optimizer.state: auto` as the run in `out` did, whatever memory there is now."""
    before = world.on_first(lambda: _begun(out))
    if config.optimizer.state != "auto" or not before:
        return config
    state = before["optimizer"].get("state", "full")
    return replace(config, optimizer=replace(config.optimizer, state=state))


def _begun(out: RunFolder) -> Record:
    """Return the record of a run that has a checkpoint, and else none."""
    if RUN_FILE not in out.names_in() or not out.checkpoints():
        return {}
    with out.fetched(RUN_FILE) as path:
        return read_json(path, FORMAT_VERSION)


def _version_1_settings(before: Record) -> Record:
    copying = {"share": 0, "numbers": 0} | before.get("copying", {})
    is_taught = before["objective"] in _TEACH_COPYING and copying != before.get("copying")
    taught = {"copying": copying} if is_taught else {}
    if "at" in before:  # Only the runs of the first releases lack this section.
        return taught
    tuned = {key: dict(before[key]) for key in ("model", "data", "optimizer")}
    tuned["optimizer"]["muon_gain"] = 0
    for key in ("decay_steps", "max_skipped"):
        tuned["optimizer"].pop(key, None)
    off = {"at": asdict(AutoregressiveConfig()), "initialization": "random"}
    return tuned | off | taught


def claim_run_folder(out: RunFolder, records: list[Record]) -> None:
    """Check that the ranks agree and that the folder is new or resumable, and write `run.json`."""
    record = records[0]
    for rank, other in enumerate(records):
        if changes := _changes(record, other, ("compute.",)):
            raise CematError(f"Rank {rank} differs from rank 0: {changes}. Give all one command.")
    check_resumable(out, record)
    write_json(out.path / RUN_FILE, FORMAT_VERSION, record | {"earlier": earlier_settings(out)})
    # Delete the partial files of a save that was killed.
    for folder in (out.path / CHECKPOINTS_FOLDER, out.path / MODEL_FOLDER):
        for path in (*folder.glob(".*.partial"), *folder.glob(".tmp*")):
            path.unlink()


def check_resumable(out: RunFolder, record: Record) -> None:
    """Raise an error unless the folder is free for a new run, or holds this very run.

    A folder with checkpoints must have the same settings, apart from those that are free to change.
    """
    names, remedy = out.names_in(), f"a new --out (--init {out.name} starts from its weights)"
    if names and RUN_FILE not in names:
        raise CematError(f"{out.name} holds files that are not a run's. Give --out a new folder.")
    if not out.checkpoints():
        if MODEL_FOLDER in names:
            raise CematError(
                f"{out.name} holds a model, but no checkpoint to resume from. Choose {remedy}."
            )
        return
    with out.fetched(RUN_FILE) as path:
        before = read_json(path, FORMAT_VERSION)
    if changes := _changes(before, record, _FREE_TO_CHANGE):
        raise CematError(
            f"{out.name} holds a run with other settings: {changes}. Put them back to resume "
            f"it, delete it to start again, or choose {remedy}."
        )


def _changes(before: Record, now: Record, free: tuple[str, ...]) -> str:
    """Describe the settings that differ between two records, except those prefixed by `free`."""
    old = _UNRECORDED | dict(flattened(before))
    return "; ".join(
        f"{key} was {old[key]}, and is now {value}"
        for key, value in flattened(now)
        if not key.startswith(free) and old.get(key, value) != value
    )
