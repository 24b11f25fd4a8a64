"""A shard's links: those that came with its corpus, or else the aligner's."""

from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
import pyarrow as pa

from cemat.common.ragged import Array, Ragged
from cemat.dictionaries.align import align_words
from cemat.dictionaries.candidates import EntryIndex
from cemat.dictionaries.forms import Text, word_traits
from cemat.dictionaries.pharaoh import links_of_pairs
from cemat.dictionaries.strict import align_strictly
from cemat.dictionaries.word_pairs import Entries, Pairs
from cemat.pipeline.workspace.store import Store, once_per_worker
from cemat.schemas.escapes import unescaped
from cemat.schemas.pairs import Languages
from cemat.schemas.rows import LINK
from cemat.text.normalize import change_matching
from cemat.text.words import WordCache, Words

Describe = Callable[[pa.StringArray, str], Array]


def no_links(rows: int) -> Ragged:
    """Return an empty list of links for each of `rows` rows."""
    return Ragged(np.empty((0, len(LINK)), np.int32), np.zeros(rows + 1, int))


def given_links(column: pa.ListArray) -> Ragged:
    """Convert the word pairs that came with a corpus to links.

    column: each row's word indices, as i, j, i, j, …
    """
    flat = Ragged.from_arrow(column)
    return links_of_pairs(Ragged(flat.values.reshape(-1, 2), flat.offsets // 2))


def strict_links(keys: Sequence[Ragged], word_pairs: str, store: Store) -> Ragged:
    """Link a shard's words with the strict aligner, given each side's lexicon keys."""
    return align_strictly(keys[0], keys[1], Pairs(*_columns(word_pairs, store)))


def aligned_links(
    words: Sequence[Words], languages: Languages, word_pairs: str, store: Store
) -> Ragged:
    """Link a shard's words with the default aligner, using the stored table `word_pairs`."""
    source, target = (
        Text(code, side.lines, describe_words(side.distinct, code, word_traits))
        for code, side in zip(languages, words, strict=True)
    )
    return align_words(source, target, entry_index(word_pairs, store))


def _columns(table: str, store: Store) -> list[Array]:
    return [values.to_numpy() for values in store.get_table(table).columns]


@once_per_worker(2)
def entry_index(word_pairs: str, store: Store) -> EntryIndex:
    """Load and index a stored table of one pair's dictionary entries."""
    return EntryIndex.of(Entries(*_columns(word_pairs, store)))


def describe_words(words: pa.StringArray, language: str, describe: Describe) -> Array:
    """Return an aligner's traits of each word, as [words, traits].

    The array is column-major, since the aligner takes one trait of many words at a time.
    """
    if not len(words):
        return describe(words, language)
    return np.asfortranarray(_describer(language, describe)(words).values.reshape(len(words), -1))


@lru_cache(maxsize=4)
def _describer(language: str, describe: Describe) -> WordCache:
    def traits(words: list[str]) -> Ragged:
        table = describe(change_matching(pa.array(words, pa.string()), "[&@]", unescaped), language)
        return Ragged.from_lengths(table.ravel(), np.full(len(words), table.shape[1]))

    return WordCache(traits, 2**18)
