"""A translation as words that are linked to its source's, into which what is missing is written."""

from dataclasses import dataclass

import numpy as np

from cemat.common.ragged import Array
from cemat.schemas.pairs import Direction
from cemat.schemas.stand_ins import STAND_IN
from cemat.translation.segments.casing import capitalized, recased, upper
from cemat.translation.segments.checking import STAND_INS, has_word
from cemat.translation.segments.marks import Mark, MarkKind, Segment
from cemat.translation.segments.projection import Span, best_run, link_probabilities, word_spans

# A word is written over only if it is so likely to translate what is missing. Less is enough for a
# wrong number.
_SURE_ENOUGH, _IF_A_NUMBER = 0.3, 0.05
_UNSPACED = ("ja", "km", "lo", "my", "th", "yue", "zh")


@dataclass(slots=True)
class OutputWord:
    """A word of a translation, with the space before it.

    links: the probability that it translates each word of the source.
    is_claimed: it is what a mark asks for.
    copies: the text that each stand-in in it stands for.
    """

    space: str
    text: str
    links: Array
    is_claimed: bool = False
    copies: tuple[str, ...] = ()


class Draft:
    """A segment's translation while its marks are carried out."""

    def __init__(
        self, segment: Segment, output: str, languages: Direction, evidence: Array | None
    ) -> None:
        self.segment, self._language = segment, languages[1]
        source = word_spans(segment.text, languages[0]) or [(0, 0)]
        self._spans = word_spans(output, languages[1]) or [(0, 0)]
        self._starts, self._ends = np.array(source).T
        ours, theirs = [segment.text[a:b] for a, b in source], [output[a:b] for a, b in self._spans]
        if evidence is None or not evidence.size:
            evidence = np.zeros((len(theirs), len(ours)))
        gaps = zip([(0, 0), *self._spans], self._spans, strict=False)
        spaces = (output[end:start] for (_, end), (start, _) in gaps)
        self.words = list(
            map(OutputWord, spaces, theirs, link_probabilities(ours, theirs, evidence))
        )

    def _source_words(self, start: int, end: int) -> Array:
        """Return True for each word of the source that a span touches."""
        touched: Array = (self._starts < end) & (self._ends > start)
        return touched

    def inside(self, start: int, end: int) -> Array:
        """Return each word's probability of translating a word in a span of the source."""
        links = np.array([word.links for word in self.words])
        inside: Array = links @ self._source_words(start, end)
        return inside

    def _claim(self, word: OutputWord, mark: Mark) -> None:
        own = self._source_words(mark.start, mark.end)
        word.links, word.is_claimed = own / own.sum(), True
        if mark.kind is MarkKind.COPY:
            word.copies += (mark.text,)

    def claim(self, found: dict[Mark, Span]) -> None:
        """Claim the words that already are what their marks ask for. This comes before any edit."""
        for mark, (start, end) in sorted(found.items(), key=lambda item: item[1]):
            for word, (first, last) in zip(self.words, self._spans, strict=True):
                if first < end and last > start:
                    self._claim(word, mark)

    def _place_of(self, mark: Mark) -> Span:
        """Return the words that translate a mark's span, or else the empty run where it belongs."""
        inside, free = self.inside(mark.start, mark.end), [not w.is_claimed for w in self.words]
        has_digits = np.array([any(map(str.isdecimal, word.text)) for word in self.words])
        wrong = np.where(has_digits & free, inside, 0)
        if mark.kind is not MarkKind.TERM and wrong.max() >= _IF_A_NUMBER:
            return int(wrong.argmax()), int(wrong.argmax()) + 1
        run = best_run(inside, np.array([has_word(word.text) for word in self.words]) & free)
        if not run or inside[slice(*run)].max() < _SURE_ENOUGH:
            return (place := self.place_after(mark.start)), place
        size = min(int(self._source_words(mark.start, mark.end).sum()), run[1] - run[0])
        first = run[0] + int(np.convolve(inside[slice(*run)], np.ones(size), "valid").argmax())
        return first, first + size

    def supply(self, mark: Mark) -> None:
        """Write a stand-in, a term or a number that the model has left out or got wrong."""
        (first, last), space = self._place_of(mark), "" if self._language in _UNSPACED else " "
        text = f"{STAND_IN}0" if mark.kind is MarkKind.COPY else mark.text
        if not first and text.islower() and self.segment.text[:1].isupper():
            text = capitalized(text, self._language)
        before = self.words[first].space if last > first else space * bool(first)
        self.words[first:last] = [OutputWord(before, text, self._starts)]
        self._claim(self.words[first], mark)
        for following in self.words[first + 1 : first + 2]:
            following.space = following.space or space * has_word(following.text)

    def place_after(self, point: int) -> int:
        """Count the words up to the translation of the source's last word before a point."""
        text, place = self.segment.text, len(self.words)
        if not text[:point].strip():
            return 0
        if not has_word(text[point:]):
            while text[point:].strip() and place > 1 and not has_word(self.words[place - 1].text):
                place -= 1
            return place
        start = int(self._starts[self._starts < point][-1])
        return (best_run(self.inside(start, point), np.ones(place, bool)) or (0, 0))[1]

    def end_with(self, stop: Mark) -> None:
        """Write a sentence's own last mark, or none, in the place of the model's."""
        words, place = self.words, len(self.words)
        while place > 1 and not has_word(words[place - 1].text):
            place -= 1
        stops = [word for word in words[place:] if word.text in (".", "。", "।")]
        if stops:
            stops[-1].space, stops[-1].text = "", stop.text
        elif stop.text:
            words.insert(place, OutputWord("", stop.text, words[place - 1].links))

    def emphasize(self, mark: Mark) -> None:
        """Write the words that translate a span in capitals."""
        run = best_run(self.inside(mark.start, mark.end), np.ones(len(self.words), bool))
        for word in self.words[slice(*run or (0,))]:
            word.text = upper(word.text, self._language)

    def drop_stray_stand_ins(self) -> None:
        """Delete the stand-ins that the model wrote too often, or made up."""
        if any(word.copies for word in self.words):
            self.words = [w for w in self.words if w.is_claimed or not STAND_INS.fullmatch(w.text)]
            self.words[0].space = ""

    def written(self, word: OutputWord) -> str:
        """Return a word in its source's case, and with what its stand-ins stand for."""
        copies, parts = (
            iter(word.copies),
            STAND_INS.split(word.text) if word.copies else [word.text],
        )
        casing = self.segment.casing
        return "".join(recased(part, casing, self._language) + next(copies, "") for part in parts)
