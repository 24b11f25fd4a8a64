"""The end of Read: check that the sources held what the recipe expects, and gather warnings."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, groupby

from cemat.common.errors import CematError
from cemat.pipeline.inputs.damage import Damage, add_damage, judge_damage
from cemat.pipeline.inputs.documents.pairs import document_warnings, no_pairs_error
from cemat.pipeline.inputs.reading import (
    NO_LESSONS,
    Lessons,
    Source,
)
from cemat.pipeline.job import CorpusPlan, Job, check_corpora
from cemat.pipeline.steps.read import ReadOutcome
from cemat.pipeline.steps.teach import untaught_warnings
from cemat.pipeline.store import Store
from cemat.pipeline.work.ledger import Ledger
from cemat.schemas.documents import yields

# The order in which a reader meets them.
_DAMAGE = "long_line", "encoding", "malformed", "slipped"


@dataclass(frozen=True, order=True, slots=True)
class SourceReport:
    """What the manifest must say of one source or part.

    place: the source's entry, languages and number, and the part's first line.
    paths, damage: for a part, its source's files and its own damaged lines.
    documents: its `ReadOutcome.documents`, if any.
    """

    place: tuple[int, tuple[str, ...], int, int]
    warnings: tuple[str, ...]
    fault: str
    paths: tuple[str, ...] = ()
    damage: tuple[Damage, ...] = field(default=(), compare=False)
    documents: str = ""


@dataclass(frozen=True, slots=True)
class ReadSummary:
    """The ledgers, warnings, unreadable files and records of documents of the Read step."""

    ledgers: tuple[Ledger, ...]
    warnings: tuple[str, ...]
    bad_files: tuple[str, ...]
    documents: tuple[str, ...] = ()

    @property
    def corpora(self) -> list[CorpusPlan]:
        """The corpora of which the readers kept any row."""
        return [
            ledger.corpus for ledger in self.ledgers if ledger.read > sum(ledger.dropped.values())
        ]


def source_reports(outcome: ReadOutcome) -> Iterator[SourceReport]:
    """Yield a report on a source, if there is anything to say of it."""
    source, result = outcome.source, outcome.result
    place = source.entry, source.languages, source.number, source.first_line
    if not result:
        yield SourceReport(place, (), outcome.fault or "")
    elif result.warnings or result.damage or outcome.documents:
        documents = outcome.documents or ""
        yield SourceReport(place, result.warnings, "", source.paths, result.damage, documents)


def summarize(
    ledgers: list[tuple[str, Ledger]],
    job: Job,
    store: Store,
    reports: Iterable[SourceReport],
    lessons: Lessons = NO_LESSONS,
) -> Iterator[ReadSummary]:
    """Check that the sources held what the recipe expects, and yield the one summary."""
    ordered = sorted(reports)
    summary = ReadSummary(
        tuple(sorted((ledger for _, ledger in ledgers), key=lambda ledger: ledger.corpus)),
        (*_warnings(ordered, job), *_document_warnings(ordered, job, store)),
        tuple(report.fault for report in ordered if report.fault),
        tuple(report.documents for report in ordered if report.documents),
    )
    for source in job.examples:
        if missing := _missing_languages(source, summary.corpora, job):
            raise CematError(no_text_message(source, missing[0], job))
    if not any(corpus.entry == len(job.entries) - 1 for corpus in summary.corpora):
        raise CematError(f"No row with text reached the corpus {job.entries[-1].name!r}.")
    check_corpora(summary.corpora, job)
    if job.cleaning.identifies_languages:
        pairs = (c.languages for c in summary.corpora if c.is_cleaned and c.is_bitext)
        untaught = untaught_warnings(chain.from_iterable(pairs), lessons)
        summary = replace(summary, warnings=(*summary.warnings, *untaught))
    yield summary


def _warnings(reports: list[SourceReport], job: Job) -> Iterator[str]:
    """Yield each source's warnings, and judge the damage in its parts as that of whole files."""
    for (entry, *_), parts in groupby(reports, lambda report: report.place[:3]):
        kinds: defaultdict[tuple[int, int], list[Damage]] = defaultdict(list)
        for part in parts:
            yield from part.warnings
            for damage in part.damage:
                side = 0 if damage.reason == "long_line" else damage.side
                kinds[_DAMAGE.index(damage.reason), side].append(damage)
        for kind in sorted(kinds):
            if (damage := add_damage(kinds[kind])).count:
                yield judge_damage(damage, part.paths[damage.side], job.entries[entry].split)


def _document_warnings(reports: list[SourceReport], job: Job, store: Store) -> Iterator[str]:
    """Warn of the documents that gave no pairs, and refuse an entry of which none gave any."""
    for number, pairing in job.pairings.items():
        stored = [r.documents for r in reports if r.documents and r.place[0] == number]
        records = [record for name in stored for record in yields(store.get_table(name))]
        entry = job.entries[number]
        if any(record.share for record in records):
            yield from (f"{entry.name}: {message}" for message in document_warnings(records))
        elif entry.is_crawl:
            yield f"{entry.name}: no site has pages that were found to translate each other."
        else:
            error = no_pairs_error(records, pairing, "`match: content`", "`min_score:`")
            raise CematError(f"{entry.name}: {error}")


def _missing_languages(source: Source, corpora: list[CorpusPlan], job: Job) -> list[str]:
    """List the pairs and languages that a source's entry should hold, and has no row in."""
    with_rows = [corpus.languages for corpus in corpora if corpus.entry == source.entry]
    if expected := job.expected_languages(source):
        return [" and ".join(map(repr, group)) for group in expected if group not in with_rows]
    seen = {code for pair in with_rows for code in pair}
    return [repr(c) for c in source.languages if c not in seen] if seen else ["any language"]


def no_text_message(source: Source, languages: str, job: Job) -> str:
    """Say that a source's entry has no rows in these languages."""
    entry = job.entries[source.entry]
    cut = "Check that its `scores:` do not cut every row. " * bool(entry.given_scores)
    return (
        f"The corpus {entry.name!r} holds no text in {languages} that can be used. {cut}Fetch its "
        "files again, give more, or take the language or the corpus out of the recipe."
    )
