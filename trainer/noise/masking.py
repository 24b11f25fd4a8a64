"""Dynamic dual masking: hide a freshly drawn fraction of both sides, for both heads to predict."""

import torch
import torch.nn.functional as F
from torch import Tensor

from cemat.trainer.noise.config import ROUNDING_SLACK, NoiseConfig, RatioRange
from cemat.trainer.noise.sampling import Rng, choose, fits_capacity, uniform
from cemat.trainer.noise.tables import TokenTable

BothSides = tuple[Tensor, Tensor]
_MASKED, _RANDOM = 0.8, 0.1


def draw_ratios(monolingual: Tensor, config: NoiseConfig, rng: Rng) -> BothSides:
    """Draw each row's masking ratios for the source and the target, [batch, 1] each.

    These are the paper's μ and u. A monolingual row has one ratio for both sides.
    """

    def draw(ratios: RatioRange) -> Tensor:
        return uniform(monolingual, rng) * (ratios.high - ratios.low) + ratios.low

    shared = draw(config.monolingual)
    source, target = draw(config.source), draw(config.target)
    return shared.where(monolingual, source), shared.where(monolingual, target)


def pick(eligible: Tensor, ratio: Tensor, rng: Rng) -> Tensor:
    """Pick the fraction `ratio` of each row's eligible subwords at random, rounding up."""
    return choose(eligible, (ratio * eligible.sum(1, keepdim=True) - ROUNDING_SLACK).ceil(), rng)


def mirror(side: Tensor, other: Tensor, monolingual: Tensor) -> Tensor:
    """Return `side`, with its monolingual rows taken from `other`.

    The two sides of such a row hold the same tokens at the same positions.
    """
    return F.pad(other, (0, side.shape[1] - other.shape[1])).where(monolingual, side)


def pick_both_sides(
    eligible: BothSides, monolingual: Tensor, config: NoiseConfig, rng: Rng
) -> BothSides:
    """Pick the subwords to predict on the source and on the target.

    A bilingual pair's sides are picked independently. A monolingual row gets the same picks on
    both.
    """
    source_ratio, target_ratio = draw_ratios(monolingual, config, rng)
    source, target = pick(eligible[0], source_ratio, rng), pick(eligible[1], target_ratio, rng)
    return mirror(source, target, monolingual), target


def drop_overflow(
    picks: BothSides, monolingual: Tensor, capacity: tuple[int, Tensor | int]
) -> BothSides:
    """Undo the picks past each head's capacity. A monolingual row loses them on both sides."""
    source, target = (
        side & fits_capacity(side, most) for side, most in zip(picks, capacity, strict=True)
    )
    return (
        source & mirror(source, target, monolingual),
        target & mirror(target, source, monolingual),
    )


def corrupt(ids: Tensor, picked: Tensor, fate: Tensor, tokens: TokenTable, rng: Rng) -> Tensor:
    """Replace 80% of the picked ids with `<mask>` and 10% with a random piece, and keep 10%.

    fate: for each position, the uniform draw in [0, 1) that decides which of the three happens.
    """
    drawn = torch.randint(len(tokens.pieces), ids.shape, generator=rng, device=ids.device)
    changed = tokens.pieces.take(drawn).masked_fill_(fate < _MASKED, tokens.mask)
    return changed.where(picked & (fate < _MASKED + _RANDOM), ids)


def corrupt_both_sides(
    ids: BothSides, picks: BothSides, monolingual: Tensor, tokens: TokenTable, rng: Rng
) -> BothSides:
    """Corrupt the picked ids of the source and the target.

    A monolingual token has the same fate on both sides, or the decoder could copy it.
    """
    target_fate = uniform(ids[1], rng)
    source_fate = mirror(uniform(ids[0], rng), target_fate, monolingual)
    return (
        corrupt(ids[0], picks[0], source_fate, tokens, rng),
        corrupt(ids[1], picks[1], target_fate, tokens, rng),
    )
