"""Counting and storing the rows that a shard has dropped."""

from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cemat.common.ragged import Array
from cemat.pipeline.steps.job import Job
from cemat.pipeline.steps.pending import PendingShard
from cemat.pipeline.workspace.drops import (
    SAMPLES,
    DroppedRow,
    DroppedRowWriter,
    Drops,
    save_samples,
)
from cemat.pipeline.workspace.store import Store


def record_drops(
    shard: PendingShard,
    text: pa.Table,
    reasons: pa.StringArray,
    scores: Mapping[str, Array],
    job: Job,
    store: Store,
) -> tuple[dict[str, int], str | None, tuple[str, ...]]:
    """Return the counts by reason, and the names in the store of the samples and of all rows."""

    def dropped(rows: Array) -> Iterator[DroppedRow]:
        for at, row in zip(rows, text.take(rows).to_pylist(), strict=True):
            texts = [row[side] for side, _ in shard.sides]
            own = {name: values[at] for name, values in scores.items()}
            yield DroppedRow(reasons[at].as_py(), texts, row["file"], row["line"], row["url"], own)

    corpus, drops = shard.corpus, Drops()
    for reason in reasons.drop_null().unique().to_pylist():
        rows = pc.indices_nonzero(pc.equal(reasons, reason)).to_numpy()
        for row in dropped(rows[:SAMPLES]):
            drops.add(row)
        drops.counts[reason] = len(rows)
    writer = DroppedRowWriter(corpus.name, corpus.split, job.keep_text, store)
    if job.cleaning.keep_dropped:
        for row in dropped(np.flatnonzero(reasons.is_valid())):
            writer.add(corpus.languages, row)
    return dict(drops.counts), save_samples({corpus.languages: drops}, store), writer.flush()
