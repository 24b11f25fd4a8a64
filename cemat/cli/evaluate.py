"""The `cemat evaluate` command, which scores a model or a file of translations on a test set."""

import json
from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import cemat
from cemat.cli.console import ReadAs, entry_keys, local_only, shown_warnings, warn
from cemat.cli.decoding import (
    Device,
    Flags,
    TargetLanguage,
    load_translator,
    translate_chunks,
    with_search,
)
from cemat.common.errors import CematError, require_extra
from cemat.common.files import explaining_full_disk

if TYPE_CHECKING:
    from cemat.translation.translator import Candidate

_NAMES = {"bleu": "BLEU", "chrf": "chrF", "chrf++": "chrF++"}


class BleuTokenizer(StrEnum):
    """The choices of `--tokenize`: those of sacreBLEU's that download nothing."""

    MTEVAL = "13a"
    INTL = "intl"
    CHAR = "char"
    ZH = "zh"
    JA_MECAB = "ja-mecab"
    KO_MECAB = "ko-mecab"
    NONE = "none"


@with_search
def evaluate(
    search: Flags,
    target: TargetLanguage,
    run: Annotated[
        str | None,
        typer.Argument(help="A model, as for `cemat translate`, or a file of translations."),
    ] = None,
    source: Annotated[
        str | None, typer.Option("--source", "-s", help="The language of the input.")
    ] = None,
    input_file: Annotated[
        Path | None, typer.Option("--input", help="The source text, in any input format.")
    ] = None,
    reference: Annotated[
        Path | None, typer.Option(help="Its reference translation.  [default: the one in --input]")
    ] = None,
    translations: Annotated[
        Path | None, typer.Option(help="Score this file's lines, in place of a model's.")
    ] = None,
    read_as: ReadAs = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    output: Annotated[Path | None, typer.Option(help="Also write the translations here.")] = None,
    against: Annotated[
        str | None,
        typer.Option(help="Another model or file, to compare with by a paired bootstrap test."),
    ] = None,
    tokenize: Annotated[
        BleuTokenizer | None, typer.Option(help="BLEU's tokenizer.  [default: the language's]")
    ] = None,
    device: Device = None,
) -> None:
    """Score a model, or a file of translations, on a test set.

    The scores are BLEU, chrF and chrF++, and within one language also ROUGE and perplexity.
    """
    from cemat.translation.test_sets import read_references, read_translations

    if bool(run) == bool(translations):
        raise CematError("Give either a model, or a file with --translations.")
    systems = [system for system in (run or str(translations), against) if system]
    is_file = [Path(system).is_file() or Path(system).is_fifo() for system in systems]
    is_file[0] |= bool(translations)
    if not all(is_file) and not (source and input_file):
        raise CematError(
            f"{systems[is_file.index(False)]} is not a file. A model needs --source and --input."
        )
    given = [
        path for path in (input_file, reference, *map(Path, systems)) if path and path.exists()
    ]
    if output and local_only(output).exists() and any(map(output.samefile, given)):
        raise CematError(f"--output would overwrite {output}. Choose another file.")
    with shown_warnings():
        lines, references = read_references(
            input_file, reference, source, target, entry_keys(read_as)
        )
    direction = source or "", target
    models = [
        None if file else load_translator(system, device, *direction, search)
        for system, file in zip(systems, is_file, strict=True)
    ]
    require_extra("scoring")
    from cemat.pipeline.text.languages import canonical_code
    from cemat.translation import scoring
    from cemat.translation.score_warnings import score_warnings
    from cemat.translation.streaming import chunks
    from cemat.translation.translator import Candidate

    def best(system: str, model: "cemat.Translator | None") -> list["Candidate"]:
        if model:
            found = translate_chunks(model, chunks(lines), *direction, search)
            return [line[0] for chunk in found for line in chunk]
        with shown_warnings():
            texts = read_translations(Path(system), target, len(references))
        return [Candidate(text, 0, []) for text in texts]

    language, translator = canonical_code(target), models[0]
    is_paired = len(set(translator.direction(*direction))) == 1 if translator else source == target
    if is_paired:
        require_extra("rouge")
    with shown_warnings():
        bleu = scoring.bleu_metric(language, references, tokenize, warns=True)
    texts, _, words = zip(*best(systems[0], translator), strict=True)
    if output:
        output.parent.mkdir(parents=True, exist_ok=True)
        with explaining_full_disk(output):
            output.write_text("".join(f"{line}\n" for line in texts), "utf-8")
    scores = scoring.score(texts, references, language, tokenize)
    if translator:
        scores |= scoring.tokenized_bleu(words, translator.tokenize(references, target))
    if is_paired:
        scores |= scoring.rouge(texts, references, language)
    if is_paired and translator and translator.is_autoregressive:
        with shown_warnings():
            scores["perplexity"] = translator.perplexity(lines, references, *direction)
    scores["warnings"] = list(score_warnings(texts, references, lines, bleu))
    if against:
        theirs = [each.text for each in best(against, models[1])]
        scores["against"] = scoring.paired_bootstrap(texts, theirs, references, language, tokenize)
        found = score_warnings(theirs, references, lines, bleu)
        scores["warnings"] += [f"--against: {m}" for m in found if m not in scores["warnings"]]
    for message in scores["warnings"]:
        warn(message)
    print(json.dumps(scores) if as_json else "\n".join(_describe(scores)))


def _describe(scores: dict[str, Any]) -> Iterator[str]:
    for key, name in _NAMES.items():
        yield f"{name} {scores[key]:5.1f}  {scores[f'{key}_signature']}"
    if "tokenized_bleu" in scores:
        yield f"Tokenized BLEU {scores['tokenized_bleu']:.1f}  (the paper's kind: not comparable)"
    if "rouge1" in scores:
        yield "  ".join(f"ROUGE-{kind} {scores[f'rouge{kind}']:.1f}" for kind in "12L")
    if "perplexity" in scores:
        yield f"Perplexity {scores['perplexity']:.1f} per subword"
    for key, test in scores.get("against", {}).items():
        yield (
            f"{_NAMES[key]} {scores[key]:.1f} ± {test['interval']:.1f} against {test['other']:.1f} "
            f"± {test['other_interval']:.1f}: {test['difference']:+.1f}, p = {test['p_value']:.3f}"
        )
