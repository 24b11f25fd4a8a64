"""Finding which line of one side translates which line of the other, by their lengths alone.

A long sentence has a long translation. One pair says little, but a few dozen in a row tell their
offset from every other. At offset d, row i of the first side goes with row i + d of the second.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from cemat.common.ragged import Array

# A length is compared with those of so many rows around it.
_NEIGHBOURS = 41
# The correlation of lengths that a search assumes, and the highest that is ever believed.
_CORRELATION, _MOST_CORRELATION = 0.7, 0.97
# The share of true pairs whose lengths have nothing to do with each other.
_OUTLIERS = 0.05
# Offsets are sought in blocks of these sizes, up to `_REACH` blocks away, unless offset 0 `_FITS`.
_BLOCKS, _REACH, _FITS = (24, 96, 384, 1_536, 6_144), 8, 0.45
# In nats: what a change of offset costs, and the evidence that puts a row near one beyond doubt.
_CHANGE, _SURE = 7.0, 3.0
# In standard deviations: a correlation that chance does not give.
_SIGNIFICANT = 4.0
# In rows: how far a second look may move a change, and the most that are in doubt beside one.
_NUDGE, _MOST_DOUBTFUL = 5, 100
_ROWS_AT_ONCE = 512


class OffsetStretch(NamedTuple):
    """The rows from `start` up to `stop`, and their offset, or None if no offset fits them."""

    start: int
    stop: int
    offset: int | None


class Slip(NamedTuple):
    """A run of wrongly paired rows, and the offset that it begins with."""

    start: int
    stop: int
    offset: int


class LinePairing(NamedTuple):
    """The slips in some rows, and each row's partner on the second side, or -1 if in doubt."""

    slips: list[Slip]
    partners: Array


def _local_mean(values: Array) -> Array:
    padded = np.pad(values, (_NEIGHBOURS // 2 + 1, _NEIGHBOURS // 2), "symmetric")
    sums = padded.cumsum()
    means: Array = (sums[_NEIGHBOURS:] - sums[:-_NEIGHBOURS]) / _NEIGHBOURS
    return means


def _is_new(lengths: Array) -> Array:
    """Mark the lines whose lengths neither stay the same nor change as they did shortly before.

    Copies, blanks, conjugation tables and files sorted by length would fit many offsets.
    """
    steps = np.diff(lengths, prepend=-1).astype(np.int32)
    patterns = steps + (np.roll(steps, 1) << 16)
    is_new: Array = steps != 0
    for lag in range(1, _NEIGHBOURS):
        is_new[lag:] &= patterns[lag:] != patterns[:-lag]
    return is_new


def relative_lengths(lengths: Array) -> Array:
    """Return how much longer each line is than its neighbours, in their standard deviations.

    That is the same in any script. A line whose length is no evidence gets 0.
    """
    is_new = _is_new(lengths)
    roots = np.sqrt(lengths[is_new])
    excess = roots - _local_mean(roots)
    relative = np.zeros(len(lengths))
    relative[is_new] = excess / np.sqrt(_local_mean(excess**2) + 1e-6)
    return relative.clip(-3, 3)


def _at(values: Array, rows: Array) -> Array:
    """Return the values of these rows, and 0 for rows beyond either end."""
    return np.where((rows >= 0) & (rows < len(values)), values.take(rows, mode="clip"), 0)


@dataclass(frozen=True, slots=True)
class _Sides:
    """The relative lengths of both sides, and how well those of true pairs correlate."""

    first: Array
    second: Array
    correlation: float = _CORRELATION

    def evidence(self, rows: Array, offset: int | Array) -> Array:
        """Return the log odds that rows have their translations at an offset, and not any lines."""
        x, y, r = _at(self.first, rows), _at(self.second, rows + offset), self.correlation
        odds = np.exp((2 * r * x * y - r**2 * (x**2 + y**2)) / (2 - 2 * r**2)) / np.sqrt(1 - r**2)
        return np.where(x * y == 0, 0, np.log(_OUTLIERS + (1 - _OUTLIERS) * odds))

    def significance(self, rows: Array, offset: int) -> float:
        """Return how far the correlation at an offset is above chance, in standard deviations."""
        products = self.first[rows] * _at(self.second, rows + offset)
        return float(products.sum() / np.sqrt(np.square(products).sum() + 1))


def _change_cost(offset: int | Array) -> Array:
    """Return the cost of a change to an offset. There are many far ones, so each is unlikely."""
    cost: Array = _CHANGE + 1.5 * np.log1p(np.abs(offset))
    return cost


def _misfits(sides: _Sides, size: int) -> Array:
    """Return the first rows of the blocks whose lengths correlate poorly at offset 0."""
    x, y, starts = sides.first, sides.second, np.arange(0, len(sides.first), size)
    xy, xx, yy = (np.add.reduceat(values, starts) for values in (x * y, x * x, y * y))
    misfits: Array = starts[xy < _FITS * np.sqrt(xx * yy)]
    return misfits


def _best_offsets(sides: _Sides, starts: Array, size: int) -> Array:
    """Return the offset at which each block's lengths correlate best."""
    reach = min(_REACH * size, len(sides.first))
    around = _at(sides.second, starts + np.arange(-reach, size + reach))
    points = 2 ** around.shape[1].bit_length()
    blocks = np.fft.rfft(_at(sides.first, starts + np.arange(size)), points)
    sums = np.fft.irfft(np.fft.rfft(around, points) * blocks.conj(), points)
    offsets: Array = sums[:, : 2 * reach + 1].argmax(axis=1, keepdims=True) - reach
    return offsets


def _is_proven(sides: _Sides, rows: Array, offset: int | Array, tries: int) -> Array:
    """Say whether an offset fits some run of the rows too well for chance. Both may be batches.

    tries: the number of rows at which chance could have begun such a run.
    """
    sums = sides.evidence(rows, offset).cumsum(axis=-1)
    best = (sums - np.minimum.accumulate(sums, axis=-1)).max(axis=-1, keepdims=True)
    is_proven: Array = best > _change_cost(offset) + np.log(tries)
    return is_proven


def _likely_offsets(sides: _Sides) -> Iterator[int]:
    """Yield the offsets that fit in or near a block where offset 0 does not."""
    for size in _BLOCKS:
        starts = _misfits(sides, size)[:, None]
        rows, best = starts + np.arange(-size, 2 * size), _best_offsets(sides, starts, size)
        for offsets in (best, np.full_like(best, -1), np.full_like(best, 1)):
            yield from offsets[_is_proven(sides, rows, offsets, 3 * size)].tolist()


def _best_path(sides: _Sides, likely: Sequence[int]) -> list[OffsetStretch]:
    """Cut the rows into the stretches with the most evidence, less a cost for each change.

    This is Viterbi's search. The path comes from offset 0, and goes back to it after the last row.
    """
    offsets, count = np.array([0, *likely]), len(sides.first)
    names = [*offsets.tolist(), None]
    costs = _change_cost(np.append(offsets, 0))
    totals = np.append(0, -costs[1:])
    entered, best = np.zeros(len(names), int), []
    for first in range(0, count, _ROWS_AT_ONCE):
        rows = np.arange(first, min(count, first + _ROWS_AT_ONCE))
        gains = np.pad(sides.evidence(rows[:, None], offsets), ((0, 0), (0, 1)))
        for row, gain in enumerate(gains, first + 1):
            totals += gain
            state = totals.argmax()
            best.append((int(entered[state]), names[state]))
            changed = totals[state] - costs
            entered[changed > totals] = row
            np.maximum(totals, changed, out=totals)
    path = [OffsetStretch(int(entered[0]), count, 0)]
    while stop := path[-1].start:
        start, offset = best[stop - 1]
        path.append(OffsetStretch(start, stop, offset))
    return _joined([OffsetStretch(0, 0, 0), *reversed(path)])


def _is_chance(sides: _Sides, stretch: OffsetStretch, noise: int) -> bool:
    """Say whether an offset only fits less badly than others, or little better than offset 0.

    noise: the number of rows that no offset fits.
    """
    if (offset := stretch.offset) is None:
        return False
    rows = np.arange(stretch.start, stretch.stop)
    fit = sides.significance(rows, offset)
    if offset and fit - sides.significance(rows, 0) < min(fit, _SIGNIFICANT) / 2:
        return True
    return not _is_proven(sides, rows, offset, noise + len(rows))


def _proven(sides: _Sides, path: list[OffsetStretch]) -> Iterator[OffsetStretch]:
    """Yield the stretches, without the offsets that chance may have given to the inner ones."""
    noise = sum(stop - start for start, stop, offset in path if offset is None)
    for at, stretch in enumerate(path):
        is_chance = 0 < at < len(path) - 1 and _is_chance(sides, stretch, noise)
        yield stretch._replace(offset=None) if is_chance else stretch


def _settled(sides: _Sides, path: list[OffsetStretch]) -> Iterator[OffsetStretch]:
    """Yield the stretches, with a neighbour's offset for one that fits it weakly.

    One that fits none stays in doubt if it is beside a slip, and shorter than all that slipped.
    Any other is noise, or text whose lengths say nothing, and is left as it is.
    """
    slipped = sum(s.stop - s.start + abs(s.offset) for s in path if s.offset)
    for at, stretch in enumerate(path):
        if stretch.offset is None:
            rows = np.arange(stretch.start, stretch.stop)
            beside = [s.offset for s in path[at - 1 : at + 2] if s.offset]
            fit, offset = max((sides.significance(rows, d), d) for d in [0, *beside])
            if fit > _SIGNIFICANT:
                stretch = stretch._replace(offset=offset)
            elif not beside or len(rows) > slipped:
                stretch = stretch._replace(offset=0)
        yield stretch


def _joined(path: Iterable[OffsetStretch]) -> list[OffsetStretch]:
    """Join neighbours of the same offset."""
    joined: list[OffsetStretch] = []
    for stretch in path:
        is_same = joined and joined[-1].offset == stretch.offset
        joined.append(stretch._replace(start=joined.pop().start) if is_same else stretch)
    return joined


def _fitted(sides: _Sides, path: list[OffsetStretch]) -> _Sides:
    """Return the sides with the correlation that the path's pairs have, outliers aside."""
    offsets = np.repeat([s.offset or 0 for s in path], [s.stop - s.start for s in path])
    x, y = sides.first, _at(sides.second, np.arange(len(offsets)) + offsets)
    # The square of a standard normal variable has the median 0.455.
    correlation = 1 - np.median(np.square(x - y)[x * y != 0]) / (2 * 0.455)
    return replace(sides, correlation=float(np.clip(correlation, _CORRELATION, _MOST_CORRELATION)))


def _doubtful(evidence: Array) -> int:
    """Count the first rows of a stretch that might as well not belong to it."""
    sums = np.append(0, evidence[:_MOST_DOUBTFUL].cumsum())
    return int(np.flatnonzero(sums < sums.min() + _SURE)[-1])


def _partners(sides: _Sides, path: list[OffsetStretch]) -> Array:
    """Return each row's partner, or -1 if it has none or is near a change of offset."""
    count, taken = len(sides.first), 0
    partners = np.full(count, -1)
    for at, (start, stop, offset) in enumerate(path):
        if offset is None:
            continue
        rows = np.arange(max(start, taken - offset), min(stop, count - offset))
        evidence = sides.evidence(rows, offset)
        first = _doubtful(evidence) if at else 0
        last = _doubtful(evidence[::-1]) if at < len(path) - 1 else 0
        if len(rows := rows[first : len(rows) - last]):
            partners[rows] = rows + offset
            taken = rows[-1] + offset + 1
    return partners


def _change(sides: _Sides, before: OffsetStretch, after: OffsetStretch) -> tuple[int, int]:
    """Return the likeliest row for one stretch to stop at, and for the next to start at.

    Where the offset falls, the rows between them have lost their partners.
    """
    old, new = before.offset or 0, after.offset or 0
    lost, count = max(0, old - new), len(sides.first)
    reach = lost + _NUDGE
    rows = np.arange(
        max(before.start, before.stop - reach), min(before.stop + reach, after.stop - lost)
    )
    gains = sides.evidence(rows, old) - sides.evidence(rows + lost, new)
    stop = int(rows[0] + np.append(0, gains.cumsum()).argmax()) if len(rows) else before.stop
    return stop, min(count, stop + lost)


def _slips(sides: _Sides, path: list[OffsetStretch]) -> Iterator[Slip]:
    """Yield what lies between each two stretches of offset 0."""
    fitting = [stretch for stretch in path if stretch.offset is not None]
    for left, right in pairwise(at for at, s in enumerate(fitting) if s.offset == 0):
        if inner := fitting[left + 1 : right]:
            start, _ = _change(sides, fitting[left], inner[0])
            _, stop = _change(sides, inner[-1], fitting[right])
            start = min(start, inner[0].stop - 1)
            yield Slip(start, max(start + 1, stop), inner[0].offset or 0)


def find_slips(first: Array, second: Array) -> LinePairing | None:
    """Pair two sides anew, given the lengths of their lines. Return None if they do not slip."""
    if len(first) < _BLOCKS[0]:
        return None
    sides = _Sides(relative_lengths(first), relative_lengths(second))
    if not (likely := sorted(set(_likely_offsets(sides)) - {0})):
        return None
    path = _joined(_proven(sides, _best_path(sides, likely)))
    path = _joined(_settled(sides, path))
    if len(path) == 1:
        return None
    sides = _fitted(sides, path)
    return LinePairing(list(_slips(sides, path)), _partners(sides, path))
