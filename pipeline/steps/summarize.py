"""The Summarize step, which checks what the Read step found and sums it up for the manifest."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby

from cemat.common.errors import CematError
from cemat.pipeline.inputs.damage import Damage, add_damage, judge_damage
from cemat.pipeline.inputs.reading import Source
from cemat.pipeline.steps.job import CorpusPlan, Job, check_corpora
from cemat.pipeline.steps.ledger import Ledger
from cemat.pipeline.steps.read import ReadOutcome
from cemat.pipeline.workspace.store import Store

# The order in which a reader meets them.
_DAMAGE = "long_line", "encoding", "malformed"


@dataclass(frozen=True, order=True, slots=True)
class SourceReport:
    """What the manifest must say of one source or part.

    place: the source's entry, languages and number, and the part's first line.
    paths, damage: for a part, its source's files and its own damaged lines.
    """

    place: tuple[int, tuple[str, ...], int, int]
    warnings: tuple[str, ...]
    fault: str
    paths: tuple[str, ...] = ()
    damage: tuple[Damage, ...] = field(default=(), compare=False)


@dataclass(frozen=True, slots=True)
class ReadSummary:
    """The ledgers, warnings and unreadable files of the Read step."""

    ledgers: tuple[Ledger, ...]
    warnings: tuple[str, ...]
    bad_files: tuple[str, ...]

    @property
    def corpora(self) -> list[CorpusPlan]:
        """The corpora of which the readers kept any row."""
        return [each.corpus for each in self.ledgers if each.read > sum(each.dropped.values())]


def source_reports(outcome: ReadOutcome, job: Job, store: Store) -> Iterator[SourceReport]:
    """Yield a report on a source, if it was unreadable, gave a warning, or is a part."""
    source, result = outcome.source, outcome.result
    place = source.entry, source.languages, source.number, source.first_line
    if not result:
        yield SourceReport(place, (), outcome.fault or "")
    elif result.warnings or result.damage:
        yield SourceReport(place, result.warnings, "", source.paths, result.damage)


def summarize(
    ledgers: list[tuple[str, Ledger]], job: Job, store: Store, reports: Iterable[SourceReport]
) -> Iterator[ReadSummary]:
    """Check that the sources held what the recipe expects, and yield the one summary."""
    ordered = sorted(reports)
    summary = ReadSummary(
        tuple(sorted((ledger for _, ledger in ledgers), key=lambda ledger: ledger.corpus)),
        tuple(_warnings(ordered, job)),
        tuple(report.fault for report in ordered if report.fault),
    )
    for source in job.examples:
        if missing := _missing_languages(source, summary.corpora, job):
            raise CematError(no_text_message(source, missing[0], job))
    if not any(corpus.entry == len(job.entries) - 1 for corpus in summary.corpora):
        raise CematError(f"No row with text reached the corpus {job.entries[-1].name!r}.")
    check_corpora(summary.corpora, job)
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


def _missing_languages(source: Source, corpora: list[CorpusPlan], job: Job) -> list[str]:
    """List the pairs and languages that a source's entry should hold, and has no row in."""
    found = [corpus.languages for corpus in corpora if corpus.entry == source.entry]
    if expected := job.expected_languages(source):
        return [" and ".join(map(repr, group)) for group in expected if group not in found]
    seen = {code for pair in found for code in pair}
    return [repr(c) for c in source.languages if c not in seen] if seen else ["any language"]


def no_text_message(source: Source, languages: str, job: Job) -> str:
    """Say that a source's entry has no rows in these languages."""
    entry = job.entries[source.entry]
    cut = "Check that its `scores:` do not cut every row. " * bool(entry.given_scores)
    return (
        f"The corpus {entry.name!r} holds no text in {languages} that can be used. {cut}Fetch its "
        "files again, give more, or take the language or the corpus out of the recipe."
    )
