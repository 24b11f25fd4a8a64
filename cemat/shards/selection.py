"""Selecting corpora by the splits and pairs that a user names."""

from collections.abc import Sequence
from typing import NamedTuple, get_args

from cemat.common.errors import CematError, suggest
from cemat.schemas.manifest import Corpus, Split
from cemat.schemas.pairs import in_usual_case, pair_name
from cemat.schemas.shards import ShardFolder


class Selected(NamedTuple):
    """A corpus, with its languages in the order that was asked for.

    least_confidence: an export leaves out the links below it.
    """

    corpus: Corpus
    languages: tuple[str, ...]
    least_confidence: float = 0

    @property
    def swap(self) -> bool:
        """Whether the order that was asked for is the reverse of the stored one."""
        return self.languages != self.corpus.languages

    @property
    def pair(self) -> str:
        return pair_name(self.languages)


def _listed(names: str | Sequence[str]) -> list[str]:
    text = names if isinstance(names, str) else ",".join(names)
    return list(dict.fromkeys(text.lower().replace(",", " ").split()))


def check_split(split: str) -> None:
    """Refuse a name that is not `train`, `valid` or `test`."""
    if split not in get_args(Split):
        raise CematError(f"{split!r} is not a split. {suggest(split, get_args(Split))}")


def select(
    shards: ShardFolder, splits: str | Sequence[str], pairs: str | Sequence[str]
) -> list[Selected]:
    """Select the corpora that are in the given splits and pairs.

    Names come in lists or between commas. Giving no names selects all, and each name that is given
    must match something.
    """
    splits = _listed(splits)
    pairs = ["-".join(map(in_usual_case, pair.split("-"))) for pair in _listed(pairs)]
    for split in splits:
        check_split(split)
    corpora = [corpus for corpus in shards.manifest.corpora if corpus.shards]
    found = [
        Selected(corpus, languages)
        for corpus in corpora
        for languages in [tuple(pair.split("-")) for pair in pairs] or [corpus.languages]
        if tuple(sorted(languages)) == corpus.languages and (not splits or corpus.split in splits)
    ]
    matched = {name for each in found for name in (each.corpus.split, each.pair)}
    if missing := [name for name in (*pairs, *splits) if name not in matched]:
        held = ", ".join(sorted({f"{corpus.split} {corpus.pair}" for corpus in corpora}))
        raise CematError(f"No such rows: {missing[0]}. {shards.name} holds: {held or 'nothing'}.")
    return found


def in_both_directions(corpora: Sequence[Selected]) -> list[Selected]:
    """Select each corpus in both directions, or in the only one that it trains."""
    once = {id(selected.corpus): selected for selected in corpora}.values()
    return [
        selected._replace(languages=languages)
        for selected in once
        for languages in dict.fromkeys((selected.languages, selected.languages[::-1]))
        if selected.corpus.direction in (None, pair_name(languages))
    ]
