"""The `cemat translate` command, which translates stdin to stdout."""

import sys
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import count
from typing import Annotated

import typer

from cemat.cli.console import warn
from cemat.cli.decoding import (
    Device,
    Flags,
    Model,
    checked_direction,
    open_translator,
    translate_chunks,
    with_search,
)
from cemat.common.errors import CematError
from cemat.translation.losses import LineWarning

_IMPLIED = "  [default: the only one that the model offers]"


@with_search
def translate(
    search: Flags,
    run: Model,
    source: Annotated[
        str | None, typer.Option("--source", "-s", help=f"The language of the input.{_IMPLIED}")
    ] = None,
    target: Annotated[
        str | None,
        typer.Option("--target", "-t", help=f"The language to translate into.{_IMPLIED}"),
    ] = None,
    n_best: Annotated[
        int | None,
        typer.Option(min=1, help="Print up to so many of: line number, score, translation."),
    ] = None,
    scores: Annotated[
        bool, typer.Option("--scores", help="Put a score and a tab before each translation.")
    ] = False,
    device: Device = None,
) -> None:
    """Translate raw text from stdin to stdout, line for line."""
    from cemat.common.lines import SAVE_AS_UTF8
    from cemat.common.streaming import stream_chunks

    search |= {"n_best": n_best or 1}
    translator, numbers = open_translator(run, device, search), count(1)
    source, target = checked_direction(translator, source, target, search)
    from cemat.translation.code_blocks import CodeBlocks
    from cemat.translation.lines import Candidate

    layout = "{0}\t{1:.4f}\t{2}" if n_best else "{1:.4f}\t{2}" if scores else "{2}"
    unread: list[int] = []
    chunks = _blanking_unread(stream_chunks(sys.stdin.buffer, "stdin"), unread)
    blocks, code = CodeBlocks(), deque[str | None]()

    def without_code(chunk: list[str]) -> list[str]:
        is_code = [not search["raw"] and source != target and blocks(line) for line in chunk]
        code.extend(line if own else None for line, own in zip(chunk, is_code, strict=True))
        return ["" if own else line for line, own in zip(chunk, is_code, strict=True)]

    for found in translate_chunks(translator, map(without_code, chunks), source, target, search):
        chunk = [
            own if (line := code.popleft()) is None else [Candidate(line, 0, [])] for own in found
        ]
        numbered = zip(chunk, numbers, strict=False)
        lines = (layout.format(n, each.score, each.text) for line, n in numbered for each in line)
        print(*lines, sep="\n", flush=True)
        while blocks.closed:
            first, last = blocks.closed.pop(0)
            warn(f"Lines {first} to {last}: this block is copied, and not translated.")
    if blocks.opened_at:
        warn(f"Line {blocks.opened_at}: this block of code never ends, so all after it was copied.")
    if unread:
        raise CematError(
            f"{len(unread):,} line(s) were not UTF-8, from stdin:{unread[0]} on. {SAVE_AS_UTF8}"
        )


def _blanking_unread(chunks: Iterable[list[str]], unread: list[int]) -> Iterator[list[str]]:
    """Yield the chunks with each line that is not UTF-8 blank, and its number added to `unread`."""
    from cemat.common.lines import UNDECODABLE

    before = 0
    for chunk in chunks:
        if own := [n for n, line in enumerate(chunk, before + 1) if UNDECODABLE in line]:
            warn(str(LineWarning("this is not UTF-8, and gives an empty line.", own)))
        unread += own
        before += len(chunk)
        yield ["" if UNDECODABLE in line else line for line in chunk]
