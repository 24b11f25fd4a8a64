"""CeMAT: aligned code-switching & masking, then dynamic dual masking."""

import torch

from cemat.schemas.shards import ShardFolder
from cemat.schemas.vocabulary import PAD
from cemat.trainer.data.batch import PaddedBatch, Shapes
from cemat.trainer.data.examples import Examples, LinkField
from cemat.trainer.data.reader import Reader
from cemat.trainer.noise import code_switching, masking
from cemat.trainer.noise.capacity import Moments, plan_shapes
from cemat.trainer.noise.config import NoiseConfig
from cemat.trainer.noise.sampling import Rng
from cemat.trainer.noise.tables import LexiconTable
from cemat.trainer.objectives.task import Labels, Objective, Task


class Cemat(Objective):
    """The objective `cemat`: both heads predict the masked tokens of a code-switched pair."""

    section, has_encoder_head = "noise", True

    def __init__(self, shards: ShardFolder, config: NoiseConfig, device: torch.device) -> None:
        super().__init__(shards, config, device)
        self.config, self.reader = config, Reader(self.reads, shards.lexicon)
        self.switches = bool(config.switch_bilingual or config.switch_monolingual)
        self.table = LexiconTable.of(shards.lexicon, shards.vocabulary, device)
        self.replacement_lengths = Moments.of_replacement_lengths(shards.lexicon)

    def shapes(self, examples: Examples) -> Shapes:
        return plan_shapes(examples, self.replacement_lengths, self.config)

    def __call__(self, batch: PaddedBatch, shapes: Shapes, rng: Rng) -> Task:
        """Code-switch and mask a batch.

        The paper replaces words and then masks around them. Here the replacements are chosen first
        but spliced in last. The result is the same, and until then the two sides of a monolingual
        row agree position by position.
        """
        clean, monolingual = (batch.source, batch.target), batch.monolingual
        replacements = code_switching.draw_replacements(batch, self.table, rng, batch.target[:, :1])
        wanted = code_switching.select_aligned_pairs(batch, replacements.exists, self.config, rng)
        selected = code_switching.drop_overflow(batch, wanted, replacements, shapes)
        switched = code_switching.switched_positions(batch, selected)
        if not self.config.mask_switched:
            switched = switched[0], torch.zeros_like(switched[1])

        eligible = (
            self.tokens.is_piece.take(batch.source) & ~switched[0],
            self.tokens.is_piece.take(batch.target) & ~switched[1],
        )
        drawn = masking.pick_both_sides(eligible, monolingual, self.config, rng)
        capacity = shapes.encoder_labels, shapes.decoder_labels - switched[1].sum()
        picks = masking.drop_overflow(drawn, monolingual, capacity)
        source, target = masking.corrupt_both_sides(clean, picks, monolingual, self.tokens, rng)

        target, target_labels = code_switching.code_switching_mask(
            target, batch.target.where(picks[1], PAD), batch.target, switched[1], self.tokens.mask
        )
        source, source_labels = code_switching.code_switching_replace(
            source,
            batch.source.where(picks[0], PAD),
            (batch.source != PAD) & ~switched[0],
            batch.links[LinkField.SOURCE_START] * selected,
            replacements,
            self.table.spellings,
            shapes.source_width,
        )
        switches, wanted_switches = selected.sum(), wanted.sum()
        made, wanted_picks = picks[0].sum() + picks[1].sum(), drawn[0].sum() + drawn[1].sum()
        weight = self.config.decoder_weight
        return Task(
            source=source,
            target=target,
            causal=False,
            decoder=Labels(target_labels, weight=weight),
            encoder=Labels(source_labels, weight=1 - weight),
            rates={
                "switched_words": (switches, batch.words.sum()),
                "switch_overflow": (wanted_switches - switches, wanted_switches),
                "pick_overflow": (wanted_picks - made, wanted_picks),
            },
        )
