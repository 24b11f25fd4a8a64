"""The interface of an objective, which turns a clean batch into inputs and labels."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from typing import Any, ClassVar, Literal, Self

import torch
import torch.nn.functional as F
from torch import Tensor

from cemat.common.errors import CematError
from cemat.schemas.lengths import MAX_POSITIONS
from cemat.schemas.shards import ShardFolder
from cemat.schemas.vocabulary import EOS, PAD
from cemat.trainer.data.batch import PaddedBatch, Shapes
from cemat.trainer.data.copying import Copying, CopyingConfig
from cemat.trainer.data.examples import Examples
from cemat.trainer.data.reader import Reader
from cemat.trainer.data.streams import Reads
from cemat.trainer.model import Transformer
from cemat.trainer.noise.sampling import Rng
from cemat.trainer.noise.tables import TokenTable

Decoding = Literal["autoregressive", "mask_predict"]
_IDS = "source", "target", "decoder", "encoder"
_LIKE_TARGET = {"is_like_target": True}


@dataclass(frozen=True, slots=True)
class Labels:
    """What one head must predict, and its weight in the loss.

    ids: int [batch, length], PAD where nothing is predicted.
    """

    ids: Tensor
    _: KW_ONLY
    weight: float = 1.0


@dataclass(frozen=True, kw_only=True, slots=True)
class Task:
    """The model's inputs and labels for one batch, from the objective to the loss.

    Each tensor has a row for each sentence. An optional one is 0 where it says nothing. To add one,
    declare it here and use it in the loss: cutting, joining and padding take it along.

    source, target: the inputs of the encoder and the decoder, padded on the right.
    positions: those of the decoder's inputs, if they are not 0, 1, 2, ...
    attended: bool like `source`, where the decoder may attend, if not everywhere.
    lengths: int [batch], the length predictor's labels; 0 for no label.
    aligned: int like `target`, the source's column that each input should attend to; 0 for none.
    rates: figures for the log, each a (numerator, denominator) to be summed over batches.
    shapes: upper bounds on its tokens and labels. Without them those are counted, which waits for
        the device.
    """

    source: Tensor
    target: Tensor
    causal: bool
    decoder: Labels
    encoder: Labels | None = None
    positions: Tensor | None = field(default=None, metadata=_LIKE_TARGET)
    attended: Tensor | None = None
    lengths: Tensor | None = None
    aligned: Tensor | None = field(default=None, metadata=_LIKE_TARGET)
    rates: dict[str, tuple[Tensor, Tensor]] = field(default_factory=dict)
    shapes: Shapes | None = None

    def __post_init__(self) -> None:
        for name, labels, ids in (
            ("decoder", self.decoder, self.target),
            ("encoder", self.encoder, self.source),
        ):
            if labels is not None and labels.ids.shape != ids.shape:
                raise CematError(
                    f"A task's {name} has inputs of shape {list(ids.shape)} and labels of shape "
                    f"{list(labels.ids.shape)}. Give one label, or <pad>, for each input."
                )
        for name, terms in self.rates.items():
            if not all(isinstance(term, Tensor) and not term.ndim for term in terms):
                raise CematError(f"The rate {name!r} must be two tensors, each a sum.")
        if self.positions is not None:
            object.__setattr__(self, "positions", self.positions.expand_as(self.target))

    def tensors(self) -> dict[str, Tensor]:
        """Return each tensor that the task has by its field's name, and for labels their ids."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        values |= {name: v.ids for name, v in values.items() if isinstance(v, Labels)}
        return {name: value for name, value in values.items() if isinstance(value, Tensor)}

    def with_tensors(self, tensors: Mapping[str, Tensor], **changes: Any) -> Self:
        """Return the task with other `tensors`, and these changes to its other fields."""
        for name, tensor in tensors.items():
            old = getattr(self, name)
            changes[name] = replace(old, ids=tensor) if isinstance(old, Labels) else tensor
        return replace(self, **changes)

    @property
    def kind(self) -> Hashable:
        """A key that is equal for tasks that go through the same operations."""
        weights = [labels.weight for labels in (self.decoder, self.encoder) if labels]
        return self.causal, *weights, *self.tensors(), *self.rates

    def capacities(self) -> Shapes:
        """Return the room that the task's tokens and labels need once they are packed."""
        encoder = self.encoder.ids if self.encoder else self.source[:0]
        ids = encoder, self.decoder.ids, self.source, self.target
        if self.shapes is None:
            sizes = torch.stack([(x != PAD).sum() for x in ids]).tolist()
        else:
            sizes = [min(x.numel(), most) for x, most in zip(ids, self.shapes[1:], strict=True)]
        return Shapes(self.source.shape[1], *sizes)

    def after_eos(self) -> Self:
        """Return the task for a decoder that reads `</s>` first, and predicts nothing from it."""
        tensors = self.tensors()
        if self.positions is not None:
            tensors["positions"] = self.positions + 1
        firsts = {f.name: 0 for f in fields(self) if f.metadata == _LIKE_TARGET}
        for name, first in (firsts | {"target": EOS, "decoder": PAD}).items():
            if name in tensors:
                tensors[name] = F.pad(tensors[name], (1, 0), value=first)
        if shapes := self.shapes:
            shapes = shapes._replace(target_tokens=shapes.target_tokens + len(self.target))
        return self.with_tensors(tensors, shapes=shapes)

    def part(self, number: int, parts: int) -> Self:
        """Return part `number` of `parts`, which holds every `parts`-th row.

        If no row falls to the part, it gets one with nothing to predict.
        """
        if parts == 1:
            return self
        if number < len(self.source):
            tensors = {name: x[number::parts] for name, x in self.tensors().items()}
        else:
            tensors = {
                name: _padded(name, x[:0], (1, *x.shape[1:])) for name, x in self.tensors().items()
            }
            tensors |= {"source": self.source[:1], "target": self.target[:1]}
        return self.with_tensors(tensors, rates={} if number else self.rates, shapes=None)

    def padded_to(self, sizes: Mapping[str, Sequence[int]]) -> Self:
        """Return the task with each tensor padded to its size, by rows and columns of nothing."""
        return self.with_tensors({n: _padded(n, x, sizes[n]) for n, x in self.tensors().items()})


def _padded(name: str, tensor: Tensor, size: Sequence[int]) -> Tensor:
    padded = tensor.new_full(tuple(size), PAD if name in _IDS else 0)
    padded[tuple(map(slice, tensor.shape))] = tensor
    return padded


def join(tasks: Sequence[Task]) -> Task:
    """Join the rows of several tasks of one `kind`."""
    if len(tasks) == 1:
        return tasks[0]
    tensors, rates = {}, {}
    for name in tasks[0].tensors():
        parts = [task.tensors()[name] for task in tasks]
        widest = max(part.shape[1:] for part in parts)
        tensors[name] = torch.cat([_padded(name, part, (len(part), *widest)) for part in parts])
    for name in tasks[0].rates:
        terms = zip(*(task.rates[name] for task in tasks), strict=True)
        rates[name] = tuple(torch.stack(term).sum() for term in terms)
    shapes = Shapes(*map(sum, zip(*(task.capacities() for task in tasks), strict=True)))
    return tasks[0].with_tensors(tensors, rates=rates, shapes=shapes)


def teacher_forcing(source: Tensor, target: Tensor) -> Task:
    """Return the task in which a causal decoder reads `[tgt] y` and predicts `y </s>`."""
    labels = Labels(target[:, 1:])
    inputs = target[:, :-1].where(labels.ids != PAD, PAD)
    return Task(source=source, target=inputs, causal=True, decoder=labels)


class Objective:
    """The base class of objectives, which turn a clean batch into a `Task`.

    reads: the kind of data that it trains on; see `Reads`.
    decoding: how a model trained with it translates; None if it does not.
    pre_trains: it gets the preset's pre-training settings, and a run without `patience` keeps its
        latest weights rather than its best.
    section: the key of the config whose value is passed as `config`.
    further_sections: keys of the config whose values are passed by name.
    switches: it code-switches, and so needs words that the lexicon can replace.
    guidance: the weight of the guided-alignment loss at the run's start.
    model: the model in training.
    """

    reads: ClassVar[Reads] = "all"
    decoding: ClassVar[Decoding | None] = None
    pre_trains: ClassVar[bool] = True
    section: ClassVar[str | None] = None
    further_sections: ClassVar[tuple[str, ...]] = ()
    has_encoder_head: bool = False
    switches: bool = False
    guidance: float = 0.0
    model: Transformer | None = None

    def __init__(self, shards: ShardFolder, config: Any, device: torch.device) -> None:
        self.tokens, self.reader = TokenTable.of(shards.vocabulary, device), Reader(self.reads)

    def shapes(self, examples: Examples) -> Shapes:
        """Return upper bounds on the sizes of the task that these examples will give.

        The default bounds fit any task. Tighter ones save work on a GPU.
        """
        most = len(examples) * MAX_POSITIONS
        return Shapes(MAX_POSITIONS, most, most, most, most)

    def __call__(self, batch: PaddedBatch, shapes: Shapes, rng: Rng) -> Task:
        """Draw a batch's noise, and return a task that stays within `shapes`."""
        raise NotImplementedError


def make_task(objective: Objective, examples: Examples, rng: torch.Generator) -> Task:
    """Move clean examples to the device of `rng`, and draw their noise there."""
    batch = PaddedBatch.of(examples, objective.shapes(examples), rng.device)
    return objective(batch.to(rng.device), batch.shapes, rng)


class Translating(Objective):
    """An objective on sentence pairs, which also teaches copying if the shards have links."""

    reads, pre_trains, section = "pairs", False, "copying"

    def __init__(
        self, shards: ShardFolder, config: CopyingConfig | None, device: torch.device
    ) -> None:
        super().__init__(shards, config, device)
        if config and config.share and shards.has_links:
            self.reader = Reader(self.reads, copying=Copying(config, shards.vocabulary))
