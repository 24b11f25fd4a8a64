"""The first part of Publish: the manifest, with the warnings that the ledger calls for."""

import json
import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict
from importlib.metadata import version

import pyarrow as pa

from cemat.common import storage
from cemat.common.tables import table_bytes
from cemat.common.terminal import printable
from cemat.pipeline.drops import SAMPLES
from cemat.pipeline.inputs.reading import UNDETERMINED
from cemat.pipeline.job import CorpusPlan, Job
from cemat.pipeline.steps.align import JobAligners
from cemat.pipeline.steps.encode import BLOCK_ROWS, EncodedShard
from cemat.pipeline.steps.read_summary import ReadSummary
from cemat.pipeline.steps.vocabulary import JobVocabulary
from cemat.pipeline.store import Store
from cemat.pipeline.work.ledger import Ledger, add_ledgers
from cemat.schemas.documents import DOCUMENTS_FILE, UNSURE
from cemat.schemas.lexicon import LEXICON_FILE
from cemat.schemas.manifest import (
    DROPPED_FILE,
    DROPPED_ROWS,
    Corpus,
    Manifest,
    Shard,
    as_shown,
)
from cemat.schemas.pairs import pair_name

MANIFEST_NOTE, UNPUBLISHED_NOTE = "manifest", "unpublished"
_NOTABLE_DROP, _NOTABLE_DROP_IN_CRAWL = 0.1, 0.5
_NOTABLE_UNKNOWN = 0.01
_ASKED_FOR = (
    "credits",
    "header",
    "obsolete",
    "other_language",
    "other_reference",
    "over_cap",
    "test_suite",
)
_LOOSEN = " If they are good text, loosen `cleaning:`."
_ADVICE = {
    "valid_or_test": " They are in a valid or test set, and would make its scores too high.",
    "too_long": " If they are paragraphs or documents, split them into sentences first.",
    "ratio": " Check that the sides are in step, and split into sentences alike.",
    "too_short": _LOOSEN,
    UNSURE: " If `cemat shards report` shows no wrong matches, a lower `min_score:` keeps more.",
}


def ledger_by_corpus(shard: EncodedShard) -> tuple[str, Ledger]:
    return shard.ledger.corpus.key, shard.ledger


def write_manifest(
    summary: ReadSummary,
    job: Job,
    store: Store,
    vocabulary: JobVocabulary,
    aligners: JobAligners,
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
    corpora = {
        ledger.corpus: _corpus_record(ledger, records[ledger.corpus.key], job) for ledger in ledgers
    }
    dictionaries = job.dictionaries_among(code for plan in corpora for code in plan.languages)
    warnings = [
        *job.warnings,
        *summary.warnings,
        *(f"Left out {fault}" for fault in summary.bad_files[:SAMPLES]),
        *aligners.translations.warnings,
        *(warning for plan in corpora for warning in _corpus_warnings(corpora[plan], plan, job)),
    ]
    if len(summary.bad_files) > SAMPLES:
        warnings.append(f"Left out {len(summary.bad_files):,} files in all: see `bad_files`.")
    if job.dictionaries is not None and not dictionaries:
        warnings.append("No file in `dictionaries:` is for the recipe's languages.")
    samples = "".join(line for ledger in ledgers for line in _samples(ledger, job, store))
    dropped_rows = (name for ledger in ledgers for _, name in ledger.dropped_rows)
    manifest = Manifest(
        written_by=f"cemat {version('cemat')}",
        vocabulary=vocabulary.setup.fingerprint,
        block_rows=BLOCK_ROWS,
        keep_text=job.keep_text,
        settings={
            "cleaning": job.cleaning.recorded(),
            "limits": asdict(job.limits),
            "vocabulary": job.vocabulary.settings.recorded(),
            "dictionaries": {entry.name: entry.content for entry in dictionaries}
            | {name: sha for notes in job.notes for name, sha in notes.dictionaries.items()},
            "alignment": {"strict": job.alignment.strict}
            | ({"statistical": True} if job.has_confidences else {}),
            "libraries": {name: version(name) for name in ("sacremoses", "jieba")},
        },
        assets={
            **vocabulary.setup.files,
            **aligners.files,
            LEXICON_FILE: aligners.translations.lexicon,
            **_documents_file(summary, store),
            DROPPED_FILE: store.put(samples.encode(errors="backslashreplace")),
            **{f"{DROPPED_ROWS}{n:06d}.jsonl.gz": name for n, name in enumerate(dropped_rows)},
        },
        corpora=tuple(corpora.values()),
        warnings=tuple(dict.fromkeys(warnings)),
        bad_files=summary.bad_files,
        entries=aligners.translations.entries,
    )
    # A launcher that waits for the job shows them itself.
    for warning in () if job.workspace.is_locked else manifest.warnings:
        logging.getLogger("cemat").warning(printable(warning))
    store.write_note(UNPUBLISHED_NOTE, sorted(unpublished))
    storage.write_bytes(path := store.note_path(MANIFEST_NOTE), manifest.to_bytes())
    yield path


def _documents_file(summary: ReadSummary, store: Store) -> dict[str, str]:
    """Join the records of any documents in one asset."""
    if not summary.documents:
        return {}
    records = pa.concat_tables(store.each(store.get_table, summary.documents))
    return {DOCUMENTS_FILE: store.put(table_bytes(records, "zstd"))}


def _corpus_record(ledger: Ledger, shards: Mapping[tuple[int, int], Shard], job: Job) -> Corpus:
    """Build one corpus's record in the manifest, given its shards by their places."""
    plan, notes = ledger.corpus, job.notes[ledger.corpus.entry]
    return Corpus(
        name=plan.name,
        split=plan.split,
        languages=plan.languages,
        read=ledger.read,
        dropped=ledger.dropped,
        shards=tuple(shards[place] for place in sorted(shards)),
        direction=notes.direction,
        tagged=notes.tagged,
        weight=1.0 if plan.held_out else notes.weight,
        licences=notes.licences,
        stage=plan.stage,
        taken_from=notes.taken_from,
    )


def _samples(ledger: Ledger, job: Job, store: Store) -> Iterator[str]:
    """Yield the first few dropped rows of each reason, as lines of JSON."""
    plan, seen = ledger.corpus, Counter[str]()
    corpus = {"corpus": plan.name, "split": plan.split, "pair": pair_name(plan.languages)}
    files = sorted({file for files in ledger.samples.values() for file in files})
    contents = store.each(store.get, [name for _, name in files])
    samples = (
        sample for content in contents for sample in json.loads(content).get(corpus["pair"], ())
    )
    for sample in sorted(samples, key=lambda sample: sample["reason"]):
        seen[sample["reason"]] += 1
        if seen[sample["reason"]] <= SAMPLES:
            yield json.dumps(corpus | as_shown(sample, job.keep_text), ensure_ascii=False) + "\n"


def _advice(reason: str, job: Job) -> str:
    if reason in ("too_long", "ratio"):
        key = "max_ratio" if reason == "ratio" else "max_length"
        is_set = getattr(job.cleaning, key) != "auto"
        return _ADVICE[reason] + f" Or {'raise' if is_set else 'set'} `{key}` under `cleaning:`."
    is_filter = any(rule.name == reason for rule in job.cleaning.filters)
    return _LOOSEN if is_filter else _ADVICE.get(reason, "")


def _corpus_warnings(corpus: Corpus, plan: CorpusPlan, job: Job) -> Iterator[str]:
    """Yield a warning if a corpus has many dropped rows, many `<unk>`, or no linked word."""
    label = f"{corpus.name} ({corpus.split}, {corpus.pair})"
    notable = (_NOTABLE_DROP_IN_CRAWL if plan.crawled else _NOTABLE_DROP) * corpus.read
    cut_on = job.entries[plan.entry].given_scores
    is_share = job.cleaning.misaligned and job.cleaning.misaligned.keep
    asked_for = *_ASKED_FOR, *["misaligned"] * bool(is_share)
    for reason, count in corpus.dropped.items():
        is_asked_for = reason in asked_for or reason.removesuffix("_score") in cut_on
        if count > notable and not is_asked_for and plan.languages != UNDETERMINED:
            yield (
                f"{label}: {count / corpus.read:.0%} of its lines were dropped as {reason!r}. "
                f"`cemat shards dropped` shows some.{_advice(reason, job)}"
            )
    sides = [side for shard in corpus.shards for side in shard.sides]
    unknown, subwords = sum(s.unknown for s in sides), sum(s.subwords for s in sides)
    if unknown > _NOTABLE_UNKNOWN * subwords:
        yield (
            f"{label}: {unknown / subwords:.1%} of its subwords are <unk>. Learn the vocabulary "
            "from text in the same scripts. To keep a model of cemat's, or an imported one, add "
            "those with `cemat extend`."
        )
    wants_links = (job.dictionaries is not None or job.alignment.induce) and plan.is_bitext
    if wants_links and sides and not any(side.linked_words for side in sides):
        remedy = (
            "Inducing a dictionary takes some hundreds of training pairs."
            if job.induces(corpus.languages) or job.alignment.statistical
            else f"Add a dictionary for it, or write `alignment: {{induce: [{corpus.pair}]}}`."
        )
        yield f"{label}: no word is linked. {remedy}"
