"""Filters from outside the package, which a recipe names as `module:name`."""

import inspect
from dataclasses import MISSING, fields
from functools import lru_cache
from operator import attrgetter
from pathlib import Path

from cemat.common.errors import CematError
from cemat.common.files import checksum
from cemat.common.plugins import import_subclass
from cemat.pipeline.cleaning.filters.filter import Criterion, Filter, Scorer

_STAMP = attrgetter("st_size", "st_mtime_ns", "st_ctime_ns")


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


def outside_files(rule: Criterion) -> list[Path]:
    """List an outside filter's module and the files that it reads."""
    if type(rule).__module__.startswith("cemat."):
        return []
    return [Path(path).absolute() for path in (inspect.getfile(type(rule)), *rule.input_files())]


def code_version(rule: Criterion) -> list[str] | None:
    """Return hashes of a filter's `outside_files`, so that an edit to one redoes its work."""
    return [_checksum(path, *_STAMP(path.stat())) for path in outside_files(rule)] or None


@lru_cache(maxsize=256)
def _checksum(path: Path, *_stamp: int) -> str:
    return checksum(path)
