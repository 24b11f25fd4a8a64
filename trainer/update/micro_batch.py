"""The micro-batch: one or more tasks, packed to go through the model at once."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import torch
from torch import Tensor

from cemat.schemas.vocabulary import PAD
from cemat.trainer.data.shapes import Shapes
from cemat.trainer.network.packing import Packing
from cemat.trainer.objectives.task import Labels, Task


class Sizes(NamedTuple):
    """Upper bounds on the numbers of tokens, labels and rows in a task."""

    source: int
    target: int
    decoder_labels: int
    encoder_labels: int
    rows: int

    @classmethod
    def counted(cls, task: Task) -> Self:
        """Count a task's exact sizes. This waits for the device to draw its noise."""
        encoder = task.encoder.ids if task.encoder else task.source[:0]
        ids = task.source, task.target, task.decoder.ids, encoder
        return cls._make([*torch.stack([(x != PAD).sum() for x in ids]).tolist(), len(task.source)])

    @classmethod
    def planned(cls, task: Task, shapes: Shapes) -> Self:
        """Return the bounds that the host fixed before the noise was drawn."""
        return cls(
            min(shapes.source_tokens, task.source.numel()),
            min(shapes.target_tokens, task.target.numel()),
            task.decoder.slots,
            task.encoder.slots if task.encoder else 0,
            len(task.source),
        )

    @classmethod
    def total(cls, sizes: Iterable["Sizes"]) -> Self:
        return cls._make(map(sum, zip(*sizes, strict=True)))


@dataclass(frozen=True, slots=True)
class PackedLabels:
    """The labels that one head must predict.

    places: int [n], the positions of the labelled tokens in the packed row.
    ids: int [n], their labels.
    weight: the head's weight in the loss.
    """

    places: Tensor
    ids: Tensor
    weight: Tensor

    @classmethod
    def of(cls, labels: Labels, inputs: Packing, size: int, nothing: int = PAD) -> Self:
        """Gather a head's labels into `size` slots. Those left over get the id `nothing`."""
        ids = inputs.pack(labels.ids, nothing)
        places = torch.nonzero_static(ids != nothing, size=size, fill_value=-1)[:, 0]
        weight = torch.full((), labels.weight, device=ids.device)
        return cls(places.clamp(min=0), ids.take(places).where(places >= 0, nothing), weight)


@dataclass(frozen=True, slots=True)
class MicroBatch:
    """A `Task` without its padding. The shapes of its tensors follow from its `Sizes` alone.

    heads: the labels of "decoder" and, if the task has them, "encoder" and "length".
    """

    source: Packing
    target: Packing
    causal: bool
    heads: dict[str, PackedLabels]
    positions: Tensor | None
    attended: Tensor | None
    aligned: Tensor | None = None

    @classmethod
    def of(cls, task: Task, sizes: Sizes | None = None) -> Self:
        sizes = sizes or Sizes._make(max(size, 1) for size in Sizes.counted(task))
        source = Packing.of(task.source, sizes.source)
        target = Packing.of(task.target, sizes.target)
        heads = {"decoder": PackedLabels.of(task.decoder, target, sizes.decoder_labels)}
        if task.encoder:
            heads["encoder"] = PackedLabels.of(task.encoder, source, sizes.encoder_labels)
        if task.lengths is not None:
            at_slot = torch.nn.functional.pad(task.lengths[:, None], (0, task.source.shape[1] - 1))
            heads["length"] = PackedLabels.of(Labels(at_slot), source, sizes.rows, nothing=0)
        positions = None if task.positions is None else target.pack(task.positions, 0)
        attended = None if task.attended is None else source.pack(task.attended, False)
        aligned = None if task.aligned is None else target.pack(task.aligned, 0)
        return cls(source, target, task.causal, heads, positions, attended, aligned)

    def tensors(self) -> list[Tensor]:
        sides = [x for s in (self.source, self.target) for x in (s.ids, s.sentences, s.columns)]
        heads = [x for head in self.heads.values() for x in (head.places, head.ids, head.weight)]
        optional = self.positions, self.attended, self.aligned
        return [*sides, *heads, *(x for x in optional if x is not None)]

    @property
    def kind(self) -> tuple[object, ...]:
        """A key that is equal for micro-batches that go through the same operations."""
        return self.causal, *self.heads, self.positions is None, self.attended is None


def kind_of(task: Task) -> tuple[object, ...]:
    """Return a key that is equal for tasks that can be joined."""
    optional = (x is None for x in (task.positions, task.attended, task.lengths, task.aligned))
    return task.causal, task.decoder.weight, task.encoder and task.encoder.weight, *optional


def join(tasks: Sequence[Task]) -> Task:
    """Join the rows of several tasks of one kind into one task, which drops their `rates`."""
    if len(tasks) == 1:
        return tasks[0]

    def rows(parts: list[Tensor], fill: int) -> Tensor:
        width = max(part.shape[1] for part in parts)
        joined = parts[0].new_full((sum(map(len, parts)), width), fill)
        for block, part in zip(joined.split([len(part) for part in parts]), parts, strict=True):
            block[:, : part.shape[1]] = part
        return joined

    def labels(parts: list[Labels]) -> Labels:
        return replace(parts[0], ids=rows([part.ids for part in parts], PAD), capacity=None)

    encoder = [t.encoder for t in tasks if t.encoder]
    positions = [t.positions.expand_as(t.target) for t in tasks if t.positions is not None]
    attended = [t.attended for t in tasks if t.attended is not None]
    lengths = [t.lengths for t in tasks if t.lengths is not None]
    aligned = [t.aligned for t in tasks if t.aligned is not None]
    return Task(
        source=rows([t.source for t in tasks], PAD),
        target=rows([t.target for t in tasks], PAD),
        causal=tasks[0].causal,
        decoder=labels([t.decoder for t in tasks]),
        encoder=labels(encoder) if encoder else None,
        positions=rows(positions, 0) if positions else None,
        attended=rows(attended, False) if attended else None,
        lengths=torch.cat(lengths) if lengths else None,
        aligned=rows(aligned, 0) if aligned else None,
    )
