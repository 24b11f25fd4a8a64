"""Taking the wanted languages from translation units, which may each have many, and variants."""

import json
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from cemat.common.errors import CematError
from cemat.pipeline.inputs.labels import best_mention
from cemat.pipeline.inputs.reading import Reading, Rows
from cemat.pipeline.inputs.records import (
    MalformedError,
    RecordsEntry,
    SkippedError,
    parsed_records,
)
from cemat.text.variants import (
    closeness,
    folding_warning,
    is_other_region,
)

# A unit's text by each language's label, or else the error that keeps it from being a row.
Unit = Mapping[str, str] | MalformedError | SkippedError
_Numbered = tuple[int, Sequence[str] | MalformedError | SkippedError]
_HELD_BYTES = 2**24


class Choice(NamedTuple):
    """The label whose text is taken for a language, and its code."""

    label: str
    code: str


@lru_cache(maxsize=1_024)
def choose(asked: str, labels: tuple[str, ...]) -> Choice | None:
    """Choose the label of the variant that is nearest to the one asked for, in the same script."""
    own = [Choice(label, found.code) for label in labels if (found := best_mention(asked, label))]
    return max(own, key=lambda each: closeness(asked, each.code), default=None)


def read_units(
    reading: Reading, entry: RecordsEntry, units: Iterable[tuple[int, Unit]]
) -> Iterator[Rows]:
    """Yield a row for each numbered unit that has all of the entry's languages."""

    def parse(texts: Sequence[str] | Exception) -> Sequence[str]:
        if isinstance(texts, Exception):
            raise texts
        return texts

    return parsed_records(reading, _chosen(reading, entry.asked, units), parse, entry.order, False)


def _chosen(
    reading: Reading, asked: Sequence[str], units: Iterable[tuple[int, Unit]]
) -> Iterator[_Numbered]:
    """Yield each unit's texts.

    Units of another region are held back, and count only if none is of the wanted one.
    """
    seen, taken = set[str](), defaultdict[bool, set[tuple[Choice, ...]]](set)
    with tempfile.SpooledTemporaryFile(_HELD_BYTES, "w+", encoding="utf-8") as held:
        for line, unit in units:
            if isinstance(unit, Exception):
                yield line, unit
                continue
            seen.update(labels := tuple(unit))
            choices = tuple(filter(None, (choose(code, labels) for code in asked)))
            if len({choice.label for choice in choices}) < len(asked):
                yield line, SkippedError("other_language", list(unit.values())[:2])
                continue
            taken[is_other := _has_other_region(tuple(asked), choices)].add(choices)
            texts = [unit[choice.label] for choice in choices]
            if is_other:
                print(json.dumps([line, texts]), file=held)
            else:
                yield line, texts
        held.seek(0)
        for line, texts in map(json.loads, held):
            yield line, SkippedError("other_language", texts) if taken[False] else texts
    if missing := [code for code in asked if not choose(code, tuple(seen))]:
        raise CematError(
            f"{reading.source.paths[0]} has no unit in {' or '.join(map(repr, missing))}; its "
            f"languages are: {', '.join(sorted(seen)) or 'none'}. Check the file and `languages:`."
        )
    for code, own in zip(asked, zip(*(taken[False] or taken[True]), strict=True), strict=False):
        codes = [choice.code for choice in own] + [code] * (not taken[False])
        reading.warnings += filter(None, [folding_warning(codes, f"{reading.name} mixes")])


@lru_cache(maxsize=1_024)
def _has_other_region(asked: tuple[str, ...], choices: tuple[Choice, ...]) -> bool:
    return any(map(is_other_region, asked, (choice.code for choice in choices)))
