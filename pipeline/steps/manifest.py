"""The WriteManifest step, which builds the manifest of a job whose shards are all encoded."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict
from importlib.metadata import version

from cemat.common import storage
from cemat.pipeline.steps.assets import EncodingAssets
from cemat.pipeline.steps.corpus_warnings import corpus_warnings
from cemat.pipeline.steps.encode import BLOCK_ROWS, EncodedShard
from cemat.pipeline.steps.job import Job
from cemat.pipeline.steps.ledger import Ledger, add_ledgers
from cemat.pipeline.steps.summarize import ReadSummary
from cemat.pipeline.workspace.drops import SAMPLES
from cemat.pipeline.workspace.store import Store
from cemat.schemas.lexicon import LEXICON_FILE
from cemat.schemas.manifest import DROPPED_FILE, DROPPED_ROWS, Corpus, Manifest, Shard, as_shown
from cemat.schemas.pairs import pair_name

MANIFEST_NOTE, UNPUBLISHED_NOTE = "manifest", "unpublished"


def write_manifest(
    summary: ReadSummary,
    job: Job,
    store: Store,
    assets: EncodingAssets,
    encoded: Mapping[str, Ledger],
    shards: Iterable[EncodedShard],
) -> Iterator[str]:
    """Leave the manifest and its unpublished shards as notes, and yield the manifest's path.

    encoded: the sum of the shards' ledgers, by `CorpusPlan.key`.
    """
    records: defaultdict[str, dict[tuple[int, int], Shard]] = defaultdict(dict)
    unpublished: list[str] = []
    for shard in shards:
        if shard.record:
            records[shard.ledger.corpus.key][shard.place] = shard.record
            unpublished += shard.unpublished
    ledgers = [
        add_ledgers([read, encoded.get(read.corpus.key, Ledger(read.corpus))])
        for read in summary.ledgers
    ]
    corpora = {each.corpus: _corpus_record(each, records[each.corpus.key], job) for each in ledgers}
    dictionaries = job.dictionaries_among(code for plan in corpora for code in plan.languages)
    warnings = [
        *job.warnings,
        *summary.warnings,
        *(f"Left out {fault}" for fault in summary.bad_files[:SAMPLES]),
        *assets.translations.warnings,
        *(warning for plan in corpora for warning in corpus_warnings(corpora[plan], plan, job)),
    ]
    if len(summary.bad_files) > SAMPLES:
        warnings.append(f"Left out {len(summary.bad_files):,} files in all: see `bad_files`.")
    if job.dictionaries is not None and not dictionaries:
        warnings.append("No file in `dictionaries:` is for the recipe's languages.")
    samples = "".join(line for ledger in ledgers for line in _samples(ledger, job, store))
    dropped_rows = (name for ledger in ledgers for _, name in ledger.dropped_rows)
    manifest = Manifest(
        written_by=f"cemat {version('cemat')}",
        vocabulary=assets.setup.fingerprint,
        block_rows=BLOCK_ROWS,
        keep_text=job.keep_text,
        settings={
            "cleaning": job.cleaning.recorded(),
            "limits": asdict(job.limits),
            "vocabulary": job.vocabulary.settings.recorded(),
            "dictionaries": {entry.name: entry.content for entry in dictionaries},
            "alignment": {"strict": job.alignment.strict}
            | ({"statistical": True} if job.alignment.statistical else {}),
            "libraries": {name: version(name) for name in ("sacremoses", "jieba")},
        },
        assets={
            **assets.setup.files,
            **assets.induced,
            **assets.aligner_files,
            LEXICON_FILE: assets.translations.lexicon,
            DROPPED_FILE: store.put(samples.encode(errors="backslashreplace")),
            **{f"{DROPPED_ROWS}{n:06d}.jsonl.gz": name for n, name in enumerate(dropped_rows)},
        },
        corpora=tuple(corpora.values()),
        warnings=tuple(dict.fromkeys(warnings)),
        bad_files=summary.bad_files,
        entries=assets.translations.entries,
    )
    store.write_note(UNPUBLISHED_NOTE, sorted(unpublished))
    storage.write_bytes(path := store.note_path(MANIFEST_NOTE), manifest.to_bytes())
    yield path


def _corpus_record(ledger: Ledger, shards: Mapping[tuple[int, int], Shard], job: Job) -> Corpus:
    """Build one corpus's record in the manifest, given its shards by their places."""
    plan, entry = ledger.corpus, job.entries[ledger.corpus.entry]
    return Corpus(
        name=plan.name,
        split=plan.split,
        languages=plan.languages,
        read=ledger.read,
        dropped=ledger.dropped,
        shards=tuple(shards[place] for place in sorted(shards)),
        direction=entry.only_direction,
        tagged=entry.is_tagged,
    )


def _samples(ledger: Ledger, job: Job, store: Store) -> Iterator[str]:
    """Yield the first few dropped rows of each reason, as lines of JSON."""
    plan, seen = ledger.corpus, Counter[str]()
    corpus = {"corpus": plan.name, "split": plan.split, "pair": pair_name(plan.languages)}
    files = sorted({file for files in ledger.samples.values() for file in files})
    contents = store.each(store.get, [name for _, name in files])
    samples = (sample for each in contents for sample in json.loads(each).get(corpus["pair"], ()))
    for sample in sorted(samples, key=lambda sample: sample["reason"]):
        seen[sample["reason"]] += 1
        if seen[sample["reason"]] <= SAMPLES:
            yield json.dumps(corpus | as_shown(sample, job.keep_text), ensure_ascii=False) + "\n"
