"""`cemat shards`: looking at, checking and exporting shards."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from cemat.cli.console import log, make_app, printable
from cemat.schemas.errors import CematError, suggest

app = make_app("Look at, check and export shards.")
Folder = Annotated[Path, typer.Argument(help="The --out folder of `cemat prepare`.")]


class Split(StrEnum):
    TRAIN = "train"
    VALID = "valid"
    TEST = "test"


class Format(StrEnum):
    TEXT = "text"


@app.command()
def stats(
    shards: Folder,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Lines read, kept and dropped per corpus, and volumes per language."""
    from cemat.cli.summary import print_summary
    from cemat.schemas.manifest import Manifest
    from cemat.schemas.statistics import summarize

    manifest = Manifest.load(shards)
    if as_json:
        print(json.dumps(summarize(manifest)))
    else:
        print_summary(manifest)


@app.command()
def show(
    shards: Folder,
    count: Annotated[int, typer.Option("--count", "-n", min=1, help="Rows per corpus.")] = 2,
    split: Split = Split.TRAIN,
    pair: Annotated[
        str | None, typer.Option(help="One direction, as in en-de, or one monolingual language.")
    ] = None,
    objective: Annotated[str, typer.Option(help="Whose noise to show, or `none`.")] = "cemat",
    seed: Annotated[int, typer.Option(min=0, help="Chooses the rows and their noise.")] = 1,
) -> None:
    """Sample rows with their subwords and links, and what an objective makes of them."""
    from cemat.cli.show import show_rows
    from cemat.schemas.shards import Shards

    show_rows(Shards(shards), split.value, pair, count, objective, seed)


@app.command()
def dropped(
    shards: Folder,
    reason: Annotated[
        str | None, typer.Option(help="Only this one of the ledger's reasons.")
    ] = None,
) -> None:
    """A few of the rows that each corpus lost, for each reason."""
    from cemat.schemas.shards import Shards

    samples = Shards(shards).dropped_samples()
    if reason and reason not in (reasons := {sample["reason"] for sample in samples}):
        others = suggest(reason, reasons) if reasons else ""
        raise CematError(f"Nothing was dropped as {reason!r}. {others}")
    for row in (sample for sample in samples if reason in (None, sample["reason"])):
        place = f"{row['url'] or row['file']}:{row['line']}"
        lines = f"{row['corpus']} ({row['pair']}), {row['reason']}: {place}", *row["text"]
        print(*map(printable, lines), sep="\n    ")


@app.command()
def verify(shards: Folder) -> None:
    """Check every file's checksum, and every id and link against the format's rules."""
    from cemat.schemas.shards import Shards
    from cemat.schemas.verify import find_faults

    opened = Shards(shards)
    if faults := find_faults(opened):
        print(*map(printable, faults), sep="\n")
        raise CematError(f"{len(faults)} fault(s) in {shards}. Copy or prepare the shards again.")
    rows = sum(corpus.kept for corpus in opened.manifest.corpora)
    print(f"OK: {len(opened.manifest.checksums):,} files, {rows:,} rows")


@app.command()
def export(
    shards: Folder,
    out: Annotated[Path, typer.Option(help="The folder to write into.")],
    kind: Annotated[Format, typer.Option("--format", help="What to write.")] = Format.TEXT,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace other files of the same names.")
    ] = False,
) -> None:
    """Write the shards as raw, tokenized and BPE text, with Pharaoh links."""
    from cemat.export_text import export_text
    from cemat.schemas.shards import Shards

    written = export_text(Shards(shards), out, overwrite)
    log.print(f"Wrote {len(written)} {kind} files to {out}.")
