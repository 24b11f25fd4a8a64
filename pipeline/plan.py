"""From a recipe to a job: every path is found and every asset checked before any work starts."""

import re
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from cemat.pipeline.given import Given
from cemat.pipeline.job import Alignment, Budget, Entry, Job, Source, check_stems
from cemat.pipeline.paths import locate
from cemat.pipeline.program import program_versions
from cemat.pipeline.recipe import CorpusEntry, Recipe, load_recipe
from cemat.pipeline.sources import find_sources
from cemat.pipeline.text.language_id import check_identifiable
from cemat.pipeline.text.languages import canonical_code
from cemat.schemas.errors import CematError, require_extra, suggest
from cemat.schemas.pairs import is_bitext, pair_name
from cemat.schemas.vocabulary import VOCABULARY_FILE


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
    warnings: list[str] = []
    sources = [
        s for i, entry in enumerate(recipe.corpora) for s in find_sources(entry, i, base, warnings)
    ]
    named = all(source.languages for source in sources)
    languages = {code for source in sources for code in source.languages} if named else None
    given = Given(base)
    vocabulary, tokenizers = given.text_setup(recipe.vocabulary, recipe.tokenizers)
    muse = given.dictionaries(recipe.dictionaries, languages)
    own = tuple(given.word_lists(recipe.word_lists, languages, out, warnings))
    formats = (recipe.formats,) if isinstance(recipe.formats, str) else recipe.formats
    job = Job(
        out=out,
        run=uuid.uuid4().hex,
        program=program_versions(),
        entries=tuple(_entry(entry, given) for entry in recipe.corpora),
        budgets=tuple(
            Budget(max_sentences=entry.caps, max_bad_files=entry.max_bad_files)
            for entry in recipe.corpora
        ),
        tokenizers=tokenizers,
        dictionaries=(*(muse or ()), *own) if own else muse,
        alignment=_alignment(recipe.alignment, sources),
        vocabulary=vocabulary,
        cleaning=recipe.cleaning,
        limits=recipe.limits,
        keep_text=recipe.keep_text,
        shard_lines=recipe.shard_lines,
        formats=tuple(sorted(set(formats))),
        tar_sample=recipe.tar_sample,
        reference=reference,
        warnings=tuple(warnings),
    )
    _check(job, sources)
    return Plan(job, sources, given.contents)


def _alignment(asked: Alignment, sources: Sequence[Source]) -> Alignment:
    """With each pair under its own name."""
    if isinstance(asked.induce, bool):
        return asked
    known = {pair_name(pair) for source in sources for pair in source.yields if is_bitext(pair)}
    written = asked.induce.split(",") if isinstance(asked.induce, str) else asked.induce
    pairs = (tuple(sorted(map(canonical_code, re.split("[-_]", name.strip())))) for name in written)
    names = tuple(map(pair_name, pairs))
    for name in names if all(source.yields for source in sources) else ():
        if name not in known:
            raise CematError(f"`induce:` names {name}, which no corpus has. {suggest(name, known)}")
    return replace(asked, induce=names)


def _entry(entry: CorpusEntry, given: Given) -> Entry:
    return Entry(
        name=entry.name,
        split=entry.split,
        stage=entry.stage,
        encoding=entry.encoding,
        column_order=entry.codes if entry.tsv or entry.links else (),
        columns={canonical_code(code): place for code, place in entry.columns.items()},
        quoted=entry.quoted,
        held_out=entry.held_out,
        trust_header=entry.trust_header,
        has_links=bool(entry.links),
        direction=entry.trains,
        tagged=entry.tagged,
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
        bitexts = (c.languages for c in corpora if c.is_cleaned and c.is_bitext)
        check_identifiable({code for languages in bitexts for code in languages})
