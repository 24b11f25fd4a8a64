"""The `cemat evaluate` command, which scores a model or a file of translations on a test set."""

import json
from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from cemat.cli.console import ReadAs, entry_keys, local_only, shown_warnings, warn
from cemat.cli.decoding import (
    Device,
    Flags,
    TargetLanguage,
    changed_flags,
    load_translator,
    translate_chunks,
    with_search,
)
from cemat.common.errors import CematError, require_extra
from cemat.common.files import explaining_full_disk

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
        list[Path] | None,
        typer.Option(
            help="Its reference translation; may be repeated.  [default: that in --input]"
        ),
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
    files = [
        s for s in systems if Path(s).is_file() or Path(s).is_fifo() or Path(s) == translations
    ]
    _check_inputs([s for s in systems if s not in files], source, input_file, search)
    first, others = (reference[0], reference[1:]) if reference else (None, [])
    _refuse_overwriting(output, input_file, first, *others, search["glossary"], *map(Path, files))
    direction, keys = (source or "", target), entry_keys(read_as)
    with shown_warnings():
        lines, right = read_references(input_file, first, source, target, keys)
        references = [right, *(read_translations(p, target, len(right), keys) for p in others)]
        texts = {file: read_translations(Path(file), target, len(right), {}) for file in files}
    models = {s: load_translator(s, device, *direction, search) for s in systems if s not in files}
    require_extra("scoring")
    from cemat.common.streaming import chunks
    from cemat.translation.evaluation import Evaluation

    own = models.get(systems[0])
    if is_paired := len(set(own.direction(*direction) if own else direction)) == 1:
        require_extra("rouge")
    said = {}
    for name, model in models.items():
        found = translate_chunks(model, chunks(lines), *direction, search)
        said[name] = [line[0] for chunk in found for line in chunk]
        texts[name] = [best.text for best in said[name]]
    if output:
        output.parent.mkdir(parents=True, exist_ok=True)
        with explaining_full_disk(output):
            output.write_text("".join(f"{line}\n" for line in texts[systems[0]]), "utf-8")
    evaluation = Evaluation(lines, references, direction, is_paired, tokenize)
    with shown_warnings():
        scores = evaluation.scores(texts[systems[0]], texts.get(against or ""))
        scores |= evaluation.model_scores(own, said[systems[0]]) if own else {}
    for message in scores["warnings"]:
        warn(message)
    print(json.dumps(scores) if as_json else "\n".join(_describe(scores)))


def _check_inputs(models: list[str], source: str | None, text: Path | None, search: Flags) -> None:
    """Refuse a model without a source to translate, and flags that would be ignored."""
    if models and not (source and text):
        raise CematError(f"{models[0]} is not a file. A model needs --source and --input.")
    if text and not source:
        raise CematError("Give the language of --input with --source.")
    if not models and (changed := changed_flags(search)):
        raise CematError(f"{changed[0]} is for a model, and nothing is translated. Leave it out.")


def _refuse_overwriting(output: Path | None, *inputs: Path | None) -> None:
    given = (path for path in inputs if path and path.exists())
    if output and local_only(output).exists() and any(map(output.samefile, given)):
        raise CematError(f"--output would overwrite {output}. Choose another file.")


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
