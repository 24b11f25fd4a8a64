"""`at` that teaches terms as well as copying: `--objective taught_terms:Taught`.

In some rows, linked words become a placeholder on both sides. In others, the source shows their
translations (Dinu et al., 2019). real_text.py sets that beside the rule for terms.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch

from cemat.common.ragged import Ragged
from cemat.pipeline.text.codec import load_codec
from cemat.schemas.rows import (
    SIDES,
    are_sure,
    link_confidences,
    link_spans,
    links_from_arrow,
    spans_of_words,
    words_in_subwords,
)
from cemat.schemas.vocabulary import PAD
from cemat.trainer.data.examples import LinkField
from cemat.trainer.data.reader import Reader
from cemat.trainer.noise.code_switching import Replacements, code_switching_replace, covered
from cemat.trainer.noise.sampling import choose, uniform
from cemat.trainer.objectives.task import Objective, teacher_forcing

SHARE_OF_ROWS, LEAST_LETTERS = 0.08, 4


@dataclass(frozen=True)
class LinkReader(Reader):
    """Gives each example its sure links between words of some length."""

    def __call__(self, block, rows, corpus, direction, vocabulary):
        examples = Reader.__call__(self, block, rows, corpus, direction, vocabulary)
        block, swap = block.take(rows), direction[0] > direction[1]
        links = links_from_arrow(block["links"])
        words = link_spans(links, swap).filter(are_sure(links, link_confidences(block)))
        fields = np.zeros((len(words.values), len(LinkField)), np.int64)
        usable, sizes = fields[:, 0] == 0, np.array(list(map(len, vocabulary.texts)))
        for n, ids in enumerate((examples.source, examples.target)):
            pieces, own = words_in_subwords(block, SIDES[n ^ swap]), slice(2 * n, 2 * n + 2)
            fields[:, own] = spans_of_words(pieces, words.rows, words.values[:, own])
            start, end = fields[:, own].T + ids.offsets[words.rows]
            letters = np.append(0, sizes[ids.values].cumsum())
            usable &= letters[end] - letters[start] > LEAST_LETTERS
            usable &= ~vocabulary.is_attached[ids.values[start]]
        return replace(examples, links=words.with_values(fields).filter(usable))


def spliced(ids, start, end, selected, first, length, spellings):
    kept = (ids != PAD) & ~covered(start, end, selected, ids.shape[1])
    width = int((kept.sum(1) + (length * selected).sum(1)).max())
    new = Replacements(selected, first, length)
    return code_switching_replace(ids, ids, kept, start * selected, new, spellings, width)[0]


class Taught(Objective):
    reads, decoding, pre_trains = "pairs", "autoregressive", False

    def __init__(self, shards, config, device):
        super().__init__(shards, config, device)
        self.reader = LinkReader("pairs")
        names = [f"X{number}" for number in range(1, 10)]
        language = shards.manifest.corpora[0].languages[0]
        ids: Ragged = load_codec(shards.text_folder).encode(names, language)
        self.offsets, self.ids = (
            torch.tensor(a, dtype=torch.int64) for a in (ids.offsets, ids.values)
        )

    def __call__(self, batch, shapes, rng):
        (start, end, their_start, their_end), target = batch.links[:4], batch.target
        kind, count = (uniform(start[:, :1], rng) for _ in range(2))
        selected = choose((end > 0) & (kind < 2 * SHARE_OF_ROWS), 1 + (count < 0.3), rng)
        is_term = kind < SHARE_OF_ROWS
        drawn = (uniform(start, rng) * (len(self.offsets) - 1)).long()
        first, length = self.offsets[drawn], self.offsets.diff()[drawn]
        spellings = torch.cat([self.ids, target.flatten()])
        in_target = (
            len(self.ids) + torch.arange(len(target))[:, None] * target.shape[1] + their_start
        )
        shown = in_target.where(is_term, first), (their_end - their_start).where(is_term, length)
        source = spliced(batch.source, start, end, selected, *shown, spellings)
        target = spliced(
            target, their_start, their_end, selected & ~is_term, first, length, spellings
        )
        return teacher_forcing(source, target, replace(shapes, decoder_labels=target.numel()))
