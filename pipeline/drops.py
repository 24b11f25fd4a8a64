"""Counting what is dropped, by reason, and keeping a few samples of each, or every row."""

import gzip
import json
from collections import Counter
from collections.abc import Mapping, Sequence
from math import isnan
from typing import Any, NamedTuple

from cemat.common.lines import UNDECODABLE
from cemat.pipeline.store import Store, to_json
from cemat.schemas.manifest import as_shown
from cemat.schemas.pairs import Languages, pair_name

SAMPLES = 5
_SAMPLE_CHARACTERS, _FILE_CHARACTERS = 300, 2**24


class DroppedRow(NamedTuple):
    """A dropped row: why, where it was, its text, and any scores that it has."""

    reason: str
    text: Sequence[str]
    file: str
    line: int
    url: str | None = None
    scores: Mapping[str, float] | None = None

    def record(self, characters: int | None = None) -> dict[str, Any]:
        """Return the row for JSON, with at most so many `characters` of each side."""
        text = [side[:characters].replace(UNDECODABLE, "\ufffd") for side in self.text]
        scores = {n: float(f"{s:.7g}") for n, s in (self.scores or {}).items() if not isnan(s)}
        place = {"reason": self.reason, "file": self.file, "line": self.line, "url": self.url}
        return place | {"text": text} | ({"scores": scores} if scores else {})


class Drops:
    """A running count of dropped rows by reason, with the first few of each as samples."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self._samples: dict[str, list[dict[str, Any]]] = {}

    def add(self, row: DroppedRow) -> None:
        self.counts[row.reason] += 1
        if self.counts[row.reason] <= SAMPLES:
            self._samples.setdefault(row.reason, []).append(row.record(_SAMPLE_CHARACTERS))

    @property
    def samples(self) -> list[dict[str, Any]]:
        return [sample for group in self._samples.values() for sample in group]


def save_samples(drops: Mapping[Languages, Drops], store: Store) -> str | None:
    """Store the samples as JSON, by the name of their pair, and return the file's name, if any.

    They are a file because a large crawl has too many to pass around.
    """
    samples = {
        pair_name(pair): dropped.samples for pair, dropped in drops.items() if dropped.samples
    }
    return store.put(to_json(samples)) if samples else None


class DroppedRowWriter:
    """Stores every row that one task drops, in gzipped files of JSON Lines."""

    def __init__(self, corpus: str, split: str, keep_text: bool, store: Store) -> None:
        self._keep_text = keep_text
        self._corpus, self._store = {"corpus": corpus, "split": split}, store
        self._lines: list[str] = []
        self._characters = 0
        self._files: list[str] = []

    def add(self, languages: Languages, row: DroppedRow) -> None:
        record = self._corpus | {"pair": pair_name(languages)} | row.record()
        record = as_shown(record, self._keep_text)
        self._lines.append(json.dumps(record, ensure_ascii=False) + "\n")
        self._characters += len(self._lines[-1])
        if self._characters > _FILE_CHARACTERS:
            self.flush()

    def flush(self) -> tuple[str, ...]:
        """Store the rows that are held, and return the names of all the files so far."""
        if self._lines:
            content = "".join(self._lines).encode(errors="backslashreplace")
            self._files.append(self._store.put(gzip.compress(content, 3, mtime=0)))
        self._lines, self._characters = [], 0
        return tuple(self._files)
