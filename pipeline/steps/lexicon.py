"""Building the lexicon, and the aligner's tables of word pairs, from a job's dictionaries."""

import io
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cemat.common.lines import read_stream
from cemat.common.ragged import Array, Ragged
from cemat.dictionaries.forms import conversion_direction, convert_chinese
from cemat.dictionaries.lexicon import Spell, build_lexicon
from cemat.dictionaries.muse import WordList, parse_dictionary
from cemat.dictionaries.word_pairs import Side, WordPairs
from cemat.pipeline.steps.count import WordCounts
from cemat.pipeline.steps.job import Dictionary, Job
from cemat.pipeline.steps.normalize import normalize_lines
from cemat.pipeline.steps.tokenize import splitter
from cemat.pipeline.steps.vocabulary import TextSetup, load_encoder, load_line_encoder
from cemat.pipeline.workspace.store import Store
from cemat.schemas.lexicon import LEXICON_FILE, Case
from cemat.schemas.pairs import Languages, base_language, pair_name
from cemat.schemas.rows import Origin, count_origins
from cemat.schemas.vocabulary import Vocabulary
from cemat.text.normalize import NOT_PLAIN, change_matching, clean_raw, strip_diacritics


@dataclass(frozen=True, slots=True)
class LexiconFiles:
    """The names in the store of the lexicon and of the aligner's tables.

    word_pairs: the aligner's table for each pair, by the pair's name.
    entries: for each pair, the number of entries of each origin in that table.
    """

    lexicon: str
    word_pairs: dict[str, str]
    entries: dict[str, dict[str, int]]
    warnings: tuple[str, ...]


def read_dictionary(dictionary: Dictionary, content: bytes) -> WordList:
    """Parse the content of a dictionary's file."""
    lines = read_stream(io.BytesIO(content), dictionary.name, dictionary.name)
    entries = parse_dictionary(lines, dictionary.name, dictionary.languages)
    return replace(entries, origin=dictionary.origin)


def clean_entries(
    job: Job,
    corpus_words: Callable[[str], pa.StringArray | None],
    language: str,
    words: pa.StringArray,
) -> pa.StringArray:
    """Give a dictionary's words the form that they have in the corpora.

    corpus_words: gives some words of a language's corpora, if it has any, to show their script.
    """
    words = change_matching(words, NOT_PLAIN, clean_raw)
    is_converted = base_language(language) == "zh" and not job.alignment.strict
    if is_converted and (corpus := corpus_words(language)) is not None:
        words = convert_chinese(words, conversion_direction(corpus))
    is_stripped = job.tokenizer(language).strip_diacritics
    return change_matching(words, "", strip_diacritics) if is_stripped else words


def make_lexicon(
    counts: Mapping[str, WordCounts],
    pairs: Sequence[Languages],
    dictionaries: Sequence[Dictionary],
    setup: TextSetup,
    job: Job,
    store: Store,
) -> LexiconFiles:
    """Build and store the lexicon, and the aligner's table for each pair that has entries."""
    lists = [read_dictionary(entry, store.get(entry.content)) for entry in dictionaries]

    def commonest(language: str) -> pa.StringArray | None:
        if language not in counts:
            return None
        return counts[language].words(store)[: 2**17].combine_chunks().cast(pa.string())

    warnings = [each.warning for each in lists if each.warning]
    warnings += [
        f"{file.name}: its first column looks like {each.languages[1]}. Swap the codes in its name."
        for file, each in zip(dictionaries, lists, strict=True)
        if each.origin == Origin.WORD_LIST and _looks_swapped(each, counts, store)
    ]
    known = WordPairs(lists, partial(clean_entries, job, commonest))
    warnings += known.warnings
    del lists
    pa.default_memory_pool().release_unused()
    seen = {code: _seen(known.sides[code], count, store) for code, count in counts.items()}
    with store.as_folder({}) as folder:
        build_lexicon(known, seen, *_spellers(setup, job, store)).save(folder)
        lexicon = store.put((folder / LEXICON_FILE).read_bytes())
    word_pairs, entries = {}, {}
    for languages in pairs:
        table = known.by_key(*languages) if job.alignment.strict else known.entries(*languages)
        if len(table.origin):
            word_pairs[pair_name(languages)] = store.put_table(table._asdict())
            entries[pair_name(languages)] = count_origins(table.origin)
    return LexiconFiles(lexicon, word_pairs, entries, tuple(warnings))


def _spellers(setup: TextSetup, job: Job, store: Store) -> tuple[Vocabulary, list[Spell]]:
    """Return the vocabulary, and the functions that spell a word for each place in a line."""
    if job.vocabulary.cuts_lines:
        lines = load_line_encoder(setup, job, store)
        return lines.vocabulary, [
            lambda _, words: lines.spell(words, is_attached=False),
            lambda _, words: lines.spell(words, is_attached=True),
        ]
    encoder = load_encoder(setup, job, store)

    def spell(language: str, words: list[str]) -> Ragged:
        if not words:
            return Ragged.from_lists([])
        normalized = normalize_lines(pa.array(words, pa.string()), language, "raw", job)
        return encoder(splitter(language, job, store)(normalized)).ids

    return encoder.vocabulary, [spell]


def _looks_swapped(entries: WordList, counts: Mapping[str, WordCounts], store: Store) -> bool:
    """Say whether a list's words occur more in the other column's language than in their own."""
    lead = 0
    for side, language in enumerate(entries.languages):
        corpus = pc.utf8_lower(counts.get(language, WordCounts()).words(store))
        own, other = (
            pc.sum(pc.is_in(corpus, pc.utf8_lower(entries.words[i])), min_count=0).as_py()
            for i in (side, 1 - side)
        )
        lead += other - own
    return lead > 0


def _seen(side: Side, counts: WordCounts, store: Store) -> Array:
    """Return bool [keys, cases], True where the corpora have a dictionary word in that casing."""
    seen = np.zeros((len(side.keys), len(Case)), bool)
    for batch in (
        pa.table({"word": counts.words(store)}).to_batches(2**20) if len(side.keys) else ()
    ):
        seen |= side.cases_in(batch["word"].cast(pa.string()))
    return seen
