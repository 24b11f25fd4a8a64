"""`cemat translate` and `cemat evaluate`."""

import json
import sys
import warnings
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

import cemat
from cemat.cli.console import warn
from cemat.schemas.errors import CematError, require_extra

Run = Annotated[Path, typer.Argument(help="A run's folder, or the `model` folder in it.")]
Source = Annotated[str, typer.Option("--source", "-s", help="The language of the input.")]
Target = Annotated[str, typer.Option("--target", "-t", help="The language to translate into.")]
Beam = Annotated[int, typer.Option(min=1, help="Hypotheses per sentence; 1 is greedy.")]
BatchSize = Annotated[int, typer.Option(min=1, help="Sentences decoded together.")]
Penalty = Annotated[float, typer.Option(min=0, max=5, help="Higher favours longer translations.")]
Device = Annotated[str | None, typer.Option(help="cpu, cuda or cuda:N.  [default: cuda if any]")]

# Lines read at a time: enough for like lengths to find each other.
_CHUNK_LINES = 2_000


def _load(run: Path, device: str | None) -> "cemat.Translator":
    require_extra("translate")
    from cemat.trainer.device import tune_process

    tune_process()
    return cemat.Translator(run, device=device)


def _translate_lines(
    translator: "cemat.Translator",
    lines: Iterable[str],
    direction: tuple[str, str],
    search: tuple[int, int, float],
    chunk_lines: int = _CHUNK_LINES,
) -> Iterator[list[str]]:
    beam, batch_size, penalty = search
    translator.translate([], *direction)  # Refuses a wrong direction before waiting for input.
    lines = iter(lines)
    while chunk := list(islice(lines, chunk_lines)):
        with warnings.catch_warnings(record=True) as caught:
            translations = translator.translate(
                chunk, *direction, beam=beam, batch_size=batch_size, length_penalty=penalty
            )
        for warning in caught:
            warn(str(warning.message))
        yield translations


def translate(
    run: Run,
    source: Source,
    target: Target,
    beam: Beam = 5,
    batch_size: BatchSize = 64,
    length_penalty: Penalty = 1.0,
    device: Device = None,
) -> None:
    """Translate raw UTF-8 text from stdin to stdout, line for line."""
    from cemat.schemas.lines import decode_lines, refuse_undecodable

    translator = _load(run, device)
    chunk_lines = 1 if sys.stdin.isatty() else _CHUNK_LINES
    lines = refuse_undecodable(decode_lines(sys.stdin.buffer, "stdin"), "stdin")
    search = beam, batch_size, length_penalty
    for chunk in _translate_lines(translator, lines, (source, target), search, chunk_lines):
        print(*chunk, sep="\n", flush=True)


def evaluate(
    run: Run,
    source: Source,
    target: Target,
    input_file: Annotated[Path, typer.Option("--input", help="Raw source text, one per line.")],
    reference: Annotated[Path, typer.Option(help="Its raw reference translation.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    output: Annotated[Path | None, typer.Option(help="Also write the translations here.")] = None,
    beam: Beam = 5,
    batch_size: BatchSize = 64,
    length_penalty: Penalty = 1.0,
    device: Device = None,
) -> None:
    """Translate a file and score it with sacreBLEU: cased, detokenized BLEU and chrF."""
    from cemat.schemas.lines import read_lines, without_final_blanks

    lines, references = (without_final_blanks(read_lines(p)) for p in (input_file, reference))
    if len(lines) != len(references) or not lines:
        raise CematError(
            f"{input_file} has {len(lines):,} lines and {reference} has {len(references):,}. "
            "Give one reference line for each line of input."
        )
    if output and output.exists() and any(map(output.samefile, (input_file, reference))):
        raise CematError(f"--output would overwrite {output}. Choose another file.")
    translator = _load(run, device)
    from cemat.pipeline.text.languages import canonical_code
    from cemat.scoring import score

    chunks = _translate_lines(
        translator, lines, (source, target), (beam, batch_size, length_penalty)
    )
    hypotheses = [line for chunk in chunks for line in chunk]
    if output:
        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_text("".join(f"{line}\n" for line in hypotheses), "utf-8")
    scores = score(hypotheses, references, canonical_code(target))
    if as_json:
        print(json.dumps(scores))
    else:
        print(f"BLEU {scores['bleu']:5.1f}  {scores['bleu_signature']}")
        print(f"chrF {scores['chrf']:5.1f}  {scores['chrf_signature']}")
