"""The step from an update's clean batches to its micro-batches: noise, cutting and joining."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from cemat.schemas.vocabulary import PAD
from cemat.trainer.config.train import TrainConfig
from cemat.trainer.data.feed import LoadedBatch
from cemat.trainer.network.flops import useful_flops
from cemat.trainer.network.kernels.choice import Kernels
from cemat.trainer.network.kernels.operations import padded_size
from cemat.trainer.objectives.task import Objective, Task
from cemat.trainer.run.metrics import Ratios
from cemat.trainer.update.micro_batch import MicroBatch, Sizes, join, kind_of

# A CUDA graph is captured anew whenever a size grows, so sizes grow with a margin.
_GRAPH_MARGIN = 1.03


@dataclass(frozen=True, slots=True)
class QueuedMicroBatch:
    """A micro-batch that is ready for the model.

    measures: figures for the log that need no model.
    is_last: it is this rank's last micro-batch of the update.
    """

    batch: MicroBatch
    dropout_seed: int
    measures: Ratios
    is_last: bool


class _Noised(NamedTuple):
    task: Task
    sizes: Sizes
    dropout_seed: int


class MicroBatcher:
    """A callable that noises an update's batches and yields them as micro-batches.

    It makes as few as `compute.micro_batch_tokens` allows. On a GPU the noise's many small kernels
    run on a CUDA stream of their own, so that they can overlap the previous update.
    """

    def __init__(
        self, objective: Objective, config: TrainConfig, kernels: Kernels, ranks: int, symbols: int
    ) -> None:
        self._objective, self._config, self._kernels = objective, config, kernels
        self._parts, self._symbols = config.plan(ranks).parts, symbols
        self._rng, self._largest = torch.Generator(kernels.device), Sizes(0, 0, 0, 0, 0)
        is_ahead = kernels.device.type == "cuda" and not objective.consults_model
        self._stream = torch.cuda.Stream(priority=-1) if is_ahead else None

    def __call__(self, batches: Sequence[LoadedBatch]) -> Iterator[QueuedMicroBatch]:
        most = self._config.batches_per_micro_batch(self._kernels)
        groups = np.array_split(np.arange(len(batches)), -(-len(batches) // most))
        for group in groups:
            with self._ahead() as handed_over:
                noised = [each for number in group for each in self._noised(batches[number])]
                joinable = self._joinable(noised) if most > 1 else [[each] for each in noised]
                last = joinable[-1] if group is groups[-1] else None
                micro_batches = [self._joined(each, each is last) for each in joinable]
                for each in micro_batches:
                    handed_over += [*each.batch.tensors(), *each.measures.tensors()]
            yield from micro_batches

    @contextmanager
    def _ahead(self) -> Iterator[list[Tensor]]:
        """Run the block on the noise's CUDA stream, if there is one.

        Yields a list, to which the block adds the tensors that the model's stream will read.
        """
        handed_over: list[Tensor] = []
        if self._stream is None:
            yield handed_over
            return
        with torch.cuda.stream(self._stream):
            yield handed_over
        main = torch.cuda.current_stream()
        main.wait_stream(self._stream)
        for tensor in handed_over:
            tensor.record_stream(main)

    def _noised(self, loaded: LoadedBatch) -> Iterator[_Noised]:
        """Draw a batch's noise, and yield the parts of it that this rank takes.

        The seeds of noise and dropout follow from the batch's position, so resuming repeats them.
        """
        seeds = np.random.SeedSequence([self._config.seed, *loaded.position])
        noise, *dropout = seeds.generate_state(1 + self._parts).tolist()
        batch, rng = loaded.batch.to(self._kernels.device), self._rng.manual_seed(noise)
        with self._kernels.for_inference().in_use():
            whole = self._objective(batch, loaded.shapes, rng)
        is_planned = self._parts == 1 and not whole.source.is_cpu
        for part in loaded.parts:
            task = whole.part(part, self._parts)
            sizes = Sizes.planned(task, loaded.shapes) if is_planned else Sizes.counted(task)
            if self._config.model.starts_with_eos:
                task, sizes = task.after_eos(), sizes._replace(target=sizes.target + sizes.rows)
            yield _Noised(task, sizes, dropout[part])

    @staticmethod
    def _joinable(noised: list[_Noised]) -> list[list[_Noised]]:
        return [list(same) for _, same in groupby(noised, lambda each: kind_of(each.task))]

    def _joined(self, noised: list[_Noised], is_last: bool) -> QueuedMicroBatch:
        task, sizes = join([each.task for each in noised]), Sizes.total(n.sizes for n in noised)
        if self._kernels.graphed:
            pairs = zip(sizes, self._largest, strict=True)
            grown = (int(_GRAPH_MARGIN * size) if size > most else most for size, most in pairs)
            sizes = self._largest = Sizes._make(grown)
        measures = Ratios()
        for terms in (*(each.task.rates for each in noised), self._measures(task)):
            measures.add(terms)
        batch = MicroBatch.of(task, Sizes._make(padded_size(n, task.source.device) for n in sizes))
        return QueuedMicroBatch(batch, noised[0].dropout_seed, measures, is_last)

    def _measures(self, task: Task) -> dict[str, tuple[Tensor, Tensor]]:
        sides = ("decoder", task.decoder, task.target), ("encoder", task.encoder, task.source)
        measures = {
            f"{head}_labels": ((labels.ids != PAD).sum(), (ids != PAD).sum())
            for head, labels, ids in sides
            if labels
        }
        labels = torch.stack([count for count, _ in measures.values()]).sum()
        model, symbols = self._config.model, self._symbols
        flops = useful_flops(model, symbols, task.source, task.target, labels, task.causal)
        return measures | {"flops": (flops, torch.zeros_like(flops))}
