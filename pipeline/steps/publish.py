"""Publish: build the manifest, replace the output folder's files, and prune the work folder.

`manifest.json` is removed first and written last, so it never describes the wrong files. Each
function can be repeated without harm. What pruning leaves is what a later job could reuse.
"""

import json
import logging
import os
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import nullcontext, suppress
from dataclasses import asdict, dataclass
from importlib.metadata import version
from itertools import groupby
from pathlib import Path
from typing import get_args

from cemat.common import storage
from cemat.common.errors import CematError
from cemat.common.locks import locked
from cemat.common.terminal import printable
from cemat.pipeline.drops import SAMPLES
from cemat.pipeline.inputs.reading import UNDETERMINED
from cemat.pipeline.job import CorpusPlan, Job
from cemat.pipeline.output import (
    START_AFRESH,
    check_claim,
    holds_claim,
    is_published,
    journal_path,
    published_manifest,
    release_claim,
)
from cemat.pipeline.steps.align import JobAligners
from cemat.pipeline.steps.encode import BLOCK_ROWS, EncodedShard
from cemat.pipeline.steps.read import ReadSummary
from cemat.pipeline.steps.vocabulary import JobVocabulary
from cemat.pipeline.store import USED_NOTES, Store, Workspace, to_json
from cemat.pipeline.work.ledger import Ledger, add_ledgers
from cemat.schemas.lexicon import LEXICON_FILE
from cemat.schemas.manifest import (
    DROPPED_FILE,
    DROPPED_ROWS,
    INDUCED,
    MANIFEST_FILE,
    Corpus,
    Manifest,
    Shard,
    Split,
    as_shown,
    check_inside,
)
from cemat.schemas.pairs import pair_name

MANIFEST_NOTE, UNPUBLISHED_NOTE = "manifest", "unpublished"
_NOTABLE_DROP, _NOTABLE_DROP_IN_CRAWL = 0.1, 0.5
_NOTABLE_UNKNOWN = 0.01
_ASKED_FOR = ("header", "other_language", "other_reference", "over_cap", "test_suite")
_LOOSEN = " If they are good text, loosen `cleaning:`."
_ADVICE = {
    "valid_or_test": " They are in a valid or test set, and would make its scores too high.",
    "too_long": " If they are paragraphs or documents, split them into sentences first.",
    "ratio": " Check that the sides are in step, and split into sentences alike.",
    "too_short": _LOOSEN,
}
_FILES_PER_TASK = 200
# The work folder may hold other files too.
_SUBFOLDER = re.compile("[0-9a-f]{2}")
_STORED = re.compile(r"\.?[0-9a-f]{64}[.\w]*")
_NOTE = re.compile(r"[0-9a-f]{32}/([-\w]+/)?[.\w]+")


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


@dataclass(frozen=True, slots=True)
class FileChange:
    """A file of the output folder to write or to delete.

    content: its name in the store, or None to delete it.
    is_copied: the store keeps the content, for later jobs or for another file.
    """

    name: str
    content: str | None = None
    is_copied: bool = False


def plan_changes(draft: str, job: Job, store: Store) -> Iterator[tuple[FileChange, ...]]:
    """Withdraw the earlier manifest, and yield the changes to the output folder in batches.

    draft: the path of the new manifest.
    """
    workspace = job.workspace
    check_claim(workspace)
    manifest = Manifest.from_bytes(storage.read_bytes(draft), draft)
    before, files = published_manifest(workspace.out), manifest.checksums
    journal = journal_path(workspace)
    ours = set(json.loads(storage.read_bytes(journal)) if storage.is_file(journal) else ())
    ours.update(before.checksums if before else ())
    small = manifest.small_assets
    assets = [name for name, sha in small.items() if not is_published(name, sha, workspace)]
    for name in assets:
        store.get(files[name])
    new = [
        *assets,
        *(n for n in manifest.assets if n not in small),
        *store.read_note(UNPUBLISHED_NOTE),
    ]
    _check_nothing_is_lost(set(new) - ours, before, workspace)
    if before != manifest:
        is_guarded = workspace.is_locked or storage.is_url(workspace.out)
        with nullcontext() if is_guarded else locked(Path(workspace.out), writing=True):
            storage.write_bytes(journal, to_json(sorted(ours.union(files))))
            storage.remove(storage.join(workspace.out, MANIFEST_FILE))
    uses = Counter(files.values())
    changes = [FileChange(name) for name in sorted(ours.difference(files))]
    changes += [FileChange(n, files[n], n in manifest.assets or uses[files[n]] > 1) for n in new]
    return _batches(changes)


def _check_nothing_is_lost(names: set[str], before: Manifest | None, workspace: Workspace) -> None:
    """Refuse to overwrite a user's file under one of these names, or an edited dictionary."""
    out = workspace.out
    present = set(storage.names_in(out)).union(
        f"{split}/{name}"
        for split in (*get_args(Split), DROPPED_ROWS.rstrip("/"))
        for name in storage.files_under(storage.join(out, split))
    )
    for name in sorted(names & present):
        raise CematError(
            f"{storage.join(out, name)} is in the way, and is not cemat's. Move it, and run again."
            + ("" if before else f" {START_AFRESH}")
        )
    for name, checksum in before.assets.items() if before else ():
        if (
            name.startswith(INDUCED)
            and name in present
            and not is_published(name, checksum, workspace)
        ):
            raise CematError(
                f"{storage.join(out, name)} was edited. Move it, name it in `word_lists:`, and run "
                "again."
            )


def _batches(changes: list[FileChange]) -> Iterator[tuple[FileChange, ...]]:
    """Divide changes among tasks. Names that some disks take for one stay together, in order."""
    batches, count = defaultdict(list), len(changes) // _FILES_PER_TASK + 1
    for change in changes:
        batches[zlib.crc32(change.name.lower().encode()) % count].append(change)
    return map(tuple, batches.values())


def change_files(changes: tuple[FileChange, ...], job: Job, store: Store) -> Iterator[int]:
    """Make a batch of changes to the output folder, and yield their number."""
    check_claim(job.workspace)

    def change(file: FileChange) -> None:
        check_inside(file.name)
        target = storage.join(job.workspace.out, file.name)
        if file.content is None:
            storage.remove(target)
        elif store.has(file.content) and not file.is_copied:
            storage.move(store.path(file.content), target)
        elif not is_published(file.name, file.content, job.workspace):
            storage.write_bytes(target, store.get(file.content))

    store.each(change, changes)
    yield len(changes)


def publish(changed: int, job: Job, store: Store) -> Iterator[str]:
    """Write the manifest, once all the files are in place, and yield the output folder."""
    out = job.workspace.out
    check_claim(job.workspace)
    if not storage.is_file(path := storage.join(out, MANIFEST_FILE)):
        _remove_emptied_folders(job.workspace)
        storage.write_bytes(path, storage.read_bytes(store.note_path(MANIFEST_NOTE)))
    storage.remove(journal_path(job.workspace))
    yield out


def _remove_emptied_folders(workspace: Workspace) -> None:
    if not storage.is_url(workspace.out):
        folders = {
            Path(name).parent for name in json.loads(storage.read_bytes(journal_path(workspace)))
        }
        for folder in sorted({p for f in folders for p in (f, *f.parents)[:-1]}, reverse=True):
            with suppress(OSError):
                os.rmdir(Path(workspace.out, folder))


def list_used_notes(out: str, job: Job, store: Store) -> Iterator[str]:
    """Yield the notes that `Store.note_used` left."""
    return iter(store.notes_in(USED_NOTES))


def used_files(note: str, job: Job, store: Store) -> Iterator[tuple[str, list[str]]]:
    """Yield the files of one note. The key is their subfolder of the store."""
    return ((key, list(run)) for key, run in groupby(store.read_note(note), lambda name: name[:2]))


def list_subfolders(out: str, job: Job, store: Store) -> Iterator[tuple[str, list[str]]]:
    """Yield each subfolder of the store as a key, so that one with no used file is pruned too."""
    names = storage.names_in(storage.join(job.workspace.work, "store"))
    return ((name, []) for name in names if _SUBFOLDER.fullmatch(name))


def prune(group: tuple[str, Iterable[list[str]]], job: Job, store: Store) -> Iterator[int]:
    """Delete the unused files of one subfolder of the store, and yield their number."""
    folder = storage.join(job.workspace.work, "store", group[0])
    used = {name for names in group[1] for name in names}
    unused = [n for n in storage.names_in(folder) if n not in used and _STORED.fullmatch(n)]
    if unused and holds_claim(job.workspace):
        _remove(unused, folder)
    yield len(unused)


def finish(pruned: int, job: Job, store: Store) -> Iterator[str]:
    """Delete the notes of all launches, give up the claim, and yield the output folder."""
    workspace = job.workspace
    if holds_claim(workspace):
        folder = storage.join(workspace.work, "runs")
        _remove(list(filter(_NOTE.fullmatch, storage.files_under(folder))), folder)
        if workspace.is_suspect:
            storage.remove(workspace.damage_mark)
        release_claim(workspace)
    yield workspace.out


def _remove(names: list[str], folder: str) -> None:
    """Delete these files from a folder, and the local folders that this leaves empty."""
    paths = [storage.join(folder, name) for name in names]
    storage.each(storage.remove, paths, folder)
    for parent in () if storage.is_url(folder) else {os.path.dirname(path) for path in paths}:
        with suppress(OSError):
            while len(parent) >= len(folder):
                os.rmdir(parent)
                parent = os.path.dirname(parent)
