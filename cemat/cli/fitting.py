"""The work of `cemat fit`: choosing, and then running the ordinary commands."""

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import typer

from cemat.cli.commands import heading, run_command
from cemat.cli.console import log, results, shown_warnings
from cemat.cli.fit_report import report
from cemat.cli.fit_tuning import tune_model
from cemat.common.errors import CematError
from cemat.common.locks import locked, staging_folder
from cemat.common.terminal import printable
from cemat.common.yaml_files import read_yaml
from cemat.fitting import corpora, likeness, rules, synthetic
from cemat.fitting.folder import FitFolder, write_yaml
from cemat.fitting.inputs import Data, FitRequest, draft_recipe, with_variables
from cemat.fitting.machine import TimedMachine
from cemat.fitting.versions import input_versions
from cemat.models.distillation import write_lines
from cemat.schemas.pairs import parse_direction
from cemat.schemas.shards import ShardFolder
from cemat.trainer.hardware.device import choose_device, tune_process
from cemat.trainer.run.model_folder import ModelFolder
from cemat.translation.remote import local_model
from cemat.translation.translator import Translator

_SECRETS = "`cemat fit` sets each ${CEMAT_SECRET_n} to the given URLs' n-th user:password or query."


def run_fit(
    request: FitRequest,
    out: Path,
    device: str | None,
    workers: int | None,
    check: bool,
    started: float,
) -> None:
    """Do whatever of the job is not yet done in `out`, or with `check` all before training."""
    tune_process()
    with shown_warnings():
        chosen = choose_device(device)
    prepare = partial(
        run_command, "cemat", "prepare", *([f"--workers={workers}"] if workers else [])
    )
    with locked(out, writing=True):
        with shown_warnings():
            folder = FitFolder(out, request)
        machine = TimedMachine(chosen, folder.shards, started)
        heading("Preparing the text")
        draft = _settle_recipe(folder, request, machine)
        may_weigh = not (folder.stages or any("weight" in entry for entry in draft["corpora"]))
        try:
            if not folder.is_in_use(folder.shards, folder.stages):
                prepare(folder.recipe, "--out", folder.shards)
        except typer.Exit as stop:
            if stop.exit_code == 1 and not folder.stages:
                log.print("You can also correct the arguments of `cemat fit`, with the same --out.")
            raise
        if may_weigh and _weigh_corpora(folder, request, draft):
            prepare(folder.recipe, "--out", folder.shards)
        folder.note_prepared()
        # Only the command that makes the plan knows what is left of the time.
        keep_time = None if folder.stages else _choose_stages(folder, request, machine, may_weigh)
        folder.write_missing_configs()
        folder.refuse_outdated()
        heading("The plan")
        for stage in folder.stages:
            path = folder.config(stage)
            is_edited = read_yaml(path) != stage.config
            _explain(path, ["As you have edited it."] if is_edited else stage.reasons)
        if check:
            results.print("Edit these files if you like. The command without --check trains.")
            return
        flags = ["--device", device] if device else []
        run = _train(folder, request.init, flags, prepare, keep_time)
        folder.publish(run, partial(tune_model, folder, request.max_minutes, device))
        report(folder, Translator(folder.path, device=device), request)


def _explain(path: Path, reasons: Sequence[str]) -> None:
    for line in (f"{path}:", *(f"  {reason}" for reason in reasons)):
        results.print(printable(line), soft_wrap=True)


def _settle_recipe(folder: FitFolder, request: FitRequest, machine: TimedMachine) -> Data:
    """Keep the folder's recipe if it is for the inputs as they are now, and else choose one.

    Returns the recipe as the user gave it.
    """
    versions = partial(input_versions, folder.recipe, folder.shards, request.own_recipe)
    with shown_warnings():
        draft, secrets = with_variables(draft_recipe(request))
        os.environ.update(secrets)
        if folder.recipe.exists():
            folder.follow_inputs(versions())
    if not folder.recipe.exists():
        _choose_recipe(folder, draft, request, machine, bool(secrets))
        folder.follow_inputs(versions())
    return draft


def _weigh_corpora(folder: FitFolder, request: FitRequest, draft: Data) -> bool:
    """Give the recipe weights, unless it has some or needs none. Say whether it has changed."""
    shards, recipe = ShardFolder(folder.shards), read_yaml(folder.recipe)
    if any(corpus.weight != 1 for corpus in shards.corpora("train")):
        return False
    tokens = corpora.count_for(shards, request)
    # A bridge makes its pairs of all the text, and weighs those.
    pairs = [] if tokens.bridge else {tuple(sorted(parse_direction(d))) for d in tokens.wanted}
    if weights := likeness.corpus_weights(shards, sorted(pairs)):
        recipe, reasons = likeness.with_weights(recipe, weights)
        if "vocabulary" not in draft:
            recipe["vocabulary"], why = likeness.weighted_vocabulary(shards, weights)
            reasons += why
        folder.revise_recipe(recipe, reasons)
        folder.follow_inputs(input_versions(folder.recipe, folder.shards, request.own_recipe))
        _explain(folder.recipe, reasons)
    return bool(weights)


def _choose_recipe(
    folder: FitFolder, draft: Data, request: FitRequest, machine: TimedMachine, has_secrets: bool
) -> None:
    if draft.get("keep_text") is False:
        raise CematError("`cemat fit` scores and back-translates text. Remove `keep_text: false`.")
    with staging_folder(folder.path) as hidden:
        write_yaml(path := hidden / "recipe.yaml", draft)
        try:
            asked = [code for code in (request.source, request.target) if code]
            sample = corpora.sample_corpora(path, folder.shards, asked)
        except CematError as error:
            cause = str(error).removeprefix(str(path)).lstrip(":,0123456789 ")
            raise CematError(cause) from None
    recipe, reasons = rules.choose_recipe(draft, sample, request.max_minutes, machine)
    reasons += [_SECRETS] * has_secrets
    folder.write_recipe(recipe, reasons)
    _explain(folder.recipe, reasons)


def _choose_stages(
    folder: FitFolder, request: FitRequest, machine: TimedMachine, may_weigh: bool
) -> Callable[[], None]:
    """Write the plan, and return a function that fits its last stage to the time then left."""
    shards, minutes = ShardFolder(folder.shards), request.max_minutes
    tokens = corpora.count_for(shards, request)
    tokens = tokens if may_weigh else tokens._replace(heaviest=0)
    with ExitStack() as stack:
        if request.init:
            machine.init = ModelFolder.open(stack.enter_context(local_model(request.init)))
        start = machine.init.card.model if machine.init else None
        stages, aside = rules.choose_stages(tokens, minutes, machine, start, request.seed)
    folder.write_stages(stages)
    return lambda: folder.revise_last(
        rules.fitted_to_time(stages[-1], minutes, machine.spent + aside)
    )


def _train(
    folder: FitFolder,
    init: str | Path | None,
    device: list[str],
    prepare: Callable[..., str],
    keep_time: Callable[[], None] | None,
) -> Path:
    """Run each stage from the weights of the one before, and return the last one's run."""
    for stage in folder.stages:
        run, shards = folder.run(stage), folder.shards_of(stage)
        if stage.back_translated and not folder.is_in_use(shards, [stage]):
            heading(f"Making pairs: {stage.name}")
            _make_pairs(folder, stage, None if stage == folder.stages[0] else init, device)
            prepare(folder.recipe_of(stage), "--out", shards)
        heading(f"Training: {stage.name}")
        if keep_time and stage == folder.stages[-1] != folder.stages[0]:
            keep_time()
        flags = "--config", folder.config(stage), *(["--init", init] if init else []), *device
        run_command("cemat-train", shards, "--out", run, *flags)
        init = run
    return run


def _make_pairs(
    folder: FitFolder, stage: rules.Stage, model: str | Path | None, device: list[str]
) -> None:
    """Translate a stage's text with the model before it, or word by word if there is none."""
    made = folder.made_for(stage)
    if model is None:
        synthetic.look_up(folder.shards, stage, made)
    for name in stage.back_translated if model else ():
        (source, target), text = parse_direction(name), made / f"{name}.txt"
        rows = synthetic.rows_to_translate(folder.shards, stage, name)
        write_lines((row.source.text or "" for row in rows), text)
        flags = "-s", source, "-t", target, "--input", text, "--out", made / name
        search = "--back-translate", "--raw", "--beam", "1", "--batch-size", "256"
        run_command("cemat", "distill", str(model), *flags, *search, *device)
    if stage.bridge:
        synthetic.write_partner(folder.shards, stage, made)
