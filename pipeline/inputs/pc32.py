"""The entry and the reader for the PC32 corpus.

Its layouts are `en_de/train.en`, `train.en-de.en`, and the merged `train.src` and `train.trg`.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import ClassVar, Self

from cemat.common import storage
from cemat.common.errors import CematError
from cemat.common.lines import (
    decompressed,
    explaining_read_errors,
    text_stream,
    without_compression,
)
from cemat.common.streams import open_input
from cemat.pipeline.inputs.entry import Assets, CorpusEntry, Encoding, distinct_codes
from cemat.pipeline.inputs.lines import read_in_lockstep
from cemat.pipeline.inputs.paths import locate
from cemat.pipeline.inputs.reading import UNDETERMINED, Reading, Rows, Source
from cemat.pipeline.inputs.stage import SAMPLE_ROWS, guess_stage, split_tag
from cemat.schemas.manifest import Split, TextStage
from cemat.schemas.pairs import Languages
from cemat.text.languages import named_language

_NAMES = {"train": "train", "valid": "(?:valid|dev)", "test": "test"}
_PAIR = r"(?P<first>[a-z]{2,3})[-_2](?P<second>[a-z]{2,3})"
_LAYOUTS = (rf"{_PAIR}/{{split}}", rf"{{split}}\.{_PAIR}")
_MERGED_SIDES = {"src": 0, "trg": 1, "tgt": 1}
_SAMPLE_PAIRS = 3

# A pair's languages, which are none for the merged form, and its two files.
PairFiles = tuple[Languages, tuple[str, ...]]


@dataclass(frozen=True, kw_only=True)
class Pc32Entry(CorpusEntry):
    """An entry for a folder of many language pairs, in any of PC32's layouts.

    languages: if given, only the pairs with both languages among these are read.
    """

    pc32: str
    encoding: Encoding = "utf-8"
    languages: tuple[str, ...] = ()

    key: ClassVar[str] = "pc32"

    def __post_init__(self) -> None:
        super().__post_init__()
        distinct_codes(self.languages)

    def find_sources(self, base: Path, warnings: list[str]) -> Iterable[Source]:
        wanted = tuple(sorted(distinct_codes(self.languages)))
        pairs = find_pairs(locate(self.pc32, base), self.split, self.stage, wanted, warnings)
        if self.stage == "bpe" and (found := stage_of(pairs, self.encoding)) != "bpe":
            raise CematError(
                f"the files of {self.name!r} are declared bpe, but have no `@@ `. "
                f"Set `stage: {found}` on the corpus."
            )
        return [Source(paths, pair or wanted) for pair, paths in pairs]

    def read(self, reading: Reading) -> Iterator[Rows]:
        read = read_merged if self._is_merged(reading.source) else read_in_lockstep
        return read(reading, self.encoding)

    def line_encoding(self, source: Source) -> str | None:
        return self.encoding

    def for_workers(self, assets: Assets) -> Self:
        return replace(self, pc32="", languages=())

    def expected_languages(self, source: Source) -> list[Languages]:
        return [] if self._is_merged(source) else [source.languages]

    def _is_merged(self, source: Source) -> bool:
        return _classify(source.paths[0], self.split) == ((), 0)


def _classify(path: str, split: Split) -> tuple[Languages, int] | None:
    """Return the pair and the side that a file's path names, or None if it fits no layout.

    The pair is empty for the merged form.
    """
    stem, _, suffix = without_compression(path).lower().rpartition(".")
    if suffix in _MERGED_SIDES and re.search(rf"/{_NAMES[split]}$", stem):
        return (), _MERGED_SIDES[suffix]
    for layout in _LAYOUTS:
        if match := re.search(f"/{layout.replace('{split}', _NAMES[split])}$", stem):
            pair = sorted({named_language(code) or "" for code in match.groups()})
            if len(pair) == 2 and all(pair) and (language := named_language(suffix)) in pair:
                return tuple(pair), pair.index(language)
    return None


def find_pairs(
    folder: str, split: Split, stage: TextStage, wanted: Languages, warnings: list[str]
) -> list[PairFiles]:
    """Find the two files of each wanted language pair, at any depth under `folder`.

    If the folder has both separate pairs and the merged form, `stage: bpe` takes the merged form.
    """
    groups: defaultdict[tuple[Languages, str], dict[int, str]] = defaultdict(dict)
    unused = []
    for name in storage.files_under(folder):
        path = storage.join(folder, name)
        if found := _classify(path, split):
            stem = without_compression(path).rpartition(".")[0]
            if (other := groups[found[0], stem].setdefault(found[1], path)) != path:
                raise CematError(f"{other} and {path} are the same side of a pair. Remove one.")
        elif re.match(_NAMES[split], storage.file_name(path), re.IGNORECASE):
            unused.append(name)
    if unused:
        warnings.append(
            f"{len(unused)} file(s) under `pc32:` are in no known layout and were not read: "
            f"{', '.join(unused[:6])}. Rename them, or list them under `parallel:`."
        )
    pairs = [(pair, sides) for (pair, _), sides in sorted(groups.items())]
    merged = [(pair, sides) for pair, sides in pairs if not pair]
    apart = [(pair, sides) for pair, sides in pairs if pair]
    if merged and stage == "bpe":
        return [(pair, _both(sides)) for pair, sides in merged]
    if merged and not apart:
        raise CematError(f"{folder} holds the merged form, which is in BPE. Add `stage: bpe`.")
    if not apart:
        raise CematError(
            f"{folder} holds no {split} pairs. Unpack PC32 there: en_de/{split}.en and .de, "
            f"{split}.en-de.en and .de, or {split}.src and {split}.trg."
        )
    chosen = [(pair, _both(sides)) for pair, sides in apart if set(pair) <= set(wanted or pair)]
    if missing := set(wanted).difference(*(pair for pair, _ in chosen)):
        raise CematError(
            f"{folder} has no pair of {', '.join(sorted(missing))} with another of `languages:`. "
            "List both languages of each pair, English too."
        )
    return chosen


def stage_of(pairs: list[PairFiles], encoding: str) -> TextStage:
    """Judge how far the pairs have been processed, by the first lines of a few of them."""
    if any(not languages for languages, _ in pairs):
        return "bpe"
    lines: list[str] = []
    for path in (path for _, paths in pairs[:_SAMPLE_PAIRS] for path in paths):
        with explaining_read_errors(path), open_input(path).as_file() as file:
            lines += islice(text_stream(decompressed(file, path), encoding), SAMPLE_ROWS)
    return guess_stage(lines)


def _both(sides: dict[int, str]) -> tuple[str, ...]:
    if len(sides) < 2:
        raise CematError(f"{min(sides.values())} lacks its other side. Unpack the corpus again.")
    return sides[0], sides[1]


def read_merged(reading: Reading, encoding: str) -> Iterator[Rows]:
    """Yield the merged form's rows, each under the pair that its two tags name.

    Rows of both directions go to the same pair, with their sides in alphabetical order.
    """
    wanted, paths = reading.source.languages, reading.source.paths
    for rows in read_in_lockstep(reading, encoding, UNDETERMINED):
        pairs: defaultdict[Languages, list[tuple[str, str, int]]] = defaultdict(list)
        for line, *texts in zip(rows.lines, *rows.texts, strict=True):
            (first, source), (second, target) = map(split_tag, texts)
            if not (first or second or source.strip() or target.strip()):
                reading.drop(UNDETERMINED, "empty", (), line)
            elif not (first and second):
                raise CematError(
                    f"{paths[bool(first)]}:{line}: does not begin with a tag such as LANG_TOK_EN. "
                    "Fetch the file again or, if it is of one pair, list it under `parallel:`."
                )
            elif first == second or (wanted and not (first in wanted and second in wanted)):
                reading.drop(UNDETERMINED, "other_language", texts, line)
            elif first < second:
                pairs[first, second].append((source, target, line))
            else:
                pairs[second, first].append((target, source, line))
        for languages, found in pairs.items():
            sources, targets, lines = zip(*found, strict=True)
            yield Rows(languages, (sources, targets), lines)
