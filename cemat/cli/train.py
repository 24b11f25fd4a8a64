"""The `cemat-train` command."""

import signal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cemat.cli.console import log, make_app, progress_bar, results, run, warn
from cemat.schemas.errors import require_extra

if TYPE_CHECKING:
    from cemat.trainer.loop import Trainer

app = make_app()


@app.command(no_args_is_help=True)
def train(
    shards: Annotated[str, typer.Argument(help="The --out folder of `cemat prepare`, or its URL.")],
    out: Annotated[Path, typer.Option(help="The run's folder. An unfinished run resumes.")],
    objective: Annotated[
        str | None, typer.Option(help="`cemat` to pre-train, `at` for a translator.")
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
    config: Annotated[Path | None, typer.Option(help="A YAML file of further settings.")] = None,
    device: Annotated[
        str | None, typer.Option(help="cpu, cuda or cuda:N.  [default: cuda if there is one]")
    ] = None,
) -> None:
    """Pre-train with CeMAT, or train a translator, on prepared shards."""
    require_extra("train")
    from cemat.remote import load_shards
    from cemat.schemas.files import locked
    from cemat.trainer.assemble import resolve_config
    from cemat.trainer.device import choose_device, tune_process
    from cemat.trainer.loop import Trainer
    from cemat.trainer.model_folder import ModelFolder
    from cemat.trainer.objectives.registry import find_objective

    tune_process()
    data, start = load_shards(shards), ModelFolder.open(init) if init else None
    flags = {
        "objective": objective,
        "preset": model,
        "pairs": pairs and pairs.split(","),
        "seed": seed,
    }
    limits = {"max_steps": max_steps, "max_minutes": max_minutes}
    settings = resolve_config(flags | limits, config, start)
    scorer = None
    if find_objective(settings.objective).decoding and data.corpora("valid"):
        require_extra("translate")
        from cemat.scoring import validation_scorer

        scorer = validation_scorer(data.folder)
    with locked(data.folder, writing=False), locked(out, writing=True):
        _follow(Trainer(data, out, settings, choose_device(device), start, scorer))


def _follow(trainer: "Trainer") -> None:
    """Run it under a progress bar. Ctrl-C or SIGTERM ends the step and saves a checkpoint."""
    config, state = trainer.config, trainer.state
    size = sum(parameter.numel() for parameter in trainer.model.parameters())
    log.print(
        f"{config.objective}, {config.preset} ({size / 1e6:.1f}M parameters), on "
        f"{trainer.rng.device}: {', '.join(trainer.directions)}"
    )
    if trainer.progress == 1:
        log.print(f"This run ended at step {state.step:,}. Raise its limit to train further.")
    elif state.step:
        log.print(f"Resuming from step {state.step:,}.")
    if not trainer.validate.sets:
        warn("There is no `split: valid` corpus for these directions; the last weights are kept.")

    if trainer.objective.lexicon is not None and not trainer.loader.has_links():
        warn(
            "No word can be code-switched, so this run only masks. That needs `dictionaries:` in "
            "the recipe and, for a parallel corpus, a third language."
        )

    def stop(number: int, _frame: object) -> None:
        trainer.stopping = True
        signal.signal(number, signal.SIG_DFL)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
    with progress_bar() as bar:
        task = bar.add_task("Train", total=1)
        for row in trainer.run():
            bar.update(task, completed=trainer.progress)
            if row:
                line = _describe(row)
                bar.update(task, description=line.partition("  valid")[0])
                if "valid_loss" in row or (
                    not log.is_terminal and state.step % (10 * config.log_every) == 0
                ):
                    log.print(line)
    if skipped := trainer.loader.rows_skipped:
        warn(f"Skipped {skipped:,} rows longer than data.max_length ({config.data.max_length}).")
    if trainer.progress < 1:
        log.print(f"Stopped at step {state.step:,}. The same command resumes.")
        raise typer.Exit(130)
    best = "" if state.best_bleu is None else f" (validation BLEU {state.best_bleu:.1f})"
    results.print(f"Model: {trainer.out / 'model'}{best}", soft_wrap=True)


def _describe(row: dict[str, float]) -> str:
    line = f"step {row['step']:,}  loss {row['loss']:.2f}  {row['tokens_per_second']:,.0f} tokens/s"
    if "valid_loss" in row:
        line += f"  valid loss {row['valid_loss']:.2f}"
    return line + (f"  valid BLEU {row['valid_bleu']:.1f}" if "valid_bleu" in row else "")


def main() -> None:
    run(app, "cemat-train")


if __name__ == "__main__":
    main()
