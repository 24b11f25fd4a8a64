"""The `cemat-train` command."""

import signal
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cemat.cli.console import log, make_app, only_if, progress_bar, results, run, warn
from cemat.schemas.errors import require_extra

if TYPE_CHECKING:
    from cemat.trainer.loop import Trainer

app = make_app()


@app.command(no_args_is_help=True)
def train(
    shards: Annotated[str, typer.Argument(help="The --out folder of `cemat prepare`, or its URL.")],
    out: Annotated[Path, typer.Option(help="The run's folder. An unfinished run resumes.")],
    objective: Annotated[
        str | None,
        typer.Option(
            help="To pre-train: cemat, mass, mrasp or mbart. For a translator: at, nat or "
            "unsupervised. Or module:Class, for your own."
        ),
    ] = None,
    model: Annotated[
        str | None, typer.Option(help="tiny, small, base or big.  [default: tiny, or --init's]")
    ] = None,
    init: Annotated[Path | None, typer.Option(help="Start from this run's weights.")] = None,
    pairs: Annotated[
        str | None, typer.Option(help="Directions, as in en-de,de-en.  [default: all]")
    ] = None,
    max_steps: Annotated[int | None, typer.Option(help="Stop after this many updates.")] = None,
    max_minutes: Annotated[
        float | None, typer.Option(help="Stop after this long. The schedule fits the time.")
    ] = None,
    seed: Annotated[int | None, typer.Option(help="[default: 1]")] = None,
    update_tokens: Annotated[
        int | None, typer.Option(help="Tokens a side per update, on all devices together.")
    ] = None,
    config: Annotated[
        list[Path] | None, typer.Option(help="A YAML file of further settings. It may be repeated.")
    ] = None,
    device: Annotated[
        str | None, typer.Option(help="cpu, cuda or cuda:N.  [default: cuda if there is one]")
    ] = None,
) -> None:
    """Pre-train, or train a translator, on prepared shards.

    On several devices: torchrun --nproc-per-node N --no-python cemat-train ...
    """
    require_extra("train")
    from cemat.remote import load_shards
    from cemat.schemas.files import locked
    from cemat.trainer.assemble import resolve_config
    from cemat.trainer.device import tune_process
    from cemat.trainer.loop import Trainer
    from cemat.trainer.model_folder import ModelFolder
    from cemat.trainer.objectives.registry import find_objective
    from cemat.trainer.world import join_world

    tune_process()
    data, start = load_shards(shards), ModelFolder.open(init) if init else None
    flags = {
        "objective": objective,
        "preset": model,
        "pairs": pairs and pairs.split(","),
        "seed": seed,
        "optimizer": None if update_tokens is None else {"update_tokens": update_tokens},
    }
    limits = {"max_steps": max_steps, "max_minutes": max_minutes}
    settings = resolve_config(flags | limits, *config or (), init=start)
    scorer, kind = None, find_objective(settings.objective)
    if kind.decoding and not kind.pre_trains and data.corpora("valid"):
        require_extra("translate")
        from cemat.scoring import validation_bleu

        scorer = partial(validation_bleu, data.folder)
    with join_world(device) as world, locked(data.folder, writing=False), ExitStack() as stack:
        stack.enter_context(only_if(world.is_first))
        world.on_first(lambda: stack.enter_context(locked(out, writing=True)))
        if kind.reads == "unpaired" and not init:
            warn("Back-translation starts from random weights. Give --init a mass or cemat run.")
        _follow(Trainer(data, out, settings, world, start, scorer))


def _introduce(trainer: "Trainer") -> None:
    config, state, world = trainer.config, trainer.state, trainer.world
    size = sum(parameter.numel() for parameter in trainer.model.parameters())
    devices = f"{world.size} × {world.device.type}" if world.size > 1 else world.device
    log.print(
        f"{config.objective}, {config.preset} ({size / 1e6:.1f}M parameters), on {devices}, "
        f"{config.plan(world.size).batches} × {config.data.batch_tokens:,} tokens an update: "
        f"{', '.join(trainer.directions)}"
    )
    for warning in trainer.warnings:
        warn(warning)
    if trainer.is_done:
        limit = "validation.patience" if trainer.is_out_of_patience else "its limit"
        log.print(f"This run ended at step {state.step:,}. Raise {limit} to train further.")
    elif state.step:
        log.print(f"Resuming from step {state.step:,}.")
    if not trainer.validate.sets:
        warn("There is no `split: valid` corpus for these directions; the last weights are kept.")
    if trainer.objective.switches and not trainer.loader.has_links():
        warn(
            "No word can be code-switched, so this run does without. That needs `dictionaries:` in "
            "the recipe and, for CeMAT on a parallel corpus, a third language."
        )


def _follow(trainer: "Trainer") -> None:
    """Run it under a progress bar. Ctrl-C or SIGTERM ends the step and saves a checkpoint."""
    config, state = trainer.config, trainer.state

    def stop(_number: int, _frame: object) -> None:
        # A second Ctrl-C ends it at once. SIGTERM may come twice: from a scheduler and torchrun.
        trainer.stopping = True
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
    trainer.world.on_first(lambda: _introduce(trainer))
    last: dict[str, float] = {}
    with progress_bar() as bar:
        task = bar.add_task("Train", total=1)
        for row in trainer.run():
            bar.update(task, completed=trainer.progress)
            if row:
                line, last = _describe(row), row
                bar.update(task, description=line.partition("  valid")[0])
                is_due = not log.is_terminal and state.step % (10 * config.log_every) == 0
                if "valid_loss" in row or is_due:
                    log.print(line)
    if too_long := last.get("rows_too_long"):
        limit = f"data.max_length ({config.data.max_length})"
        warn(f"Skipped {too_long:,} rows longer than {limit}, counted once in each epoch.")
    if state.skips[0]:
        warn(f"Skipped {state.skips[0]:,} updates with no finite gradient or nothing to predict.")
    if not trainer.is_done:
        log.print(f"Stopped at step {state.step:,}. The same command resumes.")
        raise typer.Exit(130)
    if trainer.is_out_of_patience:
        log.print(f"Stopped early: the best validation was at step {state.best_step:,}.")
    best = "" if state.best_bleu is None else f" (validation BLEU {state.best_bleu:.1f})"
    results.print(f"Model: {trainer.out / 'model'}{best}", soft_wrap=True)


def _describe(row: dict[str, float]) -> str:
    line = f"step {row['step']:,}  loss {row['loss']:.2f}  {row['tokens_per_second']:,.0f} tokens/s"
    line += f"  MFU {row['mfu']:.0%}"
    if "valid_loss" in row:
        line += f"  valid loss {row['valid_loss']:.2f}"
    return line + (f"  valid BLEU {row['valid_bleu']:.1f}" if "valid_bleu" in row else "")


def main() -> None:
    run(app, "cemat-train")


if __name__ == "__main__":
    main()
