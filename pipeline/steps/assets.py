"""What encoding waits for: the vocabulary, the lexicon and the word pairs of the aligner."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from cemat.pipeline.job import Dictionary, Job
from cemat.pipeline.steps.blocks import Block
from cemat.pipeline.steps.counts import Language
from cemat.pipeline.steps.translations import Translations, make_translations
from cemat.pipeline.steps.vocabulary import TextSetup, make_vocabulary
from cemat.pipeline.store import Store
from cemat.schemas.files import digest
from cemat.schemas.manifest import INDUCED
from cemat.schemas.pairs import pair_name
from cemat.schemas.rows import Origin

ASSETS_NOTE = "assets"


@dataclass(frozen=True, slots=True)
class Assets:
    """induced: the induced dictionaries, by the names under which they are published."""

    setup: TextSetup
    translations: Translations
    induced: dict[str, str]


@dataclass(frozen=True, slots=True)
class Ready:
    """A block, with what its encoding needs."""

    block: Block
    setup: TextSetup
    word_pairs: str | None


def make_assets(languages: Sequence[Language], job: Job, store: Store) -> list[Ready]:
    counts = {language.code: language.counts for language in languages}
    blocks = {block.path: block for language in languages for block in language.blocks}.values()
    pairs = sorted({block.corpus.languages for block in blocks if block.corpus.is_bitext})
    induced = _induced(blocks)
    dictionaries = [*job.dictionaries_among(counts), *induced]
    setup = make_vocabulary(counts, job, store)
    translations = store.remember(
        Translations,
        (counts, pairs, setup, dictionaries, job.alignment.strict),
        lambda: make_translations(counts, pairs, dictionaries, setup, job, store),
    )
    store.write_note(ASSETS_NOTE, Assets(setup, translations, {d.name: d.content for d in induced}))
    return [
        Ready(block, setup, translations.word_pairs.get(pair_name(block.corpus.languages)))
        for block in sorted(blocks, key=lambda block: (block.corpus, block.place))
    ]


def _induced(blocks: Iterable[Block]) -> list[Dictionary]:
    """A corpus can be too small to yield any entry."""
    contents = {block.corpus.languages: block.induced for block in blocks}
    return [
        Dictionary(
            name=f"{INDUCED}{pair_name(pair)}.txt",
            languages=pair,
            content=content,
            origin=Origin.INDUCED,
        )
        for pair, content in sorted(contents.items())
        if content not in ("", digest(b""))
    ]
