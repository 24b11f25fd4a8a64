"""CUDA graphs, which launch all the kernels of a micro-batch in one call."""

import gc
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

import torch

from cemat.trainer.data.batch import Shapes
from cemat.trainer.loss import Loss
from cemat.trainer.objectives.task import Task

# A graph is captured anew whenever a size grows, so sizes grow with a margin.
_MARGIN = 1.03


class LargestSizes:
    """A callable that pads each task to the largest sizes so far, so that they seldom change."""

    def __init__(self) -> None:
        self._largest: dict[str, list[int]] = {}

    def __call__(self, task: Task) -> Task:
        shapes = Shapes(*self._grown("shapes", task.capacities()))
        sizes = {name: self._grown(name, x.shape) for name, x in task.tensors().items()}
        return replace(task.padded_to(sizes), shapes=shapes, rates={})

    def _grown(self, name: str, sizes: Sequence[int]) -> list[int]:
        pairs = zip(sizes, self._largest.get(name, [0] * len(sizes)), strict=True)
        self._largest[name] = [int(_MARGIN * n) if n > most else most for n, most in pairs]
        return self._largest[name]


class _Recording(NamedTuple):
    graph: torch.cuda.CUDAGraph
    task: Task
    loss: Loss


def _sizes(task: Task) -> list[object]:
    return [task.shapes, *(tensor.shape for tensor in task.tensors().values())]


class Graphed:
    """A function that is captured as a CUDA graph, and replayed on later calls.

    There is one graph for each kind of task, which is captured anew when its sizes change.

    A replay overwrites the last one's outputs. Whatever else the function writes to, such as
    gradients, must stay where it is in memory.
    """

    def __init__(self, function: Callable[[Task], Loss]) -> None:
        self._function, self._stream = function, torch.cuda.Stream()
        self._padded: defaultdict[Hashable, LargestSizes] = defaultdict(LargestSizes)
        self._recordings: dict[Hashable, _Recording] = {}

    def __call__(self, task: Task) -> Loss:
        task = self._padded[replace(task, rates={}).kind](task)
        recording = self._recordings.get(task.kind)
        if recording is None or _sizes(recording.task) != _sizes(task):
            del recording
            return self._call_and_record(task)
        for name, tensor in recording.task.tensors().items():
            tensor.copy_(task.tensors()[name])
        recording.graph.replay()
        return recording.loss

    def _call_and_record(self, task: Task) -> Loss:
        """Call the function, capture it as a graph, and return the call's outputs.

        The real call does the compiling and allocating that a capture may not. The capture itself
        runs nothing.
        """
        torch.cuda.synchronize()
        # Destroying a graph frees the cuBLAS workspace that the others of its stream use, and
        # spoils any capture that is under way. So all go together, and garbage goes first.
        if task.kind in self._recordings:
            self._recordings.clear()
        gc.collect()
        with torch.cuda.stream(self._stream):
            loss = self._function(task)
        graph = torch.cuda.CUDAGraph()
        # The loader's thread goes on pinning memory meanwhile.
        with torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local"):
            recorded = self._function(task)
        self._recordings[task.kind] = _Recording(graph, task, recorded)
        return loss
