"""Finding the dictionary entries that span several words of a sentence."""

from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from cemat.common.integer_map import IntegerMap
from cemat.common.ragged import Array, Ragged
from cemat.dictionaries.forms import Text, Trait, hashes, is_unspaced

_MAX_WORDS = 5
# The hash and the factor of what joins words, in a language with spaces and in one without.
_GAPS = np.transpose(hashes(pa.array([" ", ""])))


class Phrases(NamedTuple):
    """An index of one side's entries that a tokenizer could cut into several words.

    `forms` maps the hash of a form to its index in `stems`.
    """

    openings: IntegerMap
    forms: IntegerMap
    stems: Array

    @classmethod
    def of(cls, forms: Array, stems: Array, openings: Array) -> Self:
        kept = openings != 0
        return cls(IntegerMap(openings[kept]), IntegerMap(forms[kept]), stems[kept])

    def opened_by(self, text: Text) -> Array:
        """Say whether each distinct word of `text` could start a phrase."""
        return self.openings(text.traits[:, Trait.OPENING]) >= 0


class Spans(NamedTuple):
    """Spans of consecutive words, each with its row and the hashes of its form and stem.

    `start` and `end` count words across all the rows, and `end` is excluded.
    """

    row: Array
    start: Array
    end: Array
    form: Array
    stem: Array


def find_phrases(text: Text, phrases: Phrases, opens: Array) -> Spans:
    """Find the spans of several words that spell a dictionary entry.

    A span starts at a word for which `opens` is True. It grows a word at a time, up to `_MAX_WORDS`
    words or the end of its row.
    """
    lines, found = text.lines, []
    start = np.flatnonzero(opens.take(lines.values))
    row = lines.rows.take(start)
    room, last = lines.offsets.take(row + 1) - start, len(lines.values) - 1
    form, factor = text.trait(Trait.FORM, start), text.trait(Trait.FACTOR, start)
    gap, gap_factor = _GAPS[int(is_unspaced(text.language))]
    for size in range(2, _MAX_WORDS + 1):
        word = np.minimum(start + (size - 1), last)
        form = form + factor * (gap + gap_factor * text.trait(Trait.FORM, word))
        factor = factor * gap_factor * text.trait(Trait.FACTOR, word)
        at = np.flatnonzero(((entry := phrases.forms(form)) >= 0) & (room >= size))
        # A word with its grammatical ending is no phrase: the word is matched by its stem.
        at = at[phrases.stems[entry[at]] != text.trait(Trait.STEM, start[at])]
        found.append((row[at], start[at], start[at] + size, form[at], phrases.stems[entry[at]]))
    return Spans(*map(np.concatenate, zip(*found, strict=True)))


def with_words(phrases: Spans, text: Text, rows: Array) -> tuple[Ragged, Spans]:
    """Add every single word of the sorted `rows` to the phrases, as a span of its own.

    Returns the indices of each row's spans, and the spans.
    """
    words = text.lines.with_values(np.arange(len(text.lines.values))).take(rows)
    at = words.values
    single = rows[words.rows], at, at + 1, text.trait(Trait.FORM, at), text.trait(Trait.STEM, at)
    spans = Spans(*map(np.concatenate, zip(single, phrases, strict=True)))
    order = spans.start.argsort(kind="stable")
    return Ragged.from_rows(order, rows.searchsorted(spans.row[order]), len(rows)), spans
