"""Filters from outside the package, which a recipe names as `module:name`."""

import inspect
from dataclasses import MISSING, fields
from pathlib import Path

from cemat.common.errors import CematError
from cemat.common.files import digest
from cemat.common.plugins import import_subclass
from cemat.pipeline.cleaning.filters.filter import Criterion, Filter, Scorer


def import_filter(reference: str) -> type[Criterion]:
    """Import the class that `module:name` stands for."""
    kind = import_subclass(reference, (Filter, Scorer), "on PYTHONPATH")
    if next(field.default for field in fields(kind) if field.name == "name") is MISSING:
        raise CematError(
            f"{reference!r} has no name. Decorate it with `@dataclass(frozen=True, kw_only=True)`, "
            'and give it a field such as `name: str = "mine"`.'
        )
    base = Scorer if issubclass(kind, Scorer) else Filter
    methods = ["scores"] if base is Scorer else ["drops", "drops_batch"]
    if all(getattr(kind, name) is getattr(base, name) for name in methods):
        raise CematError(f"{reference!r} must define `{'` or `'.join(methods)}`.")
    return kind


def code_version(rule: Criterion) -> str | None:
    """Return a hash of an outside filter's file, so that an edit to it redoes the filtering."""
    if type(rule).__module__.startswith("cemat."):
        return None
    return digest(Path(inspect.getfile(type(rule))).read_bytes())
