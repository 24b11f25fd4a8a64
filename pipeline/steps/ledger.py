"""The manifest of a finished job, and the warnings that its numbers call for."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from importlib.metadata import version

from cemat.pipeline import storage
from cemat.pipeline.drops import SAMPLES, Tally
from cemat.pipeline.job import UNDETERMINED, CorpusPlan, Job
from cemat.pipeline.steps.arrange import Arranged
from cemat.pipeline.steps.assets import ASSETS_NOTE, Assets
from cemat.pipeline.steps.encode import BLOCK_ROWS, Encoded
from cemat.pipeline.store import Store
from cemat.schemas.lexicon import LEXICON_FILE
from cemat.schemas.manifest import DROPPED_FILE, Corpus, Manifest, Shard, add_counts
from cemat.schemas.pairs import pair_name
from cemat.schemas.settings import parse

MANIFEST_NOTE = "manifest"
_NOTABLE_DROP, _NOTABLE_DROP_IN_CRAWL = 0.1, 0.5
_NOTABLE_UNKNOWN = 0.01
_ASKED_FOR = ("header", "other_language", "other_reference", "over_cap")


def write_manifest(results: Sequence[tuple[CorpusPlan, Encoded]], job: Job, store: Store) -> None:
    arranged = Arranged.load(store)
    assets = parse(Assets, store.read_note(ASSETS_NOTE), ASSETS_NOTE)
    tallies = {account.corpus: list(account.tallies) for account in arranged.accounts}
    shards: defaultdict[CorpusPlan, list[Shard]] = defaultdict(list)
    for plan, result in results:
        tallies[plan].append(result.tally)
        shards[plan] += [result.shard] if result.shard else []
    corpora = {
        a.corpus: _account(a.corpus, a.read, tallies[a.corpus], shards[a.corpus], job)
        for a in arranged.accounts
    }
    dictionaries = job.dictionaries_among(code for plan in corpora for code in plan.languages)
    warnings = [
        *job.warnings,
        *arranged.warnings,
        *(f"Left out {fault}" for fault in arranged.bad_files[:SAMPLES]),
        *assets.translations.warnings,
        *(warning for plan in corpora for warning in _corpus_warnings(corpora[plan], plan, job)),
    ]
    if len(arranged.bad_files) > SAMPLES:
        warnings.append(f"Left out {len(arranged.bad_files):,} files in all: see `bad_files`.")
    if job.dictionaries is not None and not dictionaries:
        warnings.append("No file in `dictionaries:` is for the recipe's languages.")
    samples = "".join(line for plan in tallies for line in _samples(plan, tallies[plan], store))
    manifest = Manifest(
        written_by=f"cemat {version('cemat')}",
        vocabulary=assets.setup.fingerprint,
        block_rows=BLOCK_ROWS,
        keep_text=job.keep_text,
        settings={
            "cleaning": asdict(job.cleaning) | {"filters": " ".join(job.cleaning.filters)},
            "limits": asdict(job.limits),
            "vocabulary": {k: v for k, v in asdict(job.vocabulary).items() if k != "given"},
            "dictionaries": {entry.name: entry.content for entry in dictionaries},
            "alignment": {"strict": job.alignment.strict},
            "libraries": {name: version(name) for name in ("sacremoses", "jieba")},
        },
        assets={
            **assets.setup.files,
            **assets.induced,
            LEXICON_FILE: assets.translations.lexicon,
            DROPPED_FILE: store.put(samples.encode(errors="backslashreplace")),
        },
        corpora=tuple(corpora.values()),
        warnings=tuple(dict.fromkeys(warnings)),
        bad_files=arranged.bad_files,
        entries=assets.translations.entries,
    )
    storage.write_bytes(store.note_path(MANIFEST_NOTE), manifest.to_bytes())


def _account(
    plan: CorpusPlan, read: int, tallies: list[Tally], shards: list[Shard], job: Job
) -> Corpus:
    entry = job.entries[plan.entry]
    return Corpus(
        name=plan.name,
        split=plan.split,
        languages=plan.languages,
        read=read,
        dropped=add_counts(tally.dropped for tally in tallies),
        shards=tuple(shards),
        direction=entry.direction,
        tagged=entry.tagged,
    )


def _samples(plan: CorpusPlan, tallies: list[Tally], store: Store) -> Iterator[str]:
    """The first few dropped rows of each reason, as lines of JSON."""
    seen: Counter[str] = Counter()
    corpus = {"corpus": plan.name, "split": plan.split, "pair": pair_name(plan.languages)}
    for tally in tallies:
        wanted = any(seen[reason] < SAMPLES for reason in tally.dropped)
        for sample in tally.read_samples(store) if wanted else ():
            seen[sample["reason"]] += 1
            if seen[sample["reason"]] <= SAMPLES:
                yield json.dumps(corpus | sample, ensure_ascii=False) + "\n"


def _corpus_warnings(corpus: Corpus, plan: CorpusPlan, job: Job) -> Iterator[str]:
    label = f"{corpus.name} ({corpus.split}, {corpus.pair})"
    notable = (_NOTABLE_DROP_IN_CRAWL if plan.crawled else _NOTABLE_DROP) * corpus.read
    for reason, count in corpus.dropped.items():
        if count > notable and reason not in _ASKED_FOR and plan.languages != UNDETERMINED:
            yield (
                f"{label}: {count / corpus.read:.0%} of its lines were dropped as {reason!r}. "
                "`cemat shards dropped` shows some. If they are good text, loosen `cleaning:`"
                f"{' or use more `merges:`' * (reason in ('ratio', 'too_long'))}."
            )
    sides = [side for shard in corpus.shards for side in shard.sides]
    unknown, subwords = sum(s.unknown for s in sides), sum(s.subwords for s in sides)
    if unknown > _NOTABLE_UNKNOWN * subwords:
        yield (
            f"{label}: {unknown / subwords:.1%} of its subwords are <unk>. Learn the vocabulary "
            "from text in the same scripts or, to keep a model, add those with `cemat extend`."
        )
    wants_links = (job.dictionaries is not None or job.alignment.induce) and plan.is_bitext
    if wants_links and sides and not any(side.linked_words for side in sides):
        remedy = (
            "Inducing a dictionary takes some hundreds of training pairs."
            if job.induces(corpus.languages)
            else f"Add a dictionary for it, or write `alignment: {{induce: [{corpus.pair}]}}`."
        )
        yield f"{label}: no word is linked. {remedy}"
