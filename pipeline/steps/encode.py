"""Encode: cut a shard into subwords, apply the limits on those and on scores, and write it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cemat.common.ragged import Array, Ragged
from cemat.common.tables import table_bytes
from cemat.pipeline.cleaning.rules import add_faults, kept_rows, subword_faults
from cemat.pipeline.drops import SAMPLES, DroppedRow, DroppedRowWriter, Drops, save_samples
from cemat.pipeline.job import Job
from cemat.pipeline.output import is_published
from cemat.pipeline.steps.vocabulary import (
    JobVocabulary,
    TextSetup,
    load_encoder,
    load_line_encoder,
)
from cemat.pipeline.store import Store, column
from cemat.pipeline.work.ledger import Ledger, row_files, sample_files
from cemat.pipeline.work.links import ShardLinks, keys_and_cases
from cemat.pipeline.work.pending import (
    PendingShard,
    found_words,
    read_reasons,
    read_text,
    read_words,
)
from cemat.schemas.manifest import Shard, SideCounts, add_counts
from cemat.schemas.rows import (
    CONFIDENCES,
    LINK,
    ORIGIN,
    SCORES,
    count_origins,
    links_to_arrow,
    shard_schema,
    spans_to_arrow,
    times_linked,
)
from cemat.schemas.tars import tar_bytes, tar_path
from cemat.text.encoder import Subwords
from cemat.text.words import Words

# Rows per Arrow record batch: the smallest piece that the trainer reads at random.
BLOCK_ROWS = 1_000


@dataclass(frozen=True, slots=True)
class EncodeResult:
    """A shard's drop counts, and its record for the manifest or None if every row was dropped."""

    dropped: dict[str, int]
    samples: str | None
    dropped_rows: tuple[str, ...]
    shard: Shard | None


@dataclass(frozen=True, slots=True)
class EncodedShard:
    """A finished shard, with the rows that it kept and dropped.

    unpublished: those of its files that the output folder does not have yet.
    """

    place: tuple[int, int]
    record: Shard | None
    ledger: Ledger
    unpublished: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class _EncodedSide:
    """One side of a shard: its subwords, and each word's lexicon key and case.

    character_spans: for a line model, each word's span in its line.
    """

    words: Words
    subwords: Subwords
    character_spans: Ragged | None
    keys: Ragged
    cases: Ragged

    def columns(self, keep_text: bool) -> dict[str, pa.Array]:
        spans = {}
        if self.character_spans is not None and self.subwords.word_spans is not None:
            spans["character_spans"] = spans_to_arrow(self.character_spans)
            spans["subword_spans"] = spans_to_arrow(self.subwords.word_spans)
            if not keep_text:
                spans["words"] = self.words.to_arrow().cast(pa.list_(pa.string()))
        return spans | {
            "ids": self.subwords.ids.to_arrow(),
            "word_lengths": self.subwords.word_lengths.to_arrow(),
            "keys": self.keys.to_arrow(),
            "cases": self.cases.to_arrow(),
            "unknown": self.subwords.unknown,
        }

    def take(self, rows: Array) -> "_EncodedSide":
        spans = None if self.character_spans is None else self.character_spans.take(rows)
        keys, cases = self.keys.take(rows), self.cases.take(rows)
        return _EncodedSide(self.words.take(rows), self.subwords.take(rows), spans, keys, cases)

    def counts(self, links: Ragged, side: int) -> SideCounts:
        return SideCounts(
            words=len(self.keys.values),
            subwords=len(self.subwords.ids.values),
            unknown=len(self.subwords.unknown.flatten()),
            linked_words=int(np.count_nonzero(times_linked(links, side, self.keys))),
        )


def encode(
    shard: PendingShard, job: Job, store: Store, vocabulary: JobVocabulary
) -> Iterator[EncodedShard]:
    """Write a finished shard to the store.

    An earlier result is reused if its files are still in the store or in the output folder.
    """
    corpus, setup = shard.corpus, vocabulary.setup
    cleaning = job.cleaning_of(corpus)
    limits = cleaning.min_length, cleaning.max_length, cleaning.max_ratio
    inputs = (
        (shard.chunks[0].text, shard.chunks[0].file, shard.reasons, shard.over_cap, shard.words),
        (shard.path, corpus.name, corpus.stage),
        (setup.pieces, bool(job.vocabulary.files), job.keep_text),
        (limits if len(shard.sides) == 2 and corpus.is_cleaned else None, corpus.is_cleaned),
        (shard.links, _has_confidences(shard, job), job.formats, job.tar_sample),
        (job.scores(corpus), shard.scores, _cuts(shard, job), job.cleaning.keep_dropped),
    )
    is_in_output = cache(lambda path, content: is_published(path, content, job.workspace))

    def unpublished(done: EncodeResult) -> dict[str, str]:
        files = done.shard.files if done.shard else {}
        return {path: content for path, content in files.items() if not is_in_output(path, content)}

    done = store.cached(
        "encode",
        EncodeResult,
        inputs,
        lambda: _encode(shard, setup, job, store),
        lambda earlier: all(map(store.is_intact, unpublished(earlier).values())),
    )
    ledger = Ledger(
        corpus,
        kept=done.shard.rows if done.shard else 0,
        dropped=add_counts([done.dropped, {"over_cap": shard.skipped} if shard.skipped else {}]),
        samples=sample_files(done.dropped, (1, *shard.place), done.samples),
        dropped_rows=row_files((1, *shard.place), done.dropped_rows),
    )
    yield EncodedShard(shard.place, done.shard, ledger, tuple(unpublished(done)))


def _cuts(shard: PendingShard, job: Job) -> dict[str, float]:
    """Return the cuts on scores that apply to a shard."""
    return job.cleaning.cuts if shard.corpus.is_bitext else {}


def _has_confidences(shard: PendingShard, job: Job) -> bool:
    return job.has_confidences and len(shard.sides) == 2


def _encode(shard: PendingShard, setup: TextSetup, job: Job, store: Store) -> EncodeResult:
    text, reasons = read_text(shard, store), read_reasons(shard, store)
    candidates, linked = kept_rows(reasons), ShardLinks.read(shard, store)
    if job.vocabulary.cuts_lines:
        sides = _cut_lines(shard, text.filter(reasons.is_null()), setup, job, store)
    else:
        sides = _cut_words(shard, setup, job, store)
    scores = _read_scores(shard, text, candidates, linked, job, store)
    if shard.corpus.is_cleaned:
        subwords = [side.subwords.ids.lengths for side in sides]
        faults = subword_faults(subwords, job.cleaning_of(shard.corpus))
        faults |= {name: scores[name][candidates] < cut for name, cut in _cuts(shard, job).items()}
        if linked.is_misaligned is not None:
            faults["misaligned"] = linked.is_misaligned
        reasons = add_faults(reasons, faults)
    drops = _record_drops(shard, text, reasons, scores, job, store)
    if not len(text := text.filter(reasons.is_null())):
        return EncodeResult(*drops, None)

    links = linked.links
    if len(remaining := kept_rows(reasons.take(candidates))) < len(candidates):
        sides, links = [side.take(remaining) for side in sides], links.take(remaining)
    if _has_confidences(shard, job) and links.values.shape[1] == len(LINK):
        links = links.with_values(np.insert(links.values, len(LINK), 100, axis=1))
    scored = _scores_to_arrow(scores, kept_rows(reasons)) if scores else None
    table = _shard_table(shard, text, sides, links, scored, job.keep_text)
    files = _files(shard.path, table, job)
    (path, content), *copies = ((name, store.put_unlisted(data)) for name, data in files)
    written = Shard(
        path=path,
        rows=len(text),
        sha256=content,
        sides=tuple(side.counts(links, number) for number, side in enumerate(sides)),
        links=count_origins(links.values[:, ORIGIN]),
        copies=dict(copies),
    )
    return EncodeResult(*drops, written)


def _cut_words(shard: PendingShard, setup: TextSetup, job: Job, store: Store) -> list[_EncodedSide]:
    """Encode each side of a shard with a word model."""
    words = read_words(shard, store)
    # Text in BPE keeps its pieces, unless the job has learned other codes.
    already_cut = shard.corpus.stage == "bpe" and bool(job.vocabulary.files)
    whole = [side.whole() for side in words] if shard.corpus.stage == "bpe" else words
    encoder = load_encoder(setup, job, store, already_cut)
    return [
        _EncodedSide(side, encoder(pieces if already_cut else side), None, *keys_and_cases(side))
        for side, pieces in zip(whole, words, strict=True)
    ]


def _cut_lines(
    shard: PendingShard, text: pa.Table, setup: TextSetup, job: Job, store: Store
) -> list[_EncodedSide]:
    """Encode each side of a shard with a line model, given the `text` of its remaining rows."""
    encoder, table = load_line_encoder(setup, job, store), store.get_table(shard.words)
    sides = []
    for side, _ in shard.sides:
        located = found_words(table, side)
        subwords = encoder(column(text, side), located.spans)
        sides.append(
            _EncodedSide(located.words, subwords, located.spans, *keys_and_cases(located.words))
        )
    return sides


def _shard_table(
    shard: PendingShard,
    text: pa.Table,
    sides: list[_EncodedSide],
    links: Ragged,
    scores: pa.StructArray | None,
    keep_text: bool,
) -> pa.Table:
    columns: dict[str, Any] = {name: text[name] for name in ("file", "line", "url", "document")}
    columns["corpus"] = pa.repeat(shard.corpus.name, len(text))
    columns["links"] = links_to_arrow(links)
    for (name, language), side in zip(shard.sides, sides, strict=True):
        columns[f"{name}_lang"] = pa.repeat(language, len(text))
        columns[f"{name}_text"] = text[name]
        columns |= {f"{name}_{key}": values for key, values in side.columns(keep_text).items()}
    if links.values.shape[1] > len(LINK):
        columns[CONFIDENCES] = links.with_values(links.values[:, -1].astype(np.uint8)).to_arrow()
    if scores:
        columns[SCORES] = scores
    has = "src_subword_spans" in columns, CONFIDENCES in columns
    return pa.table(
        columns, shard_schema(len(sides), keep_text, *has, scores.type.names if scores else ())
    )


def _files(path: str, table: pa.Table, job: Job) -> Iterator[tuple[str, bytes]]:
    """Yield the path and the bytes of a shard in each of the job's formats."""
    if "arrow" in job.formats:
        yield path, table_bytes(table, "zstd", BLOCK_ROWS)
    if "webdataset" in job.formats:
        blocks = table.combine_chunks().to_batches(BLOCK_ROWS)
        yield tar_path(path), tar_bytes(path, blocks, job.tar_sample)


def _read_scores(
    shard: PendingShard, text: pa.Table, rows: Array, linked: ShardLinks, job: Job, store: Store
) -> dict[str, Array]:
    """Return the scores of all of a shard's rows by name, with NaN for those that it lacks.

    rows: those that deduplication kept.
    """
    scores = {name: np.full(len(text), np.nan, np.float32) for name in job.scores(shard.corpus)}
    for name in job.scores_as_read(shard.corpus):
        scores[name][:] = column(text, SCORES).field(name)
    for rule, stored in zip(job.cleaning.scorers, shard.scores, strict=False):
        scores[rule.name][rows] = np.frombuffer(store.get(stored), np.float32)
    if linked.scores is not None:
        scores["misaligned"][rows] = linked.scores
    return scores


def _scores_to_arrow(scores: Mapping[str, Array], rows: Array) -> pa.StructArray:
    """Convert some rows' scores to a shard's column, in which a missing score is null."""
    columns = [pa.array(values[rows], mask=np.isnan(values[rows])) for values in scores.values()]
    return pa.StructArray.from_arrays(columns, list(scores))


def _record_drops(
    shard: PendingShard,
    text: pa.Table,
    reasons: pa.StringArray,
    scores: Mapping[str, Array],
    job: Job,
    store: Store,
) -> tuple[dict[str, int], str | None, tuple[str, ...]]:
    """Return the counts by reason, and the names in the store of the samples and of all rows."""

    def dropped(rows: Array) -> Iterator[DroppedRow]:
        for at, row in zip(rows, text.take(rows).to_pylist(), strict=True):
            texts = [row[side] for side, _ in shard.sides]
            row_scores = {name: values[at] for name, values in scores.items()}
            yield DroppedRow(
                reasons[at].as_py(), texts, row["file"], row["line"], row["url"], row_scores
            )

    corpus, drops = shard.corpus, Drops()
    for reason in reasons.drop_null().unique().to_pylist():
        rows = pc.indices_nonzero(pc.equal(reasons, reason)).to_numpy()
        for row in dropped(rows[:SAMPLES]):
            drops.add(row)
        drops.counts[reason] = len(rows)
    writer = DroppedRowWriter(corpus.name, corpus.split, job.keep_text, store)
    if job.cleaning.keep_dropped:
        for row in dropped(np.flatnonzero(reasons.is_valid())):
            writer.add(corpus.languages, row)
    return dict(drops.counts), save_samples({corpus.languages: drops}, store), writer.flush()
