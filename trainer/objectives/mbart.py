"""mBART (Liu et al., 2020): rebuild a passage whose sentences are shuffled and spans hidden."""

from dataclasses import dataclass, replace
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from cemat.common.settings import Proportion, Settings
from cemat.schemas.lengths import MAX_SUBWORDS
from cemat.schemas.shards import ShardFolder
from cemat.schemas.vocabulary import EOS, PAD
from cemat.trainer.data.batch import PaddedBatch, Shapes
from cemat.trainer.data.examples import Examples
from cemat.trainer.data.reader import Reader
from cemat.trainer.noise.code_switching import covered
from cemat.trainer.noise.sampling import Rng, choose, compact, uniform
from cemat.trainer.objectives.task import Objective, Task, teacher_forcing

# An empty span adds a mask. A row may grow by at most this many tokens.
_GROWTH = 2


@dataclass(frozen=True, kw_only=True, slots=True)
class MbartConfig(Settings):
    """The settings of the mBART objective.

    ratio: the fraction of words that is hidden.
    span: the mean length of a hidden span, in words.
    passage_tokens: the most subwords in a passage of joined sentences.
    shuffle: whether a passage's sentences are shuffled.
    """

    ratio: Proportion = 0.35
    span: Annotated[float, Field(ge=0.1, le=50)] = 3.5
    passage_tokens: Annotated[int, Field(ge=1, le=MAX_SUBWORDS)] = 512
    shuffle: bool = True


def shuffle_sentences(ids: Tensor, rng: Rng) -> Tensor:
    """Shuffle each row's sentences, which end in `</s>`. The tag and padding stay in place."""
    ends = (ids == EOS).long()
    keys = uniform(ids, rng).gather(1, ends.cumsum(1) - ends).where(ids != PAD, 2)
    return ids.gather(1, keys.where(ids != ids[:, :1], -1).argsort(stable=True))


def draw_spans(words: Tensor, drawn: Tensor, ratio: float, rng: Rng) -> tuple[Tensor, ...]:
    """Draw spans that hide `ratio` of each row's words and do not touch each other.

    words: [batch, 1], the number of words in each row.
    drawn: [batch, n], span lengths to use in turn. The last span takes what is left.
    Returns each span's start, its end and whether it is in use, all [batch, n].
    """
    budget = (ratio * words + uniform(words, rng)).long()
    before = (drawn.cumsum(1) - drawn).minimum(budget)
    # Each span goes into a gap of its own between the words that stay.
    places = torch.arange(drawn.shape[1], device=drawn.device).expand_as(drawn)
    gaps = choose(places <= words - budget, (before < budget).sum(1, keepdim=True), rng)
    start = compact(places, gaps, drawn.shape[1], 0) + before
    last = gaps.sum(1, keepdim=True) - 1
    used = places <= last
    lengths = drawn.where(places < last, budget - before) * used
    capacity = _GROWTH + (lengths - 1).clamp(min=0).sum(1, keepdim=True)
    used &= (lengths > 0) | ((lengths == 0).cumsum(1) <= capacity)
    return start * used, (start + lengths) * used, used


def text_infilling(
    ids: Tensor, ends_word: Tensor, spans: tuple[Tensor, ...], mask: int
) -> tuple[Tensor, Tensor]:
    """Replace each span with a single mask, and return the new ids and which were hidden.

    A `</s>` inside a span stays.
    """
    (start, end, used), width = spans, ids.shape[1]
    is_text = (ids != PAD) & (ids != EOS) & (ids != ids[:, :1])
    word = ends_word.cumsum(1) - ends_word.long()
    hidden = covered(start, end, used, width).gather(1, word) & is_text
    # A mask goes before the first token of its span's first word; past the last, before `</s>`.
    first = torch.searchsorted(word, start).clamp(1, width - 1)
    inserted = torch.zeros_like(ids).scatter_add_(1, first, used.long()) > 0
    both = torch.stack([torch.full_like(ids, mask), ids], dim=2).flatten(1)
    kept = torch.stack([inserted, (ids != PAD) & ~hidden], dim=2).flatten(1)
    return compact(both, kept, width + _GROWTH, PAD), hidden


class Mbart(Objective):
    """The objective `mbart`: the decoder rebuilds a passage from a shuffled, infilled copy."""

    reads, section = "sentences", "mbart"

    def __init__(self, shards: ShardFolder, config: MbartConfig, device: torch.device) -> None:
        super().__init__(shards, config, device)
        self.config, self.reader = config, Reader(self.reads, passage_tokens=config.passage_tokens)
        poisson = torch.distributions.Poisson(config.span).log_prob(torch.arange(128.0))
        self.poisson_cdf = poisson.exp().cumsum(0).to(device)

    def shapes(self, examples: Examples) -> Shapes:
        clean = Shapes.of(examples)
        return clean._replace(source_tokens=clean.source_tokens + _GROWTH * len(examples))

    def __call__(self, batch: PaddedBatch, shapes: Shapes, rng: Rng) -> Task:
        ids = shuffle_sentences(batch.source, rng) if self.config.shuffle else batch.source
        ends_word = self.tokens.ends_word(ids)
        words = ends_word.sum(1, keepdim=True)
        lengths = torch.searchsorted(self.poisson_cdf, uniform(ids, rng))
        spans = draw_spans(words, lengths, self.config.ratio, rng)
        source, hidden = text_infilling(ids, ends_word, spans, self.tokens.mask)
        rates = {
            "masked_words": ((hidden & ends_word).sum(), words.sum()),
            "span_words": ((hidden & ends_word).sum(), spans[2].sum()),
        }
        return replace(teacher_forcing(source, batch.target), rates=rates)
