"""The work of `cemat-train`: opening the shards and the run, then training or estimating."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from cemat.cli import checking
from cemat.cli.console import open_run, quiet_unless, shown_warnings, warn
from cemat.cli.progress import follow
from cemat.common.errors import require_extra
from cemat.common.locks import locked
from cemat.schemas.shards import ShardFolder
from cemat.shards.remote import load_shards
from cemat.trainer.assemble import resolve_config
from cemat.trainer.config.train import TrainConfig
from cemat.trainer.hardware.device import choose_device, tune_process
from cemat.trainer.hardware.world import join_world
from cemat.trainer.loop import Trainer
from cemat.trainer.objectives.registry import find_objective
from cemat.trainer.run.metrics import LogRow
from cemat.trainer.run.model_folder import ModelFolder
from cemat.trainer.run.record import earlier_settings
from cemat.trainer.validation import Scorer
from cemat.translation.remote import local_model


def run_training(
    shards: str,
    out: str | None,
    init: str | None,
    flags: dict[str, Any],
    files: list[Path],
    device: str | None,
    wandb: str | None,
    check: bool,
) -> bool:
    """Train a model or, with `check`, only estimate what training will take.

    Returns False if the run was stopped before its end.
    """
    tune_process()
    data, folder = load_shards(shards), open_run(out) if out else None
    with ExitStack() as stack:
        start = ModelFolder.open(stack.enter_context(local_model(init))) if init else None
        config = resolve_config(flags, *files, init=start)
        scorer = _scorer(data, config)
        with shown_warnings():
            chosen = choose_device(device)
        world = stack.enter_context(join_world(chosen))
        stack.enter_context(locked(data.folder, writing=False))
        stack.enter_context(quiet_unless(world.is_first))
        if find_objective(config.objective).reads == "unpaired" and not init:
            warn("Back-translation starts from random weights. Give --init a mass or cemat run.")
        if folder and (earlier := world.on_first(partial(earlier_settings, folder))):
            config = resolve_config(flags, *files, init=start, earlier=earlier)
        if check or folder is None:
            scratch = Path(stack.enter_context(TemporaryDirectory(prefix="cemat-")))
            checking.check(Trainer(data, scratch, config, world, start, scorer), folder)
            return True
        world.on_first(lambda: stack.enter_context(folder.held()))
        trainer = Trainer(data, folder, config, world, start, scorer)
        trackers: list[Callable[[LogRow], None]] = []
        if wandb:
            from cemat.trainer.run.tracking import tracked

            tracking = tracked(wandb, folder, trainer.config)
            world.on_first(lambda: trackers.append(stack.enter_context(tracking)))
        follow(trainer, trackers)
        return trainer.is_done


def _scorer(data: ShardFolder, config: TrainConfig) -> Scorer | None:
    """Return the BLEU scorer for a translator with validation data, or else None."""
    kind = find_objective(config.objective)
    if not kind.decoding or kind.pre_trains or not data.corpora("valid"):
        return None
    require_extra("translate")
    from cemat.translation.scoring import validation_bleu

    return partial(validation_bleu, data.text_folder)
