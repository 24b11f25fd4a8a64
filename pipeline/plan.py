"""From a recipe to a job: every path is found and every asset checked before any work starts."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from cemat.dictionaries.muse import DictionaryFile, find_dictionaries
from cemat.pipeline.clean import Cleaning
from cemat.pipeline.paths import expand, pair_files
from cemat.pipeline.recipe import CorpusEntry, Paths, Recipe, Stage, VocabularyEntry, load_recipe
from cemat.pipeline.text.languages import canonical_code
from cemat.pipeline.text.tokenizer import load_tokenizer
from cemat.schemas.errors import CematError
from cemat.schemas.manifest import Split
from cemat.schemas.rows import pair_name
from cemat.schemas.text_setup import MODEL_FOLDER, TokenizerSettings, load_tokenizers
from cemat.schemas.vocabulary import VOCABULARY_FILE

WORK_FOLDER = ".cemat-work"
DEFAULT_MERGES = 32_000


@dataclass(frozen=True, slots=True)
class CorpusPlan:
    """One pair, or one language, of a recipe's entry. `languages` is in alphabetical order."""

    number: int
    name: str
    split: Split
    languages: tuple[str, ...]
    stage: Stage
    encoding: str

    @property
    def stem(self) -> str:
        """The beginning of the path of each of its shards."""
        name = re.sub(r"[^A-Za-z0-9_-]", "_", self.name)[:100]
        return f"{self.split}/{pair_name(self.languages)}/{name}"


@dataclass(frozen=True, slots=True)
class Source:
    """A file, or two that are read in lockstep."""

    corpus: CorpusPlan
    number: int
    paths: tuple[Path, ...]


@dataclass(frozen=True, kw_only=True, slots=True)
class Job:
    """What every worker is told. It stays small: the lists of input files travel as elements."""

    out: Path
    corpora: tuple[CorpusPlan, ...]
    tokenizers: dict[str, TokenizerSettings]
    dictionaries: tuple[DictionaryFile, ...] | None
    vocabulary: VocabularyEntry
    cleaning: Cleaning
    keep_text: bool
    shard_lines: int
    reference: bool

    @property
    def work(self) -> Path:
        return self.out / WORK_FOLDER

    @property
    def staged(self) -> Path:
        """Where the output is built, laid out as it will be published."""
        return self.work / "staged"

    @property
    def languages(self) -> list[str]:
        return sorted({language for corpus in self.corpora for language in corpus.languages})


def plan_job(recipe_path: Path, out: Path, reference: bool = False) -> tuple[Job, list[Source]]:
    recipe, base = load_recipe(recipe_path), recipe_path.absolute().parent
    try:
        corpora, sources = _plan_corpora(recipe, base)
        languages = {language for corpus in corpora for language in corpus.languages}
        vocabulary = _plan_vocabulary(recipe.vocabulary, base)
        if not vocabulary.reuse and not vocabulary.symbols:
            _check_training_data(corpora)
        folder = recipe.dictionaries and base / expand(recipe.dictionaries)
        job = Job(
            out=out.absolute(),
            corpora=corpora,
            tokenizers=_plan_tokenizers(recipe, base, corpora, vocabulary.reuse),
            dictionaries=tuple(find_dictionaries(folder, languages)) if folder else None,
            vocabulary=vocabulary,
            cleaning=recipe.cleaning,
            keep_text=recipe.keep_text,
            shard_lines=recipe.shard_lines,
            reference=reference,
        )
    except CematError as error:
        raise CematError(f"{recipe_path}: {error}") from None
    return job, sources


def _sides(entry: CorpusEntry) -> list[dict[str, Paths]]:
    """The files of each corpus in an entry, by language in alphabetical order."""
    named = (entry.parallel or entry.monolingual).items()
    sides = sorted((canonical_code(code), paths) for code, paths in named)
    return [dict(sides)] if entry.parallel else [dict([side]) for side in sides]


def _plan_corpora(recipe: Recipe, base: Path) -> tuple[tuple[CorpusPlan, ...], list[Source]]:
    corpora: dict[str, CorpusPlan] = {}
    sources = []
    for entry, sides in [(e, sides) for e in recipe.corpora for sides in _sides(e)]:
        corpus = CorpusPlan(
            len(corpora), entry.name, entry.split, tuple(sides), entry.stage, entry.encoding
        )
        if (other := corpora.setdefault(corpus.stem.lower(), corpus)) is not corpus:
            raise CematError(
                f"the corpora {other.name!r} and {entry.name!r} would both be written to "
                f"{corpus.stem}. Rename one."
            )
        sources += [Source(corpus, i, paths) for i, paths in enumerate(pair_files(sides, base))]
    return tuple(corpora.values()), sources


def _check_training_data(corpora: tuple[CorpusPlan, ...]) -> None:
    if all(corpus.split != "train" for corpus in corpora):
        raise CematError(
            "there is no training corpus to make a vocabulary from. Add one, or write "
            "`vocabulary: {reuse: SHARDS_OR_RUN}`."
        )


def _plan_vocabulary(entry: VocabularyEntry, base: Path) -> VocabularyEntry:
    if entry.reuse:
        given = base / expand(entry.reuse)
        for folder in (given, given / MODEL_FOLDER):
            if (folder / VOCABULARY_FILE).is_file():
                return replace(entry, reuse=str(folder))
        raise CematError(f"{given} has no {VOCABULARY_FILE}. `reuse:` takes shards or a run.")
    codes, symbols = (path and str(base / expand(path)) for path in (entry.codes, entry.symbols))
    for path in filter(None, (codes, symbols)):
        if not Path(path).is_file():
            raise CematError(f"{path} is not a file. Check the paths under `vocabulary:`.")
    merges = None if codes else entry.merges or DEFAULT_MERGES
    return replace(entry, merges=merges, codes=codes, symbols=symbols)


def _plan_tokenizers(
    recipe: Recipe, base: Path, corpora: tuple[CorpusPlan, ...], reuse: str | None
) -> dict[str, TokenizerSettings]:
    """The recipe's choice, else that of the reused vocabulary, else the language's default."""
    tokenizers = load_tokenizers(Path(reuse)) if reuse else {}
    for code, settings in recipe.tokenizers.items():
        model = settings.model and str(base / expand(settings.model))
        tokenizers[canonical_code(code)] = replace(settings, model=model)
    raw = {language for corpus in corpora if corpus.stage == "raw" for language in corpus.languages}
    for language in sorted({language for corpus in corpora for language in corpus.languages}):
        settings = tokenizers.get(language) or _default_tokenizer(language, language in raw)
        if settings.name in ("kytea", "fugashi"):
            load_tokenizer(language, settings)
        tokenizers[language] = settings
    return tokenizers


def _default_tokenizer(language: str, has_raw_text: bool) -> TokenizerSettings:
    if language != "ja":
        return TokenizerSettings(name="jieba" if language == "zh" else "moses")
    if not has_raw_text:
        return TokenizerSettings(name="spaces")
    raise CematError(
        "Japanese needs a segmenter. Add `tokenizers: {ja: {name: kytea, model: FILE}}` for the "
        "paper's, or `tokenizers: {ja: {name: fugashi}}`, which needs no model file."
    )
