"""Teaching a translator to copy: linked words become one stand-in on both sides."""

from dataclasses import dataclass, replace
from math import ceil

import numpy as np
import torch
from torch import Tensor

from cemat.common.ragged import Ragged
from cemat.common.settings import Proportion, Settings
from cemat.schemas.stand_ins import DIGITS, spell_stand_in
from cemat.schemas.vocabulary import PAD, Vocabulary
from cemat.trainer.data.batch import PaddedBatch
from cemat.trainer.data.examples import LinkField
from cemat.trainer.data.shapes import Shapes
from cemat.trainer.noise.code_switching import Replacements, code_switching_replace, covered
from cemat.trainer.noise.sampling import Rng, choose, fits_capacity, uniform

# A row gets one stand-in, or with this probability two.
_TWO = 0.3


@dataclass(frozen=True, kw_only=True, slots=True)
class CopyingConfig(Settings):
    """How a translator learns to copy.

    share: of the training rows, how many get a stand-in. A row needs a link for that.
    """

    share: Proportion = 0.1


class StandIns:
    """A callable that swaps some of a batch's linked words for stand-ins."""

    def __init__(
        self, spellings: Ragged, vocabulary: Vocabulary, share: float, device: torch.device
    ) -> None:
        self._share, self._growth = share, int(spellings.lengths.max()) - 1
        self._ids, self._offsets, self._is_attached = (
            torch.tensor(np.asarray(array, np.int64), device=device)
            for array in (spellings.values, spellings.offsets, vocabulary.is_attached)
        )

    @classmethod
    def of(cls, vocabulary: Vocabulary, share: float, device: torch.device) -> "StandIns | None":
        """Return None if there is nothing to teach, or the vocabulary cannot spell stand-ins."""
        found = [spell_stand_in(d, own, vocabulary) for own in (False, True) for d in DIGITS]
        if not share or None in found:
            return None
        return cls(Ragged.from_lists(list(filter(None, found))), vocabulary, share, device)

    def _room(self, rows: int) -> int:
        """Return how many stand-ins a batch has room for: well over the expected number."""
        return min(ceil(2 * self._share * rows) + 4, 2 * rows)

    def widened(self, shapes: Shapes, rows: int) -> Shapes:
        """Return a clean batch's shapes with room for its stand-ins."""
        more = self._room(rows) * self._growth
        return replace(
            shapes,
            source_width=shapes.source_width + 2 * self._growth,
            decoder_labels=shapes.decoder_labels + more,
            source_tokens=shapes.source_tokens + more,
            target_tokens=shapes.target_tokens + more,
        )

    def __call__(self, batch: PaddedBatch, rng: Rng) -> tuple[Tensor, Tensor]:
        """Return the source and the target, each with the same stand-ins for some linked words."""
        source_spans, target_spans = batch.links[: LinkField.TARGET_END + 1].chunk(2)
        draw = uniform(batch.monolingual, rng) / self._share
        selected = choose(
            batch.links[LinkField.IS_CONTENT] > 0, (draw < 1).long() + (draw < _TWO), rng
        )
        selected &= fits_capacity(selected, self._room(len(selected)))
        # The digits run on from a random one, so that those of a row differ.
        first = (uniform(draw, rng) * len(DIGITS)).long()
        digits = (first + selected.cumsum(1)) % len(DIGITS)
        return (
            self._swapped(batch.source, source_spans, selected, digits),
            self._swapped(batch.target, target_spans, selected, digits),
        )

    def _swapped(self, ids: Tensor, spans: Tensor, selected: Tensor, digits: Tensor) -> Tensor:
        start, end = spans
        form = digits + len(DIGITS) * self._is_attached.take(ids.gather(1, start))
        first = self._offsets.take(form)
        new = Replacements(selected, first, self._offsets.take(form + 1) - first)
        kept = (ids != PAD) & ~covered(start, end, selected, ids.shape[1])
        width = ids.shape[1] + 2 * self._growth
        return code_switching_replace(ids, ids, kept, start * selected, new, self._ids, width)[0]
