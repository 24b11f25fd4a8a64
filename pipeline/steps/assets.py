"""What encoding waits for: the vocabulary, the lexicon and the word pairs of the aligner."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from cemat.dictionaries.lexicon import build_lexicon
from cemat.dictionaries.muse import WordList, parse_dictionary
from cemat.dictionaries.word_pairs import Side, WordPairs
from cemat.pipeline.job import Dictionary, Job, Languages
from cemat.pipeline.steps.blocks import Block
from cemat.pipeline.steps.counts import Language, WordCounts
from cemat.pipeline.steps.screen import normalize
from cemat.pipeline.steps.tokenize import splitter
from cemat.pipeline.steps.vocabulary import TextSetup, load_encoder, make_vocabulary
from cemat.pipeline.store import Store
from cemat.pipeline.text.normalize import NOT_PLAIN, change_matching, clean_raw, strip_diacritics
from cemat.pipeline.text.words import strings
from cemat.schemas.lexicon import LEXICON_FILE, word_cases, word_keys
from cemat.schemas.lines import read_stream
from cemat.schemas.ragged import Array, Ragged
from cemat.schemas.rows import pair_name

ASSETS_NOTE = "assets"


@dataclass(frozen=True, slots=True)
class Translations:
    """The lexicon, and by the name of each pair the words that the aligner may link."""

    lexicon: str
    word_pairs: dict[str, str]
    warnings: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Assets:
    setup: TextSetup
    translations: Translations


@dataclass(frozen=True, slots=True)
class Ready:
    """A block, with what its encoding needs."""

    block: Block
    setup: TextSetup
    word_pairs: str | None


def make_assets(languages: Sequence[Language], job: Job, store: Store) -> list[Ready]:
    counts = {language.code: language.counts for language in languages}
    blocks = {block.path: block for language in languages for block in language.blocks}.values()
    pairs = sorted({block.corpus.languages for block in blocks if len(block.sides) == 2})
    setup = make_vocabulary(counts, job, store)
    translations = store.remember(
        Translations,
        (counts, pairs, setup, job.dictionaries),
        lambda: _translations(counts, pairs, setup, job, store),
    )
    store.write_note(ASSETS_NOTE, Assets(setup, translations))
    return [
        Ready(block, setup, translations.word_pairs.get(pair_name(block.corpus.languages)))
        for block in sorted(blocks, key=lambda block: (block.corpus, block.place))
    ]


def read_dictionary(dictionary: Dictionary, content: bytes) -> WordList:
    lines = read_stream(io.BytesIO(content), dictionary.name, dictionary.name)
    return parse_dictionary(lines, dictionary.name, dictionary.languages)


def _translations(
    counts: Mapping[str, WordCounts],
    pairs: list[Languages],
    setup: TextSetup,
    job: Job,
    store: Store,
) -> Translations:
    lists = [read_dictionary(d, store.get(d.content)) for d in job.dictionaries_among(counts)]
    encoder = load_encoder(setup, job, store)

    def clean(language: str, words: pa.StringArray) -> pa.StringArray:
        words = change_matching(words, NOT_PLAIN, clean_raw)
        is_stripped = job.tokenizer(language).strip_diacritics
        return change_matching(words, "", strip_diacritics) if is_stripped else words

    def spell(language: str, words: list[str]) -> Ragged:
        if not words:
            return Ragged.from_lists([])
        lines = normalize(pa.array(words, pa.string()), language, "raw", job)
        return encoder(splitter(language, job, store)(lines)).ids

    known = WordPairs(lists, clean)
    seen = {code: _seen(known.sides[code], count, store) for code, count in counts.items()}
    with store.as_folder({}) as folder:
        build_lexicon(known, seen, encoder.vocabulary.tags, spell).save(folder)
        lexicon = store.put((folder / LEXICON_FILE).read_bytes())
    word_pairs = {
        pair_name((source, target)): store.put_table(
            known.by_key(source, target, seen[source])._asdict()
        )
        for source, target in pairs
        if lists
    }
    return Translations(lexicon, word_pairs, tuple(e.warning for e in lists if e.warning))


def _seen(side: Side, counts: WordCounts, store: Store) -> Array:
    keys, cases = [word_keys([])], [word_cases([])]
    for batch in counts.read(store).to_batches(2**16) if len(side.keys) else ():
        keys.append(word_keys(words := strings(batch["word"])))
        cases.append(word_cases(words))
    return side.cases_in(np.concatenate(keys), np.concatenate(cases))
