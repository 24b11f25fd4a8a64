"""Pairing the documents that a command is given, in one process."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from io import BytesIO
from pathlib import Path

from cemat.common.errors import missing_modules
from cemat.common.streams import read_intact
from cemat.dictionaries.aligner import saved_counts
from cemat.dictionaries.sentences.word_model import Knowledge
from cemat.dictionaries.statistical.counts import NO_COUNTS
from cemat.pipeline.cleaning.settings import Limits
from cemat.pipeline.inputs.documents.entry import DocumentsEntry
from cemat.pipeline.inputs.documents.pairs import (
    MatchedDocuments,
    NamedDocument,
    matched_documents,
    named_matches,
    shown_path,
    single_record,
    unmatched,
)
from cemat.pipeline.inputs.line_pairs import word_list_entries
from cemat.pipeline.inputs.reading import UNDETERMINED, Reading, Source
from cemat.pipeline.inputs.repair import repaired
from cemat.schemas.documents import NO_PARTNER, DocumentRecord

_DOCUMENTS_LOOKED_AT, _DOUBTS_SHOWN = 30, 3


def knowledge_from(
    aligner: str | None, word_lists: Iterable[Path], codes: Sequence[str]
) -> Knowledge:
    """Read a saved aligner and word lists, whose first column is by default the first language."""
    source, target = codes
    entries = [entry for path in word_lists for entry in word_list_entries(path, source, target)]
    return Knowledge(
        entries=entries if source < target else [(theirs, ours) for ours, theirs in entries],
        counts=saved_counts(aligner, source, target)[0] if aligner else NO_COUNTS,
    )


class DocumentFiles:
    """An entry's documents, read from the current folder."""

    def __init__(self, entry: DocumentsEntry) -> None:
        self._entry, self._languages = entry, tuple(sorted(entry.codes))
        self._sides: dict[str, list[NamedDocument]] = {code: [] for code in self._languages}
        self._unreadable: list[DocumentRecord] = []
        self._doubts: list[str] = []
        for source in entry.find_sources(Path(), []):
            self._read(source)
        for message in self._doubts[:_DOUBTS_SHOWN]:
            warnings.warn(message, stacklevel=2)

    def _read(self, source: Source) -> None:
        """Read a document as `cemat prepare` does, and look at the content of the first ones."""
        entry, (code,), path = self._entry, source.languages, shown_path(source)
        content = BytesIO(read_intact(source.paths[0]))
        reading = Reading(source, entry.name, "train", Limits(), [content], str.encode)
        batches = repaired(entry.read(reading), entry.unescape, entry.fix_mojibake)
        is_early = len(self._sides[code]) < _DOCUMENTS_LOOKED_AT
        if entry.check_content and is_early and not missing_modules("pipeline"):
            from cemat.pipeline.inputs.content import look_at_content

            batches = look_at_content(batches, entry, reading)
        self._sides[code] += (NamedDocument(path, rows.texts[0], rows.lines) for rows in batches)
        if faults := list(reading.drops[UNDETERMINED].counts):
            self._unreadable.append(single_record(entry.name, code, path, 0, faults[0]))
        else:
            self._doubts += reading.warnings

    def matches(self, knowledge: Knowledge) -> Iterator[MatchedDocuments]:
        sides, pairing = list(self._sides.values()), self._entry.pairing
        paths = [[document.path for document in side] for side in sides]
        files = sum(map(len, sides)) + len(self._unreadable)
        given = [] if pairing.by_content else named_matches(paths, files, self._languages)
        sites = [[0] * len(side) for side in sides] if pairing.by_content else None
        return matched_documents(sides, self._languages, given, sites, knowledge, pairing.presplit)

    def records(self, matches: Sequence[MatchedDocuments]) -> list[DocumentRecord]:
        """Return the record of each match, and of each other document."""
        name, sides = self._entry.name, list(self._sides.values())
        alone = unmatched(sides, self._languages, matches)
        return [
            *(match.record(name, self._entry.min_score) for match in matches),
            *(single_record(name, code, d.path, len(d.lines), NO_PARTNER) for code, d in alone),
            *self._unreadable,
        ]
