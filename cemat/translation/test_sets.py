"""Reading a test set's sources and references for `cemat evaluate`."""

from pathlib import Path

from cemat.common.errors import CematError
from cemat.common.lines import without_final_blanks
from cemat.pipeline.inputs.files import Keys, format_of, read_rows, read_text
from cemat.schemas.pairs import Direction
from cemat.text.variants import variant_name


def read_test_set(
    paths: tuple[Path, Path], direction: Direction, keys: Keys
) -> tuple[list[str], list[str]]:
    """Return the sources and their references. One file may hold both.

    keys: further keys of a recipe's entry, such as `columns`.
    """
    is_one_file, formats = paths[0] == paths[1], {format_of(path.name) for path in paths}
    is_bitext = len(set(map(variant_name, direction))) == 2
    if is_one_file and (None in formats or not is_bitext):
        raise CematError(f"{paths[0]} has one side of the test set. Give the other as --reference.")
    if is_bitext and (formats == {"parallel"} or (is_one_file and None not in formats)):
        rows = list(read_rows(paths, direction, keys))
        lines, references = ([row[side] for row in rows] for side in (0, 1))
    else:
        lines, references = (
            list(read_text(*each, keys)) for each in zip(paths, direction, strict=True)
        )
    counts = [len(without_final_blanks(side)) for side in (lines, references)]
    if not all(counts):
        raise CematError(f"{paths[bool(counts[0])]} is empty. Check the path.")
    lines, references = lines[: max(counts)], references[: max(counts)]
    if len(lines) != len(references):
        raise CematError(
            f"{paths[0]} has {len(lines):,} lines and {paths[1]} has {len(references):,}. "
            "Give one reference line for each line of input."
        )
    return lines, references


def read_references(
    text: Path | None, reference: Path | None, source: str | None, target: str, keys: Keys
) -> tuple[list[str], list[str]]:
    """Return a test set's sources and references. Without the sources' file, there are none."""
    if text and source:
        return read_test_set((text, reference or text), (source, target), keys)
    if not reference:
        raise CematError("Give --reference, or --source and an --input that has both sides.")
    if not (references := without_final_blanks(read_text(reference, target, keys))):
        raise CematError(f"{reference} is empty. Check the path.")
    return [], references


def read_translations(path: Path, language: str, count: int, keys: Keys) -> list[str]:
    """Read a file that must have `count` translations. Further blank lines do not count."""
    lines = list(read_text(path, language, keys))
    if len(lines) < count or len(without_final_blanks(lines)) > count:
        raise CematError(
            f"{path} has {len(lines):,} lines for {count:,} sentences. Give one line for each."
        )
    return lines[:count]
