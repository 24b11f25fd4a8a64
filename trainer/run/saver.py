"""The saving of a run as it goes: its checkpoints, and the model that it keeps."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path

from torch import Tensor

from cemat.schemas.cases import CaseTable
from cemat.schemas.model_files import MODEL_FOLDER
from cemat.trainer.config.train import CheckpointConfig
from cemat.trainer.data.loader import Position
from cemat.trainer.hardware.world import World
from cemat.trainer.network.model import Transformer
from cemat.trainer.run.checkpoint import State, Tensors, live_tensors, load_latest, save_checkpoint
from cemat.trainer.run.folder import RunFolder
from cemat.trainer.run.model_folder import ModelCard, save_model


class Saver:
    """The writer of a run's checkpoints and its model folder. Only rank 0 writes.

    optimizer: its tensors, by weight and by name.
    card: describes the model, except for its step.
    text_files: the folder that holds the vocabulary.
    cases: learns the truecaser, if the model translates.
    keeps_latest: the model folder follows every checkpoint, and not only the best.
    """

    def __init__(
        self,
        out: RunFolder,
        model: Transformer,
        optimizer: dict[Tensor, Tensors],
        config: CheckpointConfig,
        card: ModelCard,
        text_files: Path,
        cases: Callable[[], CaseTable] | None,
        keeps_latest: bool,
        world: World,
    ) -> None:
        self._out, self._model, self._config, self._world = out, model, config, world
        self._card, self._text_files, self._keeps_latest = card, text_files, keeps_latest
        self._tensors, self._saved_at = live_tensors(model, optimizer), 0.0
        self._cases = cases and cache(cases)

    def restore(self) -> tuple[State | None, list[str]]:
        """Load the last good checkpoint on all ranks, and return its state and any warnings."""
        state, warnings = self._world.on_first(lambda: load_latest(self._out, self._tensors))
        if state:
            self._world.broadcast(self._tensors.values())
            self._world.on_first(lambda: self._publish(state))
            self._saved_at = state.seconds
        return state, warnings

    def is_due(self, state: State) -> bool:
        """Say whether enough steps, or minutes, have passed for another checkpoint."""
        every, minutes = self._config.every, self._config.minutes
        is_late = minutes is not None and state.seconds - self._saved_at >= 60 * minutes
        return is_late or (every is not None and state.step % every == 0)

    def save(self, state: State, own_positions: dict[int, Position]) -> None:
        """Write a checkpoint, and then the model folder, which can be made again from it."""
        for positions in self._world.gather(own_positions):
            for lane, position in positions.items():
                state.positions[lane] = position
        self._world.on_first(lambda: save_checkpoint(self._out.path, self._tensors, state))
        self._world.on_first(lambda: self._publish(state))
        self._saved_at = state.seconds

    def _publish(self, state: State) -> None:
        """Write this step's model if it is the one to keep, and tell the run folder of the save."""
        if state.step == state.best_step or self._keeps_latest:
            card = replace(self._card, step=state.step)
            if self._cases and (table := self._cases()).languages:
                table.save(self._out.path / MODEL_FOLDER)
            save_model(self._out.path / MODEL_FOLDER, self._model, card, self._text_files)
        self._out.after_save(self._config.keep)
