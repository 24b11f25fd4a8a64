"""Clean: normalize a shard, hash its rows, and drop those that fail on their own merits."""

from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from cemat.common.errors import CematError
from cemat.pipeline.cleaning.duplicates import comparable, row_hashes
from cemat.pipeline.cleaning.filters.outside import code_version
from cemat.pipeline.cleaning.overlap import training_hashes
from cemat.pipeline.cleaning.text_faults import has_long_word, text_faults
from cemat.pipeline.inputs.reading import NO_LESSONS, Lessons
from cemat.pipeline.job import Job
from cemat.pipeline.store import Store, column
from cemat.pipeline.work.pending import Chunk, PendingShard, read_text
from cemat.schemas.manifest import TextStage
from cemat.text.normalize import normalize_bpe
from cemat.text.tokenizers.spaces import Spaces
from cemat.text.words import strings


@dataclass(frozen=True, slots=True)
class CleanResult:
    """The names in the store of this step's files, which `PendingShard` describes."""

    normalized: str
    hashes: str
    row_checks: str
    joined: str | None


def clean(shard: PendingShard, job: Job, store: Store, lessons: Lessons) -> Iterator[PendingShard]:
    """Normalize, hash and filter a shard's rows, and yield it with those files filled in.

    Several chunks are joined into one, so that later steps read one file.
    """
    corpus, chunks = shard.corpus, shard.chunks
    rules = job.cleaning_of(corpus)
    filters = job.cleaning.text_filters if corpus.is_cleaned and corpus.is_bitext else ()
    if not (filters and job.cleaning.identifies_languages):
        lessons = NO_LESSONS
    inputs = (
        chunks if len(chunks) > 1 else chunks[0].text,
        [(code, job.tokenizer(code)) for code in corpus.languages],
        (corpus.stage, corpus.is_cleaned, filters, job.limits.word_characters),
        [limit == "auto" for limit in (rules.max_length, rules.max_ratio)],
        *filter(None, map(code_version, filters)),
        *lessons.languages,
    )
    done = store.cached(
        "clean",
        CleanResult,
        inputs,
        lambda: _clean(shard, job, store, lessons),
    )
    if done.joined:
        chunks = (Chunk(done.joined, shard.rows, shard.characters, None, chunks[0].place),)
    files = done.normalized, done.hashes, done.row_checks
    yield PendingShard(corpus, shard.place, chunks, shard.skipped, *files)


def normalize_lines(
    lines: pa.StringArray, language: str, stage: TextStage, job: Job
) -> pa.StringArray:
    """Normalize one language's lines as their `stage` requires."""
    if stage == "bpe":
        return normalize_bpe(lines)
    tokenizer = job.tokenizer(language)
    if stage == "tokenized":
        tokenizer = Spaces(strip_diacritics=tokenizer.strip_diacritics)
    return tokenizer.normalizer(language)(lines)


def _clean(shard: PendingShard, job: Job, store: Store, lessons: Lessons) -> CleanResult:
    text, corpus = read_text(shard, store), shard.corpus
    normalized = {
        s: normalize_lines(column(text, s), code, corpus.stage, job) for s, code in shard.sides
    }
    sides = [comparable(lines, corpus.stage == "raw") for lines in normalized.values()]
    limit, reasons = job.limits.word_characters, pa.nulls(shard.rows, pa.string())
    is_long = has_long_word(list(normalized.values()), limit)
    if corpus.is_cleaned:
        rules, identifier = job.cleaning_of(corpus), lessons.identifier(store.get)
        reasons = text_faults(sides, is_long, corpus.languages, rules, identifier)
    elif is_long.any():
        row = text.slice(is_long.argmax(), 1).to_pylist()[0]
        raise CematError(
            f"{row['file']}:{row['line']}: this row of {corpus.name!r} has over {limit:,} "
            "characters without a space. Remove it, or raise `limits: {word_characters: …}`."
        )
    hashes = {
        side: training_hashes(strings(as_if_raw(lines, code, corpus.stage, job))).to_arrow()
        for (side, code), lines in zip(shard.sides, sides, strict=True)
    }
    return CleanResult(
        store.put_table({s: _changes(lines, column(text, s)) for s, lines in normalized.items()}),
        store.put(row_hashes(sides)),
        store.put_table({**hashes, "reason": reasons}),
        store.put_table(text) if len(shard.chunks) > 1 else None,
    )


def as_if_raw(lines: pa.StringArray, language: str, stage: TextStage, job: Job) -> pa.StringArray:
    """Normalize `comparable` lines as raw text, so that they hash alike at every stage.

    The user's tokenizer may not have normalized punctuation.
    """
    return lines if stage == "raw" else normalize_lines(lines, language, "raw", job)


def _changes(normalized: pa.StringArray, lines: pa.StringArray) -> pa.StringArray:
    """Return the normalized lines, with null for each that normalizing left as it was."""
    return pc.if_else(pc.equal(normalized, lines), None, normalized)
