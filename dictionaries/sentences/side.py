"""Documents as the sentence aligner sees them: one side's sentences, end to end, in arrays."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from cemat.common.integer_map import first_places
from cemat.common.ragged import Array, Ragged
from cemat.dictionaries.described import described
from cemat.dictionaries.forms import forms, hashes, sounds
from cemat.dictionaries.sentences.boundaries import boundary_kinds
from cemat.dictionaries.statistical.bitext import statistical_traits, word_classes
from cemat.text.word_spans import find_words
from cemat.text.words import Words, strings

# Only so many of a sentence's first words are compared, since that costs their number squared.
MOST_WORDS = 250
# How many letters of a word's sound are compared, and how many it must have.
_HEAD_LETTERS, _LEAST_LETTERS, _LEAST_CONSONANTS = 5, 4, 3
_SALT = 0x6C8E9CF570932BD5


class Document(Protocol):
    """A document's sentences and their line numbers, which skip one where a paragraph ends."""

    @property
    def sentences(self) -> Sequence[str]: ...

    @property
    def lines(self) -> Sequence[int]: ...


class Side(NamedTuple):
    """The sentences of some documents in one language. No document is empty.

    number: 0 for the language that is first in the alphabet, and else 1.
    documents: where each document's sentences begin, and where the last one's end.
    lengths, hashes, boundaries: each sentence's letters, its hash, and its `boundary_kinds`.
    classes: each distinct word's key at each of the word aligner's levels.
    spellings: each distinct word's `spelling_keys`.
    """

    language: str
    number: int
    documents: Array
    lengths: Array
    hashes: Array
    boundaries: Array
    words: Words
    classes: Array
    spellings: Array

    @classmethod
    def of(cls, documents: Sequence[Document], language: str, number: int) -> Self:
        text = pa.array([s for document in documents for s in document.sentences], pa.string())
        lines = Ragged.from_lists([document.lines for document in documents])
        ends_paragraph = np.diff(lines.values, append=0) != 1
        ends_paragraph[lines.offsets[1:] - 1] = True
        words = find_words(text, language).words
        letters = pc.utf8_length(words.distinct).to_numpy()
        lengths = words.lines.with_values(letters[words.lines.values]).sums()
        words = Words(words.distinct, words.lines.filter(words.lines.positions < MOST_WORDS))
        traits = described([words], [language], statistical_traits)[0].traits
        return cls(
            language,
            number,
            lines.offsets,
            np.maximum(lengths, 1),
            np.array([xxhash.xxh3_64_intdigest(s.encode()) for s in strings(text)], np.uint64).view(
                np.int64
            ),
            boundary_kinds(text, ends_paragraph),
            words,
            word_classes(traits, number),
            spelling_keys(words.distinct, language, number),
        )

    @property
    def sentences(self) -> Ragged:
        """The numbers of each document's sentences."""
        return Ragged(np.arange(len(self.lengths)), self.documents)

    @property
    def words_in_documents(self) -> Array:
        return np.diff(self.words.lines.offsets[self.documents])

    def take(self, documents: Array) -> "Side":
        """Return these documents, in this order."""
        chosen = self.sentences.take(documents)
        return self._replace(
            documents=chosen.offsets,
            lengths=self.lengths[chosen.values],
            hashes=self.hashes[chosen.values],
            boundaries=self.boundaries[chosen.values],
            words=self.words.take(chosen.values),
        )

    def distinct_documents(self, taken: Array, sites: Array) -> Array:
        """List the first copy of each of a site's documents, unless a copy of it is `taken`."""
        contents = salted(Ragged(self.hashes, self.documents).sums(), sites)
        distinct, firsts = first_places(contents)
        return np.sort(firsts[~np.isin(distinct, contents[taken])])


def salted(keys: Array, numbers: Array) -> Array:
    """Make hashes differ wherever their numbers do."""
    mixed: Array = keys + numbers * _SALT
    return mixed


def spelling_keys(words: pa.StringArray, language: str, side: int) -> Array:
    """Return the keys [words, 3] by which words of two languages look alike, in any scripts.

    They stand for the word, the start of its sound, and its first consonants. A word that is too
    short for a key has the number of its `side` instead, which matches nothing on the other.
    """
    sound = sounds(form := forms(words, language))
    consonants = pc.replace_substring_regex(sound, "[^b-df-hj-np-tv-z]", "")
    for voiced, unvoiced in zip("bdgv", "ptcp", strict=True):
        consonants = pc.replace_substring(consonants, voiced, unvoiced)
    keys = [hashes(pc.if_else(pc.utf8_is_alpha(form), form, sound))[0]]
    for text, least in ((sound, _LEAST_LETTERS), (consonants, _LEAST_CONSONANTS)):
        heads = hashes(pc.utf8_slice_codeunits(text, 0, _HEAD_LETTERS))[0]
        keys.append(np.where(pc.binary_length(text).to_numpy() >= least, heads, side))
    return salted(np.column_stack(keys), np.arange(3))
