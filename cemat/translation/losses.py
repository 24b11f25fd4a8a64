"""Noticing what a translation has lost, and telling the user in which lines."""

import warnings
from collections.abc import Iterator, Mapping, Sequence

from cemat.schemas.lengths import MAX_SUBWORDS

_LINES_SHOWN = 100
UNKNOWN = "words in characters that the model never learned are not translated."
CUT_SHORT = f"only the first {MAX_SUBWORDS:,} subwords were read."
IN_PARTS = "a very long sentence was translated in parts."
TOO_SHORT = "a translation is far shorter than its source."
LOOP = "a translation repeats itself."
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
        more = f" and {len(self.lines) - _LINES_SHOWN} more" * (len(self.lines) > _LINES_SHOWN)
        numbers = ", ".join(map(str, self.lines[:_LINES_SHOWN]))
        return f"Line{'s' * (len(self.lines) > 1)} {numbers}{more}: {self.cause}"


def warn_of(faults: Mapping[str, Sequence[int]]) -> None:
    """Give one warning for each cause, with the numbers of its lines."""
    for cause, lines in faults.items():
        warnings.warn(LineWarning(cause, sorted(set(lines))), stacklevel=4)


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
) -> Iterator[str]:
    """Yield what is plainly wrong with the ids of a translation."""
    if not may_be_short and len(source) >= max(_TELLING_LENGTH, _RATIO * len(output)):
        yield TOO_SHORT
    if has_loop(output) and not has_loop(source):
        yield LOOP
