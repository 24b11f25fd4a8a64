"""Which words of two languages translate each other: directly, or by pivoting through English."""

from collections import defaultdict
from collections.abc import Callable, Iterable

import numpy as np
import pyarrow as pa

from cemat.dictionaries.muse import PIVOT, WordList
from cemat.schemas.lexicon import word_key
from cemat.schemas.ragged import Array
from cemat.schemas.rows import Origin

PAIRS = pa.schema({"src": pa.int64(), "tgt": pa.int64(), "origin": pa.uint8()})


def join(left: pa.Table, right: pa.Table, *keys: str) -> pa.Table:
    """An inner join on one thread, since each worker has one core."""
    return left.join(right, list(keys), join_type="inner", use_threads=False)


class WordPairs:
    """All the dictionaries, as pairs of word keys. Each serves both of its directions."""

    def __init__(self, lists: Iterable[WordList], clean: Callable[[str, str], str]) -> None:
        """`clean(language, word)` gives a word the form that it would have in a corpus."""
        self.spellings: defaultdict[str, dict[int, str]] = defaultdict(dict)
        self._listed: defaultdict[tuple[str, str], list[pa.Table]] = defaultdict(list)
        for entries in lists:
            first, second = entries.languages
            one, other = (
                self._keys(language, [clean(language, word) for word in words])
                for language, words in zip(entries.languages, entries.words, strict=True)
            )
            origin = np.full(len(one), Origin.DICTIONARY, np.uint8)
            self._listed[first, second].append(pa.table([one, other, origin], schema=PAIRS))
            self._listed[second, first].append(pa.table([other, one, origin], schema=PAIRS))

    def _keys(self, language: str, words: list[str]) -> Array:
        keys = {word: word_key(word) for word in dict.fromkeys(words)}
        for word, key in keys.items():
            self.spellings[language].setdefault(key, word)
        return np.array([keys[word] for word in words], np.int64)

    def between(self, source: str, target: str, keys: Array) -> pa.Table:
        """The distinct translations of the source words `keys`, with the schema `PAIRS`."""
        wanted = pa.table({"src": keys})
        pairs = [join(self._direct(source, target), wanted, "src")]
        if PIVOT not in (source, target):
            pairs.append(
                pivot_through_english(
                    join(self._direct(source, PIVOT), wanted, "src"), self._direct(PIVOT, target)
                )
            )
        grouped = pa.concat_tables(pairs).group_by(["src", "tgt"], use_threads=False)
        return grouped.aggregate([("origin", "min")]).rename_columns(PAIRS.names)

    def _direct(self, source: str, target: str) -> pa.Table:
        return pa.concat_tables([PAIRS.empty_table(), *self._listed[source, target]])


def pivot_through_english(into_english: pa.Table, from_english: pa.Table) -> pa.Table:
    """Two words translate each other if they share an English translation."""
    pairs = join(
        pa.table({"src": into_english["src"], "english": into_english["tgt"]}),
        pa.table({"english": from_english["src"], "tgt": from_english["tgt"]}),
        "english",
    )
    origin = np.full(len(pairs), Origin.PIVOT, np.uint8)
    return pa.table([pairs["src"], pairs["tgt"], origin], schema=PAIRS)
