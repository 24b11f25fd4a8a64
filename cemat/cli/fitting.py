"""The work of `cemat fit`: choosing, then running the ordinary commands, then scoring."""

import os
import shlex
import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import typer

from cemat.cli.commands import heading, run_command
from cemat.cli.console import log, results, shown_warnings, warn
from cemat.common.errors import CematError
from cemat.common.files import write_json
from cemat.common.locks import locked, staging_folder
from cemat.common.terminal import printable
from cemat.common.yaml_files import read_yaml
from cemat.fitting import corpora, rules
from cemat.fitting.folder import SCORES_FILE, SCORES_VERSION, FitFolder, write_yaml
from cemat.fitting.inputs import Data, FitRequest, draft_recipe, with_variables
from cemat.fitting.machine import TimedMachine
from cemat.fitting.versions import input_versions
from cemat.models.distillation import write_lines
from cemat.schemas.pairs import Direction, parse_direction
from cemat.schemas.shards import ShardFolder
from cemat.trainer.hardware.device import choose_device, tune_process
from cemat.trainer.run.model_folder import ModelFolder
from cemat.translation.evaluation import Evaluation
from cemat.translation.losses import LineWarning
from cemat.translation.remote import local_model
from cemat.translation.translator import Translator

_SHOWN = 3
# The share of the references' characters under which translations are too short.
_TOO_SHORT = 0.8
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
        _settle_recipe(folder, request, machine)
        try:
            if not folder.is_in_use(folder.shards, folder.stages):
                prepare(folder.recipe, "--out", folder.shards)
        except typer.Exit as stop:
            if stop.exit_code == 1 and not folder.stages:
                log.print("You can also correct the arguments of `cemat fit`, with the same --out.")
            raise
        folder.note_prepared()
        # Only the command that makes the plan knows what is left of the time.
        keep_time = None if folder.stages else _choose_stages(folder, request, machine)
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
        folder.publish(_train(folder, request.init, flags, prepare, keep_time))
        _report(folder, device)


def _explain(path: Path, reasons: Sequence[str]) -> None:
    for line in (f"{path}:", *(f"  {reason}" for reason in reasons)):
        results.print(printable(line), soft_wrap=True)


def _settle_recipe(folder: FitFolder, request: FitRequest, machine: TimedMachine) -> None:
    """Keep the folder's recipe if it is for the inputs as they are now, and else choose one."""
    versions = partial(input_versions, folder.recipe, folder.shards, request.own_recipe)
    with shown_warnings():
        draft, secrets = with_variables(draft_recipe(request))
        os.environ.update(secrets)
        if folder.recipe.exists():
            folder.follow_inputs(versions())
    if not folder.recipe.exists():
        _choose_recipe(folder, draft, request.max_minutes, machine, bool(secrets))
        folder.follow_inputs(versions())


def _choose_recipe(
    folder: FitFolder, draft: Data, minutes: float | None, machine: TimedMachine, has_secrets: bool
) -> None:
    if draft.get("keep_text") is False:
        raise CematError("`cemat fit` scores and back-translates text. Remove `keep_text: false`.")
    with staging_folder(folder.path) as hidden:
        write_yaml(path := hidden / "recipe.yaml", draft)
        try:
            sample = corpora.sample_corpora(path, folder.shards)
        except CematError as error:
            cause = str(error).removeprefix(str(path)).lstrip(":,0123456789 ")
            raise CematError(cause) from None
    recipe, reasons = rules.choose_recipe(draft, sample, minutes, machine)
    reasons += [_SECRETS] * has_secrets
    folder.write_recipe(recipe, reasons)
    _explain(folder.recipe, reasons)


def _choose_stages(
    folder: FitFolder, request: FitRequest, machine: TimedMachine
) -> Callable[[], None]:
    """Write the plan, and return a function that cuts its last stage to the time then left."""
    shards, minutes = ShardFolder(folder.shards), request.max_minutes
    tokens = corpora.count_tokens(shards, corpora.wanted_directions(shards, request))
    with ExitStack() as stack:
        if request.init:
            machine.init = ModelFolder.open(stack.enter_context(local_model(request.init)))
        start = machine.init.card.model if machine.init else None
        stages, aside = rules.choose_stages(tokens, minutes, machine, start, request.seed)
    folder.write_stages(stages)
    return lambda: folder.revise_last(rules.shortened(stages[-1], minutes, machine.spent + aside))


def _train(
    folder: FitFolder,
    init: str | Path | None,
    device: list[str],
    prepare: Callable[..., str],
    keep_time: Callable[[], None] | None,
) -> Path:
    """Run each stage from the weights of the one before, and return the last one's run."""
    for stage in folder.stages:
        run, shards = folder.run(stage), folder.shards
        if stage.back_translated and init:
            shards = folder.back_translated_shards
            if not folder.is_in_use(shards, [stage]):
                heading("Back-translating")
                prepare(
                    _back_translate(folder, init, stage.back_translated, device), "--out", shards
                )
        heading(f"Training: {stage.name}")
        if keep_time and stage != folder.stages[0]:
            keep_time()
        flags = "--config", folder.config(stage), *(["--init", init] if init else []), *device
        run_command("cemat-train", shards, "--out", run, *flags)
        init = run
    return run


def _back_translate(
    folder: FitFolder, model: str | Path, subwords: dict[str, int], device: list[str]
) -> Path:
    """Translate so much monolingual text in each direction, and return the recipe that adds it."""
    made = [folder.back_translated / name for name in subwords]
    for out, (name, count) in zip(made, subwords.items(), strict=True):
        (source, target), text = parse_direction(name), out.with_suffix(".txt")
        write_lines(corpora.monolingual_lines(folder.shards, source, count), text)
        flags = "-s", source, "-t", target, "--input", text, "--out", out, "--back-translate"
        search = "--raw", "--beam", "1", "--batch-size", "256"
        run_command("cemat", "distill", model, *flags, *search, *device)
    return folder.with_back_translations(made)


def _translate(translator: Translator, lines: list[str], direction: Direction) -> list[str]:
    """Translate, and count the lines of each warning: they are in no file of the user's."""
    with warnings.catch_warnings(record=True) as caught:
        found = translator.translate(lines, *direction)
    for each in (warning.message for warning in caught):
        if isinstance(each, LineWarning):
            each = f"In {len(each.lines):,} of {len(lines):,} sentences, {each.cause}"
        warn(f"{'-'.join(direction)}: {each}")
    return found


def _report(folder: FitFolder, device: str | None) -> None:
    """Score the model in each direction, and show the scores and a few translations."""
    heading("Scores")
    translator, scores = Translator(folder.path, device=device), Data()
    shown: list[tuple[str, str, str]] = []
    short: set[str] = set()
    for name in translator.directions:
        direction = parse_direction(name)
        for split, most in rules.SCORED_ROWS.items():
            if not (pairs := corpora.scored_pairs(folder.shards, split, direction, most)):
                continue
            lines, references = ([pair[side] for pair in pairs] for side in (0, 1))
            with shown_warnings():
                found = _translate(translator, lines, direction)
                own = Evaluation(lines, [references], direction, False, None).scores(found, None)
            scores.setdefault(split, {})[name] = own | {"sentences": len(lines)}
            results.print(
                f"{name} {split:<5}  BLEU {own['bleu']:5.1f}  chrF {own['chrf']:5.1f}  "
                f"({len(lines):,} sentences)"
            )
            for message in own["warnings"]:
                warn(f"{name}: {message}")
            if len("".join(found)) < _TOO_SHORT * len("".join(references)):
                short.add(name)
            shown = shown or list(zip(lines, found, references, strict=True))[:_SHOWN]
    write_json(folder.path / SCORES_FILE, SCORES_VERSION, scores)
    for row in shown:
        texts = map(printable, row)
        results.print(
            "\nsource     {}\nmodel      {}\nreference  {}".format(*texts), soft_wrap=True
        )
    if short:
        warn(
            f"{', '.join(sorted(short))}: the translations are much shorter than the references. "
            "`--mbr 32` on `cemat translate` and `evaluate` gives fuller ones."
        )
    source, target = parse_direction(translator.directions[0])
    place = printable(shlex.quote(str(folder.path)))
    results.print(
        f"\nThe translator is in {place}. Try:\n"
        f"  cemat translate {place} -s {source} -t {target} < FILE\n"
        f"  cemat export {place} --format ctranslate2 --out FOLDER",
        soft_wrap=True,
    )
