"""The work of `cemat-train`: opening the shards and the run, then training or estimating."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any

import torch

from cemat.cli.console import open_run, quiet_unless, results, shown_warnings, warn
from cemat.cli.progress import follow, introduce
from cemat.common.errors import require_extra
from cemat.common.locks import locked
from cemat.common.terminal import printable
from cemat.schemas.shards import ShardFolder
from cemat.shards.remote import load_shards
from cemat.trainer.config import TrainConfig
from cemat.trainer.estimate import estimate
from cemat.trainer.hardware.device import choose_device, tune_process
from cemat.trainer.hardware.world import join_world
from cemat.trainer.objectives.registry import find_objective
from cemat.trainer.presets import resolve_config
from cemat.trainer.run.folder import RunFolder
from cemat.trainer.run.metrics import LogRow
from cemat.trainer.run.model_folder import ModelFolder
from cemat.trainer.run.record import Record, check_resumable, earlier_settings, with_begun_state
from cemat.trainer.train import Trainer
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
            config = with_begun_state(config, folder, world) if folder else config
            scratch = Path(stack.enter_context(TemporaryDirectory(prefix="cemat-")))
            _check(Trainer(data, scratch, config, world, start, scorer), folder)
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


def _check(trainer: Trainer, out: RunFolder | None) -> None:
    """Print an estimate of a run's time, memory, and disk, and each corpus's share and passes.

    `trainer` works in a scratch folder. `out`, the real one, is checked and left as it is.
    """
    world, config = trainer.world, trainer.config
    done = world.on_first(lambda: _steps_done(out, trainer.record)) if out else 0
    world.on_first(lambda: introduce(trainer))
    found = estimate(trainer)
    memory = f"{found.memory / 1e9:.1f} GB at the peak"
    if world.device.type == "cuda":
        memory += f", of {torch.cuda.mem_get_info(world.device)[1] / 1e9:.0f} GB on the GPU"
    left = max(0, found.steps - done)
    steps = f"{left:,} steps" + (f", after the {done:,} that are done" if done else "")
    size = sum(weight.numel() for weight in trainer.model.parameters())
    # In float32, a checkpoint holds each weight and the optimizer's state.
    state = sum(x.numel() for tensors in trainer.step.state.values() for x in tensors.values())
    disk = 4 * ((size + state) * (config.checkpoint.keep + 1) + size)
    lines = {
        "Parameters": f"{size:,}",
        "Disk": f"{disk / 1e9:.1f} GB for the model and its checkpoints",
        "Memory": memory + (", on each rank" if world.size > 1 else ""),
        "Speed": f"{found.step_seconds:.3g} s a step, {found.tokens_per_second:,.0f} tokens/s",
        "Likely time": f"{_duration(found.first_seconds + left * found.step_seconds)} for {steps}, "
        "without validation and checkpoints",
    }
    for name, line in lines.items():
        results.print(f"{name + ':':13}{line}", soft_wrap=True)
    results.print(f"{'Share':>7}{'Passes':>11}  Corpus")
    for (corpus, epochs), share in zip(found.epochs, found.shares, strict=True):
        weight = "" if corpus.weight == 1 else f", weight {corpus.weight:g}"
        about = printable(f"{corpus.name} ({corpus.pair}), {corpus.kept:,} rows{weight}")
        results.print(f"{share:7.2%}{epochs:11,.2f}  {about}", soft_wrap=True)
    if not config.model.dropout and min(epochs for _, epochs in found.epochs) > 50:
        warn("So many passes without dropout will overfit. Set model.dropout, or a lower limit.")


def _steps_done(out: RunFolder, record: Record) -> int:
    """Check that a run can be written to and resumed, and return its last checkpoint's step."""
    out.check_writable()
    check_resumable(out, record)
    names = (PurePosixPath(file).stem for file in out.checkpoints())
    return max((int(name.removeprefix("step-")) for name in names), default=0)


def _duration(seconds: float) -> str:
    units = ("days", 86_400), ("hours", 3_600), ("minutes", 60)
    unit, size = next(((u, size) for u, size in units if seconds >= 2 * size), ("seconds", 1))
    return f"{seconds / size:,.1f} {unit}"
