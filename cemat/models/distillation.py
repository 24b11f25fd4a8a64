"""Writing a corpus and its machine translation, with a recipe that reads them."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import yaml

from cemat.common.errors import CematError
from cemat.common.files import atomic, read_json, write_bytes, write_json
from cemat.common.lines import stream_lines
from cemat.schemas.pairs import Direction
from cemat.schemas.text_setup import copy_text_files

FORMAT_VERSION = 1
RECORD_FILE, RECIPE_FILE = "distill.json", "recipe.yaml"


def claim(out: Path, record: dict[str, Any]) -> None:
    """Record the command's settings in `out`, which must be empty or begun with the same ones."""
    if (out / RECORD_FILE).exists():
        before = read_json(out / RECORD_FILE, FORMAT_VERSION)
        if changed := [key for key in record if before.get(key) != record[key]]:
            raise CematError(
                f"{out} was begun with another {' and '.join(changed)}. Repeat that command to "
                "resume it, or give --out a new folder."
            )
    elif any(out.glob("[!.]*")):
        raise CematError(f"{out} is not empty. Give --out a new folder.")
    write_json(out / RECORD_FILE, FORMAT_VERSION, record)


def count_lines(lines: Iterable[str], path: Path) -> int:
    """Count the lines of the input, refusing an empty file or a bad line before any translating."""
    counts = Counter(bool(line.strip()) for line in lines)
    if not counts[True]:
        raise CematError(f"{path} is empty. Give raw text, a sentence on each line.")
    return counts.total()


def write_lines(lines: Iterable[str], target: Path) -> None:
    """Write a text file atomically."""
    with atomic(target) as partial, partial.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(f"{line}\n" for line in lines)


def _whole_lines(path: Path) -> int:
    """Cut an unfinished last line off a file, and return the number of lines that remain."""
    count = size = 0
    with path.open("a+b") as file:
        file.seek(0)
        for line in file:
            if line.endswith(b"\n"):
                count, size = count + 1, size + len(line)
    os.truncate(path, size)
    return count


def translate_rest(
    source: Path, target: Path, translate: Callable[[Iterable[str], int], Iterable[list[str]]]
) -> Iterator[int]:
    """Append the translations that `target` lacks, and yield its line count as it grows."""
    yield (done := _whole_lines(target))
    with target.open("a", encoding="utf-8", newline="\n") as file:
        for chunk in translate(islice(stream_lines(source), done, None), done):
            file.writelines(f"{line}\n" for line in chunk)
            file.flush()
            yield (done := done + len(chunk))


def corpus_file(language: str) -> str:
    """Return the name of the file for one language of the new corpus."""
    return f"corpus.{language}"


def write_recipe(out: Path, teacher: Path, direction: Direction, back: bool) -> None:
    """Write a recipe that reads the new corpus with the teacher's vocabulary, unless one exists.

    Distilled text is a target. Back-translated text is a source, and is tagged.
    """
    corpus = {
        "name": "back-translated" if back else "distilled",
        "parallel": {language: corpus_file(language) for language in direction},
        "direction": "-".join(direction[::-1] if back else direction),
        "tagged": back,
    }
    copy_text_files(teacher, out)
    recipe = {"corpora": [corpus], "vocabulary": {"reuse": "."}}
    if not (out / RECIPE_FILE).exists():  # The user may have added to it.
        write_bytes(out / RECIPE_FILE, yaml.safe_dump(recipe, sort_keys=False).encode())
