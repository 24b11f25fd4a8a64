"""The Encode step, which cuts a shard into subwords, then cleans, aligns and writes it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from cemat.common.ragged import Array, Ragged
from cemat.common.tables import table_bytes
from cemat.pipeline.cleaning.duplicates import comparable
from cemat.pipeline.cleaning.rules import add_faults, kept_rows, length_faults
from cemat.pipeline.cleaning.settings import Cleaning
from cemat.pipeline.steps.assets import EncodingAssets
from cemat.pipeline.steps.job import Job
from cemat.pipeline.steps.ledger import Ledger, row_files, sample_files
from cemat.pipeline.steps.links import aligned_links, given_links, no_links, strict_links
from cemat.pipeline.steps.pending import (
    PendingShard,
    found_words,
    read_reasons,
    read_text,
    read_words,
)
from cemat.pipeline.steps.row_scores import cut, read_scores, scores_to_arrow
from cemat.pipeline.steps.shard_drops import record_drops
from cemat.pipeline.steps.vocabulary import load_encoder, load_line_encoder
from cemat.pipeline.workspace.output import is_published
from cemat.pipeline.workspace.store import Store, column
from cemat.schemas.lexicon import word_cases, word_keys
from cemat.schemas.manifest import Shard, SideCounts, add_counts
from cemat.schemas.pairs import pair_name
from cemat.schemas.rows import (
    CONFIDENCES,
    LINK,
    ORIGIN,
    SCORES,
    Origin,
    count_origins,
    links_to_arrow,
    shard_schema,
    spans_to_arrow,
    times_linked,
)
from cemat.schemas.tars import tar_bytes, tar_path
from cemat.text.encoder import Subwords
from cemat.text.words import WordCache, Words

if TYPE_CHECKING:
    from cemat.pipeline.steps.statistical_links import ShardAligner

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

    def _linked_words(self, links: Ragged, side: int) -> int:
        """Count the words of this side that are in a link.

        The dictionary aligner's links cannot overlap, so their lengths are just added up.
        """
        if links.values.shape[1] > len(LINK) or (links.values[:1, ORIGIN] == Origin.GIVEN).any():
            return int(np.count_nonzero(times_linked(links, side, self.keys)))
        return int((links.values[:, 2 * side + 1] - links.values[:, 2 * side]).sum())

    def counts(self, links: Ragged, side: int) -> SideCounts:
        return SideCounts(
            words=len(self.keys.values),
            subwords=len(self.subwords.ids.values),
            unknown=len(self.subwords.unknown.flatten()),
            linked_words=self._linked_words(links, side),
        )


def encode(
    shard: PendingShard, job: Job, store: Store, assets: EncodingAssets
) -> Iterator[EncodedShard]:
    """Write a finished shard to the store.

    An earlier result is reused if its files are still in the store or in the output folder.
    """
    corpus, cleaning = shard.corpus, _cleaning(shard, job)
    is_parallel = len(shard.sides) == 2
    aligner = assets.aligners.get(pair_name(corpus.languages))
    limits = cleaning.min_length, cleaning.max_length, cleaning.max_ratio
    inputs = (
        (shard.chunks[0].text, shard.chunks[0].file, shard.reasons, shard.over_cap, shard.words),
        (shard.path, corpus.name, corpus.stage),
        (assets.setup.pieces, bool(job.vocabulary.files), job.keep_text),
        (limits if is_parallel and corpus.is_cleaned else None, corpus.is_cleaned),
        (_word_pairs(shard, assets), job.alignment.strict, job.formats, job.tar_sample),
        *([(aligner, job.cleaning.misaligned, corpus.split)] if job.alignment.statistical else []),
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
        lambda: _encode(shard, assets, job, store),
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


def encode_ledger(shard: EncodedShard, job: Job, store: Store) -> Iterator[tuple[str, Ledger]]:
    """Yield the rows that a shard kept and dropped. The key is its corpus."""
    yield shard.ledger.corpus.key, shard.ledger


def _word_pairs(shard: PendingShard, assets: EncodingAssets) -> str | None:
    return assets.translations.word_pairs.get(pair_name(shard.corpus.languages))


def _cleaning(shard: PendingShard, job: Job) -> Cleaning:
    return job.cleaning if shard.corpus.is_bitext else job.cleaning.within_one_language()


def _cuts(shard: PendingShard, job: Job) -> dict[str, float | None]:
    return {rule.name: rule.min_score for rule in job.cleaning.scorers if shard.corpus.is_bitext}


def _encode(shard: PendingShard, assets: EncodingAssets, job: Job, store: Store) -> EncodeResult:
    text, before = read_text(shard, store), read_reasons(shard, store)
    if job.vocabulary.cuts_lines:
        sides = _cut_lines(shard, text.filter(before.is_null()), assets, job, store)
    else:
        sides = _cut_words(shard, assets, job, store)
    reasons, scores = before, read_scores(shard, text, before, job, store)
    if shard.corpus.is_cleaned:
        kept, is_raw = text.filter(before.is_null()), shard.corpus.stage == "raw"
        lines = (comparable(column(kept, side), is_raw) for side, _ in shard.sides)
        subwords = [side.subwords.ids.lengths for side in sides]
        faults = length_faults(subwords, lines, _cleaning(shard, job))
        reasons = cut(add_faults(before, faults), scores, _cuts(shard, job))
    sides = _remaining(sides, before, reasons)
    aligner = _aligner(shard, assets, sides, store)
    if aligner and (rule := job.cleaning.misaligned):
        scores[rule.name][kept_rows(reasons)] = aligner.scores([side.words for side in sides])
        if shard.corpus.is_cleaned:
            least = assets.aligners[pair_name(shard.corpus.languages)].min_score
            before, reasons = reasons, cut(reasons, scores, {rule.name: least})
            sides = _remaining(sides, before, reasons)
    drops = record_drops(shard, text, reasons, scores, job, store)
    if not len(text := text.filter(reasons.is_null())):
        return EncodeResult(*drops, None)

    links = _links(shard, _word_pairs(shard, assets), aligner, text, sides, job, store)
    scored = scores_to_arrow(scores, kept_rows(reasons)) if scores else None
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


def _remaining(
    sides: list[_EncodedSide], before: pa.StringArray, reasons: pa.StringArray
) -> list[_EncodedSide]:
    """Take the rows that `reasons` keeps from sides that have those which `before` kept."""
    rows = kept_rows(reasons.take(kept_rows(before)))
    return sides if len(rows) == len(sides[0].keys) else [side.take(rows) for side in sides]


def _aligner(
    shard: PendingShard, assets: EncodingAssets, sides: list[_EncodedSide], store: Store
) -> "ShardAligner | None":
    """Load the statistical aligner, if the shard's pair has one and the shard has rows."""
    own = assets.aligners.get(pair_name(shard.corpus.languages))
    if own is None or not len(sides[0].keys):
        return None
    # Importing the compiler takes time that other jobs need not spend.
    from cemat.pipeline.steps.statistical_links import ShardAligner

    return ShardAligner([side.words for side in sides], shard.corpus, own, store)


def _cut_words(
    shard: PendingShard, assets: EncodingAssets, job: Job, store: Store
) -> list[_EncodedSide]:
    """Encode each side of a shard with a word model."""
    words = read_words(shard, store)
    # Text in BPE keeps its pieces, unless the job has learned other codes.
    already_cut = shard.corpus.stage == "bpe" and bool(job.vocabulary.files)
    whole = [side.whole() for side in words] if shard.corpus.stage == "bpe" else words
    encoder = load_encoder(assets.setup, job, store, already_cut)
    return list(map(_describe, whole, map(encoder, words if already_cut else whole)))


def _cut_lines(
    shard: PendingShard, text: pa.Table, assets: EncodingAssets, job: Job, store: Store
) -> list[_EncodedSide]:
    """Encode each side of a shard with a line model, given the `text` of its remaining rows."""
    encoder, table = load_line_encoder(assets.setup, job, store), store.get_table(shard.words)
    found = {side: found_words(table, side) for side, _ in shard.sides}
    return [
        _describe(own.words, encoder(column(text, side), own.spans), own.spans)
        for side, own in found.items()
    ]


def _shard_table(
    shard: PendingShard,
    text: pa.Table,
    sides: list[_EncodedSide],
    links: Ragged,
    scores: pa.StructArray | None,
    keep_text: bool,
) -> pa.Table:
    columns: dict[str, Any] = {name: text[name] for name in ("file", "line", "url", "document")}
    columns |= {"links": links_to_arrow(links), "corpus": pa.repeat(shard.corpus.name, len(text))}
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


@WordCache
def _keys_and_cases(words: list[str]) -> Ragged:
    table = np.array([word_keys(words), word_cases(words)])
    return Ragged.from_lengths(table.T.ravel(), np.full(len(words), 2))


def _describe(words: Words, subwords: Subwords, spans: Ragged | None = None) -> _EncodedSide:
    """Look up each word's lexicon key and case, and bundle them with the subwords."""
    keys, cases = _keys_and_cases(words.distinct).values.reshape(-1, 2).T
    columns = (values.take(words.lines.values) for values in (keys.copy(), cases.astype(np.uint8)))
    return _EncodedSide(words, subwords, spans, *map(words.lines.with_values, columns))


def _links(
    shard: PendingShard,
    word_pairs: str | None,
    aligner: "ShardAligner | None",
    text: pa.Table,
    sides: list[_EncodedSide],
    job: Job,
    store: Store,
) -> Ragged:
    """Return a shard's links. In a statistical job, each is followed by its confidence."""
    is_given = "links" in text.column_names
    if aligner and not is_given:
        return aligner.links([side.words for side in sides])
    if is_given or word_pairs is None:
        links = given_links(column(text, "links")) if is_given else no_links(len(text))
        if job.alignment.statistical and len(sides) == 2:
            return links.with_values(np.insert(links.values, len(LINK), 100, axis=1))
        return links
    if job.alignment.strict:
        return strict_links([side.keys for side in sides], word_pairs, store)
    return aligned_links([side.words for side in sides], shard.corpus.languages, word_pairs, store)


def _files(path: str, table: pa.Table, job: Job) -> Iterator[tuple[str, bytes]]:
    """Yield the path and the bytes of a shard in each of the job's formats."""
    if "arrow" in job.formats:
        yield path, table_bytes(table, "zstd", BLOCK_ROWS)
    if "webdataset" in job.formats:
        blocks = table.combine_chunks().to_batches(BLOCK_ROWS)
        yield tar_path(path), tar_bytes(path, blocks, job.tar_sample)
