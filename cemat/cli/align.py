"""The `cemat align` command."""

import json
import re
import sys
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from cemat.cli.console import ReadAs, entry_keys, warn
from cemat.common.errors import CematError, require_extra
from cemat.common.threads import cores, give_freed_memory_back
from cemat.schemas.pairs import Method

if TYPE_CHECKING:
    from cemat import AlignedPair

Format = Literal["tsv", "csv", "xlsx", "jsonl", "parquet", "tmx", "xliff", "po"]
_STDIN = Path("/dev/stdin")
_EXAMPLES = 1_000
_SKIPPED = {
    "blank": "have a blank side, or are no pair",
    "overlong": "have a side of over 1,000 words",
}
_IN_JSON = "source_words", "target_words", "links", "confidences", "character_links", "score"
# The readers' remedies are for a recipe and its files. These make them fit this command.
_REWORDED = {
    r" on the corpus (['\"]).*?\1| To keep them apart, .*|(?<=command) or recipe": "",
    r"(?<=code in the )recipe|recipe(?= have ')": "command",
    r"`((?:check_content|columns|fix_mojibake|quoted|separator|unescape): .+?)`": r"--read-as '\1'",
    r"^((?:stdin|/dev/\S+):1: this is gzip)\..*": (
        r"\1, and a pipe must be plain text. Give the file's name, which ends in .gz, or put zcat "
        "in the pipe, as in <(zcat corpus.en.gz)."
    ),
}


def align(
    files: Annotated[
        list[Path],
        typer.Argument(help="A file for each side, or one with both, as in 'a ||| b'. - is stdin."),
    ],
    source: Annotated[str, typer.Option("--source", "-s", help="The first side's language.")],
    target: Annotated[str, typer.Option("--target", "-t", help="The second side's language.")],
    tokenized: Annotated[
        bool | None,
        typer.Option(
            "--tokenized/--raw",
            help="The words are what spaces part.  [default: raw, or as --aligner learned]",
        ),
    ] = None,
    method: Annotated[
        Method, typer.Option(help="How the two directions' links are combined.")
    ] = "confident",
    dictionary: Annotated[
        list[Path] | None, typer.Option(help="A word list to start from. Repeat it for more.")
    ] = None,
    save: Annotated[str | None, typer.Option(help="Save the model in this folder.")] = None,
    aligner: Annotated[
        str | None, typer.Option(help="Use this saved model, or these shards', and learn nothing.")
    ] = None,
    as_json: Annotated[
        bool,
        typer.Option("--json", help="Print words, links, confidences, characters and a score."),
    ] = False,
    scores: Annotated[
        bool, typer.Option("--scores", help="Put the pair's score and a tab before its links.")
    ] = False,
    kind: Annotated[
        Format | None, typer.Option("--format", help="The format, if no suffix names it.")
    ] = None,
    read_as: ReadAs = None,
    threads: Annotated[
        int | None, typer.Option(min=1, help="How many cores to use.  [default: all]")
    ] = None,
) -> None:
    """Link the words of sentence pairs, line for line."""
    give_freed_memory_back()
    require_extra("align")
    from cemat.dictionaries.aligner import Aligner, check_unsaved
    from cemat.dictionaries.pair_texts import Spool
    from cemat.pipeline.inputs.line_pairs import read_pairs, word_list_entries

    files, keys = [_STDIN if str(path) == "-" else path for path in files], entry_keys(read_as)
    if aligner and (dictionary or save):
        raise CematError("--aligner learns nothing, so it takes no --dictionary and no --save.")
    if files.count(_STDIN) > 1:
        raise CematError("Only one side can come from stdin. Join the two with |||.")
    if save:
        check_unsaved(save, source, target)
    with _in_own_terms():
        parts: Iterable[Iterable[tuple[str, str]]] = _as_they_come(threads or cores())
        if files != [_STDIN] or kind or keys:
            parts = [read_pairs(files, (source, target), keys, kind)]
        if aligner:
            model = Aligner.load(aligner, source, target)
        else:
            entries = [
                e for path in dictionary or () for e in word_list_entries(path, source, target)
            ]
            parts = [pairs := Spool(chain.from_iterable(parts))]
            model = Aligner.learn(
                pairs,
                source,
                target,
                tokenized=bool(tokenized),
                dictionary=entries,
                threads=threads,
            )
        if save:
            model.save(save)
        linked = partial(
            model.align,
            tokenized=tokenized,
            method=method,
            scored=as_json or scores,
            threads=threads,
        )
        results = _Printer(
            _as_json if as_json else _with_score if scores else attrgetter("pharaoh")
        )
        for part in parts:
            results.print(linked(part))
        if tokenized is None and not (model.tokenized or as_json):
            results.tell_other_words()
    results.tell_skipped()


@contextmanager
def _in_own_terms() -> Iterator[None]:
    """Reword an error that is raised inside, or else the warnings, which are printed at the end."""
    try:
        with warnings.catch_warnings(record=True) as caught:
            yield
    except CematError as error:
        raise CematError(_reworded(str(error))) from None
    for warning in caught:
        warn(_reworded(str(warning.message)))


def _reworded(message: str) -> str:
    for pattern, replacement in _REWORDED.items():
        message = re.sub(pattern, replacement, message)
    return message


class _Printer:
    """Prints results, and counts the lines that could have no links."""

    def __init__(self, line_of: Callable[["AlignedPair"], str]) -> None:
        self._line_of, self._lines = line_of, 0
        self._examples: list[AlignedPair] = []
        self._skipped, self._first = Counter[str](), dict[str, int]()

    def print(self, pairs: Iterable["AlignedPair"]) -> None:
        for pair in pairs:
            self._lines += 1
            sys.stdout.write(f"{self._line_of(pair)}\n")
            if self._lines <= _EXAMPLES:
                self._examples.append(pair)
            if not pair.pharaoh and (why := pair.skipped):
                self._skipped[why] += 1
                self._first.setdefault(why, self._lines)
        sys.stdout.flush()

    def tell_other_words(self) -> None:
        """Warn if the links cannot be read by counting what spaces part."""
        for number, pair in enumerate(self._examples, 1):
            if [*pair.source_words, *pair.target_words] != f"{pair.source} {pair.target}".split():
                warn(
                    f"The links count our words, which in line {number} are not what spaces part. "
                    "Add --tokenized to count those, --json to see ours, or --raw if you know."
                )
                return

    def tell_skipped(self) -> None:
        for why, count in self._skipped.items():
            warn(
                f"{count:,} of {self._lines:,} lines {_SKIPPED[why]}, so they have no links. "
                f"The first is line {self._first[why]}."
            )


def _with_score(pair: "AlignedPair") -> str:
    return f"{pair.score:.4f}\t{pair.pharaoh}"


def _as_json(pair: "AlignedPair") -> str:
    return json.dumps({name: getattr(pair, name) for name in _IN_JSON}, ensure_ascii=False)


def _as_they_come(threads: int) -> Iterator[Iterable[tuple[str, str]]]:
    """Yield stdin's pairs in runs, each of which ends where the writer pauses."""
    from cemat.common.lines import refuse_undecodable
    from cemat.common.streaming import stream_chunks
    from cemat.pipeline.inputs.line_pairs import split_at_bars

    first = 1
    for lines in stream_chunks(sys.stdin.buffer, "stdin", scale=8 * threads):
        yield split_at_bars(refuse_undecodable(lines, "stdin", first), "stdin", first)
        first += len(lines)
