"""Judging a file's damaged lines, of which a few are dropped and many stop the job.

A file that is read in parts is judged once, on the sum of its parts.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from cemat.common import storage
from cemat.common.errors import CematError
from cemat.schemas.manifest import Split

# Past either limit, the file is taken to be in another encoding or format, not merely damaged.
_MAX_BROKEN_SHARE = 0.01
_MAX_BROKEN_IF_MOST = 20
_SLIPS_SHOWN, _SLIP_GAP = 5, 30


@dataclass(frozen=True, slots=True)
class SlippedLines:
    """A run of wrongly paired lines, and how much later its first ones are on the second side."""

    first: int
    last: int
    offset: int


@dataclass(frozen=True, kw_only=True, slots=True)
class Damage:
    """The lines that are dropped for one reason from a file, or from a part of one.

    side: the file's index in its source.
    first, cause, remedy: the number of the first such line, and what to say of it.
    lines: the number of the last line that was read.
    non_ascii: how many of the lines that were read are not ASCII.
    slips: the runs of lines that slipped, of which only `count` were dropped.
    """

    reason: Literal["long_line", "encoding", "malformed", "slipped"]
    side: int = 0
    count: int
    first: int
    cause: str
    remedy: str = ""
    lines: int = 0
    non_ascii: int = 0
    slips: tuple[SlippedLines, ...] = ()


def add_damage(parts: Sequence[Damage]) -> Damage:
    """Add up the damage of one kind in the parts of a file, which are given in order."""
    return replace(
        next((part for part in parts if part.count), parts[0]),
        count=sum(part.count for part in parts),
        lines=max(part.lines for part in parts),
        non_ascii=sum(part.non_ascii for part in parts),
        slips=tuple(slip for part in parts for slip in part.slips),
    )


def _describe_slips(slips: Sequence[SlippedLines]) -> str:
    """Say where the first few slips are. One that was found in several pieces counts once."""
    runs: list[SlippedLines] = []
    for slip in slips:
        goes_on = runs and slip.first - runs[-1].last < _SLIP_GAP + abs(slip.offset)
        runs.append(replace(runs.pop(), last=slip.last) if goes_on else slip)
    places = [f"from about line {run.first:,} to {run.last:,}" for run in runs[:_SLIPS_SHOWN]]
    if len(runs) > _SLIPS_SHOWN:
        places.append(f"in {len(runs) - _SLIPS_SHOWN:,} more place(s)")
    return ", and ".join(places)


def judge_damage(damage: Damage, path: str, split: Split) -> str:
    """Return a warning about a file's damaged lines, or raise if they cannot be dropped."""
    where, share = f":{damage.first}: {damage.cause}", f"{damage.count:,} of {damage.lines:,} lines"
    is_fatal = split != "train" or damage.count > _MAX_BROKEN_SHARE * damage.lines
    match damage.reason:
        case "long_line":
            is_fatal = split != "train"
            error = f":{damage.first}: this line {damage.cause}. {damage.remedy}"
            warning = f":{damage.first}: dropped a line that {damage.cause}. {damage.remedy}"
        case "encoding":
            is_fatal |= damage.count > max(_MAX_BROKEN_IF_MOST, damage.non_ascii / 2)
            found = f"{where}: {share} cannot be decoded"
            error = f"{found}. {damage.remedy}"
            warning = f"{found}, and were dropped. To keep them: {damage.remedy}"
        case "malformed":
            error, warning = f"{where} ({share} are malformed.)", f"{where} ({share} were dropped.)"
        case "slipped":
            is_fatal = split != "train"
            found = f":{damage.first}: the sides slip apart {_describe_slips(damage.slips)}"
            error = f"{found}. {damage.cause} Mend this {split} set. {damage.remedy}"
            warning = (
                f"{found}. {damage.cause} Dropped {damage.count:,} doubtful rows as `slipped`, "
                f"and kept the others with their translations. {damage.remedy}"
            )
    if is_fatal:
        raise CematError(f"{path}{error}")
    return f"{storage.file_name(path)}{warning}".encode(errors="replace").decode()
