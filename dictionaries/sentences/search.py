"""The search through two texts: a band of places, the groups in it, and each one's probability.

A place (i, j) has i source sentences and j target sentences behind it. A path goes from place to
place by a group, or by leaving one sentence without a partner.
"""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from cemat.common.compiled import compiled
from cemat.common.ragged import Array, Ragged
from cemat.dictionaries.sentences.groups import SHAPES, Groups, members

# The log-probabilities that a gap opens on one side, goes on by one sentence, and closes.
_GAP_OPENS, _GAP_GOES_ON, _GAP_CLOSES = -4.6, -1.05, -1.2


class Band(NamedTuple):
    """The places that are searched: for each i, those from `low[i]` up to `high[i]` inclusive."""

    low: Array
    high: Array

    @classmethod
    def around(cls, path: tuple[Array, Array], margin: int, documents: tuple[Array, Array]) -> Self:
        """Take the places near a line through some places, within the same pair of documents.

        documents: where each side's documents begin, and where its last one ends.
        """
        corners = [np.sort(np.append(*both)) for both in zip(path, documents, strict=True)]
        rows = np.arange(documents[0][-1] + 1)
        # The corners in a row are set a little apart, so that the line can rise within it.
        across = corners[0] + np.linspace(0, 0.01, len(corners[0]))
        low = np.interp(rows - margin // 2 - 0.02, across, corners[1]) - margin // 2
        high = np.interp(rows + margin // 2 + 1, across, corners[1]) + margin // 2
        first = documents[1][np.maximum(documents[0].searchsorted(rows) - 1, 0)]
        last = np.append(documents[1], documents[1][-1])[documents[0].searchsorted(rows, "right")]
        return cls(np.maximum(low.astype(int), first), np.minimum(np.ceil(high).astype(int), last))

    @property
    def places(self) -> Ragged:
        """The j of each place, by i."""
        return members(self.low, self.high + 1)

    def groups(self, documents: tuple[Array, Array]) -> Iterator[Groups]:
        """Yield, for each of the `SHAPES`, the groups that lie in the band and in one document."""
        places = self.places
        i, j = places.rows.astype(np.int32), places.values.astype(np.int32)
        following = documents[0].searchsorted(i, "right").clip(max=len(documents[0]) - 1)
        is_begun = documents[1][following - 1] <= j
        i, j, following = i[is_begun], j[is_begun], following[is_begun]
        source_ends, target_ends = documents[0][following], documents[1][following]
        for a, b in SHAPES:
            end = np.minimum(i + a, source_ends)
            fits = (end == i + a) & (self.low[end] <= j + b)
            fits &= j + b <= np.minimum(self.high[end], target_ends)
            yield Groups(i[fits], i[fits] + a, j[fits], j[fits] + b)


def posteriors(band: Band, groups: Groups, scores: Array) -> Array:
    """Return the probability that the path takes each group, by the forward-backward algorithm.

    groups: in the order of where they start.
    scores: each group's log-odds against its sentences being unrelated.
    """
    places = band.places
    i, j, before = places.rows, places.values, places.offsets[:-1] - band.low
    below = np.minimum(i + 1, len(band.low) - 1)
    down = np.where((below > i) & (band.low[below] <= j), before[below] + j, -1)
    right = np.where(j < band.high[i], before[i] + j + 1, -1)
    starts = before[groups.source_starts] + groups.target_starts
    ends = before[groups.source_ends] + groups.target_ends
    return _forward_backward(np.column_stack([down, right]), starts, ends, scores.astype(float))


@compiled
def _forward_backward(steps: Array, starts: Array, ends: Array, scores: Array) -> Array:
    """steps: for each place, where leaving out a sentence of either side leads, or -1."""
    # The two columns are for having come by a group, and by a gap.
    forward, backward = np.full((len(steps), 2), -np.inf), np.full((len(steps), 2), -np.inf)
    forward[0, 0], backward[-1], group = 0, 0, 0
    found = np.empty(len(scores))
    for place in range(len(steps)):
        to_group = np.logaddexp(forward[place, 0], forward[place, 1] + _GAP_CLOSES)
        to_gap = np.logaddexp(forward[place, 0] + _GAP_OPENS, forward[place, 1] + _GAP_GOES_ON)
        for step in steps[place]:
            if step >= 0:
                forward[step, 1] = np.logaddexp(forward[step, 1], to_gap)
        while group < len(starts) and starts[group] == place:
            found[group] = to_group + scores[group]
            forward[ends[group], 0] = np.logaddexp(forward[ends[group], 0], found[group])
            group += 1
    for place in range(len(steps) - 2, -1, -1):
        by_group = by_gap = -np.inf
        for step in steps[place]:
            if step >= 0:
                by_gap = np.logaddexp(by_gap, backward[step, 1])
        while group and starts[group - 1] == place:
            group -= 1
            by_group = np.logaddexp(by_group, scores[group] + backward[ends[group], 0])
            found[group] += backward[ends[group], 0]
        backward[place, 0] = np.logaddexp(by_group, by_gap + _GAP_OPENS)
        backward[place, 1] = np.logaddexp(by_group + _GAP_CLOSES, by_gap + _GAP_GOES_ON)
    probabilities: Array = np.exp(found - backward[0, 0])
    return probabilities
