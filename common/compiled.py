"""Compiling inner loops."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


def compiled(function: F) -> F:
    """Compile a function when it is first called, and keep the result on disk if that is allowed.

    Sums keep their order, so every processor gives the same result.
    """
    try:
        return cast(F, numba.njit(function, cache=True, error_model="numpy", nogil=True))
    except RuntimeError:  # No folder for the cache can be written to.
        return cast(F, numba.njit(function, error_model="numpy", nogil=True))
