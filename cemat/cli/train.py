"""The `cemat-train` command."""

from pathlib import Path
from typing import Annotated

import typer

from cemat.cli.console import make_app, run
from cemat.common.errors import require_extra

app = make_app()


@app.command(no_args_is_help=True)
def train(
    shards: Annotated[str, typer.Argument(help="The --out folder of `cemat prepare`, or its URL.")],
    out: Annotated[
        str | None,
        typer.Option(help="The run's folder, or an s3:// or gs:// URL. An unfinished run resumes."),
    ] = None,
    objective: Annotated[
        str | None,
        typer.Option(
            help="To pre-train: cemat, mass, mrasp or mbart. For a translator: at, nat or "
            "unsupervised. Or module:Class, for your own."
        ),
    ] = None,
    model: Annotated[
        str | None,
        typer.Option(help="tiny, small, base, big or nllb.  [default: tiny, or --init's]"),
    ] = None,
    init: Annotated[
        str | None, typer.Option(help="Start from this run's weights: a folder or a URL.")
    ] = None,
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
    wandb: Annotated[
        str | None,
        typer.Option(metavar="[ENTITY/]PROJECT", help="Also log to Weights & Biases."),
    ] = None,
    check: Annotated[
        bool,
        typer.Option("--check", help="Make a few steps, say what the run will take, and stop."),
    ] = False,
) -> None:
    """Pre-train, or train a translator, on prepared shards.

    On several devices: torchrun --nproc-per-node N --no-python cemat-train ...
    """
    if out == "" or (out is None and not check):
        raise typer.BadParameter("Give the run's folder.", param_hint="'--out'")
    if init == "":
        raise typer.BadParameter("It is empty. Give a run, or leave it out.", param_hint="'--init'")
    for extra in ("train", *["wandb"] * bool(wandb)):
        require_extra(extra)
    from cemat.cli.training import run_training

    flags = {
        "objective": objective,
        "preset": model,
        "pairs": pairs and pairs.split(","),
        "seed": seed,
        "optimizer": None if update_tokens is None else {"update_tokens": update_tokens},
        "max_steps": max_steps,
        "max_minutes": max_minutes,
    }
    if not run_training(shards, out, init, flags, config or [], device, wandb, check):
        raise typer.Exit(130)


def main() -> None:
    """Run the `cemat-train` command."""
    run(app, "cemat-train")


if __name__ == "__main__":
    main()
