"""From a recipe to a job: every path is found and every asset checked before any work starts."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import cemat.dictionaries
import cemat.pipeline
import cemat.schemas
from cemat.pipeline.given import Given
from cemat.pipeline.job import Budget, Entry, Job, Source, check_stems
from cemat.pipeline.paths import locate
from cemat.pipeline.recipe import CorpusEntry, Recipe, load_recipe
from cemat.pipeline.sources import find_sources
from cemat.pipeline.store import digest, to_json
from cemat.pipeline.text.language_id import check_identifiable
from cemat.pipeline.text.languages import canonical_code
from cemat.schemas.errors import CematError, require_extra
from cemat.schemas.vocabulary import VOCABULARY_FILE

# The libraries whose version can change what a step writes.
_LIBRARIES = (
    *("fastwarc", "fugashi", "jieba", "kytea", "langcodes", "py3langid", "pyarrow"),
    *("resiliparse", "sacremoses", "sentencex", "unidic-lite"),
)


@dataclass(frozen=True, slots=True)
class Plan:
    """`assets` are the files that the job's workers need in the store."""

    job: Job
    sources: list[Source]
    assets: list[bytes]


def plan_job(recipe_path: Path, out: str | Path, reference: bool = False) -> Plan:
    recipe = load_recipe(recipe_path)
    out = locate(str(out), Path.cwd()).rstrip("/") or "/"
    try:
        return _plan(recipe, recipe_path.absolute().parent, out, reference)
    except CematError as error:
        raise CematError(f"{recipe_path}: {error}") from None


def _plan(recipe: Recipe, base: Path, out: str, reference: bool) -> Plan:
    sources = [s for i, entry in enumerate(recipe.corpora) for s in find_sources(entry, i, base)]
    named = all(source.languages for source in sources)
    languages = {code for source in sources for code in source.languages} if named else None
    given = Given(base)
    vocabulary, tokenizers = given.text_setup(recipe.vocabulary, recipe.tokenizers)
    job = Job(
        out=out,
        run=uuid.uuid4().hex,
        program=program_fingerprint(),
        entries=tuple(_entry(entry, given) for entry in recipe.corpora),
        budgets=tuple(
            Budget(max_sentences=entry.caps, max_bad_files=entry.max_bad_files)
            for entry in recipe.corpora
        ),
        tokenizers=tokenizers,
        dictionaries=given.dictionaries(recipe.dictionaries, languages),
        vocabulary=vocabulary,
        cleaning=recipe.cleaning,
        limits=recipe.limits,
        keep_text=recipe.keep_text,
        shard_lines=recipe.shard_lines,
        reference=reference,
    )
    _check(job, sources)
    return Plan(job, sources, given.contents)


def _entry(entry: CorpusEntry, given: Given) -> Entry:
    return Entry(
        name=entry.name,
        split=entry.split,
        stage=entry.stage,
        encoding=entry.encoding,
        column_order=entry.codes if entry.tsv else (),
        columns={canonical_code(code): place for code, place in entry.columns.items()},
        quoted=entry.quoted,
        held_out=entry.held_out,
        trust_header=entry.trust_header,
        blocklist=entry.blocklist and given.blocklist(entry.blocklist),
    )


def _check(job: Job, sources: Sequence[Source]) -> None:
    examples = {(source.entry, source.languages): source for source in sources}.values()
    corpora = [job.corpus(source, languages) for source in examples for languages in source.yields]
    check_stems(corpora)
    if VOCABULARY_FILE not in job.vocabulary.given and all(e.split != "train" for e in job.entries):
        raise CematError(
            "there is no training corpus to make a vocabulary from. Add one, or write "
            "`vocabulary: {reuse: SHARDS_OR_RUN}`."
        )
    if "ja" not in job.tokenizers and any(
        c.stage == "raw" and "ja" in c.languages for c in corpora
    ):
        raise CematError(
            "Japanese needs a segmenter. Add `tokenizers: {ja: {name: kytea, model: FILE}}` for "
            "the paper's, or `tokenizers: {ja: {name: fugashi}}`, which needs no model file."
        )
    if "wrong_language" in job.cleaning.filters:
        require_extra("crawl")
        bitexts = (c.languages for c in corpora if c.is_cleaned and len(c.languages) == 2)
        check_identifiable({code for languages in bitexts for code in languages})


@cache
def program_fingerprint() -> str:
    """Changes with the code and the libraries, so that no result of another version is reused."""
    packages = cemat.dictionaries, cemat.pipeline, cemat.schemas
    folders = (Path(package.__path__[0]) for package in packages)
    code = b"".join(p.read_bytes() for folder in folders for p in sorted(folder.rglob("*.py")))
    return digest(code + to_json([_version(name) for name in _LIBRARIES]))


def _version(library: str) -> str | None:
    try:
        return version(library)
    except PackageNotFoundError:
        return None
