"""What encoding waits for: the vocabulary, the lexicon and the word pairs of the aligner."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from cemat.pipeline.job import Dictionary, Job
from cemat.pipeline.steps.counts import Language
from cemat.pipeline.steps.slabs import Slab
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
    """A slab, with what its encoding needs."""

    slab: Slab
    setup: TextSetup
    word_pairs: str | None


def make_assets(languages: Sequence[Language], job: Job, store: Store) -> list[Ready]:
    counts = {language.code: language.counts for language in languages}
    slabs = {slab.path: slab for language in languages for slab in language.slabs}.values()
    pairs = sorted({slab.corpus.languages for slab in slabs if slab.corpus.is_bitext})
    induced = _induced(slabs)
    dictionaries = [*job.dictionaries_among(counts), *induced]
    setup = make_vocabulary(counts, job, store)
    translations = store.remember(
        Translations,
        (counts, pairs, setup, dictionaries, job.alignment.strict),
        lambda: make_translations(counts, pairs, dictionaries, setup, job, store),
    )
    store.write_note(ASSETS_NOTE, Assets(setup, translations, {d.name: d.content for d in induced}))
    return [
        Ready(slab, setup, translations.word_pairs.get(pair_name(slab.corpus.languages)))
        for slab in sorted(slabs, key=lambda slab: (slab.corpus, slab.place))
    ]


def _induced(slabs: Iterable[Slab]) -> list[Dictionary]:
    """A corpus can be too small to yield any entry."""
    contents = {slab.corpus.languages: slab.induced for slab in slabs}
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
