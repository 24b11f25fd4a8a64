"""What their lengths say of whether two runs of sentences translate each other."""

from typing import NamedTuple, Self

import numpy as np

from cemat.common.ragged import Array
from cemat.dictionaries.sentences.groups import MOST_SENTENCES, Groups

# Student's t has heavy tails, which allow for free translations. These are its degrees of freedom,
# the log of its peak, and the median of its size.
_FREEDOM, _LOG_PEAK, _MEDIAN_ERROR = 5.0, -0.97, 0.727
_NORMAL_LOG_PEAK, _MOST_DEVIATIONS = -0.92, 3
_FIRST_SPREAD, _LEAST_SPREAD, _FIRST_DEVIATION = 0.2, 0.03, 0.6
# A missing chapter spoils the ratio of total lengths, so it must be near that of usual sentences.
_SHIFT_RANGE = 0.25
# What was guessed counts as this many groups.
_GUESSED = 10
_PADDING = 2


class LengthModel(NamedTuple):
    """A model of the logarithms of lengths, in translations and in unrelated sentences.

    shift: how much longer a target is than its source.
    spread: the scale of the difference, for a pair of the usual length.
    means, deviations: [sides, sentences], of any run of 1, 2, … sentences.
    """

    shift: float
    spread: float
    means: Array
    deviations: Array

    @classmethod
    def guess(cls, lengths: tuple[Array, Array]) -> Self:
        """Start from the usual sentence of each side."""
        runs = [[_runs(side, size) for size in range(MOST_SENTENCES)] for side in lengths]
        means = np.array([[run.mean() for run in side] for side in runs])
        deviations = np.array([list(map(_deviation, side, range(MOST_SENTENCES))) for side in runs])
        by_total = np.log(lengths[1].sum() / lengths[0].sum())
        by_sentence = means[1, 1] - means[0, 1]
        shift = by_sentence + np.clip(by_total - by_sentence, -_SHIFT_RANGE, _SHIFT_RANGE)
        return cls(float(shift), _FIRST_SPREAD, means, deviations)

    def learn(self, lengths: tuple[Array, Array], groups: Groups) -> Self:
        """Fit the difference to aligned groups. A few groups change the model only a little."""
        source, target = (log_length(sums) for sums in groups.sums(*lengths))
        shift = np.median(np.append(target - source, [self.shift] * _GUESSED))
        errors = abs(target - source - shift) / self._widening(source, target)
        spread = np.median(np.append(errors / _MEDIAN_ERROR, [_FIRST_SPREAD] * _GUESSED))
        return self._replace(shift=float(shift), spread=max(float(spread), _LEAST_SPREAD))

    def _widening(self, source: Array, target: Array) -> Array:
        """Short sentences differ more."""
        shorter = self.means[:, 1].mean() - (source + target) / 2
        widening: Array = np.sqrt(0.4 + 0.6 * np.exp(shorter))
        return widening

    def log_odds(self, sums: tuple[Array, Array], sizes: tuple[int, int]) -> Array:
        """Score groups by each side's `log_length` and number of sentences."""
        source, target = sums
        scale = self.spread * self._widening(source, target)
        errors = (target - source - self.shift) / scale
        found: Array = (
            _LOG_PEAK - np.log(scale) - (_FREEDOM + 1) / 2 * np.log1p(errors**2 / _FREEDOM)
        )
        for side in (0, 1):
            mean, deviation = self.means[side][sizes[side]], self.deviations[side][sizes[side]]
            errors = np.minimum(abs(sums[side] - mean) / deviation, _MOST_DEVIATIONS)
            found -= (_NORMAL_LOG_PEAK - np.log(deviation) - errors**2 / 2) / 2
        return found


def log_length(characters: Array) -> Array:
    logarithms: Array = np.log(characters + _PADDING, dtype=np.float32)
    return logarithms


def _runs(lengths: Array, size: int) -> Array:
    """Return the `log_length` of each run of `size` sentences, going round at the end."""
    return log_length(sum((np.roll(lengths, n) for n in range(size)), np.zeros_like(lengths)))


def _deviation(runs: Array, size: int) -> float:
    guessed = _GUESSED * _FIRST_DEVIATION**2 / max(size, 1)
    return float(np.sqrt((len(runs) * runs.var() + guessed) / (len(runs) + _GUESSED)))
