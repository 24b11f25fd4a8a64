"""Cutting the rows that are still kept into words."""

from dataclasses import dataclass, replace

from cemat.pipeline.clean import kept_rows
from cemat.pipeline.job import Job
from cemat.pipeline.steps.slabs import Slab, read_normalized
from cemat.pipeline.store import Store, column, once_per_worker
from cemat.pipeline.text.tokenizer import Splitter, load_splitter
from cemat.pipeline.text.words import split_at_spaces
from cemat.schemas.text_setup import TokenizerSettings


@dataclass(frozen=True, slots=True)
class Tokenized:
    words: str


@once_per_worker(256)
def _splitter(key: tuple[str, TokenizerSettings, bool], store: Store) -> Splitter:
    return load_splitter(*key, store.get)


def splitter(language: str, job: Job, store: Store) -> Splitter:
    return _splitter((language, job.tokenizer(language), job.reference), store)


def tokenize_slab(slab: Slab, job: Job, store: Store) -> Slab:
    is_raw = slab.corpus.stage == "raw"

    def tokenize() -> Tokenized:
        rows = kept_rows(column(store.get_table(slab.reasons), "reason"))
        words = {}
        for (side, language), lines in zip(slab.sides, read_normalized(slab, store), strict=True):
            split = splitter(language, job, store) if is_raw else split_at_spaces
            words[side] = split(lines.take(rows)).to_arrow()
        return Tokenized(store.put_table(words))

    tokenizers = [(code, job.tokenizer(code)) for code in slab.corpus.languages if is_raw]
    inputs = [part.text for part in slab.parts], slab.normalized, slab.reasons, tokenizers
    done = store.remember(Tokenized, inputs, tokenize)
    return replace(slab, words=done.words)
