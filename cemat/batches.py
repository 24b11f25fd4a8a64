"""Shards and CeMAT's noise in someone else's PyTorch training loop."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import IterableDataset, get_worker_info

from cemat.reading import Shards
from cemat.schemas.errors import CematError
from cemat.schemas.manifest import Split
from cemat.schemas.settings import parse
from cemat.schemas.vocabulary import PAD
from cemat.selection import select
from cemat.trainer.data.batch import frame
from cemat.trainer.data.examples import Examples, read_examples
from cemat.trainer.data.loader import DataConfig, Loader, Position, batch_by_tokens
from cemat.trainer.data.streams import TEMPERATURE, Stream
from cemat.trainer.noise.config import NoiseConfig
from cemat.trainer.objectives.cemat import Cemat
from cemat.trainer.objectives.task import make_task

IGNORED = -100


@dataclass(frozen=True)
class Batch:
    """source, target: int64 [rows, length], each row `[tag] ids </s>` and then `<pad>`.

    A monolingual row has its sentence on both sides.
    """

    source: Tensor
    target: Tensor
    _examples: Examples = field(repr=False)


def _batch(examples: Examples) -> Batch:
    sides = zip((examples.source, examples.target), examples.tags.T, strict=True)
    source, target = (torch.from_numpy(frame(ids, tags)) for ids, tags in sides)
    return Batch(source, target, examples)


class Batches(IterableDataset[Batch]):
    """Clean batches. Each rank, and each worker of a `DataLoader`, gets batches of its own.

    pairs: directions such as `en-de`, and monolingual languages; by default all.
    endless: shuffle and balance the corpora for ever, as `cemat-train` does. Otherwise, each row
        comes once in each direction. The default is endless for `train` alone.
    """

    def __init__(
        self,
        shards: Shards,
        split: Split = "train",
        pairs: Sequence[str] = (),
        *,
        batch_tokens: int = 4096,
        max_length: int = 512,
        temperature: float = TEMPERATURE,
        seed: int = 1,
        endless: bool | None = None,
    ) -> None:
        self._files, self._seed = shards._files, seed
        self._endless = split == "train" if endless is None else endless
        self._config = DataConfig(
            batch_tokens=batch_tokens, max_length=max_length, temperature=temperature
        )
        found = select(self._files, [split], [pairs] if isinstance(pairs, str) else pairs)
        self._streams = []
        for corpus in self._files.corpora(split):
            asked = [each.languages for each in found if each.corpus is corpus]
            both = asked if pairs else [*asked, corpus.languages[::-1]]
            if directions := tuple(dict.fromkeys((codes[0], codes[-1]) for codes in both)):
                self._streams.append(Stream(corpus, directions))
        world = torch.distributed
        is_one = not (world.is_available() and world.is_initialized())
        self._rank, self._ranks = (0, 1) if is_one else (world.get_rank(), world.get_world_size())

    def __iter__(self) -> Iterator[Batch]:
        worker = get_worker_info()
        first = self._rank + self._ranks * (worker.id if worker else 0)
        step = self._ranks * (worker.num_workers if worker else 1)
        batches = self._shuffled() if self._endless else self._once()
        return map(_batch, islice(batches, first, None, step))

    def _shuffled(self) -> Iterator[Examples]:
        files = self._files
        loader = Loader(files, self._streams, self._config, self._seed, files.lexicon)
        return (examples for examples, _ in loader.batches(Position()))

    def _once(self) -> Iterator[Examples]:
        files, tags = self._files, self._files.vocabulary.tags
        for stream in self._streams:
            for block in files.blocks(*stream.corpus.shards):
                for source, target in stream.directions:
                    ends = tags[source], tags[target]
                    rows = read_examples(block, ends, source > target, files.lexicon)
                    rows = rows.take(np.flatnonzero(rows.widths - 2 <= self._config.max_length))
                    yield from map(rows.take, batch_by_tokens(rows, self._config.batch_tokens))


class Noised(NamedTuple):
    """The inputs of the encoder and of a bidirectional decoder, with the labels of each.

    A label has the place of its input, and is -100 where nothing is predicted.
    """

    source: Tensor
    target: Tensor
    source_labels: Tensor
    target_labels: Tensor


class Noise:
    """Code-switching and dual masking, drawn afresh on `device` at each call.

    `settings` are those under `noise:` in the trainer's config.
    """

    def __init__(
        self, shards: Shards, device: str | torch.device = "cpu", seed: int = 1, **settings: Any
    ) -> None:
        config = parse(NoiseConfig, settings, "Noise", NoiseConfig())
        self._rng = torch.Generator(device).manual_seed(seed)
        self._objective = Cemat(shards._files, config, self._rng.device)

    def __call__(self, batch: Batch) -> Noised:
        if not isinstance(batch, Batch):
            raise CematError("Noise takes one batch of `cemat.Batches`, over the same shards.")
        task = make_task(self._objective, batch._examples, self._rng)
        labels = (each.ids for each in (task.encoder, task.decoder) if each)
        return Noised(task.source, task.target, *(i.masked_fill(i == PAD, IGNORED) for i in labels))
