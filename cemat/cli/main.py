"""The `cemat` command."""

from typing import Annotated

import typer

import cemat
from cemat.cli import shards
from cemat.cli.align import align
from cemat.cli.console import make_app, run
from cemat.cli.demo import demo
from cemat.cli.distill import distill
from cemat.cli.evaluate import evaluate
from cemat.cli.fit import fit
from cemat.cli.models import average, export, extend, import_model
from cemat.cli.pair import pair
from cemat.cli.prepare import prepare
from cemat.cli.schema import schema
from cemat.cli.train import train
from cemat.cli.translate import translate

app = make_app()
for command in (
    demo,
    fit,
    prepare,
    pair,
    align,
    train,
    translate,
    evaluate,
    distill,
    average,
    extend,
    export,
    schema,
):
    app.command(no_args_is_help=command in (train, fit, pair, align))(command)
app.command("import")(import_model)
app.add_typer(shards.app, name="shards")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"cemat {cemat.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """Multilingual machine-translation pre-training. Start with `cemat demo` or `cemat fit`."""


def main() -> None:
    """Run the `cemat` command."""
    run(app, "cemat")
