"""Translation from monolingual text alone, by on-the-fly back-translation."""

from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor

from cemat.common.settings import Proportion, Settings
from cemat.schemas.lengths import MAX_SUBWORDS
from cemat.schemas.shards import ShardFolder
from cemat.schemas.vocabulary import PAD
from cemat.trainer.data.batch import PaddedBatch, Shapes
from cemat.trainer.data.examples import Examples
from cemat.trainer.data.reader import Reader
from cemat.trainer.decoding.choices import Request
from cemat.trainer.decoding.generate import generate
from cemat.trainer.decoding.search import Search
from cemat.trainer.decoding.translate import banned_ids
from cemat.trainer.model import Transformer
from cemat.trainer.noise.code_switching import draw_translations, substitute
from cemat.trainer.noise.sampling import Rng, uniform
from cemat.trainer.noise.tables import LexiconTable
from cemat.trainer.objectives.task import Objective, Task, teacher_forcing

# MASS's limit on a back-translation's length.
_MAX_RATIO, _MAX_EXTRA = 1.3, 5


@dataclass(frozen=True, kw_only=True, slots=True)
class UnsupervisedConfig(Settings):
    """The settings of unsupervised translation.

    dictionary: the fraction of sentences that are code-switched into the other language instead of
        being back-translated. It applies to those with a word that the lexicon has.
    """

    dictionary: Proportion = 0.5


@torch.no_grad()
def back_translate(model: Transformer, ids: Tensor, tags: Tensor, banned: Tensor) -> Tensor:
    """Translate framed rows into the languages `tags`, greedily and without dropout."""
    longest = (((ids != PAD).sum(1) - 2) * _MAX_RATIO + _MAX_EXTRA).long().clamp(max=MAX_SUBWORDS)
    was_training = model.training
    request = Request(ids, tags, torch.ones_like(longest), longest, banned, Search())
    generated, _ = generate(model.eval(), request, None)
    model.train(was_training)
    return generated


class Unsupervised(Objective):
    """The objective `unsupervised`: rebuild a sentence from a synthetic translation of it.

    A clean row has its sentence on both sides, with another language's tag on the source. Decoding
    must know when it is done, so this is the one objective that waits for the device.
    """

    reads, decoding, pre_trains, section = "unpaired", "autoregressive", False, "unsupervised"

    def __init__(
        self, shards: ShardFolder, config: UnsupervisedConfig, device: torch.device
    ) -> None:
        super().__init__(shards, config, device)
        self.probability, self.switches = config.dictionary, config.dictionary > 0
        self.reader = Reader(self.reads, shards.lexicon)
        self.table = LexiconTable.of(shards.lexicon, shards.vocabulary, device)
        self.banned = banned_ids(shards.vocabulary, device)

    def shapes(self, examples: Examples) -> Shapes:
        width = min(2 * int(examples.source.lengths.max()) + _MAX_EXTRA, MAX_SUBWORDS + 1) + 2
        return Shapes.of(examples)._replace(source_width=width, source_tokens=width * len(examples))

    def __call__(self, batch: PaddedBatch, shapes: Shapes, rng: Rng) -> Task:
        """Replace each monolingual row's source with a back-translation or a code-switched copy.

        A real pair, which occurs only in validation, is left as it is.
        """
        tags, is_alone = batch.source[:, :1], batch.monolingual
        drawn = draw_translations(batch, self.table, rng, tags)
        is_switched = (uniform(tags, rng) < self.probability) | (self.model is None)
        is_switched &= is_alone & drawn.exists.any(1, keepdim=True)
        source, made = substitute(batch, drawn.exists & is_switched, drawn, self.table, shapes)
        rows = (is_alone & ~is_switched)[:, 0]
        if self.model is not None and rows.any():
            generated = back_translate(self.model, batch.target[rows], tags[rows, 0], self.banned)
            source[rows] = F.pad(generated, (0, source.shape[1] - generated.shape[1]), value=PAD)
        rates = {
            "back_translated": (rows.sum(), is_alone.sum()),
            "switched_words": (made.sum(), batch.words.sum()),
        }
        source = source[:, : int((source != PAD).sum(1).max())]
        return replace(teacher_forcing(source, batch.target), rates=rates)
