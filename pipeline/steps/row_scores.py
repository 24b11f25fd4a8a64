"""A shard's scores from all their sources, and the cuts on them."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from cemat.common.ragged import Array
from cemat.pipeline.cleaning.rules import add_faults, kept_rows
from cemat.pipeline.steps.job import Job
from cemat.pipeline.steps.pending import PendingShard
from cemat.pipeline.workspace.store import Store, column
from cemat.schemas.rows import SCORES


def read_scores(
    shard: PendingShard, text: pa.Table, reasons: pa.StringArray, job: Job, store: Store
) -> dict[str, Array]:
    """Return the scores of all of a shard's rows by name, with NaN for those that it lacks.

    reasons: as deduplication left them.
    """
    scores = {name: np.full(len(text), np.nan, np.float32) for name in job.scores(shard.corpus)}
    for name in job.entries[shard.corpus.entry].given_scores:
        scores[name][:] = column(text, SCORES).field(name)
    for rule, stored in zip(job.cleaning.scorers, shard.scores, strict=False):
        scores[rule.name][kept_rows(reasons)] = np.frombuffer(store.get(stored), np.float32)
    return scores


def cut(
    reasons: pa.StringArray, scores: Mapping[str, Array], least: Mapping[str, float | None]
) -> pa.StringArray:
    """Return `reasons` with each kept row dropped under the first score that is too low."""
    kept = kept_rows(reasons)
    low = {name: scores[name][kept] < cut for name, cut in least.items() if cut is not None}
    return add_faults(reasons, low)


def scores_to_arrow(scores: Mapping[str, Array], rows: Array) -> pa.StructArray:
    """Convert some rows' scores to a shard's column, in which a missing score is null."""
    columns = [pa.array(own[rows], mask=np.isnan(own[rows])) for own in scores.values()]
    return pa.StructArray.from_arrays(columns, list(scores))
