"""Teach: learn the job's languages from the sources that are read first, to identify them by.

A job has this step only if a crawl or `wrong_language` may meet a language that is not well known.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass

from cemat.common.errors import CematError
from cemat.pipeline.inputs.reading import Lessons
from cemat.pipeline.job import CorpusPlan, Job
from cemat.pipeline.store import Store
from cemat.pipeline.work.pending import Chunk
from cemat.pipeline.work.samples import sample_rows
from cemat.schemas.escapes import unescaped
from cemat.schemas.manifest import TextStage
from cemat.schemas.pairs import base_language
from cemat.schemas.rows import SIDES
from cemat.text.language_id import ENOUGH, is_identifiable
from cemat.text.taught_languages import LEAST_CHARACTERS, TaughtLanguage
from cemat.text.well_known import WELL_KNOWN, doubted_among

# More gains little, and lets a language with much text win over a relative with little.
SAMPLE_LINES = 2_000
Teachers = tuple[str, Iterable[tuple[CorpusPlan, Chunk]]]


@dataclass(frozen=True, slots=True)
class TaughtResult:
    """What came of teaching a language.

    model: the name in the store of its `TaughtLanguage`, or None if it had too little text.
    """

    language: str
    model: str | None


def teachers_by_language(
    keyed: tuple[str, tuple[CorpusPlan, Chunk]],
) -> Iterator[tuple[str, tuple[CorpusPlan, Chunk]]]:
    """Yield a chunk of training rows under each of its languages. Other rows teach nothing."""
    corpus = keyed[1][0]
    if corpus.split == "train" and not corpus.crawled:
        for language in sorted(set(map(base_language, corpus.languages))):
            yield language, keyed[1]


def teach_language(teachers: Teachers, job: Job, store: Store) -> Iterator[TaughtResult]:
    """Learn one language from a sample of the corpora that have it."""
    language, chunks = teachers
    lines = [
        as_written(line, corpus.stage)
        for corpus, rows in sample_rows(chunks, SAMPLE_LINES, store)
        for side, code in zip(SIDES, corpus.languages, strict=False)
        if base_language(code) == language
        for line in rows[side].to_pylist()
    ]

    def learn() -> TaughtResult:
        taught = TaughtLanguage.learn(lines)
        return TaughtResult(language, store.put(taught.to_bytes()) if taught else None)

    yield store.cached("teach", TaughtResult, (language, lines), learn)


def as_written(line: str, stage: TextStage) -> str:
    """Return the beginning of a line, without the marks of its stage."""
    return (line if stage == "raw" else unescaped(line.replace("@@ ", "")))[:ENOUGH]


def gather_lessons(results: list[TaughtResult], job: Job, store: Store) -> Iterator[Lessons]:
    """Yield the one `Lessons` of the job."""
    yield lessons_from({result.language: result.model for result in results}, job)


def lessons_from(models: Mapping[str, str | None], job: Job) -> Lessons:
    """Return the lessons, or refuse a job that must identify a language and cannot.

    models: the `TaughtResult.model` of each language that the training corpora have.
    """
    taught = {language: model for language, model in sorted(models.items()) if model}
    check_taught(job, taught)
    return Lessons(tuple(taught.items()) if doubted_among(taught) else ())


def untaught_warnings(languages: Iterable[str], lessons: Lessons) -> Iterator[str]:
    """Warn of each of these languages that `wrong_language` cannot judge."""
    for language in sorted(set(map(base_language, languages)).difference(dict(lessons.languages))):
        if language not in WELL_KNOWN and not is_identifiable(language):
            yield (
                f"`wrong_language` keeps any text as {language!r}: the identifier does not know "
                f"it, and the training corpora have under {LEAST_CHARACTERS:,} characters to teach "
                "it from. Add more text."
            )


def check_taught(job: Job, taught: Collection[str]) -> None:
    """Refuse a crawl that asks for a language which neither identifier knows."""
    for entry in job.entries:
        asked = doubted_among(entry.codes if entry.is_crawl else ()).difference(taught)
        if unknown := sorted(code for code in asked if not is_identifiable(code)):
            raise CematError(
                f"the language identifier does not know {', '.join(unknown)}, which "
                f"{entry.name!r} asks for. To teach it a language, add a training corpus that is "
                f"not a crawl, with at least {LEAST_CHARACTERS:,} characters of it. To tell it "
                "from its relatives, give 1,000 lines of each."
            )
