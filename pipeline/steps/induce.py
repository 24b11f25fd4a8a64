"""The Induce step, which induces a dictionary for each language pair that the recipe asks for."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from cemat.dictionaries.induce import LONGEST_ROW, Tokens, induce_entries
from cemat.pipeline.steps.job import Dictionary, Job
from cemat.pipeline.steps.pending import PendingShard, read_words
from cemat.pipeline.workspace.store import Store
from cemat.schemas.manifest import INDUCED
from cemat.schemas.pairs import Languages, pair_name
from cemat.schemas.rows import Origin
from cemat.text.words import Words, joined

# Past either limit, an even sample of a pair's training data stands for all of it.
_MAX_ROWS, _MAX_SHARDS = 300_000, 100


@dataclass(frozen=True, slots=True)
class InduceResult:
    """The name in the store of an induced dictionary, or None if the pair yields no entry."""

    content: str | None


def group_by_pair(
    shard: PendingShard, job: Job, store: Store
) -> Iterator[tuple[str, PendingShard]]:
    """Yield a training shard if its pair is to have a dictionary induced. The key is the pair."""
    if shard.corpus.split == "train" and job.induces(shard.corpus.languages):
        yield pair_name(shard.corpus.languages), shard


def induce(
    group: tuple[str, Iterable[PendingShard]], job: Job, store: Store
) -> Iterator[Dictionary]:
    """Induce a dictionary from one pair's training shards, unless they are too few for an entry."""
    train = sorted(group[1], key=lambda shard: shard.order)
    languages, sample = train[0].corpus.languages, train[:: -(-len(train) // _MAX_SHARDS)]
    step = -(-sum(shard.rows for shard in sample) // _MAX_ROWS)

    def find_entries() -> InduceResult:
        sides = zip(*(_sample(shard, step, store) for shard in sample), strict=True)
        text = "".join(f"{a}\t{b}\n" for a, b in induce_entries(*map(_tokens, languages, sides)))
        return InduceResult(store.put(text.encode()) if text else None)

    inputs = [shard.words for shard in sample], step, languages
    if content := store.cached("induce", InduceResult, inputs, find_entries).content:
        yield induced_dictionary(languages, content)


def induced_dictionary(languages: Languages, content: str) -> Dictionary:
    """Describe an induced dictionary, given its name in the store."""
    name = f"{INDUCED}{pair_name(languages)}.txt"
    return Dictionary(name=name, languages=languages, content=content, origin=Origin.INDUCED)


def _sample(shard: PendingShard, step: int, store: Store) -> list[Words]:
    """Return each side's words in every `step`-th row, leaving out rows that are too long."""
    sides = [side.whole() for side in read_words(shard, store)]
    rows = np.flatnonzero(np.maximum(*(side.lines.lengths for side in sides)) <= LONGEST_ROW)
    return [side.take(rows[::step]) for side in sides]


def _tokens(language: str, parts: Sequence[Words]) -> Tokens:
    words = joined(parts)
    return Tokens(language, words.distinct, words.lines)
