"""Normalizing a slab, hashing its rows, and judging each row on its own."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cemat.pipeline.clean import add_faults, kept_rows
from cemat.pipeline.dedup import comparable, row_hashes, sentence_hashes
from cemat.pipeline.filters import FILTERS
from cemat.pipeline.job import Job, TextStage
from cemat.pipeline.steps.slabs import Slab, read_text
from cemat.pipeline.store import Store, column
from cemat.pipeline.text.normalize import load_normalizer, normalize_bpe
from cemat.pipeline.text.words import strings
from cemat.schemas.errors import CematError
from cemat.schemas.pairs import Languages
from cemat.schemas.ragged import Array


@dataclass(frozen=True, slots=True)
class Screened:
    normalized: str
    hashes: str
    screened: str


def screen_slab(slab: Slab, job: Job, store: Store) -> Slab:
    corpus = slab.corpus
    filters = job.cleaning.filters if corpus.is_cleaned and corpus.is_bitext else ()
    inputs = (
        [part.text for part in slab.parts],
        [(code, job.tokenizer(code)) for code in corpus.languages],
        (corpus.stage, corpus.is_cleaned, filters, job.limits.word_characters),
    )
    done = store.remember(Screened, inputs, lambda: _screen(slab, filters, job, store))
    return replace(slab, normalized=done.normalized, hashes=done.hashes, screened=done.screened)


def normalize(lines: pa.StringArray, language: str, stage: TextStage, job: Job) -> pa.StringArray:
    if stage == "bpe":
        return normalize_bpe(lines)
    settings = job.tokenizer(language)
    if stage == "tokenized":
        settings = replace(settings, name="spaces", model=None)
    return load_normalizer(language, settings, job.reference)(lines)


def _screen(slab: Slab, filters: tuple[str, ...], job: Job, store: Store) -> Screened:
    text, corpus = read_text(slab, store), slab.corpus
    normalized = {s: normalize(column(text, s), code, corpus.stage, job) for s, code in slab.sides}
    sides = [comparable(lines, corpus.stage == "raw") for lines in normalized.values()]
    limit, reasons = job.limits.word_characters, pa.nulls(slab.rows, pa.string())
    long = np.any([has_long_word(lines, limit) for lines in normalized.values()], axis=0)
    if corpus.is_cleaned:
        empty = np.any([pc.binary_length(side).to_numpy() == 0 for side in sides], axis=0)
        reasons = add_faults(reasons, {"empty": empty, "long_word": long})
    elif long.any():
        row = text.slice(long.argmax(), 1).to_pylist()[0]
        raise CematError(
            f"{row['file']}:{row['line']}: this row of {corpus.name!r} has over {limit:,} "
            "characters without a space. Remove it, or raise `limits: {word_characters: …}`."
        )
    for name in filters:
        reasons = _filtered(reasons, name, sides, corpus.languages)
    hashes = {
        side: sentence_hashes(as_if_raw(lines, language, corpus.stage, job))
        for (side, language), lines in zip(slab.sides, sides, strict=True)
    }
    return Screened(
        store.put_table({s: _changes(lines, column(text, s)) for s, lines in normalized.items()}),
        store.put(row_hashes(sides)),
        store.put_table({**hashes, "reason": reasons}),
    )


def as_if_raw(lines: pa.StringArray, language: str, stage: TextStage, job: Job) -> pa.StringArray:
    """`comparable` lines with punctuation normalized, which the user's tokenizer may not do."""
    return lines if stage == "raw" else normalize(lines, language, "raw", job)


def _changes(normalized: pa.StringArray, lines: pa.StringArray) -> pa.StringArray:
    return pc.if_else(pc.equal(normalized, lines), None, normalized)


def has_long_word(lines: pa.StringArray, limit: int) -> Array:
    """Tokenizers and BPE take more than linear time in the length of a run without spaces."""
    long = np.zeros(len(lines), bool)
    for row in np.flatnonzero(pc.binary_length(lines).to_numpy() > limit):
        long[row] = max(map(len, lines[row].as_py().split(" "))) > limit
    return long


def _filtered(
    reasons: pa.StringArray, name: str, sides: list[pa.StringArray], languages: Languages
) -> pa.StringArray:
    rows = zip(*(strings(side.take(kept_rows(reasons))) for side in sides), strict=True)
    return add_faults(
        reasons, {name: np.fromiter((FILTERS[name](r, languages) for r in rows), bool)}
    )
