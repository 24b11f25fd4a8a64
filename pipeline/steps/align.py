"""Align: learn each pair's aligner, build the lexicon, and link the words of each shard."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cemat.common.ragged import Array, Ragged
from cemat.dictionaries.lexicon import Spell, build_lexicon
from cemat.dictionaries.muse import WordList
from cemat.dictionaries.pharaoh import links_of_pairs
from cemat.dictionaries.word_pairs import ListedSide, WordPairs
from cemat.pipeline.inputs.stored_rows import CARRIED_LINKS
from cemat.pipeline.job import Dictionary, Job
from cemat.pipeline.steps.clean import normalize_lines
from cemat.pipeline.steps.read_summary import ReadSummary
from cemat.pipeline.steps.tokenize import splitter
from cemat.pipeline.steps.vocabulary import (
    JobVocabulary,
    TextSetup,
    WordCounts,
    load_encoder,
    load_line_encoder,
)
from cemat.pipeline.store import Store, column
from cemat.pipeline.work.carried_links import carried_links
from cemat.pipeline.work.links import ShardLinks, dictionary_links, strict_links
from cemat.pipeline.work.pending import (
    PairAligner,
    PendingShard,
    read_reasons,
    read_text,
    read_words,
)
from cemat.pipeline.work.shuffle import StoredFile
from cemat.pipeline.work.word_lists import clean_entries, read_dictionary
from cemat.schemas.aligner_file import aligner_file
from cemat.schemas.lexicon import LEXICON_FILE, Case
from cemat.schemas.manifest import INDUCED
from cemat.schemas.pairs import Languages, pair_name
from cemat.schemas.rows import Origin, count_origins
from cemat.schemas.vocabulary import Vocabulary


@dataclass(frozen=True, slots=True)
class LexiconFiles:
    """The names in the store of the lexicon and of the dictionary aligner's tables.

    word_pairs: the table for each pair, by the pair's name.
    entries: for each pair, the number of entries of each origin in that table.
    """

    lexicon: str
    word_pairs: dict[str, str]
    entries: dict[str, dict[str, int]]
    warnings: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class JobAligners:
    """All by which a job's words are linked and switched.

    statistical: each pair's aligner, if the recipe asks for them.
    files: the name in the store of each of those and of each induced dictionary, by its name in
        the output.
    """

    translations: LexiconFiles
    statistical: dict[str, PairAligner]
    files: dict[str, str]


def teaches_aligner(shard: PendingShard, job: Job) -> bool:
    """Say whether a shard's pair needs a statistical aligner, for its links or its dictionary."""
    corpus = shard.corpus
    is_induced = corpus.split == "train" and job.induces(corpus.languages)
    return is_induced or (job.alignment.statistical and corpus.is_bitext)


def learn_aligner(
    group: tuple[str, Iterable[PendingShard]], job: Job, store: Store
) -> Iterator[PairAligner]:
    """Train one pair's aligner on its training shards, or take the one that the recipe reuses."""
    from cemat.pipeline.work.aligner import pair_aligner

    shards = sorted(group[1], key=lambda shard: shard.order)
    yield pair_aligner(shards, _prior_entries(shards[0], job, store), job, store)


def _prior_entries(shard: PendingShard, job: Job, store: Store) -> str:
    """Store the dictionaries' entries for a shard's pair, in the script of that shard."""
    languages = shard.corpus.languages
    dictionaries = job.dictionaries_among(languages)

    def compute() -> StoredFile:
        words = dict(zip(languages, read_words(shard, store), strict=True))
        lists = [read_dictionary(entry, store.get(entry.content)) for entry in dictionaries]
        clean = partial(clean_entries, job, lambda c: words[c].distinct if c in words else None)
        return StoredFile(store.put_table(WordPairs(lists, clean).entries(*languages)._asdict()))

    tokenizers = list(map(job.tokenizer, languages))
    inputs = shard.words, languages, dictionaries, tokenizers, job.alignment.strict
    return str(store.cached("aligner", StoredFile, inputs, compute).content)


def build_lexicon_files(
    summary: ReadSummary,
    job: Job,
    store: Store,
    vocabulary: JobVocabulary,
    trained: Iterable[PairAligner],
) -> Iterator[JobAligners]:
    """Make the lexicon of the recipe's dictionaries, and of those that the aligners induced."""
    counts, setup = vocabulary.counts, vocabulary.setup
    pairs = sorted({corpus.languages for corpus in summary.corpora if corpus.is_bitext})
    aligners = {pair_name(a.languages): a for a in sorted(trained, key=lambda a: a.languages)}
    induced = [
        Dictionary(
            name=f"{INDUCED}{pair}.txt",
            languages=aligner.languages,
            content=aligner.entries,
            origin=Origin.INDUCED,
        )
        for pair, aligner in aligners.items()
        if aligner.entries
    ]
    dictionaries = [*job.dictionaries_among(counts), *induced]
    translations = store.cached(
        "lexicon",
        LexiconFiles,
        (counts, pairs, setup, dictionaries, job.alignment.strict),
        lambda: _lexicon(counts, pairs, dictionaries, setup, job, store),
    )
    statistical = aligners if job.alignment.statistical else {}
    files = {dictionary.name: dictionary.content for dictionary in induced}
    files |= {aligner_file(pair): a.counts for pair, a in statistical.items() if a.counts}
    yield JobAligners(translations, statistical, files)


def align(
    shard: PendingShard, job: Job, store: Store, aligners: JobAligners
) -> Iterator[PendingShard]:
    """Link the words of a shard's remaining rows, and yield it with `links` filled in."""
    corpus, pair = shard.corpus, pair_name(shard.corpus.languages)
    word_pairs, aligner = aligners.translations.word_pairs.get(pair), aligners.statistical.get(pair)
    may_bring_links = corpus.stage == "tokenized" or job.entries[corpus.entry].is_stored
    if shard.kept == shard.over_cap or not (aligner or word_pairs or may_bring_links):
        yield shard
        return

    def compute() -> StoredFile:
        words = read_words(shard, store)
        given = _given_links(shard, store) if may_bring_links else None
        if corpus.stage == "bpe":
            words = [side.whole() for side in words]
        if aligner:
            from cemat.pipeline.work.aligner import statistical_links

            is_judged = bool(job.cleaning.misaligned)
            linked = statistical_links(words, given, corpus, aligner, is_judged, store)
        elif given is not None:
            linked = ShardLinks(given)
        elif word_pairs is None:
            return StoredFile(None)
        elif job.alignment.strict:
            linked = ShardLinks(strict_links(words, word_pairs, store))
        else:
            linked = ShardLinks(dictionary_links(words, corpus.languages, word_pairs, store))
        return StoredFile(store.put_table(linked.to_arrow()))

    rows = shard.chunks[0].text, shard.reasons, shard.over_cap, shard.words
    kind = corpus.languages, corpus.stage, corpus.split, corpus.is_cleaned
    inputs = rows, kind, aligner or word_pairs, job.alignment.strict, bool(job.cleaning.misaligned)
    yield replace(shard, links=store.cached("align", StoredFile, inputs, compute).content or "")


def _given_links(shard: PendingShard, store: Store) -> Ragged | None:
    """Return the links that came with a shard's remaining rows, from shards or a file of links."""
    text = read_text(shard, store).filter(read_reasons(shard, store).is_null())
    if CARRIED_LINKS in text.column_names:
        return carried_links(shard, text, store)
    if "links" not in text.column_names:
        return None
    flat = Ragged.from_arrow(column(text, "links"))
    return links_of_pairs(Ragged(flat.values.reshape(-1, 2), flat.offsets // 2))


def _lexicon(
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

    warnings = [word_list.warning for word_list in lists if word_list.warning]
    warnings += [
        f"{file.name}: its first column looks like {word_list.languages[1]}. "
        "Swap the codes in its name."
        for file, word_list in zip(dictionaries, lists, strict=True)
        if word_list.origin == Origin.WORD_LIST and _looks_swapped(word_list, counts, store)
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
        here, across = (
            pc.sum(pc.is_in(corpus, pc.utf8_lower(entries.words[i])), min_count=0).as_py()
            for i in (side, 1 - side)
        )
        lead += across - here
    return lead > 0


def _seen(side: ListedSide, counts: WordCounts, store: Store) -> Array:
    """Return bool [keys, cases], True where the corpora have a dictionary word in that casing."""
    seen = np.zeros((len(side.keys), len(Case)), bool)
    for batch in (
        pa.table({"word": counts.words(store)}).to_batches(2**20) if len(side.keys) else ()
    ):
        seen |= side.cases_in(batch["word"].cast(pa.string()))
    return seen
