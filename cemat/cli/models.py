"""The commands that make one model of another: `import`, `extend`, `average` and `export`."""

from contextlib import ExitStack
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from cemat.cli.console import ReadAs, entry_keys, log, shown_warnings, warn
from cemat.common.errors import CematError, require_extra
from cemat.common.terminal import printable

Run = Annotated[str, typer.Argument(help="A run or a model: its folder or its URL.")]
OutFolder = Annotated[str, typer.Option(help="The new folder, or its URL in a bucket.")]
KyteaModel = Annotated[Path | None, typer.Option(help="An unpacked KyTea model, for Japanese.")]


class ModelFormat(StrEnum):
    """The choices of `cemat export --format`."""

    CTRANSLATE2 = "ctranslate2"
    HUGGINGFACE = "huggingface"


class Quantization(StrEnum):
    """The choices of `cemat export --quantization`."""

    FLOAT32 = "float32"
    FLOAT16 = "float16"
    INT8 = "int8"


def import_model(
    model: Annotated[
        str,
        typer.Argument(
            help="NLLB-200 or M2M-100, by its name on the Hugging Face hub or its folder. "
            "Or CeMAT's `.pt` file, which fairseq wrote."
        ),
    ],
    out: OutFolder,
    languages: Annotated[
        str | None,
        typer.Option(help="Those to keep, as in en,de. For CeMAT, all of its tags in order."),
    ] = None,
    trim: Annotated[
        list[Path] | None,
        typer.Option(help="Keep only the pieces that this text needs. Repeat it for each file."),
    ] = None,
    vocabulary: Annotated[
        Path | None,
        typer.Option("--vocabulary", help="CeMAT's dict.txt, or vocab.bpe.32000."),
    ] = None,
    codes: Annotated[Path | None, typer.Option(help="CeMAT's BPE codes.")] = None,
    kytea_model: KyteaModel = None,
) -> None:
    """Import NLLB-200, M2M-100 or CeMAT's own weights.

    No code in their files is run.
    """
    require_extra("translate")
    named = (languages or "").replace(",", " ").split()
    if not (vocabulary or codes or kytea_model or Path(model).is_file()):
        _import_m2m(model, named, trim, out)
    elif trim:
        raise CematError("--trim is for NLLB-200 and M2M-100, given by a name or a folder.")
    elif vocabulary and codes:
        _import_cemat(Path(model), vocabulary, codes, named, kytea_model, out)
    else:
        raise CematError(
            "A fairseq checkpoint needs both --vocabulary and --codes. For a Hugging Face model, "
            "give its folder alone."
        )


def _import_m2m(name: str, languages: list[str], trim: list[Path] | None, out: str) -> None:
    require_extra("huggingface")
    from cemat.models.destination import new_model
    from cemat.models.m2m import import_m2m
    from cemat.pipeline.inputs.files import read_languages

    corpus = (line for path in trim for line in read_languages(path, languages)) if trim else None
    with new_model(out) as folder, shown_warnings():
        card, vocabulary = import_m2m(name, languages, corpus, folder)
    if trim and not languages:
        warn("Every tag was kept, but it now writes well only the languages of --trim.")
    log.print(
        f"Wrote {printable(out)}: {card.model.encoder_layers} + {card.model.decoder_layers} layers "
        f"of width {card.model.width}, {len(vocabulary):,} ids, {len(vocabulary.tags)} languages. "
        "Give it to `cemat translate`, or to `reuse:` in a recipe and then to --init."
    )


def _import_cemat(
    checkpoint: Path,
    vocabulary: Path,
    codes: Path,
    languages: list[str],
    kytea_model: Path | None,
    out: str,
) -> None:
    from cemat.models.destination import new_model
    from cemat.models.official import import_checkpoint, share_of_merges_known
    from cemat.text.languages import PC32_LANGUAGES, canonical_code

    tags = list(dict.fromkeys(map(canonical_code, languages or PC32_LANGUAGES)))
    with new_model(out) as folder:
        shape = import_checkpoint(checkpoint, vocabulary, codes, tags, kytea_model, folder).model
        share = share_of_merges_known(folder)
    if share < 0.5:
        warn(f"--vocabulary has only {share:.0%} of what --codes make. Are they of one model?")
    if "ja" in tags and not kytea_model:
        warn(
            "Without --kytea-model, a recipe with raw Japanese must name a model in `tokenizers:`."
        )
    log.print(
        f"Wrote {printable(out)}: {shape.encoder_layers} + {shape.decoder_layers} layers of "
        f"width {shape.width}, {len(tags)} languages. Give it to `reuse:` in a recipe, then --init."
    )


def extend(
    run: Run,
    language: Annotated[str, typer.Option("--language", "-l", help="The language to add.")],
    text: Annotated[list[Path], typer.Option(help="Text in it, in any input format. Repeatable.")],
    out: Annotated[
        str | None, typer.Option(help="The new model folder. Without it, only report.")
    ] = None,
    merges: Annotated[int, typer.Option(min=0, help="The most merges to add.")] = 2_000,
    tokenizer: Annotated[
        str | None,
        typer.Option(help="icu, moses, moses_unescaped, jieba, kytea, fugashi or spaces."),
    ] = None,
    kytea_model: KyteaModel = None,
    like: Annotated[
        str | None, typer.Option(help="A related language, as whose tag the new one starts.")
    ] = None,
    keep_apart: Annotated[
        bool, typer.Option("--keep-apart", help="Give a variant, such as sr-Latn, its own tag.")
    ] = False,
    read_as: ReadAs = None,
) -> None:
    """Add a language to a model.

    This reports the language's unknown rate, and adds its tag, characters and merges.
    """
    require_extra("translate")
    from cemat.common.files import new_folder
    from cemat.models import extension
    from cemat.models.destination import new_model
    from cemat.models.inventory import load_inventory
    from cemat.pipeline.inputs.files import read_text
    from cemat.text.variants import folding_warning, name_in_job, variant_name
    from cemat.trainer.run.model_folder import ModelFolder
    from cemat.translation.remote import local_model

    with local_model(run) as model, ExitStack() as stack:
        start = ModelFolder.open(model)
        tags = start.vocabulary.tags
        code = variant_name(language) if keep_apart else name_in_job(language, tags)
        if code in tags and folding_warning([language, code], ""):
            warn(f"{language} shares the model's tag for {code}. --keep-apart gives it its own.")
        related = extension.related_tag(start, like) if like else None
        settings = extension.choose_tokenizer(start, code, tokenizer, kytea_model)
        folder = (
            stack.enter_context(new_folder(stack.enter_context(new_model(out)))) if out else None
        )
        old = load_inventory(start.path)
        lines = (line for path in text for line in read_text(path, language, entry_keys(read_as)))
        with shown_warnings():
            words = extension.count_words(lines, code, settings, old)
        print(f"Before: {extension.describe_coverage(words, old)}", flush=True)
        if folder is None:
            return
        new = old.extended(words, code, merges)
        extension.save_extended(start, old, new, {code: settings}, related, folder)
    print(f"After:  {extension.describe_coverage(words, new)}")
    symbols = len(new.vocabulary) - len(old.vocabulary)
    learned = new.merges - old.merges
    if not old.learns:
        warn("This kind of Hugging Face tokenizer keeps its pieces, so only the tag was added.")
    elif merges and not learned:
        warn(
            "No merge was added: only those with a new character leave old text as it was cut. "
            "If this model was extended to the script before, extend the one that it came from."
        )
    log.print(
        f"Wrote {printable(str(out))}, with {symbols:,} more ids and {learned:,} more merges. "
        "Give it to `reuse:` in a recipe, then to --init."
    )


def export(
    run: Run,
    kind: Annotated[ModelFormat, typer.Option("--format", help="The runtime to write for.")],
    out: OutFolder,
    quantization: Annotated[
        Quantization, typer.Option(help="For ctranslate2: the type of the weights.")
    ] = Quantization.FLOAT32,
    check: Annotated[
        Path | None,
        typer.Option(
            help="Source sentences of the model's first direction, to check it on.  "
            "[default: random ids]"
        ),
    ] = None,
) -> None:
    """Export a translator to CTranslate2 or Hugging Face.

    It must be autoregressive. The export is checked against our own decoder.
    """
    if kind != ModelFormat.CTRANSLATE2 and quantization != Quantization.FLOAT32:
        raise CematError("--quantization is for --format ctranslate2. Leave it out.")
    for extra in ("translate", kind.value):
        require_extra(extra)
    from cemat.models.destination import new_model
    from cemat.models.export import export_model
    from cemat.translation.remote import local_model

    with local_model(run) as model, new_model(out) as folder:
        agreement = export_model(model, kind.value, quantization.value, check, folder)
    log.print(f"Wrote {printable(out)}. Checked against our decoder: {agreement}.")
    if agreement.is_low:
        warn(
            "Rounding changed most of the translations. Compare the scores with `cemat evaluate "
            "--against` on the machine that will run it, or export float32."
        )


def average(
    run: Annotated[str, typer.Argument(help="The --out of `cemat-train`: a folder or a URL.")],
    out: Annotated[str, typer.Option(help="The new model folder, or its URL in a bucket.")],
    last: Annotated[
        int | None, typer.Option(min=1, help="How many checkpoints.  [default: all that it has]")
    ] = None,
) -> None:
    """Average the weights of a run's last checkpoints."""
    require_extra("train")
    from cemat.cli.console import open_run
    from cemat.models.destination import new_model
    from cemat.trainer.run.checkpoint import average_checkpoints, last_checkpoints
    from cemat.trainer.run.model_folder import ModelFolder
    from cemat.translation.remote import local_model

    files = last_checkpoints(folder := open_run(run), last)
    with local_model(run) as model, new_model(out) as new:
        steps = ", ".join(
            map(str, average_checkpoints(folder, files, ModelFolder.open(model), new))
        )
    log.print(f"Wrote {printable(out)}, the mean of steps {steps}.")
