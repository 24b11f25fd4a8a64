"""Aligned code-switching & masking: replace a source word, and mask its target word."""

from dataclasses import dataclass

import torch
from torch import Tensor

from cemat.schemas.vocabulary import PAD
from cemat.trainer.data.batch import PaddedBatch, Shapes
from cemat.trainer.data.examples import LinkField
from cemat.trainer.noise.config import ROUNDING_SLACK, NoiseConfig
from cemat.trainer.noise.sampling import Rng, choose, fits_capacity, uniform
from cemat.trainer.noise.tables import LexiconTable


@dataclass(frozen=True, slots=True)
class Replacements:
    """One drawn translation per link, all [batch, links].

    exists: False for an unused slot, and for a word with nothing to replace it.
    start, length: where the translation's subwords lie in `LexiconTable.spellings`.
    """

    exists: Tensor
    start: Tensor
    length: Tensor


def draw_replacements(
    batch: PaddedBatch, lexicon: LexiconTable, rng: Rng, excluded: Tensor
) -> Replacements:
    """Draw a translation of each linked source word, uniformly, in any language but one.

    excluded: [batch, 1], the tag of the language to leave out. In CeMAT it is the target's.

    A draw that is spelled like the aligned target word would give that word away, so it is void.
    """
    entry = batch.links[LinkField.ENTRY]
    first = lexicon.translation_offsets.take(entry)
    gap_start, gap = _into(excluded, entry, lexicon)
    count = lexicon.translation_offsets.take(entry + 1) - first - gap
    drawn = first + (uniform(entry, rng) * count).long()
    translation = lexicon.translations.take(drawn + gap * (drawn >= gap_start))
    is_other = lexicon.keys.take(translation) != batch.links[LinkField.TARGET_KEY]
    return _spelled(translation, (count > 0) & is_other, batch, lexicon)


def draw_translations(
    batch: PaddedBatch, lexicon: LexiconTable, rng: Rng, tags: Tensor
) -> Replacements:
    """Draw a translation of each linked source word, uniformly, in its row's given language.

    tags: [batch, 1], the tag of that language.
    """
    first, count = _into(tags, batch.links[LinkField.ENTRY], lexicon)
    translation = lexicon.translations.take(first + (uniform(count, rng) * count).long())
    return _spelled(translation, count > 0, batch, lexicon)


def _into(tags: Tensor, entry: Tensor, lexicon: LexiconTable) -> tuple[Tensor, Tensor]:
    """Return where each entry's translations into a language begin, and how many there are."""
    slot = entry * lexicon.stride + tags
    start = torch.searchsorted(lexicon.slots, slot)
    return start, torch.searchsorted(lexicon.slots, slot, right=True) - start


def _spelled(
    entry: Tensor, exists: Tensor, batch: PaddedBatch, lexicon: LexiconTable
) -> Replacements:
    """Look up the subwords of each drawn entry, for the case and place of the word it replaces."""
    spelling = entry * lexicon.forms + batch.links[LinkField.CASE]
    start = lexicon.spelling_offsets.take(spelling)
    length = lexicon.spelling_offsets.take(spelling + 1) - start
    return Replacements(exists & (batch.links[LinkField.SOURCE_END] > 0), start, length)


def select_aligned_pairs(
    batch: PaddedBatch, candidates: Tensor, config: NoiseConfig, rng: Rng
) -> Tensor:
    """Select at random the links to code-switch, as bool [batch, links].

    By default they cover up to 15% of the source's words, or 30% in a monolingual row.
    """
    ratio = torch.where(batch.monolingual, config.switch_monolingual, config.switch_bilingual)
    return choose(candidates, (ratio * batch.words[:, None] + ROUNDING_SLACK).floor(), rng)


def drop_overflow(
    batch: PaddedBatch, selected: Tensor, replacements: Replacements, shapes: Shapes
) -> Tensor:
    """Unselect the links that would overflow the source's width, its tokens or the labels."""
    links = batch.links
    labels = selected * (links[LinkField.TARGET_END] - links[LinkField.TARGET_START])
    return _drop_growth(
        batch, selected & fits_capacity(labels, shapes.decoder_labels), replacements, shapes
    )


def _drop_growth(
    batch: PaddedBatch, selected: Tensor, replacements: Replacements, shapes: Shapes
) -> Tensor:
    """Unselect the links whose replacements would overflow the source's width or its tokens."""
    links = batch.links
    growth = selected * (
        replacements.length - links[LinkField.SOURCE_END] + links[LinkField.SOURCE_START]
    )
    shrunk = (batch.source != PAD).sum(1, keepdim=True) + growth.clamp(max=0).sum(1, keepdim=True)
    fits = shrunk + growth.clamp(min=0).cumsum(1) <= shapes.source_width
    fits &= fits_capacity(growth.clamp(min=0) * fits, shapes.source_tokens - shrunk.sum())
    return selected & ((growth <= 0) | fits)


def covered(start: Tensor, end: Tensor, selected: Tensor, length: int) -> Tensor:
    """Return bool [batch, length], True inside the selected spans, which must not overlap."""
    edges = start.new_zeros(len(start), length)
    step = selected.long()
    return edges.scatter_add_(1, start, step).scatter_add_(1, end, -step).cumsum(1) > 0


def switched_positions(batch: PaddedBatch, selected: Tensor) -> tuple[Tensor, Tensor]:
    """Mark the subwords of the selected words, on the clean source and on the target."""
    links = batch.links
    return (
        covered(
            links[LinkField.SOURCE_START],
            links[LinkField.SOURCE_END],
            selected,
            batch.source.shape[1],
        ),
        covered(
            links[LinkField.TARGET_START],
            links[LinkField.TARGET_END],
            selected,
            batch.target.shape[1],
        ),
    )


def code_switching_mask(
    target: Tensor, labels: Tensor, clean: Tensor, switched: Tensor, mask: int
) -> tuple[Tensor, Tensor]:
    """Mask every subword of the selected target words, and label it (the paper's CSM).

    Returns the target and its labels.
    """
    return target.masked_fill(switched, mask), clean.where(switched, labels)


def code_switching_replace(
    source: Tensor,
    labels: Tensor,
    kept: Tensor,
    starts: Tensor,
    replacements: Replacements,
    spellings: Tensor,
    width: int,
) -> tuple[Tensor, Tensor]:
    """Splice each replacement in for its source word (the paper's CSR).

    The labels move with their tokens.

    source, labels, kept: [batch, length]; `kept` is False at padding and replaced subwords.
    starts: [batch, links], where each replaced word begins, or 0 for a link not selected.
    Returns the source and its labels, [batch, width].
    """
    chosen = starts > 0
    # Each old position gives `sizes` new ones: 1 if kept, a replacement's length, or none.
    sizes = kept.long().scatter_add_(1, starts, replacements.length * chosen)
    first_piece = torch.zeros_like(sizes).scatter_add_(1, starts, replacements.start * chosen)
    ends = sizes.cumsum(1)
    new = torch.arange(width, device=source.device).repeat(len(source), 1)
    old = torch.searchsorted(ends, new, right=True).clamp_(max=source.shape[1] - 1)
    piece = ((first_piece - ends + sizes).gather(1, old) + new).clamp_(0, len(spellings) - 1)
    spliced = source.gather(1, old).where(kept.gather(1, old), spellings.take(piece))
    inside = new < ends[:, -1:]
    return spliced.where(inside, PAD), labels.gather(1, old).where(inside, PAD)


def substitute(
    batch: PaddedBatch,
    wanted: Tensor,
    replacements: Replacements,
    lexicon: LexiconTable,
    shapes: Shapes,
) -> tuple[Tensor, Tensor]:
    """Code-switch the source without masking. Return it, and the wanted links that fitted."""
    source, selected = batch.source, _drop_growth(batch, wanted, replacements, shapes)
    start, end = batch.links[LinkField.SOURCE_START], batch.links[LinkField.SOURCE_END]
    kept = (source != PAD) & ~covered(start, end, selected, source.shape[1])
    spliced, _ = code_switching_replace(
        source, source, kept, start * selected, replacements, lexicon.spellings, shapes.source_width
    )
    return spliced, selected
