"""The `cemat fit` command, which goes from a corpus to a scored translator."""

import time
from pathlib import Path
from typing import Annotated

import typer

from cemat.cli.console import ReadAs, entry_keys, local_only
from cemat.cli.decoding import Device
from cemat.common.errors import require_extra

Files = list[str] | None


def fit(
    files: Annotated[
        list[str],
        typer.Argument(
            metavar="SOURCE [TARGET]",
            help="Two text files, line for line; two folders of documents; one table or memory; "
            "or a recipe.",
        ),
    ],
    out: Annotated[Path, typer.Option(help="The folder for it all. An unfinished one resumes.")],
    source: Annotated[
        str | None, typer.Option("--source", "-s", help="The language to translate from.")
    ] = None,
    target: Annotated[
        str | None, typer.Option("--target", "-t", help="The language to translate into.")
    ] = None,
    both: Annotated[bool, typer.Option("--both", help="Also translate the other way.")] = False,
    max_minutes: Annotated[
        float | None,
        typer.Option(
            min=0.01, help="The time for the whole job.  [default: by the data, up to 60]"
        ),
    ] = None,
    valid: Annotated[
        Files,
        typer.Option(metavar="FILE", help="A validation set. For two files, give it twice."),
    ] = None,
    test: Annotated[
        Files, typer.Option(metavar="FILE", help="A test set, likewise. It is scored at the end.")
    ] = None,
    monolingual: Annotated[
        Files,
        typer.Option(
            metavar="[LANGUAGE=]FILE", help="More text, by default in the target language."
        ),
    ] = None,
    word_list: Annotated[
        Files, typer.Option(metavar="FILE", help="Words and their translations.")
    ] = None,
    init: Annotated[str | None, typer.Option(help="A model to start from.")] = None,
    read_as: ReadAs = None,
    seed: Annotated[int, typer.Option(min=0, max=2**31)] = 1,
    device: Device = None,
    workers: Annotated[
        int | None,
        typer.Option(min=1, help="Processes that prepare the text.  [default: one per core]"),
    ] = None,
    check: Annotated[
        bool, typer.Option("--check", help="Prepare, write the configs, and stop before training.")
    ] = False,
) -> None:
    """Train a translator, with settings chosen for you.

    It writes a recipe and configs that you can edit, and runs the ordinary commands on them.
    """
    started = time.monotonic()
    require_extra("pipeline")
    require_extra("translate")
    from cemat.cli.fitting import run_fit
    from cemat.fitting.inputs import FitRequest, absolute, monolingual_text

    request = FitRequest(
        files=list(map(absolute, files)),
        source=source,
        target=target,
        both=both,
        valid=list(map(absolute, valid or ())),
        test=list(map(absolute, test or ())),
        monolingual=list(map(monolingual_text, monolingual or ())),
        word_lists=list(map(absolute, word_list or ())),
        read_as=entry_keys(read_as),
        init=absolute(init) if init else None,
        max_minutes=max_minutes,
        seed=seed,
    )
    run_fit(request, local_only(out), device, workers, check, started)
