"""CUDA graphs, which launch all the kernels of a micro-batch in one call."""

import gc
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

import torch

from cemat.trainer.data.batch import Shapes
from cemat.trainer.hardware.device import release_memory
from cemat.trainer.loss import Loss
from cemat.trainer.objectives.task import Task

# All graphs are captured anew whenever the room for tokens grows, so it grows with a margin.
_MARGIN = 1.03


class SteadySizes:
    """A callable that pads tasks so that they come in few sizes.

    Rows and columns cost little, and are rounded up to powers of two. The room for tokens and
    labels, which decides the work, is the largest so far.
    """

    def __init__(self) -> None:
        self._room = [0] * 4

    def __call__(self, task: Task) -> Task:
        pairs = zip(task.capacities()[1:], self._room, strict=True)
        self._room = [int(_MARGIN * n) if n > most else most for n, most in pairs]
        rows, width = (
            _rounded(len(task.source)),
            _rounded(task.source.shape[1], task.target.shape[1]),
        )
        sizes = {name: (rows, width)[: x.ndim] for name, x in task.tensors().items()}
        return replace(task.padded_to(sizes), shapes=Shapes(width, *self._room), rates={})


def _rounded(*sizes: int) -> int:
    return 1 << (max(sizes) - 1).bit_length()


class _Recording(NamedTuple):
    graph: torch.cuda.CUDAGraph
    task: Task
    loss: Loss


class Graphed:
    """A function that is captured as a CUDA graph, and replayed on later calls.

    There is one graph for each kind and size of task, and all share their memory.

    A replay may overwrite the outputs of any other. Whatever else the function writes to, such as
    gradients, must stay where it is in memory.
    """

    def __init__(self, function: Callable[[Task], Loss]) -> None:
        self._function, self._stream = function, torch.cuda.Stream()
        self._padded: defaultdict[Hashable, SteadySizes] = defaultdict(SteadySizes)
        self._rooms: dict[Hashable, Sequence[int]] = {}
        self._recordings: dict[Hashable, _Recording] = {}

    def __call__(self, task: Task) -> Loss:
        kind = replace(task, rates={}).kind
        task = self._padded[kind](task)
        if self._rooms.get(kind) != (room := task.capacities()[1:]):
            self._rooms[kind] = room
            return self._start_afresh(task)
        if (key := (kind, task.source.shape)) not in self._recordings:
            self._recordings[key] = self._captured(task)
        recording = self._recordings[key]
        for name, tensor in task.tensors().items():
            recording.task.tensors()[name].copy_(tensor)
        recording.graph.replay()
        return recording.loss

    def _start_afresh(self, task: Task) -> Loss:
        """Drop all graphs, and call the function, which compiles and allocates as no capture may.

        Destroying one graph would free the cuBLAS workspace that the others use.
        """
        torch.cuda.synchronize()
        self._recordings.clear()
        release_memory()
        with torch.cuda.stream(self._stream):
            loss = self._function(task)
        torch.cuda.synchronize()
        return loss

    def _captured(self, task: Task) -> _Recording:
        """Capture a call of the function, which runs nothing."""
        pool = next((recording.graph.pool() for recording in self._recordings.values()), None)
        graph = torch.cuda.CUDAGraph()
        # A graph that is collected as garbage would spoil the capture.
        gc.collect()
        # The loader's thread goes on pinning memory meanwhile.
        with torch.cuda.graph(graph, pool, self._stream, capture_error_mode="thread_local"):
            return _Recording(graph, task, self._function(task))
