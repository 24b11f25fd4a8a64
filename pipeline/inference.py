"""Scoring shards through Beam's `RunInference`, which loads a model once for a worker's threads."""

from collections.abc import Callable, Iterable, Sequence
from threading import Lock
from typing import Any

import apache_beam as beam
from apache_beam.ml.inference.base import ModelHandler, RunInference

from cemat.pipeline.cleaning.filters.filter import Scorer
from cemat.pipeline.job import Job
from cemat.pipeline.versions import check_same_program
from cemat.pipeline.work.pending import PendingShard


class _LoadedScorer:
    """What a filter has loaded. Threads take turns with it, since it may not be safe to share."""

    def __init__(self, rule: Scorer) -> None:
        self.loaded, self.lock = rule.set_up(), Lock()


class _ScorerHandler(ModelHandler):  # type: ignore[misc]
    def __init__(self, score: Callable[..., Iterable[Any]], job: Job, rule: Scorer) -> None:
        super().__init__()
        self._score, self._job, self._rule = score, job, rule

    def load_model(self) -> _LoadedScorer:
        check_same_program(self._job.workspace.program)
        return _LoadedScorer(self._rule)

    def batch_elements_kwargs(self) -> dict[str, int]:
        return {"min_batch_size": 1, "max_batch_size": 1}  # A shard is thousands of pairs.

    def run_inference(
        self, batch: Sequence[PendingShard], model: _LoadedScorer, inference_args: Any = None
    ) -> list[PendingShard]:
        (shard,), store = batch, self._job.store()
        with model.lock:
            scored = list(self._score(shard, self._job, store, self._rule, model.loaded))
        store.note_used(store.used)
        return scored


def run_inference(score: Callable[..., Iterable[Any]], job: Job, rule: Scorer) -> beam.PTransform:
    """Make the transform that scores shards by one filter."""
    return RunInference(_ScorerHandler(score, job, rule)).with_output_types(PendingShard)
