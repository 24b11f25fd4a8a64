"""The TrainAligners step, which trains a statistical aligner for each language pair."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from cemat.pipeline.steps.job import Job
from cemat.pipeline.steps.pending import PairAligner, PendingShard
from cemat.pipeline.workspace.store import Store
from cemat.schemas.pairs import pair_name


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
    aligner = PairAligner(languages, priors, counts, entries)
    if rule := job.cleaning.misaligned:
        is_sampled = counts and train and rule.min_score is None
        scores = aligner_training.sample_scores(sample, aligner, store) if is_sampled else ()
        aligner = replace(aligner, min_score=rule.cut(np.asarray(scores)))
    yield aligner
