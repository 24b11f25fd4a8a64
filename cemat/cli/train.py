"""The `cemat-train` command."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from cemat.cli.console import make_app, only_if, run, warn
from cemat.schemas.errors import require_extra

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
    from cemat.cli.following import follow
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
        follow(Trainer(data, out, settings, world, start, scorer))


def main() -> None:
    run(app, "cemat-train")


if __name__ == "__main__":
    main()
