"""The tables that close `cemat prepare` and that `cemat shards stats` prints."""

import math
from typing import TYPE_CHECKING

from rich import box, filesize
from rich.table import Column, Table

from cemat.cli.console import results, warn
from cemat.common.terminal import printable
from cemat.schemas.manifest import Manifest
from cemat.schemas.statistics import summarize

if TYPE_CHECKING:
    from cemat.pipeline.preflight import JobEstimate


def _table(*headers: str, numbers: range) -> Table:
    columns = (
        Column(header, justify="right" if i in numbers else "left", overflow="fold")
        for i, header in enumerate(headers)
    )
    return Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)


def print_summary(manifest: Manifest) -> None:
    """Print a manifest's tables of corpora, languages and pairs, its licences and warnings."""
    summary = summarize(manifest)
    corpora = _table("corpus", "split", "pair", "read", "kept", "dropped", numbers=range(3, 5))
    for row in summary["corpora"]:
        dropped = ", ".join(f"{reason} {count:,}" for reason, count in row["dropped"].items())
        counts = f"{row['read']:,}", f"{row['kept']:,}", dropped or "-"
        corpora.add_row(printable(row["name"]), row["split"], row["pair"], *counts)
    headers = "language", "sentences", "words", "subwords/word", "unknown", "linked words"
    languages = _table(*headers, numbers=range(1, 6))
    for language, row in summary["languages"].items():
        languages.add_row(
            language,
            f"{row['sentences']:,}",
            f"{row['words']:,}",
            f"{row['subwords'] / max(row['words'], 1):.2f}",
            f"{row['unknown'] / max(row['subwords'], 1):.2%}",
            f"{row['linked_words'] / row['parallel_words']:.1%}" if row["parallel_words"] else "-",
        )
    results.print(corpora, languages)
    pairs = _table("pair", "dictionary entries", "linked words", "links", numbers=range(1, 3))
    for pair, row in summary["pairs"].items():
        links = ", ".join(f"{origin} {count:,}" for origin, count in row["links"].items())
        entries = sum(row["entries"].values())
        pairs.add_row(
            pair, f"{entries:,}" if entries else "-", f"{row['coverage']:.1%}", links or "-"
        )
    if pairs.rows:
        results.print(pairs)
    for licence, names in summary["licences"].items():
        results.print(printable(f"Licence of {', '.join(names)}: {licence}"), soft_wrap=True)
    for warning in manifest.warnings:
        warn(warning)


def print_estimate(estimate: "JobEstimate") -> None:
    """Print what `cemat prepare --check` found: the inputs' sizes, and the job's time and disk."""
    table = _table("corpus", "languages", "files", "size", "rows", "text", numbers=range(2, 6))
    for entry in estimate.entries:
        sizes = filesize.decimal(entry.size), f"{entry.rows:,}", filesize.decimal(entry.text)
        table.add_row(printable(entry.name), ", ".join(entry.pairs), f"{entry.files:,}", *sizes)
    results.print(table)
    for warning in estimate.warnings:
        warn(warning)
    minutes = math.ceil(estimate.core_seconds / 60)
    time = f"{minutes / 60:,.1f} core-hours" if minutes >= 60 else f"{minutes} core-minute(s)"
    results.print(
        f"Ready. Judging by the start of a few files, the job takes up to about {time}, "
        f"{filesize.decimal(estimate.shards)} for shards and {filesize.decimal(estimate.work)} "
        "for its work folder.",
        soft_wrap=True,
    )
