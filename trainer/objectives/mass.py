"""MASS (Song et al., 2019): hide a span from the encoder, and all but the span from the decoder."""

from dataclasses import dataclass, replace
from typing import Literal, TypeVar

import torch
from torch import Tensor

from cemat.common.ragged import Array
from cemat.common.settings import Proportion, Settings
from cemat.schemas.shards import ShardFolder
from cemat.schemas.vocabulary import PAD
from cemat.trainer.data.batch import PaddedBatch, Shapes
from cemat.trainer.data.examples import Examples
from cemat.trainer.noise.masking import corrupt, pick
from cemat.trainer.noise.sampling import Rng, choose, compact, uniform
from cemat.trainer.objectives.task import Labels, Objective, Task, teacher_forcing

Counts = TypeVar("Counts", int, Array, Tensor)
# How often a span is pinned to the start, and to the end.
_PINNED = 0.2
_BERT_PERCENT = 15


@dataclass(frozen=True, kw_only=True, slots=True)
class MassConfig(Settings):
    """The settings of the MASS objective.

    ratio: the fraction of a sentence that is hidden, the paper's k / m. 0 hides one token, as in
        BERT, and 1 the whole sentence, as in GPT.
    variant: `mass` is the method, `discrete` and `feed` are the paper's two ablations, and
        `bert_lm` is its baseline.
    """

    ratio: Proportion = 0.5
    variant: Literal["mass", "discrete", "feed", "bert_lm"] = "mass"


def span_length(tokens: Counts, ratio: float) -> Counts:
    """Return the span's length k for a sentence of m tokens, rounded and at least 1.

    The arithmetic is in integers, so that host and device agree.
    """
    k: Counts = (tokens * round(1000 * ratio) + 500) // 1000
    k += k == 0
    return k


def draw_span(tokens: Tensor, k: Tensor, width: int, rng: Rng) -> Tensor:
    """Draw a span of k consecutive places among 1…m in each row, as bool [batch, width].

    tokens, k: [batch, 1], each row's m and k.
    """
    pin, last = uniform(k, rng), tokens - k
    free = (uniform(k, rng) * (last + 1)).long()
    start = 1 + free.where(pin >= _PINNED, 0).where(pin < 1 - _PINNED, last)
    places = torch.arange(width, device=k.device)
    return (places >= start) & (places < start + k)


def fragment(clean: Tensor, hidden: Tensor, width: int) -> tuple[Tensor, Tensor, Tensor]:
    """Return the decoder's inputs, positions and labels for the hidden tokens alone.

    The tokens keep their original positions. The tag takes the first slot, which in the paper holds
    a mask.
    """
    labels = compact(clean, hidden, width, PAD)
    places = torch.arange(clean.shape[1], device=clean.device).expand_as(clean)
    inputs = torch.cat([clean[:, :1], labels[:, :-1]], dim=1).where(labels != PAD, PAD)
    return inputs, compact(places - 1, hidden, width, 0), labels


class Mass(Objective):
    """The objective `mass`: the decoder predicts a span that is hidden from the encoder.

    A sentence's m tokens are its subwords and `</s>`, so that the decoder learns to end.
    """

    reads, section = "sentences", "mass"

    def __init__(self, shards: ShardFolder, config: MassConfig, device: torch.device) -> None:
        super().__init__(shards, config, device)
        self.config, self.has_encoder_head = config, config.variant == "bert_lm"

    def shapes(self, examples: Examples) -> Shapes:
        lengths, whole = examples.source.lengths, Shapes.of(examples)
        if self.config.variant == "bert_lm":
            return whole._replace(encoder_labels=int((-(-lengths * _BERT_PERCENT // 100)).sum()))
        labels = int(span_length(lengths + 1, self.config.ratio).sum())
        fed = whole.source_tokens if self.config.variant == "feed" else labels
        return whole._replace(decoder_labels=labels, target_tokens=fed)

    def __call__(self, batch: PaddedBatch, shapes: Shapes, rng: Rng) -> Task:
        clean, config = batch.source, self.config
        if config.variant == "bert_lm":
            return self.bert_lm(clean, rng)
        maskable = (clean != PAD) & (clean != clean[:, :1])
        tokens, width = maskable.sum(1, keepdim=True), clean.shape[1]
        k = span_length(tokens, config.ratio)
        is_discrete = config.variant == "discrete"
        hidden = choose(maskable, k, rng) if is_discrete else draw_span(tokens, k, width, rng)
        source = corrupt(clean, hidden, uniform(clean, rng), self.tokens, rng)
        target, positions, labels = clean[:, :-1], None, clean.where(hidden, PAD)[:, 1:]
        if config.variant != "feed":
            target, positions, labels = fragment(
                clean, hidden, span_length(width - 1, config.ratio)
            )
        return Task(
            source=source,
            target=target,
            causal=True,
            decoder=Labels(labels),
            positions=positions,
            attended=source != self.tokens.mask,
            rates={"masked_tokens": (hidden.sum(), tokens.sum())},
        )

    def bert_lm(self, clean: Tensor, rng: Rng) -> Task:
        """Make the baseline's task: a masked LM on the encoder, and a causal LM on the decoder.

        The decoder does not attend to the encoder.
        """
        ratio = torch.full((), _BERT_PERCENT / 100, device=clean.device)
        picked = pick(self.tokens.is_piece.take(clean), ratio, rng)
        source = corrupt(clean, picked, uniform(clean, rng), self.tokens, rng)
        return replace(
            teacher_forcing(source, clean),
            encoder=Labels(clean.where(picked, PAD)),
            attended=torch.zeros_like(picked),
        )
