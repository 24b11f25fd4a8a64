"""The manifest of a finished job."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from importlib.metadata import version

from cemat.pipeline import storage
from cemat.pipeline.drops import SAMPLES, Tally
from cemat.pipeline.job import CorpusPlan, Job
from cemat.pipeline.steps.arrange import Arranged
from cemat.pipeline.steps.assets import ASSETS_NOTE, Assets
from cemat.pipeline.steps.corpus_warnings import corpus_warnings
from cemat.pipeline.steps.encode import BLOCK_ROWS, Encoded
from cemat.pipeline.store import Store
from cemat.schemas.lexicon import LEXICON_FILE
from cemat.schemas.manifest import DROPPED_FILE, Corpus, Manifest, Shard, add_counts
from cemat.schemas.pairs import pair_name
from cemat.schemas.settings import parse

MANIFEST_NOTE = "manifest"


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
        *(warning for plan in corpora for warning in corpus_warnings(corpora[plan], plan, job)),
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
