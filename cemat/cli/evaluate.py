"""The `cemat evaluate` command, which scores a model on a test set."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import cemat
from cemat.cli.console import ReadAs, entry_keys, local_only, shown_warnings
from cemat.cli.decoding import (
    Device,
    Flags,
    Model,
    SourceLanguage,
    TargetLanguage,
    load_translator,
    translate_chunks,
    with_search,
)
from cemat.common.errors import CematError, require_extra
from cemat.common.files import explaining_full_disk

if TYPE_CHECKING:
    from cemat.translation.translator import Candidate


@with_search
def evaluate(
    search: Flags,
    run: Model,
    source: SourceLanguage,
    target: TargetLanguage,
    input_file: Annotated[
        Path, typer.Option("--input", help="The source text, in any input format.")
    ],
    reference: Annotated[
        Path | None, typer.Option(help="Its reference translation.  [default: the one in --input]")
    ] = None,
    read_as: ReadAs = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    output: Annotated[Path | None, typer.Option(help="Also write the translations here.")] = None,
    against: Annotated[
        str | None, typer.Option(help="Another model, to compare with by a paired bootstrap test.")
    ] = None,
    device: Device = None,
) -> None:
    """Score a model on a test set.

    The scores are BLEU and chrF, and within one language also ROUGE and perplexity.
    """
    from cemat.translation.test_sets import read_test_set

    paths = input_file, reference or input_file
    if (
        output
        and local_only(output).exists()
        and any(p.exists() and output.samefile(p) for p in paths)
    ):
        raise CematError(f"--output would overwrite {output}. Choose another file.")
    with shown_warnings():
        lines, references = read_test_set(paths, (source, target), entry_keys(read_as))
    translator = load_translator(run, device, source, target, search)
    other = against and load_translator(against, device, source, target, search)
    from cemat.pipeline.text.languages import canonical_code
    from cemat.translation import scoring
    from cemat.translation.streaming import chunks

    def best(model: "cemat.Translator") -> list["Candidate"]:
        found = translate_chunks(model, chunks(lines), source, target, search)
        return [line[0] for chunk in found for line in chunk]

    language = canonical_code(target)
    if is_paired := len(set(translator.direction(source, target))) == 1:
        require_extra("rouge")
    texts, _, words = zip(*best(translator), strict=True)
    if output:
        output.parent.mkdir(parents=True, exist_ok=True)
        with explaining_full_disk(output):
            output.write_text("".join(f"{line}\n" for line in texts), "utf-8")
    scores = scoring.score(texts, references, language)
    scores |= scoring.tokenized_bleu(words, translator.tokenize(references, target))
    if is_paired:
        scores |= scoring.rouge(texts, references, language)
    if is_paired and translator.is_autoregressive:
        with shown_warnings():
            scores["perplexity"] = translator.perplexity(lines, references, source, target)
    if other:
        theirs = [each.text for each in best(other)]
        scores["against"] = scoring.paired_bootstrap(texts, theirs, references, language)
    print(json.dumps(scores) if as_json else "\n".join(_describe(scores)))


def _describe(scores: dict[str, Any]) -> Iterator[str]:
    names = {"bleu": "BLEU", "chrf": "chrF"}
    for key, name in names.items():
        yield f"{name} {scores[key]:5.1f}  {scores[f'{key}_signature']}"
    yield f"Tokenized BLEU {scores['tokenized_bleu']:.1f}  (the paper's kind: not comparable)"
    if "rouge1" in scores:
        yield "  ".join(f"ROUGE-{kind} {scores[f'rouge{kind}']:.1f}" for kind in "12L")
    if "perplexity" in scores:
        yield f"Perplexity {scores['perplexity']:.1f} per subword"
    for key, test in scores.get("against", {}).items():
        yield (
            f"{names[key]} {scores[key]:.1f} ± {test['interval']:.1f} against {test['other']:.1f} "
            f"± {test['other_interval']:.1f}: {test['difference']:+.1f}, p = {test['p_value']:.3f}"
        )
