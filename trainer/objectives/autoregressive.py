"""Autoregressive translation: from `[tgt] y`, a causal decoder predicts `y </s>`."""

from cemat.trainer.data.batch import PaddedBatch
from cemat.trainer.data.examples import Examples
from cemat.trainer.data.shapes import Shapes
from cemat.trainer.noise.sampling import Rng
from cemat.trainer.objectives.task import Task, teacher_forcing
from cemat.trainer.objectives.translating import Translating


class Autoregressive(Translating):
    """The objective `at`: translation with a causal decoder and teacher forcing."""

    decoding = "autoregressive"

    def shapes(self, examples: Examples) -> Shapes:
        return self.with_room(Shapes.of(examples), examples)

    def __call__(self, batch: PaddedBatch, shapes: Shapes, rng: Rng) -> Task:
        return teacher_forcing(*self.sides(batch, rng), shapes)
