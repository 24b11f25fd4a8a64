"""Reading the rows of a caller's own pipeline, which have no files and no order.

They are put in buckets and in order by a hash of their text, so that the same rows give the same
shards on any runner, and any run of a shard's rows is a fair sample of them.
"""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from itertools import count, islice
from pathlib import Path
from typing import Any, ClassVar

import xxhash

from cemat.common.errors import CematError
from cemat.pipeline.inputs.content import SAMPLE_ROWS, are_keys, look_at_content
from cemat.pipeline.inputs.entry import CorpusEntry, distinct_codes
from cemat.pipeline.inputs.reading import Reading, Rows, Source, first_rows, on_one_line
from cemat.pipeline.inputs.stage import check_stage
from cemat.schemas.pairs import Languages, pair_name

# A row's texts, each on a line. As bytes, since Beam cannot shuffle a string with half a character.
PackedRow = bytes
# Buckets vary in size, and one that outgrows a shard leaves a tiny second shard.
_FILL = 0.9
_SURROGATE = re.compile(r"[\ud800-\udfff]")
# These could also be language codes. For such a language, add its script, as in `tgt_Latn`.
_COLUMN_NAMES = {"doc", "hyp", "idx", "key", "ref", "row", "src", "tgt", "trg", "txt", "uid", "url"}
_ALSO_COLUMNS = "id", "no", "nr"
_REMEDY = "Give each row one or two languages and no other keys, as in {'en': 'Hi', 'de': 'Hallo'}."


@dataclass(frozen=True, kw_only=True)
class RowsEntry(CorpusEntry):
    """The entry for a pipeline's own rows. It is always the job's last."""

    rows: tuple[()] = ()

    key: ClassVar[str] = "rows"

    def find_sources(self, base: Path, warnings: list[str]) -> Iterable[Source]:
        return ()

    def expected_languages(self, source: Source) -> list[Languages]:
        return []


def parse_row(row: Any) -> tuple[str, PackedRow]:
    """Return a row's texts in the order of its languages. The key is their pair. None is no text.

    row: a mapping, a named tuple or a `beam.Row`.
    """
    row = row._asdict() if hasattr(row, "_asdict") else row
    if not isinstance(row, Mapping) or len(row) not in (1, 2):
        raise CematError(f"The row {repr(row)[:200]} cannot be used. {_REMEDY}")
    if not all(isinstance(text, str | None) for text in row.values()):
        raise CematError(f"The row {repr(row)[:200]} has a value that is not text. {_REMEDY}")
    languages, keys = _languages(tuple(row))
    lines = "\n".join(on_one_line(row[key] or "") for key in keys)
    return pair_name(languages), lines.encode(errors="surrogatepass")


@lru_cache(maxsize=2**10)
def _languages(keys: tuple[Any, ...]) -> tuple[Languages, tuple[Any, ...]]:
    """Return the languages that a row's keys name, in alphabetical order, and the keys likewise."""
    if named := _COLUMN_NAMES.intersection(str(key).lower() for key in keys):
        raise CematError(f"A row's key {min(named)!r} looks like a column's name. {_REMEDY}")
    try:
        codes = distinct_codes([str(key) for key in keys])
    except CematError as error:
        raise CematError(f"A row has the keys {list(keys)}: {error} {_REMEDY}") from None
    languages, ordered = zip(*sorted(zip(codes, keys, strict=True)), strict=True)
    return languages, ordered


def bucket_row(
    row: tuple[str, PackedRow], counts: Mapping[str, int], shard_rows: int
) -> tuple[tuple[str, int], PackedRow]:
    """Key a row by its pair and its bucket, given the number of rows of each pair."""
    pair, packed = row
    buckets = math.ceil(counts[pair] / (_FILL * shard_rows))
    return (pair, _hash(packed) % buckets), packed


def _hash(row: PackedRow) -> int:
    # The seed keeps this apart from the hash that holds rows out.
    return xxhash.xxh3_64_intdigest(row, seed=1)


def bucket_rows(
    bucket: Iterable[PackedRow], entry: CorpusEntry, reading: Reading
) -> Iterator[Rows]:
    """Read a bucket's rows in order, and check those of each pair's first bucket."""
    rows = check_stage(_in_order(Counter(bucket), reading), entry.stage, reading)
    return rows if reading.source.number else look_at_content(_refuse_ids(rows), entry, reading)


def _refuse_ids(batches: Iterator[Rows]) -> Iterator[Rows]:
    """Refuse rows in which a key such as `id` holds their numbers, and not Indonesian."""
    sample, rest = first_rows(batches, SAMPLE_ROWS)
    for side, code in enumerate(sample[0].languages if sample else ()):
        texts, other_side = ([rows.texts[n][0] for rows in sample] for n in (side, -1 - side))
        if code in _ALSO_COLUMNS and are_keys(texts) and texts != other_side:
            raise CematError(f"The rows' key {code!r} holds no text of that language. {_REMEDY}")
    return rest


def _in_order(rows: Counter[PackedRow], reading: Reading) -> Iterator[Rows]:
    """Yield each row as often as it was counted, and drop those that are too long or not text."""
    languages, lines = reading.source.languages, count(1)
    for row in sorted(rows, key=lambda row: (_hash(row), row)):
        texts = row.decode(errors="surrogatepass").split("\n")
        is_whole = not any(map(_SURROGATE.search, texts))
        if not is_whole and reading.split != "train":
            raise CematError(
                f"The row {ascii(texts)[:200]} of {reading.corpus!r} is not valid Unicode, and a "
                f"{reading.split} set must keep all its rows. Mend it or leave it out."
            )
        for line in islice(lines, rows[row]):
            if max(map(len, texts)) > reading.limits.line_characters:
                reading.drop_too_long(languages, line)
            elif not is_whole:
                reading.drop(languages, "encoding", texts, line)
            else:
                yield Rows(languages, [(text,) for text in texts], (line,))
