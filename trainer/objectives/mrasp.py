"""mRASP (Lin et al., 2020): translation in all directions, with random aligned substitution."""

from dataclasses import dataclass, replace

import torch

from cemat.common.settings import Proportion, Settings
from cemat.schemas.shards import ShardFolder
from cemat.trainer.data.batch import PaddedBatch, Shapes
from cemat.trainer.data.examples import Examples
from cemat.trainer.data.reader import Reader
from cemat.trainer.noise.capacity import Moments, substitution_shapes
from cemat.trainer.noise.code_switching import draw_replacements, substitute
from cemat.trainer.noise.sampling import Rng, uniform
from cemat.trainer.noise.tables import LexiconTable
from cemat.trainer.objectives.task import Objective, Task, teacher_forcing


@dataclass(frozen=True, kw_only=True, slots=True)
class MraspConfig(Settings):
    """The settings of the mRASP objective.

    probability: the chance that a source word is replaced, if the lexicon has it.
    """

    probability: Proportion = 0.3


class Mrasp(Objective):
    """The objective `mrasp`: autoregressive translation from a code-switched source."""

    reads, decoding, section = "pairs", "autoregressive", "mrasp"

    def __init__(self, shards: ShardFolder, config: MraspConfig, device: torch.device) -> None:
        super().__init__(shards, config, device)
        self.probability, self.switches = config.probability, config.probability > 0
        self.reader = Reader(self.reads, shards.lexicon, unaligned=True)
        self.table = LexiconTable.of(shards.lexicon, shards.vocabulary, device)
        self.replacement_lengths = Moments.of_replacement_lengths(shards.lexicon)

    def shapes(self, examples: Examples) -> Shapes:
        return substitution_shapes(examples, self.replacement_lengths, self.probability)

    def __call__(self, batch: PaddedBatch, shapes: Shapes, rng: Rng) -> Task:
        """Replace random source words with translations in any other language. The target stays."""
        drawn = draw_replacements(batch, self.table, rng, batch.source[:, :1])
        wanted = drawn.exists & (uniform(drawn.exists, rng) < self.probability)
        source, made = substitute(batch, wanted, drawn, self.table, shapes)
        rates = {
            "switched_words": (made.sum(), batch.words.sum()),
            "switch_overflow": (wanted.sum() - made.sum(), wanted.sum()),
        }
        return replace(teacher_forcing(source, batch.target), rates=rates)
