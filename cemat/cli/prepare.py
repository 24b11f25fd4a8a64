"""The `cemat prepare` command, which turns a recipe's corpora into shards."""

import logging
import os
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich import filesize

from cemat.cli.console import log, progress_bar, warn
from cemat.common.errors import CematError, require_extra
from cemat.common.terminal import printable
from cemat.common.threads import cores

if TYPE_CHECKING:
    from cemat.pipeline.plan import JobPlan
    from cemat.pipeline.runners.workers import TaskResult
    from cemat.schemas.manifest import Manifest


def prepare(
    recipe: Annotated[Path, typer.Argument(help="A YAML file that lists the corpora.")],
    out: Annotated[str, typer.Option(help="The folder for the shards: a path, gs:// or s3://.")],
    beam_options: Annotated[
        list[str] | None, typer.Argument(metavar="[-- BEAM OPTIONS]", help="For --runner.")
    ] = None,
    work: Annotated[
        str | None,
        typer.Option(
            help="The folder for restarts, which holds raw text.  [default: beside --out]"
        ),
    ] = None,
    workers: Annotated[
        int | None, typer.Option(min=1, help="Local processes.  [default: one per core]")
    ] = None,
    runner: Annotated[
        str, typer.Option(help="`local`, `dask`, `dataflow`, or a portable Beam runner.")
    ] = "local",
    check: Annotated[
        bool,
        typer.Option("--check", help="Check inputs, assets and output, size the job, and stop."),
    ] = False,
    detach: Annotated[
        bool, typer.Option("--detach", help="Return once Dataflow has accepted the job.")
    ] = False,
) -> None:
    """Tokenize, clean, encode and align corpora into shards.

    The same command goes on with a job that was stopped, and redoes only what has changed.
    """
    require_extra("pipeline")
    # Each worker has one core. numpy's own threads would only spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from cemat.pipeline.runners.workers import collect_garbage_rarely

    collect_garbage_rarely()
    from cemat.cli.summary import print_estimate, print_summary
    from cemat.pipeline.plan import plan_job
    from cemat.pipeline.runners.dataflow_options import dataflow_options, parse_options

    started, options = time.monotonic(), beam_options or []
    on_dataflow = "dataflow" in runner.lower()
    if runner == "local" and options:
        raise CematError(f"{' '.join(options)}: Beam options need another --runner.")
    if detach and not on_dataflow:
        raise CematError("--detach needs --runner dataflow.")
    # Beam tells the root logger of each cloud client that it finds incomplete, needed or not.
    logging.root.addFilter(_is_not_from_beam)
    plan = plan_job(recipe, out, work=work)
    options = dataflow_options(plan, options) if on_dataflow else options
    if check:
        from cemat.pipeline import preflight
        from cemat.pipeline.runners.launch import refuse_running_job

        if not on_dataflow:
            refuse_running_job(plan.job, None)
        print_estimate(preflight.check(plan))
    elif on_dataflow and parse_options(options).dry_run:
        from cemat.pipeline.runners.dataflow import graph_bytes

        size = graph_bytes(plan, options)
        print(f"The graph for {len(plan.sources):,} sources is {size:,} bytes. Nothing was run.")
    elif manifest := _run(plan, runner, options, workers or cores(), detach):
        print_summary(manifest)
        _advise(manifest, plan)
        _report_round_trip(manifest, plan)
        _report_work_folder(plan.job.workspace.work)
        log.print(f"Wrote {printable(out)} in {time.monotonic() - started:.0f} s.")


def _run(
    plan: "JobPlan", runner: str, options: list[str], workers: int, detach: bool
) -> "Manifest | None":
    """Run a job on the chosen runner, and return its manifest unless it is left running."""
    from cemat.pipeline.runners.dask import dask_pool
    from cemat.pipeline.runners.launch import finished_manifest, launched
    from cemat.pipeline.runners.workers import worker_pool

    if "dataflow" in runner.lower():
        from cemat.pipeline.runners.dataflow import run_on_dataflow

        # They log each failed request, with a traceback, before the command reports it.
        for name in ("utils.retry", "runners.dataflow.internal.apiclient"):
            logging.getLogger(f"apache_beam.{name}").disabled = True
        return run_on_dataflow(plan, options, lambda text: log.print(printable(text)), not detach)
    if runner in ("local", "dask"):
        pool = dask_pool(options, workers) if runner == "dask" else worker_pool(workers)
        with launched(plan) as job, pool as do_tasks:
            # The workers start up meanwhile.
            from cemat.pipeline.runners.local import run_on_pool

            run_on_pool(job, do_tasks, _show_progress)
    else:
        from cemat.pipeline.runners.beam_runner import run_on_beam

        # It logs a traceback for each error that the command reports itself.
        logging.getLogger("apache_beam").setLevel(logging.CRITICAL)
        with launched(plan) as job:
            run_on_beam(runner, options, job)
    return finished_manifest(job)


def _advise(manifest: "Manifest", plan: "JobPlan") -> None:
    """Warn of a learned vocabulary that is too large, and of pairs that nothing was to link."""
    from cemat.schemas.pairs import is_bitext
    from cemat.schemas.sizing import vocabulary_warnings
    from cemat.schemas.vocabulary import VOCABULARY_FILE
    from cemat.shards.remote import load_shards

    job = plan.job
    if VOCABULARY_FILE not in job.vocabulary.files:
        for warning in vocabulary_warnings(manifest, load_shards(job.workspace.out).vocabulary):
            warn(warning)
    pairs = [c for c in manifest.corpora if c.split == "train" and is_bitext(c.languages)]
    is_asked = job.dictionaries is not None or job.alignment.induce or job.alignment.statistical
    if pairs and not is_asked and not any(shard.links for c in pairs for shard in c.shards):
        warn(
            "No words are linked, so training cannot code-switch, guide attention or teach "
            "copying. Write `alignment: {statistical: true}` in the recipe."
        )


def _report_round_trip(manifest: "Manifest", plan: "JobPlan") -> None:
    """Say how much of each language's raw text its ids would not give back as it was typed."""
    from cemat.schemas.vocabulary import VOCABULARY_FILE
    from cemat.shards.remote import load_shards
    from cemat.shards.round_trip import changed_shares, sampled_shards

    raw = {entry.name for entry in plan.job.entries if entry.stage == "raw"}
    if not (sampled := sampled_shards(manifest, raw)):
        return
    shares = dict(changed_shares(load_shards(plan.job.workspace.out), sampled))
    if any(shares.values()):
        listed = ", ".join(f"{language} {share:.1%}" for language, share in shares.items())
        remedy = "With `vocabulary: {sentencepiece: 32000}`, or another size, all do."
        if VOCABULARY_FILE in plan.job.vocabulary.files:
            remedy = "Only a model from scratch can avoid that, with `sentencepiece:` and a size."
        log.print(f"Lines that would not come back as typed, in a sample: {listed}. {remedy}")


def _report_work_folder(work: str) -> None:
    from cemat.common.storage import size_under

    log.print(
        f"The work folder {printable(work)} takes {filesize.decimal(size_under(work))}. It holds "
        "the raw text, and serves only to make the next run quick. You may delete it."
    )


def _is_not_from_beam(record: logging.LogRecord) -> bool:
    return record.levelno >= logging.ERROR or "apache_beam" not in Path(record.pathname).parts


def _show_progress(
    step: str, tasks: int, results: Iterator["TaskResult"]
) -> Iterator["TaskResult"]:
    """Yield a step's results under a progress bar, and then say how many were reused."""
    reused = Counter[bool | None]()
    with progress_bar() as bar:
        row = bar.add_task(f"{step:<11}", total=tasks)
        for done in results:
            reused[done.reused] += 1
            bar.advance(row)
            yield done
    if reused[True]:
        log.print(f"{step}: {tasks - reused[False]:,} of {tasks:,} tasks were already done.")
