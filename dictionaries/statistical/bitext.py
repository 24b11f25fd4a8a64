"""Sentence pairs as the statistical aligner sees them: classes of words, and prior evidence."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cemat.common.compiled import compiled
from cemat.common.ragged import Array, Ragged
from cemat.dictionaries.candidates import CandidateFinder, Candidates, EntryIndex, Evidence
from cemat.dictionaries.described import described
from cemat.dictionaries.forms import (
    Kind,
    Trait,
    form_traits,
    forms,
    hashes,
    sounds,
    utf8,
    without_marks,
)
from cemat.dictionaries.matching import row_groups
from cemat.schemas.rows import Origin
from cemat.text.words import Words

# A word is counted as its beginning, which many forms share, and as its stem.
LEVELS = 2
_PREFIX_LETTERS, _CELLS_AT_ONCE = 4, 2**18
_COARSE_LETTERS, _ENDING_LETTERS = 3, 2
_COARSE_SALTS = np.array([[0x243F6A88, 0x13198A2E], [0x299F31D0, 0x452821E6]]) * 0x510E527F
_SALTS = np.array([[0x1F83D9AB, 0x5BE0CD19], [0x6A09E667, 0x3C6EF372]]) * 0x510E527F
_UNVOICED = np.array(list(bytes.maketrans(b"bdg", b"ptc")))
# What each kind of evidence is worth, as a number of times that the two words were linked.
_PSEUDO_COUNTS = {Origin.STEM: 3.0, Origin.SAME_SPELLING: 8.0, Origin.COGNATE: 4.0}
_LISTED, _PHRASE, _PUNCTUATION, _WEAK = 5.0, 2.0, 1.0, 0.2


class Bitext(NamedTuple):
    """Some sentence pairs. A cell is a source word with a target word of the same row.

    lines: each side's words, as indices of its distinct words.
    classes: for each side, each distinct word's key at each level.
    is_mark: for each side, whether each distinct word is punctuation.
    letters, bigrams: for each side, the length of each distinct word's sound, and its `bigrams`.
    cells: where each row's cells begin. They run by source word, and then by target word.
    evidenced, priors, origins: the cells with evidence, what it is worth, and its `Origin`.
    coarse: like `classes`, for each word's ending and for its first three letters.
    """

    lines: tuple[Ragged, Ragged]
    classes: tuple[Array, Array]
    is_mark: tuple[Array, Array]
    letters: tuple[Array, Array]
    bigrams: tuple[Array, Array]
    cells: Array
    evidenced: Array
    priors: Array
    origins: Array
    coarse: tuple[Array, Array]

    def levels(self, side: int, is_coarse: bool) -> Array:
        """Return one side's `classes`, after its `coarse` ones if those are counted."""
        fine = self.classes[side]
        return np.hstack([self.coarse[side], fine]) if is_coarse else fine

    def dense(self, cells: Array, values: Array) -> Array:
        """Return a value for every cell: these for the given ones, and else 0."""
        whole = np.zeros(self.cells[-1], values.dtype)
        whole[cells] = values
        return whole

    def words_of(self, cells: Array) -> tuple[Array, Array]:
        """Return the source and target words of sorted cells, counted through all the rows."""
        words = _words_of(cells, self.cells, self.lines[0].offsets, self.lines[1].offsets)
        return words[0], words[1]


@compiled
def _words_of(cells: Array, starts: Array, ours: Array, theirs: Array) -> Array:
    words, row = np.empty((2, len(cells)), np.int64), 0
    for n, cell in enumerate(cells):
        while cell >= starts[row + 1]:
            row += 1
        i, j = divmod(np.uint32(cell - starts[row]), np.uint32(theirs[row + 1] - theirs[row]))
        words[0, n], words[1, n] = ours[row] + i, theirs[row] + j
    return words


def statistical_traits(words: pa.StringArray, language: str) -> Array:
    """Return `word_traits`, two coarse classes, `bigrams`, and the hash of each word's beginning.

    A word in Han characters begins with one of them.
    """
    sound = utf8(sounds(form := forms(words, language)))
    prefixes = pc.utf8_slice_codeunits(bare := without_marks(form), 0, _PREFIX_LETTERS)
    prefixes = pc.replace_substring_regex(prefixes, r"^(\p{Han}).*", r"\1")
    coarse = _endings(bare), hashes(pc.utf8_slice_codeunits(prefixes, 0, _COARSE_LETTERS))[0]
    return np.column_stack(
        [form_traits(form, sound, language), *coarse, bigrams(sound), hashes(prefixes)[0]]
    )


def word_classes(traits: Array, side: int) -> Array:
    """Return the keys [words, levels] of one side's words, given their `statistical_traits`."""
    return _mixed(traits[:, [-1, Trait.STEM]] + _SALTS[side])


def _endings(words: pa.StringArray) -> Array:
    """Hash each word's last letters, which hint at its part of speech. Short words stay apart."""
    endings = pc.utf8_slice_codeunits(words, -_ENDING_LETTERS)
    endings = pc.replace_substring_regex(endings, r".(\p{Han})", r"\1")
    found: Array = hashes(endings)[0] + (pc.utf8_length(words).to_numpy() <= _COARSE_LETTERS)
    return found


def bigrams(sound: Ragged) -> Array:
    """Return the set of pairs of adjacent letters in each word's sound, as bits [words, 2]."""
    letters = _UNVOICED[sound.values]
    pairs = np.where(sound.positions > 0, np.roll(letters, 1), 0) << 8 | letters
    bits, found = _mixed(pairs) & 127, np.zeros((len(sound), 2), np.int64)
    np.bitwise_or.at(found, (sound.rows, bits >> 6), 1 << (bits & 63))
    return found


def batches(
    words: Sequence[Words], languages: Sequence[str], known: EntryIndex
) -> Iterator[Bitext]:
    """Yield rows in batches of bounded size, given each side's words."""
    source, target = described(words, languages, statistical_traits)
    finder, texts = CandidateFinder(source, target, known), (source, target)
    columns = [
        (
            word_classes(text.traits, side),
            text.traits[:, Trait.KIND] == Kind.PUNCTUATION,
            text.traits[:, Trait.SOUND_LENGTH],
            np.ascontiguousarray(text.traits[:, -3:-1]).view(np.uint64),
            _mixed(text.traits[:, -5:-3] + _COARSE_SALTS[side]),
        )
        for side, text in enumerate(texts)
    ]
    for lines in row_groups(source.lines, target.lines, _CELLS_AT_ONCE):
        own, used = zip(*(_renumbered(side.values) for side in lines), strict=True)
        cells = np.append(0, (lines[0].lengths * lines[1].lengths).cumsum())
        classes, is_mark, letters, grams, coarse = (
            (ours.take(used[0], 0), theirs.take(used[1], 0))
            for ours, theirs in zip(*columns, strict=True)
        )
        renumbered = lines[0].with_values(own[0]), lines[1].with_values(own[1])
        evidence = _evidence(finder(*lines), lines, cells)
        yield Bitext(renumbered, classes, is_mark, letters, grams, cells, *evidence, coarse)


def _renumbered(words: Array) -> tuple[Array, Array]:
    """Return each word's place among those that occur, and those."""
    used = np.flatnonzero(np.bincount(words) > 0)
    places = np.empty(words.max(initial=0) + 1, np.int32)
    places[used] = np.arange(len(used))
    return places.take(words), used


def _mixed(keys: Array) -> Array:
    """Scramble hashes, so that sums and products of them do not collide."""
    keys = np.ascontiguousarray(keys).view(np.uint64)
    for factor in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        keys = (keys ^ keys >> np.uint64(29)) * np.uint64(factor)
    mixed: Array = (keys ^ keys >> np.uint64(32)).view(np.int64)
    return mixed


def _evidence(
    found: Candidates, lines: tuple[Ragged, Ragged], cells: Array
) -> tuple[Array, Array, Array]:
    """Return the cells of the dictionary aligner's candidates, their pseudo-counts and origins."""
    height, width = found.src_end - found.src_start, found.tgt_end - found.tgt_start
    by_origin = np.array([_PSEUDO_COUNTS.get(origin, _LISTED) for origin in Origin], np.float32)
    priors = np.select(
        [
            found.evidence == Evidence.WEAK,
            found.evidence == Evidence.PUNCTUATION,
            height * width > 1,
        ],
        np.array([_WEAK, _PUNCTUATION, _PHRASE], np.float32),
        by_origin[found.origin],
    )
    own = np.arange(len(priors)).repeat(height * width)
    down, across = np.divmod(Ragged.from_lengths(own, height * width).positions, width[own])
    rows = lines[0].rows[found.src_start[own]]
    i = found.src_start[own] + down - lines[0].offsets[rows]
    j = found.tgt_start[own] + across - lines[1].offsets[rows]
    return cells[rows] + i * lines[1].lengths[rows] + j, priors[own], found.origin[own]
