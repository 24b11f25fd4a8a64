"""`torch.compile` for a few small functions, which all layers share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, wraps
from typing import ParamSpec, TypeVar

import torch

P = ParamSpec("P")
T = TypeVar("T")

BACKEND = "inductor"
_IS_ON = ContextVar("compiling", default=False)
_MAX_SHAPES = 64


@contextmanager
def compiling() -> Iterator[None]:
    """Inside, each `fused` function is compiled once for each shape. Validation stays outside."""
    token = _IS_ON.set(True)
    try:
        with torch._dynamo.config.patch(recompile_limit=_MAX_SHAPES):
            yield
    finally:
        _IS_ON.reset(token)


def fused(function: Callable[P, T]) -> Callable[P, T]:
    @cache
    def compiled(backend: str) -> Callable[P, T]:
        return torch.compile(function, backend=backend, dynamic=False)

    @wraps(function)
    def call(*arguments: P.args, **keywords: P.kwargs) -> T:
        is_on = not torch.compiler.is_compiling() and _IS_ON.get()
        return (compiled(BACKEND) if is_on else function)(*arguments, **keywords)

    return call
