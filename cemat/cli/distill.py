"""The `cemat distill` command, which translates a corpus into new training data."""

import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated

import typer

from cemat.cli.console import ReadAs, entry_keys, local_only, progress_bar, shown_warnings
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
from cemat.common.errors import CematError
from cemat.common.terminal import printable
from cemat.schemas.model_files import MODEL_FILES, TUNING_FILE, find_model_file

_UNRECORDED = "batch_size", "split", "raw", "glossary"


@with_search
def distill(
    search: Flags,
    teacher: Model,
    source: SourceLanguage,
    target: TargetLanguage,
    input_file: Annotated[
        Path, typer.Option("--input", help="The source text, in any input format.")
    ],
    out: Annotated[Path, typer.Option(help="The new corpus's folder. An unfinished one resumes.")],
    back_translate: Annotated[
        bool,
        typer.Option("--back-translate", help="Make tagged data for the opposite direction."),
    ] = False,
    read_as: ReadAs = None,
    device: Device = None,
) -> None:
    """Make distilled or back-translated training data."""
    out, translator = local_only(out), load_translator(teacher, device, source, target, search)
    from cemat.common.files import checksum, explaining_full_disk
    from cemat.common.locks import locked
    from cemat.common.streaming import chunks
    from cemat.models import distillation
    from cemat.pipeline.inputs.files import read_text
    from cemat.translation.remote import local_model

    direction = translator.direction(source, target)
    if direction[0] == direction[1]:
        raise CematError("This takes two languages. Within one, use `cemat translate`.")
    if input_file.is_fifo() or input_file.is_char_device():
        raise CematError(f"{input_file} is a pipe. --input is read twice, so give it a file.")
    keys = entry_keys(read_as)
    with shown_warnings():
        total = distillation.count_lines(read_text(input_file, source, keys), input_file)
    with local_model(teacher) as folder:
        model = Path(find_model_file(str(folder), MODEL_FILES) or folder).parent
    files = *sorted(model.glob("model.*")), *model.glob(TUNING_FILE)
    asked = {name: value for name, value in search.items() if name not in _UNRECORDED}
    settings = translator.search_for(direction, asked)
    record = {
        "teacher": list(map(checksum, files)),
        "input": checksum(input_file),
        "direction": [*direction, back_translate],
        "--read-as": keys or None,
        "--no-split": not search["split"] or None,
        "--raw": search["raw"] or None,
        "--glossary": search["glossary"] and checksum(search["glossary"]),
    } | {name: getattr(settings, name) for name in asked}

    def translate(lines: Iterable[str], done: int) -> Iterator[list[str]]:
        found = translate_chunks(translator, chunks(lines), source, target, search, done)
        return ([best.text for best, *_ in chunk] for chunk in found)

    original, translated = (out / distillation.corpus_file(code) for code in direction)
    with locked(out, writing=True), explaining_full_disk(out), progress_bar() as bar:
        task = bar.add_task("Translate", total=total)
        distillation.claim(out, record)
        with warnings.catch_warnings(action="ignore"):  # They were shown above.
            distillation.write_lines(read_text(input_file, source, keys), original)
        for done in distillation.translate_rest(original, translated, translate):
            if done > total:
                raise CematError(
                    f"{translated} has more lines than --input. Delete it, and repeat."
                )
            bar.update(task, completed=done)
        distillation.write_recipe(out, model, direction, back_translate)
    print(printable(str(out / distillation.RECIPE_FILE)))
