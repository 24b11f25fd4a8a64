"""CUDA graphs, which launch all the kernels of a micro-batch in one call."""

import gc
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

import torch
from torch import Tensor


class Inputs(Protocol):
    """The argument of a graphed function: its tensors, and a key for the operations they need."""

    @property
    def kind(self) -> Hashable: ...

    def tensors(self) -> list[Tensor]: ...


In = TypeVar("In", bound=Inputs)
Out = TypeVar("Out")


@dataclass(frozen=True, slots=True)
class _Recording(Generic[Out]):
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    outputs: Out


class Graphed(Generic[In, Out]):
    """A function that is captured as a CUDA graph, and replayed on later calls.

    There is one graph for each kind of input, which is captured anew when the shapes change.

    A replay overwrites the last one's outputs. Whatever else the function writes to, such as
    gradients, must stay where it is in memory.
    """

    def __init__(self, function: Callable[[In], Out]) -> None:
        self._function, self._stream = function, torch.cuda.Stream()
        self._recordings: dict[Hashable, _Recording[Out]] = {}

    def __call__(self, inputs: In) -> Out:
        found, tensors = self._recordings.get(inputs.kind), inputs.tensors()
        if found is None or [x.shape for x in found.inputs] != [x.shape for x in tensors]:
            del found
            return self._call_and_record(inputs)
        for recorded, tensor in zip(found.inputs, tensors, strict=True):
            recorded.copy_(tensor)
        found.graph.replay()
        return found.outputs

    def _call_and_record(self, inputs: In) -> Out:
        """Call the function, capture it as a graph, and return the call's outputs.

        The real call does the compiling and allocating that a capture may not. The capture itself
        runs nothing.
        """
        torch.cuda.synchronize()
        # Destroying a graph frees the cuBLAS workspace that the others of its stream use, and
        # spoils any capture that is under way. So all go together, and garbage goes first.
        if inputs.kind in self._recordings:
            self._recordings.clear()
        gc.collect()
        with torch.cuda.stream(self._stream):
            outputs = self._function(inputs)
        graph = torch.cuda.CUDAGraph()
        # The loader's thread goes on pinning memory meanwhile.
        with torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local"):
            recorded = self._function(inputs)
        self._recordings[inputs.kind] = _Recording(graph, inputs.tensors(), recorded)
        return outputs
