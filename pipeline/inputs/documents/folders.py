"""Pairing the documents that a command is given, in one process."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from cemat.common import storage
from cemat.common.secrets import without_secrets
from cemat.common.streams import read_intact
from cemat.dictionaries.aligner import saved_counts
from cemat.dictionaries.sentences.word_model import Knowledge
from cemat.dictionaries.statistical.counts import NO_COUNTS
from cemat.pipeline.inputs.documents.entry import DocumentsEntry
from cemat.pipeline.inputs.documents.pairs import (
    MatchedDocuments,
    NamedDocument,
    matched_documents,
    named_matches,
    single_record,
)
from cemat.pipeline.inputs.documents.unreadable import UnreadableDocumentError
from cemat.pipeline.inputs.line_pairs import word_list_entries
from cemat.schemas.documents import NO_PARTNER, DocumentRecord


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
        for source in entry.find_sources(Path(), []):
            (path,), (code,) = source.paths, source.languages
            shown = without_secrets(path).encode(errors="replace").decode()
            try:
                numbered = entry.sentences(read_intact(path), storage.file_name(path), code)
            except UnreadableDocumentError as error:
                self._unreadable.append(single_record(entry.name, code, shown, 0, error.reason))
            else:
                self._sides[code].append(NamedDocument(shown, [*numbered.values()], [*numbered]))

    def matches(self, knowledge: Knowledge) -> Iterator[MatchedDocuments]:
        sides, pairing = list(self._sides.values()), self._entry.pairing
        paths = [[document.path for document in side] for side in sides]
        files = sum(map(len, sides)) + len(self._unreadable)
        given = [] if pairing.by_content else named_matches(paths, files, self._languages)
        sites = [[0] * len(side) for side in sides] if pairing.by_content else None
        return matched_documents(sides, self._languages, given, sites, knowledge, pairing.presplit)

    def records(self, matches: Sequence[MatchedDocuments]) -> list[DocumentRecord]:
        """Return the record of each match, and of each other document."""
        name, matched = self._entry.name, {d.path for match in matches for d in match.documents}
        return [
            *(match.record(name, self._entry.min_score) for match in matches),
            *(
                single_record(name, code, document.path, len(document.lines), NO_PARTNER)
                for code, side in self._sides.items()
                for document in side
                if document.path not in matched
            ),
            *self._unreadable,
        ]
