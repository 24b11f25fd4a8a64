"""The corpora that a user means by some splits and pairs."""

from collections.abc import Sequence
from typing import NamedTuple

from cemat.schemas.errors import CematError
from cemat.schemas.manifest import Corpus
from cemat.schemas.rows import pair_name
from cemat.schemas.shards import Shards


class Selected(NamedTuple):
    """A corpus, with its languages in the order that was asked for."""

    corpus: Corpus
    languages: tuple[str, ...]

    @property
    def swap(self) -> bool:
        return self.languages != self.corpus.languages

    @property
    def pair(self) -> str:
        return pair_name(self.languages)


def select(shards: Shards, splits: Sequence[str], pairs: Sequence[str]) -> list[Selected]:
    """No splits, or no pairs, means all. Each one that is named must match something."""
    corpora = [corpus for corpus in shards.manifest.corpora if corpus.shards]
    wanted = dict.fromkeys(tuple(pair.strip().lower().split("-")) for pair in pairs)
    found = [
        Selected(corpus, languages)
        for corpus in corpora
        for languages in wanted or [corpus.languages]
        if tuple(sorted(languages)) == corpus.languages and corpus.split in (splits or corpus.split)
    ]
    missing = {*splits, *map(pair_name, wanted)}
    if missing := missing.difference(*((each.corpus.split, each.pair) for each in found)):
        held = ", ".join(sorted({f"{corpus.split} {corpus.pair}" for corpus in corpora}))
        raise CematError(
            f"No such rows: {' '.join(sorted(missing))}. {shards.name} holds: {held or 'nothing'}."
        )
    return found
