"""`cemat average`."""

from pathlib import Path
from typing import Annotated

import typer

from cemat.cli.console import log, printable
from cemat.schemas.errors import require_extra


def average(
    run: Annotated[Path, typer.Argument(help="The --out folder of `cemat-train`.")],
    out: Annotated[Path, typer.Option(help="The new model folder.")],
    last: Annotated[
        int | None, typer.Option(min=1, help="How many checkpoints.  [default: all that it has]")
    ] = None,
) -> None:
    """Make a model from the mean weights of a run's last checkpoints."""
    require_extra("train")
    from cemat.trainer.average import average_checkpoints

    steps = ", ".join(map(str, average_checkpoints(run, last, out)))
    log.print(f"Wrote {printable(str(out))}, the mean of steps {steps}.")
