"""The capacity that a batch's noise needs, estimated on the host so that device shapes are fixed.

Each size is its expected value plus a few standard deviations. Noise that would still overflow is
left out, and is counted.
"""

from dataclasses import dataclass
from math import ceil, sqrt
from typing import Self

import numpy as np

from cemat.common.ragged import Array
from cemat.schemas.lengths import MAX_POSITIONS
from cemat.schemas.lexicon import Lexicon
from cemat.trainer.data.batch import Shapes
from cemat.trainer.data.examples import Examples, LinkField
from cemat.trainer.noise.config import ROUNDING_SLACK, NoiseConfig, RatioRange

_WIDTH_DEVIATIONS = 2.0
LABEL_DEVIATIONS = 2.5


@dataclass(frozen=True, slots=True)
class Moments:
    """The means and variances of an array of random quantities."""

    mean: Array
    variance: Array

    @classmethod
    def of_replacement_lengths(cls, lexicon: Lexicon) -> Self:
        """Return the moments of a uniformly drawn translation's subword count: [entries, cases]."""
        lengths = lexicon.spellings.lengths.reshape(-1, lexicon.forms)
        table = lexicon.translations
        mean, square = (
            np.stack([table.with_values(case[table.values]).sums() for case in power.T], axis=1)
            / np.maximum(table.lengths, 1)[:, None]
            for power in (lengths, lengths**2)
        )
        return cls(mean, square - mean**2)


def plan_shapes(examples: Examples, replacement: Moments, config: NoiseConfig) -> Shapes:
    """Return capacities for a batch under CeMAT's code-switching and dual masking."""
    links, monolingual = examples.links, examples.monolingual
    ratio = np.where(monolingual, config.switch_monolingual, config.switch_bilingual)
    switches = np.minimum(np.floor(ratio * examples.words + ROUNDING_SLACK), links.lengths)
    rows, choices, fields = links.rows, np.maximum(links.lengths, 1), links.values.T

    def total(mean: Array, variance: Array | float = 0.0) -> Moments:
        """Return each row's moments of a quantity summed over the links that get selected."""
        first = np.bincount(rows, mean, len(examples)) / choices
        second = np.bincount(rows, variance + mean**2, len(examples)) / choices
        return Moments(switches * first, switches * np.maximum(second - first**2, 0))

    replaced = fields[LinkField.SOURCE_END] - fields[LinkField.SOURCE_START]
    word = fields[LinkField.ENTRY], fields[LinkField.CASE]
    growth = total(replacement.mean[word] - replaced, replacement.variance[word])
    masked = total(fields[LinkField.TARGET_END] - fields[LinkField.TARGET_START])
    source, target = examples.source.lengths, examples.target.lengths
    grown = source + np.maximum(growth.mean + _WIDTH_DEVIATIONS * np.sqrt(growth.variance), 0)
    source_picks = _picks(source - total(replaced).mean, monolingual, config.source, config)
    target_picks = _picks(target - masked.mean, monolingual, config.target, config)
    return Shapes(
        source_width=min(ceil(grown.max()) + 2, MAX_POSITIONS),
        encoder_labels=_capacity(source_picks),
        decoder_labels=_capacity(target_picks, masked),
        source_tokens=examples.side_tokens[0] + max(_capacity(growth), 0),
        target_tokens=examples.side_tokens[1],
    )


def substitution_shapes(examples: Examples, replacement: Moments, probability: float) -> Shapes:
    """Return capacities for a batch whose linked source words are replaced with `probability`."""
    fields, clean = examples.links.values.T, Shapes.of(examples)
    word = fields[LinkField.ENTRY], fields[LinkField.CASE]
    gain = replacement.mean[word] - fields[LinkField.SOURCE_END] + fields[LinkField.SOURCE_START]
    variance = probability * (replacement.variance[word] + (1 - probability) * gain**2)
    growth = Moments(
        *(examples.links.with_values(v).sums() for v in (probability * gain, variance))
    )
    spread = _WIDTH_DEVIATIONS * np.sqrt(np.maximum(growth.variance, 0))
    grown = examples.source.lengths + np.maximum(growth.mean + spread, 0)
    return clean._replace(
        source_width=min(ceil(grown.max()) + 2, MAX_POSITIONS),
        source_tokens=clean.source_tokens + max(_capacity(growth), 0),
    )


def _picks(eligible: Array, monolingual: Array, ratios: RatioRange, config: NoiseConfig) -> Moments:
    """Return each row's moments of ceil(ratio × eligible), the number of picked subwords.

    Rounding up adds between 0 and 1.
    """
    low = np.where(monolingual, config.monolingual.low, ratios.low)
    high = np.where(monolingual, config.monolingual.high, ratios.high)
    mean = (low + high) / 2 * eligible
    return Moments(
        np.maximum(mean + 0.5, np.ceil(low * eligible)), (((high - low) * eligible) ** 2 + 1) / 12
    )


def _capacity(*counts: Moments) -> int:
    """Return the mean of the counts' total, plus `LABEL_DEVIATIONS` standard deviations."""
    mean, variance = sum(c.mean.sum() for c in counts), sum(c.variance.sum() for c in counts)
    return ceil(mean + LABEL_DEVIATIONS * sqrt(max(variance, 0)))
