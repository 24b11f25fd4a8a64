"""Noticing what a translation has lost, and telling the user in which lines."""

from collections.abc import Iterator, Sequence

from cemat.translation.segments.marks import Doubt

# Below this many subwords, lengths vary too much to tell. Above, few true pairs have this ratio.
_TELLING_LENGTH, _RATIO = 10, 3
_LONGEST_UNIT, _REPEATS, _LOOP_LENGTH = 12, 3, 6


class LineWarning(UserWarning):
    """A warning about some of the lines that were translated, which count from 1."""

    def __init__(self, cause: str, lines: Sequence[int]) -> None:
        super().__init__(cause, lines)
        self.cause, self.lines = cause, lines

    def after(self, lines: int) -> "LineWarning":
        """Return the warning for a text that has so many more lines at its start."""
        return LineWarning(self.cause, [lines + number for number in self.lines])

    def __str__(self) -> str:
        return f"Line{'s' * (len(self.lines) > 1)} {', '.join(map(str, self.lines))}: {self.cause}"


def has_loop(ids: Sequence[int]) -> bool:
    """Say whether a short run of ids comes several times in a row."""
    if len(ids) - len(set(ids)) < _REPEATS:
        return False
    for period in range(1, _LONGEST_UNIT + 1):
        repeated = bytes(map(int.__eq__, ids, ids[period:]))
        if b"\1" * (max(_REPEATS * period, _LOOP_LENGTH) - period) in repeated:
            return True
    return False


def losses(
    source: Sequence[int], output: Sequence[int], may_be_short: bool = False
) -> Iterator[Doubt]:
    """Yield what is plainly wrong with the ids of a translation."""
    if not may_be_short and len(source) >= max(_TELLING_LENGTH, _RATIO * len(output)):
        yield Doubt.TOO_SHORT
    if has_loop(output) and not has_loop(source):
        yield Doubt.LOOP
