"""A corpus's ledger: the sums of its rows read, kept and dropped."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from heapq import nsmallest

from cemat.pipeline.drops import SAMPLES
from cemat.pipeline.job import CorpusPlan
from cemat.schemas.manifest import add_counts
from cemat.schemas.pairs import pair_name

# Where a file of samples stands among those of its corpus, and its name in the store.
SampleFile = tuple[tuple[int, ...], str]


@dataclass(frozen=True, slots=True)
class Ledger:
    """The counts of some of a corpus's rows.

    samples: for each reason, the first few files that have samples of it.
    dropped_rows: the files with every dropped row, if the recipe keeps them.
    """

    corpus: CorpusPlan
    read: int = 0
    kept: int = 0
    dropped: dict[str, int] = field(default_factory=dict)
    samples: dict[str, list[SampleFile]] = field(default_factory=dict)
    dropped_rows: tuple[SampleFile, ...] = ()


def sample_files(
    reasons: Iterable[str], place: tuple[int, ...], name: str | None
) -> dict[str, list[SampleFile]]:
    """Return `Ledger.samples` for one task, whose samples of all reasons are in one file."""
    return {reason: [(place, name)] for reason in reasons} if name else {}


def row_files(place: tuple[int, ...], names: Iterable[str]) -> tuple[SampleFile, ...]:
    """Return `Ledger.dropped_rows` for one task."""
    return tuple(((*place, number), name) for number, name in enumerate(names))


def add_ledgers(ledgers: Iterable[Ledger]) -> Ledger:
    """Add up ledgers of one corpus. Their order and grouping do not change the sum."""
    parts = list(ledgers)
    dropped = add_counts(part.dropped for part in parts)
    return Ledger(
        parts[0].corpus,
        sum(part.read for part in parts),
        sum(part.kept for part in parts),
        dropped,
        {
            reason: nsmallest(SAMPLES, (f for part in parts for f in part.samples.get(reason, ())))
            for reason in dropped
        },
        tuple(sorted(file for part in parts for file in part.dropped_rows)),
    )


def counters(ledger: Ledger) -> Iterator[tuple[str, int]]:
    """Yield the name of each counter that a ledger adds to, and the amount.

    A runner lists a counter once for each step that touches it, so only `rows_dropped` adds a 0.
    """
    pair = pair_name(ledger.corpus.languages)
    amounts: Mapping[str, int] = {
        "rows_read": ledger.read,
        "rows_kept": ledger.kept,
        "rows_dropped": sum(ledger.dropped.values()),
        f"read/{pair}": ledger.read,
        f"kept/{pair}": ledger.kept,
        **{f"dropped/{reason}/{pair}": count for reason, count in ledger.dropped.items()},
    }
    return ((name, amount) for name, amount in amounts.items() if amount or name == "rows_dropped")
