"""Non-autoregressive translation: a conditional masked language model with a length predictor."""

from math import ceil, sqrt

from torch import Tensor

from cemat.schemas.vocabulary import EOS, PAD
from cemat.trainer.data.batch import PaddedBatch, Shapes
from cemat.trainer.data.examples import Examples
from cemat.trainer.model import with_length_slot
from cemat.trainer.noise.capacity import LABEL_DEVIATIONS
from cemat.trainer.noise.sampling import Rng, choose, fits_capacity, uniform
from cemat.trainer.objectives.task import Labels, Task, Translating


def uniform_masking(is_word: Tensor, rng: Rng) -> Tensor:
    """Choose n of each row's N subwords at random, with n uniform in 1…N.

    n can be N, so the model also trains on the fully masked target that decoding starts from.
    """
    lengths = is_word.sum(1, keepdim=True)
    return choose(is_word, (uniform(lengths, rng) * lengths).floor() + 1, rng)


class NonAutoregressive(Translating):
    """The objective `nat`: predict a target's masked tokens and its length from the source."""

    decoding = "mask_predict"

    def shapes(self, examples: Examples) -> Shapes:
        lengths, (source, target) = examples.target.lengths, examples.side_tokens
        spread = LABEL_DEVIATIONS * sqrt((lengths**2).sum() / 12)
        labels = ceil((lengths + 1).sum() / 2 + spread)
        width = int(examples.source.lengths.max()) + 3
        return Shapes(width, 0, labels, source + len(examples), target)

    def __call__(self, batch: PaddedBatch, shapes: Shapes, rng: Rng) -> Task:
        """Mask part of each target. The tag and `</s>` stay visible, as in pre-training."""
        source, target = batch.source, batch.target
        is_word = (target != PAD) & (target != EOS) & (target != target[:, :1])
        drawn = uniform_masking(is_word, rng)
        masked = drawn & fits_capacity(drawn, shapes.decoder_labels)
        return Task(
            source=with_length_slot(source),
            target=target.masked_fill(masked, self.tokens.mask),
            causal=False,
            decoder=Labels(target.where(masked, PAD)),
            lengths=is_word.sum(1),
            rates={"pick_overflow": (drawn.sum() - masked.sum(), drawn.sum())},
        )
