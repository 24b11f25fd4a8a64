"""`cemat shards`: looking at, checking and exporting shards."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from cemat.cli.console import local_only, log, make_app, warn
from cemat.common.errors import CematError, suggest
from cemat.common.terminal import printable

app = make_app("Look at, check and export shards.")
Folder = Annotated[str, typer.Argument(help="The --out folder of `cemat prepare`, or its URL.")]


class SplitChoice(StrEnum):
    """The choices of `cemat shards show --split`."""

    TRAIN = "train"
    VALID = "valid"
    TEST = "test"


class ExportFormat(StrEnum):
    """The choices of `cemat shards export --format`."""

    TEXT = "text"
    TSV = "tsv"
    JSONL = "jsonl"
    PARQUET = "parquet"
    FAIRSEQ = "fairseq"
    MARIAN = "marian"
    SHORTLIST = "shortlist"
    OPUSTRAINER = "opustrainer"
    WEBDATASET = "webdataset"
    ARROW = "arrow"


class SampleChoice(StrEnum):
    """The choices of `cemat shards export --sample`: what one WebDataset sample holds."""

    BLOCK = "block"
    PAIR = "pair"


@app.command()
def stats(
    shards: Folder,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Print how much text and how many links the shards hold.

    That is lines read, kept and dropped per corpus, volumes per language, and links per pair.
    """
    from cemat.cli.summary import print_summary
    from cemat.schemas.statistics import summarize
    from cemat.shards.remote import load_shards

    manifest = load_shards(shards).manifest
    if as_json:
        print(json.dumps(summarize(manifest)))
    else:
        print_summary(manifest)


@app.command()
def show(
    shards: Folder,
    count: Annotated[int, typer.Option("--count", "-n", min=1, help="Rows per corpus.")] = 2,
    split: SplitChoice = SplitChoice.TRAIN,
    pair: Annotated[
        str | None, typer.Option(help="One direction, as in en-de, or one monolingual language.")
    ] = None,
    objective: Annotated[
        str | None,
        typer.Option(help="Whose noise to show, or `none`.  [default: cemat]"),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="Chooses the rows and their noise.")] = 1,
    config: Annotated[
        list[Path] | None, typer.Option(help="A YAML file of settings, as for `cemat-train`.")
    ] = None,
) -> None:
    """Show sample rows with their subwords, links and noise."""
    from cemat.cli.show import make_noise_view, show_rows
    from cemat.shards.remote import load_shards

    opened = load_shards(shards)
    noise = make_noise_view(opened, split.value, objective, config or (), seed)
    show_rows(opened, split.value, pair, count, noise, seed)


@app.command()
def dropped(
    shards: Folder,
    reason: Annotated[
        str | None, typer.Option(help="Only this one of the ledger's reasons.")
    ] = None,
    every: Annotated[
        bool, typer.Option("--all", help="Every row, if the recipe had `keep_dropped: true`.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON Lines.")] = False,
) -> None:
    """Show a few of the dropped rows for each reason, or all."""
    from cemat.shards.remote import load_shards

    opened = load_shards(shards)
    rows = opened.dropped_rows() if every else opened.dropped_samples()
    if reason and reason not in (
        reasons := {r for c in opened.manifest.corpora for r in c.dropped}
    ):
        others = suggest(reason, reasons) if reasons else ""
        raise CematError(f"Nothing was dropped as {reason!r}. {others}")
    for row in (row for row in rows if reason in (None, row["reason"])):
        if as_json:
            print(json.dumps(row))
            continue
        scores = "".join(f", {name} {score:.3g}" for name, score in row.get("scores", {}).items())
        place = f"{row['url'] or row['file']}:{row['line']}{scores}"
        lines = f"{row['corpus']} ({row['pair']}), {row['reason']}: {place}", *row["text"]
        print(*map(printable, lines), sep="\n    ")


@app.command()
def verify(shards: Folder) -> None:
    """Check every checksum, id and link of the shards."""
    from cemat.schemas.verify import find_faults
    from cemat.shards.remote import load_shards

    opened = load_shards(shards, anew=True)
    if faults := find_faults(opened):
        print(*map(printable, faults), sep="\n")
        raise CematError(f"{len(faults)} fault(s) in {shards}. Copy or prepare the shards again.")
    rows = sum(corpus.kept for corpus in opened.manifest.corpora)
    print(f"OK: {len(opened.manifest.checksums):,} files, {rows:,} rows")


@app.command()
def export(
    shards: Folder,
    out: Annotated[Path, typer.Option(help="The folder to write into.")],
    kind: Annotated[
        ExportFormat, typer.Option("--format", help="What to write.")
    ] = ExportFormat.TEXT,
    pair: Annotated[
        list[str] | None,
        typer.Option(help="Directions, as in en-de,en-fr, or single languages.  [default: all]"),
    ] = None,
    both_directions: Annotated[
        bool, typer.Option("--both-directions", help="Write each pair in both directions.")
    ] = False,
    split: Annotated[
        list[str] | None, typer.Option(help="Any of train,valid,test.  [default: all]")
    ] = None,
    sample: Annotated[
        SampleChoice, typer.Option(help="For webdataset: what one sample holds.")
    ] = SampleChoice.BLOCK,
    switch: Annotated[
        float | None,
        typer.Option(min=0, max=1, help="Add the source with this share of its words translated."),
    ] = None,
    into: Annotated[
        str, typer.Option(help="Languages to switch into, as in fr,es.  [default: not the target]")
    ] = "",
    seed: Annotated[int, typer.Option(min=0, help="Chooses the switched words and prompts.")] = 1,
    terms: Annotated[bool, typer.Option("--terms", help="Add the linked content words.")] = False,
    chat: Annotated[bool, typer.Option("--chat", help="Add each pair as chat messages.")] = False,
    prompt: Annotated[
        list[str] | None,
        typer.Option(help="A chat's request, with {text} and any of {source}, {target}, {terms}."),
    ] = None,
    min_confidence: Annotated[
        float, typer.Option(min=0, max=1, help="Leave out the statistical links below this.")
    ] = 0,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace other files of the same names.")
    ] = False,
) -> None:
    """Write the shards and links in another tool's format."""
    from cemat.shards.exports.annotations import Annotations
    from cemat.shards.exports.chat import PLACEHOLDERS, TERMS, unknown_placeholders
    from cemat.shards.exports.export import export as export_to
    from cemat.shards.exports.export import find_writer, unlinked_pairs
    from cemat.shards.remote import load_shards
    from cemat.shards.selection import in_both_directions, select

    if sample != SampleChoice.BLOCK and kind != ExportFormat.WEBDATASET:
        raise CematError("--sample is for tars. Add --format webdataset.")
    languages = tuple(into.lower().replace(",", " ").split())
    prompts = tuple(prompt or ())
    wanted = Annotations(
        switch=switch,
        seed=seed,
        into=languages,
        terms=terms or any(TERMS in text for text in prompts),
        chat=chat or bool(prompts),
        prompts=prompts,
    )
    if wanted and kind not in (ExportFormat.JSONL, ExportFormat.PARQUET):
        raise CematError(
            "--switch, --terms, --chat and --prompt add columns. Add --format jsonl or parquet."
        )
    given = {"--both-directions": both_directions, "--min-confidence": min_confidence}
    for flag, value in given.items():
        if value and kind in (ExportFormat.WEBDATASET, ExportFormat.ARROW):
            raise CematError(f"--format {kind} copies shards whole. Leave out {flag}.")
    for word in unknown_placeholders(prompts):
        warn(f"{printable(word)} stays as it is. A prompt fills in {', '.join(PLACEHOLDERS)}.")
    opened = load_shards(shards)
    corpora = select(opened, split or (), pair or ())
    if both_directions:
        corpora = in_both_directions(corpora)
    if min_confidence:
        if not opened.manifest.settings.get("alignment", {}).get("statistical"):
            raise CematError(
                "These links have no confidences. Leave out --min-confidence, or prepare again "
                "with `alignment: {statistical: true}`."
            )
        corpora = [each._replace(least_confidence=min_confidence) for each in corpora]
    written = export_to(
        find_writer(kind, sample.value, wanted), opened, corpora, local_only(out), overwrite
    )
    if switch and not into and len(tags := opened.vocabulary.tags) < 3:
        warn(f"Pairs are switched only into a third language, or with --into {','.join(tags)}.")
    if unlinked := unlinked_pairs(corpora):
        warn(
            f"No word of {', '.join(unlinked)} is linked. If you need alignments, prepare again "
            "with `dictionaries:` or `alignment: {statistical: true}`."
        )
    log.print(f"Wrote {len(written)} {kind} files to {printable(str(out))}.")


@app.command()
def report(
    shards: Folder,
    out: Annotated[Path, typer.Option(help="The HTML file to write.")] = Path("report.html"),
    temperature: Annotated[
        float | None,
        typer.Option(min=0.1, help="For the sampling shares.  [default: cemat-train's]"),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="Chooses the sample rows.")] = 1,
) -> None:
    """Write an HTML report on the shards.

    It shows volumes, drops, lengths and links, and what needs attention.
    """
    from cemat.shards.remote import load_shards
    from cemat.shards.report.page import write_report

    path, warnings = write_report(load_shards(shards), local_only(out), temperature, seed)
    for warning in warnings:
        warn(warning)
    print(printable(str(path)))
