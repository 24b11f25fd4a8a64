"""What the commands that translate share: their flags, and translating chunk by chunk."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_type_hints

import typer

import cemat
from cemat.cli.console import shown_warnings, warn
from cemat.common.errors import CematError, require_extra
from cemat.trainer.decoding.search import TUNED, Search
from cemat.translation.losses import LineWarning

if TYPE_CHECKING:
    from cemat.translation.lines import Candidate

Model = Annotated[
    str,
    typer.Argument(help="A run, the `model` in it, or a CTranslate2 export: a folder or a URL."),
]
SourceLanguage = Annotated[str, typer.Option("--source", "-s", help="The language of the input.")]
TargetLanguage = Annotated[
    str, typer.Option("--target", "-t", help="The language to translate into.")
]
Device = Annotated[str | None, typer.Option(help="cpu, cuda or cuda:N.  [default: cuda if any]")]
Flags = dict[str, Any]
# The translator has read the file once.
_OWN_GLOSSARY: Flags = {"glossary": None}


def _option(name: str, kind: Any, default: Any, flag: str, text: str, **limits: Any) -> Parameter:
    annotation = Annotated[kind, typer.Option(flag, help=text, **limits)]
    return Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _flag(name: str, text: str, **limits: Any) -> Parameter:
    """Make the flag for one field of `Search`, with that field's type and default."""
    kind, default = get_type_hints(Search)[name], getattr(Search(), name)
    if name in TUNED:
        text += f"  [default: the model's, or {default or 0}]"
        kind, default = kind | None, None
    return _option(name, kind, default, f"--{name.replace('_', '-')}", text, **limits)


_SEARCH = (
    _flag("beam", "Hypotheses per sentence; 1 is greedy.", min=1),
    _flag("batch_size", "Sentences decoded together.", min=1),
    _flag("length_penalty", "Higher favours longer translations.", min=0, max=5),
    _flag("min_length", "The fewest subwords of an output."),
    _flag("min_ratio", "The fewest for each subword of the source."),
    _flag("max_length", "The most subwords.  [default: 3 × the source's + 9]"),
    _flag("no_repeat_ngram", "No run of this many subwords comes twice."),
    _flag("sample", "Draw each subword at random, in place of a beam."),
    _flag("temperature", "Sampling: lower is more cautious."),
    _flag("top_k", "Sampling: draw from this many subwords."),
    _flag("top_p", "Sampling: draw from the fewest that hold this probability."),
    _flag("seed", "Sampling: the same seed gives the same output."),
    _flag("mbr", "Draw this many samples, and take the one most like the rest."),
    _flag("iterations", "Non-autoregressive: passes of Mask-Predict."),
    _flag("length_beam", "Non-autoregressive: lengths to try."),
)
_TEXT = (
    _option("split", bool, True, "--split/--no-split", "Translate each sentence of a line alone."),
    _option("raw", bool, False, "--raw", "Give the model each whole line, just as it is."),
    _option("glossary", Path | None, None, "--glossary", "A file of terms and their translations."),
)


def with_search(command: Callable[..., None]) -> Callable[..., None]:
    """Add the flags of `Search` and those about text to a command, as its first argument."""

    @wraps(command)
    def wrapper(**values: Any) -> None:
        command({flag.name: values.pop(flag.name) for flag in (*_TEXT, *_SEARCH)}, **values)

    parameters = [*list(signature(command).parameters.values())[1:], *_TEXT, *_SEARCH]
    annotations = {parameter.name: parameter.annotation for parameter in parameters}
    wrapper.__annotations__, vars(wrapper)["__signature__"] = annotations, Signature(parameters)
    return wrapper


def changed_flags(search: Flags) -> list[str]:
    """List the flags that do not have their defaults."""
    changed = (flag.name for flag in (*_TEXT, *_SEARCH) if search[flag.name] != flag.default)
    return [f"--{name.replace('_', '-')}" for name in changed]


def load_translator(
    run: str, device: str | None, source: str, target: str, search: Flags
) -> "cemat.Translator":
    """Load a translator, and check the direction and the search settings against it."""
    translator = open_translator(run, device, search)
    checked_direction(translator, source, target, search)
    return translator


def open_translator(run: str, device: str | None, search: Flags) -> "cemat.Translator":
    """Load a translator, if the extra that its runtime needs is installed."""
    from cemat.translation.remote import local_model
    from cemat.translation.runtime import needs_torch

    with local_model(run) as folder:
        is_torch = needs_torch(folder)
    require_extra("translate" if is_torch else "ctranslate2")
    if is_torch:
        from cemat.trainer.hardware.device import tune_process

        tune_process()
    with shown_warnings():
        return cemat.Translator(run, device=device, glossary=search["glossary"])


def checked_direction(
    translator: "cemat.Translator", source: str | None, target: str | None, search: Flags
) -> tuple[str, str]:
    """Return the languages, with the only possible one for any that is not given.

    A wrong direction or search setting is refused, before any input is waited for.
    """
    from cemat.schemas.pairs import describe_directions, parse_direction

    if not (source and target):
        from cemat.text.variants import directions_between

        fitting = directions_between(
            source, target, list(map(parse_direction, translator.directions))
        )
        if len(fitting) != 1:
            raise CematError(
                "Give the languages with -s and -t. The model was trained on "
                f"{describe_directions(translator.directions)}."
            )
        source, target = source or fitting[0][0], target or fitting[0][1]
    with shown_warnings():
        translator.candidates([], source, target, **search | _OWN_GLOSSARY)
    return source, target


def translate_chunks(
    translator: "cemat.Translator",
    chunks: Iterable[list[str]],
    source: str,
    target: str,
    search: Flags,
    lines_before: int = 0,
) -> Iterator[list[list["Candidate"]]]:
    """Translate chunks of lines, and yield the candidates for each chunk's lines.

    With a seed, each chunk gets a seed of its own.
    """
    for number, chunk in enumerate(chunks):
        seed = None if search["seed"] is None else (search["seed"] + number) % 2**32
        flags: Flags = search | _OWN_GLOSSARY | {"seed": seed}
        with warnings.catch_warnings(record=True) as caught:
            found = translator.candidates(chunk, source, target, **flags)
        for each in (warning.message for warning in caught):
            warn(str(each.after(lines_before) if isinstance(each, LineWarning) else each))
        lines_before += len(chunk)
        yield found
