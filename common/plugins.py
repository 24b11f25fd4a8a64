"""Importing a user's own class, which a setting names as `module:Class`."""

from importlib import import_module
from typing import TypeVar

from cemat.common.errors import CematError

T = TypeVar("T")


def import_subclass(reference: str, base: type[T], where: str) -> type[T]:
    """Import the subclass of `base` that `module:Class` stands for.

    where: for a message, the place of a module that is not installed.
    """
    module, _, attribute = reference.partition(":")
    try:
        found = getattr(import_module(module), attribute, None)
    except (ModuleNotFoundError, ValueError, TypeError) as error:
        raise CematError(
            f"{reference} cannot be imported ({error}). Write module:Class, without .py, for a "
            f"module that is installed or {where}."
        ) from None
    if not (isinstance(found, type) and issubclass(found, base)):
        raise CematError(f"{module} has no subclass of cemat.{base.__name__} named {attribute!r}.")
    return found
