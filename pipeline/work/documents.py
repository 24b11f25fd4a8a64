"""Documents in the store: loading those that were read, and storing what pairing makes of them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from cemat.pipeline.inputs.documents.pairs import MatchedDocuments, NamedDocument
from cemat.pipeline.inputs.reading import Reading, Rows, Source
from cemat.pipeline.job import Job
from cemat.pipeline.store import Store
from cemat.pipeline.work.chunks import ReadResult, store_rows, writer_of_drops
from cemat.schemas.documents import PAIR_SCORE, UNSURE, DocumentRecord, records_table
from cemat.schemas.rows import SCORES, SIDES


@dataclass(frozen=True, slots=True)
class StoredDocument:
    """A document that was read: the names in the store of its rows, or why it has none."""

    path: str
    language: str
    chunks: tuple[str, ...]
    characters: int
    fault: str | None

    def load(self, store: Store) -> NamedDocument:
        rows = pa.concat_tables(map(store.get_table, self.chunks))
        return NamedDocument(self.path, rows[SIDES[0]].to_pylist(), rows["line"].to_pylist())


@dataclass(frozen=True, slots=True)
class PairedResult:
    """The rows that a task's documents gave, and the name in the store of their records."""

    rows: ReadResult
    records: str


def store_paired(
    matches: Sequence[MatchedDocuments],
    alone: Iterable[tuple[str, NamedDocument]],
    records: Iterable[DocumentRecord],
    source: Source,
    job: Job,
    store: Store,
) -> PairedResult:
    """Store the matches' pairs, and as monolingual text the documents that are `alone`.

    alone: each with its language.
    records: those of the documents that are in no match.
    """
    entry, min_score = job.entries[source.entry], job.pairings[source.entry].min_score
    reading = Reading(source, entry.name, entry.split, job.limits, [], store.get)
    reading.every_drop = writer_of_drops(source, job, store)

    def rows() -> Iterator[Rows]:
        for match in matches:
            yield _pairs(match, min_score, entry.is_crawl, reading)
        for number, (language, (path, sentences, lines)) in enumerate(alone):
            carried = pa.record_batch({"file": pa.repeat(path, len(lines))})
            yield Rows(
                (language,), [sentences], lines, source.number << 32 | number, carried=carried
            )

    result = replace(store_rows(rows(), reading, job, store), file=None)
    matched = (match.record(entry.name, min_score) for match in matches)
    return PairedResult(result, store.put_table(records_table([*matched, *records])))


def _pairs(match: MatchedDocuments, min_score: float, is_page: bool, reading: Reading) -> Rows:
    """Return the pairs that are sure enough, each at its first side's place, and drop the rest."""
    path = match.documents[0].path
    reading.name, url = ("", path) if is_page else (path, None)
    for texts, numbers, score in match.pairs:
        if score < min_score:
            reading.drop(
                match.languages, UNSURE, texts, numbers[0][0] + 1, url, {PAIR_SCORE: score}
            )
    kept = [pair for pair in match.pairs if pair.score >= min_score]
    scores = pa.StructArray.from_arrays(
        [pa.array([p.score for p in kept], pa.float32())], [PAIR_SCORE]
    )
    return Rows(
        match.languages,
        [[pair.texts[side] for pair in kept] for side in (0, 1)],
        [pair.numbers[0][0] + 1 for pair in kept],
        url=url,
        carried=pa.record_batch({"file": pa.repeat(reading.name, len(kept)), SCORES: scores}),
    )
