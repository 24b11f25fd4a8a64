"""A shard's links from a statistical aligner in the store."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from cemat.common.ragged import Array, Ragged
from cemat.dictionaries.forms import Text
from cemat.dictionaries.statistical.aligner import align
from cemat.dictionaries.statistical.bitext import Bitext, batches, traits_with_prefix
from cemat.dictionaries.statistical.counts import NO_COUNTS, Counts
from cemat.dictionaries.statistical.model import AlignmentModel
from cemat.dictionaries.statistical.support import support
from cemat.dictionaries.statistical.training import train
from cemat.pipeline.cleaning.filters.misaligned import alignment_scores
from cemat.pipeline.steps.job import CorpusPlan
from cemat.pipeline.steps.links import describe_words, entry_index
from cemat.pipeline.steps.pending import PairAligner
from cemat.pipeline.workspace.store import Store, once_per_worker
from cemat.schemas.pairs import Languages
from cemat.text.words import Words

_MOST_ROWS_TO_ADAPT = 20_000


class ShardAligner:
    """A pair's aligner, ready for the rows of one shard."""

    def __init__(
        self, words: Sequence[Words], corpus: CorpusPlan, own: PairAligner, store: Store
    ) -> None:
        """Load the model. A shard that is not training data adds its own counts to a copy."""
        self._languages = own.languages
        self._batches = partial(bitext_of, languages=own.languages, priors=own.priors, store=store)
        if own.counts and corpus.split == "train":
            self._model = _model(own.counts, store)
        else:
            first = [side.take(np.arange(len(side.lines))[:_MOST_ROWS_TO_ADAPT]) for side in words]
            counts = train(list(self._batches(first)), load_counts(own.counts, store))
            self._model = AlignmentModel(counts)

    def links(self, words: Sequence[Words]) -> Ragged:
        """Return each row's links, each followed by its confidence."""
        return align(self._model, self._batches(words))

    def scores(self, words: Sequence[Words]) -> Array:
        """Return the score of the `misaligned` filter for each row."""
        sides = [list(map(" ".join, side.tolist())) for side in words]
        return alignment_scores(support(self._model, self._batches(words)), sides, self._languages)


def bitext_of(
    words: Sequence[Words], languages: Languages, priors: str, store: Store
) -> Iterator[Bitext]:
    """Yield rows as the aligner takes them, given each side's words."""
    source, target = (
        Text(code, side.lines, describe_words(side.distinct, code, traits_with_prefix))
        for code, side in zip(languages, words, strict=True)
    )
    return batches(source, target, entry_index(priors, store))


def load_counts(name: str | None, store: Store) -> Counts:
    """Read an aligner's counts. Without a name, there are none."""
    return Counts.from_arrow(store.get_table(name)) if name else NO_COUNTS


@once_per_worker(1)
def _model(counts: str, store: Store) -> AlignmentModel:
    return AlignmentModel(load_counts(counts, store))
