"""Once every source is read: which corpora there are, and which parts make each slab."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from cemat.pipeline.drops import SAMPLES, Tally
from cemat.pipeline.job import CorpusPlan, Job, check_stems
from cemat.pipeline.steps.read import Read
from cemat.pipeline.steps.slabs import MAX_SLAB_CHARACTERS, Part, Slab
from cemat.pipeline.store import Store
from cemat.schemas.errors import CematError
from cemat.schemas.manifest import add_counts
from cemat.schemas.settings import parse

_NOTE = "arranged"
# Under a cap, rows past this many times the cap (and a margin) are not even looked at.
_CANDIDATES, _MARGIN = 10, 100_000


@dataclass(frozen=True, slots=True)
class Account:
    """How many rows a corpus has, and which of them are lost before they are in slabs."""

    corpus: CorpusPlan
    read: int
    tallies: tuple[Tally, ...]


@dataclass(frozen=True, slots=True)
class Arranged:
    """What the manifest needs to know of the reading."""

    accounts: tuple[Account, ...]
    warnings: tuple[str, ...]
    bad_files: tuple[str, ...]

    @staticmethod
    def load(store: Store) -> "Arranged":
        return parse(Arranged, store.read_note(_NOTE), store.note_path(_NOTE))


def arrange_slabs(reads: Sequence[Read], job: Job, store: Store) -> list[Slab]:
    _check_error_budget(reads, job)
    parts: defaultdict[CorpusPlan, list[Part]] = defaultdict(list)
    tallies: defaultdict[CorpusPlan, list[Tally]] = defaultdict(list)
    for source, cut in ((read.source, read.cut) for read in reads if read.cut):
        for own in cut.parts:
            part = Part(own.text, own.rows, own.characters, cut.file, source.number)
            parts[job.corpus(source, own.languages, own.held_out)].append(part)
        for pair, tally in cut.tallies.items():
            tallies[job.corpus(source, tuple(pair.split("-")))].append(tally)
    _check_yield(reads, job, list(parts))
    check_stems(parts)

    slabs: list[Slab] = []
    accounts = []
    for corpus in sorted({*parts, *tallies}):
        rows = sum(part.rows for part in parts[corpus])
        read = rows + sum(sum(tally.dropped.values()) for tally in tallies[corpus])
        wanted = list(_within_reach_of_cap(parts[corpus], corpus.cap))
        slabs += _slabs(corpus, wanted, job.shard_lines)
        if surplus := rows - sum(part.rows for part in wanted):
            tallies[corpus].append(Tally({"over_cap": surplus}, None))
        accounts.append(Account(corpus, read, _condensed(tallies[corpus])))
    arranged = Arranged(
        tuple(accounts),
        tuple(warning for read in reads if read.cut for warning in read.cut.warnings),
        tuple(read.fault for read in reads if read.fault),
    )
    store.write_note(_NOTE, arranged)
    return slabs


def _check_error_budget(reads: Sequence[Read], job: Job) -> None:
    files = Counter(read.source.entry for read in reads)
    for number, budget in enumerate(job.budgets):
        faults = [read.fault for read in reads if read.fault and read.source.entry == number]
        if len(faults) > budget.max_bad_files * files[number]:
            raise CematError(
                f"{len(faults):,} of the {files[number]:,} files of {job.entries[number].name!r} "
                f"cannot be read, and `max_bad_files:` allows a share of {budget.max_bad_files}. "
                "Run the same command to try those files again, or raise it to go on without "
                f"them. {' '.join(faults[:10])}"
            )


def _check_yield(reads: Sequence[Read], job: Job, corpora: list[CorpusPlan]) -> None:
    found = {(corpus.entry, corpus.languages) for corpus in corpora}
    for source in {(r.source.entry, r.source.languages): r.source for r in reads}.values():
        missing = [group for group in source.yields if (source.entry, group) not in found]
        if source.format == "merged":
            seen = {code for entry, pair in found if entry == source.entry for code in pair}
            missing = [(code,) for code in source.languages if code not in seen]
            missing = missing if seen else [("any pair",)]
        if missing:
            raise CematError(
                f"The files of the corpus {job.entries[source.entry].name!r} hold no text in "
                f"{' and '.join(missing[0])} that can be used. Fetch them again, give more "
                "files, or take the language or the corpus out of the recipe."
            )


def _within_reach_of_cap(parts: list[Part], cap: int | None) -> Iterator[Part]:
    rows = 0
    for part in parts:
        if cap and rows >= _CANDIDATES * cap + _MARGIN:
            return
        rows += part.rows
        yield part


def _slabs(corpus: CorpusPlan, parts: list[Part], size: int) -> Iterator[Slab]:
    """A crawl file, or a held-out share, has few rows of a language, so such parts are pooled."""
    groups: list[list[Part]] = []
    rows = characters = 0
    for part in parts:
        rows, characters = rows + part.rows, characters + part.characters
        fits = rows <= size and characters <= MAX_SLAB_CHARACTERS
        if not (groups and fits and (corpus.crawled or corpus.held_out)):
            groups.append([])
            rows, characters = part.rows, part.characters
        groups[-1].append(part)
    numbers: Counter[int] = Counter()
    for group in groups:
        source = group[0].source
        yield Slab(corpus, (source, numbers[source]), tuple(group))
        numbers[source] += 1


def _condensed(tallies: list[Tally]) -> tuple[Tally, ...]:
    """The same counts, with only the first samples of each reason."""
    seen: Counter[str] = Counter()
    sampled, rest = [], []
    for tally in tallies:
        if any(seen[reason] < SAMPLES for reason in tally.dropped):
            sampled.append(tally)
        else:
            rest.append(tally.dropped)
        seen.update(tally.dropped)
    return *sampled, Tally(add_counts(rest), None)
