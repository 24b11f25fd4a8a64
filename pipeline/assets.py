"""What encoding waits for: the vocabulary, the lexicon and the word pairs of the aligner."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cemat.dictionaries.lexicon import build_lexicon
from cemat.dictionaries.muse import read_dictionary
from cemat.dictionaries.word_pairs import WordPairs
from cemat.pipeline.blocks import write_table
from cemat.pipeline.counts import WordCounts
from cemat.pipeline.plan import Job
from cemat.pipeline.text import normalize
from cemat.pipeline.text.tokenizer import load_tokenizer
from cemat.pipeline.vocabulary import load_encoder, write_vocabulary
from cemat.schemas.lexicon import word_key
from cemat.schemas.ragged import Array, Ragged
from cemat.schemas.rows import pair_name


@dataclass(frozen=True, slots=True)
class Assets:
    """A receipt for the vocabulary, lexicon and word pairs, all of which are in files."""

    vocabulary: str
    warnings: tuple[str, ...]


def word_pairs_path(languages: tuple[str, ...], job: Job) -> Path:
    return job.work / "word-pairs" / f"{pair_name(languages)}.arrow"


def write_assets(counts: Mapping[str, WordCounts], job: Job) -> Assets:
    fingerprint = write_vocabulary(counts, job)
    encoder = load_encoder(job.staged, fingerprint, job.reference)
    lists = [read_dictionary(file) for file in job.dictionaries or ()]

    def clean(language: str, word: str) -> str:
        settings, word = job.tokenizers.get(language), normalize.clean_raw(word)
        return normalize.strip_diacritics(word) if settings and settings.strip_diacritics else word

    def spell(language: str, words: list[str]) -> Ragged:
        if not words:
            return Ragged.from_lists([])
        return encoder(load_tokenizer(language, job.tokenizers[language], job.reference)(words)).ids

    pairs = WordPairs(lists, clean)
    keys = {code: _keys(counts.get(code) if lists else None) for code in job.languages}
    build_lexicon(pairs, keys, encoder.vocabulary.tags, spell).save(job.staged)
    for source, target in {c.languages for c in job.corpora if len(c.languages) == 2 and lists}:
        table = pairs.between(source, target, keys[source])
        write_table(word_pairs_path((source, target), job), table)
    return Assets(fingerprint, tuple(entries.warning for entries in lists if entries.warning))


def _keys(counts: WordCounts | None) -> Array:
    words = counts.summed()["word"].to_pylist() if counts else []
    return np.unique(np.fromiter(map(word_key, words), np.int64))
