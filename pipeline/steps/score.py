"""Score: have a filter score the pairs that deduplication has kept."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from cemat.pipeline.cleaning.filters.applying import scored_by, set_up_once
from cemat.pipeline.cleaning.filters.filter import Scorer
from cemat.pipeline.cleaning.filters.outside import code_version
from cemat.pipeline.cleaning.rules import kept_rows
from cemat.pipeline.job import Job
from cemat.pipeline.store import Store
from cemat.pipeline.work.pending import PendingShard, read_comparable, read_reasons


@dataclass(frozen=True, slots=True)
class ScoreResult:
    """The name in the store of a shard's scores, which are float32."""

    scores: str


def score(
    shard: PendingShard, job: Job, store: Store, rule: Scorer, loaded: Any = None
) -> Iterator[PendingShard]:
    """Score a shard of translations, and yield it with one more of its `scores`.

    loaded: what the filter's `set_up` returned, or None if the runner has not called it.
    """
    if not shard.corpus.is_bitext:
        yield shard
        return
    uncut, corpus = replace(rule, min_score=None), shard.corpus

    def compute() -> ScoreResult:
        rows = kept_rows(read_reasons(shard, store))
        sides = [side.take(rows) for side in read_comparable(shard, store)]
        model = set_up_once(uncut) if loaded is None else loaded
        return ScoreResult(store.put(scored_by(uncut, sides, corpus.languages, model).tobytes()))

    rows = shard.chunks[0].text, shard.normalized, shard.reasons, shard.over_cap
    kind = corpus.stage, corpus.languages
    done = store.cached("score", ScoreResult, (rows, kind, uncut, code_version(rule)), compute)
    yield replace(shard, scores=(*shard.scores, done.scores))
