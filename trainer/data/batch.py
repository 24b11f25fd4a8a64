"""Clean examples as padded tensors, and this rank's share of those in each update."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from cemat.common.ragged import Array, Ragged
from cemat.schemas.vocabulary import EOS, PAD
from cemat.trainer.data.examples import Examples, LinkField
from cemat.trainer.data.loader import Loader, Position


class Shapes(NamedTuple):
    """The capacities of a noised batch, which the host fixes before the noise is drawn.

    source_width: the longest that a source row may be.
    encoder_labels, decoder_labels: the most labels of each head, in the whole batch.
    source_tokens, target_tokens: the most tokens on each side, in the whole batch.
    """

    source_width: int
    encoder_labels: int
    decoder_labels: int
    source_tokens: int
    target_tokens: int

    @classmethod
    def of(cls, examples: Examples) -> "Shapes":
        """Return the exact sizes for plain translation, which has no noise."""
        labels = len(examples.target.values) + len(examples)
        return cls(
            int(examples.source.lengths.max()) + 2, 0, labels, examples.side_tokens[0], labels
        )


def frame(ids: Ragged, tags: Array | int) -> Array:
    """Lay each row out as `[tag] ids </s>`, padded on the right."""
    lengths = ids.lengths
    framed = np.empty((len(ids), lengths.max() + 2), np.int64)
    framed[:, 0] = tags
    framed[:, 1:] = ids.padded(PAD, framed.shape[1] - 1)
    framed[np.arange(len(ids)), lengths + 1] = EOS
    return framed


@dataclass(frozen=True, slots=True)
class PaddedBatch:
    """A batch of clean examples as padded tensors.

    source, target: int [batch, length], each row as `[tag] ids </s>`.
    monolingual: bool [batch, 1].
    words: int [batch], the number of source words.
    links: int [len(LinkField), batch, links]. Spans count from the tag. A slot that is not in use
        has the empty span 0 to 0.
    shapes: the bounds on its task.
    position: its place in the data, from which its noise and its dropout are seeded.
    parts: those that this rank takes, if the batch is cut into parts.
    tokens: how many this rank counts, which is none unless it has the first part.
    """

    source: Tensor
    target: Tensor
    monolingual: Tensor
    words: Tensor
    links: Tensor
    shapes: Shapes
    position: tuple[int, int] = (0, 0)
    parts: Sequence[int] = (0,)
    tokens: int = 0

    @classmethod
    def of(cls, examples: Examples, shapes: Shapes, device: torch.device) -> Self:
        """Pad examples on the host, in pinned memory for a GPU so that `to` need not wait."""
        links = examples.links.values.copy()
        links[:, : LinkField.TARGET_END + 1] += 1
        slots = examples.links.with_values(links).padded(0, max(1, examples.links.lengths.max()))
        batch = cls(
            source=torch.from_numpy(frame(examples.source, examples.tags[:, 0])),
            target=torch.from_numpy(frame(examples.target, examples.tags[:, 1])),
            monolingual=torch.from_numpy(examples.monolingual[:, None]),
            words=torch.from_numpy(examples.words),
            links=torch.from_numpy(np.ascontiguousarray(slots.transpose(2, 0, 1))),
            shapes=shapes,
        )
        if device.type != "cuda":
            return batch
        with torch.cuda.device(device):
            return batch._mapped(Tensor.pin_memory)

    def to(self, device: torch.device) -> Self:
        return self._mapped(lambda tensor: tensor.to(device, non_blocking=True))

    def _mapped(self, change: Callable[[Tensor], Tensor]) -> Self:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        tensors: dict[str, Any] = {k: change(v) for k, v in values.items() if torch.is_tensor(v)}
        return replace(self, **tensors)


# This rank's batches of one update, and the position of the next batch in each lane that it reads.
Update = tuple[list[PaddedBatch], dict[int, Position]]


class UpdatePlan(NamedTuple):
    """The number of batches in an update, and the number of parts that each is cut into."""

    batches: int
    parts: int

    def parts_of(self, rank: int, ranks: int) -> dict[int, list[int]]:
        """Return the parts that fall to a rank, by the number of their batch."""
        parts: dict[int, list[int]] = {}
        for number in range(rank, self.batches * self.parts, ranks):
            parts.setdefault(number % self.batches, []).append(number // self.batches)
        return parts


def updates(
    loader: Loader,
    shapes_of: Callable[[Examples], Shapes],
    start: Sequence[Position],
    plan: UpdatePlan,
    rank_parts: dict[int, list[int]],
    device: torch.device,
) -> Iterator[Update]:
    """Yield this rank's batches of each update, without end.

    Batch k of an update comes from lane k mod `len(start)`. Only the lanes that this rank needs are
    read.

    rank_parts: from `UpdatePlan.parts_of`.
    """
    lanes = {n: loader.batches(start[n]) for n in {slot % len(start) for slot in rank_parts}}
    while True:
        batches, positions = [], {}
        for slot in range(plan.batches):
            if (lane := slot % len(start)) not in lanes:
                continue
            examples, positions[lane] = next(lanes[lane])
            if parts := rank_parts.get(slot):
                batch = PaddedBatch.of(examples, shapes_of(examples), device)
                tokens = examples.tokens if 0 in parts else 0
                batches.append(replace(batch, position=positions[lane], parts=parts, tokens=tokens))
        yield batches, positions
