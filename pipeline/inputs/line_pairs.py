"""Reading sentence pairs line for line, as word aligners do: every line keeps its place."""

import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from io import BytesIO
from itertools import zip_longest
from pathlib import Path

from cemat.common.errors import CematError
from cemat.common.lines import explaining_read_errors, read_stream
from cemat.dictionaries.muse import dictionary_languages, parse_dictionary
from cemat.dictionaries.pair_texts import Pair
from cemat.pipeline.inputs.files import Keys, every_row, format_of, is_plain, plain_lines
from cemat.text.languages import canonical_code
from cemat.text.words import strings

_BARS = re.compile(r"(?<!\S)\|\|\|(?!\S)")
# The keys of a recipe's entry that say what becomes of its rows, and not how to read them.
_FOR_SHARDS = {
    "direction", "held_out", "languages", "licence", "links", "max_sentences", "name", "scores",
    "split", "stage", "tagged", "weight",
}  # fmt: skip


def read_pairs(
    paths: Sequence[Path], languages: Sequence[str], keys: Keys, kind: str | None
) -> Iterator[Pair]:
    """Yield a pair for each line or record of one file or two. What is no pair is two blanks.

    keys: further keys of a recipe's entry.
    kind: the recipe's key for the format, if the suffix does not name it.
    """
    if idle := sorted(_FOR_SHARDS.intersection(keys)):
        raise CematError(
            f"--read-as: `{idle[0]}` would do nothing here. Give only keys that say how to read a "
            "file, such as `columns`, `encoding` or `sheet`."
        )
    kind = kind or format_of(paths[0].name)
    if len(paths) > (2 if kind in (None, "parallel") else 1):
        raise CematError("Too many files. Give a text file for each side, or one file with both.")
    if len(paths) == 1 and not kind:
        if keys:
            raise CematError(
                "Lines with ||| must be UTF-8, and take no --read-as. For a table, "
                "give its --format."
            )
        return split_at_bars(plain_lines(paths[0]), paths[0])
    if is_plain(paths, keys) and not kind:
        return _side_by_side(paths)
    if languages[0] == languages[1]:
        raise CematError("For one language on both sides, give two text files or lines with |||.")
    rows = every_row([paths[0], paths[-1]], languages, keys, "train", kind)
    return ((row[0], row[1]) if row else ("", "") for row in rows)


def split_at_bars(lines: Iterable[str], name: object, first: int = 1) -> Iterator[Pair]:
    """Split fast_align's lines, `source ||| target`. `first` is the number of the first."""
    for number, line in enumerate(lines, first):
        if line.count("|||") == 1 and len(sides := line.split(" ||| ")) == 2:
            yield sides[0], sides[1]
        elif len(sides := _BARS.split(line)) == 2:
            yield sides[0].strip(), sides[1].strip()
        elif not line.strip():
            yield "", ""
        elif len(sides) > 2:
            raise CematError(
                f"{name}:{number}: has ||| {len(sides) - 1} times, so its sides are unclear. "
                "Keep only the one between them, or give a file for each side."
            )
        else:
            raise CematError(
                f"{name}:{number}: lacks ||| between its sides. Write `source ||| target`, give "
                "a file for each side, or name the format, as in --format tsv."
            )


def _side_by_side(paths: Sequence[Path]) -> Iterator[Pair]:
    """Pair the lines of two files. One may have more blank lines at its end."""
    pairs = zip_longest(*map(plain_lines, paths))
    for number, (source, target) in enumerate(pairs, 1):
        if (source is None and target.strip()) or (target is None and source.strip()):
            shorter, longer = paths if source is None else paths[::-1]
            raise CematError(
                f"{longer}:{number}: has no partner, since {shorter} has fewer lines. Line n of "
                "one side must translate line n of the other: fetch the files again or mend them."
            )
        yield source or "", target or ""


def word_list_entries(path: Path, source: str, target: str) -> list[Pair]:
    """Read a word list as (source, target). Its header or name says which is which, if either."""
    from cemat.pipeline.inputs.word_lists import WordTable

    languages = canonical_code(source), canonical_code(target)
    named = tuple(map(canonical_code, dictionary_languages(path.name, is_own=True) or languages))
    if set(named) != set(languages):
        raise CematError(f"{path} is named for {' and '.join(named)}, not {source} and {target}.")
    with explaining_read_errors(path):
        content = path.read_bytes()
    table, name, told = WordTable(content, str(path)), path.name, list[str]()
    if table.is_table:
        content, name = table.entries(named, told), ""
    listed = parse_dictionary(read_stream(BytesIO(content), path, name), str(path), named)
    for message in filter(None, [*told, listed.warning]):
        warnings.warn(message, stacklevel=2)
    ours, theirs = map(strings, listed.words[:: 1 if named == languages else -1])
    return list(zip(ours, theirs, strict=True))
