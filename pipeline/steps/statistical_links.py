"""A shard's links from a statistical aligner in the store."""

from collections.abc import Iterator, Sequence

from cemat.common.ragged import Ragged
from cemat.dictionaries.forms import Text
from cemat.dictionaries.statistical.aligner import align
from cemat.dictionaries.statistical.bitext import Bitext, batches, traits_with_prefix
from cemat.dictionaries.statistical.counts import NO_COUNTS, Counts
from cemat.dictionaries.statistical.model import AlignmentModel
from cemat.dictionaries.statistical.training import train
from cemat.pipeline.steps.links import describe_words, entry_index
from cemat.pipeline.text.words import Words
from cemat.pipeline.workspace.store import Store, once_per_worker
from cemat.schemas.pairs import Languages

_MOST_ROWS_TO_ADAPT = 20_000


def statistical_links(
    words: Sequence[Words],
    languages: Languages,
    files: tuple[str, str | None],
    adapt: bool,
    store: Store,
) -> Ragged:
    """Link a shard's words, and give each link its confidence.

    files: the aligner's priors and its counts.
    adapt: first learn from this shard too, as is needed for one that is not training data.
    """
    priors, counts = files
    if adapt or counts is None:
        first = [
            Words(s.distinct, s.lines.slice(0, min(len(s.lines), _MOST_ROWS_TO_ADAPT)))
            for s in words
        ]
        own = list(bitext_of(first, languages, priors, store))
        model = AlignmentModel(train(own, load_counts(counts, store)))
    else:
        model = _model(counts, store)
    return align(model, bitext_of(words, languages, priors, store))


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
