"""The BuildVocabulary step, which makes the vocabulary, the lexicon and the aligner's tables."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from cemat.pipeline.steps.count import WordCounts
from cemat.pipeline.steps.induce import induced_dictionary
from cemat.pipeline.steps.job import Dictionary, Job
from cemat.pipeline.steps.lexicon import LexiconFiles, make_lexicon
from cemat.pipeline.steps.pending import PairAligner
from cemat.pipeline.steps.summarize import ReadSummary
from cemat.pipeline.steps.vocabulary import TextSetup, make_vocabulary
from cemat.pipeline.workspace.store import Store
from cemat.schemas.aligner_file import aligner_file
from cemat.schemas.pairs import pair_name


@dataclass(frozen=True, slots=True)
class EncodingAssets:
    """The files by which shards are encoded and aligned.

    induced: each induced dictionary's name in the store, keyed by its name in the output.
    aligners: each pair's statistical aligner.
    """

    setup: TextSetup
    translations: LexiconFiles
    induced: dict[str, str]
    aligners: dict[str, PairAligner]

    @property
    def aligner_files(self) -> dict[str, str]:
        """Each trained aligner's name in the store, keyed by its name in the output."""
        return {aligner_file(pair): own.counts for pair, own in self.aligners.items() if own.counts}


def build_vocabulary(
    summary: ReadSummary,
    job: Job,
    store: Store,
    counted: Mapping[str, WordCounts],
    induced: Iterable[Dictionary],
    trained: Iterable[PairAligner],
) -> Iterator[EncodingAssets]:
    """Make the vocabulary and the lexicon of the corpora that were read."""
    languages = sorted({code for corpus in summary.corpora for code in corpus.languages})
    counts = {code: counted.get(code, WordCounts()) for code in languages}
    pairs = sorted({corpus.languages for corpus in summary.corpora if corpus.is_bitext})
    aligners = {pair_name(a.languages): a for a in sorted(trained, key=lambda a: a.languages)}
    learned = [induced_dictionary(a.languages, a.entries) for a in aligners.values() if a.entries]
    induced = sorted([*induced, *learned], key=lambda dictionary: dictionary.languages)
    dictionaries = [*job.dictionaries_among(counts), *induced]
    setup = make_vocabulary(counts, job, store)
    translations = store.cached(
        "lexicon",
        LexiconFiles,
        (counts, pairs, setup, dictionaries, job.alignment.strict),
        lambda: make_lexicon(counts, pairs, dictionaries, setup, job, store),
    )
    files = {each.name: each.content for each in induced}
    yield EncodingAssets(setup, translations, files, aligners)
