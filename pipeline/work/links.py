"""A shard's links as they are stored, and the aligners that need only dictionaries."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from cemat.common.ragged import Array, Ragged
from cemat.dictionaries.align import align_strictly, align_words
from cemat.dictionaries.candidates import EntryIndex
from cemat.dictionaries.described import described
from cemat.dictionaries.forms import word_traits
from cemat.dictionaries.word_pairs import Entries, Pairs
from cemat.pipeline.store import Store, column, once_per_worker
from cemat.pipeline.work.pending import PendingShard
from cemat.schemas.lexicon import word_cases, word_keys
from cemat.schemas.pairs import Languages
from cemat.schemas.rows import LINK
from cemat.text.words import WordCache, Words


@dataclass(frozen=True, slots=True)
class ShardLinks:
    """The links of the rows that deduplication kept.

    links: in the fields of `LINK`. A statistical aligner's are each followed by their confidence.
    scores, is_misaligned: each row's score by the `misaligned` filter, and whether it is too low.
    """

    links: Ragged
    scores: Array | None = None
    is_misaligned: Array | None = None

    def to_arrow(self) -> dict[str, Any]:
        values = self.links.values
        flat = values.ravel().astype(np.min_scalar_type(values.max(initial=0)))
        lists = Ragged(flat, self.links.offsets * values.shape[1]).to_arrow()
        columns = {"links": lists, "fields": np.full(len(lists), values.shape[1], np.uint8)}
        if self.scores is not None:
            columns |= {"scores": self.scores, "is_misaligned": self.is_misaligned}
        return columns

    @classmethod
    def read(cls, shard: PendingShard, store: Store) -> Self:
        if not shard.links:
            offsets = np.zeros(shard.kept - shard.over_cap + 1, int)
            return cls(Ragged(np.empty((0, len(LINK)), np.int32), offsets))
        table = store.get_table(shard.links)
        flat, fields = Ragged.from_arrow(column(table, "links")), table["fields"][0].as_py()
        links = Ragged(flat.values.reshape(-1, fields).astype(np.int32), flat.offsets // fields)
        return cls(links, *(values.to_numpy() for values in table.columns[2:]))


@WordCache
def _keys_and_cases(words: list[str]) -> Ragged:
    table = np.array([word_keys(words), word_cases(words)])
    return Ragged.from_lengths(table.T.ravel(), np.full(len(words), 2))


def keys_and_cases(words: Words) -> tuple[Ragged, Ragged]:
    """Look up each word's lexicon key and its case."""
    keys, cases = _keys_and_cases(words.distinct).values.reshape(-1, 2).T
    return (
        words.lines.with_values(keys.copy().take(words.lines.values)),
        words.lines.with_values(cases.astype(np.uint8).take(words.lines.values)),
    )


def strict_links(words: Sequence[Words], word_pairs: str, store: Store) -> Ragged:
    """Link a shard's words as the paper does, by their lexicon keys alone."""
    source, target = (keys_and_cases(side)[0] for side in words)
    return align_strictly(source, target, Pairs(*_columns(word_pairs, store)))


def dictionary_links(
    words: Sequence[Words], languages: Languages, word_pairs: str, store: Store
) -> Ragged:
    """Link a shard's words with the default aligner, using the stored table `word_pairs`."""
    source, target = described(words, languages, word_traits)
    return align_words(source, target, entry_index(word_pairs, store))


def _columns(table: str, store: Store) -> list[Array]:
    return [values.to_numpy() for values in store.get_table(table).columns]


@once_per_worker(2)
def entry_index(word_pairs: str, store: Store) -> EntryIndex:
    """Load and index a stored table of one pair's dictionary entries."""
    return EntryIndex.of(Entries(*_columns(word_pairs, store)))
