"""The base classes of what a recipe lists under `filters:`."""

import os
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, fields
from itertools import chain
from pathlib import Path
from typing import Any, Self

from pydantic import FiniteFloat

from cemat.common.settings import Settings


@dataclass(frozen=True, kw_only=True)
class Criterion(Settings):
    """A reason to drop rows, together with its settings. The ledger gives its `name`."""

    name: str

    def check(self, languages: Collection[str]) -> None:
        """Raise `CematError`, before any work starts, if it cannot judge a language."""

    def for_workers(self, base: Path) -> Self:
        """Return a copy with its files found, given the recipe's folder."""
        return self

    def input_files(self) -> Iterable[str | Path]:
        """List the files that it reads, so that it is run again when one changes.

        By default they are those that its settings name.
        """
        settings = (getattr(self, field.name) for field in fields(self) if field.name != "name")
        named = chain(*(own if isinstance(own, tuple | list) else [own] for own in settings))
        return [each for each in named if isinstance(each, str | Path) and os.path.isfile(each)]

    def set_up(self) -> Any:
        """Load what judging needs, such as a model. Each worker does so once."""


@dataclass(frozen=True, kw_only=True)
class Filter(Criterion):
    """A test that drops sentence pairs. A subclass defines `drops` or `drops_batch`."""

    def drops(self, sentences: Sequence[str], languages: Sequence[str]) -> bool:
        """Say whether to drop a pair, given its two normalized sentences and their languages."""
        raise NotImplementedError

    def drops_batch(
        self, pairs: Sequence[Sequence[str]], languages: Sequence[str], loaded: Any
    ) -> Sequence[bool]:
        """Say of each pair whether to drop it. `loaded` is what `set_up` returned."""
        return [self.drops(pair, languages) for pair in pairs]


@dataclass(frozen=True, kw_only=True)
class Scorer(Criterion):
    """A filter that scores sentence pairs. The shards keep the scores. A subclass defines `scores`.

    min_score: a training pair that scores less is dropped. Changing it scores nothing again.
    """

    min_score: FiniteFloat | None = None

    def scores(
        self, pairs: Sequence[Sequence[str]], languages: Sequence[str], loaded: Any
    ) -> Sequence[float]:
        """Score each pair, the higher the better, or NaN. `loaded` is what `set_up` returned."""
        raise NotImplementedError
