"""The `cemat pair` command."""

import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from cemat.cli.console import entry_keys, local_only, results, shown_warnings, warn
from cemat.common.errors import CematError, require_extra
from cemat.common.files import atomic
from cemat.common.terminal import printable

if TYPE_CHECKING:
    from cemat.pipeline.inputs.documents.pairs import MatchedDocuments
    from cemat.schemas.documents import DocumentRecord


def pair(
    source_path: Annotated[
        str,
        typer.Argument(metavar="SOURCE", help="A document, a folder, or a glob in quotes."),
    ],
    target_path: Annotated[str, typer.Argument(metavar="TARGET", help="Their translations.")],
    source: Annotated[str, typer.Option("--source", "-s", help="The first side's language.")],
    target: Annotated[str, typer.Option("--target", "-t", help="The second side's language.")],
    out: Annotated[Path, typer.Option(help="The file of pairs to write, in JSON Lines.")],
    presplit: Annotated[bool, typer.Option("--presplit", help="Each line is a sentence.")] = False,
    match: Annotated[
        Literal["name", "content"], typer.Option(help="How documents find their partners.")
    ] = "name",
    aligner: Annotated[
        str | None, typer.Option(help="Start from a saved word aligner, or that of shards.")
    ] = None,
    dictionary: Annotated[
        list[Path] | None, typer.Option(help="A word list to start from. Repeat it for more.")
    ] = None,
    min_score: Annotated[
        float | None,
        typer.Option(min=0, max=1, help="Keep pairs that are this likely right.  [default: 0.97]"),
    ] = None,
    read_as: Annotated[
        str | None, typer.Option(help="A recipe's keys, as in 'encoding: cp1252'.")
    ] = None,
) -> None:
    """Find the sentence pairs in translated documents."""
    require_extra("align")
    from cemat.common.settings import parse
    from cemat.pipeline.inputs.documents.entry import DocumentsEntry
    from cemat.pipeline.inputs.documents.folders import DocumentFiles, knowledge_from
    from cemat.pipeline.inputs.documents.pairs import document_warnings, no_pairs_error

    if source == target:
        raise CematError("-s and -t name one language. Give that of each side.")
    keys: dict[str, object] = {"name": "documents", "match": match, "presplit": presplit}
    keys["documents"] = {source: source_path, target: target_path}
    keys |= {} if min_score is None else {"min_score": min_score}
    entry = parse(DocumentsEntry, keys | entry_keys(read_as), "cemat pair")
    _check_out(local_only(out))
    with shown_warnings():
        knowledge = knowledge_from(aligner, dictionary or (), entry.codes)
        files = DocumentFiles(entry)
    matches = list(files.matches(knowledge))
    _show(records := files.records(matches), 1 if entry.codes[0] < entry.codes[1] else -1)
    if not any(record.pairs for record in records):
        raise no_pairs_error(records, entry.pairing, "--match content", "--min-score")
    labels = dict(zip(entry.codes, (source, target), strict=True))
    with atomic(out) as path, path.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(_lines(matches, labels, entry.min_score))
    for message in document_warnings(records):
        warn(message)
    kept, found = sum(len(r.pairs) for r in records), sum(len(m.pairs) for m in matches)
    told = f"{kept:,} pairs are in {out}. {found - kept:,} more scored under {entry.min_score:g}."
    results.print(printable(told), soft_wrap=True)


def _check_out(out: Path) -> None:
    """Refuse to replace anything but an earlier file of pairs."""
    if out.suffix.lower() != ".jsonl" or out.is_dir():
        raise CematError(f"{out}: --out takes a file whose name ends in .jsonl.")
    if out.is_file():
        with out.open("rb") as file:
            if (first := file.readline(2**20)) and b'"src_sentences"' not in first:
                raise CematError(f"{out} exists, and is not from `cemat pair`. Choose another.")


def _lines(
    matches: Iterable["MatchedDocuments"], labels: dict[str, str], min_score: float
) -> Iterator[str]:
    """Yield each kept pair as JSON. `labels` has what -s and -t call their languages."""
    for languages, documents, pairs in matches:
        source, target = order = [languages.index(code) for code in labels]
        paths = {"src_document": documents[source].path, "tgt_document": documents[target].path}
        for texts, numbers, score in pairs:
            if score >= min_score:
                row = {labels[languages[side]]: texts[side] for side in order}
                places = {"src_sentences": numbers[source], "tgt_sentences": numbers[target]}
                yield json.dumps(row | {"score": score} | paths | places, ensure_ascii=False) + "\n"


def _show(records: Sequence["DocumentRecord"], step: int) -> None:
    """Print each document's yield, the lowest last. `step` puts the source's first."""
    lines = [f"{'yield':>6} {'pairs':>7}  documents (sentences)"]
    for record in sorted(records, key=lambda record: (bool(record.fault), -record.share)):
        sizes = zip(record.paths[::step], record.sentences[::step], strict=True)
        names = printable("  ".join(f"{path} ({count:,})" for path, count in sizes))
        gained = f"{record.share:6.0%} {len(record.pairs):7,}"
        lines.append(f"{record.fault or gained:>14}  {names}")
    print("\n".join(lines))
