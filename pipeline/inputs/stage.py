"""Checking that text is at its declared `stage:`.

Text that was tokenized or cut into subwords twice would be spoiled without any error.
"""

import re
from collections.abc import Iterator, Sequence
from functools import partial

from cemat.common import storage
from cemat.common.errors import CematError
from cemat.pipeline.inputs.reading import Reading, Rows, first_rows
from cemat.schemas.escapes import unescaped
from cemat.schemas.manifest import TextStage
from cemat.schemas.pairs import base_language
from cemat.text.languages import named_language

_TAG = "LANG_TOK_"
_BPE_MARK = re.compile(r"[^\s@]@@ \S")
_MOSES_MARK = re.compile(r" @-@ | &apos;[a-z ]|\w&apos; \w| &quot; ")
_LOOSE_STOP = re.compile(r"\w [,.]( |$)")
SAMPLE_ROWS = 500
# Fewer distinct lines than this can hold a mark by chance, or be about such marks.
_MANY = 10


def split_tag(line: str) -> tuple[str | None, str]:
    """Split a line into the language of its leading mRASP tag, or None, and the rest."""
    if not line.startswith(_TAG):
        return None, line
    tag, _, rest = line.partition(" ")
    language = named_language(tag.removeprefix(_TAG))
    return language, rest if language else line


def guess_stage(lines: Sequence[str]) -> TextStage:
    """Judge how far some lines have been processed, by the marks that many of them bear."""

    def share(mark: re.Pattern[str]) -> float:
        return sum(bool(mark.search(line)) for line in lines) / max(len(lines), 1)

    if share(_BPE_MARK) > 0.05 or any(split_tag(line)[0] for line in lines):
        return "bpe"
    return "tokenized" if share(_MOSES_MARK) > 0.05 or share(_LOOSE_STOP) > 0.5 else "raw"


def without_escapes(batches: Iterator[Rows]) -> Iterator[Rows]:
    """Undo Moses' escapes in tokenized text, which a line model would spell as they stand."""
    for rows in batches:
        yield rows._replace(texts=[list(map(unescaped, side)) for side in rows.texts])


def check_stage(batches: Iterator[Rows], stage: TextStage, reading: Reading) -> Iterator[Rows]:
    """Check the first rows against the declared `stage`, and return all the rows.

    Text in BPE comes back without mRASP's language tags.
    """
    sample, batches = first_rows(batches, SAMPLE_ROWS)
    is_bpe = stage == "bpe"
    for side in range(len(sample[0].texts) if sample and not reading.source.first_line else 0):
        pairs = [pair for rows in sample for pair in zip(rows.texts[side], rows.lines, strict=True)]
        lines, path = dict(reversed(pairs)), reading.source.path_of(side)
        if not is_bpe:
            _check(lines, path, stage, reading)
        elif len(lines) > _MANY * _MANY and not any("@@ " in line for line in lines):
            reading.warnings.append(
                f"{storage.file_name(path)} is declared bpe, but its first {len(lines)} lines have "
                f"no `@@ `. Check `stage:` on the corpus {reading.corpus!r}."
            )
    return map(partial(_without_tags, reading=reading), batches) if is_bpe else batches


def _check(lines: dict[str, int], path: str, declared: TextStage, reading: Reading) -> None:
    """Raise or warn if lines bear the marks of a later stage than the declared one.

    lines: the first distinct lines of one side, with their numbers.
    """
    tagged = {line for line in lines if split_tag(line)[0]}
    suspects = [line for line in lines if "@" in line or "&" in line]
    cut, escaped = (set(filter(mark.search, suspects)) for mark in (_BPE_MARK, _MOSES_MARK))
    many = max(_MANY, len(lines) / 20)
    is_raw = declared == "raw"
    if len(sure := tagged | (cut & escaped if is_raw else set())) * 2 >= len(lines) > 0:
        marked, stage = sure, "bpe"
    elif len(cut | tagged) >= many:
        marked, stage = cut | tagged, "bpe"
    elif len(escaped) >= many and is_raw:
        marked, stage = escaped, "tokenized"
    else:
        return
    first = min(marked, key=lines.__getitem__)
    message = (
        f":{lines[first]}: is declared {declared}, but has the marks of processed "
        f"text, as in {first[:80]!r}. Set `stage: {stage}` on the corpus {reading.corpus!r}."
    )
    # In tokenized text, `@@` may be meant literally.
    if is_raw or tagged:
        raise CematError(f"{path}{message}")
    reading.warnings.append(f"{reading.name}{message}")


def _without_tags(rows: Rows, reading: Reading) -> Rows:
    """Strip mRASP's language tags, and refuse a tag that names another language."""
    sides: list[Sequence[str]] = []
    for side, (language, texts) in enumerate(zip(rows.languages, rows.texts, strict=True)):
        split = list(map(split_tag, texts))
        for line, (tag, _) in zip(rows.lines, split, strict=True):
            if tag not in (None, base_language(language)):
                raise CematError(
                    f"{reading.source.path_of(side)}:{line}: is tagged {tag}, "
                    f"but declared {language}. For files of many pairs, use `pc32: FOLDER`."
                )
        sides.append([text for _, text in split])
    return rows._replace(texts=sides)
