"""`prepare --check`, which tries a little of everything that a job needs and estimates its size."""

import shutil
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from cemat.common import storage
from cemat.common.errors import CematError, Faults
from cemat.common.files import digest
from cemat.common.retries import MissingError, TransferError, rate_limited
from cemat.common.streams import open_input, until_intact, verified
from cemat.pipeline.inputs.entry import CorpusEntry
from cemat.pipeline.inputs.reading import (
    NO_LESSONS,
    BrokenInputError,
    Lessons,
    Reading,
    Rows,
    Source,
)
from cemat.pipeline.inputs.slips import slip_warnings
from cemat.pipeline.job import Job
from cemat.pipeline.output import check_output_folder, locked_folder, nearest_existing
from cemat.pipeline.plan import JobPlan
from cemat.pipeline.steps.read import read_entry_rows
from cemat.pipeline.steps.read_summary import no_text_message
from cemat.pipeline.steps.teach import SAMPLE_LINES, as_written, lessons_from
from cemat.pipeline.work.word_lists import read_dictionary
from cemat.schemas.pairs import Languages, base_language, pair_name
from cemat.text.taught_languages import TaughtLanguage

# Of an entry with more sources than this, or more crawl files or shards, an even sample
# stands for all.
_SAMPLE_SOURCES, _SAMPLE_DOCUMENTS, _SAMPLE_LARGE_FILES = 100, 30, 3
_SAMPLE_BYTES = 2**21
# Costs per byte of text, and of compressed crawl. docs/figures.md has the measurements.
_SECONDS_PER_TEXT, _SHARDS_PER_TEXT, _WORK_PER_TEXT = 0.25e-6, 1.5, 2.1
_SECONDS_PER_CRAWL = 0.5e-6


@dataclass(frozen=True, slots=True)
class EntrySize:
    """The estimated size of one entry.

    size: the bytes of its files as they are stored.
    text: the bytes of the sentences in them.
    characters: those that a sample of the sentences has.
    """

    name: str
    pairs: list[str]
    files: int
    size: int
    rows: int
    text: int
    characters: frozenset[str]


@dataclass(frozen=True, slots=True)
class JobEstimate:
    """The estimated time and disk space of a job.

    shards, work: the bytes of the shards, and of the work folder.
    """

    entries: list[EntrySize]
    core_seconds: float
    shards: int
    work: int
    warnings: list[str]


class _Teachers:
    """The first lines of each language in the samples, which teach as the whole corpora would.

    assets: the contents of the files that a reader would find in the store.
    """

    def __init__(self, job: Job, assets: dict[str, bytes]) -> None:
        self.assets = assets
        self._job = job
        self._is_needed = job.teaches_languages
        self._lines: defaultdict[str, list[str]] = defaultdict(list)
        self._counts: Counter[tuple[str, str]] = Counter()

    def add(self, rows: Rows, entry: CorpusEntry) -> None:
        if self._is_needed and entry.split == "train" and not entry.is_crawl:
            for code, texts in zip(rows.languages, rows.texts, strict=True):
                taken = texts[: SAMPLE_LINES - self._counts[entry.name, code]]
                self._counts[entry.name, code] += len(taken)
                self._lines[base_language(code)] += (as_written(t, entry.stage) for t in taken)

    @cached_property
    def lessons(self) -> Lessons:
        models = {}
        for language, lines in self._lines.items():
            if taught := TaughtLanguage.learn(lines[:: len(lines) // SAMPLE_LINES or 1]):
                models[language] = digest(content := taught.to_bytes())
                self.assets[models[language]] = content
        return lessons_from(models, self._job)


def check(plan: JobPlan) -> JobEstimate:
    """Try a job's output folder, dictionaries and a sample of sources, and estimate its size.

    Whatever would make the job fail is reported in one message.
    """
    job, contents = plan.job, {digest(content): content for content in plan.assets}
    faults, warnings, crawled = Faults(), list(job.warnings), 0
    with faults.noted():
        _check_output(job)
    for dictionary in job.dictionaries or ():
        with faults.noted():
            warnings += filter(
                None, [read_dictionary(dictionary, contents[dictionary.content]).warning]
            )
    teachers, sizes = _Teachers(job, contents), {}
    for number in sorted(range(len(job.entries)), key=job.waits):
        with faults.noted(), rate_limited(job.budgets[number].retries):
            sources = [source for source in plan.sources if source.entry == number]
            sizes[number] = _size_entry(sources, job, teachers, warnings)
            crawled += sizes[number].size * job.entries[number].is_crawl
    faults.raise_any()
    entries = [sizes[number] for number in sorted(sizes)]
    text = sum(entry.text for entry in entries)
    shards, work = round(text * _SHARDS_PER_TEXT), round(text * _WORK_PER_TEXT)
    for folder in dict.fromkeys(map(nearest_existing, (job.workspace.out, job.workspace.work))):
        if not storage.is_url(folder) and (free := shutil.disk_usage(folder).free) < shards + work:
            warnings.append(f"{folder} has only {free / 1e9:,.1f} GB free.")
    seconds = text * _SECONDS_PER_TEXT + crawled * _SECONDS_PER_CRAWL
    return JobEstimate(entries, seconds, shards, work, warnings)


def _check_output(job: Job) -> None:
    """Write one small file in each place where the job would, or as near as exists."""
    workspace = job.workspace
    check_output_folder(workspace.out)
    for folder in (workspace.out, workspace.work):
        nearest = nearest_existing(folder)
        with locked_folder(folder, workspace) if nearest == folder else nullcontext():
            storage.write_bytes(probe := storage.join(nearest, f".cemat-{workspace.run}"), b"check")
            storage.remove(probe)


@dataclass(frozen=True, slots=True)
class _SourceSample:
    """A source's bytes, and its rows and text bytes as extrapolated from its start.

    languages: the pairs and languages in which a row was found.
    is_whole: all of the source was read.
    """

    size: int
    rows: float
    text: float
    languages: set[Languages]
    is_whole: bool
    characters: set[str]


def _size_entry(
    sources: list[Source], job: Job, teachers: _Teachers, warnings: list[str]
) -> EntrySize:
    """Estimate an entry's size from an even sample of its sources."""
    entry, budget = job.entries[sources[0].entry], job.budgets[sources[0].entry]
    most = _SAMPLE_LARGE_FILES if entry.is_crawl or entry.is_stored else _SAMPLE_SOURCES
    most = _SAMPLE_DOCUMENTS if entry.is_documents else most
    chosen, samples = sources[:: -(-len(sources) // most)], list[tuple[Source, _SourceSample]]()
    for tried, source in enumerate(chosen, 1):
        try:
            samples.append(
                (source, until_intact(partial(_sample, source, job, teachers, warnings)))
            )
        except (BrokenInputError, MissingError, TransferError) as error:
            warnings.append(str(error))
            is_allowed = (budget.max_bad_files or 0) * len(sources) >= tried - len(samples)
            if not is_allowed or (tried == len(chosen) and not samples):
                raise
    if not entry.is_documents:
        warnings += _check_yield(samples, len(chosen) == len(sources), job)
    elif not any(sample.rows for _, sample in samples):
        raise CematError(f"No document in a sample of {entry.name!r} can be read. {warnings[-1]}")
    totals = np.sum([(sample.size, sample.rows, sample.text) for _, sample in samples], axis=0)
    size, rows, text = (round(total * len(sources) / len(samples)) for total in totals)
    # A pair takes a sentence of two documents.
    rows = -(-rows // 2) if entry.is_documents else rows
    languages = {pair for source in sources for pair in job.expected_languages(source)}
    most_rows = sum(budget.cap(pair) or rows for pair in languages)
    if rows > most_rows > 0:
        rows, text = most_rows, text * most_rows // rows
    files = sum(len(source.paths) for source in sources)
    characters = frozenset[str]().union(*(sample.characters for _, sample in samples))
    pairs = sorted(map(pair_name, languages))
    return EntrySize(entry.name, pairs, files, size, rows, text, characters)


def _check_yield(
    samples: list[tuple[Source, _SourceSample]], has_all: bool, job: Job
) -> Iterator[str]:
    """Refuse an entry whose sample has no row, or that surely lacks one of its languages.

    Yields a warning for a language that is only missing from the sample.
    """
    with_rows = {pair for _, sample in samples for pair in sample.languages}
    expected = {pair for source, _ in samples for pair in job.expected_languages(source)}
    source, is_whole = samples[0][0], has_all and all(sample.is_whole for _, sample in samples)
    missing = " or ".join(repr(pair_name(pair)) for pair in sorted(expected - with_rows))
    name = job.entries[source.entry].name
    if is_whole and (missing or not with_rows):
        raise CematError(no_text_message(source, missing or "any language", job))
    if not with_rows:
        raise CematError(
            f"A sample of the corpus {name!r} gives 0 rows, so the job will most likely fail. "
            "Check its files and its languages."
        )
    if missing:
        yield f"A sample of {name!r} has no row in {missing}. If no file has any, the job fails."


def _sample(source: Source, job: Job, teachers: _Teachers, warnings: list[str]) -> _SourceSample:
    """Read the start of a source."""
    details = [storage.describe(path) for path in source.paths]
    size, rows, text = sum(described["size"] or 0 for described in details), 0, 0
    languages, characters = set[Languages](), set[str]()
    with verified(list(map(open_input, source.paths, details)), whole=False) as files:
        entry = job.entries[source.entry]
        assets = teachers.assets.__getitem__
        reading = Reading(source, entry.name, entry.split, job.limits, files, assets)
        reading.lessons = teachers.lessons if job.waits(source.entry) else NO_LESSONS
        sample = []
        for batch in read_entry_rows(entry, reading):
            teachers.add(batch, entry)
            sample.append(batch)
            rows += len(batch.lines)
            text += sum(len(line.encode()) for side in batch.texts for line in side)
            characters.update(*("".join(side) for side in batch.texts))
            languages.update([batch.languages] if batch.lines else ())
            if _SAMPLE_BYTES < (read := sum(file.tell() for file in files)) < size:
                warnings += slip_warnings(sample, entry, reading, is_whole=False)
                share = read / size
                return _SourceSample(size, rows / share, text / share, languages, False, characters)
    warnings += reading.warnings + slip_warnings(sample, entry, reading, is_whole=True)
    return _SourceSample(size, rows, text, languages, True, characters)
