"""What the punctuation and paragraphs between sentences say of where a group of them ends."""

from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from anyascii import anyascii

from cemat.common.ragged import Array
from cemat.dictionaries.sentences.groups import Groups, members
from cemat.text.words import matches, strings

_MARKS = ".?!:;,"
_QUOTE, _LETTER, _OTHER, _LOWER_CASE, _DIGIT, _KINDS = range(len(_MARKS), len(_MARKS) + 6)
_TRAITS = 3
# Each kind starts as if it had been seen, and expected, this often.
_SMOOTHING = 2


def _kind(character: str) -> int:
    if character.isalnum():
        return _LETTER
    mark = anyascii(character)[:1] or " "
    return _QUOTE if mark in "\"'`<>[]" else _MARKS.index(mark) if mark in _MARKS else _OTHER


def _kinds(characters: pa.StringArray) -> Array:
    encoded = characters.dictionary_encode()
    kinds = np.array(list(map(_kind, strings(encoded.dictionary))), np.int8)
    found: Array = kinds.take(encoded.indices.to_numpy())
    return found


def boundary_kinds(sentences: pa.StringArray, ends_paragraph: Array) -> Array:
    """Describe the boundary after each sentence, as int8 [sentences, 3].

    The columns are its last mark, how the next sentence opens, and whether a paragraph ends.
    """
    trimmed = pc.utf8_trim_whitespace(sentences)
    lasts, firsts = (_kinds(pc.utf8_slice_codeunits(trimmed, *at)) for at in ((-1,), (0, 1)))
    openings = [matches(trimmed, pattern) for pattern in (r"^\p{Ll}", r"^\pN")]
    following = np.roll(np.select(openings, [_LOWER_CASE, _DIGIT], firsts), -1)
    return np.column_stack([lasts, following, ends_paragraph]).astype(np.int8)


class BoundaryModel(NamedTuple):
    """The log-odds of each kind of boundary in each role, against its share of all boundaries.

    inner, unpaired: [sides, traits, kinds], within a group and after a sentence with no partner.
    last: [traits, kinds, kinds], for the two boundaries that end a group.
    """

    inner: Array = np.zeros((2, _TRAITS, _KINDS))
    unpaired: Array = np.zeros((2, _TRAITS, _KINDS))
    last: Array = np.zeros((_TRAITS, _KINDS, _KINDS))

    @classmethod
    def learn(cls, kinds: tuple[Array, Array], groups: Groups) -> Self:
        shares = [_counts(side, _KINDS) + 0.5 for side in kinds]
        shares = [counts / counts.sum(1, keepdims=True) for counts in shares]
        inner, unpaired, lasts = [], [], []
        for side, (starts, ends) in enumerate(groups.spans):
            inner.append(_log_odds(kinds[side][members(starts, ends - 1).values], shares[side]))
            left = np.delete(kinds[side], members(starts, ends).values, 0)
            unpaired.append(_log_odds(left, shares[side]))
            lasts.append(kinds[side][ends - 1])
        by_chance = (shares[0][:, :, None] * shares[1][:, None, :]).reshape(_TRAITS, -1)
        last = _log_odds(lasts[0] * _KINDS + lasts[1], by_chance)
        return cls(np.array(inner), np.array(unpaired), last.reshape(_TRAITS, _KINDS, _KINDS))

    def log_odds(self, kinds: tuple[Array, Array], groups: Groups) -> Array:
        """Score each group's boundaries, against those of sentences with no partner."""
        traits = np.arange(_TRAITS)
        ours, theirs = kinds[0][groups.source_ends - 1], kinds[1][groups.target_ends - 1]
        found: Array = self.last[traits, ours, theirs].sum(1)
        for side, (starts, ends) in enumerate(groups.spans):
            inner, unpaired = (
                np.append(0, table[side][traits, kinds[side]].sum(1).cumsum())
                for table in (self.inner, self.unpaired)
            )
            found += inner[ends - 1] - inner[starts] - unpaired[ends] + unpaired[starts]
        return found


def _counts(kinds: Array, size: int) -> Array:
    return np.array([np.bincount(column, minlength=size) for column in kinds.T])


def _log_odds(kinds: Array, shares: Array) -> Array:
    """Compare how often each kind was seen with how often its share would have it."""
    seen, expected = _counts(kinds, shares.shape[1]), len(kinds) * shares
    odds: Array = np.log((seen + _SMOOTHING) / (expected + _SMOOTHING))
    return odds
