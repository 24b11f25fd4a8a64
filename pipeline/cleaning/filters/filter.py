"""The base class of filters, which judge sentence pairs a batch at a time."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from cemat.common.settings import Settings


@dataclass(frozen=True, kw_only=True)
class Filter(Settings):
    """A test that drops sentence pairs, together with its settings.

    Its `name` is the reason that the ledger gives for the pairs that it drops. A subclass defines
    `drops` or `drops_batch`.
    """

    name: str

    def check(self, languages: Collection[str]) -> None:
        """Raise `CematError`, before any work starts, if the filter cannot judge a language."""

    def set_up(self) -> Any:
        """Load what `drops_batch` needs, such as a model. Each worker does so once."""

    def drops(self, sentences: Sequence[str], languages: Sequence[str]) -> bool:
        """Say whether to drop a pair, given its two normalized sentences and their languages."""
        raise NotImplementedError

    def drops_batch(
        self, pairs: Sequence[Sequence[str]], languages: Sequence[str], loaded: Any
    ) -> Sequence[bool]:
        """Say of each pair whether to drop it. `loaded` is what `set_up` returned."""
        return [self.drops(pair, languages) for pair in pairs]
