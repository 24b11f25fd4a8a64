"""Planning a job from a recipe. Every path is found and every asset checked before work starts."""

import os
import uuid
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

from cemat.common.errors import CematError, Faults, suggest
from cemat.common.files import is_remote
from cemat.common.retries import rate_limited
from cemat.pipeline.assets import RecipeAssets, Tokenizers
from cemat.pipeline.inputs.entry import Assets, CorpusEntry, distinct_codes
from cemat.pipeline.inputs.given_rows import RowsEntry
from cemat.pipeline.inputs.paths import locate
from cemat.pipeline.inputs.reading import Source
from cemat.pipeline.inputs.shard_sets import ShardsEntry
from cemat.pipeline.job import Alignment, Job, check_corpora
from cemat.pipeline.output import is_within, work_folder
from cemat.pipeline.recipe import Recipe, load_recipe
from cemat.pipeline.steps.teach import check_taught
from cemat.pipeline.store import Workspace
from cemat.pipeline.versions import program_versions
from cemat.schemas.pairs import Languages, is_bitext, pair_name
from cemat.schemas.vocabulary import VOCABULARY_FILE
from cemat.text.languages import are_kin, canonical_code
from cemat.text.variants import folding_warning, name_in_job, variant_name


@dataclass(frozen=True, slots=True)
class JobPlan:
    """A job that is ready to launch, with the sources that it reads.

    assets: the contents of the files that the job's workers need in the store.
    places: for each of the job's entries, the place in the recipe of the entry that it is from.
    """

    job: Job
    sources: list[Source]
    assets: list[bytes]
    places: list[int]


def plan_job(
    recipe_path: Path | None,
    out: str | Path,
    rows: RowsEntry | None = None,
    work: str | os.PathLike[str] | None = None,
) -> JobPlan:
    """Load a recipe, find and check its files, and plan the job that writes to `out`.

    rows: the entry for a pipeline's own rows, which need no recipe and no other corpus.
    work: the work folder, if not the usual one.
    """
    recipe = load_recipe(recipe_path) if recipe_path else Recipe()
    recipe = replace(recipe, corpora=(*recipe.corpora, *filter(None, [rows])))
    out = locate(str(out), Path.cwd()).rstrip("/") or "/"
    work = work_folder(out, locate(os.fspath(work), Path.cwd()) if work else None)
    workspace = Workspace(out, work, uuid.uuid4().hex, program_versions())
    try:
        folder = recipe_path.absolute().parent if recipe_path else Path()
        if is_remote(base := locate(recipe.base, folder)):
            raise CematError("`base:` takes a local folder. Write each URL in full.")
        return _plan(recipe, Path(base), workspace)
    except CematError as error:
        raise CematError(f"{recipe_path}: {error}" if recipe_path else str(error)) from None


def _plan(recipe: Recipe, base: Path, workspace: Workspace) -> JobPlan:
    if not recipe.corpora:
        raise CematError("`corpora:` is missing or empty. List at least one corpus.")
    warnings: list[str] = []
    sources: list[Source] = []
    faults, assets, tokenizers = Faults(), RecipeAssets(base), Tokenizers()
    expanded: list[tuple[int, CorpusEntry]] = []
    for place, entry in enumerate(recipe.corpora):
        with faults.noted():
            expanded += ((place, e) for e in _expanded(entry, recipe, base, assets, warnings))
    recipe = replace(recipe, corpora=tuple(entry for _, entry in expanded))
    with faults.noted():
        vocabulary, tokenizers = assets.text_setup(recipe.chosen_vocabulary)
    stored = (code for entry in recipe.corpora if entry.is_stored for code in entry.codes)
    reused = [name for name in (*tokenizers, *stored) if name != canonical_code(name)]
    apart = tuple(sorted({*map(variant_name, recipe.variants), *reused}))
    recipe = replace(recipe, corpora=tuple(_keeping_apart(e, apart) for e in recipe.corpora))
    warnings += _language_warnings(recipe.corpora, tokenizers)
    for number, entry in enumerate(recipe.corpora):
        with faults.noted(), rate_limited(entry.budget.retries):
            sources += _numbered_sources(entry, number, base, warnings)
    counts = Counter(source.entry for source in sources)
    named = len(counts) == len(recipe.corpora) and all(source.languages for source in sources)
    languages = {code for source in sources for code in source.languages} if named else None
    chosen, entries = {}, []
    names = distinct_codes(recipe.tokenizers, apart)
    for name, tokenizer in zip(names, recipe.tokenizers.values(), strict=True):
        with faults.noted():
            chosen[name] = assets.tokenizer(tokenizer, canonical_code(name))
    chosen = {v: chosen[c] for v in languages or () if (c := canonical_code(v)) in chosen} | chosen
    with faults.noted():
        muse = assets.dictionaries(recipe.dictionaries, languages)
    with faults.noted():
        word_lists = tuple(assets.word_lists(recipe.word_lists, languages, workspace.out, warnings))
    for entry in recipe.corpora:
        with faults.noted():
            # These three change no row that is read, so they must not make a source be read again.
            plain = replace(entry, weight=1.0, max_sentences=None, licence=None)
            entries.append(plain.for_workers(assets))
    with faults.noted():
        aligners = assets.aligners(recipe.alignment.reuse) if recipe.alignment.reuse else {}
    with faults.noted():
        filters = tuple(rule.for_workers(base) for rule in recipe.cleaning.filters)
    faults.raise_any()
    examples = tuple({(source.entry, source.languages): source for source in sources}.values())
    formats = (recipe.formats,) if isinstance(recipe.formats, str) else recipe.formats
    expected = [recipe.corpora[source.entry].expected_languages(source) for source in examples]
    expected += [[] for entry in recipe.corpora if isinstance(entry, RowsEntry)]
    job = Job(
        workspace=workspace,
        entries=tuple(entries),
        budgets=tuple(entry.budget for entry in recipe.corpora),
        notes=tuple(entry.notes for entry in recipe.corpora),
        pairings={n: entry.pairing for n, entry in enumerate(recipe.corpora) if entry.pairing},
        source_counts=tuple(counts[number] for number in range(len(entries))),
        examples=examples,
        tokenizers=tokenizers | chosen,
        dictionaries=(*(muse or ()), *word_lists) if word_lists else muse,
        alignment=_alignment(recipe, expected, apart),
        aligners=aligners,
        vocabulary=vocabulary,
        cleaning=replace(recipe.cleaning, filters=filters),
        limits=recipe.limits,
        keep_text=recipe.keep_text,
        shard_lines=recipe.shard_lines,
        formats=tuple(sorted(set(formats))),
        tar_sample=recipe.tar_sample,
        warnings=tuple(warnings),
    )
    _check(job)
    return JobPlan(job, sources, assets.contents, [place for place, _ in expanded])


def _expanded(
    entry: CorpusEntry, recipe: Recipe, base: Path, assets: Assets, warnings: list[str]
) -> Iterator[CorpusEntry]:
    """Yield an entry as it is or, if it is a set of shards, an entry for each of its corpora."""
    if not isinstance(entry, ShardsEntry):
        yield entry
        return
    rescored = [rule.name for rule in recipe.cleaning.filters]
    corpora = list(entry.stored_corpora(base, assets, rescored))
    if any(corpus.notes.dictionaries for corpus in corpora) and not recipe.has_translations:
        warnings.append(
            f"{entry.name!r} keeps its links, but not its lexicon, so no word can be "
            "code-switched. For that, add `dictionaries:`, or `alignment: {induce: true}`."
        )
    yield from corpora


def _keeping_apart(entry: CorpusEntry, variants: Sequence[str]) -> CorpusEntry:
    """Tell an entry which of its languages keep a name of their own."""
    names = {name_in_job(code, variants) for code in entry.asked}
    return replace(entry, kept_apart=tuple(name for name in variants if name in names))


def _language_warnings(entries: Sequence[CorpusEntry], reused: Collection[str]) -> Iterator[str]:
    """Warn of variants that become one language, and of a new tag beside a related one."""
    spellings = defaultdict(list)
    for entry in entries:
        for name, code in zip(entry.codes, entry.asked, strict=True):
            spellings[name].append(code)
    for name, codes in spellings.items():
        yield from filter(None, [folding_warning(codes, "The corpora have")])
        if name not in reused and (kin := [code for code in reused if are_kin(name, code)]):
            yield (
                f"The reused vocabulary has no tag for {name!r}, so an untrained one is added. If "
                f"its {' or '.join(map(repr, kin))} is that language, use that code."
            )


def _alignment(
    recipe: Recipe, expected: Sequence[list[Languages]], apart: Sequence[str]
) -> Alignment:
    """Return the settings with the pairs in `induce` checked and given their canonical names."""
    asked = recipe.alignment
    if asked.reuse or recipe.cleaning.misaligned:
        asked = replace(asked, statistical=True)
    if asked.statistical and asked.strict:
        raise CematError(
            "`strict` does not go with `statistical`, `reuse` or `misaligned`. Remove it."
        )
    if isinstance(asked.induce, bool):
        return asked
    known = {pair_name(pair) for pairs in expected for pair in pairs if is_bitext(pair)}
    written = asked.induce.split(",") if isinstance(asked.induce, str) else asked.induce
    pairs = (name.strip().split("-" if "-" in name else "_") for name in written)
    names = tuple(pair_name(tuple(sorted(name_in_job(c, apart) for c in pair))) for pair in pairs)
    for name in names if all(expected) else ():
        if name not in known:
            raise CematError(f"`induce:` names {name}, which no corpus has. {suggest(name, known)}")
    return replace(asked, induce=names)


def _numbered_sources(
    entry: CorpusEntry, number: int, base: Path, warnings: list[str]
) -> Iterator[Source]:
    """Yield an entry's sources, numbered within each pair.

    That way, adding another pair's files renames no shard.
    """
    counts: Counter[Languages] = Counter()
    for source in entry.find_sources(base, warnings):
        yield replace(source, entry=number, number=counts[source.languages])
        counts[source.languages] += 1


def _check_caps(job: Job) -> None:
    """Refuse a cap for a pair or language that its entry surely lacks."""
    for number, (entry, budget) in enumerate(zip(job.entries, job.budgets, strict=True)):
        sources = (source for source in job.examples if source.entry == number)
        held = {pair_name(pair) for source in sources for pair in job.expected_languages(source)}
        for name in budget.max_sentences if isinstance(budget.max_sentences, dict) else ():
            if held and name not in held:
                raise CematError(
                    f"`max_sentences:` names {name}, which {entry.name!r} does not have. "
                    f"{suggest(name, held)}"
                )


def _check(job: Job) -> None:
    """Refuse a job that is bound to fail."""
    if VOCABULARY_FILE not in job.vocabulary.files and all(e.split != "train" for e in job.entries):
        raise CematError(
            "there is no training corpus to make a vocabulary from. Add one, or write "
            "`vocabulary: {reuse: SHARDS_OR_RUN}`."
        )
    for source in job.examples:
        if source.shard and is_within(source.paths[0], job.workspace.out):
            raise CematError(
                f"{source.paths[0]} is read by this job, which would replace it. Give --out "
                "another folder than that of `shards:`."
            )
    _check_caps(job)
    if (languages := job.teaching_languages()) is not None:
        check_taught(job, languages)
    for entry, rule in product(job.entries, job.cleaning.filters):
        if rule.name in entry.given_scores:
            raise CematError(
                f"{entry.name!r} has a score named as the filter {rule.name!r}. Rename it."
            )
    expected = ((source, job.expected_languages(source)) for source in job.examples)
    check_corpora([job.corpus(source, pair) for source, pairs in expected for pair in pairs], job)
