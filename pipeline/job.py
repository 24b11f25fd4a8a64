"""The description of a job that every worker receives.

It stays small: long lists and assets are files in the work folder.
"""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Literal

from cemat.common.errors import CematError
from cemat.common.settings import Settings
from cemat.dictionaries.muse import PIVOT
from cemat.pipeline.cleaning.filters.wrong_language import WrongLanguage
from cemat.pipeline.cleaning.settings import Cleaning, Limits
from cemat.pipeline.inputs.entry import Budget, CorpusEntry, CorpusNotes, Pairing
from cemat.pipeline.inputs.reading import Source
from cemat.pipeline.store import Store, Workspace
from cemat.schemas.documents import PAIR_SCORE
from cemat.schemas.manifest import HELD_OUT, Split, TextStage
from cemat.schemas.pairs import Languages, base_language, is_bitext, pair_name
from cemat.schemas.rows import Origin
from cemat.schemas.tars import Sample
from cemat.text.subwords.model import LineModel, VocabularySettings
from cemat.text.subwords.registry import subword_model
from cemat.text.tokenizers.icu import Icu
from cemat.text.tokenizers.registry import default_tokenizer
from cemat.text.tokenizers.tokenizer import WordTokenizer
from cemat.text.well_known import doubted_among

ShardFormat = Literal["arrow", "webdataset"]
# A whole crawl has billions of sentences, and in shards of the usual size too many to list.
_SHARD_ROWS, _CRAWL_SHARD_ROWS = 20_000, 200_000


@dataclass(frozen=True, kw_only=True, order=True, slots=True)
class CorpusPlan:
    """One corpus of a job: one pair or language of an entry, or the held-out share of one.

    entry: the index of its entry in the recipe.
    cap: the most rows to keep, if there is a limit.
    """

    entry: int
    languages: Languages
    held_out: bool
    name: str
    split: Split
    stage: TextStage
    crawled: bool
    cap: int | None

    @property
    def is_cleaned(self) -> bool:
        """Whether cleaning applies, as it does to training data and to what is held out of it."""
        return self.split == "train" or self.held_out

    @property
    def is_bitext(self) -> bool:
        return is_bitext(self.languages)

    @property
    def key(self) -> str:
        """A name that no other corpus of the job has, to group by."""
        return f"{self.entry}/{pair_name(self.languages)}/{self.held_out}"

    @property
    def stem(self) -> str:
        """The beginning of the path of each of its shards."""
        name = re.sub(r"[^A-Za-z0-9_-]", "_", self.name)[:100]
        return f"{self.split}/{pair_name(self.languages)}/{name}"


@dataclass(frozen=True, kw_only=True, slots=True)
class Dictionary:
    """A dictionary or word list of the job. `content` is its file's name in the store."""

    name: str
    languages: Languages
    content: str
    origin: Origin = Origin.DICTIONARY


@dataclass(frozen=True, kw_only=True, slots=True)
class Alignment(Settings):
    """The recipe's `alignment:`, which says how words are linked.

    strict: link only the dictionaries' own word pairs, one to one, to reproduce the paper.
    induce: the pairs to induce a dictionary for, or True for all that have none.
    statistical: train a statistical aligner, which makes many-to-many links with confidences.
    reuse: shards whose statistical aligners serve in place of new ones.
    """

    strict: bool = False
    induce: bool | str | tuple[str, ...] = False
    statistical: bool = False
    reuse: str | None = None


@dataclass(frozen=True, kw_only=True, slots=True)
class VocabularyPlan:
    """The plan for where the job's subword model and vocabulary come from.

    model_file: the name of the subword model's file.
    files: the model and the vocabulary, if the recipe brings them, as names in the store.
    """

    settings: VocabularySettings
    model_file: str
    files: dict[str, str]

    @property
    def cuts_lines(self) -> bool:
        """Whether the model is a line model, which leaves the text as it is."""
        return issubclass(subword_model(self.model_file), LineModel)

    def default_tokenizer(self, language: str) -> WordTokenizer:
        """Return the tokenizer for a language that the recipe chooses none for."""
        return Icu() if self.cuts_lines else default_tokenizer(language)


@dataclass(frozen=True, kw_only=True, slots=True)
class Job:
    """All the settings that a worker needs to do any task of a job.

    Assets, a tokenizer's `model` among them, go by their names in the store.

    aligners: the reused statistical aligners, by pair.
    pairings: by its number, how each entry of documents or pages makes pairs of them.
    source_counts: each entry's number of sources.
    examples: one source for each entry and set of languages.
    """

    workspace: Workspace
    entries: tuple[CorpusEntry, ...]
    budgets: tuple[Budget, ...]
    notes: tuple[CorpusNotes, ...]
    pairings: dict[int, Pairing]
    source_counts: tuple[int, ...]
    examples: tuple[Source, ...]
    tokenizers: dict[str, WordTokenizer]
    dictionaries: tuple[Dictionary, ...] | None
    alignment: Alignment
    aligners: dict[str, str]
    vocabulary: VocabularyPlan
    cleaning: Cleaning
    limits: Limits
    keep_text: bool
    shard_lines: int | None
    formats: tuple[ShardFormat, ...]
    tar_sample: Sample
    warnings: tuple[str, ...]

    def store(self) -> Store:
        return Store(self.workspace)

    def shard_rows(self, entry: int) -> int:
        """Return the most rows in a shard of this entry."""
        default = _CRAWL_SHARD_ROWS if self.entries[entry].is_crawl else _SHARD_ROWS
        return self.shard_lines or default

    def expected_languages(self, source: Source) -> list[Languages]:
        return self.entries[source.entry].expected_languages(source)

    def cleaning_of(self, corpus: CorpusPlan) -> Cleaning:
        return self.cleaning if corpus.is_bitext else self.cleaning.within_one_language()

    def scores(self, corpus: CorpusPlan) -> list[str]:
        """List the scores in a corpus's shards. All corpora with as many sides have the same."""
        alike = (entry for entry in self.entries if len(entry.asked) == len(corpus.languages))
        names = [name for entry in alike for name in entry.given_scores]
        if corpus.is_bitext:
            names += [PAIR_SCORE] if self.pairings else []
            rules = *self.cleaning.scorers, self.cleaning.misaligned
            names += [rule.name for rule in rules if rule]
        return list(dict.fromkeys(names))

    def scores_as_read(self, corpus: CorpusPlan) -> list[str]:
        """List the scores that a corpus's rows have from the start."""
        is_paired = corpus.entry in self.pairings and corpus.is_bitext
        return [PAIR_SCORE] if is_paired else list(self.entries[corpus.entry].given_scores)

    @property
    def has_confidences(self) -> bool:
        """Whether the job's links have confidences. If any do, all do."""
        return self.alignment.statistical or any(entry.has_confidences for entry in self.entries)

    @property
    def teaches_languages(self) -> bool:
        """Whether it must identify languages, and may have text of one that is not well known."""
        if not (
            any(entry.is_crawl for entry in self.entries) or self.cleaning.identifies_languages
        ):
            return False
        languages = self.teaching_languages()
        return languages is None or bool(doubted_among(languages))

    def teaching_languages(self) -> set[str] | None:
        """Return the training data's languages, crawls aside, or None if only reading tells."""
        languages = set[str]()
        for number, entry in enumerate(self.entries):
            if entry.split == "train" and not entry.is_crawl:
                named = [source.languages for source in self.examples if source.entry == number]
                if not (named and all(named)):
                    return None
                languages.update(base_language(code) for codes in named for code in codes)
        return languages

    def waits(self, entry: int) -> bool:
        """Say whether an entry is read only after the others, since it needs what they teach."""
        return self.entries[entry].is_crawl and self.teaches_languages

    def tokenizer(self, language: str) -> WordTokenizer:
        return self.tokenizers.get(language) or self.vocabulary.default_tokenizer(language)

    def dictionaries_among(self, languages: Iterable[str]) -> list[Dictionary]:
        """List the dictionaries whose two languages are among these and English."""
        known = {*languages, PIVOT}
        return [entry for entry in self.dictionaries or () if known.issuperset(entry.languages)]

    def induces(self, languages: Languages) -> bool:
        """Say whether a dictionary is to be induced for this pair."""
        if not isinstance(self.alignment.induce, bool):
            return pair_name(languages) in self.alignment.induce
        listed = [
            set(e.languages) for e in self.dictionaries or () if e.origin == Origin.DICTIONARY
        ]
        is_served = set(languages) in listed or all({code, PIVOT} in listed for code in languages)
        return self.alignment.induce and is_bitext(languages) and not is_served

    def corpus(self, source: Source, languages: Languages, held_out: bool = False) -> CorpusPlan:
        """Return the corpus that a source's rows in these languages belong to."""
        entry, cap = self.entries[source.entry], self.budgets[source.entry].cap(languages)
        if cap and held_out:
            cap = max(1, round(cap * entry.held_out))
        return CorpusPlan(
            entry=source.entry,
            languages=languages,
            held_out=held_out,
            name=entry.name + HELD_OUT * held_out,
            split="valid" if held_out else entry.split,
            stage=entry.stage,
            crawled=entry.is_crawl,
            cap=cap,
        )


def check_corpora(corpora: Collection[CorpusPlan], job: Job) -> None:
    """Refuse corpora that the job is bound to fail on or to spoil.

    Their shards' paths may clash, Japanese may have no segmenter, or a filter may be unable to
    judge their languages.
    """
    seen: dict[str, CorpusPlan] = {}
    for corpus in corpora:
        if (other := seen.setdefault(corpus.stem.lower(), corpus)) != corpus:
            raise CematError(
                f"the corpora {other.name!r} and {corpus.name!r} would both be written to "
                f"{corpus.stem}. Rename one."
            )
    if job.vocabulary.cuts_lines:
        _check_lines_stay_whole(corpora, job)
    elif any(
        corpus.stage == "raw" and base_language(code) == "ja" and code not in job.tokenizers
        for corpus in corpora
        for code in corpus.languages
    ):
        raise CematError(
            "Japanese needs a segmenter. Add `tokenizers: {ja: {name: kytea, model: FILE}}` for "
            "the paper's, or `tokenizers: {ja: {name: fugashi}}`, which needs no model file. "
            "`vocabulary: {sentencepiece: 8000}` needs neither."
        )
    bitexts = [corpus.languages for corpus in corpora if corpus.is_cleaned and corpus.is_bitext]
    for rule in job.cleaning.filters:
        # The corpora teach `wrong_language` their own languages.
        if not isinstance(rule, WrongLanguage):
            rule.check({code for languages in bitexts for code in languages})


def _check_lines_stay_whole(corpora: Collection[CorpusPlan], job: Job) -> None:
    """Refuse what would change the text before a line model sees it."""
    for code, tokenizer in job.tokenizers.items():
        if tokenizer.takes_raw_text or tokenizer.strip_diacritics:
            raise CematError(
                f"the tokenizer for {code!r} changes the text, and this vocabulary takes it as it "
                "is. Remove it from `tokenizers:`: words are found in every script without one."
            )
    for corpus in corpora:
        if corpus.stage == "bpe":
            raise CematError(
                f"the corpus {corpus.name!r} is already in BPE, and this vocabulary needs raw "
                "text. Give the raw text, or use `vocabulary: {codes: FILE}`."
            )
