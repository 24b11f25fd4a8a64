"""Importing a user's own class, which a setting names as `module:Class`."""

from importlib import import_module
from typing import TypeVar

from cemat.common.errors import CematError

T = TypeVar("T")


def import_subclass(reference: str, bases: tuple[type[T], ...], where: str) -> type[T]:
    """Import the subclass of one of `bases` that `module:Class` stands for.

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
    if not (isinstance(found, type) and issubclass(found, bases)):
        named = " or ".join(f"cemat.{base.__name__}" for base in bases)
        raise CematError(f"{module} has no subclass of {named} named {attribute!r}.")
    return found
