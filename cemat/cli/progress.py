"""The messages that `cemat-train` prints before, during and after a run."""

import signal
from collections.abc import Callable

from cemat.cli.console import log, progress_bar, results, warn
from cemat.schemas.sizing import vocabulary_warnings
from cemat.trainer.presets import suitable_dropout, suitable_recombination
from cemat.trainer.run.metrics import LogRow
from cemat.trainer.train import Trainer

# A lesser rise of the validation loss is usual while BLEU still climbs.
_OVERFIT_RISE = 1.05
# A run that overfits gets the remedy for at least this many passes.
_OVERFIT_PASSES = 12
# The share of a run after which its pace is known, and a lack of dropout that is worth a warning.
_SETTLED, _TOO_LITTLE = 0.02, 0.1


def introduce(trainer: Trainer) -> None:
    """Print a run's objective, model, devices, directions and warnings, and where it resumes."""
    config, state, world = trainer.config, trainer.state, trainer.world
    size = sum(parameter.numel() for parameter in trainer.model.parameters())
    devices = f"{world.size} × {world.device.type}" if world.size > 1 else world.device
    most_rows = f" or {rows:,} rows" if (rows := config.data.batch_rows) else ""
    log.print(
        f"{config.objective}, {config.preset} ({size / 1e6:.1f}M parameters), on {devices} in "
        f"{str(trainer.kernels.dtype).removeprefix('torch.')}, "
        f"{config.plan(world.size).batches} × {config.data.batch_tokens:,} tokens{most_rows} "
        f"an update: {', '.join(trainer.directions)}"
    )
    if trainer.kernels.recomputes:
        log.print("To save memory, each layer runs again in the backward pass.")
    for warning in trainer.warnings:
        warn(warning)
    if trainer.is_done:
        limit = "validation.patience" if trainer.is_out_of_patience else "its limit"
        log.print(f"This run ended at step {state.step:,}. Raise {limit} to train further.")
    elif state.step:
        log.print(f"Resuming from step {state.step:,}.")
    if not trainer.validate.sets:
        warn("There is no `split: valid` corpus for these directions; the last weights are kept.")
    if trainer.objective.switches and not trainer.loader.has_links():
        warn(
            "No word can be code-switched, so this run does without. That needs `dictionaries:` or "
            "`alignment: {induce: true}` in the recipe and, for CeMAT on a parallel corpus, a "
            "third language."
        )
    if config.at and config.at.guided_alignment and not trainer.objective.guidance:
        warn(
            "The shards have no links, so attention is not guided, and the model learns more "
            "slowly. Write `alignment: {statistical: true}` in the recipe."
        )
    if trainer.record["init"] is None:
        for warning in vocabulary_warnings(trainer.shards.manifest, trainer.shards.vocabulary):
            warn(warning)


def _epoch_tokens(trainer: Trainer) -> int:
    """Count the tokens of one pass over a run's training rows, with their tags and `</s>`."""
    shards = (shard for stream in trainer.loader.streams for shard in stream.corpus.shards)
    # A monolingual sentence is both the source and the target.
    return sum(s.sides[0].subwords + s.sides[-1].subwords + 4 * s.rows for s in shards)


def _overfitting(trainer: Trainer, losses: list[float], epoch: int) -> str | None:
    """Say how a run overfits, or that it is bound to, and what to set."""
    if trainer.progress < _SETTLED:
        return None
    config, reader = trainer.config, trainer.objective.reader
    passes, dropout = trainer.state.tokens / trainer.progress / epoch, config.model.dropout
    suitable = suitable_dropout(
        passes, is_recombined := bool(reader.substitution or reader.crossover)
    )
    has_risen = bool(losses) and losses[-1] > _OVERFIT_RISE * min(losses)
    if config.objective == "at" and trainer.shards.has_links and not is_recombined:
        rates = suitable_recombination(max(passes, _OVERFIT_PASSES))
        remedy = f"`at: {{{', '.join(f'{key}: {rate:g}' for key, rate in rates.items())}}}`"
    else:
        more = min(max(suitable, dropout + _TOO_LITTLE), 0.9)
        remedy = f"`model: {{dropout: {more:.2g}}}`"
    if has_risen:
        return (
            f"The validation loss rose from {min(losses):.2f} to {losses[-1]:.2f}: the model "
            f"overfits. A new run may do better with {remedy}."
        )
    if not trainer.objective.pre_trains and not losses and suitable > dropout + _TOO_LITTLE:
        return (
            f"This run will read each training row about {passes:,.0f} times, and is likely to "
            f"learn them by heart. Set {remedy}, or use `cemat fit`."
        )
    return None


def follow(trainer: Trainer, trackers: list[Callable[[LogRow], None]]) -> None:
    """Run the trainer under a progress bar, pass its log rows to `trackers`, and report the end.

    Ctrl-C or SIGTERM finishes the step and saves a checkpoint.
    """
    config, state = trainer.config, trainer.state

    def stop(_number: int, _frame: object) -> None:
        # A second Ctrl-C ends it at once. SIGTERM may come twice: from a scheduler and torchrun.
        trainer.stopping = True
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
    trainer.world.on_first(lambda: introduce(trainer))
    last: dict[str, float] = {}
    losses: list[float] = []
    has_warned, epoch = {False: False, True: False}, _epoch_tokens(trainer)
    with progress_bar() as bar:
        task = bar.add_task("Train", total=1)
        bar.update(task, completed=trainer.progress)
        for row in trainer.run():
            bar.update(task, completed=trainer.progress)
            if row:
                for track in trackers:
                    track(row)
                line, last = _describe(row), row
                bar.update(task, description=line.partition("  valid")[0])
                is_due = not log.is_terminal and state.step % (10 * config.log_every) == 0
                if "valid_loss" in row:
                    losses.append(row["valid_loss"])
                if "valid_loss" in row or is_due:
                    log.print(line)
                # Once before the first validation, and once after.
                if not has_warned[bool(losses)] and (
                    warning := _overfitting(trainer, losses, epoch)
                ):
                    has_warned[bool(losses)] = True
                    warn(warning)
    if too_long := last.get("rows_too_long"):
        limit = f"data.max_length ({config.data.max_length})"
        warn(f"Skipped {too_long:,} rows longer than {limit}, counted once in each epoch.")
    if state.skips[0]:
        usual = " In float16 about one in 500 is usual." * (state.loss_scale is not None)
        warn(
            f"Skipped {state.skips[0]:,} updates with no finite gradient or nothing to predict."
            + usual
        )
    if not trainer.is_done:
        log.print(f"Stopped at step {state.step:,}. The same command resumes.")
        return
    if trainer.is_out_of_patience:
        log.print(f"Stopped early: the best validation was at step {state.best_step:,}.")
    best = "" if state.best_bleu is None else f" (validation BLEU {state.best_bleu:.1f})"
    results.print(f"Model: {trainer.out.name}/model{best}", soft_wrap=True)


def _describe(row: dict[str, float]) -> str:
    line = f"step {row['step']:,}  loss {row['loss']:.2f}  {row['tokens_per_second']:,.0f} tokens/s"
    line += f"  MFU {row['mfu']:.0%}"
    if "valid_loss" in row:
        line += f"  valid loss {row['valid_loss']:.2f}"
    return line + (f"  valid BLEU {row['valid_bleu']:.1f}" if "valid_bleu" in row else "")
