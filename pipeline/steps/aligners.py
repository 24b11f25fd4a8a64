"""The TrainAligners step, which trains a statistical aligner for each language pair."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from cemat.pipeline.steps.job import Job
from cemat.pipeline.steps.pending import PendingShard
from cemat.pipeline.workspace.store import Store
from cemat.schemas.pairs import Languages, pair_name


@dataclass(frozen=True, slots=True)
class PairAligner:
    """The names in the store of one pair's statistical aligner.

    priors: the dictionaries' entries for the pair.
    counts: the model, or None if the pair has no training data and reuses none.
    entries: the dictionary that its links yield, unless they yield none or `induce` makes one.
    """

    languages: Languages
    priors: str
    counts: str | None
    entries: str | None


def group_bitext(shard: PendingShard, job: Job, store: Store) -> Iterator[tuple[str, PendingShard]]:
    """Yield a shard of translations if the aligner is statistical. The key is the pair."""
    if job.alignment.statistical and shard.corpus.is_bitext:
        yield pair_name(shard.corpus.languages), shard


def train_aligner(
    group: tuple[str, Iterable[PendingShard]], job: Job, store: Store
) -> Iterator[PairAligner]:
    """Train one pair's aligner on its training shards, or take the one that the recipe reuses."""
    # Importing the compiler takes time that other jobs need not spend.
    from cemat.pipeline.steps import aligner_training

    shards = sorted(group[1], key=lambda shard: shard.order)
    languages = shards[0].corpus.languages
    priors = aligner_training.prior_entries(shards[0], job, store)
    counts, entries = job.aligners.get(group[0]), None
    if train := [shard for shard in shards if shard.corpus.split == "train"]:
        sample = aligner_training.RowSample.of(train)
        counts = counts or aligner_training.trained_counts(sample, priors, store)
        if not job.induces(languages):
            entries = aligner_training.induced_entries(sample, priors, counts, store)
    yield PairAligner(languages, priors, counts, entries)
