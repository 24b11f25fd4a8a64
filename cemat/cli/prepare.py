"""`cemat prepare`."""

import logging
import os
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.progress import Progress

from cemat.cli.console import log, progress_bar
from cemat.schemas.errors import CematError, require_extra

if TYPE_CHECKING:
    from cemat.pipeline.runner import Observer

# Beam's DirectRunner would download a runner of its own, so its names mean the local one.
_LOCAL = ("local", "direct", "directrunner", "switchingdirectrunner")


def prepare(
    recipe: Annotated[Path, typer.Argument(help="A YAML file that lists the corpora.")],
    out: Annotated[Path, typer.Option(help="The folder for the shards.")],
    beam_options: Annotated[
        list[str] | None, typer.Argument(metavar="[-- BEAM OPTIONS]", help="For --runner.")
    ] = None,
    workers: Annotated[
        int | None, typer.Option(min=1, help="Local processes.  [default: one per core]")
    ] = None,
    runner: Annotated[str, typer.Option(help="`local`, or the name of a Beam runner.")] = "local",
    reference: Annotated[
        bool,
        typer.Option("--reference", help="Call the plain libraries line by line, for an audit."),
    ] = False,
) -> None:
    """Tokenize, clean, encode and align corpora into shards."""
    require_extra("pipeline")
    from cemat.cli.summary import print_summary
    from cemat.pipeline.output import staging
    from cemat.pipeline.plan import plan_job
    from cemat.pipeline.workers import collect_rarely
    from cemat.schemas.manifest import Manifest

    collect_rarely()
    started, local = time.monotonic(), runner.lower() in _LOCAL
    if local and beam_options:
        raise CematError(f"{' '.join(beam_options)}: Beam options need another --runner.")
    if "dataflow" in runner.lower():
        raise CematError("Dataflow cannot see this machine's files. Use --runner local.")
    job, sources = plan_job(recipe, out, reference)
    # Beam logs notes on cloud libraries as it is imported, and a traceback for each error.
    logging.disable(logging.ERROR)
    from cemat.pipeline.runner import run_locally, run_on

    with staging(job):
        if local:
            with progress_bar() as bar:
                run_locally(job, sources, workers or _cores(), _observer(bar, len(sources)))
        else:
            logging.disable(logging.NOTSET)
            run_on(runner, beam_options or [], job, sources)
    print_summary(Manifest.load(out))
    log.print(f"Wrote {out} in {time.monotonic() - started:.0f} s.")


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _observer(bar: Progress, sources: int) -> "Observer":
    """One bar per stage. Reading a file reveals how many lines the later stages have to do."""
    reading = bar.add_task("Read", total=sources)
    tokenizing = bar.add_task("Tokenize", total=None)
    assets = bar.add_task("Vocabulary, lexicon", total=1)
    encoding = bar.add_task("Encode, align", total=None)
    lines = 0

    def observe(step: str, result: Any) -> None:
        nonlocal lines
        match step:
            case "cut_source":
                lines += sum(block.lines for block in result)
                bar.advance(reading)
                bar.update(tokenizing, total=lines)
                bar.update(encoding, total=lines)
            case "tokenize_block":
                bar.advance(tokenizing, result.lines)
            case "write_assets":
                bar.advance(assets)
            case "encode_block":
                bar.advance(encoding, result.block.lines)

    return observe
