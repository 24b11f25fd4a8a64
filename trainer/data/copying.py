"""Teaching a translator to copy: linked words become one stand-in, number or name on both sides."""

import random
import re
from dataclasses import dataclass
from functools import cache

import numpy as np

from cemat.common.icu import Notation, notation_of
from cemat.common.ragged import Array, Ragged
from cemat.common.settings import Proportion, Settings
from cemat.schemas.stand_ins import STAND_INS
from cemat.schemas.vocabulary import Vocabulary
from cemat.trainer.data.examples import Examples, LinkField
from cemat.trainer.data.recombination import flat_spans, made_up_names, with_new_words

# After each swap in a row, there is another with this probability.
_ANOTHER = 0.3
# While the pairs are new to the model, a swap hides a word that it had to learn.
_PASSES_TO_FULL_SHARE = 3
# The numbers to teach, in English notation. `9` is any digit but 0, and `0` is any digit.
_FORMS = (
    *("9", "9", "90", "90", "90", "900", "900", "9000", "9000", "9000", "90000", "900000"),
    *("0.0", "90.0", "9.00", "9,000", "90,000", "9,000,000", "90-90", "9/9", "90:00", "-9"),
)
_NUMBERS_OF_A_FORM = 300
_ENGLISH = Notation(".", ",", "0123456789")


@dataclass(frozen=True, kw_only=True, slots=True)
class CopyingConfig(Settings):
    """How a translator learns to copy.

    share: of the training rows, how many get something to copy. A row needs a link for that.
        It is a third of this in the first pass over the data, and whole after three.
    numbers: of those things, how many are numbers and not stand-ins.
    names: the chance that a word which both sides spell alike is replaced with a made-up one.
    """

    share: Proportion = 0.3
    numbers: Proportion = 0.67
    names: Proportion = 0.7


def spell(word: str, is_attached: bool, vocabulary: Vocabulary) -> list[int]:
    """Return a word's ids, by the longest piece from the left, or none if it has no pieces.

    is_attached: no space comes before it.
    """
    mark, ids = vocabulary.word_mark, list[int]()
    if mark.startswith("</"):
        word += mark
    elif mark != "##" and not is_attached:
        word = mark + word
    while word:
        inner = mark if ids and mark == "##" else ""
        sizes = range(len(word), 0, -1)
        pieces = [(n, (inner + word[:n], vocabulary.cuts_lines or n == len(word))) for n in sizes]
        if word[0].isascii():
            pieces.append((1, (f"<0x{ord(word[0]):02X}>", True)))
        if not (known := [(n, piece) for n, piece in pieces if piece in vocabulary.piece_ids]):
            return []
        size, piece = known[0]
        ids.append(vocabulary.piece_ids[piece])
        word = word[size:]
    return ids


def _number(form: str, rng: random.Random) -> str:
    """Draw a number from a few digits, since it is a repeated digit that a model miscounts."""
    few = "0" + "".join(rng.choices("123456789", k=3))
    return re.sub("[09]", lambda digit: rng.choice(few[digit[0] == "9" :]), form)


@cache
def _things(notation: Notation) -> list[str]:
    """List the stand-ins and then the numbers, which have the same values in every notation."""
    rng = random.Random(1)
    numbers = " ".join(_number(form, rng) for form in _FORMS * _NUMBERS_OF_A_FORM)
    signs = zip(
        ".,0123456789", [notation.decimal, notation.group.strip(), *notation.digits], strict=True
    )
    return [*STAND_INS, *numbers.translate(str.maketrans(dict(signs))).split()]


class Copying:
    """A callable that swaps some of a window's linked words for things to copy."""

    def __init__(self, config: CopyingConfig, vocabulary: Vocabulary) -> None:
        self._config, self._vocabulary = config, vocabulary
        known = {
            tag: its_notation
            for code, tag in vocabulary.tags.items()
            if (its_notation := notation_of(code))
        }
        notations = list(dict.fromkeys([_ENGLISH, *known.values()]))
        # For each tag, its place in `notations`, or -1.
        self._notations = np.full(len(vocabulary), -1)
        self._notations[list(known)] = list(map(notations.index, known.values()))
        things = [
            (_things(notation), is_attached) for notation in notations for is_attached in (0, 1)
        ]
        self._count = len(things[0][0])
        self._spellings = Ragged.from_lists(
            [
                spell(word, bool(attached), vocabulary)
                for words, attached in things
                for word in words
            ]
        )

    def __call__(self, examples: Examples, rng: np.random.Generator, passes: float) -> Examples:
        if self._config.names:
            examples = made_up_names(examples, self._config.names, self._vocabulary, rng)
        share = self._config.share * min(max(passes, 1) / _PASSES_TO_FULL_SHARE, 1)
        links, turns = self._chosen(examples, share, rng)
        rows, sides = examples.links.rows[links], (examples.source, examples.target)
        # The stand-ins of a row run on from a random one, so that they differ.
        stand_ins = (rng.integers(len(STAND_INS), size=len(examples))[rows] + turns) % len(
            STAND_INS
        )
        numbers = rng.integers(len(STAND_INS), self._count, len(links))
        things = np.where(rng.random(len(links)) < self._config.numbers, numbers, stand_ins)
        # A language that ICU lacks has the notation of the other side.
        notations = self._notations[examples.tags[rows].T]
        notations = np.where(notations < 0, notations[::-1], notations).clip(0)
        starts = flat_spans(examples)[:, 0, links]
        firsts = np.stack([ids.values[start] for ids, start in zip(sides, starts, strict=True)])
        spellings = (2 * notations + self._vocabulary.is_attached[firsts]) * self._count + things
        is_spelled = self._spellings.lengths[spellings].all(axis=0)
        words = [self._spellings.take(side[is_spelled]) for side in spellings]
        return with_new_words(examples, links[is_spelled], words)

    def _chosen(
        self, examples: Examples, share: float, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """Draw the links to swap, and return them with each one's turn within its row."""
        content = np.flatnonzero(examples.links.values[:, LinkField.IS_CONTENT])
        rows = examples.links.rows[content]
        shuffled = content[np.argsort(rows + rng.random(len(rows)))]
        turns = Ragged.from_rows(shuffled, rows, len(examples)).positions
        is_chosen = rng.random(len(examples))[rows] < share * _ANOTHER**turns
        return shuffled[is_chosen], turns[is_chosen]
