"""The reporting of a run's log to Weights & Biases."""

import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import PurePath

import wandb

from cemat.common.errors import CematError
from cemat.common.files import write_bytes
from cemat.trainer.config import TrainConfig
from cemat.trainer.run.folder import RunFolder
from cemat.trainer.run.metrics import WANDB_FILE, LogRow


@contextmanager
def tracked(
    project: str, folder: RunFolder, config: TrainConfig
) -> Iterator[Callable[[LogRow], None]]:
    """Open a W&B run, and yield the function that sends it a log row.

    `project` may begin with its entity and a slash. The W&B run's id is kept in the run's folder,
    so a resumed job continues the same curves.
    """
    if not (path := folder.path / WANDB_FILE).exists():
        write_bytes(path, uuid.uuid4().hex[:12].encode())
    entity, _, project = project.rpartition("/")
    try:
        run = wandb.init(
            entity=entity or None,
            project=project,
            id=path.read_text().strip(),
            name=PurePath(folder.name).name,
            resume="allow",
            config=config.recorded(),
            allow_val_change=True,
            settings=wandb.Settings(console="off"),
        )
    except wandb.Error as error:
        raise CematError(
            f"Weights & Biases did not start: {str(error).rstrip('.')}. Check --wandb, and set "
            "WANDB_API_KEY or else WANDB_MODE=offline, to sync later."
        ) from None
    # W&B's own step never goes back, and ours does when a run resumes from a checkpoint.
    run.define_metric("*", step_metric="step")
    status = 1
    try:
        yield run.log
        status = 0
    finally:
        run.finish(status)
