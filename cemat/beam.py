"""Beam transforms for a pipeline of your own: on rows, and to write and read shards."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import apache_beam as beam
import pyarrow as pa
from apache_beam.options.pipeline_options import TestOptions
from apache_beam.pvalue import PBegin, PCollection

from cemat.common import storage
from cemat.common.errors import CematError
from cemat.common.settings import parse
from cemat.pipeline.graph import prepare
from cemat.pipeline.inputs.entry import distinct_codes
from cemat.pipeline.inputs.given_rows import RowsEntry
from cemat.pipeline.job import Job
from cemat.pipeline.plan import JobPlan, plan_job
from cemat.pipeline.row_transforms import align_rows, clean_rows
from cemat.pipeline.rows.align import RowAligner
from cemat.pipeline.rows.fields import Fields
from cemat.pipeline.rows.rules import row_rules
from cemat.pipeline.runners import dataflow
from cemat.pipeline.runners.beam_runner import check_runner
from cemat.pipeline.runners.dataflow_options import check_reachable
from cemat.pipeline.runners.launch import launched
from cemat.schemas.manifest import Split
from cemat.schemas.pairs import pair_name
from cemat.shards.blocks import ShardFile, read_blocks, shard_files

__all__ = ["Align", "Clean", "Prepare", "ReadFromShards", "WriteToShards"]

Place = str | os.PathLike[str]


class Prepare(beam.PTransform):  # type: ignore[misc]
    """Runs a recipe, as `cemat prepare` does. Its one element is `out`, once that is published."""

    def __init__(self, recipe_path: Place, out: Place, *, work: Place | None = None) -> None:
        super().__init__()
        self._plan = partial(plan_job, Path(recipe_path), os.fspath(out), work=work)

    def expand(self, start: PBegin) -> PCollection[str]:
        _check_is_start(start, "Prepare")
        job = _claimed(self._plan(), start.pipeline)
        return prepare(start, job)


class WriteToShards(beam.PTransform):  # type: ignore[misc]
    """Cleans, encodes and aligns rows such as {"en": …, "de": …}, and writes them as shards.

    Its one element is `out`, once that is published.

    recipe: gives the settings. Any corpora that it lists are prepared along with the rows.
    name, split, held_out, stage: as for a corpus in a recipe.
    work: as `--work` of `cemat prepare`.
    """

    def __init__(
        self,
        out: Place,
        recipe: Place | None = None,
        *,
        name: str = "rows",
        split: Split = "train",
        held_out: float = 0.0,
        stage: str = "raw",
        work: Place | None = None,
    ) -> None:
        super().__init__()
        settings = {"name": name, "split": split, "held_out": held_out, "stage": stage}
        entry, path = parse(RowsEntry, settings, "WriteToShards"), Path(recipe) if recipe else None
        self._plan = partial(plan_job, path, os.fspath(out), rows=entry, work=work)

    def expand(self, rows: PCollection[Any]) -> PCollection[str]:
        _check_is_rows(rows, "WriteToShards")
        if not rows.is_bounded:
            raise CematError("WriteToShards needs all its rows, so it cannot end a stream.")
        job = _claimed(self._plan(), rows.pipeline)
        return prepare(rows, job)


class ReadFromShards(beam.PTransform):  # type: ignore[misc]
    """Reads shards as Arrow record batches, one for each block of rows.

    pairs: single languages, and directions such as `en-de`, source first; by default all.
    """

    def __init__(
        self, place: Place, split: Split = "train", pairs: str | Sequence[str] = ()
    ) -> None:
        super().__init__()
        self._files = partial(shard_files, _for_workers(place), split, pairs)

    def expand(self, start: PBegin) -> PCollection[pa.RecordBatch]:
        _check_is_start(start, "ReadFromShards")
        # A mistake shows at once, but the shards are listed on a worker to keep the graph small.
        (files := self._files)()
        return (
            start
            | beam.Create([None])
            | "ListShards" >> beam.FlatMap(lambda _: files()).with_output_types(ShardFile)
            | beam.Reshuffle()
            | "ReadBlocks" >> beam.FlatMap(read_blocks)
        )


class Clean(beam.PTransform):  # type: ignore[misc]
    """Sorts rows into `kept` and `dropped`, as `cemat prepare` would. Other fields pass through.

    languages: one or two codes, which are also the names of the fields that hold the text.
    recipe: gives the settings. Its corpora are not read.
    """

    def __init__(self, languages: Sequence[str], recipe: Place | None = None) -> None:
        super().__init__()
        _check_languages(languages, (1, 2), "Clean takes one language or two")
        self._rules = row_rules(languages, Path(recipe) if recipe else None)

    # It returns `CleanedRows`, but Beam logs a warning about that annotation.
    def expand(self, rows: PCollection[Any]) -> Any:
        _check_is_rows(rows, "Clean")
        return clean_rows(rows, self._rules)


class Align(beam.PTransform):  # type: ignore[misc]
    """Adds `links` to each row, and the words that they count. Other fields pass through.

    aligner: what `cemat.Aligner.load` takes, in a place that every worker can read.
    languages: the source's code and the target's, which are also the names of their fields.
    tokenized: the words are what spaces part. By default, as the aligner learned them.
    """

    def __init__(
        self, aligner: Place, languages: Sequence[str], *, tokenized: bool | None = None
    ) -> None:
        super().__init__()
        _check_languages(languages, (2,), "Align takes two languages, source first")
        source, target = self._keys = tuple(languages)
        self._pair = pair_name(tuple(sorted(distinct_codes(languages, None))))
        self._load = partial(RowAligner, _for_workers(aligner), source, target, tokenized)

    def expand(self, rows: PCollection[Any]) -> PCollection[Fields]:
        _check_is_rows(rows, "Align")
        # A mistake shows at once, but each worker loads the aligner itself to keep the graph small.
        self._load()
        return align_rows(rows, self._keys, self._pair, self._load)


def _for_workers(place: Place) -> str:
    """Return a URL, or a path that does not depend on the working directory."""
    if not isinstance(place, str | os.PathLike):
        raise CematError(
            "Align takes a path or URL. Call the aligner's `save`, and give that folder."
        )
    place = os.fspath(place)
    return place if storage.is_url(place) else os.path.abspath(place)


def _check_languages(languages: object, counts: Sequence[int], rule: str) -> None:
    codes = languages if isinstance(languages, list | tuple) else ()
    if len(codes) not in counts or not all(isinstance(code, str) for code in codes):
        raise CematError(f"{rule}, as in languages=['en', 'de'], and not {languages!r}.")


def _check_is_rows(rows: object, name: str) -> None:
    if not isinstance(rows, PCollection):
        raise CematError(f"{name} takes a collection: write `rows | {name}(…)`.")
    check_runner(rows.pipeline)


def _check_is_start(start: object, name: str) -> None:
    if isinstance(start, PCollection):
        raise CematError(f"{name} starts from the pipeline: write `pipeline | {name}(…)`.")


def _claimed(plan: JobPlan, pipeline: beam.Pipeline) -> Job:
    """Claim a job's output folder and leave the workers their files there, unless on a dry run."""
    runner, options = type(pipeline.runner).__name__, pipeline.options
    check_runner(pipeline)
    placed = is_running = None
    if "Dataflow" in runner:
        if options.view_as(TestOptions).dry_run:
            return plan.job
        check_reachable(plan)
        placed = dataflow.planned_job(options)
        is_running = partial(dataflow.is_running, options=options)
    with launched(plan, placed, is_running, waits=False) as job:
        return job
