"""The interface of an objective, which turns a clean batch into inputs and labels."""

from dataclasses import KW_ONLY, dataclass, field, replace
from functools import partial
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor

from cemat.common.errors import CematError
from cemat.schemas.lengths import MAX_POSITIONS
from cemat.schemas.shards import ShardFolder
from cemat.schemas.vocabulary import EOS, PAD
from cemat.trainer.data.batch import PaddedBatch
from cemat.trainer.data.examples import Examples
from cemat.trainer.data.reader import Reader
from cemat.trainer.data.shapes import Shapes
from cemat.trainer.data.streams import Reads
from cemat.trainer.network.model import Transformer
from cemat.trainer.noise.sampling import Rng
from cemat.trainer.noise.tables import TokenTable

Decoding = Literal["autoregressive", "mask_predict"]


@dataclass(frozen=True, slots=True)
class Labels:
    """What one head must predict, and its weight in the loss.

    ids: int [batch, length], PAD where nothing is predicted.
    capacity: an upper bound on the number of ids that are not PAD, if one is known.
    """

    ids: Tensor
    _: KW_ONLY
    capacity: int | None = None
    weight: float = 1.0

    @property
    def slots(self) -> int:
        return min(self.ids.numel(), self.ids.numel() if self.capacity is None else self.capacity)


@dataclass(frozen=True, kw_only=True, slots=True)
class Task:
    """The model's inputs and labels for one batch.

    source, target: the inputs of the encoder and the decoder, padded on the right.
    positions: those of the decoder's inputs, if they are not 0, 1, 2, ...
    attended: bool like `source`, where the decoder may attend, if not everywhere.
    lengths: int [batch], the length predictor's labels; 0 for no label.
    aligned: int like `target`, the source's column that each input should attend to; 0 for none.
    rates: figures for the log, each a (numerator, denominator) to be summed over batches.
    """

    source: Tensor
    target: Tensor
    causal: bool
    decoder: Labels
    encoder: Labels | None = None
    positions: Tensor | None = None
    attended: Tensor | None = None
    lengths: Tensor | None = None
    aligned: Tensor | None = None
    rates: dict[str, tuple[Tensor, Tensor]] = field(default_factory=dict)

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

    def after_eos(self) -> "Task":
        """Return the task for a decoder that reads `</s>` first, and predicts nothing from it."""
        pad = partial(torch.nn.functional.pad, pad=(1, 0))
        return replace(
            self,
            target=pad(self.target, value=EOS),
            decoder=replace(self.decoder, ids=pad(self.decoder.ids, value=PAD)),
            positions=None if self.positions is None else pad(self.positions + 1),
            aligned=None if self.aligned is None else pad(self.aligned),
        )

    def part(self, number: int, parts: int) -> "Task":
        """Return part `number` of `parts`, which holds every `parts`-th row.

        If no row falls to the part, it gets one with nothing to predict. Only the device knows how
        many labels a part has, so they have no `capacity`.
        """
        if parts == 1:
            return self
        has_rows, places = number < len(self.source), self.positions
        rows = slice(number, None, parts) if has_rows else slice(1)

        def cut(labels: Labels) -> Labels:
            ids = labels.ids[rows] if has_rows else torch.full_like(labels.ids[rows], PAD)
            return replace(labels, ids=ids, capacity=None)

        return replace(
            self,
            source=self.source[rows],
            target=self.target[rows],
            decoder=cut(self.decoder),
            encoder=self.encoder and cut(self.encoder),
            positions=None if places is None else places.expand_as(self.target)[rows],
            attended=None if self.attended is None else self.attended[rows],
            lengths=None if self.lengths is None else self.lengths[rows] * has_rows,
            aligned=None if self.aligned is None else self.aligned[rows] * has_rows,
            rates={} if number else self.rates,
        )


def teacher_forcing(source: Tensor, target: Tensor, shapes: Shapes) -> Task:
    """Return the task in which a causal decoder reads `[tgt] y` and predicts `y </s>`."""
    labels = Labels(target[:, 1:], capacity=shapes.decoder_labels)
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
    consults_model: it calls `model`, the model in training, so its noise cannot be drawn ahead.
    switches: it code-switches, and so needs words that the lexicon can replace.
    guidance: the weight of the guided-alignment loss at the run's start.
    """

    reads: ClassVar[Reads] = "all"
    decoding: ClassVar[Decoding | None] = None
    pre_trains: ClassVar[bool] = True
    section: ClassVar[str | None] = None
    further_sections: ClassVar[tuple[str, ...]] = ()
    consults_model: ClassVar[bool] = False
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
    return objective(
        PaddedBatch.of(examples, rng.device).to(rng.device), objective.shapes(examples), rng
    )
